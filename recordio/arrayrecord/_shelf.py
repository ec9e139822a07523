"""Keeps large groups inflated, so that reading at random does not inflate one for each record.

They stay in memory while there is room. A group that left it nearly unread and is wanted again goes
to a temporary file. Reading in order uses its groups up, and so writes nothing.
"""

from __future__ import annotations

import dataclasses
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from recordio._runtime._cancel import check_cancelled
from recordio.storage._cache import cache_folder, make_cache_folder
from recordio.storage._damage import warn_user

MEMORY_BYTES = 1 << 28
"""For all shelves of a process. Each may also keep its newest group, whatever the size."""
LEAST_FREE_BYTES = 1 << 32
"""The file also leaves half of what was free at its start, for checkpoints and the like."""
_WASTE = 8
"""A group was nearly unread if it has over this many records for each that was read."""
_GROUP_COST = 256


Key: TypeAlias = tuple[int, int, int]
"""A group's file, its offset there, and the count of its records."""
Found: TypeAlias = bytes | int | None
"""A group in memory, or its place in the temporary file."""


class Need(NamedTuple):
    key: Key
    size: int
    """The memory that inflating it takes."""
    records: int
    """How many of its records are wanted."""


@dataclasses.dataclass(slots=True)
class _Group:
    flat: bytes
    unread: int
    """It falls to 0 once enough of the group has been read."""


class _Process:
    """What the shelves share. A forked child starts again, since threads may have held any part."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.shelves: weakref.WeakSet[Shelf] = weakref.WeakSet()


_process = _Process()
os.register_at_fork(after_in_child=lambda: globals().update(_process=_Process()))


class Shelf:
    """The groups of some files. Threads share it.

    Attributes:
        descriptor: That of the temporary file, once there is one.
    """

    def __init__(self) -> None:
        self._process = _process
        self._changed = _process.changed
        self._in_memory: dict[Key, _Group] = {}
        self._on_disk: dict[Key, int] = {}
        self._wasted: set[Key] = set()
        self._claimed: set[Key] = set()
        self._size = self._file_size = self._least_free = 0
        self._folder = ""
        self._may_write = True
        self.descriptor = -1
        with self._changed:
            _process.shelves.add(self)

    def look_up(self, wanted: Sequence[Need], room: int, claims: dict[int, Need]) -> list[Found]:
        """Find groups, and claim missing ones of about `room` bytes, so that no other thread does.

        It waits until it can do one or the other. `claims` gets them by their places in `wanted`.
        The caller must `put` them, and `release` them whatever happens.
        """
        with self._changed:
            while all(need.key in self._claimed for need in wanted):
                self._changed.wait(0.1)
                check_cancelled()
            found: list[Found] = []
            for at, need in enumerate(wanted):
                if group := self._in_memory.get(need.key):
                    group.unread -= _WASTE * need.records
                    found.append(group.flat)
                    continue
                found.append(self._on_disk.get(need.key))
                if found[-1] is None and room > 0 and need.key not in self._claimed:
                    claims[at] = need
                    self._claimed.add(need.key)
                    room -= need.size
            return found

    def put(self, need: Need, flat: bytes) -> None:
        key = need.key
        if key in self._wasted and self._write(key, flat):
            return
        with self._changed:
            self._in_memory[key] = _Group(flat, key[2] - _WASTE * need.records)
            self._size += len(flat) + _GROUP_COST
            others = sum(each._size for each in self._process.shelves) - self._size
            while self._size + others > MEMORY_BYTES and len(self._in_memory) > 1:
                oldest = self._in_memory.pop(key := next(iter(self._in_memory)))
                self._size -= len(oldest.flat) + _GROUP_COST
                if oldest.unread > 0 and self._may_write:
                    self._wasted.add(key)

    def release(self, claimed: Iterable[Need]) -> None:
        with self._changed:
            self._claimed.difference_update(need.key for need in claimed)
            self._changed.notify_all()

    def _write(self, key: Key, flat: bytes) -> bool:
        try:
            with self._changed:
                self._wasted.discard(key)
                if self.descriptor < 0:
                    self._open()
                position = self._file_size
                self._file_size += len(flat)
            if shutil.disk_usage(self._folder).free - len(flat) < self._least_free:
                raise OSError("that would leave too little of its disk free")
            written = 0
            while written < len(flat):
                written += os.pwrite(
                    self.descriptor, memoryview(flat)[written:], position + written
                )
        except OSError as error:
            self._give_up(error)
            return False
        with self._changed:
            self._on_disk[key] = position
        return True

    def _open(self) -> None:
        """In the cache's folder, since the system's folder for such files may lie in memory."""
        self._folder = cache_folder()
        make_cache_folder()
        disk = shutil.disk_usage(self._folder)
        self._least_free = max(disk.free // 2, min(LEAST_FREE_BYTES, disk.total // 10))
        with tempfile.TemporaryFile(dir=self._folder) as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def _give_up(self, error: OSError) -> None:
        with self._changed:
            was_writing, self._may_write = self._may_write, False
            self._wasted.clear()
        if was_writing:
            warn_user(
                f"large ArrayRecord groups cannot be kept inflated in {self._folder!r} ({error}),"
                " so reading at random will be very slow; set RECORDIO_CACHE to a larger disk, pass"
                " shuffle_buffer=, or make a copy with `recordio convert`, whose groups are of 1"
            )
