"""Long records in order, which the footer locates so that several threads can read them."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from recordio.arrayrecord._fetching import Fetch
from recordio.arrayrecord._footer import listed_chunks
from recordio.arrayrecord._shelf import Shelf
from recordio.arrayrecord._tables import COUNT, DECODED, NUMBER, SIGNATURE, in_runs
from recordio.containers._scan import Loaded
from recordio.example._dtypes import Array
from recordio.storage._files import OpenFiles
from recordio.storage._location import Location, SeekableLocation

_LONG_RECORD = 1 << 14
# A file stays open until its last record is loaded, and one batch may span many small ones.
_LARGE_FILE = 1 << 24
_RUN_BYTES = 1 << 22
_COUNT_AND_SIZE = struct.Struct("<25xI3xQ")
_ONLY_FILE = np.zeros((1, 1), np.int64)


class Unread:
    """Chunks of one record each, in the only one of `files`. Its records are labelled `source`."""

    def __init__(self, files: OpenFiles, table: Array, source: int, most: int) -> None:
        self._files, self._table, self._source, self._most = files, table, source, most

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return int(self._table[:, DECODED].sum())

    def cut(self, start: int, stop: int) -> Unread:
        return Unread(self._files, self._table[start:stop], self._source, self._most)

    def load(self) -> Loaded:
        block, damage = Fetch(self._files, self._table, self._most, Shelf()).loaded()
        self._files.watch(_ONLY_FILE)
        return block.labelled(np.full(len(block), self._source, np.int64)), damage


def unread_runs(location: Location, source: int, most: int) -> Iterator[Unread] | None:
    """None unless it is a large local file of long records in groups of 1, with a sound footer."""
    if not isinstance(location, SeekableLocation) or location.local_path is None:
        return None
    location = location.pinned()
    if (size := location.stamp().size) < _LARGE_FILE:
        return None
    # The first chunk stands for all, since the footer of many short records is long to read.
    count, decoded = _COUNT_AND_SIZE.unpack_from(location.head, len(SIGNATURE))
    if count != 1 or decoded < _LONG_RECORD:
        return None
    if (table := listed_chunks(location, 0)) is None or (table[:, COUNT] != 1).any():
        return None
    table[:, NUMBER] = np.arange(len(table))
    location.fingerprint(size)  # So that it may be touched.
    files = OpenFiles([location])
    return (Unread(files, table[run], source, most) for run in in_runs(table, _RUN_BYTES))
