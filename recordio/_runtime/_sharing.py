"""What differs on free-threaded Python."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from typing import Any, TypeVar, cast

IteratorT = TypeVar("IteratorT", bound=Iterator[Any])

FREE_THREADED = "t" in sys.abiflags


def has_gil() -> bool:
    """Whether threads take turns to run Python. An import can turn the GIL on at any time."""
    return not hasattr(sys, "_is_gil_enabled") or bool(sys._is_gil_enabled())


def shareable(iterator: IteratorT) -> IteratorT:
    """For what a user's threads may reach. Without the GIL, two in one generator crash Python."""
    return cast(IteratorT, _InTurns(iterator)) if FREE_THREADED else iterator


class _InTurns:
    def __init__(self, iterator: Any) -> None:
        self._iterator = iterator
        self._turn = threading.RLock()

    def __iter__(self) -> _InTurns:
        return self

    def __next__(self) -> Any:
        with self._turn:
            return next(self._iterator)

    def close(self) -> None:
        """It does not wait, since the other thread may be waiting for a pipe."""
        if not self._turn.acquire(blocking=False):
            raise ValueError("generator already executing")
        try:
            if hasattr(self._iterator, "close"):
                self._iterator.close()
        finally:
            self._turn.release()
