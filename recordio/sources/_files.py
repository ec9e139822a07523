"""The records of files of any one format, as a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from recordio._runtime._arguments import checked_int
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.containers._container import MAX_RECORD_SIZE, Container
from recordio.containers._index import Index
from recordio.containers._promises import BrokenPromise, broken_promises
from recordio.containers._scan import Item, Loaded, between, blocks
from recordio.errors import CorruptRecordError, NotSeekableError, ParseError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources._formats import find_files, format_of
from recordio.sources._sampling import Sampler
from recordio.sources._source import FileSource
from recordio.storage._compression import Compression, compression_named
from recordio.storage._damage import Damage
from recordio.storage._each_file import for_each_file
from recordio.storage._location import Location, SeekableLocation
from recordio.storage._paths import Paths, current_versions

_SEEK_BYTES = 1 << 19


def open_files(
    paths: Paths, compression: str | None, salvage: bool, max_record_size: int = MAX_RECORD_SIZE
) -> Files:
    """Resolve `paths`, and refuse now what a folder or glob should not have brought in."""
    chosen, locations = compression_named(compression), find_files(paths)
    most = checked_int(max_record_size, "max_record_size", 0)
    files = Files(locations, chosen, None, most, trusts_listing=not salvage)
    if not files.is_live and any(each.listed for each in locations):  # A pipe may have no writer.
        check = files.container.check
        for_each_file(lambda at: check(at, salvage) if locations[at].listed else None, locations)
    return files


class Files(FileSource):
    """One version of each file, in order. `format` is found from the content unless it is given."""

    def __init__(
        self,
        locations: Sequence[Location],
        compression: Compression = "auto",
        format: type[Container] | None = None,
        max_record_size: int = MAX_RECORD_SIZE,
        trusts_listing: bool = False,
    ) -> None:
        self._locations = locations
        self.parts = len(locations)
        self.is_live = not all(isinstance(each, SeekableLocation) for each in locations)
        self._compression = compression
        self._format = format
        self._max_record_size = max_record_size
        self._trusts_listing = trusts_listing
        self._index: Index | None = None

    @property
    def files(self) -> Files:  # type: ignore[override]
        return self

    @property
    def locations(self) -> Sequence[Location]:
        return self._locations

    @lazy
    def container(self) -> Container:
        container = (self._format or format_of(self.locations))(self.locations, self._compression)
        container.limit_records(self._max_record_size)
        container.trusts_listing = self._trusts_listing and container.lists_records
        return container

    @lazy
    def sampler(self) -> Sampler:
        return Sampler(self.container)

    @lazy
    def first_unseekable(self) -> str | None:
        for file, location in enumerate(self.locations):
            if not (isinstance(location, SeekableLocation) and self.container.is_positional(file)):
                return location.name
        return None

    def seekable(self, lack: str) -> list[SeekableLocation]:
        """The locations, unless one is a pipe, of which `lack` is said."""
        seekable = []
        for location in self.locations:
            if not isinstance(location, SeekableLocation):
                raise NotSeekableError(f"{location.name!r} is a pipe, so {lack}")
            seekable.append(location)
        return seekable

    @property
    def index(self) -> Index:
        if self._index is None:
            locations = self.seekable("it has no length, which ranks and resuming also need")
            self._index = Index(self.container, locations)
        return self._index

    @property
    def is_indexed(self) -> bool:
        """Whether any of the records have been numbered."""
        return self._index is not None and self._index.is_begun

    def count(self) -> int:
        return self.index.count

    def count_in(self, part: int) -> int:
        return int(self.index.starts[part + 1] - self.index.starts[part])

    def fingerprint(self) -> str:
        return self._fingerprint

    @lazy
    def _fingerprint(self) -> str:
        files = self.seekable("it has no position to save")
        if self._index is not None and self._index.is_complete:
            parts = [index.subject.fingerprint for index in self._index.files]
        else:
            parts = for_each_file(lambda at: files[at].fingerprint(files[at].stamp().size), files)
        if self._max_record_size != MAX_RECORD_SIZE:  # It decides which records count.
            parts.append(str(self._max_record_size))
        return hex_digest(" ".join(parts).encode(), 32)

    def current(self, asks_stores: bool = True) -> Files:
        locations = current_versions(self.locations, asks_stores)
        if locations == self.locations:
            return self
        settings = self._compression, self._format, self._max_record_size, self._trusts_listing
        return Files(locations, *settings)

    def expect_all(self) -> None:
        """Not of a file that is mostly padding, as a small MindRecord is."""
        for location, index in zip(self.locations, self.index.files, strict=True):
            used = index.payload_bytes + self.container.overhead * index.records
            location.is_all_wanted = 4 * used >= index.subject.stamp.size

    def fetch(self, numbers: Array) -> Loaded:
        return self.index.fetch(numbers)

    def stream(self, part: int, salvage: bool, lazy: bool = False) -> Iterator[Item]:
        return self.sampler.stream(part, salvage, lazy)

    def stream_bytes(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        """The records that belong to a range of a file's bytes. See `Container.stream_split`."""
        location = self.locations[part]
        assert isinstance(location, SeekableLocation)
        yield from self.container.stream_split(part, start, stop, salvage)
        location.confirm()
        if stop == location.stamp().size:
            yield from broken_promises(location, None)

    def stream_range(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Block]:
        if start >= stop:
            return
        if start and self.container.is_positional(part):
            yield from self._seek_range(part, start, stop)
            return
        index = self.index.of_file(part)
        known = {(each.error.offset, each.size) for each in index.damage}

        def refuse_new(damage: Damage) -> None:
            is_known = (damage.error.offset, damage.size) in known
            if not (is_known or isinstance(damage, BrokenPromise)):
                raise damage.error  # It would shift later records.

        # After the last record, go on to a compressed stream's checksum.
        items = between(self.stream(part, salvage), start, stop if stop < index.records else None)
        seen = start
        for block in blocks(items, refuse_new):
            yield block if seen + len(block) <= stop else block.cut(0, max(stop - seen, 0))
            seen += len(block)
        if seen != stop:
            raise CorruptRecordError(
                f"the file had {index.records} records when it was indexed, and has {seen}",
                self.locations[part].name,
            )

    def _seek_range(self, part: int, start: int, stop: int) -> Iterator[Block]:
        first = int(self.index.starts[part])
        step = _SEEK_BYTES // (self.mean_size() + 64) + 1
        for at in range(first + start, first + stop, step):
            block, damage = self.fetch(np.arange(at, min(at + step, first + stop)))
            if damage:
                raise damage[0][1].error
            yield block

    def place(self, error: ParseError, block: Block) -> Damage:
        if error.record is None or error.path is not None:
            return Damage(error, None)
        size = int(block.extents()[error.record, 1]) + self.container.overhead
        file, error.record, error.offset = block.origin(error.record)
        error.path = self.locations[file].name
        return Damage(error, size)
