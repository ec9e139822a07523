"""Record files of any format, as the source of a `Dataset` or `Loader`."""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.containers._promises import BrokenPromise
from recordio.errors import CorruptRecordError, NotSeekableError, ParseError
from recordio.example._decoding import Decoder, Features
from recordio.example._specs import ImageFeature
from recordio.example.wire._block import Block
from recordio.loading._batching import Batcher
from recordio.loading._formats import Format, Loaded, Records, decoder_of, find_files, format_of
from recordio.loading._index import Index
from recordio.loading._remote import for_each_file
from recordio.loading._source import Source
from recordio.loading.order._task import Outcome, Rows, Task
from recordio.storage._compression import compression_named
from recordio.storage._damage import Damage
from recordio.storage._location import SeekableLocation
from recordio.storage._paths import Paths, current_versions

_SEEK_BYTES = 1 << 19


class FileSource(Source):
    promised_count: int | None = None
    """How many records sound files have, where that is known without an index."""

    def __init__(
        self, paths: Paths, features: Features, compression: str | None, skips: bool
    ) -> None:
        self._compression = compression_named(compression)
        self._features = features
        self._skips = skips
        self._index: Index | None = None
        self.locations = find_files(paths)
        self.has_pipe = not all(isinstance(each, SeekableLocation) for each in self.locations)
        if not self.has_pipe:  # A pipe may have no writer yet.
            if any(location.listed for location in self.locations):
                check, locations = self.format.check, self.locations
                for_each_file(lambda i: check(i, skips) if locations[i].listed else None, locations)
            if features is not None and not isinstance(features, (list, tuple)):
                _ = self.decoder  # Bad specs are refused where they are given.

    def with_features(self, features: Features) -> FileSource:
        """The same files and index, decoded in another way."""
        other = copy.copy(self)
        other._features = features
        other.format = self.format
        other.decoder = self._decoder_for(features)
        return other

    def skipping(self) -> FileSource:
        """The same files and index, for a reader that gets past damage, as its sample must."""
        if self._skips:
            return self
        other = copy.copy(self)
        other._skips = True
        other.format = self.format
        vars(other).pop("decoder", None)
        return other

    @lazy
    def format(self) -> Format:
        return format_of(self.locations)(self.locations, self._compression)

    @lazy
    def decoder(self) -> Decoder:
        return self._decoder_for(self._features)

    def _decoder_for(self, features: Features) -> Decoder:
        return decoder_of(self.format, features, self._skips)

    @property
    def features(self) -> Any:
        return self.decoder.features

    @property
    def runs_python(self) -> bool:  # type: ignore[override]
        specs = () if self.features is bytes else self.features.values()
        return any(isinstance(spec, ImageFeature) for spec in specs)

    def decoded_size(self) -> int:
        specs = () if self.features is bytes else self.features.values()
        return sum(map(_dense_size, specs))

    @lazy
    def first_unseekable(self) -> str | None:
        """The name of the first input that can only be read in order."""
        for file, location in enumerate(self.locations):
            if not isinstance(location, SeekableLocation) or not self.format.is_positional(file):
                return location.name
        return None

    @property
    def is_positional(self) -> bool:
        return self.first_unseekable is None

    def _seekable_locations(self, need: str) -> list[SeekableLocation]:
        seekable = []
        for location in self.locations:
            if not isinstance(location, SeekableLocation):
                raise NotSeekableError(f"{location.name!r} is a pipe, so it has no {need}")
            seekable.append(location)
        return seekable

    @property
    def index(self) -> Index:
        if self._index is None:
            locations = self._seekable_locations("length, which ranks and resuming also need")
            self._index = Index(self.format, locations)
        return self._index

    def count(self) -> int:
        return self.index.count

    def count_in(self, file: int) -> int:
        return self.index.files[file].records

    def mean_size(self) -> int:
        return self.index.mean_size

    def known_damage(self) -> list[Damage]:
        return self.index.damage

    def fingerprint(self) -> str:
        return self._fingerprint

    @lazy
    def _fingerprint(self) -> str:
        if self._index is not None:
            parts = [index.subject.fingerprint for index in self._index.files]
        else:
            locations = self._seekable_locations("position to save")
            parts = for_each_file(
                lambda file: locations[file].fingerprint(locations[file].stamp().size), locations
            )
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    @property
    def is_indexed(self) -> bool:
        return self._index is not None

    def current(self, asks_stores: bool = True) -> FileSource:
        locations = current_versions(self.locations, asks_stores)
        if locations == self.locations:
            return self
        other = copy.copy(self)
        other.locations, other._index = locations, None
        for stale in ("format", "decoder", "first_unseekable", "_fingerprint"):
            vars(other).pop(stale, None)
        return other

    def confirm(self) -> None:
        for location in self.locations:
            location.confirm()

    def version(self) -> object:
        return self._index

    def prepare(self, by_position: bool) -> None:
        _ = self.decoder
        if by_position:
            self.index.prepare()

    def close(self) -> None:
        if self._index is not None:
            self._index.close()

    def stream(
        self, file: int, on_damage: Callable[[Damage], None], skips: bool, deferred: bool
    ) -> Iterator[Records]:
        for item in self.format.stream(file, skips, deferred):
            if isinstance(item, Damage):
                on_damage(item)
            else:
                yield item

    def stream_range(self, file: int, start: int, stop: int, skips: bool) -> Iterator[Block]:
        """Yield the records with these numbers in the file, which the index has vouched for."""
        if start >= stop:
            return
        if start and self.format.is_positional(file):
            yield from self._seek_range(file, start, stop)
            return
        known = {(each.error.offset, each.size) for each in self.index.files[file].damage}
        total = self.index.files[file].records
        seen = 0
        for item in self.format.stream(file, skips, False):
            if isinstance(item, Damage):
                is_known = (item.error.offset, item.size) in known
                if not (is_known or isinstance(item, BrokenPromise)):
                    raise item.error  # It would shift later records.
                continue
            block, _ = item.load()
            if start < seen + len(block) and seen < stop:
                yield block.cut(max(start - seen, 0), min(stop - seen, len(block)))
            seen += len(block)
            if stop <= seen and stop < total:  # Else go on, to a compressed stream's checksum.
                return
        if seen != total:
            raise CorruptRecordError(
                f"the file had {total} records when it was indexed, and has {seen}",
                self.locations[file].name,
            )

    def _seek_range(self, file: int, start: int, stop: int) -> Iterator[Block]:
        first = int(self.index.starts[file])
        step = _SEEK_BYTES // (self.mean_size() + 64) + 1
        for at in range(first + start, first + stop, step):
            block, damage = self.index.fetch(np.arange(at, min(at + step, first + stop)))
            if damage:
                raise damage[0][1].error
            yield block

    def load(self, rows: Rows) -> Loaded:
        if isinstance(rows, np.ndarray):
            return self.index.fetch(rows)
        blocks: list[Block] = []
        damage: list[tuple[int, Damage]] = []
        before = 0
        for records in rows:
            block, faults = records.load()
            blocks.append(block)
            damage += [(before + row, fault) for row, fault in faults]
            before += len(block)
        return Block.join(blocks), damage

    def place(self, error: ParseError, block: Block) -> Damage:
        """Turn a decoder's row into the file, record and position."""
        if error.record is None or error.path is not None:
            return Damage(error, None)
        size = int(block.extents()[error.record, 1]) + self.format.overhead
        file, error.record, error.offset = block.origin(error.record)
        error.path = self.locations[file].name
        return Damage(error, size)

    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        return Batcher(self.load, self.decoder.decode, self.place, batch_size, skips).run(task)


def _dense_size(spec: Any) -> int:
    count: int = math.prod(size or 1 for size in getattr(spec, "shape", None) or ())
    itemsize: int = getattr(getattr(spec, "dtype", None), "itemsize", 8)
    return count * itemsize
