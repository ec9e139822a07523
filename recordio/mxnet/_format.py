"""MXNet's .rec files, as a `Container`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from recordio.containers._container import Container
from recordio.containers._scan import Item
from recordio.containers._splits import stream_split
from recordio.errors import ParseError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.mxnet._decoder import decoder_for
from recordio.mxnet._faces import images_in_range, images_only
from recordio.mxnet._fetch import Unread, fetch
from recordio.mxnet._packing import unpack
from recordio.mxnet._scanner import Scanner
from recordio.mxnet._stream import find_boundary, looks_like_rec, refuse_foreign, stream_file
from recordio.storage._damage import Damage
from recordio.storage._input import FileInput, Input
from recordio.storage._location import Pipe, SeekableLocation

if TYPE_CHECKING:
    from recordio.mxnet._batch_writer import RecBatchWriter
    from recordio.mxnet._upkeep import RecUpkeep

# A file with no header in so many blocks was not made by `pack`.
_PREVIEWED_BLOCKS = 8


class RecFiles(Container):
    name, title, overhead, holds_examples = "mxnet", "MXNet RecordIO", 8, False
    streams_from_start = True
    recognises = staticmethod(looks_like_rec)
    fetch = staticmethod(fetch)

    def check(self, file: int, salvage: bool) -> None:
        location = self.locations[file]
        refuse_foreign(location, location.head, salvage)

    @staticmethod
    def batch_writer() -> type[RecBatchWriter]:
        from recordio.mxnet._batch_writer import RecBatchWriter

        return RecBatchWriter

    def upkeep(self) -> RecUpkeep:
        from recordio.mxnet._upkeep import RecUpkeep

        return RecUpkeep(self)

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Block | Unread | Damage]:
        location = self.locations[file]
        source = location.open()
        # A pipe is always salvaged, since damage must not change which records are images.
        onward = salvage or isinstance(location, Pipe)
        items = stream_file(location, source, file, salvage=onward, lazy=lazy)
        for item in images_only(items, location):
            if isinstance(item, Damage):
                yield item
                if not salvage:
                    return
            elif lazy and isinstance(source, FileInput):
                yield Unread(item, source, location.name)
            else:
                yield item

    def stream_split(self, file: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        location = self.locations[file]
        assert isinstance(location, SeekableLocation)

        def scan(source: Input, position: int) -> Scanner:
            return Scanner(source, location.name, file, salvage, False, None, position)

        return images_in_range(stream_split(location, start, stop, find_boundary, scan), location)

    def locate(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        location = self.locations[file]
        stored: dict[int, int] = {}
        items = stream_file(location, location.open(), file, salvage=salvage, stored=stored)
        for item in images_only(items, location):
            if isinstance(item, Damage):
                yield item
                continue
            extents = item.extents()
            if stored:
                extents[:, 1] = [stored.pop(offset, size) for offset, size in extents.tolist()]
            yield extents

    def decoder(self, features: Features, first_blocks: Iterator[Block]) -> Decoder:
        return decoder_for(features, lambda: _label_shape(first_blocks))


def _label_shape(blocks: Iterator[Block]) -> tuple[int, ...]:
    """As in the first record that has a header. Reading reports any that come before it."""
    for record in itertools.chain.from_iterable(itertools.islice(blocks, _PREVIEWED_BLOCKS)):
        with contextlib.suppress(ParseError):
            flag = unpack(record)[0].flag
            return (flag,) if flag else ()
    return ()
