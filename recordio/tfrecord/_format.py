"""TFRecord files, as `Dataset` and `Loader` see every format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from recordio.errors import RecordIOError, SchemaError
from recordio.example._decoding import PAYLOAD_DECODER, Decoder, Features, example_decoder
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import Location, SeekableLocation
from recordio.tfrecord._fetch import Unchecked, fetch
from recordio.tfrecord._sampling import Sampler
from recordio.tfrecord._splits import stream_range
from recordio.tfrecord._stream import (
    compression_of,
    looks_like_tfrecord,
    refuse_foreign,
    refuse_other_compression,
)

if TYPE_CHECKING:
    from recordio.tfrecord._batch_writer import TFRecordBatchWriter
    from recordio.tfrecord._upkeep import TFRecordUpkeep


class TFRecordFiles:
    name: ClassVar[str] = "tfrecord"
    index_width: ClassVar[int] = 2
    overhead: ClassVar[int] = 16

    @staticmethod
    def recognises(head: bytes) -> bool:
        return looks_like_tfrecord(head)

    @staticmethod
    def expand(location: Location) -> list[Location]:
        return [location]

    @staticmethod
    def set_faults(locations: Sequence[Location]) -> Iterator[RecordIOError]:
        return iter(())

    def __init__(self, locations: Sequence[Location], compression: Compression) -> None:
        self._locations = locations
        self._compression = compression
        self._sampler = Sampler(locations, compression)

    def check(self, file: int, salvage: bool) -> None:
        location = self._locations[file]
        refuse_foreign(location, salvage)
        refuse_other_compression(location, location.head, self._compression)

    @staticmethod
    def batch_writer() -> type[TFRecordBatchWriter]:
        from recordio.tfrecord._batch_writer import TFRecordBatchWriter

        return TFRecordBatchWriter

    def upkeep(self) -> TFRecordUpkeep:
        from recordio.tfrecord._upkeep import TFRecordUpkeep

        return TFRecordUpkeep(self._locations)

    def is_positional(self, file: int) -> bool:
        location = self._locations[file]
        refuse_other_compression(location, location.head, self._compression)
        return compression_of(location.head) == "none"

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Block | Unchecked | Damage]:
        return self._sampler.stream(file, salvage, lazy)

    def stream_split(
        self, file: int, start: int, stop: int, salvage: bool
    ) -> Iterator[Block | Damage]:
        location = self._locations[file]
        assert isinstance(location, SeekableLocation)
        return stream_range(location, file, start, stop, salvage)

    def scan(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        for item in self.stream(file, salvage, lazy=False):
            yield item if isinstance(item, Damage) else item.load()[0].extents()

    def fetch(self, files: OpenFiles, wanted: Array) -> tuple[Block, list[tuple[int, Damage]]]:
        return fetch(files, wanted)

    def decoder(self, features: Features) -> Decoder:
        if features is bytes:
            return PAYLOAD_DECODER
        if not isinstance(features, Mapping):
            raise SchemaError(
                "features must be a dict of specs, a Schema, a list of keys, bytes or None, found"
                f" {features!r}"
            )
        return example_decoder(features)

    def sample(self, max_bytes: int | None, salvage: bool) -> Iterator[Block | Damage]:
        """Yield records from all over the files, and leave a pipe's for `stream` too."""
        return self._sampler.sample(max_bytes, salvage)

    def infer(
        self,
        keys: Sequence[str] | None,
        max_bytes: int | None,
        salvage: bool,
        on_damage: Callable[[Damage], None] | None,
    ) -> Decoder:
        from recordio.tfrecord._inference import decoder_by_sample

        names = [location.name for location in self._locations]
        return decoder_by_sample(self.sample(max_bytes, salvage), keys, names, salvage, on_damage)
