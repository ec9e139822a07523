"""MindRecord files, as a `Container`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from recordio._runtime._lazy import lazy
from recordio.containers._container import Container
from recordio.containers._scan import Item
from recordio.errors import CorruptRecordError, NotSeekableError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.mindrecord._decoder import decoder_for
from recordio.mindrecord._fetch import fetch
from recordio.mindrecord._fields import Layout
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import looks_like_mindrecord, read_header, refuse_foreign
from recordio.mindrecord._leftovers import set_faults
from recordio.mindrecord._shards import (
    check_layout,
    check_member,
    refuse_half_published,
    remote_shards,
    shard_paths,
)
from recordio.mindrecord._stream import RUN_BYTES, Run, Shard
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location, SeekableLocation

if TYPE_CHECKING:
    from recordio.mindrecord._batch_writer import MindRecordBatchWriter
    from recordio.mindrecord._upkeep import MindRecordUpkeep


def _seekable(location: Location) -> SeekableLocation:
    if not isinstance(location, SeekableLocation):
        raise NotSeekableError(
            f"{location.name} is a pipe, but a MindRecord file is read by position; save it first"
        )
    return location


def _header_or_damage(location: SeekableLocation) -> Header | Damage:
    refuse_foreign(location)
    try:
        return read_header(location)
    except CorruptRecordError as error:
        return Damage(error.with_traceback(None), location.stamp().size)


def _items(runs: Iterator[Run | Damage], salvage: bool, lazy: bool) -> Iterator[Item]:
    for found in runs:
        items: Iterator[Item] = (
            iter([found]) if lazy or isinstance(found, Damage) else found.blocks()
        )
        for item in items:
            yield item
            if isinstance(item, Damage) and not salvage:
                return


class MindRecordFiles(Container):
    name, title, index_width, holds_examples = "mindrecord", "MindRecord", 4, False
    index_parts = 2
    locations: Sequence[SeekableLocation]
    recognises = staticmethod(looks_like_mindrecord)
    set_faults = staticmethod(set_faults)

    def __init__(self, locations: Sequence[Location], compression: Compression) -> None:
        super().__init__([_seekable(location) for location in locations], compression)

    @staticmethod
    def expand(location: Location) -> list[Location]:
        if not (isinstance(location, LocalFile) or location.is_remote):
            return [location]
        opened = read_header(_seekable(location))
        shards: Sequence[SeekableLocation]
        if location.is_remote:
            shards = remote_shards(location, opened)
        else:
            shards = [LocalFile(path).pinned() for path in shard_paths(location.name, opened)]
        for number, shard in enumerate(shards if shards[1:] else ()):
            if isinstance(header := _header_or_damage(shard), Header):
                check_member(header, shard.name, number, opened)
        return [*shards]

    @lazy
    def _first(self) -> tuple[Layout, str]:
        """The layout of the first file that has a sound header, and that file's name."""
        for location in self.locations:
            if isinstance(header := _header_or_damage(location), Header):
                return header.layout, location.name
        return read_header(self.locations[0]).layout, self.locations[0].name

    def _header(self, file: int) -> Header | Damage:
        location = self.locations[file]
        header = _header_or_damage(location)
        if isinstance(header, Header):
            refuse_half_published(location, header)
            check_layout(header.layout, location.name, *self._first)
        return header

    def check(self, file: int, salvage: bool) -> None:
        header = self._header(file)
        if isinstance(header, Damage) and not salvage:
            raise header.error

    @staticmethod
    def batch_writer() -> type[MindRecordBatchWriter]:
        from recordio.mindrecord._batch_writer import MindRecordBatchWriter

        return MindRecordBatchWriter

    def upkeep(self) -> MindRecordUpkeep:
        from recordio.mindrecord._upkeep import MindRecordUpkeep

        return MindRecordUpkeep(self)

    def _runs(
        self, file: int, start: int = 0, stop: int | None = None, run_bytes: int = RUN_BYTES
    ) -> Iterator[Run | Damage]:
        header = self._header(file)
        if isinstance(header, Damage):
            return iter([] if start else [header])
        shard = Shard(self.locations[file], header, header.layout, file)
        return shard.runs(None if stop is None else shard.groups_between(start, stop), run_bytes)

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Item]:
        # A lazy run is cut into tasks before it is read, and each cut costs a read of its own.
        runs = self._runs(file, run_bytes=16 * RUN_BYTES if lazy else RUN_BYTES)
        return _items(runs, salvage, lazy)

    def stream_split(self, file: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        return _items(self._runs(file, start, stop), salvage, False)

    def locate(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        for item in self._runs(file):
            yield item if isinstance(item, Damage) else item.table()[:, 2:].copy()

    def fetch(self, files: OpenFiles, wanted: Array) -> tuple[Block, list[tuple[int, Damage]]]:
        layout = self._first[0]
        return fetch(files, wanted, bool(layout.scalars), bool(layout.blobs))

    def decoder(self, features: Features, first_blocks: Iterator[Block]) -> Decoder:
        return decoder_for(self._first[0], features)
