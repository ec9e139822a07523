"""Reads and writes JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from recordio.cli.convert._json_columns import JsonColumn, Misfit, as_json, parse_json
from recordio.cli.convert._source import Notes, Options, Revised, Source, is_named
from recordio.cli.convert._table_writer import TextWriter
from recordio.cli.convert._text import TextFile, fills_table, line_error
from recordio.cli.output._json_values import json_line
from recordio.example.encode._table import Table
from recordio.storage._location import Location

MAX_KEYS = 10_000
# Rows times keys. Where most records lack most keys, this fills up before the characters do.
_TABLE_CELLS = 1 << 22
_NESTED = {dict, list}


def _flattened(record: dict[str, Any], in_list: bool = False) -> dict[str, Any]:
    """Give a nested object's values the keys `outer/inner`, also through a list of objects.

    An object with no values is a null, except in a list, which can hold none.
    """
    flat: dict[str, Any] = {}
    inner: dict[str, Any]
    for key, value in record.items():
        if type(value) is list and value and all(type(each) is dict for each in value):
            items = [_flattened(each, in_list=True) for each in value]
            names = {name: None for item in items for name in item}
            inner = {f"{key}/{name}": [item.get(name) for item in items] for name in names}
        elif type(value) is dict:
            inner = {f"{key}/{name}": each for name, each in _flattened(value, in_list).items()}
        else:
            inner = {key: value}
        if not inner and not in_list:
            inner = {key: None}
        if repeated := flat.keys() & inner.keys():
            raise ValueError(f"the key {min(repeated)!r} is there twice, once by nesting")
        flat.update(inner)
    return flat


def _record(line: str) -> dict[str, Any]:
    try:
        record = parse_json(line)
    except json.JSONDecodeError as error:
        if line.strip() in ("[", "{", "[{") or line.rstrip().endswith(("},", "}]")):
            raise ValueError(
                "expected one whole object on each line, found JSON that spans lines; `jq -c`"
                " rewrites objects, and `jq -c '.[]'` an array of them"
            ) from None
        raise ValueError(f"it is no JSON: {error.msg} (character {error.pos + 1})") from None
    if type(record) is not dict:
        hint = "; `jq -c '.[]'` puts an array's items on lines" if type(record) is list else ""
        raise ValueError(f"expected an object, found {line.strip()!r:.60}{hint}")
    return record


class JsonSource(Source):
    is_decimal: ClassVar[bool] = True

    def __init__(self, locations: Sequence[Location], options: Options, notes: Notes) -> None:
        super().__init__(locations, options, notes)
        self._files = [TextFile(location, options.encoding) for location in locations]
        self._columns: dict[str, JsonColumn] = {}
        # For a key that has held objects, the columns that those gave.
        self._inner: dict[str, dict[str, None]] = {}
        self._is_stale = False

    def tables(self) -> Iterator[Table]:
        given: dict[str, object] = {}
        self._is_stale = False
        for file in self._files:
            for lines, values in self._pieces(file):
                table = self._table(file.name, lines, values)
                for key in (key for key, column in table.columns.items() if len(column.rows)):
                    form = str(self._columns[key].form)
                    self._is_stale |= given.setdefault(key, form) != form
                if not self._is_stale:
                    yield self.with_partitions(file.name, table)
        if self._is_stale:
            raise Revised

    def _pieces(self, file: TextFile) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
        """Some records, and the number of each one's line."""
        numbers, records, size = [], [], 0
        for number, line in enumerate(file.lines(), 1):
            # Joining files leaves byte order marks inside.
            if not (line := line.lstrip("\ufeff")).strip(" \t\r\n\x1a"):
                continue
            try:
                record = _record(line)
                if line.count("{") > 1 and not _NESTED.isdisjoint(map(type, record.values())):
                    record = self._flat(record)
                if not record.keys() <= self.keys.keys():
                    self._meet(record)
            except (ValueError, RecursionError) as error:
                reason = "it nests too deeply" if isinstance(error, RecursionError) else str(error)
                raise line_error(file.name, number, reason) from None
            numbers.append(number)
            records.append(record)
            size += len(line)
            width = max(len(self._columns), len(record))
            if fills_table(len(records), size, width) or len(records) * width >= _TABLE_CELLS:
                yield numbers, records
                numbers, records, size = [], [], 0
        yield numbers, records

    def _flat(self, record: dict[str, Any]) -> dict[str, Any]:
        flat = _flattened(record)
        if not flat.keys() <= self.keys.keys():
            self._meet(flat)
        for key in flat:
            if key not in record and self.wants(key):
                self.notes.add("nested fields became columns of their own", key)
                for end in (at for at, char in enumerate(key) if char == "/"):
                    inner = self._inner.setdefault(key[:end], {})
                    self._is_stale |= key not in inner and key[:end] in self._columns
                    inner[key] = None
        return flat

    def _meet(self, record: dict[str, Any]) -> None:
        for key in record:
            if key.encode(errors="ignore").decode() != key:
                raise ValueError(f"the key {key!r} is not valid Unicode")
            if key not in self._columns and self.wants(key):
                self._columns[key] = JsonColumn(is_named(key, self.options.text))
        if len(self.keys) > MAX_KEYS:
            raise ValueError(f"the records have more than {MAX_KEYS:,} different keys")

    def _lists_under(self, key: str, record: dict[str, Any]) -> list[str]:
        return [each for each in self._inner.get(key, ()) if each not in record] or [key]

    def _table(self, name: str, lines: list[int], records: list[dict[str, Any]]) -> Table:
        found: dict[str, tuple[list[int], list[Any]]] = {key: ([], []) for key in self._columns}
        for row, record in enumerate(records):
            for key, value in record.items():
                # An empty list of objects is an empty list of each of their fields.
                for each in self._lists_under(key, record) if value == [] else (key,):
                    if value is not None and (lists := found.get(each)):
                        lists[0].append(row)
                        lists[1].append(value)
        columns = {}
        for key, (rows, values) in found.items():
            if key in self._inner and not rows:
                continue
            present = np.zeros(len(records), bool)
            present[rows] = True
            try:
                columns[key] = self._columns[key].column(values, present)
            except Misfit as misfit:
                raise line_error(name, lines[rows[misfit.args[0]]], misfit.args[1], key) from None
            if self._columns[key].is_uneven:
                self.notes.add("single values among lists became lists of one", key)
        return Table(len(records), columns)


class JsonWriter(TextWriter):
    title: ClassVar[str] = "JSON Lines"

    def write(self, table: Table) -> None:
        records: list[dict[str, Any]] = [{} for _ in range(table.records)]
        for key, column in table.columns.items():
            rows = np.flatnonzero(column.present).tolist()
            for row, value in zip(rows, as_json(column), strict=True):
                records[row][key] = value
        self._write_lines(list(map(json_line, records)))
