"""An object behind a URL, as an input."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.storage._cache import chosen_limit, mark_used
from recordio.storage._input import ChunkInput
from recordio.storage._listing import INDEX_SUFFIX, TEXT_INDEX_SUFFIXES
from recordio.storage._location import HEAD_SIZE, Location, SeekableLocation, Stamp
from recordio.storage.remote._copy import CachedCopy, admit
from recordio.storage.remote._download import Address, Download
from recordio.storage.remote._jobs import IN_FLIGHT, Job, cancel, in_order
from recordio.storage.remote._store import Store, Version
from recordio.storage.remote._url import is_http, lasting_name, public_name

FIRST_REQUEST_SIZE = 1 << 20
REQUEST_SIZE = 1 << 22
_MOST_AHEAD = 8
_MOST_AHEAD_IN_PROCESS = 32
_HEAD_START_BYTES = 1 << 25
# A reader that wants so many bytes stops only at the end of a record.
_OVERRUN = 1 << 17
_TAIL_SIZE = 1 << 12
_INDEX_SUFFIXES = (INDEX_SUFFIX, *TEXT_INDEX_SUFFIXES)


class Sighting(NamedTuple):
    """What one request for an object's first bytes shows."""

    version: Version
    head: bytes
    ranged: bool
    is_settled: bool = True


async def sight(address: Address, size: int = HEAD_SIZE, is_opening: bool = False) -> Sighting:
    download = Download(address, None, 0, size)
    download.is_opening = is_opening
    head = await download.whole()
    assert download.version is not None
    ranged = download.ranged and download.version.size is not None
    return Sighting(download.version, head, ranged, download.is_settled)


def _identity(address: Address) -> str:
    return f"{address.store.origin} {lasting_name(address.url)}"


def _copy_of(address: Address, version: Version, head: bytes) -> CachedCopy | None:
    """Where a copy would lie. Without a tag, nothing would show that it is out of date."""
    size, tag = version
    if not tag or size is None or size <= HEAD_SIZE or chosen_limit() == 0:
        return None
    # A time may stay the same over two writings.
    content = "" if address.store.lists_versions else head.hex()
    return CachedCopy(f"{_identity(address)} {tag} {content}", size, head)


def recall(address: Address) -> Sighting | None:
    """What `sight` would show, if its folder was just listed and the cache has that version."""
    version = address.store.listed_version(address.path)
    if version is None or (copy := _copy_of(address, version, b"")) is None:
        return None
    head = b"".join(copy.chunks(0, HEAD_SIZE))
    return Sighting(version, head, True) if head else None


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


class RemoteFile(SeekableLocation):
    """The version of an object that was there when it was first seen.

    Every read is of that version, or fails.
    """

    is_remote = True
    folder_size = 0
    """How many names its folder had, if it was listed."""
    _is_kept = False
    _tail = b""

    def __init__(self, address: Address, seen: Sighting | None = None) -> None:
        self.name = public_name(address.url)
        self._address = address
        if seen is not None:
            self._seen = seen

    def __getstate__(self) -> dict[str, Any]:
        here = ("_spool", "_cached", "_head_start", "_side_files")
        return {name: value for name, value in vars(self).items() if name not in here}

    def _start_sighting(self) -> Job[Sighting]:
        return self._address.store.start(functools.partial(sight, self._address))

    @lazy
    def _seen(self) -> Sighting:
        return self._start_sighting().result()

    @lazy
    def head(self) -> bytes:
        return self._seen.head

    @lazy
    def _spool(self) -> _Spool:
        return _Spool(self._without_ranges())

    @lazy
    def _cached(self) -> CachedCopy | None:
        seen = self._seen
        return _copy_of(self._address, seen.version, self.head) if seen.is_settled else None

    @property
    def identity(self) -> str:
        """What tells it from other objects. It may hold a token, so only its digest is stored."""
        return _identity(self._address)

    def cached_copy(self) -> CachedCopy | None:
        return self._cached if self._cached and self._cached.exists() else None

    def fills_cache(self) -> bool:
        return bool(self._cached and self._seen.ranged and self._cached.takes_more())

    @lazy
    def _fingerprints(self) -> dict[int, str]:
        return {}

    @property
    def tag(self) -> str:
        """The object's ETag or time, or "" if the store tells neither."""
        return self._seen.version.tag

    @property
    def file_name(self) -> str:
        return self._address.store.split(self._split_query()[0])[1]

    def _split_query(self) -> tuple[str, str]:
        path = self._address.path
        bare = re.split(r"[?#]", path)[0] if is_http(path) else path
        return bare, path[len(bare) :]

    def sibling(self, file_name: str) -> RemoteFile:
        """Another object of the same folder. Nothing is asked of the store until it is used."""
        early: Job[RemoteFile] | None = vars(self).get("_side_files", {}).pop(file_name, None)
        if early and early.is_promising():
            with contextlib.suppress(OSError):
                return early.result()
        store, path, url = self._address
        bare, query = self._split_query()
        other = store.join(store.split(bare)[0], file_name) + query
        return RemoteFile(Address(store, other, url_of(other, path, url)))

    def whole(self, most: int) -> bytes | None:
        """All of a side file, mostly in one request. None if it has over `most` bytes."""
        request = functools.partial(sight, self._address, REQUEST_SIZE)
        seen = self._address.store.start(request).result()
        self._seen = seen._replace(head=seen.head[:HEAD_SIZE])
        size = self.stamp().size
        return seen.head + self.read_at(len(seen.head), size) if size <= most else None

    async def _with_ends(self) -> RemoteFile:
        seen = self._seen = await sight(self._address)
        if seen.ranged and (size := seen.version.size or 0) > len(seen.head):
            start = max(size - _TAIL_SIZE, 0)
            self._tail = await Download(self._address, seen.version, start, size).whole()
        return self

    def current(self) -> RemoteFile:
        return look_again([self])[0]

    def stamp(self) -> Stamp:
        size, tag = self._seen.version
        # A stamp is only ever compared, so a number that stands for the tag serves as the time.
        moment = int(hex_digest(tag.encode(errors="replace"), 15), 16)
        return Stamp(self._spool.size if size is None else size, moment)

    def fingerprint(self, size: int) -> str:
        if size not in self._fingerprints:
            self._fingerprints[size] = super().fingerprint(size)
        return self._fingerprints[size]

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.stamp().size)
        if self._tail and offset >= (before := self.stamp().size - len(self._tail)):
            return self._tail[offset - before : stop - before]
        starts = range(offset, stop, REQUEST_SIZE)
        return b"".join(self.read_each([(at, min(stop - at, REQUEST_SIZE)) for at in starts]))

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return list(read_ranges([(self, offset, size) for offset, size in ranges]))

    def _start_reading(self, start: int, stop: int) -> Job[bytes]:
        address, version, cached = self._address, self._seen.version, self._cached

        async def download(start: int, stop: int) -> bytes:
            return await Download(address, version, start, stop).whole()

        if cached is None or start >= cached.size:
            return address.store.start(functools.partial(download, start, stop))
        stop, sleep = min(stop, cached.size), address.store.sleep
        return address.store.start(functools.partial(cached.load, start, stop, download, sleep))

    def _at_hand(self, offset: int, size: int) -> bool:
        return not self._seen.ranged or offset + size <= len(self.head) or not size

    def _read_at_hand(self, offset: int, size: int) -> bytes:
        if offset + size <= len(self.head) or not size:
            return self.head[offset : offset + size]
        if len(data := b"".join(self._from_cache(offset, offset + size))) == size:
            return data
        return self._spool.read_at(offset, size)

    def _from_cache(self, start: int, stop: int) -> Iterator[bytes]:
        if self._cached is None:
            return iter(())
        return self._cached.chunks(start, min(stop, self._cached.size))

    def open(self) -> ChunkInput:
        if self._seen.ranged:
            return ChunkInput(self._in_ranges(vars(self).pop("_head_start", None)))
        if spool := vars(self).get("_spool"):
            starts = range(0, spool.size, REQUEST_SIZE)
            return ChunkInput(spool.read_at(at, REQUEST_SIZE) for at in starts)
        return ChunkInput(self._without_ranges())

    @property
    def reads_ranges(self) -> bool:
        return self._seen.ranged

    def open_at(self, start: int, likely_stop: int) -> ChunkInput:
        if not self._seen.ranged:
            return ChunkInput(self._chunks_from(start))
        edges = [*range(start, likely_stop, REQUEST_SIZE), likely_stop]
        return ChunkInput(itertools.chain(self._between(edges), self._chunks_from(likely_stop)))

    def _edges(self, start: int, stop: int) -> list[int]:
        """Where the requests of a stream start, and where the last one stops."""
        inner = range(FIRST_REQUEST_SIZE, stop, REQUEST_SIZE)
        return [start, *(at for at in inner if at > start), stop] if start < stop else [start]

    def _start_ahead(self, wanted: int | None) -> int:
        """Send the first requests of the next `open`. Return the bytes that they will hold."""
        if not self._seen.ranged or "_head_start" in vars(self):
            return 0
        if not wanted:  # At its end, the last lines of its indexes show whether it was cut.
            names = [name for name in self.neighbours if name.endswith(_INDEX_SUFFIXES)]
            begin = self._address.store.start
            self._side_files = {}  # Or `sibling` would wait for those of an earlier pass.
            self._side_files = {name: begin(self.sibling(name)._with_ends) for name in names}
        if wanted == 0:
            return 0
        size, start = self.stamp().size, len(self.head)
        stop = size if wanted is None else min(wanted + _OVERRUN, size)
        edges = self._edges(start, stop)[: 1 + (3 if wanted is None else _MOST_AHEAD)]
        if any(self._from_cache(edges[-1] - 1, edges[-1])):
            edges = [start]
        jobs = [self._start_reading(*pair) for pair in itertools.pairwise(edges)]
        self._head_start = _HeadStart(jobs, edges, stop)
        return edges[-1] - start

    def _give_up_head_start(self) -> list[Job[Any]]:
        begun = vars(self).pop("_head_start", None)
        return [*(begun.jobs if begun else ()), *vars(self).pop("_side_files", {}).values()]

    def _in_ranges(self, begun: _HeadStart | None) -> Iterator[bytes]:
        size, at = self.stamp().size, len(self.head)
        jobs, edges, likely_stop = begun or ([], [at], size)
        try:
            yield self.head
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
        keep = self._cached.appender(start) if self._cached else len
        try:
            while chunk := store.start(take).result():
                keep(chunk)
                yield chunk
                if pid != os.getpid():
                    raise RuntimeError("this pass was started before a fork; start a new one")
        finally:
            if pid == os.getpid():
                close()


def url_of(other: str, path: str, url: str) -> str:
    """The URL of the path `other`, in the store where `path` has `url`."""
    if is_http(url):
        return other
    old, new = path.strip("/"), other.strip("/")
    links = url.split("::")  # Of a chain such as zip://member::s3://bucket/archive.
    at = next((at for at, link in enumerate(links) if "://" in link), 0)
    before, found, after = links[at].rpartition(old) if old else ("", "", "")
    links[at] = (
        before + new + after.lstrip("/") if found else f"{links[at].removesuffix('/')}/{new}"
    )
    return "::".join(links)


def read_ranges(ranges: Sequence[tuple[RemoteFile, int, int]]) -> Generator[bytes, None, None]:
    """Read each file, offset and size, many at a time."""
    jobs = (
        file._start_reading(offset, offset + size)
        for file, offset, size in ranges
        if not file._at_hand(offset, size)
    )
    with contextlib.closing(in_order(jobs)) as results:
        for file, offset, size in ranges:
            yield file._read_at_hand(offset, size) if file._at_hand(offset, size) else next(results)


def look_again(files: Sequence[RemoteFile]) -> list[RemoteFile]:
    """The present version of each file, which is the same object if it has not changed."""
    unchanged = _unchanged_by_listing(files)
    doubted = [file for file in files if file not in unchanged]
    newer = {}
    for file, seen in zip(doubted, in_order(f._start_sighting() for f in doubted), strict=True):
        if seen != vars(file).get("_seen"):
            newer[file] = file._succeeded_by(RemoteFile(file._address, seen))
            newer[file].folder_size = file.folder_size
    current = [newer.get(file, file) for file in files]
    if any(file._is_kept for file in files):  # Some are new, or may have been evicted.
        keep(current)
    return current


def _unchanged_by_listing(files: Sequence[RemoteFile]) -> set[RemoteFile]:
    """One request tells of a thousand files, which pays where they are much of their folder."""
    groups: dict[tuple[Store, str], list[RemoteFile]] = {}
    for file in files:
        store, path, _ = file._address
        if store.lists_versions and file.folder_size:
            groups.setdefault((store, store.split(path)[0]), []).append(file)
    worth = {
        place: group
        for place, group in groups.items()
        if len(group) >= max(group[0].folder_size // 16, 2)
    }
    jobs = (
        store.start_retrying(functools.partial(store.entries, folder), group[0]._address.url)
        for (store, folder), group in worth.items()
    )
    try:
        list(in_order(jobs))
    except (FileNotFoundError, PermissionError):  # A look at each file will tell.
        return set()
    return {
        file
        for (store, _), group in worth.items()
        for file in group
        if store.listed_version(file._address.path) == file._seen.version and file.tag
    }


def keep(files: Sequence[RemoteFile]) -> None:
    """Give the files of a data set their places in the cache, if it fits."""
    copies = [file._cached for file in files if file._cached]
    admit(copies, sum(file._seen.version.size or 0 for file in files if not file._cached))
    for file in files:
        file._is_kept = True
    for copy in copies:
        mark_used(copy.name)


def with_head_starts(
    numbers: Sequence[int], locations: Sequence[Location], size: int | None
) -> Generator[int, None, None]:
    """See `in_turn`. A whole pass looks further ahead as it goes on, since it may be a peek."""
    files = [locations[number] for number in numbers]
    held: list[int] = [0] if size is None else []
    try:
        for turn, number in enumerate(numbers):
            reach = min(
                turn + 1 + min(4 * turn if size is None else IN_FLIGHT, IN_FLIGHT), len(files)
            )
            while len(held) < reach and sum(held[turn:]) < _HEAD_START_BYTES:
                file = files[len(held)]
                held.append(file._start_ahead(size) if isinstance(file, RemoteFile) else 0)
            yield number
    except BaseException:
        started = (file for file in files[: len(held)] if isinstance(file, RemoteFile))
        cancel([job for file in started for job in file._give_up_head_start()])
        raise
