"""Keeps the work on remote files from waiting for one request after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from recordio._runtime._threads import ordered_map
from recordio.storage._location import Location

Result = TypeVar("Result")

REMOTE_THREADS = 16


def for_each_file(action: Callable[[int], Result], locations: Sequence[Location]) -> list[Result]:
    """Call `action` with each file's number, on several threads if any file is remote."""
    is_remote = any(location.is_remote for location in locations)
    threads = min(len(locations), REMOTE_THREADS) if is_remote else 1
    return list(ordered_map(action, range(len(locations)), threads))
