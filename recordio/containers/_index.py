"""Where each record of a list of files lies."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from recordio._runtime._lazy import lazy
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import ordered_map
from recordio.containers._container import MAX_RECORD_SIZE, Container
from recordio.containers._index_file import AS_LISTED, MAGIC, FileIndex, Subject, read_index
from recordio.containers._index_rows import Rows
from recordio.containers._promises import BrokenPromise, broken_promises
from recordio.containers._scan import Loaded
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage
from recordio.storage._each_file import REMOTE_THREADS, for_each_file, in_turn, keep_in_cache
from recordio.storage._files import OpenFiles
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._location import SeekableLocation

if TYPE_CHECKING:
    from recordio.storage.remote._file import RemoteFile

# A larger index would delay the first batch, so its rows are read as they are needed.
RESIDENT_BYTES = 1 << 24
# Enough for some 60 million records. Each further one costs a second system call.
PACKED_BYTES = 1 << 28
# Packing pays only later, so it must not delay the first batches.
PACKED_AFTER_ROWS = 1 << 16
_MOST_FILES_ALONE = 32
_SUMMARY_BYTES = 512
_SMALL_FILE = 1 << 20


def subject_of(container: Container, file: int, location: SeekableLocation) -> Subject:
    stamp = location.stamp()
    width = container.index_width if container.is_positional(file) else 0
    name, most = container.name, container.max_record_size
    if most != MAX_RECORD_SIZE:  # Other records count as intact.
        name += f" up to {most}"
    if container.trusts_listing:
        name += AS_LISTED
    # A remote file's samples are best taken once a scan has brought them into the cache.
    known = None if location.is_remote else location.fingerprint(stamp.size)
    return Subject(location, name, width, stamp, known, container.payload_bytes)


def _threads_for(location: SeekableLocation, size: int) -> int:
    """How many files like this one are best indexed at once."""
    if not location.is_remote:
        return min(usable_cores(), 16)
    if size <= _SMALL_FILE or any(name.endswith(INDEX_SUFFIX) for name in location.neighbours):
        return REMOTE_THREADS
    # A scan has several requests under way. Only a listing tells that it will take one.
    return REMOTE_THREADS // (4 if location.listed else 2)


class _Open:
    """What an index holds open, or in memory, while it is in use. It is not pickled."""

    def __init__(self, locations: Sequence[SeekableLocation]) -> None:
        keep_in_cache(locations)  # Again, since this may be another machine.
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
        keep_in_cache(locations)

    @property
    def is_begun(self) -> bool:
        return bool(self._known)

    @property
    def is_complete(self) -> bool:
        return len(self._known) == len(self._locations)

    def of_file(self, file: int) -> FileIndex:
        if file not in self._known:
            self._index_all([file])
        return self._known[file]

    def _index_all(self, files: Sequence[int]) -> None:
        """Leave for last what other processes are at, so that ranks divide the files."""
        from recordio._runtime._progress import ProgressBar
        from recordio.containers._index_cache import Busy

        def index_if_free(file: int, waits: bool = False) -> None:
            left = self._locations[file].stamp().size

            def advance(size: int) -> None:
                nonlocal left
                bar.advance(step := min(size, left))
                left -= step

            with contextlib.suppress(Busy):
                self._known[file] = self._index_file(file, advance, waits=waits)
                advance(left)

        locations = [self._locations[file] for file in files]
        sizes = for_each_file(lambda at: locations[at].stamp().size, locations)
        width = max(map(_threads_for, locations, sizes), default=1)
        with ProgressBar("Indexing", sum(sizes)) as bar:
            for waits in (False, True):
                due = [file for file in files if file not in self._known]
                action = functools.partial(index_if_free, waits=waits)
                list(ordered_map(action, due, min(width, len(due)), on_demand=True))
        if added := [self._known[file] for file in files if self._known[file].is_new]:
            self._make_room(sum(index.rows_size + _SUMMARY_BYTES for index in added))

    def _make_room(self, size: int) -> None:
        from recordio.storage._cache import note_growth

        def in_use() -> set[str]:
            remote = [cast("RemoteFile", each) for each in self._locations if each.is_remote]
            copies = filter(None, (each.cached_copy() for each in remote))
            stores = (index.store for index in list(self._known.values()))
            return {each.name for each in copies} | {each.name for each in stores}

        note_growth(size, in_use)

    def _index_file(
        self,
        file: int,
        advance: Callable[[int], None] = lambda size: None,
        *,
        rebuild: bool = False,
        waits: bool = True,
    ) -> FileIndex:
        from recordio.containers._index_cache import obtain_index

        def scan() -> Iterator[Array | Damage]:
            for item in self._locate(file):
                if not isinstance(item, Damage):
                    advance(
                        self._container.payload_bytes(item) + self._container.overhead * len(item)
                    )
                if not isinstance(item, BrokenPromise):
                    yield item

        subject = subject_of(self._container, file, self._locations[file])
        return obtain_index(subject, scan, rebuild=rebuild, waits=waits)

    def _locate(self, file: int) -> Iterator[Array | Damage]:
        container, location = self._container, self._locations[file]
        if not location.is_remote:
            return container.locate(file)
        from recordio.containers._second_look import with_second_look

        locate = functools.partial(container.locate, file)
        return with_second_look(locate, location, container.is_positional(file))

    @lazy
    def starts(self) -> Array:
        """The number of each file's first record, and then the total."""
        files = range(len(self._locations))
        self._index_all([file for file in files if file not in self._known])
        return np.cumsum([0, *(self._known[file].records for file in files)], dtype=np.int64)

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
        return index.damage or broken_promises(
            index.subject.location, index.records, index.was_shipped
        )

    @lazy
    def damage(self) -> list[Damage]:
        doubted = [file for file, index in enumerate(self.files) if not index.was_shipped]
        found = {file: self.damage_in(file) for file in in_turn(doubted, self._locations, 0)}
        files = range(len(self._locations))
        return [each for f in files for each in (found[f] if f in found else self.damage_in(f))]

    def fetch(self, numbers: Array) -> Loaded:
        """Read records of positional files. The caller has checked that the numbers exist."""
        numbers = np.ascontiguousarray(numbers, np.int64)
        try:
            wanted, damaged = self._rows().find(numbers)
        except (FileNotFoundError, CorruptRecordError):  # A stored index was evicted or remade.
            self._opened().rows = None
            wanted, damaged = self._rows().find(numbers)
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
        if loaded[1]:
            from recordio.containers._second_look import doubt_rows

            if doubt_rows(self._container, wanted[[row for row, _ in loaded[1]]]):
                loaded = self._container.fetch(data, wanted)
        if not loaded[1]:
            data.watch(wanted)
        return loaded

    def prepare(self) -> None:
        """Do now what the first `fetch` would, so that threads and forks share the result."""
        self._rows()

    def _rows(self) -> Rows:
        opened = self._open or self._opened()
        if (rows := opened.rows) is None:
            rows = Rows(self.starts, self._container.index_width)
            if self._resident_rows is not None:
                rows.load(self._resident_rows)
            else:
                stores = OpenFiles(map(self._pinned_store, range(len(self.files))))
                rows.page_from(stores, len(MAGIC), PACKED_BYTES, PACKED_AFTER_ROWS)
            opened.rows = rows
        return rows

    def _pinned_store(self, file: int) -> SeekableLocation:
        known = self._known[file]
        with contextlib.suppress(FileNotFoundError):
            store = known.store.pinned()
            found = read_index(store, known.subject, any_time=True)
            if found and found.rows_crc == known.rows_crc:
                return store
        self._checked_rows(file)
        return self._known[file].store.pinned()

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

    @property
    def open_files(self) -> OpenFiles:
        return self._opened().data

    def _opened(self) -> _Open:
        opened = self._open = self._open or _Open(self._locations)
        return opened

    def close(self) -> None:
        """Close the files, once the reads that are under way have ended. They reopen on use."""
        self._open = None

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "_resident_rows"}
        return kept | {"_open": None}
