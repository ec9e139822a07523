"""What packing and windows share: rows that are made from other rows, and not one from each."""

from __future__ import annotations

import abc
import collections
from collections.abc import Iterator
from typing import cast

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources.views._bundle import Bundle, Held
from recordio.sources.views._numbering import equal_runs
from recordio.sources.views._view import RUN_BYTES, Fetched, View


class Regrouped(View):
    is_bundled = True

    def __init__(self, parent: View, arguments: str, name: str) -> None:
        if parent.is_bundled:
            raise ValueError(
                f"{name}() needs a record for each row, which pack() and windows() do not give"
            )
        super().__init__([parent], arguments)

    @abc.abstractmethod
    def needs(self, numbers: Array) -> RaggedArray:
        """The parent's rows that each of these is made from."""

    @abc.abstractmethod
    def lowest_needed(self, number: int) -> int:
        """If the parent is read in order: no row from this one on needs an earlier one."""

    @lazy
    def rows_in_a_run(self) -> int:
        return RUN_BYTES // (self.mean_size() + 64) + 1

    def distinct(self, numbers: Array) -> tuple[Array, Array]:
        """Where each of the parent's rows is first named, and which of those each number is."""
        if self.count() > self.parent.count():
            return np.unique(numbers, return_index=True, return_inverse=True)[1:]
        return equal_runs(numbers)  # Only neighbours share, so sorting would not pay.

    def load(self, numbers: Array) -> Fetched:
        needs = self.needs(numbers)
        firsts, places = self.distinct(needs.values)
        records, faults = self.parent.load(needs.values[firsts])
        damage = {}
        for record, fault in reversed(faults):
            rows = needs.row_splits.searchsorted(np.flatnonzero(places == record), "right") - 1
            damage.update(dict.fromkeys(rows.tolist(), fault))
        bundle = Bundle(cast(Block, records), RaggedArray._unchecked(places, needs.row_splits))
        return bundle, sorted(damage.items(), key=lambda each: each[0])

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        """Reads each of the parent's rows once, and holds it for as long as it is needed."""
        first = end = self.lowest_needed(start)
        stream = self.parent.span(first, self.parent.count(), salvage)
        held: collections.deque[Block] = collections.deque()
        for at in range(start, stop, self.rows_in_a_run):
            needs = self.needs(np.arange(at, min(at + self.rows_in_a_run, stop)))
            lowest, highest = self.lowest_needed(at), needs.values.max()
            while end <= highest or first + len(held[0]) <= lowest:
                if held and first + len(held[0]) <= lowest:
                    first += len(held.popleft())
                else:
                    held.append(cast(Block, next(stream)))
                    end += len(held[-1])
            places = RaggedArray._unchecked(needs.values - first, needs.row_splits)
            yield Bundle(Block.join(held), places)
        if end == self.parent.count():  # On to the checksum of a compressed stream.
            next(stream, None)
