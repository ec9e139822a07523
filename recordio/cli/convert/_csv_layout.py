"""The separator, header and rows of one CSV file."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterator

from recordio.cli._suffixes import suffixes_of
from recordio.cli.convert._csv_cells import EMPTY_TEXT, is_number, unescaped
from recordio.cli.convert._csv_roles import (
    TOTAL,
    cannot_be_record,
    is_footer,
    is_numbered,
    is_proven_header,
    value_in_header,
)
from recordio.cli.convert._csv_rows import NO_QUOTES, Row, checked_quotes, quoted_cells, split_rows
from recordio.cli.convert._source import Notes, Options
from recordio.cli.convert._text import TextFile, fills_table, line_error

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 1 << 20
_CELL_COST = 4


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the most usual number of cells above one, and that number."""
    counts = collections.Counter(len(row.cells) for row in rows if row.cells[1:])
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _delimiter_of(lines: list[str], quotes: bool, name: str) -> str:
    def merit(delimiter: str) -> tuple[float, int]:
        rows = list(split_rows(lines, delimiter, quotes))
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

    best = max(_DELIMITERS, key=merit)
    is_tsv = suffixes_of(name)[0] in (".tsv", ".tab")
    return "\t" if is_tsv and (merit("\t")[0] > 0.5 or merit(best)[0] <= 0.5) else best


def _header_place(rows: list[Row]) -> int:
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
        self._options = options
        self._quotes = options.quotes is not False
        self._remarks: list[str] = []
        lines = self._sample(options.header_line or 0)
        stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self._skipped = max((options.header_line or 1) - 1, bool(stated))
        lines = lines[self._skipped :]
        self.delimiter = options.delimiter or (
            stated[1] if stated else _delimiter_of(lines, self._quotes, self.name)
        )
        blanked = [""] * self._skipped + lines
        rows = [
            row
            for row in split_rows(blanked, self.delimiter, self._quotes, skipped=self._skipped)
            if _filled(row)
        ]
        self.names: list[str] = []
        self.unnamed: set[str] = set()
        self._spaced = self._quotes_all = self._is_checked = False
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
        self._quotes_all = (
            len(first.cells) > 1
            and self._quotes
            and all(all(quoted_cells(row, self._spaced)) for row in (first, *second))
        )
        self._header = first
        self._header_cells = [cell.strip() for cell in first.cells]
        self._name_columns(first.cells)
        below = split_rows(blanked, self.delimiter, self._quotes, self._spaced, self._skipped)
        self._first_rows = [
            row
            for row in itertools.islice(below, self._has_header, None)
            if len(row.cells) == len(first.cells) and not self._is_like_header(row)
        ]
        sample = [row.cells for row in self._first_rows]
        self._is_proven = is_proven_header(self._header_cells, sample)
        self._is_no_record = cannot_be_record(self._header_cells, sample)
        if options.header_line is None:
            self._refuse_data(first, rows[:place], sample)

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

    def _all_rows(self) -> Iterator[Row]:
        return split_rows(
            self._file.lines(), self.delimiter, self._quotes, self._spaced, self._skipped, self.name
        )

    def _refuse_data(self, header: Row, titles: list[Row], sample: list[list[str]]) -> None:
        cells = _filled(header)
        others = [row.cells for row in self._first_rows if not self._is_set_apart(row)]
        numbers = [cell for cell in cells if is_number(cell) and not cell.isdigit()]
        leading = [] if is_numbered(self._header_cells, sample) else cells[:1]
        value = next(iter([*filter(is_number, leading), *numbers]), None)
        if value is None and not self._is_proven:
            value = value_in_header(self._header_cells, others)
        if value is not None:
            reason = (
                f"expected a header, found the value {value!r:.60}; pass --header-line 0 if there"
                f" is none, or --header-line {header.line} if this is it"
            )
            raise line_error(self.name, header.line, reason)
        if self._spaced and not self._is_proven and [len(row.cells) for row in titles] == [1]:
            reason = (
                f"this may be a title, or the header of one column of text; pass --header-line"
                f" {header.line} for a title, or else --delimiter tab"
            )
            raise line_error(self.name, titles[0].line, reason)

    def _is_set_apart(self, row: Row) -> bool:
        """Quotes that the header lacks show that it is a record. `CsvWriter` relies on this."""
        return '"' in row.text and '"' not in self._header.text

    def _is_like_header(self, row: Row) -> bool:
        return self._has_header and sorted(_filled(row)) == sorted(_filled(self._header))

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

    def pieces(self, notes: Notes) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Some rows, with a cell for each name, and the number of each one's line."""
        for remark in self._remarks:
            notes.warn(remark)
        lines: list[int] = []
        rows: list[list[str]] = []
        size, width, row = 0, len(self.names), None
        for row in self._records(notes):
            cells = row.cells
            if "" in cells and '""' in row.text and self._quotes and not self._quotes_all:
                pairs = zip(cells, quoted_cells(row, self._spaced), strict=True)
                cells = [EMPTY_TEXT if quoted and not cell else cell for cell, quoted in pairs]
            lines.append(row.line)
            rows.append(cells if len(cells) == width else self._fitted(row, cells))
            size += len(row.text) + _CELL_COST * width
            if fills_table(len(rows), size, width):
                yield lines, rows
                lines, rows, size = [], [], 0
        if row and self._options.footer_rows is None and not self._is_checked:
            self._refuse_footer(row, notes)
        self._is_checked = True
        yield lines, rows

    def _records(self, notes: Notes) -> Iterator[Row]:
        rows: Iterator[Row] = itertools.islice(self._all_rows(), self._has_header, None)
        if self._options.quotes is None and not self._is_checked:
            rows = checked_quotes(rows, self._header, self.delimiter, self._spaced, self.name)
        if self._quotes_all:
            rows = (row for row in rows if any(row.cells))
        if self._options.footer_rows:
            rows, ahead = itertools.tee(rows)
            later = itertools.islice(ahead, self._options.footer_rows, None)
            rows = (row for _, row in zip(later, rows, strict=False))
        starts = set(self._header_cells)
        for row in rows:
            if row.cells[0].strip() in starts and self._is_repeated_header(row):
                notes.add(f"rows of {self.name!r} that repeat its header were left out")
            else:
                yield row

    def _is_repeated_header(self, row: Row) -> bool:
        """As where `cat` has joined files."""
        if not self._is_like_header(row) or (self._is_set_apart(row) and not self._is_proven):
            return False
        is_same = _filled(row) == _filled(self._header)
        if self._is_no_record and is_same:
            return True
        if not self._is_no_record and self._options.header_line:
            return False
        reason = (
            f"it repeats the header{'' if is_same else ' in another order'}; remove it or give the"
            " joined files one by one"
        )
        if not self._is_no_record:
            reason += (
                f", or pass --header-line {self._header.line} if this is a record, or"
                " --header-line 0 if both are"
            )
        raise line_error(self.name, row.line, reason)

    def _refuse_footer(self, last: Row, notes: Notes) -> None:
        def above() -> Iterator[list[str]]:
            rows = (row for row in self._records(notes) if row.line < last.line)
            return (self._fitted(row, row.cells) for row in rows)

        sample = [row.cells for row in self._first_rows if row.line < last.line]
        is_text = self._is_set_apart(last) and any(
            f'"{cell}"' in last.text for cell in filter(TOTAL, last.cells)
        )
        has_margins = last.cells[0] == self.names[-1] == "All"  # From pandas, and perhaps means.
        if has_margins or (
            not is_text and is_footer(self._fitted(last, last.cells), sample, above)
        ):
            reason = (
                f"{last.text.strip()!r:.60} looks like totals or a footer; pass --footer-rows 1 to"
                " leave it out, or --footer-rows 0 if it is a record"
            )
            raise line_error(self.name, last.line, reason)

    def _fitted(self, row: Row, cells: list[str]) -> list[str]:
        """Only separators at the end of a row or of the header may differ."""
        width = len(self.names)
        if "".join(cells[width:]).strip() or not self.unnamed.issuperset(self.names[len(cells) :]):
            cause = (
                f"a cell that holds {self.delimiter!r} needs quotes, or else pass --delimiter"
                if len(cells) > width
                else "complete the row, or pass --footer-rows if it is a footer"
            )
            if self._quotes and '"' in row.text:
                cause += f"; {NO_QUOTES}"
            reason = f"expected {width} cell{'s' * (width != 1)}, found {len(cells)}; {cause}"
            raise line_error(self.name, row.line, reason)
        return (cells + [""] * width)[:width]
