"""Where each record of a list of files lies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import ordered_map
from recordio.containers._container import MAX_RECORD_SIZE, Container
from recordio.containers._index_cache import obtain_index
from recordio.containers._index_file import MAGIC, FileIndex, Subject
from recordio.containers._index_rows import Rows
from recordio.containers._promises import BrokenPromise, broken_promises
from recordio.containers._scan import Loaded
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage
from recordio.storage._each_file import REMOTE_THREADS
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableLocation

# A larger index would delay the first batch, so its rows are read as they are needed.
RESIDENT_BYTES = 1 << 24
# Enough for some 60 million records. Each further one costs a second system call.
PACKED_BYTES = 1 << 28
_MOST_FILES_ALONE = 32


def subject_of(container: Container, file: int, location: SeekableLocation) -> Subject:
    stamp = location.stamp()
    width = container.index_width if container.is_positional(file) else 0
    name, most = container.name, container.max_record_size
    if most != MAX_RECORD_SIZE:  # Other records count as intact.
        name += f" up to {most}"
    return Subject(location, name, width, stamp, location.fingerprint(stamp.size))


class _Open:
    """What an index holds open, or in memory, while it is in use. It is not pickled."""

    def __init__(self, locations: Sequence[SeekableLocation]) -> None:
        self.data = OpenFiles(locations, at_random=True)
        self.rows: Rows | None = None
        self.rows_by_file: dict[int, Array] = {}


class Index:
    """Numbers the intact records of all files in one run, and reads them by those numbers.

    A file is indexed when something about it is first needed.
    """

    def __init__(self, container: Container, locations: Sequence[SeekableLocation]) -> None:
        self._container = container
        self._locations = locations
        self._known: dict[int, FileIndex] = {}
        self._open: _Open | None = None

    @property
    def is_begun(self) -> bool:
        return bool(self._known)

    @property
    def is_complete(self) -> bool:
        return len(self._known) == len(self._locations)

    def of_file(self, file: int) -> FileIndex:
        if file not in self._known:
            self._known[file] = self._index_file(file)
        return self._known[file]

    def _index_file(self, file: int, rebuild: bool = False) -> FileIndex:
        def scan() -> Iterator[Array | Damage]:
            items = self._container.locate(file)
            return (item for item in items if not isinstance(item, BrokenPromise))

        subject = subject_of(self._container, file, self._locations[file])
        return obtain_index(subject, scan, rebuild=rebuild)

    @lazy
    def starts(self) -> Array:
        """The number of each file's first record, and then the total."""
        locations = self._locations
        width = REMOTE_THREADS if any(each.is_remote for each in locations) else usable_cores()
        files = ordered_map(self.of_file, range(len(locations)), min(width, len(locations), 16))
        return np.cumsum([0, *(index.records for index in files)], dtype=np.int64)

    @lazy
    def count(self) -> int:
        return int(self.starts[-1])

    @property
    def files(self) -> list[FileIndex]:
        return [self._known[file] for file in range(len(self.starts) - 1)]

    @lazy
    def mean_size(self) -> int:
        # Weighted by bytes, so that a file of tiny records does not hide one of huge records.
        weighted = sum(index.payload_bytes**2 // max(index.records, 1) for index in self.files)
        return weighted // max(sum(index.payload_bytes for index in self.files), 1)

    def damage_in(self, file: int) -> list[Damage]:
        index = self.of_file(file)
        return index.damage or broken_promises(index.subject.location, index.records)

    @lazy
    def damage(self) -> list[Damage]:
        return [each for file in range(len(self.starts) - 1) for each in self.damage_in(file)]

    def fetch(self, numbers: Array) -> Loaded:
        """Read records of positional files. The caller has checked that the numbers exist."""
        wanted, damaged = self._rows().find(np.ascontiguousarray(numbers, np.int64))
        if damaged >= 0:
            index = self._known[damaged]
            raise CorruptRecordError(
                f"its index is damaged; delete {index.store.name!r}", index.subject.location.name
            )
        return self._fetch(wanted)

    def fetch_in(self, file: int, numbers: Array) -> Loaded:
        """Like `fetch`, by the numbers within one file. No other file is indexed for it."""
        kept = self._opened().rows_by_file
        if (rows := kept.get(file)) is None:
            if len(kept) >= _MOST_FILES_ALONE:
                kept.clear()
            rows = kept[file] = self._checked_rows(file)
        wanted = np.empty((len(numbers), 2 + rows.shape[1]), np.int64)
        wanted[:, 0], wanted[:, 1], wanted[:, 2:] = file, numbers, rows[numbers]
        return self._fetch(wanted)

    def _fetch(self, wanted: Array) -> Loaded:
        data = (self._open or self._opened()).data
        loaded = self._container.fetch(data, wanted)
        if not loaded[1]:
            data.watch(wanted)
        return loaded

    def prepare(self) -> None:
        """Do now what the first `fetch` would, so that threads and forks share the result."""
        self._rows()

    def _rows(self) -> Rows:
        opened = self._open or self._opened()
        if opened.rows is None:
            rows = Rows(self.starts, self._container.index_width)
            if self._resident_rows is not None:
                rows.load(self._resident_rows)
            else:
                stores = OpenFiles([each.store.pinned() for each in self.files])
                rows.page_from(stores, len(MAGIC), PACKED_BYTES)
            opened.rows = rows
        return opened.rows

    @lazy
    def _resident_rows(self) -> Array | None:
        if 8 * self._container.index_width * self.count > RESIDENT_BYTES:
            return None
        table = np.zeros((self.count, self._container.index_width), np.int64)
        for file, index in enumerate(self.files):
            if index.subject.width:
                table[self.starts[file] : self.starts[file + 1]] = self._checked_rows(file)
        return table

    def _checked_rows(self, file: int) -> Array:
        known = self.of_file(file)
        with contextlib.suppress(FileNotFoundError):  # Someone cleared the cache.
            if (rows := known.read_rows()) is not None:
                return rows
        rebuilt = self._index_file(file, rebuild=True)
        rows = rebuilt.read_rows()
        if rows is None or rebuilt.rows_crc != known.rows_crc:
            raise CorruptRecordError(
                "the file has changed since it was indexed; open the data again",
                known.subject.location.name,
            )
        self._known[file] = rebuilt
        return rows

    def _opened(self) -> _Open:
        opened = self._open = self._open or _Open(self._locations)
        return opened

    def close(self) -> None:
        """Close the files, once the reads that are under way have ended. They reopen on use."""
        self._open = None

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "_resident_rows"}
        return kept | {"_open": None}
