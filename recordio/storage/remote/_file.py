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
from recordio.storage._input import ChunkInput
from recordio.storage._location import HEAD_SIZE, SeekableLocation, Stamp
from recordio.storage.remote._download import Address, Download
from recordio.storage.remote._jobs import Job, in_order
from recordio.storage.remote._store import Version
from recordio.storage.remote._url import is_http, public_name

FIRST_REQUEST_SIZE = 1 << 20
REQUEST_SIZE = 1 << 22
_MOST_AHEAD = 8
_MOST_AHEAD_IN_PROCESS = 32


class Sighting(NamedTuple):
    """What one request for an object's first bytes shows."""

    version: Version
    head: bytes
    ranged: bool


async def sight(address: Address) -> Sighting:
    download = Download(address, None, 0, HEAD_SIZE)
    head = await download.whole()
    assert download.version is not None
    return Sighting(download.version, head, download.ranged and download.version.size is not None)


class _ReadAhead:
    """How many requests a stream has under way: more as it goes on, fewer if others are open."""

    streams: ClassVar[weakref.WeakSet[_ReadAhead]] = weakref.WeakSet()

    def __init__(self) -> None:
        self.chunks = 0
        self.streams.add(self)

    def window(self) -> int:
        share = _MOST_AHEAD_IN_PROCESS // len(self.streams)
        return max(min(2 + self.chunks, _MOST_AHEAD, share), 1)


class _Copy:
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

    def __init__(self, address: Address, seen: Sighting | None = None) -> None:
        self.name = public_name(address.url)
        self._address = address
        if seen is not None:
            self._seen = seen

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_copy"}

    def _start_sighting(self) -> Job[Sighting]:
        return self._address.store.start(functools.partial(sight, self._address))

    @lazy
    def _seen(self) -> Sighting:
        return self._start_sighting().result()

    @lazy
    def head(self) -> bytes:
        return self._seen.head

    @lazy
    def _copy(self) -> _Copy:
        return _Copy(self._in_one_request(self._seen.version))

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
        store, path, url = self._address
        bare, query = self._split_query()
        other = store.join(store.split(bare)[0], file_name) + query
        return RemoteFile(Address(store, other, url_of(other, path, url)))

    def current(self) -> RemoteFile:
        return look_again([self])[0]

    def stamp(self) -> Stamp:
        size, tag = self._seen.version
        # A stamp is only ever compared, so a number that stands for the tag serves as the time.
        moment = int(hex_digest(tag.encode(errors="replace"), 15), 16)
        return Stamp(self._copy.size if size is None else size, moment)

    def fingerprint(self, size: int) -> str:
        if size not in self._fingerprints:
            self._fingerprints[size] = super().fingerprint(size)
        return self._fingerprints[size]

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.stamp().size)
        starts = range(offset, stop, REQUEST_SIZE)
        return b"".join(self.read_each([(at, min(stop - at, REQUEST_SIZE)) for at in starts]))

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return list(read_ranges([(self, offset, size) for offset, size in ranges]))

    def _start_reading(self, seen: Sighting, start: int, stop: int) -> Job[bytes]:
        return self._address.store.start(Download(self._address, seen.version, start, stop).whole)

    def _at_hand(self, offset: int, size: int) -> bool:
        return not self._seen.ranged or offset + size <= len(self.head) or not size

    def _read_at_hand(self, offset: int, size: int) -> bytes:
        if offset + size <= len(self.head) or not size:
            return self.head[offset : offset + size]
        return self._copy.read_at(offset, size)

    def open(self) -> ChunkInput:
        if self._seen.ranged:
            return ChunkInput(self._in_ranges(self._seen))
        if copy := vars(self).get("_copy"):
            starts = range(0, copy.size, REQUEST_SIZE)
            return ChunkInput(copy.read_at(at, REQUEST_SIZE) for at in starts)
        return ChunkInput(self._in_one_request(self._seen.version))

    @property
    def reads_ranges(self) -> bool:
        return self._seen.ranged

    def open_at(self, start: int, likely_stop: int) -> ChunkInput:
        if not self._seen.ranged:
            return ChunkInput(self._chunks_from(start))
        edges = [*range(start, likely_stop, REQUEST_SIZE), likely_stop]
        ahead = self._between(self._seen, edges)
        return ChunkInput(itertools.chain(ahead, self._chunks_from(likely_stop)))

    def _in_ranges(self, seen: Sighting) -> Iterator[bytes]:
        yield seen.head
        size = seen.version.size or 0
        first = len(seen.head)
        if first >= size:
            return
        edges = itertools.chain([first], range(FIRST_REQUEST_SIZE, size, REQUEST_SIZE), [size])
        yield from self._between(seen, edges)

    def _between(self, seen: Sighting, edges: Iterable[int]) -> Iterator[bytes]:
        jobs = (self._start_reading(seen, *pair) for pair in itertools.pairwise(edges))
        ahead = _ReadAhead()
        with contextlib.closing(in_order(jobs, ahead.window)) as chunks:
            for chunk in chunks:
                ahead.chunks += 1
                yield chunk

    def _in_one_request(self, version: Version) -> Iterator[bytes]:
        store, pid = self._address.store, os.getpid()
        download = Download(self._address, version, 0, None)
        take = functools.partial(download.take, FIRST_REQUEST_SIZE)
        close = store.on_own_thread(download.close)
        try:
            while chunk := store.start(take).result():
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
        file._start_reading(file._seen, offset, offset + size)
        for file, offset, size in ranges
        if not file._at_hand(offset, size)
    )
    with contextlib.closing(in_order(jobs)) as results:
        for file, offset, size in ranges:
            yield file._read_at_hand(offset, size) if file._at_hand(offset, size) else next(results)


def look_again(files: Sequence[RemoteFile]) -> list[RemoteFile]:
    """The present version of each file, which is the same object if it has not changed."""
    sightings = list(in_order(file._start_sighting() for file in files))
    return [
        file
        if seen == vars(file).get("_seen")
        else file._succeeded_by(RemoteFile(file._address, seen))
        for file, seen in zip(files, sightings, strict=True)
    ]
