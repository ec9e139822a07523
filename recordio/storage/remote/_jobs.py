"""Runs requests side by side, for callers that are ordinary threads.

A request is a coroutine. An asynchronous backend's runs on fsspec's event loop, where it can be
cancelled at any moment. A blocking backend's never suspends, and gets a thread for its duration.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, Generic, TypeAlias, TypeVar

from recordio._runtime._cancel import cancel_on, check_cancelled

Result = TypeVar("Result")
Request: TypeAlias = Callable[[], Coroutine[Any, Any, Result]]

POLL_SECONDS = 0.05
IN_FLIGHT = 32
_PATIENCE_SECONDS = 0.5


class Job(Generic[Result]):
    """A request that is under way. It ends with `result` or with `cancel`."""

    def __init__(self, request: Request[Result], loop: asyncio.AbstractEventLoop | None) -> None:
        self.pid = os.getpid()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._future: concurrent.futures.Future[Result]
        if loop is not None:
            self._future = asyncio.run_coroutine_threadsafe(_awaited(request), loop)
        else:
            self._future = concurrent.futures.Future()
            self._thread = threading.Thread(
                target=self._run, args=(request,), name="recordio-request", daemon=True
            )
            self._thread.start()

    def _run(self, request: Request[Result]) -> None:
        cancel_on(self._stop)
        try:
            request().send(None)
            raise RuntimeError("a blocking request was suspended")
        except StopIteration as done:
            self._future.set_result(done.value)
        except BaseException as error:
            self._future.set_exception(error)

    def is_promising(self) -> bool:
        """Whether it is this process's, and has not failed so far."""
        if self.pid != os.getpid() or self._future.cancelled():
            return False
        return not self._future.done() or self._future.exception() is None

    def result(self) -> Result:
        try:
            check_cancelled()
            while not concurrent.futures.wait([self._future], POLL_SECONDS).done:
                check_cancelled()
        finally:
            cancel([self])
        return self._future.result()


async def _awaited(request: Request[Result]) -> Result:
    """Make the request's coroutine only once it will run, so none is left unawaited."""
    return await request()


def cancel(jobs: Iterable[Job[Any]]) -> None:
    """End the jobs. A thread that is stuck inside a backend is left to finish by itself."""
    own = [job for job in jobs if job.pid == os.getpid()]
    for job in own:
        job._stop.set()
        if job._thread is None:
            job._future.cancel()
    for job in own:
        if job._thread is not None and job._thread is not threading.current_thread():
            job._thread.join(_PATIENCE_SECONDS)
            if job._thread.is_alive():
                break


def in_order(
    jobs: Iterable[Job[Result]], window: Callable[[], int] = lambda: IN_FLIGHT
) -> Generator[Result, None, None]:
    """Give the results of `jobs`, a lazy iterable, with at most `window()` of them under way."""
    unstarted = iter(jobs)
    started: collections.deque[Job[Result]] = collections.deque()
    try:
        while True:
            while len(started) < window() and (job := next(unstarted, None)):
                started.append(job)
            if not started:
                return
            if started[0].pid != os.getpid():
                raise RuntimeError("this pass was started before a fork; start a new one")
            yield started.popleft().result()
    finally:
        cancel(started)
