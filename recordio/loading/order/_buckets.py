"""Puts rows of similar lengths into one step. Later releases keep this order."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from recordio._runtime._digest import hex_digest
from recordio.example._dtypes import Array
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._steps import Run, Steps


class Buckets:
    """Reorders the places within each run of an epoch's steps.

    `lengths_at` gives the lengths of the rows at some places, and `first` is the number of rows
    in all earlier epochs.
    """

    def __init__(
        self, steps: Steps, lengths_at: Callable[[Array], Array], seed: int, first: int
    ) -> None:
        self._steps, self._lengths_at = steps, lengths_at
        self._seed, self._first = seed, first
        self._run: Run | None = None
        self._order: Array = np.empty(0, np.int64)

    def __call__(self, places: Array) -> Array:
        """The places whose rows take these, which must rise."""
        moved, start = places.copy(), 0
        while start < len(places):
            if (run := self._steps.run_at(int(places[start]))) is None:
                start += 1
                continue
            if run != self._run:
                self._run, self._order = run, self._sorted(run)
            stop = int(places.searchsorted(run.stop))
            moved[start:stop] = self._order[places[start:stop] - run.start]
            start = stop
        return moved

    def _sorted(self, run: Run) -> Array:
        lengths = self._lengths_at(np.arange(run.start, run.stop))
        if lengths.max() < 2**16:  # numpy sorts these by radix.
            lengths = lengths.astype(np.uint16)
        steps = (np.argsort(lengths, kind="stable") + run.start).reshape(-1, run.step_size)
        key = int(hex_digest(f"{self._seed} {self._first + run.start}".encode(), 16), 16)
        order: Array = steps[Permutation(len(steps), key, 0)(np.arange(len(steps)))].ravel()
        return order
