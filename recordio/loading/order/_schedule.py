"""The arithmetic of epochs: how many steps there are, and which rows each rank has in each.

An epoch's order has one slot for each record. A step takes `batch_size` slots for each rank in
turn, and a last step that is not full is dealt out evenly. The slots that a rank gets in an
epoch are its share.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recordio.example._dtypes import Array
from recordio.loading.order._settings import OrderSettings


class Stretch(NamedTuple):
    """The positions from `start` to `stop` in a rank's share of one epoch."""

    epoch: int
    start: int
    stop: int


class Schedule:
    """For `last_batch` "keep", "drop" and "pad", where epochs stand alone."""

    def __init__(self, count: int, settings: OrderSettings) -> None:
        self.count = count
        self._size = settings.batch_size
        self._rank = settings.rank
        self._world = settings.world_size
        self._mode = settings.last_batch
        self._step_size = self._size * self._world

    def steps(self, epoch: int) -> int:
        full, rest = divmod(self.count, self._step_size)
        return full + (rest > 0 and self._mode != "drop")

    def share(self, epoch: int) -> range:
        """As many slots as this rank's share has, after those of the lower ranks."""
        return _even_part(self.count, self._rank, self._world)

    def sizes(self, epoch: int, steps: range) -> list[int]:
        """The real rows in each of these steps."""
        sizes = [self._size] * len(steps)
        for place in range(max(len(steps) - 2, 0), len(steps)):  # The others are always full.
            step = steps[place]
            sizes[place] = self._position(epoch, step + 1) - self._position(epoch, step)
        return sizes

    def stretches(self, epoch: int, start: int, stop: int) -> Iterator[Stretch]:
        """The real rows of the steps from `start` to `stop`."""
        yield Stretch(epoch, self._position(epoch, start), self._position(epoch, stop))

    def slots(self, stretch: Stretch) -> Array:
        """The slots of a stretch, where records can be read by position."""
        positions = np.arange(stretch.start, stretch.stop, dtype=np.int64)
        if self._world == 1:
            return positions
        full, rest = divmod(self.count, self._step_size)
        slots = self._interleave(positions)
        in_rest = max(full * self._size - stretch.start, 0)
        first = full * self._step_size + _even_part(rest, self._rank, self._world).start
        slots[in_rest:] = positions[in_rest:] + (first - full * self._size)
        return slots

    def held_back(self, step: int) -> Array:
        """The slots of the steps before `step` that their ranks keep for a later one."""
        full, rest = divmod(self.count, self._step_size)
        holds = self._mode == "keep" and self._size > 1 and rest and step == full > 0
        ranks = np.arange(rest if holds else self._world, self._world, dtype=np.int64)
        return (full - 1) * self._step_size + (ranks + 1) * self._size - 1

    def _interleave(self, positions: Array) -> Array:
        others = self._step_size - self._size
        slots: Array = positions + positions // self._size * others + self._rank * self._size
        return slots

    def _position(self, epoch: int, step: int) -> int:
        if step < self.count // self._step_size:  # All the steps before it are full.
            return step * self._size
        share = len(self.share(epoch))
        if self._mode != "keep":
            return min(step * self._size, share)
        # Hold a row back for each later step, so that no batch is needlessly empty.
        spare = share - (self.steps(epoch) - step)
        return min(step * self._size, max(spare, min(step, share)))


class RollingSchedule(Schedule):
    """For streams under "roll_over": the endless run of epochs is cut into full steps."""

    def steps(self, epoch: int) -> int:
        return self._first_step(epoch + 1) - self._first_step(epoch)

    def share(self, epoch: int) -> range:
        def of_lower_ranks(ranks: int) -> int:
            return self._dealt(epoch + 1, ranks) - self._dealt(epoch, ranks)

        return range(of_lower_ranks(self._rank), of_lower_ranks(self._rank + 1))

    def sizes(self, epoch: int, steps: range) -> list[int]:
        return [self._size] * len(steps)

    def stretches(self, epoch: int, start: int, stop: int) -> Iterator[Stretch]:
        at, end = ((self._first_step(epoch) + step) * self._size for step in (start, stop))
        while at < end:
            step, row = divmod(at, self._size)
            owner = (step * self._step_size + self._rank * self._size + row) // self.count
            before = self._had_before(owner)
            until = min(end, self._had_before(owner + 1))
            yield Stretch(owner, at - before, until - before)
            at = until

    def _first_step(self, epoch: int) -> int:
        return epoch * self.count // self._step_size

    def _dealt(self, epochs: int, ranks: int) -> int:
        """How many rows of the first `epochs` epochs go to the first `ranks` ranks."""
        steps, rest = divmod(epochs * self.count, self._step_size)
        return steps * ranks * self._size + min(rest, ranks * self._size)

    def _had_before(self, epoch: int) -> int:
        return self._dealt(epoch, self._rank + 1) - self._dealt(epoch, self._rank)


def _even_part(count: int, part: int, parts: int) -> range:
    size, extra = divmod(count, parts)
    return range(part * size + min(part, extra), (part + 1) * size + min(part + 1, extra))


def schedule_for(count: int, settings: OrderSettings) -> Schedule:
    return (RollingSchedule if settings.last_batch == "roll_over" else Schedule)(count, settings)
