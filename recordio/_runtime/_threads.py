"""Runs tasks on threads, and gives their results in order.

There is one kind of pool, `Threads`. `ordered_map` draws tasks for it from an iterable, and a
`Pipeline` is handed them one by one.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from recordio._runtime._cancel import cancel_on, check_cancelled
from recordio._runtime._chores import Chores
from recordio.errors import WorkerError

Task = TypeVar("Task")
Result = TypeVar("Result")

# A thread that is still inside a user's function after this long is left to finish by itself.
_PATIENCE_SECONDS = 1.0
# On demand, the threads double whenever a result keeps the caller waiting for this long. Once
# all the calls have taken `_LONG_SECONDS`, any waiting does.
_SLOW_SECONDS, _LONG_SECONDS = 0.001, 0.02
_SHARED_NAME = "recordio-shared"

_running: weakref.WeakSet[Threads[Any, Any]] = weakref.WeakSet()


def ordered_map(
    function: Callable[[Task], Result],
    items: Iterable[Task],
    threads: int,
    window: int = 0,
    on_demand: bool = False,
) -> Generator[Result, None, None]:
    """Give `function` of each item, in order, working at most `window` items ahead.

    With one thread, that is the caller's. Closing the generator ends the threads. `on_demand` is
    for calls that may all be quick, where starting the threads would take longer than the work.
    """
    if threads <= 1:
        for item in items:
            yield function(item)
        return
    with contextlib.closing(Threads([function] * threads)) as pool:
        for result in pool.map(iter(items), window or 4 * threads, on_demand=on_demand):
            check_cancelled()
            yield result


class _Job:
    """A task to be made and run, and then what became of it."""

    __slots__ = ("make", "outcome", "pending")

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make: Any = make
        self.outcome: list[Any] | BaseException = []
        self.pending = threading.Lock()
        self.pending.acquire()

    def ends_within(self, seconds: float) -> bool:
        if has_ended := self.pending.acquire(timeout=seconds):
            self.pending.release()
        return has_ended

    def take(self) -> list[Any]:
        """Wait, and give the result in a list, or an empty list if the threads were stopped."""
        with self.pending:
            outcome, self.outcome = self.outcome, []
        try:
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome
        finally:
            del outcome  # An error's traceback holds this frame.


class Threads(Generic[Task, Result]):
    """One thread for each runner, which `map` starts. The owner must call `close`.

    The threads take turns to make a task, and each runs the one that it made, so that bytes which
    it has just read are still in its core's cache. Before their turn they do its `Chores`.
    """

    def __init__(
        self, runners: Sequence[Callable[[Task], Result]], name: str = "recordio-worker"
    ) -> None:
        self.pid = os.getpid()
        self._runners, self._name = runners, name
        self._turn = threading.Lock()
        self._chores = Chores(len(runners))
        self._stop = threading.Event()
        self._ended = False
        self._waiting: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._unanswered: dict[_Job, bool] = {}
        self._threads: list[threading.Thread] = []
        _running.add(self)

    def _add(self, runner: Callable[[Task], Result]) -> None:
        thread = threading.Thread(target=self._work, args=(runner,), name=self._name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def grow(self, runner: Callable[[Task], Result], most: int) -> bool:
        """Add a thread if all are busy and they are fewer than `most`. Tell whether any runs."""
        if len(self._threads) < min(len(self._unanswered) + 1, most):
            with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
                self._add(runner)
        return bool(self._threads)

    def start(self, make: Callable[[], Task]) -> _Job:
        job = _Job(make)
        self._unanswered[job] = True
        self._waiting.put(job)
        if self._stop.is_set():
            self._answer(job, [])
        return job

    def _answer(self, job: _Job, outcome: list[Result] | BaseException) -> None:
        if self._unanswered.pop(job, False):  # Only the first answer counts.
            job.make, job.outcome = None, outcome
            job.pending.release()

    def _work(self, runner: Callable[[Task], Result]) -> None:
        cancel_on(self._stop)
        while self._run_one(runner):
            pass

    def _run_one(self, runner: Callable[[Task], Result]) -> bool:
        while self._chores.offers and not self._ended and self._chores.do_one(is_idle=False):
            pass
        self._chores.acquire(self._turn)
        try:
            job = None if self._ended else self._waiting.get()
            if job is None or job not in self._unanswered:
                self._ended = True
                return False
            try:
                task = self._chores.lend_to(job.make)
            except BaseException as error:
                self._ended = True
                self._answer(job, error)
                return False
        finally:
            self._turn.release()
        try:
            self._answer(job, [runner(task)])
        except StopIteration as error:  # It must not pass for the end of the tasks.
            self._answer(job, _disguised(error))
        except WorkerError as error:
            for other in list(self._unanswered):
                self._answer(other, error)
        except BaseException as error:
            self._answer(job, error)
        return True

    def map(
        self,
        tasks: Iterator[Task],
        window: int,
        room: Callable[[], int] | None = None,
        on_demand: bool = False,
    ) -> Generator[Result, None, None]:
        """Give the results, while the threads work at most `window` tasks ahead.

        `room` narrows the window as it goes, to no less than 1.

        An exception from `tasks` or a runner is raised in its place in the order, except that the
        loss of a worker does not wait for earlier tasks.
        """
        jobs: collections.deque[_Job] = collections.deque()

        def top_up() -> None:
            most = window if room is None else min(window, room())
            while len(jobs) < most:
                jobs.append(self.start(tasks.__next__))

        def staff(count: int) -> None:
            for runner in self._runners[len(self._threads) : count]:
                self._add(runner)

        top_up()
        full, long_at = len(self._runners), time.monotonic() + _LONG_SECONDS
        try:
            staff(1 if on_demand else full)  # Only now, so that none has to be woken.
            while self.pid == os.getpid():
                while len(self._threads) < full:
                    if jobs[0].ends_within(_SLOW_SECONDS if time.monotonic() < long_at else 0):
                        break
                    staff(2 * len(self._threads))
                result = jobs.popleft().take()
                if self._stop.is_set():
                    return
                if room is None:
                    jobs.append(self.start(tasks.__next__))
                else:
                    top_up()
                yield result.pop()
            raise RuntimeError("this pass was started before a fork; start a new one with iter()")
        except StopIteration:
            return
        finally:
            # A traceback would keep the open inputs alive.
            for job in jobs:
                job.outcome = []
            tasks = iter(())

    def stop(self) -> None:
        """Tell the threads to end, without waiting for them."""
        if self.pid == os.getpid():
            self._stop.set()
            self._waiting.put(None)
            for job in list(self._unanswered):  # Wakes a caller that waits on another thread.
                self._answer(job, [])

    def close(self) -> None:
        if self.pid != os.getpid():
            return
        self.stop()
        _running.discard(self)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


class _Lease:
    """Keeps the threads that all pipelines share. The last to drop it ends them.

    It needs no lock, so the collector may end a pipeline at any point.
    """

    def __init__(self) -> None:
        self.threads: Threads[Callable[[], Any], Any] = Threads([], _SHARED_NAME)
        weakref.finalize(self, self.threads.close)


_leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()  # By process.


class Pipeline(Generic[Result]):
    """Runs calls that the owner makes on its own thread, and gives their results in order.

    Thousands can be open, since they share their threads. Where those cannot serve, the owner
    runs a call itself, so a call must be harmless to repeat.
    """

    def __init__(self, threads: int) -> None:
        self._most = threads
        self._lease: _Lease | None = None
        self._calls: collections.deque[tuple[Callable[[], Result], _Job | None]]
        self._calls = collections.deque()

    def __len__(self) -> int:
        return len(self._calls)

    def _has_threads(self) -> bool:
        """Not after a fork, at exit, or where the collector has interrupted one of them."""
        if not threading.main_thread().is_alive():
            return False
        if self._lease is None:
            self._lease = _leases.get(os.getpid()) or _leases.setdefault(os.getpid(), _Lease())
        is_own = self._lease.threads.pid == os.getpid()
        return is_own and threading.current_thread().name != _SHARED_NAME

    def put(self, call: Callable[[], Result], in_parallel: bool = True) -> None:
        job = None
        if in_parallel and self._most > 1 and self._has_threads() and self._lease:
            threads = self._lease.threads
            job = threads.start(lambda: call) if threads.grow(_call, self._most) else None
        self._calls.append((call, job))

    def results(self, leave: int = 0, early: bool = False) -> Iterator[Result]:
        """Give all but the last `leave`. With `early`, also those of them that are ready."""
        while len(self._calls) > (0 if early else leave):
            call, job = self._calls[0]
            is_ready = job is not None and not job.pending.locked()
            if job is None or not (is_ready or self._has_threads()):
                yield call()
            elif is_ready or len(self._calls) > leave:
                yield (job.take() or [call()]).pop()
            else:
                return
            self._calls.popleft()

    def close(self) -> None:
        """Drop the results, once no thread reads the calls' arguments any more."""
        while self._calls:
            if (job := self._calls.pop()[1]) and self._has_threads():
                with job.pending:
                    job.outcome = []
        self._lease = None


def _call(call: Callable[[], Result]) -> Result:
    return call()


def _disguised(error: StopIteration) -> RuntimeError:
    replacement = RuntimeError("a worker raised StopIteration")
    replacement.__cause__ = error
    return replacement


@atexit.register
def _close_all() -> None:
    for threads in list(_running):
        threads.close()
