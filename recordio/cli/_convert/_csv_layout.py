"""The separator, header and rows of one CSV file."""

from __future__ import annotations

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from recordio.cli._convert._csv_cells import EMPTY_TEXT, is_number, unescaped
from recordio.cli._convert._source import Notes, Options
from recordio.cli._convert._text import LONGEST_LINE, TABLE_CHARACTERS, TextFile, line_error

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 1 << 20
_CELL_COST = 4


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str


def _filled(row: _Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _rows(
    lines: Iterable[str], delimiter: str, spaced: bool = False, skipped: int = 0, name: str = ""
) -> Iterator[_Row]:
    """Leave out the empty rows. Without a file's `name`, broken quotes are no error."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in itertools.islice(lines, skipped, None):
            taken.append(line)
            yield line

    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(recorded(), delimiter=delimiter, skipinitialspace=spaced, strict=bool(name))
    number, blank = skipped + 1, f"{delimiter} \t\r\n\x1a"
    try:
        for cells in reader:
            if (text := "".join(taken)).strip(blank):
                yield _Row(number, cells, text)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        if not name:
            return
        reason = f"it cannot be read ({error})"
        if "end of data" in str(error) or "field limit" in str(error):
            reason = "a quote opens a cell that never ends"
        elif "expected after" in str(error):
            reason = 'a quoted cell goes on after its closing quote; write a quote inside it as ""'
        raise line_error(name, number, reason) from None


def _quoted(row: _Row, spaced: bool) -> list[bool]:
    """Which cells stood in quotes, which the parser does not tell."""
    found, at = [], 0
    for cell in row.cells:
        while spaced and row.text.startswith(" ", at):
            at += 1
        found.append(row.text.startswith('"', at))
        at += len(cell) + 1 + (cell.count('"') + 2) * found[-1]
    return found


def _width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the most usual number of cells above one, and that number."""
    counts = collections.Counter(len(row.cells) for row in rows if row.cells[1:])
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _delimiter_of(lines: list[str]) -> str:
    def merit(delimiter: str) -> tuple[float, int]:
        rows = list(_rows(lines, delimiter))
        count, width = _width(rows)
        # The header has it too. In a single column, only some cells do.
        first = next((row for row in rows if row.cells[1:]), None)
        if (
            first
            and first is not rows[0]
            and (count < 2 or any(map(is_number, _filled(first)[:1])))
        ):
            return 0, 1
        return count / max(len(rows), 1), width

    return max(_DELIMITERS, key=merit)


def _header_place(rows: list[_Row]) -> int:
    """Pass over titles and remarks, if something like a header follows them."""
    width = _width(rows)[1]
    full = max(len(_filled(row)) for row in rows if len(row.cells) == width)
    for place, row in enumerate(rows):
        cells = _filled(row)
        is_remark = cells[0].startswith("#") or cells[0].endswith(":")
        is_apart = any(after.line > row.line + 1 for after in rows[place + 1 : place + 2])
        is_short = len(row.cells) < width or len(cells) <= 2
        is_title = len(cells) < full and (
            (len(cells) == 1 and bool(row.cells[0].strip()))
            or (is_short and (is_remark or is_apart or 2 * len(cells) < full))
            or (is_short and place > 0 and len(cells) == 2 and bool(row.cells[0].strip()))
        )
        if not is_title:
            # One line with a separator, among lines with none, is a cell of a single column.
            is_stray = sum(len(each.cells) > 1 for each in rows) == 1
            return 0 if is_number(cells[0]) or is_stray else place
    return 0


class CsvFile:
    """Finds the layout from the first lines.

    Attributes:
        names: One for each column. They are distinct.
        unnamed: Those of them that were made up for a blank header.
    """

    def __init__(self, file: TextFile, options: Options) -> None:
        self.name = file.name
        self._file = file
        self._remarks: list[str] = []
        lines = self._sample(options.header_line or 0)
        stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self._skipped = max((options.header_line or 1) - 1, bool(stated))
        lines = lines[self._skipped :]
        self.delimiter = options.delimiter or (stated[1] if stated else _delimiter_of(lines))
        blanked = [""] * self._skipped + lines
        rows = [
            row for row in _rows(blanked, self.delimiter, skipped=self._skipped) if _filled(row)
        ]
        self.names: list[str] = []
        self.unnamed: set[str] = set()
        self._spaced = self._quotes_all = False
        self._has_header = options.header_line != 0
        if not rows:
            return
        place = _header_place(rows) if options.header_line is None else 0
        header = rows[place]
        if place:
            self._remarks.append(
                f"took line {header.line} of {self.name!r} as the header, and left out what is"
                " above it; --header-line chooses another"
            )
        self._skipped = header.line - 1
        self._spaced = header.text.count(f"{self.delimiter} ") >= len(header.cells) - 1 > 0
        first, *second = itertools.islice(self._all_rows(), 2)
        self._quotes_all = all(all(_quoted(row, self._spaced)) for row in (first, *second))
        if options.header_line is None:
            self._refuse_data(first)
        self._name_columns(first.cells)

    def _sample(self, more: int) -> list[str]:
        lines, size = [], 0
        for line in self._file.lines():
            lines.append(line)
            size += len(line)
            if len(lines) >= more + _SAMPLE_ROWS or (
                size >= _SAMPLE_CHARACTERS and len(lines) > more + 1
            ):
                break
        return lines

    def _all_rows(self) -> Iterator[_Row]:
        return _rows(self._file.lines(), self.delimiter, self._spaced, self._skipped, self.name)

    def _refuse_data(self, header: _Row) -> None:
        cells = _filled(header)
        is_counted = len(cells) > 1 and cells == list(map(str, range(len(cells))))  # As by pandas.
        has_fraction = any(is_number(cell) and not cell.isdigit() for cell in cells)
        if not is_counted and (has_fraction or is_number(cells[0])):
            raise line_error(
                self.name,
                header.line,
                f"expected a header, found numbers in {header.text.strip()!r:.60}; pass"
                f" --header-line 0 if there is none, or --header-line {header.line} if this is it",
            )

    def _name_columns(self, cells: list[str]) -> None:
        given = [unescaped(cell.strip()) if self._has_header else "" for cell in cells]
        taken, seen = set(given), set()
        for number, wanted in enumerate(given, 1):
            name = wanted
            if not wanted or wanted in seen:
                stem = wanted or "column"
                tries = (f"{stem}_{count}" for count in itertools.count(2 if wanted else number))
                taken.add(name := next(each for each in tries if each not in taken))
                if wanted:
                    self._remarks.append(f"the header repeats {wanted!r}, which became {name!r}")
                elif self._has_header:
                    self.unnamed.add(name)
            seen.add(wanted)
            self.names.append(name)

    def report(self, notes: Notes) -> None:
        self._file.report(notes)
        for remark in self._remarks:
            notes.warn(remark)

    def pieces(self) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Some rows, with a cell for each name, and the number of each one's line."""
        lines: list[int] = []
        rows: list[list[str]] = []
        size, width = 0, len(self.names)
        for row in itertools.islice(self._all_rows(), self._has_header, None) if width else ():
            cells = row.cells
            if self._quotes_all and not any(cells):
                continue
            if "" in cells and '""' in row.text and not self._quotes_all:
                pairs = zip(cells, _quoted(row, self._spaced), strict=True)
                cells = [EMPTY_TEXT if quoted and not cell else cell for cell, quoted in pairs]
            lines.append(row.line)
            rows.append(cells if len(cells) == width else self._fitted(row.line, cells))
            if (size := size + len(row.text) + _CELL_COST * width) >= TABLE_CHARACTERS:
                yield lines, rows
                lines, rows, size = [], [], 0
        yield lines, rows

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        """Only separators at the end of a row or of the header may differ."""
        width = len(self.names)
        if "".join(cells[width:]).strip() or not self.unnamed.issuperset(self.names[len(cells) :]):
            cause = (
                f"a cell that holds {self.delimiter!r} needs quotes, or else pass --delimiter"
                if len(cells) > width
                else "complete the row, or remove it if it is a footer"
            )
            reason = f"expected {width} cell{'s' * (width != 1)}, found {len(cells)}; {cause}"
            raise line_error(self.name, line, reason)
        return (cells + [""] * width)[:width]
