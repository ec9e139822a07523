"""An object behind a URL, as an input."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.storage._cache import mark_used
from recordio.storage._input import ChunkInput
from recordio.storage._listing import INDEX_SUFFIX, TEXT_INDEX_SUFFIXES
from recordio.storage._location import HEAD_SIZE, Location, SeekableLocation, Stamp
from recordio.storage.remote._content import REQUEST_SIZE, Content
from recordio.storage.remote._copy import CachedCopy, admit
from recordio.storage.remote._download import Address, Download
from recordio.storage.remote._jobs import IN_FLIGHT, Job, cancel, in_order
from recordio.storage.remote._sighting import Sighting, identity_of, sight
from recordio.storage.remote._store import Store
from recordio.storage.remote._url import is_http, public_name, url_of

_HEAD_START_BYTES = 1 << 25
_TAIL_SIZE = 1 << 12
_INDEX_SUFFIXES = (INDEX_SUFFIX, *TEXT_INDEX_SUFFIXES)


class RemoteFile(SeekableLocation):
    """The version of an object that was there when it was first seen.

    Every read is of that version, or fails.
    """

    is_remote = True
    folder_size = 0
    """How many names its folder had, if it was listed."""
    fresh_until = 0.0
    """Until then, by `time.monotonic`, the look that opened it stands for the next one."""
    _is_kept = False
    _tail = b""

    def __init__(self, address: Address, seen: Sighting | None = None) -> None:
        self.name = public_name(address.url)
        self._address = address
        if seen is not None:
            self._seen = seen

    def __getstate__(self) -> dict[str, Any]:
        here = ("content", "fresh_until", "_side_files", "_doubted")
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
    def content(self) -> Content:
        return Content(self._address, self._seen)

    @property
    def _cached(self) -> CachedCopy | None:
        return self.content.cached

    @property
    def identity(self) -> str:
        """What tells it from other objects. It may hold a token, so only its digest is stored."""
        return identity_of(self._address)

    def cached_copy(self) -> CachedCopy | None:
        return self._cached if self._cached and self._cached.exists() else None

    def fills_cache(self) -> bool:
        return bool(self._cached and self._seen.ranged and self._cached.takes_more())

    @lazy
    def _doubted(self) -> set[tuple[int, int]]:
        return set()

    def doubt(self, start: int, stop: int) -> None:
        """Have a range fetched anew when it is next read, unless that was done before."""
        if (start, stop) in self._doubted:
            return
        if self._cached:
            self._cached.forget(start, stop)
        self._fingerprints.clear()
        if start < len(self.head):
            seen = self._start_sighting().result()
            if seen.version == self._seen.version and seen.head != self.head:
                self._seen, self.head, self.content = seen, seen.head, Content(self._address, seen)
        self._doubted.add((start, stop))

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

    def whole(self, most: int, meanwhile: Callable[[], object]) -> bytes | None:
        """All of a side file, mostly in one request. None if it has over `most` bytes."""
        job = self._address.store.start(functools.partial(sight, self._address, REQUEST_SIZE))
        try:
            meanwhile()
            seen = job.result()
        finally:
            cancel([job])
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
        # A stamp is only ever compared, so a number that stands for the tag serves as the time.
        moment = int(hex_digest(self.tag.encode(errors="replace"), 15), 16)
        return Stamp(self.content.size, moment)

    def fingerprint(self, size: int) -> str:
        if (found := self._fingerprints.get(size)) is None:
            found = self._fingerprints[size] = super().fingerprint(size)
        return found

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.stamp().size)
        if self._tail and offset >= (before := self.stamp().size - len(self._tail)):
            return self._tail[offset - before : stop - before]
        starts = range(offset, stop, REQUEST_SIZE)
        return b"".join(self.read_each([(at, min(stop - at, REQUEST_SIZE)) for at in starts]))

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        return self.content.read_each(ranges)

    def open(self) -> ChunkInput:
        return self.content.open()

    @property
    def reads_ranges(self) -> bool:
        return self._seen.ranged

    def open_at(self, start: int, likely_stop: int) -> ChunkInput:
        if not self._seen.ranged:
            return ChunkInput(self._chunks_from(start))
        likely = self.content.between(start, likely_stop)
        return ChunkInput(itertools.chain(likely, self._chunks_from(likely_stop)))

    def _start_ahead(self, wanted: int | None) -> int:
        """See `Content.start_ahead`. With 0, only the side files are asked for."""
        if self._seen.ranged and not wanted:
            # At its end, the last lines of its indexes show whether it was cut.
            names = [name for name in self.neighbours if name.endswith(_INDEX_SUFFIXES)]
            begin = self._address.store.start
            self._side_files = {}  # Or `sibling` would wait for those of an earlier pass.
            self._side_files = {name: begin(self.sibling(name)._with_ends) for name in names}
        return 0 if wanted == 0 else self.content.start_ahead(wanted)

    def _give_up_head_start(self) -> list[Job[Any]]:
        return [*self.content.give_up_head_start(), *vars(self).pop("_side_files", {}).values()]


def look_again(files: Sequence[RemoteFile]) -> list[RemoteFile]:
    """The present version of each file, which is the same object if it has not changed."""
    if time.monotonic() < min((vars(file).pop("fresh_until", 0.0) for file in files), default=0.0):
        return list(files)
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
        file._is_kept, file.content.swept = True, 0
    for copy in copies:
        mark_used(copy.name)


def with_head_starts(
    numbers: Sequence[int], locations: Sequence[Location], size: int | None
) -> Generator[int, None, None]:
    """See `in_turn`. A whole pass looks further ahead as it goes on, since it may be a peek."""
    files = [locations[number] for number in numbers]
    held: list[int] = [0] if size is None else []
    most = _HEAD_START_BYTES if size is None else 2 * _HEAD_START_BYTES  # A whole sample.
    try:
        for turn, number in enumerate(numbers):
            reach = min(
                turn + 1 + min(4 * turn if size is None else IN_FLIGHT, IN_FLIGHT), len(files)
            )
            while len(held) < reach and sum(held[turn:]) < most:
                file = files[len(held)]
                held.append(file._start_ahead(size) if isinstance(file, RemoteFile) else 0)
            yield number
    except BaseException:
        started = (file for file in files[: len(held)] if isinstance(file, RemoteFile))
        cancel([job for file in started for job in file._give_up_head_start()])
        raise
