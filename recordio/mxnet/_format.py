"""MXNet's .rec files, as `Dataset` and `Loader` see every format."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from recordio.errors import CorruptRecordError, ParseError, RecordIOError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.mxnet._decoder import decoder_for
from recordio.mxnet._faces import Item, images_only
from recordio.mxnet._fetch import Unread, fetch
from recordio.mxnet._packing import unpack
from recordio.mxnet._splits import stream_range
from recordio.mxnet._stream import looks_like_rec, refuse_foreign, stream_file
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._input import FileInput
from recordio.storage._location import Location, Pipe, SeekableLocation

if TYPE_CHECKING:
    from recordio.mxnet._batch_writer import RecBatchWriter
    from recordio.mxnet._upkeep import RecUpkeep

# A file with no header in so many blocks was not made by `pack`.
_PREVIEWED_BLOCKS = 8


class RecFiles:
    name: ClassVar[str] = "mxnet"
    index_width: ClassVar[int] = 2
    overhead: ClassVar[int] = 8

    @staticmethod
    def recognises(head: bytes) -> bool:
        return looks_like_rec(head)

    @staticmethod
    def expand(location: Location) -> list[Location]:
        return [location]

    @staticmethod
    def set_faults(locations: Sequence[Location]) -> Iterator[RecordIOError]:
        return iter(())

    def __init__(self, locations: Sequence[Location], compression: Compression) -> None:
        if compression not in ("auto", "none"):
            raise CorruptRecordError(
                f"expected a file that is {compression}-compressed, found an MXNet RecordIO file,"
                " which never is; compression='auto' detects it",
                *(locations[0].name, 0, 0),
            )
        self._locations = locations
        # What was taken from a pipe to see its first record, and the rest of it.
        self._begun: dict[int, tuple[list[Item], Iterator[Item]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._locations, "auto")

    def check(self, file: int, salvage: bool) -> None:
        location = self._locations[file]
        refuse_foreign(location, location.head, salvage)

    @staticmethod
    def batch_writer() -> type[RecBatchWriter]:
        from recordio.mxnet._batch_writer import RecBatchWriter

        return RecBatchWriter

    def upkeep(self) -> RecUpkeep:
        from recordio.mxnet._upkeep import RecUpkeep

        return RecUpkeep(self._locations)

    def is_positional(self, file: int) -> bool:
        return True

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Block | Unread | Damage]:
        location = self._locations[file]
        items: Iterator[Item]
        if begun := self._begun.pop(file, None):
            source, items = None, itertools.chain(*begun)
        else:
            source = location.open()
            # A pipe is always salvaged, since damage must not change which records are images.
            onward = salvage or isinstance(location, Pipe)
            items = stream_file(location, source, file, salvage=onward, lazy=lazy)
            items = images_only(items, location)
        for item in items:
            if isinstance(item, Damage):
                yield item
                if not salvage:
                    return
            elif lazy and isinstance(source, FileInput):
                yield Unread(item, source, location.name)
            else:
                yield item

    def stream_split(
        self, file: int, start: int, stop: int, salvage: bool
    ) -> Iterator[Block | Damage]:
        location = self._locations[file]
        assert isinstance(location, SeekableLocation)
        return stream_range(location, file, start, stop, salvage)

    def scan(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        location = self._locations[file]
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

    def fetch(self, files: OpenFiles, wanted: Array) -> tuple[Block, list[tuple[int, Damage]]]:
        return fetch(files, wanted)

    def decoder(self, features: Features) -> Decoder:
        return decoder_for(features, self._label_shape)

    def _label_shape(self) -> tuple[int, ...]:
        """As in the first record that has a header. Reading reports any that come before it."""
        with self._lock:
            items = itertools.chain.from_iterable(map(self._preview, range(len(self._locations))))
            blocks = (item for item in items if isinstance(item, Block))
            for block in itertools.islice(blocks, _PREVIEWED_BLOCKS):
                for record in block:
                    with contextlib.suppress(ParseError):
                        flag = unpack(record)[0].flag
                        return (flag,) if flag else ()
        return ()

    def _preview(self, file: int) -> Iterator[Item]:
        """A file's items. Those of a pipe are kept for `stream`."""
        taken, rest = self._begun.get(file) or ([], self._salvaged(file))
        if isinstance(self._locations[file], Pipe):
            self._begun[file] = taken, rest
        yield from taken
        for item in rest:
            taken.append(item)
            yield item

    def _salvaged(self, file: int) -> Iterator[Item]:
        location = self._locations[file]
        return images_only(stream_file(location, location.open(), file, salvage=True), location)
