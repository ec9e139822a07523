"""Views that are a map of row numbers: `select`, `split` and `filter`."""

from __future__ import annotations

import abc
import itertools
import math
import numbers as number_types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio._runtime._arguments import checked_int
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.example._batch import Batch
from recordio.example._batch_rows import positions
from recordio.example._decoding import Decoder
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources.views._bundle import Held
from recordio.sources.views._numbering import Sample
from recordio.sources.views._view import Fetched, Request, View


class RowMap(abc.ABC):
    """Gives the parent's number for each of `count` positions.

    Attributes:
        rises: Whether each number is greater than the last.
        name: Tells it from every other map.
    """

    count: int
    rises = True
    name: str

    @abc.abstractmethod
    def __call__(self, places: Array) -> Array: ...

    def before(self, numbers: Array) -> Array:
        """How many of its numbers are below each of these, if it rises."""
        found = np.zeros(len(numbers), np.int64)
        for bit in reversed(range(self.count.bit_length())):
            trial = np.minimum(found + (1 << bit), self.count)
            found = np.where(self(trial - 1) < numbers, trial, found)
        return found


class _Stepped(RowMap):
    def __init__(self, rows: range) -> None:
        self.count = len(rows)
        self._start, self._step = rows[0] if rows else 0, rows.step if rows[1:] else 1
        self.rises = self._step > 0
        self.name = f"{self.count} rows from {self._start} by {self._step}"

    def __call__(self, places: Array) -> Array:
        return np.asarray(places * self._step + self._start)


class _Listed(RowMap):
    def __init__(self, numbers: Array) -> None:
        self._numbers, self.count = numbers, len(numbers)
        self.rises = bool((numbers[1:] > numbers[:-1]).all())
        self.name = f"rows {hex_digest(numbers.astype('<i8', copy=False).data, 32)}"

    def __call__(self, places: Array) -> Array:
        return np.asarray(self._numbers.take(places))


class _Sampled(RowMap):
    def __init__(self, count: int, taken: int, seed: int, rest: bool) -> None:
        self._arguments = count, taken, seed, rest
        self._sample = Sample(*self._arguments)
        self.count = count - taken if rest else taken
        self.name = f"sample {self._arguments}"

    def __call__(self, places: Array) -> Array:
        return self._sample(places)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampled, self._arguments


def row_map(rows: Any, count: int) -> RowMap:
    """The same rows give the same map, however they were given."""
    if isinstance(rows, slice):
        return _Stepped(range(count)[rows])
    if isinstance(rows, range) and rows and 0 <= rows[0] < count and 0 <= rows[-1] < count:
        return _Stepped(rows)
    numbers = positions(rows, count)
    if len(numbers) < 2:
        return _Stepped(range(numbers[0], numbers[0] + 1) if len(numbers) else range(0))
    if (step := int(numbers[1] - numbers[0])) and (np.diff(numbers) == step).all():
        return _Stepped(range(numbers[0], numbers[-1] + step, step))
    return _Listed(numbers)


def selected(parent: View, rows: RowMap) -> View:
    if not rows.rises:
        parent.refuse_if_compressed("these rows repeat or go back", "select each once and in order")
    return Selection(parent, rows)


def split(parent: View, fractions: Sequence[Any], seed: int) -> list[View]:
    for fraction in fractions:
        if isinstance(fraction, bool) or not isinstance(fraction, number_types.Real):
            raise TypeError(f"split takes fractions, as in split(0.9, 0.1), found {fraction!r}")
    shares = [float(fraction) for fraction in fractions]
    if not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"each fraction must be from 0 to 1, found {shares}")
    if abs((total := math.fsum(shares)) - 1) > 1e-6:
        raise ValueError(f"the fractions must sum to 1, but {shares} sum to {total:g}")
    count = parent.count()
    ends = [min(round(share / total * count), count) for share in itertools.accumulate(shares)]
    sizes = np.diff([0, *ends[:-1], count]).tolist()
    return _halved(parent, sizes, checked_int(seed, "seed", 0, 2**64 - 1))


def _halved(parent: View, sizes: list[int], seed: int) -> list[View]:
    if len(sizes) == 1:
        return [parent]
    halves = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
    return [
        part
        for rest, half in enumerate(halves)
        for part in _halved(
            Selection(parent, _Sampled(sum(sizes), sum(halves[0]), seed, bool(rest))), half, seed
        )
    ]


class Selection(View):
    def __init__(self, parent: View, rows: RowMap) -> None:
        super().__init__([parent], rows.name)
        self.rows = rows
        if not rows.rises:
            self.parts = 1

    def count(self) -> int:
        return self.rows.count

    @lazy
    def starts(self) -> Array:
        if not self.rows.rises:
            return np.array([0, self.rows.count])
        return self.rows.before(self.parent.starts)

    def shared_runs(self) -> Array | None:
        if (firsts := self.parent.shared_runs()) is None:
            return None
        return self.rows.before(firsts) if self.rows.rises else np.arange(self.count())

    def load(self, numbers: Array) -> Fetched:
        return self.parent.load(self.rows(numbers))

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        if not self.rows.rises or (self.is_positional and not self.is_bundled):
            yield from self.fetched_runs(start, stop)
            return
        at, last = self.rows(np.array([start, stop - 1])).tolist()
        for run in self.parent.runs(part, at, last + 1, salvage):
            picks = self.rows(np.arange(start, min(start + len(run), stop))) - at
            picks = picks[: picks.searchsorted(len(run))]
            start, at = start + len(picks), at + len(run)
            if len(picks):
                rows = run.take(picks)
                is_sparse = 4 * len(picks) < len(run)
                yield rows.detached() if is_sparse and isinstance(rows, Block) else rows

    @lazy
    def plain(self) -> Decoder | None:
        return self.parent.plain

    def read(self, request: Request) -> list[Batch]:
        return self.parent.read(request._replace(numbers=self.rows(request.numbers)))

    def origin(self, number: int) -> tuple[str, int, int]:
        return self.parent.origin(int(self.rows(np.array([number]))[0]))
