"""Work that a pool's threads take off the one whose turn it is to make a task.

Making a task is serial. A stream that is read for it can offer its reading as a chore.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
Chore = Callable[[bool], bool]
"""Does one small piece of work if any is due, and tells whether it did. It never raises or waits
for another thread. It is told whether the caller is idle, and may then work further ahead."""

_local = threading.local()


def task_bytes(threads: int) -> int:
    """1 MiB stays in a core's cache. But each task has a serial cost, which more threads must
    spread over more work."""
    return min(max(threads // 2, 1), 8) << 20


class Chores:
    """What is on offer to the `threads` of one pool. Earlier offers come first."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.offers: list[Chore] = []

    def do_one(self, is_idle: bool) -> bool:
        for chore in self.offers.copy():  # noqa: SIM110
            if chore(is_idle):
                return True
        return False

    def lend_to(self, call: Callable[[], Result]) -> Result:
        _local.chores = self if self.threads > 1 else None
        try:
            return call()
        finally:
            _local.chores = None

    def acquire(self, lock: threading.Lock) -> None:
        """Work while another thread has the lock, and only wait when there is nothing to do."""
        while self.offers:
            if lock.acquire(blocking=False):
                return
            if not self.do_one(is_idle=True):
                break
        lock.acquire()


def current_chores() -> Chores | None:
    """Where to offer work, if the caller is making a task and other threads could help."""
    return getattr(_local, "chores", None)
