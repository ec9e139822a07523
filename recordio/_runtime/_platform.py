"""What the machine and the environment offer."""

from __future__ import annotations

import importlib
import math
import os
from types import ModuleType

PORTABLE = os.environ.get("RECORDIO_PORTABLE", "") not in ("", "0")
"""Whether every processor-specific path is off."""


def usable_cores() -> int:
    """Count the cores this process may use, within its affinity and its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max", "rb") as file:
            quota, period = file.read().split()
        return max(1, min(cores, math.ceil(int(quota) / int(period))))
    except (OSError, ValueError):  # No control groups, or a quota of "max".
        return cores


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
