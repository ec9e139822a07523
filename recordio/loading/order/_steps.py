"""One epoch's steps where rows are read by position, which may begin at any row.

A place is a slot that is counted from the start of this epoch. Rows that roll over from earlier
epochs have negative places.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recordio.example._dtypes import Array
from recordio.loading.order._schedule import Schedule
from recordio.loading.order._settings import OrderSettings

STEPS_IN_RUN = 32


class Run(NamedTuple):
    """The places that `bucket` sorts together, and the size of the steps that it cuts them into."""

    start: int
    stop: int
    step_size: int


class Origin(NamedTuple):
    """Where an epoch went on with another `batch_size` or `world_size`.

    Attributes:
        step: The number of the first step after the change.
        row: The place from which on no row was consumed.
        held: Earlier places that "keep" had held back for the last step.
        ended: Whether the epoch was over. Rows that roll over then wait for the next one.
        run: The run that was begun, whose order stays.
    """

    epoch: int
    step: int
    row: int
    held: tuple[int, ...] = ()
    ended: bool = False
    run: Run | None = None


class Steps:
    """Deals the rows that an epoch has left as a `Schedule` deals a whole one.

    Attributes:
        first: The number of the first step.
        stop: The number after that of the last.
    """

    def __init__(
        self, count: int, settings: OrderSettings, epoch: int, origin: Origin | None
    ) -> None:
        self._settings = settings
        self._size = size = settings.step_size
        start = Origin(epoch, 0, 0)
        rolls = settings.last_batch == "roll_over"
        if origin and origin.epoch == epoch:
            start = origin
        elif rolls and origin:
            passed = (epoch - origin.epoch) * count - origin.row
            has_waited = origin.ended and origin.epoch + 1 == epoch
            start = Origin(epoch, 0, -(passed if has_waited else passed % size))
            if run := origin.run:  # Its last rows may roll over.
                shift = (epoch - origin.epoch) * count
                start = start._replace(run=Run(run.start - shift, run.stop - shift, run.step_size))
        elif rolls:
            start = Origin(epoch, 0, -(epoch * count % size))
        self._start = start
        rows = 0 if start.ended else len(start.held) + count - start.row
        self._schedule = Schedule(rows, settings._replace(last_batch="drop") if rolls else settings)
        self.first, self.stop = start.step, start.step + self._schedule.steps(0)

    def sizes(self, steps: range) -> list[int]:
        """This rank's real rows in each of these steps."""
        due = range(steps.start - self.first, steps.stop - self.first, steps.step)
        return self._schedule.sizes(0, due)

    def places(self, start: int, stop: int) -> Array:
        """This rank's places in the steps from `start` to `stop`."""
        (stretch,) = self._schedule.stretches(0, start - self.first, stop - self.first)
        return self._placed(self._schedule.slots(stretch))

    def _placed(self, slots: Array) -> Array:
        row, held = self._start.row, self._start.held
        if not (row or held):
            return slots
        places = slots + (row - len(held))
        if held:
            is_held = slots < len(held)
            places[is_held] = np.array(held)[slots[is_held]]
        return places

    def left_at(self, step: int) -> tuple[int, tuple[int, ...]]:
        """What no rank has consumed before `step`, as an origin's `row` and `held`."""
        done, held = step - self.first, self._start.held
        dealt = min(done * self._size, self._schedule.count)
        holes = self._placed(self._schedule.held_back(done)).tolist()
        return self._start.row + max(dealt - len(held), 0), (*holes, *held[dealt:])

    def run_at(self, place: int) -> Run | None:
        """Runs are made of full steps, so the rows of a last short step are in none."""
        begun, size = self._start.run, self._size
        if begun and begun.start <= place < begun.stop:
            return begun
        base = self._start.row - len(self._start.held)
        stop = base + self._schedule.count // size * size
        free = max(self._start.row, begun.stop) if begun else self._start.row
        first = free + (base - free) % size
        if not first <= place < stop:
            return None
        start = place - (place - first) % (STEPS_IN_RUN * size)
        return Run(start, min(start + STEPS_IN_RUN * size, stop), size)

    def origin_at(self, step: int, ended: bool, step_size: int) -> Origin:
        """From where steps of `step_size` rows go on, if these stop before `step`."""
        row, held = self.left_at(step)
        run = self.run_at(min((row, *held))) if self._settings.bucket is not None else None
        if run and run.start == row and not held:
            run = None
        return Origin(self._start.epoch, -(-step * self._size // step_size), row, held, ended, run)
