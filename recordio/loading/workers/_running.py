"""Runs an epoch's tasks on the caller's thread, on threads, or on processes."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, NamedTuple

from recordio._runtime._arguments import checked_int
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import Threads
from recordio.example._decoding import FEW_THREADS
from recordio.example._dtypes import Array
from recordio.loading.order._planning import Plan
from recordio.loading.order._position import Position
from recordio.loading.workers._worker import Worker
from recordio.sources._task import Outcome, Task

if TYPE_CHECKING:
    from recordio.loading.workers._processes import Crew

# Threads past the first few are added only while the batches that they hold stay within this.
_MOST_BYTES_AHEAD = 1 << 31
# More tiny batches than this would leave the cache before the loop gets them.
_MAX_STEPS_PER_TASK = 128
_MAX_TASKS_AHEAD = 1 << 14


class Resources(NamedTuple):
    """The arguments of a loader that decide its speed and never its results, and where it runs.

    Attributes:
        cores: This loader's share of the machine, where others run beside it.
        in_worker: Whether this is a framework's worker process, which takes the place of ours.
        buffer_bytes: The most that a shuffle buffer may take, if the user did not choose its size.
    """

    threads: int | None
    prefetch: int | None
    processes: int
    cores: int | None = None
    in_worker: bool = False
    buffer_bytes: int | None = None

    def checked(self) -> Resources:
        return Resources(
            None if self.threads is None else checked_int(self.threads, "threads", 0, 1024),
            None if self.prefetch is None else checked_int(self.prefetch, "prefetch", 0),
            checked_int(self.processes, "processes", 0, 1024),
        )


class Runner:
    """Gives the outcomes of one pass after another. Between them it keeps only its processes."""

    def __init__(self, worker: Worker, resources: Resources, keeps_processes: bool = False) -> None:
        self.worker = worker
        self.lengths: Array | None = None  # For `bucket`. Workers do not need them.
        self._resources = resources
        self._keeps_processes = keeps_processes
        self._threads: Threads[Task, Outcome] | None = None
        self._crew: Crew | None = None
        self._crew_data: object = None

    def outcomes(self, start: Position, stride: int) -> Generator[Outcome, None, None]:
        """Nothing starts before the first `next`, and closing the generator stops everything."""
        worker, feed, epoch = self.worker, self.worker.feed, start.epoch
        threads, processes, owns_process = self._staff()
        width = processes or threads
        max_steps, window = self._dimensions(width)
        plan = Plan(
            *(feed, worker.settings, worker.skips, epoch, start.step, stride, max_steps),
            in_process=not processes,
            threads=0 if processes else threads,
            buffer_bytes=self._resources.buffer_bytes,
            origin=start.origin,
            anchor=start.anchor,
            lengths=self.lengths,
        )
        if plan.is_counted:
            yield Outcome([], feed.source.known_damage())
        feed.prepare(plan.by_position)
        room = self._room(plan, width)
        if plan.by_position and worker.settings.shuffle:
            if worker.settings.world_size == 1:
                feed.source.expect_all()
            if feed.source.is_remote:  # The first batch comes sooner if it is fetched alone.
                plan.starts_with_one = True
                room = itertools.chain([1], iter(room or (lambda: window), None)).__next__
        try:
            runners = [functools.partial(worker.run, epoch, owns_process=owns_process)] * max(
                width, 1
            )
            if processes:
                crew = self._current_crew((feed, plan.by_position and feed.source.count()))
                runners = [functools.partial(member.run, epoch) for member in crew.members]
            if window:
                self._threads = Threads(runners)
                outcomes = self._threads.map(plan.tasks(), window, room)
                with contextlib.closing(outcomes):
                    yield from outcomes
            else:
                for task in plan.tasks():
                    yield runners[0](task)
            if plan.is_counted:  # A whole part's stream does it for itself.
                feed.source.confirm()
        except BaseException:
            self.close()
            raise
        self.close(keep_processes=self._keeps_processes)

    def _staff(self) -> tuple[int, int, bool]:
        """The threads, the processes, and whether tasks have this process to themselves."""
        threads, _, processes, cores, in_worker, _ = self._resources
        is_safe = self.worker.feed.thread_safe
        is_users_code = self.worker.transform is not None or not is_safe
        if in_worker and (processes or threads == 0 or (threads is None and is_users_code)):
            return 0, 0, True
        if threads is None:
            threads = self._default_threads(cores or usable_cores()) if is_safe else 1
        return threads, processes, False

    def _default_threads(self, cores: int) -> int:
        feed = self.worker.feed
        if cores <= FEW_THREADS:
            return cores
        useful = feed.useful_threads_with_python if self.worker.transform else feed.useful_threads
        if useful <= FEW_THREADS:
            return useful
        fitting = _MOST_BYTES_AHEAD // (2 * self.worker.settings.batch_size * feed.row_bytes + 1)
        return min(cores, useful, max(fitting, FEW_THREADS))

    def _room(self, plan: Plan, width: int) -> Callable[[], int] | None:
        """The most tasks ahead. The default threads are chosen before the records are seen."""
        threads, prefetch, processes, *_ = self._resources
        if width <= FEW_THREADS or processes or (threads, prefetch) != (None, None):
            return None
        return lambda: max(
            2 * FEW_THREADS, _MOST_BYTES_AHEAD // (plan.batch_bytes or _MOST_BYTES_AHEAD)
        )

    def _dimensions(self, width: int) -> tuple[int, int]:
        """For that many workers, the most batches in a task and the most tasks ahead."""
        feed, prefetch = self.worker.feed, self._resources.prefetch
        max_steps = 1 if self.worker.transform or feed.runs_python else _MAX_STEPS_PER_TASK
        if prefetch is None:
            return max_steps, 2 * width
        if not prefetch or not width:
            return 1, 0
        max_steps = max(1, min(max_steps, prefetch // (2 * width)))
        return max_steps, max(width, min(prefetch // max_steps, _MAX_TASKS_AHEAD))

    def _current_crew(self, data: object) -> Crew:
        from recordio.loading.workers._processes import Crew

        if self._crew is None or data != self._crew_data:
            self.close()
            self._crew, self._crew_data = Crew(self.worker, self._resources.processes), data
        return self._crew

    def close(self, keep_processes: bool = False) -> None:
        """Processes go first, since threads may be waiting for them."""
        threads, self._threads = self._threads, None
        if threads is not None:
            threads.stop()
        if not keep_processes and (crew := self._crew) is not None:
            self._crew = None
            crew.close()
        if threads is not None:
            threads.close()
