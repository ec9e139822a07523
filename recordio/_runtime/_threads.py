"""Runs tasks on threads, and gives their results in order."""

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
from recordio.errors import WorkerError

Task = TypeVar("Task")
Result = TypeVar("Result")

# A thread that is still inside a user's function after this long is left to finish by itself.
_PATIENCE_SECONDS = 1.0

_running: weakref.WeakSet[OrderedThreads[Any, Any]] = weakref.WeakSet()


def ordered_map(
    function: Callable[[Task], Result], items: Iterable[Task], threads: int, window: int = 0
) -> Generator[Result, None, None]:
    """Give `function` of each item, in order, working at most `window` items ahead.

    With one thread, that is the caller's. Closing the generator ends the threads.
    """
    if threads <= 1:
        for item in items:
            yield function(item)
        return
    results = OrderedThreads(iter(items), [function] * threads, window or 4 * threads)
    with contextlib.closing(results):
        for result in results:
            check_cancelled()
            yield result


class OrderedThreads(Generic[Task, Result]):
    """One thread for each runner. The owner must call `close`.

    The threads take turns to advance `tasks`, and each runs the task that it made, so that bytes
    which it has just read are still in its core's cache. At most `window` tasks are ahead of the
    caller. An exception from `tasks` or a runner is raised in its place in the order,
    except that the loss of a worker does not wait for earlier tasks.
    """

    def __init__(
        self, tasks: Iterator[Task], runners: Sequence[Callable[[Task], Result]], window: int
    ) -> None:
        self._tasks = tasks
        self._turn = threading.Lock()
        self._stop = threading.Event()
        self._ended = False
        self._pid = os.getpid()
        # A slot is both the permission to make a task and the place for its result.
        self._open_slots: queue.SimpleQueue[queue.SimpleQueue[Any] | None] = queue.SimpleQueue()
        self._slots: collections.deque[queue.SimpleQueue[Any]] = collections.deque()
        for _ in range(window):
            self._offer(queue.SimpleQueue())
        self._threads: list[threading.Thread] = []
        _running.add(self)
        try:
            for runner in runners:
                thread = threading.Thread(
                    target=self._work, args=(runner,), name="recordio-worker", daemon=True
                )
                thread.start()
                self._threads.append(thread)
        except BaseException:
            self.close()
            raise

    def _offer(self, slot: queue.SimpleQueue[Any]) -> None:
        self._slots.append(slot)
        self._open_slots.put(slot)

    def _work(self, runner: Callable[[Task], Result]) -> None:
        cancel_on(self._stop)
        while self._run_one(runner):
            pass

    def _run_one(self, runner: Callable[[Task], Result]) -> bool:
        with self._turn:
            slot = None if self._ended else self._open_slots.get()
            if slot is None or self._stop.is_set():
                self._ended = True
                return False
            try:
                task = next(self._tasks)
            except BaseException as error:
                self._ended = True
                if not self._stop.is_set():  # Its traceback would keep the open inputs alive.
                    slot.put((None, error))
                return False
        try:
            slot.put((runner(task), None))
        except StopIteration as error:  # It must not pass for the end of the tasks.
            slot.put((None, _disguised(error)))
        except WorkerError as error:
            for waiting in list(self._slots):
                waiting.put((None, error))
        except BaseException as error:
            slot.put((None, error))
        return True

    def __iter__(self) -> Iterator[Result]:
        return self

    def __next__(self) -> Result:
        if self._pid != os.getpid():
            raise RuntimeError("this pass was started before a fork; start a new one with iter()")
        if self._stop.is_set():
            raise StopIteration
        slot = self._slots[0]
        result: Result
        result, error = slot.get()
        if self._stop.is_set():
            raise StopIteration
        if error is not None:
            try:
                raise error
            finally:
                del error  # Its traceback holds this frame.
        self._slots.popleft()
        self._offer(queue.SimpleQueue())
        return result

    def stop(self) -> None:
        """Tell the threads to end, without waiting for them."""
        if self._pid == os.getpid():
            self._stop.set()
            self._open_slots.put(None)
            for slot in list(self._slots):  # Wakes a caller that waits on another thread.
                slot.put((None, None))

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        self.stop()
        _running.discard(self)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))
        self._tasks = iter(())


def _disguised(error: StopIteration) -> RuntimeError:
    replacement = RuntimeError("a worker raised StopIteration")
    replacement.__cause__ = error
    return replacement


@atexit.register
def _close_all() -> None:
    for threads in list(_running):
        threads.close()
