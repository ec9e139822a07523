"""ArrayRecord files, as a `Container`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from recordio._runtime._lazy import lazy
from recordio.arrayrecord._fetching import Fetch
from recordio.arrayrecord._footer import listed_chunks
from recordio.arrayrecord._shelf import Shelf
from recordio.arrayrecord._stream import (
    Sound,
    looks_like_arrayrecord,
    refuse_foreign,
    stream_chunks,
    stream_file,
)
from recordio.arrayrecord._tables import COLUMNS, COUNT, DECODED, OFFSET, in_runs, index_rows
from recordio.arrayrecord._unread import unread_runs
from recordio.containers._container import Container
from recordio.containers._promises import held_to_promises
from recordio.containers._scan import Item, Loaded
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableLocation

if TYPE_CHECKING:
    from recordio.arrayrecord._batch_writer import ArrayRecordBatchWriter
    from recordio.arrayrecord._upkeep import ArrayRecordUpkeep
    from recordio.containers._destination import Framing

_PIECE_BYTES = 1 << 20
_INDEXED_AT_ONCE = 1 << 24


class ArrayRecordFiles(Container):
    name, title, index_width = "arrayrecord", "ArrayRecord", COLUMNS - OFFSET
    streams_from_start = lists_records = True
    recognises = staticmethod(looks_like_arrayrecord)

    @staticmethod
    def claims(name: str) -> bool:
        return bool(
            re.search(r"(?i)\.array_?record(-[0-9]+(-of-[0-9]+)?)?$", os.path.basename(name))
        )

    @staticmethod
    def payload_bytes(rows: Array) -> int:
        return round(float((rows[:, DECODED - OFFSET] / rows[:, COUNT - OFFSET]).sum()))

    def limit_records(self, size: int) -> None:
        self.max_record_size = size

    @property
    def _most(self) -> int:
        return min(self.max_record_size, 2**47)

    def check(self, file: int, salvage: bool) -> None:
        refuse_foreign(self.locations[file], self.locations[file].head, salvage)

    @staticmethod
    def batch_writer() -> type[ArrayRecordBatchWriter]:
        from recordio.arrayrecord._batch_writer import ArrayRecordBatchWriter

        return ArrayRecordBatchWriter

    @staticmethod
    def framing(name: str, compression: str | None, level: int | None) -> Framing:
        from recordio.arrayrecord._chunk_file import Options

        return Options(compression, level)

    def upkeep(self) -> ArrayRecordUpkeep:
        from recordio.arrayrecord._upkeep import ArrayRecordUpkeep

        return ArrayRecordUpkeep(self)

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Item]:
        location = self.locations[file]
        items: Iterable[Item] | None = None
        if lazy and not salvage:
            items = unread_runs(location, file, self._most)
        if items is None:
            items = _in_pieces(stream_file(location, file, self._most, salvage), lazy)
        yield from held_to_promises(items, location)

    def stream_split(self, file: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        location = self.locations[file]
        assert isinstance(location, SeekableLocation)
        if (table := listed_chunks(location, file)) is not None:
            first, last = table[:, OFFSET].searchsorted([start, stop])
            yield from _in_pieces(stream_chunks(location, table[first:last], self._most, salvage))
        elif not start:  # With no footer to go by, the first range takes it all.
            yield from _in_pieces(stream_file(location, file, self._most, salvage))

    def locate(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        location = self.locations[file]
        if self.trusts_listing and (table := listed_chunks(location, file)) is not None:
            rows = (index_rows(table[run]) for run in in_runs(table, _INDEXED_AT_ONCE))
            return held_to_promises(rows, location)
        items = stream_file(location, file, self._most, salvage)
        found = (each if isinstance(each, Damage) else index_rows(each.table) for each in items)
        return held_to_promises(found, location)

    def fetch(self, files: OpenFiles, wanted: Array) -> Loaded:
        shelves, process = self._shelves, os.getpid()
        shelf = shelves.get(process) or shelves.setdefault(process, Shelf())
        return Fetch(files, wanted, self._most, shelf).loaded()

    @lazy
    def _shelves(self) -> dict[int, Shelf]:
        """By process, since a fork may copy one while a thread is changing it."""
        return {}

    def close(self) -> None:
        self._shelves.clear()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shelves": {}}


class _Rows:
    """Part of a large block. Cutting it copies nothing, where a block would copy its table."""

    def __init__(self, block: Block, rows: range, mean_size: float) -> None:
        self._block, self._rows, self._mean_size = block, rows, mean_size
        self.nbytes = round(len(rows) * mean_size)

    def __len__(self) -> int:
        return len(self._rows)

    def cut(self, start: int, stop: int) -> _Rows:
        return _Rows(self._block, self._rows[start:stop], self._mean_size)

    def load(self) -> Loaded:
        return self._block.cut(self._rows.start, self._rows.stop), ()


def _in_pieces(items: Iterable[Sound | Damage], lazy: bool = False) -> Iterator[Item]:
    """A group may be far larger than what the next stage wants at a time."""
    for item in items:
        if isinstance(item, Damage):
            yield item
        elif (size := int(item.table[:, DECODED].sum())) <= _PIECE_BYTES:
            yield item.block
        elif lazy:
            yield _Rows(item.block, range(len(item.block)), size / len(item.block))
        else:
            count = len(item.block)
            step = count * _PIECE_BYTES // (2 * size) + 1
            yield from (item.block.cut(at, min(at + step, count)) for at in range(0, count, step))
