"""Splits a CSV's lines into rows, and refuses quotes that can be read in two ways."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from recordio.cli.convert._csv_cells import is_number
from recordio.cli.convert._text import LONGEST_LINE, line_error

NO_QUOTES = "pass --no-quotes if quotes are plain text in this file"
_EITHER = f"{NO_QUOTES}, or --quotes if they enclose cells"


@dataclass(slots=True)
class Row:
    line: int
    cells: list[str]
    text: str
    size: int  # In lines.


def split_rows(
    lines: Iterable[str],
    delimiter: str,
    quotes: bool,
    spaced: bool = False,
    skipped: int = 0,
    name: str = "",
) -> Iterator[Row]:
    """Leave out the empty rows. Without a file's `name`, broken quotes are no error."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in itertools.islice(lines, skipped, None):
            if "\ufeff" in line and not taken:  # Joining files leaves byte order marks inside.
                line = line.removeprefix("\ufeff")
            taken.append(line)
            yield line

    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(
        recorded(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=bool(name),
    )
    number, blank = skipped + 1, f"{delimiter} \t\r\n\x1a"
    try:
        for cells in reader:
            if (text := "".join(taken)).strip(blank):
                yield Row(number, cells, text, len(taken))
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        if not name:
            return
        reason = f"it cannot be read ({error})"
        if "end of data" in str(error) or "field limit" in str(error):
            reason = f"a quote opens a cell that never ends; close it, or {NO_QUOTES}"
        elif "expected after" in str(error):
            reason = (
                'a quoted cell goes on after its closing quote; write a quote inside it as "", or'
                f" {NO_QUOTES}"
            )
        raise line_error(name, number, reason) from None


def quoted_cells(row: Row, spaced: bool) -> list[bool]:
    """Which cells stood in quotes, which the parser does not tell."""
    found, at = [], 0
    for cell in row.cells:
        while spaced and row.text.startswith(" ", at):
            at += 1
        found.append(row.text.startswith('"', at))
        at += len(cell) + 1 + (cell.count('"') + 2) * found[-1]
    return found


def checked_quotes(
    rows: Iterable[Row], header: Row, delimiter: str, spaced: bool, name: str
) -> Iterator[Row]:
    """Between commas and semicolons quoting is the rule. Between tabs it often is not."""
    may_be_raw = delimiter not in ",;" and not header.text.startswith('"')
    enclosing = plain = 0
    may_have_bare = re.compile('{0}[^"{0}]+"'.format(re.escape(delimiter))).search
    for row in rows:
        if '"' in row.text:
            if row.size > 1 and _joins_rows(row, delimiter, len(header.cells), may_be_raw):
                reason = f"a quote would join this line and the next into one row; {_EITHER}"
                raise line_error(name, row.line, reason)
            if may_be_raw and (not enclosing or may_have_bare(delimiter + row.text)):
                for cell, is_quoted in zip(row.cells, quoted_cells(row, spaced), strict=True):
                    enclosing = enclosing or is_quoted * row.line
                    plain = plain or (not is_quoted and '"' in cell) * row.line
                if enclosing and plain:
                    reason = f"a cell stands in quotes, but line {plain} has a bare one; {_EITHER}"
                    raise line_error(name, enclosing, reason)
        yield row


def _joins_rows(row: Row, delimiter: str, width: int, may_be_raw: bool) -> bool:
    """Whether each of its lines would make a row too."""
    lines = [line.split(delimiter) for line in re.split("[\r\n]+", row.text.rstrip("\r\n"))]
    if any(len(cells) != width for cells in lines):
        return False
    return may_be_raw or any(all(map(is_number, cells)) for cells in zip(*lines, strict=True))
