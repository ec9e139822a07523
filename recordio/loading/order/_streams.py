"""A rank's records in their order, where they are streamed and not read by position."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.containers._scan import Item, OnDamage, Records, blocks, scan
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.loading.order._mixer import Mixer, loosened, placeholders
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._read_ahead import ItemT, read_ahead
from recordio.loading.order._settings import OrderSettings
from recordio.sources._source import RecordSource
from recordio.storage._damage import Damage
from recordio.storage._each_file import keep_in_cache

_REPLAY_STEP = 1 << 20
# In file order, a later part can only be inflated beside an earlier one as far as memory holds it.
_ROOM_IN_ORDER = 1 << 25
_ROOM_IN_SHUFFLE = 1 << 20


class _Piece(NamedTuple):
    """The records from `start` to `stop` in one part."""

    part: int
    start: int
    stop: int


class Streams:
    """`buffer_bytes` is the most that the shuffle buffer may take."""

    def __init__(
        self, source: RecordSource, settings: OrderSettings, skips: bool, buffer_bytes: int | None
    ) -> None:
        self._source = source
        self._settings = settings
        self._skips = skips
        self._buffer_bytes = buffer_bytes
        self._room = _room_ahead(source, settings.shuffle)
        if settings.shuffle:  # It is for training, so more epochs will follow.
            keep_in_cache(source.locations)

    def everything(self, epoch: int, on_damage: OnDamage, lazy: bool) -> Iterator[Records]:
        """A whole epoch for a single rank. It needs no index, and matches `share`."""
        lazy = lazy and not self._settings.shuffle
        parts = (self._stream(part, lazy) for part in self._source.in_turn(self._parts(epoch)))
        if not self._settings.shuffle:
            return scan(itertools.chain.from_iterable(self._ahead(parts)), on_damage)
        ready = self._ahead(map(_for_mixing, part) for part in parts)
        return self._mixer((blocks(part, on_damage) for part in ready), epoch)

    def share(self, epoch: int, share: range, start: int) -> Iterator[Records]:
        """A consecutive range of the epoch's parts, shuffled, without its first `start`."""
        if not self._settings.shuffle:
            parts = map(self._read, self._pieces(epoch, share[start:]))
            return itertools.chain.from_iterable(self._ahead(parts))
        pieces = list(self._pieces(epoch, share))
        if (firsts := self._source.shared_runs()) is not None:
            return self._in_rounds(firsts, pieces, epoch, share, start)
        needed = self._first_needed(pieces, epoch, start)
        mixer = self._mixer(self._ahead(map(self._read_from, pieces, needed)), epoch)
        _discard(mixer, start)
        return mixer

    def _in_rounds(
        self, firsts: Array, pieces: list[_Piece], epoch: int, share: range, start: int
    ) -> Iterator[Records]:
        from recordio.loading.order._rounds import Rounds

        edges, before = [np.array([0, len(share)])], 0
        for piece in pieces:
            low, high = self._source.starts[piece.part] + piece[1:]
            inside = firsts[firsts.searchsorted(low) : firsts.searchsorted(high)]
            edges.append(before + np.append(inside - low, 0))
            before += high - low

        def read(first: int) -> Iterator[Block]:
            return itertools.chain.from_iterable(
                map(self._read, self._pieces(epoch, share[first:]))
            )

        settings = self._settings
        assert settings.shuffle_buffer is not None
        entropy = settings.seed, epoch, settings.rank
        rounds = Rounds(np.unique(np.concatenate(edges)), settings.shuffle_buffer, entropy)
        return rounds.rows(read, start, self._buffer_bytes)

    def _stream(self, part: int, lazy: bool) -> Iterator[Item]:
        """Opens nothing until it is read, so that an error comes in its place."""
        yield from self._source.stream(part, self._skips, lazy)

    def _ahead(self, parts: Iterable[Iterator[ItemT]]) -> Iterable[Iterator[ItemT]]:
        return read_ahead(parts, self._room) if self._room else parts

    def _first_needed(self, pieces: list[_Piece], epoch: int, drawn: int) -> list[int]:
        """Replay the order without reading, to see where in each part the undrawn records start."""
        waiting = iter(pieces)
        replay = self._mixer((placeholders(*piece) for piece in waiting), epoch)
        _discard(replay, drawn)
        oldest = {piece.part: piece.start for piece in waiting} | replay.oldest_undrawn()
        return [oldest.get(piece.part, piece.stop) for piece in pieces]

    def _read_from(self, piece: _Piece, needed: int) -> Iterator[Block]:
        yield from placeholders(piece.part, piece.start, needed)
        yield from map(loosened, self._read(piece._replace(start=needed)))

    def _read(self, piece: _Piece) -> Iterator[Block]:
        return self._source.stream_range(*piece, self._skips)

    def _parts(self, epoch: int) -> list[int]:
        parts = np.arange(self._source.parts, dtype=np.int64)
        if self._settings.shuffle:
            parts = Permutation(len(parts), self._settings.seed, epoch, of_parts=True)(parts)
        return [int(part) for part in parts]

    def _pieces(self, epoch: int, slots: range) -> Iterator[_Piece]:
        before = 0
        for part in self._parts(epoch):
            count = self._source.count_in(part)
            start, stop = max(slots.start - before, 0), min(slots.stop - before, count)
            if start < stop:
                yield _Piece(part, start, stop)
            before += count

    def _mixer(self, parts: Iterable[Iterator[Block]], epoch: int) -> Mixer:
        settings = self._settings
        assert settings.shuffle_buffer is not None
        size, seed = settings.shuffle_buffer, settings.seed
        return Mixer(parts, size, seed, epoch, settings.rank, self._buffer_bytes)


def _room_ahead(source: RecordSource, shuffles: bool) -> int:
    """How many bytes of each later part may be read before its turn."""
    if source.is_live:  # A later pipe may only be written once the earlier were read.
        return 0
    if shuffles:
        return _ROOM_IN_SHUFFLE
    return _ROOM_IN_ORDER if source.is_compressed else 0


def _for_mixing(item: Item) -> Item:
    """The copy is made by whoever reads, and not in the buffer's turn."""
    return item if isinstance(item, Damage) else loosened(item.load()[0])


def _discard(mixer: Mixer, count: int) -> None:
    for done in range(0, count, _REPLAY_STEP):
        check_cancelled()
        mixer.discard(min(count - done, _REPLAY_STEP))
