"""Decodes a task's records into batches, around those that are damaged."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from recordio.containers._scan import Loaded
from recordio.errors import ParseError
from recordio.example._batch import Batch
from recordio.example._decoding import Decoder
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources._sift import malformed_rows, without
from recordio.sources._source import RecordSource
from recordio.sources._task import Outcome, Rows, Task
from recordio.storage._damage import Damage

# Halving a whole batch would decode its sound images again at every level.
_COSTLY_ROWS_AT_ONCE = 8


def numbered(batches: list[Batch], sizes: Sequence[int], numbers: Array | range) -> list[Batch]:
    """Give consecutive batches their `index`."""
    start = 0
    for batch, size in zip(batches, sizes, strict=True):
        batch._index = numbers[start : (start := start + size)]
    return batches


@dataclasses.dataclass
class Batcher:
    load: Callable[[Rows], Loaded]
    decoder: Decoder
    source: RecordSource
    batch_size: int
    skips: bool

    def run(self, task: Task) -> Outcome:
        block, damaged = self.load(task.rows)
        is_full = task.filler is None or min(task.sizes, default=0) == self.batch_size
        is_faulty = False
        if not damaged and is_full and len(block) == sum(task.sizes):
            try:
                batches = self.decoder.decode(block, task.sizes, task.seeds)
            except ParseError as error:  # The batches before the faulty one are still due.
                is_faulty = self.skips and error._malformed and len(task.sizes) == 1
            else:
                index = self._numbers(task.rows, block, task.first)
                return Outcome(batches if index is None else numbered(batches, task.sizes, index))
        outcome = Outcome([])
        try:
            self._one_by_one(task, block, dict(damaged), outcome, is_faulty)
        except ParseError as error:
            outcome.error = error
        return outcome

    def _numbers(self, rows: Rows, block: Block, first: int | None) -> Array | range | None:
        if isinstance(rows, np.ndarray):
            return rows
        if first is not None:
            return range(first, first + len(block))
        return self.source.numbers_of(block)

    def _one_by_one(
        self,
        task: Task,
        block: Block,
        damaged: dict[int, Damage],
        outcome: Outcome,
        is_faulty: bool,
    ) -> None:
        """`is_faulty` says that the only batch is known to have rows to skip."""
        if self.skips:
            outcome.damage += damaged.values()
        elif damaged:
            outcome.error = damaged[min(damaged)].error
        numbers = self._numbers(task.rows, block, task.first)
        index = None if numbers is None else np.asarray(numbers, np.int64)
        limit = len(block) if outcome.error is None else min(damaged)
        for start, stop in itertools.pairwise(itertools.accumulate(task.sizes, initial=0)):
            picks = [row for row in range(start, min(stop, limit)) if row not in damaged]
            if stop > limit:
                if task.keeps_last_rows and picks:
                    outcome.batches.append(self._decoded(block.select(picks), task, picks))
                    outcome.batches[-1]._index = None if index is None else index[picks]
                    outcome.cut_short = True
                return
            batch = None
            try:
                if not is_faulty:
                    batch = self._filled(block, index, picks, task, sift_filler=False)
            except ParseError as error:
                if not (self.skips and error._malformed):
                    raise
            if batch is None:
                losses = self._malformed(block.select(picks), task, picks)
                outcome.damage += losses.values()
                picks = [row for at, row in enumerate(picks) if at not in losses]
                batch = self._filled(block, index, picks, task, sift_filler=True)
            outcome.batches.append(batch)

    def _filled(
        self, block: Block, index: Array | None, picks: list[int], task: Task, sift_filler: bool
    ) -> Batch:
        rows, index = block.select(picks), None if index is None else index[picks]
        if task.filler is None or len(rows) == self.batch_size:
            batch = self._decoded(rows, task, picks)
            batch._index = index
            return batch
        filler, damaged = self.load(task.filler)
        if damaged and not self.skips:
            raise damaged[0][1].error
        numbers = self._numbers(task.filler, filler, None if task.first is None else 0)
        spare = None
        if numbers is not None:
            spare = np.delete(np.asarray(numbers, np.int64), [row for row, _ in damaged])
        filler = without(filler, dict(damaged))
        lent = list(range(len(filler)))  # The rows whose seeds it borrows.
        if sift_filler:  # Its losses are reported in their own batches.
            lost = self._malformed(filler, task, lent)
            filler, lent = without(filler, lost), [row for row in lent if row not in lost]
        spare = None if spare is None else spare[lent]
        if not filler:
            filler, lent, spare = rows, picks, index
        pad = self.batch_size - len(rows) if filler else 0
        repeats = list(itertools.islice(itertools.cycle(range(len(filler))), pad))
        picks = picks + [lent[row] for row in repeats]
        batch = self._decoded(self.source.join([rows, filler.select(repeats)]), task, picks)
        batch.pad = pad
        if index is not None and spare is not None:
            batch.index = np.concatenate([index, spare[repeats]])
        return batch

    def _malformed(self, rows: Block, task: Task, picks: list[int]) -> dict[int, Damage]:
        """Each row keeps its seed, since a crop may or may not reach an image's damage."""

        def decode(part: Block, first: int) -> None:
            self._decode(part, task, picks[first : first + len(part)])

        step = _COSTLY_ROWS_AT_ONCE if self.decoder.is_costly else None
        return dict(malformed_rows(rows, decode, self.source, step))

    def _decoded(self, rows: Block, task: Task, picks: list[int]) -> Batch:
        try:
            return self._decode(rows, task, picks)
        except ParseError as error:
            self.source.place(error, rows)
            raise

    def _decode(self, rows: Block, task: Task, picks: list[int]) -> Batch:
        """`picks` has for each of `rows` the row of the task whose seed it takes."""

        def seeds() -> Array:
            assert task.seeds is not None
            return np.resize(task.seeds(), max(picks, default=0) + 1)[picks]

        return self.decoder.decode(rows, [len(rows)], task.seeds and seeds)[0]
