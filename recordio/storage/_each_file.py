"""Keeps the work on remote files from waiting for one request after another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from recordio._runtime._threads import ordered_map
from recordio.storage._location import Location

if TYPE_CHECKING:
    from recordio.storage.remote._file import RemoteFile

Result = TypeVar("Result")

REMOTE_THREADS = 32


def for_each_file(action: Callable[[int], Result], locations: Sequence[Location]) -> list[Result]:
    """Call `action` with each file's number, on several threads if any file is remote."""
    is_remote = any(location.is_remote for location in locations)
    threads = min(len(locations), REMOTE_THREADS) if is_remote else 1
    return list(ordered_map(action, range(len(locations)), threads, on_demand=True))


def keep_in_cache(locations: Sequence[Location]) -> None:
    """From now on, keep what is fetched of these files, if the cache can hold them all."""
    if remote := [location for location in locations if location.is_remote]:
        from recordio.storage.remote._file import keep

        keep(cast("list[RemoteFile]", remote))


def in_turn(
    files: Iterable[int], locations: Sequence[Location], size: int | None = None
) -> Iterator[int]:
    """Give the numbers of files that will each be streamed, and start on the next remote ones.

    `size` is how much of each will be read, if not all. With 0, only its side files are.
    """
    if not any(location.is_remote for location in locations):
        return iter(files)
    from recordio.storage.remote._file import with_head_starts

    return with_head_starts(list(files), locations, size)
