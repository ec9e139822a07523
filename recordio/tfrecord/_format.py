"""TFRecord files, as a `Container`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recordio.containers._container import Container
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableLocation
from recordio.tfrecord._fetch import Unchecked, fetch
from recordio.tfrecord._splits import stream_range
from recordio.tfrecord._stream import (
    compression_of,
    looks_like_tfrecord,
    refuse_foreign,
    refuse_other_compression,
    stream_file,
)

if TYPE_CHECKING:
    from recordio.tfrecord._batch_writer import TFRecordBatchWriter
    from recordio.tfrecord._upkeep import TFRecordUpkeep


class TFRecordFiles(Container):
    name, title, overhead, may_be_compressed = "tfrecord", "TFRecord", 16, True

    @staticmethod
    def recognises(head: bytes) -> bool:
        return looks_like_tfrecord(head)

    def check(self, file: int, salvage: bool) -> None:
        location = self.locations[file]
        refuse_foreign(location, salvage)
        refuse_other_compression(location, location.head, self.compression)

    @staticmethod
    def batch_writer() -> type[TFRecordBatchWriter]:
        from recordio.tfrecord._batch_writer import TFRecordBatchWriter

        return TFRecordBatchWriter

    def upkeep(self) -> TFRecordUpkeep:
        from recordio.tfrecord._upkeep import TFRecordUpkeep

        return TFRecordUpkeep(self)

    def is_positional(self, file: int) -> bool:
        location = self.locations[file]
        refuse_other_compression(location, location.head, self.compression)
        return compression_of(location.head) == "none"

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Block | Unchecked | Damage]:
        return stream_file(self.locations[file], file, self.compression, salvage=salvage, lazy=lazy)

    def stream_split(
        self, file: int, start: int, stop: int, salvage: bool
    ) -> Iterator[Block | Damage]:
        location = self.locations[file]
        assert isinstance(location, SeekableLocation)
        return stream_range(location, file, start, stop, salvage)

    def fetch(self, files: OpenFiles, wanted: Array) -> tuple[Block, list[tuple[int, Damage]]]:
        return fetch(files, wanted)
