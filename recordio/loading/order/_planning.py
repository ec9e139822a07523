"""Cuts an epoch into tasks. Nothing here depends on who runs them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordio._runtime._chores import task_bytes
from recordio._runtime._lazy import lazy
from recordio.containers._scan import Records, raise_damage
from recordio.example._dtypes import Array
from recordio.loading.order._backlog import Backlog
from recordio.loading.order._permutation import Permutation
from recordio.loading.order._position import Anchor
from recordio.loading.order._schedule import Schedule, Stretch, schedule_for
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._steps import Origin, Steps
from recordio.loading.order._streams import Streams
from recordio.sources._feed import Feed
from recordio.sources._source import RecordSource, Source
from recordio.sources._task import Rows, Task
from recordio.storage._damage import Damage

# What a record counts for besides its payload, so that tiny ones do not make huge tasks.
_RECORD_COST = 48
# Short integers widen to eight times their size, and take little time for each byte of that.
_WIDENED_BYTES = 6 << 20
# Some of the rows that are meant to fill a batch may be malformed themselves.
_SPARE_FILLER = 64


def streams(source: Source, settings: OrderSettings) -> bool:
    """Whether each rank must stream its own range. A mix gives any row, whatever its sources."""
    return not source.is_mix and bool(settings.shuffle_buffer or not source.is_positional)


@dataclasses.dataclass
class Plan:
    """The steps `start`, `start + stride` and so on, of one rank's epoch.

    Attributes:
        max_steps: The most batches in one task.
        in_process: Whether tasks stay here, so that reading may be left to their runner.
        buffer_bytes: The most that the shuffle buffer may take.
        lengths: Those of the rows, by which `bucket` sorts.
        starts_with_one: Whether the first task is a single batch.
        batch_bytes: About what a batch or its records take, once a task was made.
    """

    feed: Feed
    settings: OrderSettings
    skips: bool
    epoch: int
    start: int
    stride: int
    max_steps: int
    in_process: bool
    threads: int = 0
    buffer_bytes: int | None = None
    origin: Origin | None = None
    anchor: Anchor | None = None
    lengths: Array | None = None
    batch_bytes: int = 0
    starts_with_one: bool = False
    _made: int = 0

    @lazy
    def is_counted(self) -> bool:
        """Whether the pass needs the number of records, and so an index."""
        settings = self.settings
        return (
            not self.feed.source.parts
            or self.feed.source.needs_count
            or self.start > 0
            or self.origin is not None
            or settings.bucket is not None
            or self.stride > 1
            or settings.world_size > 1
            or (settings.shuffle and settings.shuffle_buffer is None)
            or (settings.last_batch == "roll_over" and self.epoch > 0)
        )

    @property
    def by_position(self) -> bool:
        return self.is_counted and not streams(self.feed.source, self.settings)

    def tasks(self) -> Iterator[Task]:
        return self._tasks_by_number() if self.by_position else self._streamed_tasks()

    @lazy
    def _schedule(self) -> Schedule:
        return schedule_for(self.feed.source.count(), self.settings)

    @lazy
    def _streams(self) -> Streams:
        assert isinstance(self.feed.source, RecordSource)
        return Streams(self.feed.source, self.settings, self.skips, self.buffer_bytes)

    @lazy
    def _least_bytes(self) -> int:
        return task_bytes(1) * self.feed.task_factor

    def _steps_per_task(self, mean_size: int) -> int:
        size = self._least_bytes
        if self.threads > 2:  # The first tasks are small, so that a short epoch has enough.
            threads = min(self.threads, 2 << min(self._made // self.threads, 8))
            size = max(size, task_bytes(threads))
        row_size = max(mean_size, self.feed.row_bytes) + _RECORD_COST
        self.batch_bytes = self.settings.batch_size * row_size
        if row_size <= 8 * mean_size:
            size = max(size, min(size * row_size // (mean_size + _RECORD_COST), _WIDENED_BYTES))
        steps = round(size / (self.settings.batch_size * row_size)) or 1
        if self.starts_with_one and not self._made:
            return 1
        return steps if steps < self.max_steps else self.max_steps

    @property
    def _filler_count(self) -> int:
        if self.settings.last_batch != "pad":
            return 0
        return self.settings.batch_size + (_SPARE_FILLER if self.skips else 0)

    def _task(
        self,
        steps: range,
        sizes: list[int],
        rows: Rows,
        filler: Rows | None,
        seeds: Callable[[], Array],
    ) -> Task:
        if filler is not None and not self.skips and set(sizes) == {self.settings.batch_size}:
            filler = None
        self._made += 1
        return Task(steps, sizes, rows, filler, seeds)

    def _order(self) -> Callable[[Array], Any]:
        """From the epoch's places to their rows. Those are numbers, or for a mix `Drawn`."""
        feed: Any = self.feed
        settings, count = self.settings, feed.source.count()
        if feed.source.is_mix:
            from recordio.loading.order._blend import Blend

            return Blend(feed, settings, self.epoch, self.anchor, self.skips, self.buffer_bytes)
        order = functools.lru_cache(2)(functools.partial(Permutation, count, settings.seed))

        def numbers(epoch: int, slots: Array) -> Array:
            return order(epoch)(slots) if settings.shuffle else slots

        return functools.partial(_by_epoch, numbers, self.epoch, count)

    def _tasks_by_number(self) -> Iterator[Task]:
        settings, count = self.settings, self.feed.source.count()
        dealt, rows_at = Steps(count, settings, self.epoch, self.origin), self._order()
        buckets = None
        if (lengths := self.lengths) is not None:
            from recordio.loading.order._buckets import Buckets

            def lengths_at(places: Array) -> Array:
                rows = rows_at(places)
                return np.asarray(lengths[getattr(rows, "numbers", rows)])

            buckets = Buckets(dealt, lengths_at, settings.seed, self.epoch * count)
        filler = None
        if self._filler_count and count:
            schedule = self._schedule
            head = Stretch(self.epoch, 0, min(self._filler_count, len(schedule.share(self.epoch))))
            borrowed = np.array([settings.rank % count])  # A rank may have no record.
            filler = self._order()(schedule.slots(head) if head.stop else borrowed)
        due = range(self.start, dealt.stop, self.stride)
        mean_size = self.feed.source.mean_size()
        draw = functools.partial(_row_seeds, settings.seed)
        while steps := due[: self._steps_per_task(mean_size)]:
            due = due[len(steps) :]
            runs = [(steps[0], steps[-1] + 1)] if self.stride == 1 else [(s, s + 1) for s in steps]
            places = np.concatenate([dealt.places(*run) for run in runs])
            places = buckets(places) if buckets else places
            seeds = functools.partial(_by_epoch, draw, self.epoch, count, places)
            yield self._task(steps, dealt.sizes(steps), rows_at(places), filler, seeds)

    def _streamed_tasks(self) -> Iterator[Task]:
        """Batches as the records come. Without a count, the stream's end makes the last step."""
        size, mode, is_counted = self.settings.batch_size, self.settings.last_batch, self.is_counted
        total = self._schedule.steps(self.epoch) if is_counted else 2**62
        due = range(self.start, total, stride := self.stride)
        if not due:
            return
        damage: list[Damage] = []
        if is_counted:
            stretches = self._schedule.stretches(self.epoch, self.start, total)
            stream: Iterator[Records] = itertools.chain.from_iterable(
                map(self._stream_stretch, stretches)
            )
        else:
            on_damage = damage.append if self.skips else raise_damage
            stream = self._streams.everything(self.epoch, on_damage, self.in_process)
        backlog = Backlog(stream)
        filler = self._stream_filler(backlog)
        while due:
            steps = due[: self._steps_at_hand(backlog)]
            due = due[len(steps) :]
            sizes = self._schedule.sizes(self.epoch, steps) if is_counted else [size] * len(steps)
            rows = backlog.take(sum(sizes)) if stride == 1 else self._taken(backlog, steps, sizes)
            if backlog.ended and (got := sum(map(len, rows))) < sum(sizes):
                due = due[:0]
                sizes = sizes[: sum(end <= got for end in itertools.accumulate(sizes))]
                is_kept = mode == "keep" or (mode == "pad" and not backlog.error)
                if got > sum(sizes) and is_kept and not is_counted:
                    sizes.append(got - sum(sizes))
            elif not due and stride == 1:
                backlog.fill(backlog.count + 1)  # On to the checksum of a compressed stream.
            steps = steps[: len(sizes)]
            seeds = functools.partial(_stream_seeds, self.settings, self.epoch, steps, sizes)
            task = self._task(steps, sizes, rows, filler, seeds)
            if damage:
                task.damage, damage[:] = damage[:], []
            task.error = None if due else backlog.error
            task.first = None if is_counted or self.settings.shuffle else steps.start * size
            task.keeps_last_rows = mode == "keep" and not is_counted
            yield task

    def _steps_at_hand(self, backlog: Backlog) -> int:
        """Read enough for a task. What a live source has given does not wait for more."""
        size = self.settings.batch_size
        backlog.fill(size)
        while True:
            most = self._steps_per_task(backlog.mean_size)
            if backlog.count >= size * most:
                return most
            if backlog.ended or self.feed.source.is_live:
                return max(backlog.count // size + backlog.ended, 1)
            backlog.read()

    def _taken(self, backlog: Backlog, steps: range, sizes: list[int]) -> list[Records]:
        """The rows of these steps, past those of the other workers' steps between them."""
        rows = []
        for step, size in zip(steps, sizes, strict=True):
            others = range(max(step - self.stride + 1, self.start), step)
            backlog.take(sum(self._schedule.sizes(self.epoch, others)))
            rows += backlog.take(size)
        return rows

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
        if not self.is_counted:
            return backlog.peek(self._filler_count)
        share = self._schedule.share(self.epoch)
        if self.start or not share:
            slot = self.settings.rank % self._schedule.count  # A rank may have no record.
            backlog = Backlog(self._streams.share(self.epoch, share or range(slot, slot + 1), 0))
        filler = backlog.peek(self._filler_count)
        if backlog.error and backlog.count < min(self._filler_count, len(share) or 1):
            raise backlog.error
        return filler


def _by_epoch(
    function: Callable[[int, Array], Array], epoch: int, count: int, places: Array
) -> Array:
    """Apply a function of an epoch and its slots to places, which may lie in earlier epochs."""
    if not len(places) or places.min() >= 0:
        return function(epoch, places)
    shifts, slots = np.divmod(places, count)
    order = np.argsort(shifts, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(shifts[order])) + 1)
    results = np.concatenate([function(epoch + int(shifts[at[0]]), slots[at]) for at in groups])
    return results[np.argsort(order)]


def _stream_seeds(settings: OrderSettings, epoch: int, steps: range, sizes: list[int]) -> Array:
    firsts = [(step * settings.world_size + settings.rank) * settings.batch_size for step in steps]
    slots = [np.arange(at, at + size) for at, size in zip(firsts, sizes, strict=True)]
    return _row_seeds(settings.seed, epoch, np.concatenate([np.empty(0, np.int64), *slots]))


def _row_seeds(seed: int, epoch: int, slots: Array) -> Array:
    """From the seed, the epoch and each row's slot, so that resuming on any ranks keeps them."""
    (key,) = np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)
    seeds: Array = slots.astype(np.uint64) + key
    for _ in range(3):
        seeds = (seeds ^ (seeds >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return seeds
