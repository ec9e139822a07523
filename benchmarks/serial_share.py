"""How much of a job cannot run in parallel, which limits it on many cores.

The serial share is the processor time that threads spend holding the GIL or the loader's planning
lock, over the process's whole processor time. A job can keep about 1 / share cores busy.

Each thread's own clock is read whenever it takes or drops either, so waiting does not count and
nothing is estimated from samples. Reading the clock does count, so the share errs high.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.harness import drain, scratch
from recordio._runtime._threads import Threads

_GIL, _LOCK = 1, 2


class Share(NamedTuple):
    """Fractions of all processor time. Planning with the GIL counts under `gil`."""

    gil: float
    lock: float

    @property
    def serial(self) -> float:
        return self.gil + self.lock

    def __str__(self) -> str:
        return f"{self.serial:.1%}"


def serial_share(make_loader: Callable[[], Iterable[object]], seconds: float = 0.3) -> Share:
    """Measure whole epochs of one loader for about `seconds`, after one that warms it up.

    The loader must work on threads of this process. Needs Linux, glibc and a C compiler.
    """
    loader = make_loader()
    drain(loader)
    with _watching() as clocks:
        before, deadline = clocks(), time.perf_counter() + seconds
        drain(loader)
        while time.perf_counter() < deadline:
            drain(loader)
        total, gil, lock = (now - then for now, then in zip(clocks(), before, strict=True))
    return Share(gil / total, lock / total)


@functools.cache
def _library() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    """The watcher, for calls that drop the GIL and for calls that keep it."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with scratch() as folder:
        source, built = Path(__file__).with_suffix(".c"), str(folder / "serial_share.so")
        subprocess.run([*compiler, "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        dropping, keeping = ctypes.CDLL(built), ctypes.PyDLL(built)
    keeping.nanoseconds_holding.restype = ctypes.c_int64
    return dropping, keeping


class _AnnouncedLock:
    def __init__(self) -> None:
        self._lock, self._announce = threading.Lock(), _library()[1].announce_lock

    def acquire(self, blocking: bool = True) -> bool:
        if is_held := self._lock.acquire(blocking):
            self._announce(True)
        return is_held

    def release(self, *error: object) -> None:
        self._announce(False)
        self._lock.release()

    __enter__, __exit__ = acquire, release


@contextlib.contextmanager
def _watching() -> Iterator[Callable[[], tuple[int, int, int]]]:
    """Gives a reader of the nanoseconds so far: in all, with the GIL, and with only the lock."""
    dropping, keeping = _library()
    initialise = Threads.__init__

    def announcing(threads: Threads[Any, Any], *arguments: Any, **options: Any) -> None:
        initialise(threads, *arguments, **options)
        assert hasattr(threads, "_turn"), "the planning lock has another name"
        threads._turn = _AnnouncedLock()

    def clocks() -> tuple[int, int, int]:
        gil, lock, both = map(keeping.nanoseconds_holding, (_GIL, _LOCK, _GIL | _LOCK))
        return time.process_time_ns(), gil + both, lock

    try:
        is_watching = keeping.watch(True)
        dropping.learn_dropping()
        if not (is_watching and keeping.learn_taking()):
            raise RuntimeError("this Python's GIL cannot be watched")
        with mock.patch.object(Threads, "__init__", announcing):
            yield clocks
    finally:
        keeping.watch(False)


def check() -> None:
    """Measure made-up tasks that time their own parts, and refuse a result that differs."""
    data = bytes(1 << 22)
    spent: list[tuple[str, float]] = []

    def spend(part: str, work: Callable[[], object]) -> None:
        start = time.thread_time()
        work()
        spent.append((part, time.thread_time() - start))

    def run(task: None) -> None:
        spend("gil", lambda: sum(range(100_000)))
        spend("free", lambda: [hashlib.sha256(data) for _ in range(3)])

    class Epoch:
        def __iter__(self) -> Iterator[None]:
            spent.clear()
            tasks = (spend("lock", lambda: hashlib.sha256(data)) for _ in range(48))
            with contextlib.closing(Threads([run, run])) as pool:
                yield from pool.map(tasks, 4)

    found, total = serial_share(Epoch, 0), sum(seconds for _, seconds in spent)
    for part, share in found._asdict().items():
        expected = sum(seconds for name, seconds in spent if name == part) / total
        if abs(share - expected) > 0.03:
            raise RuntimeError(f"measured {share:.1%} under the {part}, expected {expected:.1%}")
