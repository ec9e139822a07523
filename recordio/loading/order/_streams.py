"""A rank's records in their order, where they are streamed and not read by position."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.example.wire._block import Block
from recordio.loading._file_source import FileSource
from recordio.loading._formats import Records
from recordio.loading.order._mixer import Mixer, placeholders
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._settings import OrderSettings
from recordio.storage._damage import Damage

_REPLAY_STEP = 1 << 20


class _Part(NamedTuple):
    """The records from `start` to `stop` in one file."""

    file: int
    start: int
    stop: int


class Streams:
    def __init__(self, source: FileSource, settings: OrderSettings, skips: bool) -> None:
        self._source = source
        self._settings = settings
        self._skips = skips

    def everything(
        self, epoch: int, on_damage: Callable[[Damage], None], lazy: bool
    ) -> Iterator[Records]:
        """A whole epoch for a single rank. It needs no index, and matches `share`."""
        lazy = lazy and not self._settings.shuffle
        files = (
            self._source.stream(file, on_damage, self._skips, lazy) for file in self._files(epoch)
        )
        if not self._settings.shuffle:
            return itertools.chain.from_iterable(files)
        return self._mixer(((records.load()[0] for records in file) for file in files), epoch)

    def share(self, epoch: int, share: range, start: int) -> Iterator[Records]:
        """A consecutive range of the epoch's file order, shuffled, without its first `start`."""
        if not self._settings.shuffle:
            return itertools.chain.from_iterable(map(self._read, self._parts(epoch, share[start:])))
        parts = list(self._parts(epoch, share))
        needed = self._first_needed(parts, epoch, start)
        mixer = self._mixer(map(self._read_from, parts, needed), epoch)
        _discard(mixer, start)
        return mixer

    def _first_needed(self, parts: list[_Part], epoch: int, drawn: int) -> list[int]:
        """Replay the order without reading, to see where in each file the undrawn records start."""
        waiting = iter(parts)
        replay = self._mixer((placeholders(*part) for part in waiting), epoch)
        _discard(replay, drawn)
        oldest = {part.file: part.start for part in waiting} | replay.oldest_undrawn()
        return [oldest.get(part.file, part.stop) for part in parts]

    def _read_from(self, part: _Part, needed: int) -> Iterator[Block]:
        yield from placeholders(part.file, part.start, needed)
        yield from self._read(part._replace(start=needed))

    def _read(self, part: _Part) -> Iterator[Block]:
        return self._source.stream_range(*part, self._skips)

    def _files(self, epoch: int) -> list[int]:
        files = np.arange(len(self._source.locations), dtype=np.int64)
        if self._settings.shuffle:
            files = Permutation(len(files), self._settings.seed, epoch, of_files=True)(files)
        return [int(file) for file in files]

    def _parts(self, epoch: int, slots: range) -> Iterator[_Part]:
        before = 0
        for file in self._files(epoch):
            count = self._source.count_in(file)
            start, stop = max(slots.start - before, 0), min(slots.stop - before, count)
            if start < stop:
                yield _Part(file, start, stop)
            before += count

    def _mixer(self, files: Iterator[Iterator[Block]], epoch: int) -> Mixer:
        settings = self._settings
        assert settings.shuffle_buffer is not None
        return Mixer(files, settings.shuffle_buffer, settings.seed, epoch, settings.rank)


def _discard(mixer: Mixer, count: int) -> None:
    for done in range(0, count, _REPLAY_STEP):
        check_cancelled()
        mixer.discard(min(count - done, _REPLAY_STEP))
