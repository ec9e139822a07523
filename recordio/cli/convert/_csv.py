"""Reads and writes CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from recordio.cli.convert._csv_cells import CsvColumn, binary_cell, escaped, is_plain
from recordio.cli.convert._csv_layout import CsvFile
from recordio.cli.convert._csv_roles import TOTAL
from recordio.cli.convert._floats import shortest
from recordio.cli.convert._json_columns import as_json
from recordio.cli.convert._source import Notes, Options, Revised, Source, is_named, listed
from recordio.cli.convert._table_writer import TextWriter
from recordio.cli.convert._text import TextFile, line_error
from recordio.cli.output._json_values import json_line
from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array
from recordio.example.encode._table import Column, Table
from recordio.example.values._inputs import objects
from recordio.storage._location import Location

# Any separator, since a spreadsheet may split at another than ours, and find a formula behind it.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n\x1a]').search


class CsvSource(Source):
    is_decimal: ClassVar[bool] = True

    def __init__(self, locations: Sequence[Location], options: Options, notes: Notes) -> None:
        super().__init__(locations, options, notes)
        files = (CsvFile(TextFile(each, options.encoding), options) for each in locations)
        self._files = [file for file in files if file.names]
        self._columns: dict[str, CsvColumn] = {}
        self._is_learned = False
        self._named = {name for f in self._files for name in f.names if name not in f.unnamed}
        for file in self._files:
            for name in filter(self.wants, file.names):
                self._columns.setdefault(name, CsvColumn(is_named(name, options.text)))
            if odd := self._named.difference(file.names):
                reason = f"it lacks columns that other files have: {listed(sorted(odd))}"
                raise ParseError(reason, file.name)
        self._has_semicolons = any(file.delimiter == ";" for file in self._files)

    def tables(self) -> Iterator[Table]:
        given: dict[str, object] = {}
        is_stale = False
        for file in self._files:
            for lines, rows in file.pieces(self.notes):
                every = zip(file.names, zip(*rows, strict=True), strict=bool(rows))
                cells = {name: each for name, each in every if name in self._columns}
                for name in () if self._is_learned else cells:
                    self._columns[name].learn(cells[name], file.name, lines)
                marks = self._marks()
                for name in (name for name in cells if any(cells[name])):
                    reading = self._columns[name].reading(marks[name] or ".")
                    is_stale |= given.setdefault(name, reading) != reading
                if not is_stale:
                    yield self.with_partitions(file.name, self._table(len(rows), cells, marks))
        self._is_learned = True
        self._report()
        if is_stale:
            raise Revised

    def _marks(self) -> dict[str, str | None]:
        """Each column's decimal mark, or None where that matters and nothing tells."""
        seen = {mark for each in self._columns.values() if each.is_numeric for mark in each.marks}
        marks: dict[str, str | None] = {}
        for name, column in self._columns.items():
            likely = column.marks or seen
            if self.options.decimal or not column.is_numeric or not column.has_marks:
                marks[name] = self.options.decimal or "."
            elif column.marks:
                marks[name] = max(column.marks)
            elif "either ," not in column.examples and not self._has_semicolons:
                marks[name] = None if likely == {","} else "."
            else:
                marks[name] = min(likely) if len(likely) == 1 else None
        return marks

    def _table(
        self, count: int, cells: dict[str, tuple[str, ...]], marks: dict[str, str | None]
    ) -> Table:
        columns = {}
        for name, column in self._columns.items():
            if name in self._named or column.examples:  # Or else only a stray separator made it.
                own = cells.get(name) or ("",) * count
                columns[name] = column.column(own, marks[name] or ".")
        return Table(count, columns)

    def _refuse_stray_row(self) -> None:
        """Units, a second header or subtotals would turn numbers into text."""
        spoiled: set[tuple[str, int]] = set()
        for name, column in self._columns.items():
            if column.numbers > 1 and column.texts and column.doubt("."):
                file, line, cell = column.examples["text"]
                if TOTAL(cell) or (column.texts == 1 and (file, line) in spoiled):
                    reason = (
                        f"{cell!r:.60} stands among numbers, in a row that seems to be no record;"
                        f" remove the row, or pass --text {name} to keep it"
                    )
                    raise line_error(file, line, reason, name)
                if column.texts == 1:
                    spoiled.add((file, line))

    def _report(self) -> None:
        if self.options.footer_rows != 0:
            self._refuse_stray_row()
        for name, mark in self._marks().items():
            column = self._columns[name]
            if mark is None:
                file, line, cell = column.examples.get("either ,") or column.examples["either ."]
                reason = (
                    f"{cell!r} may be a fraction or a number of thousands; pass --decimal . or"
                    " --decimal , to name the decimal mark"
                )
                raise line_error(file, line, reason, name)
            if doubt := column.doubt(mark):
                (file, line, cell), reason = doubt
                self.notes.warn(
                    f"the column {name!r} became text, since {cell!r:.60} in line {line} of"
                    f" {file!r} {reason}"
                )
            is_text = column.form(mark) is str or column.form(mark) is bytes
            if not is_text and column.has_marks and mark == ",":
                self.notes.add("numbers were read with ',' as the decimal mark", name)
            elif not is_text and "either ," in column.examples:
                self.notes.add("a ',' in numbers was read as setting off thousands", name)
            if not is_text and "missing" in column.examples:
                self.notes.add(f"{column.examples['missing'].cell!r} was read as missing", name)
            if column.has_escapes:
                self.notes.add("an apostrophe that marks a cell as text was taken off", name)
            if name not in self._named and column.examples:
                self.notes.add("columns with a blank header were given names", name)


def _quoted(cell: str, always: bool = False) -> str:
    is_bare = (
        not always
        and cell
        and cell.strip() == cell
        and cell[0] != "\ufeff"
        and not _NEEDS_QUOTES(cell)
    )
    return cell if is_bare else '"' + cell.replace('"', '""') + '"'


def _decoded(value: str | bytes) -> str | bytes:
    """Text, unless it is not UTF-8 or holds a NUL, which many readers refuse."""
    try:
        text = value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError:
        return value
    return text.encode() if "\0" in text else text


class CsvWriter(TextWriter):
    title: ClassVar[str] = "CSV"
    delimiter: ClassVar[str] = ","

    def next_shard(self) -> None:
        super().next_shard()
        # The columns that have shown a reader of this file that they are text.
        self._evident: set[str] = set()
        # Nothing else tells the lines of one quoted cell from the rows of a raw TSV.
        has_text = any(each.dtype in (str, bytes) for each in self._outlines.values())
        always = self.delimiter != "," and has_text and len(self._outlines) == 1
        if names := [_quoted(escaped(key, is_alone=True), always) for key in self._outlines]:
            self._write_lines([self.delimiter.join(names)])

    def write(self, table: Table) -> None:
        cells = np.full((table.records, len(table.columns)), "", object)
        for place, (key, column) in enumerate(table.columns.items()):
            cells[column.present, place] = objects(self._cells(key, column))
        if (blank := ~np.any([each.present for each in table.columns.values()], axis=0)).any():
            self._mark(cells, blank)
        self._write_lines(list(map(self.delimiter.join, cells.tolist())))

    def _mark(self, cells: Array, blank: Any) -> None:
        """Readers pass over an empty row. Quotes make it count, and mean no value among numbers."""
        for place, outline in enumerate(self._outlines.values()):
            if outline.shape or isinstance(outline.dtype, np.dtype):
                cells[blank, place] = '""'
                return
        raise SchemaError(
            "a record has no values, and readers would leave out its empty row; keep another"
            " column, or write JSON Lines or Parquet"
        )

    def _cells(self, key: str, column: Column) -> list[str]:
        values = column.values
        if self._outlines[key].shape:
            return [_quoted(json_line(row)) for row in as_json(column)]
        if values.dtype == bool:
            return ["true" if value else "false" for value in values.tolist()]
        if values.dtype != object:
            return list(
                map(repr, (shortest(values) if values.dtype.kind == "f" else values).tolist())
            )
        texts = list(map(_decoded, values))
        if key not in self._evident and any(isinstance(t, bytes) or is_plain(t) for t in texts):
            self._evident.add(key)
        is_alone = key not in self._evident
        cells = [
            _quoted(escaped(text, is_alone) if isinstance(text, str) else binary_cell(text))
            for text in texts
        ]
        # Quotes keep a record from passing for a header, or the last one for totals.
        for doubtful in (key, *filter(TOTAL, cells[-1:])):
            if doubtful[:1] != '"' and doubtful in cells:
                cells = [_quoted(cell, always=True) if cell == doubtful else cell for cell in cells]
        return cells


class TsvWriter(CsvWriter):
    title: ClassVar[str] = "TSV"
    delimiter: ClassVar[str] = "\t"
