"""Finds a shard's rows by the value of an index field. The index is never taken on trust."""

from __future__ import annotations

import bisect
import contextlib
import math
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordio.errors import CorruptRecordError, ParseError
from recordio.mindrecord._fields import Field
from recordio.mindrecord._header import PREFIX, Header
from recordio.mindrecord._index import PLACE_COLUMNS, SUFFIX, column_of, connect, fill_index
from recordio.mindrecord._row_dicts import RowMaker
from recordio.mindrecord._stream import Shard
from recordio.storage._local_file import LocalFile


class Lookup:
    """Uses the shard's `.db`, or if there is none, an index that it builds in memory."""

    def __init__(self, file: LocalFile, header: Header) -> None:
        self._file = file
        self._header = header
        self._path = os.fsdecode(file.local_path) + SUFFIX
        self._in_memory: sqlite3.Connection | None = None
        with self._database() as database:
            self._check(database)

    def _damaged(self, reason: str) -> CorruptRecordError:
        return CorruptRecordError(
            f"the index is damaged or out of date: {reason}; recordio can do without it if you"
            " delete it",
            self._file.name + SUFFIX,
        )

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._in_memory is None and os.path.isfile(self._path):
                with contextlib.closing(connect(self._path, "mode=ro&immutable=1")) as database:
                    database.execute("PRAGMA trusted_schema = OFF")
                    yield database
            else:
                yield self._in_memory or self._build()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._damaged(repr(str(error)[:200])) from None

    def _build(self) -> sqlite3.Connection:
        # Threads share it, and two of them could be given the same cached statement.
        database = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, cached_statements=0
        )
        try:
            fill_index(database, self._file, self._header, "")
        except BaseException:
            database.close()
            raise
        self._in_memory = database
        return database

    def _check(self, database: sqlite3.Connection) -> None:
        # A view or a computed column could take any time and memory.
        kind = database.execute("SELECT type FROM sqlite_master WHERE name = 'INDEXES'").fetchall()
        columns = database.execute("PRAGMA table_xinfo(INDEXES)").fetchall()
        if kind != [("table",)] or any(column[-1] for column in columns):
            raise self._damaged("it has no plain table INDEXES")
        (rows,) = database.execute("SELECT COUNT(*) FROM INDEXES").fetchone()
        if rows != self._header.rows:
            raise self._damaged(f"it has {rows} rows, and the data file has {self._header.rows}")

    def counts(self, field: Field) -> dict[str, int]:
        """How many rows there are of each value, as text."""
        with self._database() as database:
            query = f"SELECT {_as_text(field)}, COUNT(*) FROM INDEXES GROUP BY 1"
            counts = dict(database.execute(query))
        if None in counts or sum(counts.values()) != self._header.rows:
            raise self._damaged(f"it lacks values of {field.name!r}")
        return counts

    def rows(self, field: Field, name: str, skip: int, count: int) -> list[dict[str, Any]]:
        """Read `count` of the rows whose value is `name`, after the first `skip` of them."""
        query = (
            f"SELECT {', '.join(PLACE_COLUMNS)} FROM INDEXES WHERE {_as_text(field)} = ?"
            " ORDER BY ROW_ID LIMIT ? OFFSET ?"
        )
        with self._database() as database:
            entries = database.execute(query, (name, count, skip)).fetchall()
        if len({entry[0] for entry in entries}) != count:
            raise self._damaged(f"expected {count} different rows of {name!r}")
        layout = self._header.layout
        table = np.array([self._extents(entry) for entry in entries], np.int64)
        shard = Shard(self._file, self._header, layout)
        if (table[:, 2::2] + table[:, 3::2] + PREFIX).max() > self._file.stamp().size:
            shard.check_lengths()  # It raises the error that says where the file was cut.
        block = shard.fetch_sound(table)
        try:
            rows = RowMaker(layout, [each.name for each in layout.fields]).rows(block)
        except ParseError as error:
            error.path = self._file.name
            raise
        for entry, row in zip(entries, rows, strict=True):
            if not _is_named(row[field.name], name):
                raise self._damaged(f"row {entry[0]} does not have the value {name!r}")
        return rows

    def _extents(self, entry: tuple[Any, ...]) -> tuple[int, ...]:
        """Turn a row of the index into one for `fetch`, if it agrees with the header."""
        header = self._header
        row, raw_page, raw, raw_end, _, blob_page, blob, blob_end = entry
        if all(type(value) is int for value in entry) and 0 <= row < header.rows:
            after = bisect.bisect_right(header.groups, row, key=lambda group: group.first_row)
            group = header.groups[after - 1]
            if (
                (raw_page, blob_page) == (group.raw_page, group.blob_page)
                and group.raw_offset <= raw <= raw_end - PREFIX
                and raw_end <= group.raw_offset + group.raw_size
                and 0 <= blob <= blob_end - PREFIX <= group.blob_size - PREFIX
            ):
                return (
                    *(0, row),
                    *(header.page_start(raw_page) + raw, raw_end - raw - PREFIX),
                    *(header.page_start(blob_page) + blob, blob_end - blob - PREFIX),
                )
        raise self._damaged("a row lies outside its row group")

    def close(self) -> None:
        if self._in_memory:
            self._in_memory.close()
            self._in_memory = None

    def __del__(self) -> None:
        self.close()


def _as_text(field: Field) -> str:
    # With the table's name in front, SQLite does not take an unknown column for a string.
    return f"CAST(INDEXES.{column_of(field)} AS TEXT)"


def _is_named(value: int | float | str, name: str) -> bool:
    """MindSpore's indexes cut a string at its first NUL, and round floats."""
    if isinstance(value, str):
        return name in (value, value.partition("\0")[0])
    if isinstance(value, int):
        return name == str(value)
    try:
        named = float(name)
    except ValueError:
        return False
    both_nan = math.isnan(value) and math.isnan(named)
    return both_nan or math.isclose(value, named, rel_tol=1e-6, abs_tol=1e-6)
