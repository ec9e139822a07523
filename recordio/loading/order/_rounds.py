"""The shuffle buffer, for rows that share records. It holds each record once.

The stream is cut into slices, and the rows of each are dealt at random into eight consecutive
rounds. So a round has rows of eight slices, and which ones follows from arithmetic.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.containers._scan import Records
from recordio.example._dtypes import Array
from recordio.loading.order._backlog import Backlog
from recordio.loading.order._permutation import Permutation
from recordio.sources.views._bundle import Bundle

_SLICES_HELD = 8


class Rounds:
    """`edges` has the first row of each run that shares records, and then the total."""

    def __init__(self, edges: Array, capacity: int, entropy: tuple[int, ...]) -> None:
        self._capacity = capacity
        self._held = min(_SLICES_HELD, capacity)
        if len(edges) - 1 <= capacity:
            self._edges = edges[[0, -1]]
        else:
            self._edges = np.append(edges[: -1 : capacity // self._held], edges[-1])
        self._slices = len(self._edges) - 1
        self._count = max(self._slices - self._held, 0) + 1
        self._seed = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])

    def _share(self, piece: int, round: int) -> slice:
        """Of a slice's rows, in their random order, those that go to this round."""
        first, last = max(piece - self._held + 1, 0), min(piece, self._count - 1)
        size, rounds = int(self._edges[piece + 1] - self._edges[piece]), last - first + 1
        return slice(size * (round - first) // rounds, size * (round - first + 1) // rounds)

    def _pieces(self, round: int) -> range:
        return range(round, min(round + self._held, self._slices))

    def _order(self, count: int, use: int) -> Array:
        return Permutation(count, self._seed, use)(np.arange(count))

    def rows(
        self, read: Callable[[int], Iterator[Records]], start: int, most_bytes: int | None
    ) -> Iterator[Any]:
        """All but the first `start`. `read` gives the stream from a row on."""
        for first in range(self._count):
            check_cancelled()
            shares = [self._share(piece, first) for piece in self._pieces(first)]
            if start < (size := sum(share.stop - share.start for share in shares)):
                break
            start -= size
        else:
            return
        backlog = Backlog(read(int(self._edges[first])))
        held: collections.deque[Bundle] = collections.deque()
        for round in range(first, self._count):
            for piece in self._pieces(round)[len(held) :]:
                held.append(self._shuffled(backlog, piece, most_bytes))
            shares = [self._share(piece, round) for piece in self._pieces(round)]
            rows = Bundle.join([b.cut(s.start, s.stop) for b, s in zip(held, shares, strict=True)])
            held.popleft()
            yield rows.take(self._order(len(rows), 2 * round + 1)[start:])
            start = 0
        backlog.fill(1)  # On to the checksum of a compressed stream.
        if backlog.error:
            raise backlog.error

    def _shuffled(self, backlog: Backlog, piece: int, most_bytes: int | None) -> Bundle:
        size = int(self._edges[piece + 1] - self._edges[piece])
        runs: list[Any] = []
        missing, taken_bytes = size, 0
        while missing:
            backlog.fill(1)
            if not backlog.count:
                raise backlog.error or RuntimeError("the stream ended before its last row")
            runs += backlog.take(min(missing, backlog.count))
            missing -= len(runs[-1])
            taken_bytes += runs[-1].nbytes if most_bytes else 0
            if most_bytes and taken_bytes * min(self._held, self._slices) > most_bytes:
                raise ValueError(
                    f"the default shuffle buffer of {self._capacity:,} records would take more than"
                    f" {most_bytes / 1e9:.1f} GB; pass shuffle_buffer, or decompress the files for"
                    " a full shuffle that needs no buffer"
                )
        return Bundle.join(runs).take(self._order(size, 2 * piece))
