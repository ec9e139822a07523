"""What a data set and its copies in `DataLoader` workers must agree on.

A `DataLoader` never tells the parent's data set that an epoch begins, and a persistent worker never
sees the parent's object again. So the position lives in a nameless file that they all have open.
The system frees the file and its lock whenever a process dies.
"""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import os
import pickle
import struct
import weakref
from collections.abc import Hashable, Iterator
from multiprocessing import reduction
from typing import Any

from recordio._runtime._descriptors import nameless_file, write_at
from recordio.errors import Skipped
from recordio.loading.order._position import Position

_SIZE = struct.Struct("<Q")


class _SharedFile:
    """Holds pickled values. It passes to a child by a fork, or while the child is spawned."""

    def __init__(self, inherited: Any = None) -> None:
        self._fd: int = nameless_file() if inherited is None else inherited.detach()
        os.set_inheritable(self._fd, False)
        weakref.finalize(self, os.close, self._fd).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedFile, (reduction.DupFd(self._fd),)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        fcntl.lockf(self._fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._fd, fcntl.LOCK_UN)

    def read(self, offset: int) -> tuple[Any, int]:
        """The value at `offset` and its end, or None if no whole value is there."""
        head = os.pread(self._fd, _SIZE.size, offset)
        if len(head) == _SIZE.size:
            (size,) = _SIZE.unpack(head)
            if len(body := os.pread(self._fd, size, offset + _SIZE.size)) == size:
                return pickle.loads(body), offset + _SIZE.size + size
        return None, offset

    def write(self, offset: int, value: Any) -> None:
        body = pickle.dumps(value)
        write_at(self._fd, _SIZE.pack(len(body)) + body, offset)


@dataclasses.dataclass
class Entry:
    """The data set's position.

    Attributes:
        by_workers: Whether workers moved it last, so that its step is unknown.
        edition: How often the parent has set it.
        rounds: For each pass that some workers have yet to join, its start and their number.
    """

    position: Position
    by_workers: bool = False
    edition: int = 0
    rounds: dict[Hashable, tuple[Position, int]] = dataclasses.field(default_factory=dict)

    def begin(self, resumed: Position | None) -> Position:
        last = self.position
        start = last.next_epoch() if last.started else last
        if resumed is not None:
            start = resumed.at_step(0)
        # Workers load a checkpoint late, so a later epoch that was set is still to come.
        if last.started or last.epoch <= start.epoch:
            self.position = dataclasses.replace(start, step=0, started=True)
        elif resumed is not None:
            self.position = resumed.at_epoch(last.epoch)
        self.by_workers = True
        return start


class Ledger:
    def __init__(self, position: Position, by_workers: bool, skips: bool) -> None:
        self.owner = os.getpid()
        self._file = _SharedFile()
        self._file.write(0, Entry(position, by_workers))
        self._losses = _SharedFile() if skips else None
        self._losses_read = 0

    def read(self) -> Entry:
        with self._file.locked():
            entry: Entry = self._file.read(0)[0]
        return entry

    @contextlib.contextmanager
    def _edited(self) -> Iterator[Entry]:
        with self._file.locked():
            entry = self._file.read(0)[0]
            yield entry
            self._file.write(0, entry)

    def publish(self, position: Position) -> None:
        with self._edited() as entry:
            entry.position, entry.by_workers = position, False
            entry.edition += 1

    def join(
        self,
        name: Hashable,
        workers: int,
        at_launch: tuple[int, Position] | None,
        resumed: Position | None,
    ) -> Position:
        """Where the pass of this name starts. The first of its workers decides for all of them.

        So a worker that comes late, or never, cannot shift another pass. A new worker gives the
        edition and the start that held `at_launch`, since the parent does not wait for it.
        """
        with self._edited() as entry:
            if name in entry.rounds:
                start, missing = entry.rounds.pop(name)
            elif at_launch is not None and at_launch[0] != entry.edition:
                start, missing = at_launch[1], workers
            else:
                start, missing = entry.begin(resumed), workers
            if missing > 1:
                entry.rounds[name] = start, missing - 1
        return start

    def exchange_losses(self, found: list[Skipped]) -> list[Skipped]:
        """Add these losses, and return those that others have added since the last call."""
        news: list[Skipped] = []
        if self._losses is not None:
            with self._losses.locked():
                while (item := self._losses.read(self._losses_read))[0] is not None:
                    news += item[0]
                    self._losses_read = item[1]
                if found:
                    self._losses.write(self._losses_read, found)
                    self._losses_read = self._losses.read(self._losses_read)[1]
        return news
