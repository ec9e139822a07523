"""Where a loader is."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._steps import Origin, Steps


class Anchor(NamedTuple):
    """Where a mix went on with other weights or names.

    Attributes:
        place: The rows of the endless sequence before it.
        counts: The rows that each source had been drawn for.
        due: The names and draws among those that no rank had consumed. They come first.
    """

    place: int
    counts: dict[str, int]
    due: tuple[tuple[str, int], ...]


@dataclasses.dataclass
class Position:
    """How far the caller has got. `started` tells a finished empty epoch from one to come."""

    epoch: int
    step: int = 0
    started: bool = False
    origin: Origin | None = None
    anchor: Anchor | None = None

    def at_step(self, step: int) -> Position:
        return dataclasses.replace(self, step=step, started=False)

    def at_epoch(self, epoch: int) -> Position:
        """The start of that epoch. Rows that roll over still depend on an earlier origin."""
        origin = self.origin if self.origin and self.origin[:2] <= (epoch, 0) else None
        return dataclasses.replace(self, epoch=epoch, step=0, started=False, origin=origin)

    def next_epoch(self) -> Position:
        return self.at_epoch(self.epoch + 1)

    def steps(self, count: int, settings: OrderSettings) -> Steps:
        return Steps(count, settings, self.epoch, self.origin)

    def moved(self, count: int, before: OrderSettings, after: OrderSettings) -> Position:
        """The same rows consumed, for another `batch_size` or `world_size`."""
        steps = self.steps(count, before)
        ended = bool(self.started or self.step) and self.step == steps.stop
        origin = steps.origin_at(self.step, ended, after.step_size)
        return dataclasses.replace(self, step=origin.step, origin=origin)
