"""The user's cache folder: its limit, what lies in it, and what leaves it first."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._descriptors import try_lock, unlock
from recordio.storage._listing import INDEX_SUFFIX

COPY_SUFFIX = ".blocks"
# Whoever holds a lock for longer with no sign of life may have been stopped.
CLAIM_SECONDS = 20.0

_MOST_BY_DEFAULT = 50 * 10**9
_DIGEST = re.compile(r"[0-9a-f]{40}")
# What a process that was killed while indexing leaves.
_UNFINISHED = re.compile(rf"\.[0-9a-f]{{40}}{re.escape(INDEX_SUFFIX)}\.[0-9a-f]{{12}}\.partial")
_ABANDONED_SECONDS = 3600
_SIZE = re.compile(r"(?i)\s*(\d{1,20}(?:\.\d+)?(?:e\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*")
_RECOUNT_SECONDS = 60.0

# By folder and setting: when its size was last counted, and how many bytes still fit.
_room: dict[tuple[str, str | None], tuple[float, int]] = {}


class Entry(NamedTuple):
    """A file of the cache. A copy has its whole `size` set aside, and `stored` of it filled."""

    used_ns: int
    path: str
    size: int
    stored: int


def cache_folder() -> str:
    if folder := os.environ.get("RECORDIO_CACHE"):
        return folder
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default), "recordio")


def copies_folder() -> str:
    """Each user has their own, since several may share a folder that they chose."""
    return os.path.abspath(os.path.join(cache_folder(), f"remote-{os.geteuid()}"))


def make_cache_folder() -> None:
    """An index tells the size of every record. A folder that the user chose keeps its mode."""
    os.makedirs(cache_folder(), 0o700, exist_ok=True)
    if not os.environ.get("RECORDIO_CACHE"):
        with contextlib.suppress(OSError):
            os.chmod(cache_folder(), 0o700)


def is_private(folder: str) -> bool:
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return is_own and not status.st_mode & 0o077


def chosen_limit() -> int | None:
    if not (text := os.environ.get("RECORDIO_CACHE_SIZE")):
        return None
    if not (match := _SIZE.fullmatch(text)):
        raise ValueError(
            f"RECORDIO_CACHE_SIZE must be a number of bytes, such as 0 or 200GB, found {text!r}"
        )
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def default_limit(held: Sequence[Entry]) -> int:
    """What the cache holds counts as free, or the limit would shrink as it fills."""
    folder = os.path.abspath(cache_folder())
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize + sum(entry.stored for entry in held)
    return min(_MOST_BY_DEFAULT, free // 4)


def entries() -> list[Entry]:
    """This user's indexes and copies, the longest unused first."""
    copies = _entries_in(copies_folder(), COPY_SUFFIX) if is_private(copies_folder()) else ()
    return sorted([*_entries_in(cache_folder(), INDEX_SUFFIX), *copies])


def _entries_in(folder: str, suffix: str) -> Iterator[Entry]:
    """A folder that the user chose may hold their data, named by digests and indexed too."""
    try:
        names = set(os.listdir(folder))
    except OSError:
        return
    for name in names:
        stem, path = name.removesuffix(suffix), os.path.join(folder, name)
        is_unfinished = _UNFINISHED.fullmatch(name)
        if is_unfinished or (_DIGEST.fullmatch(stem) and stem not in names):
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if is_unfinished and time.time() - status.st_mtime < _ABANDONED_SECONDS:
                    continue
                if stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid():
                    used = max(status.st_atime_ns, status.st_mtime_ns)
                    stored = min(512 * status.st_blocks, status.st_size)
                    yield Entry(used, path, status.st_size, stored)


def mark_used(path: str) -> None:
    """Only the time of access moves, since readers take the other for a change."""
    with contextlib.suppress(OSError):
        os.utime(path, ns=(time.time_ns(), os.stat(path).st_mtime_ns))


def evict(held: Sequence[Entry], limit: int, spared: Collection[str] = ()) -> int:
    """Remove the oldest until the rest fits. Return its size. Open files stay readable."""
    total = sum(entry.size for entry in held)
    for entry in held:
        if total > limit and entry.path not in spared:
            with contextlib.suppress(OSError):
                os.unlink(entry.path)
                total -= entry.size
    return total


def clear() -> None:
    for entry in entries():
        with contextlib.suppress(FileNotFoundError):
            os.unlink(entry.path)


def note_growth(size: int, in_use: Callable[[], Collection[str]]) -> None:
    """Keep to the limit after new indexes. The folder is only listed when that may be due."""
    key = cache_folder(), os.environ.get("RECORDIO_CACHE_SIZE")
    counted, room = _room.get(key, (0.0, -1))
    if size > room or time.monotonic() - counted > _RECOUNT_SECONDS:
        held = entries()
        limit = chosen_limit() or default_limit(held)  # With 0, indexes are still kept.
        total = sum(entry.size for entry in held)
        if total > limit:  # Some slack, or each new index would cost a listing.
            total = evict(held, limit - limit // 64, in_use())
        counted, room, size = time.monotonic(), limit - total, 0
    _room[key] = counted, room - size


def show_life(lock_path: str) -> None:
    with contextlib.suppress(OSError):
        os.utime(lock_path)


@contextlib.contextmanager
def turn_at(path: str, waits: bool = True) -> Iterator[bool]:
    """Wait for other holders of a lock file while they `show_life`, and tell whether it was had.

    It only saves work, so a file system without locks goes ahead.
    """
    while True:
        with open(path, "ab") as lock:
            touched, deadline = None, 0.0
            while not (is_held := try_lock(lock.fileno())) and waits:
                if touched != (touched := os.fstat(lock.fileno()).st_mtime_ns):
                    deadline = time.monotonic() + CLAIM_SECONDS
                elif time.monotonic() > deadline:
                    break
                check_cancelled()
                time.sleep(0.02)
            if is_held and not os.path.exists(path):
                continue  # Its last holder removed it, so it would keep nobody out.
            try:
                yield is_held
            finally:
                if is_held:
                    with contextlib.suppress(OSError):
                        os.unlink(path)
                    unlock(lock.fileno())
            return
