"""Fetches the bytes of one version of an object, in order or by position, through the cache."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from recordio._runtime._lazy import lazy
from recordio.storage._input import ChunkInput
from recordio.storage.remote._copy import CachedCopy
from recordio.storage.remote._download import Address, Download
from recordio.storage.remote._jobs import IN_FLIGHT, Job, cancel, in_order
from recordio.storage.remote._sighting import Sighting, copy_of
from recordio.storage.remote._store import Version

FIRST_REQUEST_SIZE = 1 << 20
REQUEST_SIZE = 1 << 22
_MOST_AHEAD = 8
_MOST_AHEAD_IN_PROCESS = 32
# A reader that wants so many bytes stops only at the end of a record.
_OVERRUN = 1 << 17
# Such a request is mostly waiting, so more of them are sent at once.
_SMALL_RANGE = 1 << 17


class _ReadAhead:
    """How many requests a stream has under way: more as it goes on, fewer if others are open."""

    streams: ClassVar[weakref.WeakSet[_ReadAhead]] = weakref.WeakSet()

    def __init__(self, first: int) -> None:
        self.wanted = first
        self.streams.add(self)

    def window(self) -> int:
        share = _MOST_AHEAD_IN_PROCESS // len(self.streams)
        return max(min(self.wanted, _MOST_AHEAD, share), 1)


class _HeadStart(NamedTuple):
    """The first requests of a stream that is yet to be opened, and how far it will likely go."""

    jobs: list[Job[bytes]]
    edges: list[int]
    likely_stop: int


class _Spool:
    """A nameless local copy of an object whose server cannot send ranges."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        with tempfile.TemporaryFile() as file:
            self.size = sum(map(file.write, chunks))
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        return b"".join(
            os.pread(self._descriptor, min(stop - at, REQUEST_SIZE), at)
            for at in range(offset, stop, REQUEST_SIZE)
        )


class Content:
    """It belongs to this process and machine, and is not pickled."""

    was_picked_from = False
    """Whether records of it were fetched by position."""
    swept = 0
    """How far it was brought into the cache in order, ahead of a shuffle's need."""

    def __init__(self, address: Address, seen: Sighting) -> None:
        self._address, self._seen = address, seen

    @lazy
    def cached(self) -> CachedCopy | None:
        seen = self._seen
        return copy_of(self._address, seen.version, seen.head) if seen.is_settled else None

    @lazy
    def _spool(self) -> _Spool:
        return _Spool(self._without_ranges())

    @property
    def size(self) -> int:
        return self._spool.size if (size := self._seen.version.size) is None else size

    async def _download(self, start: int, stop: int) -> bytes:
        return await Download(self._address, self._seen.version, start, stop).whole()

    def _start_reading(self, start: int, stop: int) -> Job[bytes]:
        store, cached = self._address.store, self.cached
        if cached is None or start >= cached.size:
            return store.start(functools.partial(self._download, start, stop))
        stop = min(stop, cached.size)
        return store.start(functools.partial(cached.load, start, stop, self._download, store.sleep))

    def start_caching(self, start: int, stop: int) -> Job[None]:
        store, cached = self._address.store, self.cached
        assert cached is not None
        return store.start(functools.partial(cached.fill, start, stop, self._download, store.sleep))

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """What the cache holds is read on this thread, which is quicker than starting a job."""
        held = {(at, size): b"".join(self._from_cache(at, at + size)) for at, size in ranges}
        due = [(at, size) for (at, size), data in held.items() if len(data) < size]
        held.update(zip(due, read_ranges([(self, *each) for each in due]), strict=True))
        return [held[each] for each in ranges]

    def _at_hand(self, offset: int, size: int) -> bool:
        return not self._seen.ranged or offset + size <= len(self._seen.head) or not size

    def _read_at_hand(self, offset: int, size: int) -> bytes:
        if offset + size <= len(self._seen.head) or not size:
            return self._seen.head[offset : offset + size]
        if len(data := b"".join(self._from_cache(offset, offset + size))) == size:
            return data
        return self._spool.read_at(offset, size)

    def _from_cache(self, start: int, stop: int) -> Iterator[bytes]:
        if self.cached is None:
            return iter(())
        return self.cached.chunks(start, min(stop, self.cached.size))

    def open(self) -> ChunkInput:
        if self._seen.ranged:
            return ChunkInput(self._in_ranges(vars(self).pop("_head_start", None)))
        if spool := vars(self).get("_spool"):
            starts = range(0, spool.size, REQUEST_SIZE)
            return ChunkInput(spool.read_at(at, REQUEST_SIZE) for at in starts)
        return ChunkInput(self._without_ranges())

    def between(self, start: int, stop: int) -> Iterator[bytes]:
        return self._between([*range(start, stop, REQUEST_SIZE), stop])

    def _edges(self, start: int, stop: int) -> list[int]:
        """Where the requests of a stream start, and where the last one stops."""
        inner = range(FIRST_REQUEST_SIZE, stop, REQUEST_SIZE)
        return [start, *(at for at in inner if at > start), stop] if start < stop else [start]

    def start_ahead(self, wanted: int | None) -> int:
        """Send the first requests of the next `open`. Return the bytes that they will hold."""
        if not self._seen.ranged or "_head_start" in vars(self):
            return 0
        size, start = self.size, len(self._seen.head)
        stop = size if wanted is None else min(wanted + _OVERRUN, size)
        edges = self._edges(start, stop)[: 1 + (3 if wanted is None else _MOST_AHEAD)]
        if any(self._from_cache(edges[-1] - 1, edges[-1])):
            edges = [start]
        jobs = [self._start_reading(*pair) for pair in itertools.pairwise(edges)]
        self._head_start = _HeadStart(jobs, edges, stop)
        return edges[-1] - start

    def give_up_head_start(self) -> list[Job[Any]]:
        begun = vars(self).pop("_head_start", None)
        return begun.jobs if begun else []

    def _in_ranges(self, begun: _HeadStart | None) -> Iterator[bytes]:
        size, at = self.size, len(self._seen.head)
        jobs, edges, likely_stop = begun or ([], [at], size)
        try:
            yield self._seen.head
            if all(job.is_promising() for job in jobs):
                while jobs:
                    yield jobs.pop(0).result()
                at = edges[-1]
        finally:
            cancel(jobs)
        for chunk in self._from_cache(at, size):
            at += len(chunk)
            yield chunk
        yield from self._between(self._edges(at, likely_stop), 4 if begun else 2)
        yield from self._between(self._edges(max(at, likely_stop), size), 1)

    def _between(self, edges: Iterable[int], first_window: int = 2) -> Iterator[bytes]:
        jobs = itertools.starmap(self._start_reading, itertools.pairwise(edges))
        ahead = _ReadAhead(first_window)
        with contextlib.closing(in_order(jobs, ahead.window)) as chunks:
            for chunk in chunks:
                ahead.wanted += 1
                yield chunk

    def _without_ranges(self) -> Iterator[bytes]:
        at, size = 0, self._seen.version.size
        for chunk in self._from_cache(0, size or 0):
            at += len(chunk)
            yield chunk
        if at != size:
            yield from self._in_one_request(self._seen.version, at)

    def _in_one_request(self, version: Version, start: int = 0) -> Iterator[bytes]:
        store, pid = self._address.store, os.getpid()
        download = Download(self._address, version, start, None)
        take = functools.partial(download.take, FIRST_REQUEST_SIZE)
        close = store.on_own_thread(download.close)
        keep = self.cached.appender(start) if self.cached else len
        try:
            while chunk := store.start(take).result():
                keep(chunk)
                yield chunk
                if pid != os.getpid():
                    raise RuntimeError("this pass was started before a fork; start a new one")
        finally:
            if pid == os.getpid():
                close()


def read_ranges(ranges: Sequence[tuple[Content, int, int]]) -> Generator[bytes, None, None]:
    """Read each object, offset and size, many at a time."""
    jobs = (
        content._start_reading(offset, offset + size)
        for content, offset, size in ranges
        if not content._at_hand(offset, size)
    )
    is_small = sum(size for _, _, size in ranges) <= len(ranges) * _SMALL_RANGE
    window = 2 * IN_FLIGHT if is_small else IN_FLIGHT
    with contextlib.closing(in_order(jobs, lambda: window)) as results:
        for content, offset, size in ranges:
            yield (
                content._read_at_hand(offset, size)
                if content._at_hand(offset, size)
                else next(results)
            )
