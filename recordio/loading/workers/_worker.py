"""What a thread or process does with a task."""

from __future__ import annotations

import collections
import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio.example._batch import Batch, Loan
from recordio.loading.order._settings import OrderSettings
from recordio.sources._feed import Feed
from recordio.sources._task import Outcome, Task

Transform = Callable[[Batch], Any]

# Other subclasses have behaviour that a Batch would lose.
_PLAIN_DICTS = (dict, collections.OrderedDict, collections.defaultdict)


@dataclasses.dataclass
class Worker:
    feed: Feed
    settings: OrderSettings
    skips: bool
    transform: Transform | None

    def run(self, epoch: int, task: Task, *, owns_process: bool = False) -> Outcome:
        settings = self.settings
        if owns_process and task.steps and (self.transform or self.feed.runs_python):
            _seed_libraries((settings.seed, epoch, settings.rank, task.steps[0]))
        outcome = self.feed.make_batches(task, settings.batch_size, self.skips)
        outcome.damage[:0] = task.damage
        if outcome.error is None and task.error is not None:
            outcome.error = task.error
            outcome.cut_short = bool(task.sizes) and task.sizes[-1] < settings.batch_size
        for step, batch in zip(task.steps, outcome.batches, strict=False):
            batch._entropy = (settings.seed, epoch, settings.rank, step)
        if self.transform is not None:
            outcome.batches = [_transformed(self.transform, batch) for batch in outcome.batches]
        return outcome


def _transformed(transform: Transform, batch: Batch) -> Any:
    loan = Loan(batch) if batch.__dict__.get("pad") or batch.__dict__.get("lengths") else None
    result = transform(batch)
    if result is None:
        raise TypeError("transform returned None; it must return the batch, or what replaces it")
    if type(result) in _PLAIN_DICTS or (type(result) is Batch and "_entropy" not in vars(result)):
        replacement = batch._with_items(result)
        if own := getattr(result, "__dict__", None):
            vars(replacement).update(own)
            vars(replacement).pop("_unknown", None)
        if batch._gave_rows and set(map(id, batch.values())).isdisjoint(map(id, result.values())):
            replacement._forget_rows(own or ())
        result = replacement
    if loan is not None:
        for part in result if isinstance(result, (tuple, list)) else (result,):
            if isinstance(part, Batch):
                loan.settle(part)
    return result


def _seed_libraries(entropy: tuple[int, ...]) -> None:
    """Make code that draws from the global generators repeat, whichever process runs it."""
    import random

    batch = Batch()
    batch._entropy = entropy
    words = batch._seeds(1).generate_state(8).tolist()
    random.seed(words[0] << 32 | words[1])
    np.random.seed(words[2:6])
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.manual_seed(words[6] << 32 | words[7])
