"""Looking into, checking and copying MindRecord files."""

from __future__ import annotations

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from recordio._runtime._lazy import lazy
from recordio.containers._upkeep import Upkeep
from recordio.errors import CorruptRecordError, ParseError
from recordio.example._decoding import Decoder
from recordio.example.wire._block import Block
from recordio.mindrecord._copying import copy_rows
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import read_header
from recordio.mindrecord._index import (
    PLACE_COLUMNS,
    SUFFIX,
    column_of,
    connect,
    index_values,
    rebuild_index,
)
from recordio.mindrecord._row_dicts import RowMaker
from recordio.storage._damage import warn_user
from recordio.storage._location import SeekableLocation


class MindRecordUpkeep(Upkeep):
    payload = "row"
    allows_any_payload = has_checksums = is_slow_to_scan = False
    _locations: Sequence[SeekableLocation]

    @lazy
    def _headers(self) -> list[Header]:
        """Those that are sound."""
        headers = []
        for location in self._locations:
            with contextlib.suppress(CorruptRecordError):
                headers.append(read_header(location))
        return headers or [read_header(self._locations[0])]

    @lazy
    def _decoder(self) -> Decoder:
        return self._container.decoder(None, iter(()))

    def holds_usual_payloads(self, sample: Block) -> bool:
        return True

    def payload_fault(self, block: Block) -> str | None:
        try:
            self._decoder.decode(block, [len(block)])
        except ParseError as error:
            return str(ParseError(error.reason, key=error.key))
        return None

    def values(self, record: Block) -> dict[str, Any]:
        layout = self._headers[0].layout
        return RowMaker(layout, sorted(field.name for field in layout.fields)).rows(record)[0]

    def columns(self) -> Decoder:
        return self._decoder

    def side_files(self, path: str) -> list[str]:
        return [path + SUFFIX]

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        if reason := self._disagreement(file):
            index = self._locations[file].name + SUFFIX
            yield CorruptRecordError(f"{reason}; `recordio index` rebuilds it", index)
        elif not self._has_own_name(file):
            warn_user(
                f"{self._locations[file].name!r} has another name in its index, so MindSpore will"
                " not open it; `recordio index` corrects the index"
            )

    def rebuild_index(self, file: int, force: bool) -> list[str]:
        if not (force or self._disagreement(file)) and self._has_own_name(file):
            return []
        rebuild_index(self._locations[file].name)
        return self.side_files(self._locations[file].name)

    def _open_index(self, file: int) -> contextlib.closing[sqlite3.Connection]:
        database = connect(self._locations[file].name + SUFFIX, "mode=ro&immutable=1")
        database.text_factory = lambda text: text.decode(errors="surrogateescape")
        return contextlib.closing(database)

    def _has_own_name(self, file: int) -> bool:
        name = os.path.basename(os.path.realpath(self._locations[file].name))
        with self._open_index(file) as database:
            return bool(database.execute("SELECT NAME FROM SHARD_NAME").fetchone() == (name,))

    def _disagreement(self, file: int) -> str | None:
        location = self._locations[file]
        if not os.path.isfile(location.name + SUFFIX):
            return "the index is missing, and MindSpore needs it"
        try:
            with self._open_index(file) as database:
                return _compare(database, location)
        except sqlite3.Error as error:
            return f"the index cannot be read ({error})"

    def copy(self, blocks: Iterable[Block], target: str) -> None:
        copy_rows(blocks, self._headers, target)


def _compare(database: sqlite3.Connection, data: SeekableLocation) -> str | None:
    # A view in a table's place could compute for ever.
    tables = {*database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not tables >= {("INDEXES",), ("SHARD_NAME",)}:
        return "the index lacks the table INDEXES or SHARD_NAME"
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        return f"the index is damaged ({' '.join(verdict.split())})"
    database.execute("SELECT NAME FROM SHARD_NAME")
    header = read_header(data)
    if (count := database.execute("SELECT count(*) FROM INDEXES").fetchone()[0]) != header.rows:
        return f"expected {header.rows} rows in the index, found {count}"
    columns = [*PLACE_COLUMNS, *map(column_of, header.index_fields)]
    qualified = ", ".join(f"INDEXES.{column}" for column in columns)
    found = database.execute(f"SELECT {qualified} FROM INDEXES ORDER BY ROW_ID")
    values = itertools.chain.from_iterable(index_values(data, header))
    expected = zip(*[values] * len(columns), strict=True)
    for row, (ours, theirs) in enumerate(zip(expected, found, strict=False)):
        for column, one, other in () if ours == theirs else zip(columns, ours, theirs, strict=True):
            if not _agree(one, other):
                return f"expected {one!r:.60} as {column} of row {row}, found {other!r:.60}"
    return None


def _agree(stored: Any, indexed: Any) -> bool:
    """MindSpore's values reach the index as C strings, which rounds floats and ends at a NUL."""
    if isinstance(stored, str) and isinstance(indexed, str):
        return stored.partition("\0")[0] == indexed.partition("\0")[0]
    return isinstance(stored, float) or bool(stored == indexed)
