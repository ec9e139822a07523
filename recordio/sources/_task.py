"""The unit of work that passes from the order to a worker, and what comes back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from recordio.containers._scan import Records
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage

Rows: TypeAlias = "Array | Sequence[Records]"
"""Records, as their numbers in the source or as runs from a stream."""


@dataclasses.dataclass
class Task:
    """The batches of some steps.

    Attributes:
        sizes: The real rows in each batch. Rows past their sum are only checked.
        filler: Rows to fill short batches with, under `last_batch="pad"`.
        damage: What the stream skipped on the way to these rows.
        error: What ended the stream after these rows.
        keeps_last_rows: Whether the rows before a damaged one make a short batch.
        seeds: Gives a number for each row, from which a decoder's random draws come.
        first: The number of the first row, if the rows are streamed in order and not counted.
    """

    steps: range
    sizes: list[int]
    rows: Rows
    filler: Rows | None = None
    seeds: Callable[[], Array] | None = None
    damage: Sequence[Damage] = ()
    error: Exception | None = None
    keeps_last_rows: bool = False
    first: int | None = None


@dataclasses.dataclass
class Outcome:
    """What a task gave. The batches are delivered before the error is raised.

    Attributes:
        cut_short: Whether the last batch lacks rows because of the error.
    """

    batches: list[Any]
    damage: list[Damage] = dataclasses.field(default_factory=list)
    error: BaseException | None = None
    cut_short: bool = False
