"""Decodes a task's records into batches, around those that are damaged."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from recordio._runtime._cancel import check_cancelled
from recordio.errors import ParseError
from recordio.example._batch import Batch
from recordio.example.wire._block import Block
from recordio.loading._formats import Loaded
from recordio.loading.order._task import Outcome, Rows, Task
from recordio.storage._damage import Damage


@dataclasses.dataclass
class Batcher:
    load: Callable[[Rows], Loaded]
    decode: Callable[[Block, Sequence[int]], list[Batch]]
    place: Callable[[ParseError, Block], Damage]
    batch_size: int
    skips: bool

    def run(self, task: Task) -> Outcome:
        block, damaged = self.load(task.rows)
        is_full = task.filler is None or min(task.sizes, default=0) == self.batch_size
        if not damaged and is_full and len(block) == sum(task.sizes):
            try:
                return Outcome(self.decode(block, task.sizes))
            except ParseError:
                pass  # The batches before the faulty one are still due.
        outcome = Outcome([])
        try:
            self._one_by_one(task, block, dict(damaged), outcome)
        except ParseError as error:
            outcome.error = error
        return outcome

    def _one_by_one(
        self, task: Task, block: Block, damaged: dict[int, Damage], outcome: Outcome
    ) -> None:
        if self.skips:
            outcome.damage += damaged.values()
        elif damaged:
            outcome.error = damaged[min(damaged)].error
        limit = len(block) if outcome.error is None else min(damaged)
        for start, stop in itertools.pairwise(itertools.accumulate(task.sizes, initial=0)):
            if stop > limit:
                if task.keeps_last_rows and start < limit:
                    outcome.batches.append(self._decoded(block.cut(start, limit)))
                    outcome.cut_short = True
                return
            rows = block.select(row for row in range(start, stop) if row not in damaged)
            try:
                batch = self._filled(rows, task, sift_filler=False)
            except ParseError as error:
                if not (self.skips and error._malformed):
                    raise
                batch = self._filled(self._sifted(rows, outcome.damage), task, sift_filler=True)
            outcome.batches.append(batch)

    def _filled(self, rows: Block, task: Task, sift_filler: bool) -> Batch:
        if task.filler is None or len(rows) == self.batch_size:
            return self._decoded(rows)
        filler, damaged = self.load(task.filler)
        if damaged and not self.skips:
            raise damaged[0][1].error
        filler = filler.select(sorted(set(range(len(filler))) - dict(damaged).keys()))
        if sift_filler:
            filler = self._sifted(filler, [])  # Its losses are reported in their own batches.
        filler = filler or rows
        pad = self.batch_size - len(rows) if filler else 0
        picks = itertools.islice(itertools.cycle(range(len(filler))), pad)
        batch = self._decoded(Block.join([rows, filler.select(picks)]))
        batch.pad = pad
        return batch

    def _sifted(self, rows: Block, losses: list[Damage]) -> Block:
        """Try each row alone. Dropping one and starting again would take quadratic time."""
        sound = []
        for row in range(len(rows)):
            check_cancelled()
            alone = rows.cut(row, row + 1)
            try:
                self.decode(alone, [1])
                sound.append(row)
            except ParseError as error:
                damage = self.place(error.with_traceback(None), alone)
                if not error._malformed:
                    raise
                losses.append(damage)
        return rows.select(sound)

    def _decoded(self, rows: Block) -> Batch:
        try:
            return self.decode(rows, [len(rows)])[0]
        except ParseError as error:
            self.place(error, rows)
            raise
