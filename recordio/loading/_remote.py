"""Keeps the work on remote files from waiting for one request after another."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from recordio._runtime._threads import OrderedThreads
from recordio.storage._location import Location

Result = TypeVar("Result")

REMOTE_THREADS = 16


def for_each_file(action: Callable[[int], Result], locations: Sequence[Location]) -> list[Result]:
    """Call `action` with each file's number, on several threads if any file is remote."""
    files = range(len(locations))
    if len(locations) < 2 or not any(location.is_remote for location in locations):
        return [action(file) for file in files]
    runners = [action] * min(len(locations), REMOTE_THREADS)
    with contextlib.closing(OrderedThreads(iter(files), runners, 4 * len(runners))) as results:
        return list(results)
