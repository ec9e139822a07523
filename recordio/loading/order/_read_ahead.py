"""Lets a loader's threads read and inflate several parts at once. The order stays as it is."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from recordio._runtime._chores import Chores, current_chores, task_bytes
from recordio.containers._scan import Item
from recordio.storage._damage import Damage

ItemT = TypeVar("ItemT", bound=Item)

_MOST_PARTS_AHEAD = 8
_RECORD_COST = 64


def read_ahead(parts: Iterable[Iterator[ItemT]], room: int) -> Iterator[Iterator[ItemT]]:
    """Give the same streams. Idle threads read up to `room` bytes of each of the next few."""
    if (chores := current_chores()) is None:
        yield from parts
        return
    lanes = (_Lane(part, room, chores) for part in parts)
    waiting = collections.deque(itertools.islice(lanes, min(chores.threads, _MOST_PARTS_AHEAD)))
    try:
        while waiting:
            waiting.extend(itertools.islice(lanes, 1))
            yield waiting.popleft().items(chores)
    finally:
        for lane in waiting:
            chores.offers.remove(lane.chore)


class _Lane(Generic[ItemT]):
    """One stream, which any one thread at a time advances."""

    def __init__(self, stream: Iterator[ItemT], room: int, chores: Chores) -> None:
        self._stream: Iterator[ItemT] | None = stream
        self._room, self._due = room, 0
        self._busy = threading.Lock()
        self._ready: collections.deque[tuple[ItemT, int]] = collections.deque()
        self._error: BaseException | None = None
        self._read = self._taken = 0  # In bytes. Each has one writer, so they need no lock.
        chores.offers.append(self.chore)

    def chore(self, is_idle: bool) -> bool:
        wanted = self._room if is_idle else self._due
        if self._stream is None or self._read - self._taken >= wanted:
            return False
        if not self._busy.acquire(blocking=False):
            return False
        self._advance()
        return True

    def _advance(self) -> None:
        """Read one item, and release the lock."""
        try:
            if self._stream is None or (item := next(self._stream, None)) is None:
                self._stream = None
                return
            size = 1024 if isinstance(item, Damage) else item.nbytes + _RECORD_COST * len(item)
            self._read += size
            self._ready.append((item, size))
        except BaseException as error:  # It is due after what was read before it.
            # Its traceback would hold this object, and with it the open files.
            self._error, self._stream = error.with_traceback(None), None
        finally:
            self._busy.release()

    def items(self, chores: Chores) -> Iterator[ItemT]:
        self._due = min(task_bytes(chores.threads), self._room)
        self._room = 2 * self._due
        try:
            while self._stream is not None or self._ready:
                if self._ready:
                    item, size = self._ready.popleft()
                    self._taken += size
                    yield item
                elif self._busy.acquire(blocking=False):
                    self._advance()
                elif not chores.do_one(is_idle=True):
                    with self._busy:
                        pass
            if self._error is not None:
                raise self._error
        finally:
            chores.offers.remove(self.chore)
            self._error = None  # Its traceback holds this object.
