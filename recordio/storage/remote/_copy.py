"""The cache's copy of one version of an object.

It is a sparse file with the object's bytes in their own places, and then their seals. Nothing else
says what it holds, so no kill, full disk or other process can leave it wrong. Only `admit` makes
the file, and whoever finds it there uses it.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import TypeAlias

from recordio._runtime._digest import hex_digest
from recordio.storage import _cache
from recordio.storage.remote._sectors import (
    SECTOR_SIZE,
    copy_length,
    erase_seals,
    lock_range,
    read_sectors,
    unsealed_sectors,
    write_sectors,
)

# A stopped process holds many claims. After one has run out, the others get a short wait.
_WARY_SECONDS = 300.0
_WARY_SHARE = 0.025
_POLL_SECONDS = 0.005
_MOST_GAPS = 16
_STEP = 1 << 19
# Unsound sectors, with the few sound ones between them that are not worth another request.
_GAP = re.compile(rb"\x01+(?:\x00{1,16}\x01+)*")

_Download: TypeAlias = Callable[[int, int], Awaitable[bytes]]
_Sleep: TypeAlias = Callable[[float], Awaitable[None]]


class CachedCopy:
    """Its name is a digest, so it shows nothing of the URL.

    Attributes:
        is_filling: False once a write has failed, so that nothing more is fetched for its sake.
    """

    _wary_until = 0.0

    def __init__(self, identity: str, size: int, head: bytes) -> None:
        key = hex_digest(os.fsencode(f"{identity} {size}"), 40)
        self.name = os.path.join(_cache.copies_folder(), key + _cache.COPY_SUFFIX)
        self.path = os.fsencode(self.name)
        self.size, self.length = size, copy_length(size)
        self.seed = int(key[:8], 16) | 1
        self.is_filling = True
        self._head = head

    def exists(self) -> bool:
        return _cache.is_private(os.path.dirname(self.name)) and os.access(self.path, os.R_OK)

    def takes_more(self) -> bool:
        return self.is_filling and self.exists() and os.access(self.path, os.W_OK)

    def create(self) -> None:
        """Make the file, or mend its length."""
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            os.ftruncate(descriptor, self.length)
            write_sectors(descriptor, self.size, self.seed, 0, self._head)
        except OSError:
            os.unlink(self.path)
            raise
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _opened(self, flags: int) -> Iterator[int | None]:
        descriptor = None
        if _cache.is_private(os.path.dirname(self.name)):
            with contextlib.suppress(OSError):
                descriptor = os.open(self.path, flags | os.O_NOFOLLOW)
        try:
            yield descriptor
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _sectors(self, start: int, stop: int) -> tuple[int, int]:
        return start - start % SECTOR_SIZE, min(stop + -stop % SECTOR_SIZE, self.size)

    def chunks(self, start: int, stop: int) -> Iterator[bytes]:
        """The bytes of a range, as far as they are there and sound."""
        with self._opened(os.O_RDONLY) as descriptor:
            while descriptor is not None and start < stop:
                first, last = self._sectors(start, min(stop, start - start % _STEP + _STEP))
                data, unsound = read_sectors(descriptor, self.size, self.seed, first, last)
                if (missing := unsound.find(1)) >= 0:
                    stop = min(stop, first + missing * SECTOR_SIZE)
                if data and start < stop:
                    yield data[start - first : stop - first]
                start = last

    def forget(self, start: int, stop: int) -> None:
        with self._opened(os.O_RDWR) as descriptor, contextlib.suppress(OSError):
            if descriptor is not None and start < (stop := min(stop, self.size)):
                erase_seals(descriptor, self.size, start, stop)

    def appender(self, start: int) -> Callable[[bytes], object]:
        """Give what keeps the chunks of a stream from `start`, the first byte of a sector."""
        rest = b""

        def append(chunk: bytes) -> None:
            nonlocal start, rest
            rest += chunk
            whole = len(rest) - (0 if start + len(rest) == self.size else len(rest) % SECTOR_SIZE)
            with self._opened(os.O_RDWR) as descriptor:
                if descriptor is not None:
                    self._write(descriptor, start, rest[:whole])
            start, rest = start + whole, rest[whole:]

        return append

    def _write(self, descriptor: int, start: int, data: bytes) -> None:
        if self.is_filling:
            try:
                write_sectors(descriptor, self.size, self.seed, start, data)
            except OSError:
                self.is_filling = False

    async def load(self, start: int, stop: int, download: _Download, sleep: _Sleep) -> bytes:
        """A range. What the copy lacks is fetched and kept, by one thread of all processes."""
        first, last = self._sectors(start, stop)
        async with self._claimed(first, last, sleep) as descriptor:
            if descriptor is None:
                return await download(start, stop)
            held, unsound = read_sectors(descriptor, self.size, self.seed, first, last)
            held, parts, done = held or b"", [], first
            for begin, end in _gaps(unsound, first, last):
                data = await download(begin, end)
                self._write(descriptor, begin, data)
                parts += [held[done - first : begin - first], data]
                done = end
        return b"".join(filter(None, [*parts, held[done - first :]]))[start - first : stop - first]

    async def fill(self, start: int, stop: int, download: _Download, sleep: _Sleep) -> None:
        """Like `load`, for what was never written. Nothing is read or checked."""
        first, last = self._sectors(start, stop)
        async with self._claimed(first, last, sleep) as descriptor:
            if descriptor is not None and self.is_filling:
                unwritten = unsealed_sectors(descriptor, self.size, first, last)
                for begin, end in _gaps(unwritten, first, last):
                    self._write(descriptor, begin, await download(begin, end))

    @contextlib.asynccontextmanager
    async def _claimed(self, first: int, last: int, sleep: _Sleep) -> AsyncIterator[int | None]:
        with self._opened(os.O_RDWR) as descriptor:
            try:
                if descriptor is not None:
                    await self._claim(descriptor, first, last, sleep)
                yield descriptor
            finally:
                if descriptor is not None:
                    lock_range(descriptor, first, last, False)  # A fork may share the descriptor.

    @classmethod
    async def _claim(cls, descriptor: int, first: int, last: int, sleep: _Sleep) -> None:
        began, pause = time.monotonic(), _POLL_SECONDS
        while not lock_range(descriptor, first, last, True):
            now = time.monotonic()
            if now - began > _cache.CLAIM_SECONDS:
                cls._wary_until = now + _WARY_SECONDS
            if now < cls._wary_until and now - began > _cache.CLAIM_SECONDS * _WARY_SHARE:
                return
            await sleep(pause)
            pause = min(1.5 * pause, 10 * _POLL_SECONDS)


def _gaps(unsound: bytes, first: int, last: int) -> list[tuple[int, int]]:
    """The ranges to fetch, from a mark for each sector between two positions."""
    gaps = [gap.span() for gap in _GAP.finditer(unsound)]
    if gaps[_MOST_GAPS:] or (gaps and unsound.count(0) <= len(unsound) // 8):
        gaps = [(gaps[0][0], gaps[-1][1])]  # One request is quicker.
    return [(first + at * SECTOR_SIZE, min(first + end * SECTOR_SIZE, last)) for at, end in gaps]


def admit(copies: Sequence[CachedCopy], other_bytes: int) -> None:
    """Make room for a data set's copies, if all of it fits. `other_bytes` of it can have none."""
    wanted = {copy.name: copy for copy in copies}
    needed = sum(copy.length for copy in wanted.values())
    limit = _cache.chosen_limit()
    for copy in copies:
        copy.is_filling = True
    if limit is not None and needed + other_bytes > limit:
        return
    with contextlib.suppress(OSError):  # Without a cache, reading only takes longer.
        if all(_has_its_length(copy) for copy in wanted.values()):
            return
        _cache.make_cache_folder()
        os.makedirs(folder := _cache.copies_folder(), 0o700, exist_ok=True)
        if not _cache.is_private(folder):
            return
        with _cache.turn_at(os.path.join(folder, "lock")):
            held = _cache.entries()
            limit = limit or _cache.default_limit(held)
            if needed + other_bytes <= limit:
                _cache.evict([entry for entry in held if entry.path not in wanted], limit - needed)
                for copy in wanted.values():
                    if not _has_its_length(copy):
                        copy.create()


def _has_its_length(copy: CachedCopy) -> bool:
    try:
        return os.stat(copy.path).st_size == copy.length
    except OSError:
        return False
