"""A range of records from each file, where a catalogue says how many every file holds."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.loading._batching import Batcher
from recordio.loading._file_source import FileSource
from recordio.loading._formats import Loaded, Records
from recordio.loading._index import Index
from recordio.loading.order._task import Outcome, Rows, Task
from recordio.storage._damage import Damage
from recordio.storage._location import Location

_MOST_OPEN_ALONE = 32


class Portion(NamedTuple):
    """The records from `start` to `stop` in a file that should have `total`."""

    path: str | Location
    start: int
    stop: int
    total: int


class _Numbering(NamedTuple):
    of: Index
    starts: Array  # The number of each portion's first record, and then the total.
    shifts: Array  # What turns each portion's numbers into those of the index.
    is_sound: bool


class PortionSource(FileSource):
    """Where damage is skipped, a portion's bounds count the intact records of its file."""

    def __init__(self, portions: Sequence[Portion], features: Features, skips: bool) -> None:
        self._portions = list(portions)
        self._promised = _starts([portion.stop - portion.start for portion in portions])
        self.promised_count = int(self._promised[-1])
        self._numbering: _Numbering | None = None
        self._alone: dict[int, PortionSource] = {}
        super().__init__([portion.path for portion in portions], features, "auto", skips)
        if len(self.locations) != len(portions) or any(each.listed for each in self.locations):
            raise ValueError("each portion must name one file, not a folder or a pattern")
        for location, portion in zip(self.locations, portions, strict=True):
            location.catalogued = portion.total

    def _numbered(self) -> _Numbering:
        index, numbering = self.index, self._numbering
        if numbering is None or numbering.of is not index:
            starts = _starts([self.count_in(file) for file in range(len(self._portions))])
            shifts = index.starts[:-1] + [each.start for each in self._portions] - starts[:-1]
            numbering = self._numbering = _Numbering(index, starts, shifts, not self.known_damage())
        return numbering

    def count(self) -> int:
        return int(self._numbered().starts[-1])

    def count_in(self, file: int) -> int:
        portion = self._portions[file]
        return max(min(portion.stop, super().count_in(file)) - portion.start, 0)

    def fingerprint(self) -> str:
        bounds = [(portion.start, portion.stop) for portion in self._portions]
        return hashlib.sha256(f"{super().fingerprint()} {bounds}".encode()).hexdigest()[:32]

    def stream(
        self, file: int, on_damage: Callable[[Damage], None], skips: bool, deferred: bool
    ) -> Iterator[Records]:
        _, start, stop, total = self._portions[file]
        seen = 0
        for item in self.format.stream(file, skips, deferred):
            if isinstance(item, Damage):
                on_damage(item)
                continue
            first, last = max(start - seen, 0), min(stop - seen, len(item))
            if first < last:
                yield item if last - first == len(item) else item.cut(first, last)
            seen += len(item)
            if stop <= seen and stop < total:
                self.locations[file].confirm()
                return

    def stream_range(self, file: int, start: int, stop: int, skips: bool) -> Iterator[Block]:
        first = self._portions[file].start
        return super().stream_range(file, first + start, first + stop, skips)

    def load(self, rows: Rows) -> Loaded:
        if isinstance(rows, np.ndarray):
            _, starts, shifts, _ = self._numbered()
            rows = rows + shifts[starts.searchsorted(rows, "right") - 1]
        return super().load(rows)

    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        source, rows = self, task.rows
        is_promised = isinstance(rows, np.ndarray) and not skips and not self._skips
        if is_promised and (self._index is None or not self._numbered().is_sound):
            assert isinstance(rows, np.ndarray)
            # A look at one record must not cost a scan of every file.
            files = self._promised.searchsorted(rows, "right") - 1
            if not len(rows):
                task = dataclasses.replace(task, rows=[Block.of(())])
            elif (files == files[0]).all():
                source = self._only(int(files[0]))
                task = dataclasses.replace(task, rows=rows - self._promised[files[0]])
            if len(rows) and not source._numbered().is_sound:
                raise copy.copy(source.known_damage()[0].error)
        return Batcher(source.load, self.decoder.decode, source.place, batch_size, skips).run(task)

    def _only(self, file: int) -> PortionSource:
        """The payloads of one portion, with an index of that file alone."""
        source = self._alone.get(file)
        if source is None:
            if len(self._alone) >= _MOST_OPEN_ALONE:
                self._alone.clear()
            portion = self._portions[file]._replace(path=self.locations[file])
            source = self._alone[file] = PortionSource([portion], bytes, self._skips)
        return source

    @property
    def is_indexed(self) -> bool:
        return super().is_indexed or bool(self._alone)

    def current(self, asks_stores: bool = True) -> FileSource:
        other = super().current(asks_stores)
        if other is not self and isinstance(other, PortionSource):
            other._alone = {}
        return other

    def close(self) -> None:
        self._alone.clear()
        super().close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_alone": {}}


def _starts(counts: Sequence[int]) -> Array:
    return np.cumsum([0, *counts], dtype=np.int64)
