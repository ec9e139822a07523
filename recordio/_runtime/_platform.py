"""What the machine and the environment offer."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import math
import os
from collections.abc import Iterator
from types import ModuleType

PORTABLE = os.environ.get("RECORDIO_PORTABLE", "") not in ("", "0")
"""Whether every processor-specific path is off."""
_ROOT = "/"


def usable_cores(sharers: int = 1, of_parent: bool = False) -> int:
    """Count the cores this process may use, within its affinity and its container's quota.

    With `sharers`, that many processes divide the machine. One that is bound to cores of its own
    has had its share already. `of_parent` says that they divide the parent process's cores.
    """
    affinity = getattr(os, "sched_getaffinity", None)
    bound = len(affinity(0)) if affinity else os.cpu_count() or 1
    machine = (os.cpu_count() or 1) if sharers > 1 else bound
    if affinity and of_parent:
        with contextlib.suppress(OSError):
            machine = len(affinity(os.getppid()))
    return max(1, min(bound, min([max(machine, bound), *_quotas()]) // sharers))


def usable_memory() -> int:
    """The machine's bytes of memory, or its container's."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _limits("memory", ("memory.limit_in_bytes",), ("memory.max",))
    return min([machine, *(size for size, *_ in limits)])


def mappable_bytes() -> int:
    """Mapped pages are shared with the page cache, yet job schedulers count them as our own."""
    given = os.environ.get("RECORDIO_MAP_SIZE") or str(1 << 28)
    if not given.isdecimal():
        raise ValueError(f"RECORDIO_MAP_SIZE must be a number of bytes, found {given!r}")
    return int(given)


def _quotas() -> Iterator[int]:
    limits = _limits("cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us"), ("cpu.max",))
    return (math.ceil(quota / period) for quota, period in limits)


@functools.cache  # Each epoch asks, and looking takes as long as a few batches.
def _limits(kind: str, in_v1: tuple[str, ...], in_v2: tuple[str, ...]) -> list[list[int]]:
    """The numbers in these files, for this process's control group and those above it."""
    found = []
    for line in _text_of(f"{_ROOT}proc/self/cgroup").splitlines() or ["0::/"]:
        _, controllers, group = line.split(":", 2)
        if controllers and kind not in controllers.split(","):
            continue
        # A container may see its own group as the root, so every level is tried.
        levels = group.rstrip("/").split("/")
        mounts = {controllers, kind} if controllers else {""}
        for mount, depth in itertools.product(mounts, range(len(levels))):
            folder = f"{_ROOT}sys/fs/cgroup/{mount}{'/'.join(levels[: depth + 1])}"
            names = in_v1 if controllers else in_v2
            words = " ".join(_text_of(f"{folder}/{name}") for name in names).split()
            if words and all(map(str.isdecimal, words)):  # No limit is "max" or -1.
                found.append(list(map(int, words)))
    return found


def _text_of(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{module} is not installed; install recordio with its '{extra}' extra,"
            f' for example pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error
