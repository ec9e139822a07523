"""Writes the SQLite index that MindSpore needs beside each data file.

It is always made from the data file, so a new, an appended and a repaired shard share one path.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sqlite3
import urllib.parse
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from recordio.errors import ParseError
from recordio.mindrecord._arguments import FileName, path_of
from recordio.mindrecord._errors import MRMGenerateIndexError
from recordio.mindrecord._fields import Field
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import read_header
from recordio.mindrecord._row_dicts import RowMaker
from recordio.mindrecord._shards import local_file
from recordio.mindrecord._stream import Run, Shard
from recordio.storage._location import SeekableLocation
from recordio.storage.publish import AtomicFile

SUFFIX = ".db"
MAX_INDEX_FIELDS = 996  # SQLite allows 2,000 columns, and each field takes two.
PLACE_COLUMNS = (
    "ROW_ID",
    "PAGE_ID_RAW",
    "PAGE_OFFSET_RAW",
    "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID",
    "PAGE_ID_BLOB",
    "PAGE_OFFSET_BLOB",
    "PAGE_OFFSET_BLOB_END",
)

_SQL_TYPES = {"int": "INTEGER", "flo": "REAL", "str": "TEXT"}
_MAX_PARAMETERS = 999


def why_not_indexable(name: str, taken: Collection[str]) -> str | None:
    """MindSpore does not quote its column names, and SQLite ignores their case."""
    if name[0].isdigit():
        return "an index field's name cannot start with a digit"
    if name.lower() == "inc":
        return "the index has a column of that name of its own"
    if len(taken) >= MAX_INDEX_FIELDS:
        return f"there can be at most {MAX_INDEX_FIELDS} index fields"
    twin = next((other for other in taken if other.lower() == name.lower()), None)
    return twin and f"{twin!r} is already an index field, and the index ignores case"


def column_of(field: Field) -> str:
    """The field's column, quoted."""
    return '"{}_0"'.format(field.name.replace('"', '""'))


def connect(path: str, options: str) -> sqlite3.Connection:
    address = urllib.parse.quote(os.fsencode(os.path.realpath(path)))
    return sqlite3.connect(f"file://{address}?{options}", uri=True, isolation_level=None)


def rebuild_index(file_name: FileName) -> int:
    """Write the `.db` of one data file afresh, and return the number of rows in it.

    Raises:
        CorruptRecordError, ParseError: The data file is damaged. An older index then stays.
    """
    file = local_file(path_of(file_name))
    header = read_header(file)
    with AtomicFile(file.name + SUFFIX) as index:
        write_index(index, file, header, os.path.basename(file.name))
    return header.rows


def write_index(target: AtomicFile, data: SeekableLocation, header: Header, name: str) -> None:
    """Fill the empty `target` with the index of the data file that will be called `name`."""
    try:
        # Nobody else knows the hidden file, and locks fail on some network file systems.
        with contextlib.closing(connect(target.hidden_path, "mode=rw&nolock=1")) as database:
            fill_index(database, data, header, name)
    except sqlite3.Error as error:
        if "disk" in str(error):
            code = errno.ENOSPC if "full" in str(error) else errno.EIO
            raise OSError(code, os.strerror(code), target.path) from error
        raise MRMGenerateIndexError(f"{target.path!r} cannot be written: {error}") from error


def fill_index(
    database: sqlite3.Connection, data: SeekableLocation, header: Header, name: str
) -> None:
    fields = header.index_fields
    columns = [f"{column} INT NOT NULL" for column in PLACE_COLUMNS]
    for number, field in enumerate(fields):
        columns += [f"INC_{number} INT", f"{column_of(field)} {_SQL_TYPES[field.type[:3]]}"]
    key = ", ".join(["ROW_ID", *(f"INC_{number}" for number in range(len(fields)))])
    database.execute("PRAGMA journal_mode = OFF")
    database.execute("PRAGMA synchronous = OFF")
    database.execute("BEGIN")
    database.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({key}))")
    database.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
    database.execute("INSERT INTO SHARD_NAME VALUES (?)", (name,))
    _insert(database, index_values(data, header), len(fields))
    database.execute("COMMIT")


def index_values(data: SeekableLocation, header: Header) -> Iterator[list[Any]]:
    """Yield the values of the index's rows, many rows in each flat list."""
    names = [field.name for field in header.index_fields]
    layout = header.layout.narrowed(set(names))
    maker = RowMaker(layout, names)
    width = len(PLACE_COLUMNS) + len(names)
    for run in Shard(data, header, layout).sound_runs():
        values: list[Any] = [None] * (width * len(run))
        for column, places in enumerate(_places(run, header)):
            values[column::width] = places
        try:
            maker.fill(run.sound_block(), values, len(PLACE_COLUMNS), width)
        except ParseError as error:
            error.path = data.name
            raise
        yield values


def _places(run: Run, header: Header) -> list[list[int]]:
    group, rows = header.groups[run.group], len(run)
    raw = (run.raw.bounds.astype(np.int64) + group.raw_offset).tolist()
    blob = run.blob.bounds.tolist()
    return [
        list(range(run.number, run.number + rows)),
        *([group.raw_page] * rows, raw[:-1], raw[1:]),
        [run.group] * rows,
        *([group.blob_page] * rows, blob[:-1], blob[1:]),
    ]


def _insert(database: sqlite3.Connection, entries: Iterable[list[Any]], fields: int) -> None:
    width = len(PLACE_COLUMNS) + fields
    row = f"({', '.join(['?'] * len(PLACE_COLUMNS) + ['0, ?'] * fields)})"
    at_once = max(_MAX_PARAMETERS // width, 1)
    many = f"INSERT INTO INDEXES VALUES {', '.join([row] * at_once)}"
    step = width * at_once
    for values in entries:
        whole = len(values) - len(values) % step
        database.executemany(many, (values[at : at + step] for at in range(0, whole, step)))
        database.executemany(
            f"INSERT INTO INDEXES VALUES {row}",
            (values[at : at + width] for at in range(whole, len(values), width)),
        )
