"""The order of a mix: which row of which source stands at each place of the endless sequence.

A source's rows are drawn in rounds, each of which has every row once. A draw is the number of
rows that the source gave before. Sources take their turns in the order of their names.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._digest import hex_digest
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._position import Anchor
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._streams import Streams
from recordio.loading.order._turns import deal
from recordio.sources._mix import MOST_PARTS, Drawn, Mixed
from recordio.sources.views._bundle import labels_of
from recordio.sources.views._view import View

_START = Anchor(0, {}, ())


class Turns:
    """From places, which count from the first epoch's start, to draws."""

    def __init__(self, shares: dict[str, Fraction], anchor: Anchor | None) -> None:
        self._names = sorted(name for name, share in shares.items() if share)
        self._anchor = anchor or _START
        self._cuts = np.ones((len(self._names), 2), np.uint64)
        self._cut(
            [0, *itertools.accumulate(shares[name] for name in self._names)], 0, len(self._names)
        )

    def _cut(self, sums: list[Fraction | int], low: int, high: int) -> None:
        if high - low > 1:
            middle = (low + high) // 2
            lower = Fraction(sums[middle] - sums[low], sums[high] - sums[low])
            self._cuts[middle] = lower.limit_denominator(MOST_PARTS).as_integer_ratio()
            self._cut(sums, low, middle)
            self._cut(sums, middle, high)

    def draws(self, places: Array) -> Iterator[tuple[str, Array, Array]]:
        """A source's name, where among `places` it stands, and its draws there."""
        first, counts, due = self._anchor
        since = places - (first + len(due))
        if not len(places) or since.min() >= 0:
            yield from self._dealt(since, counts)
            return
        for chosen, base, start in ((since >= 0, since, counts), (places < first, places, {})):
            where = np.flatnonzero(chosen)
            for name, at, draws in self._dealt(base[where], start):
                yield name, where[at], draws
        for row in np.flatnonzero((since < 0) & (places >= first)).tolist():
            name, draw = due[places[row] - first]
            yield name, np.array([row]), np.array([draw])

    def _dealt(self, places: Array, counts: dict[str, int]) -> Iterator[tuple[str, Array, Array]]:
        order, turns, splits = deal(places, self._cuts)
        for name, (start, stop) in zip(
            self._names, itertools.pairwise(splits.tolist()), strict=True
        ):
            if start < stop:
                draws, count = turns[start:stop], counts.get(name)
                yield name, order[start:stop], draws + count if count else draws

    def before(self, place: int, held: list[int]) -> Anchor:
        """The draws of all places before this one, and those of them that are still due."""
        first, counts, due = self._anchor if place >= self._anchor.place else _START
        counts = dict(counts)

        def count(places: int, low: int, high: int) -> None:
            if high - low == 1:
                counts[self._names[low]] = counts.get(self._names[low], 0) + places
                return
            part, whole = self._cuts[middle := (low + high) // 2].tolist()
            count(lower := (places * part + whole // 2) // whole, low, middle)
            count(places - lower, middle, high)

        count(max(place - first - len(due), 0), 0, len(self._names))
        found = self.draws(np.array(held, np.int64))
        waiting = [(name, draw) for name, _, draws in found for draw in draws.tolist()]
        return Anchor(place, counts, (*waiting, *due[place - first :]))


class Blend:
    """Gives the rows at the places of one epoch. Streams are cheap only while the places rise."""

    def __init__(
        self,
        mixed: Mixed,
        settings: OrderSettings,
        epoch: int,
        anchor: Anchor | None,
        skips: bool,
        buffer_bytes: int | None,
    ) -> None:
        if (epoch + 1) * mixed.count() > 2**62:
            raise ValueError(
                f"a Mix ends after 2**62 rows, which is before the end of epoch {epoch}"
            )
        self._first = epoch * mixed.count()
        self._turns = Turns(mixed.shares, anchor)
        self._sources: dict[str, tuple[int, int, _Rounds]] = {}
        self._is_bucketed = settings.bucket is not None  # Then the places do not rise.
        joined = mixed.joined
        for name, view, first in zip(mixed.shares, joined.parents, joined.firsts, strict=False):
            seed = int(hex_digest(f"{settings.seed} {name}".encode(errors="surrogatepass"), 16), 16)
            own = settings._replace(seed=seed, rank=0, world_size=1)
            streams = None if view.is_positional else Streams(view, own, skips, buffer_bytes)
            self._sources[name] = len(self._sources), int(first), _Rounds(view, own, streams)

    def __call__(self, places: Array) -> Drawn:
        pieces: list[tuple[int, Array | Block]] = []
        numbers, order = np.empty((2, len(places)), np.int64)
        ranks, done = np.arange(len(places)), 0
        for name, at, draws in self._turns.draws(places + self._first):
            number, first, source = self._sources[name]
            if self._is_bucketed:
                rising = np.argsort(draws)
                at, draws = at[rising], draws[rising]
            if source.streams is None:
                pieces.append((number, positions := source.positions(draws)))
            else:
                blocks = list(source.rows(draws))
                pieces += [(number, block) for block in blocks]
                positions = np.concatenate(list(map(labels_of, blocks)))
            numbers[at], order[at] = positions + first, ranks[done : (done := done + len(at))]
        return Drawn(pieces, order, numbers)


class _Rounds:
    """One source's rows by their draws, which rise within a call."""

    def __init__(self, view: View, settings: OrderSettings, streams: Streams | None) -> None:
        self.streams = streams
        self._count, self._shuffles = view.count(), settings.shuffle
        self._order = functools.lru_cache(2)(
            functools.partial(Permutation, self._count, settings.seed)
        )
        self._stream: Iterator[Block] | None = None
        self._block, self._at = Block.of(()), 0  # The rows at hand, and the draw of the first.

    def positions(self, draws: Array) -> Array:
        if not self._shuffles:
            return draws % self._count
        turn = int(draws[0]) // self._count
        if int(draws[-1]) // self._count == turn:
            return self._order(turn)(draws - turn * self._count if turn else draws)
        turns, slots = np.divmod(draws, self._count)
        bounds = [0, *(np.flatnonzero(np.diff(turns)) + 1).tolist(), len(draws)]
        rounds = (self._order(int(turns[a]))(slots[a:b]) for a, b in itertools.pairwise(bounds))
        return np.concatenate(list(rounds))

    def rows(self, draws: Array) -> Iterator[Block]:
        """Every rank reads the whole stream, so that the order does not depend on the ranks."""
        if self._stream is None or draws[0] < self._at:
            self._block, self._at = Block.of(()), int(draws[0])
            self._stream = _endless(self.streams, self._count, self._at)
        while len(draws):
            while draws[0] >= self._at + len(self._block):
                check_cancelled()
                self._at += len(self._block)
                self._block = next(self._stream)
            stop = int(draws.searchsorted(self._at + len(self._block)))
            rows = self._block.take(draws[:stop] - self._at)
            if isinstance(rows, Block) and 4 * len(rows) < len(self._block):
                rows = rows.detached()  # Or a task would hold the other ranks' rows too.
            yield rows
            draws = draws[stop:]


def _endless(streams: Streams | None, count: int, draw: int) -> Iterator[Block]:
    assert streams is not None
    first, start = divmod(draw, count)
    for turn in itertools.count(first):
        for records in streams.share(turn, range(count), start if turn == first else 0):
            block, faults = records.load()
            for _, fault in faults:
                raise fault.error
            yield block
