"""Cuts an epoch into tasks. Nothing here depends on who runs them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.example._dtypes import Array
from recordio.loading._file_source import FileSource
from recordio.loading._formats import Records
from recordio.loading._source import Source
from recordio.loading.order._backlog import Backlog
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._schedule import Schedule, Stretch, schedule_for
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._streams import Streams
from recordio.loading.order._task import Rows, Task
from recordio.storage._damage import Damage

# Enough that handing a task over costs little beside it, and little enough to stay in cache.
TASK_BYTES = 1 << 20
# What a record counts for besides its payload, so that tiny ones do not make huge tasks.
_RECORD_COST = 48
# Some of the rows that are meant to fill a batch may be malformed themselves.
_SPARE_FILLER = 64


@dataclasses.dataclass
class Plan:
    """The steps `start`, `start + stride` and so on, of one rank's epoch.

    Attributes:
        max_steps: The most batches in one task.
        in_process: Whether tasks stay here, so that reading may be left to their runner.
    """

    source: Source
    settings: OrderSettings
    skips: bool
    epoch: int
    start: int
    stride: int
    max_steps: int
    in_process: bool

    @lazy
    def is_counted(self) -> bool:
        """Whether the pass needs the number of records, and so an index."""
        settings = self.settings
        return (
            not isinstance(self.source, FileSource)
            or self.start > 0
            or self.stride > 1
            or settings.world_size > 1
            or (settings.shuffle and settings.shuffle_buffer is None)
            or (settings.last_batch == "roll_over" and self.epoch > 0)
        )

    @property
    def by_position(self) -> bool:
        return self.is_counted and self.source.is_positional and not self.settings.shuffle_buffer

    def tasks(self) -> Iterator[Task]:
        if self.by_position:
            return self._positional_tasks()
        return self._counted_stream_tasks() if self.is_counted else self._uncounted_tasks()

    @lazy
    def _schedule(self) -> Schedule:
        return schedule_for(self.source.count(), self.settings)

    @lazy
    def _streams(self) -> Streams:
        assert isinstance(self.source, FileSource)
        return Streams(self.source, self.settings, self.skips)

    @lazy
    def _least_row_size(self) -> int:
        return self.source.decoded_size()

    def _steps_per_task(self, mean_size: int) -> int:
        row_size = max(mean_size, self._least_row_size) + _RECORD_COST
        batch_bytes = self.settings.batch_size * row_size
        return max(1, min(round(TASK_BYTES / batch_bytes), self.max_steps))

    def _step_groups(self) -> Iterator[range]:
        steps = range(self.start, self._schedule.steps(self.epoch), self.stride)
        size = self._steps_per_task(self.source.mean_size())
        return (steps[at : at + size] for at in range(0, len(steps), size))

    @property
    def _filler_count(self) -> int:
        if self.settings.last_batch != "pad":
            return 0
        return self.settings.batch_size + (_SPARE_FILLER if self.skips else 0)

    def _task(self, steps: range, sizes: list[int], rows: Rows, filler: Rows | None) -> Task:
        may_be_short = self.skips or min(sizes, default=0) < self.settings.batch_size
        return Task(steps, sizes, rows, filler if may_be_short else None)

    def _positional_tasks(self) -> Iterator[Task]:
        schedule, settings = self._schedule, self.settings
        order = functools.lru_cache(2)(
            functools.partial(Permutation, schedule.count, settings.seed)
        )

        def numbers(epoch: int, slots: Array) -> Array:
            return order(epoch)(slots) if settings.shuffle else slots

        filler = None
        if self._filler_count and schedule.count:
            head = Stretch(self.epoch, 0, min(self._filler_count, len(schedule.share(self.epoch))))
            borrowed = np.array([settings.rank % schedule.count])  # A rank may have no record.
            filler = numbers(self.epoch, schedule.slots(head) if head.stop else borrowed)
        for steps in self._step_groups():
            runs = [(steps[0], steps[-1] + 1)] if self.stride == 1 else [(s, s + 1) for s in steps]
            rows = [
                numbers(stretch.epoch, schedule.slots(stretch))
                for run in runs
                for stretch in schedule.stretches(self.epoch, *run)
            ]
            yield self._task(steps, schedule.sizes(self.epoch, steps), np.concatenate(rows), filler)

    def _counted_stream_tasks(self) -> Iterator[Task]:
        schedule = self._schedule
        total = schedule.steps(self.epoch)
        if self.start >= total:
            return
        stretches = schedule.stretches(self.epoch, self.start, total)
        backlog = Backlog(itertools.chain.from_iterable(map(self._stream_stretch, stretches)))
        filler = self._stream_filler(backlog)
        done = self.start
        for steps in self._step_groups():
            rows: list[Records] = []
            sizes = schedule.sizes(self.epoch, steps)
            if self.stride == 1:
                rows = backlog.take(sum(sizes))
            else:
                for step, size in zip(steps, sizes, strict=True):
                    backlog.take(sum(schedule.sizes(self.epoch, range(done, step))))
                    rows += backlog.take(size)
                    done = step + 1
            got = sum(map(len, rows))
            if got < sum(sizes):
                whole = sum(end <= got for end in itertools.accumulate(sizes))
                yield self._task(steps[:whole], sizes[:whole], rows, filler)
                break
            yield self._task(steps, sizes, rows, filler)
        else:
            if self.stride == 1:
                backlog.fill(backlog.count + 1)  # On to the checksum of a compressed stream.
        if backlog.error:
            raise backlog.error

    def _stream_stretch(self, stretch: Stretch) -> Iterator[Records]:
        share = self._schedule.share(stretch.epoch)
        missing = stretch.stop - stretch.start
        for records in self._streams.share(stretch.epoch, share, stretch.start):
            yield records if len(records) <= missing else records.cut(0, missing)
            missing -= len(records)
            if missing <= 0 and stretch.stop < len(share):
                return

    def _stream_filler(self, backlog: Backlog) -> Rows | None:
        if not self._filler_count:
            return None
        share = self._schedule.share(self.epoch)
        if self.start or not share:
            slot = self.settings.rank % self._schedule.count  # A rank may have no record.
            backlog = Backlog(self._streams.share(self.epoch, share or range(slot, slot + 1), 0))
        filler = backlog.peek(self._filler_count)
        if backlog.error and backlog.count < min(self._filler_count, len(share) or 1):
            raise backlog.error
        return filler

    def _uncounted_tasks(self) -> Iterator[Task]:
        """Batches as the records come, so that a plain pass needs no index and a pipe works."""
        size, mode = self.settings.batch_size, self.settings.last_batch
        damage: list[Damage] = []
        on_damage = damage.append if self.skips else _raise
        backlog = Backlog(self._streams.everything(self.epoch, on_damage, self.in_process))
        filler = backlog.peek(self._filler_count) if self._filler_count else None
        # What a pipe has given must not wait for more, which may be slow to come.
        may_wait = not (isinstance(self.source, FileSource) and self.source.has_pipe)
        step, is_last = 0, False
        while not is_last:
            backlog.fill(size)
            while may_wait and not backlog.ended and backlog.count < size * self._group(backlog):
                backlog.read()
            sizes = [size] * min(backlog.count // size, self._group(backlog))
            rest = backlog.count - sum(sizes)
            is_last = backlog.ended and rest < size
            rows = backlog.take(backlog.count if is_last else sum(sizes))
            if is_last and rest and (mode == "keep" or (mode == "pad" and not backlog.error)):
                sizes.append(rest)
            task = self._task(range(step, step + len(sizes)), sizes, rows, filler)
            task.damage, damage[:] = damage[:], []
            task.error = backlog.error if is_last else None
            task.keeps_last_rows = mode == "keep"
            step += len(sizes)
            yield task

    def _group(self, backlog: Backlog) -> int:
        return self._steps_per_task(backlog.mean_size)


def _raise(damage: Damage) -> None:
    raise damage.error
