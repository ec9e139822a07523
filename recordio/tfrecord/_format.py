"""TFRecord files, as a `Container`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recordio.containers._container import Container
from recordio.containers._scan import Item
from recordio.containers._splits import stream_split
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._input import Input
from recordio.tfrecord._fetch import Unchecked, fetch
from recordio.tfrecord._scanner import Scanner
from recordio.tfrecord._stream import (
    compression_of,
    find_boundary,
    looks_like_tfrecord,
    refuse_foreign,
    refuse_other_compression,
    stream_file,
)

if TYPE_CHECKING:
    from recordio.containers._destination import Framing
    from recordio.tfrecord._batch_writer import TFRecordBatchWriter
    from recordio.tfrecord._upkeep import TFRecordUpkeep


class TFRecordFiles(Container):
    name, title, overhead, may_be_compressed = "tfrecord", "TFRecord", 16, True
    payload_at = 12
    streams_from_start = True
    recognises = staticmethod(looks_like_tfrecord)
    fetch = staticmethod(fetch)

    def check(self, file: int, salvage: bool) -> None:
        location = self.locations[file]
        refuse_foreign(location, salvage)
        refuse_other_compression(location, location.head, self.compression)

    @staticmethod
    def batch_writer() -> type[TFRecordBatchWriter]:
        from recordio.tfrecord._batch_writer import TFRecordBatchWriter

        return TFRecordBatchWriter

    @staticmethod
    def framing(name: str, compression: str | None, level: int | None) -> Framing:
        from recordio.tfrecord._destination import framing

        return framing(name, compression, level)

    def upkeep(self) -> TFRecordUpkeep:
        from recordio.tfrecord._upkeep import TFRecordUpkeep

        return TFRecordUpkeep(self)

    def is_positional(self, file: int) -> bool:
        location = self.locations[file]
        refuse_other_compression(location, location.head, self.compression)
        return compression_of(location.head) == "none"

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Block | Unchecked | Damage]:
        location, most = self.locations[file], self.max_record_size
        return stream_file(
            location, file, self.compression, salvage=salvage, lazy=lazy, max_record_size=most
        )

    def stream_split(self, file: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        location, most = self.locations[file], self.max_record_size

        def scan(source: Input, position: int) -> Scanner:
            return Scanner(source, location.name, file, most, salvage, False, position)

        return stream_split(location, start, stop, find_boundary, scan)
