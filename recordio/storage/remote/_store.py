"""An fsspec file system, as the few requests that reading and writing need."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import errno
import functools
import math
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from recordio._runtime._cancel import check_cancelled
from recordio.storage.remote._jobs import POLL_SECONDS, Job, Request
from recordio.storage.remote._retry import retrying
from recordio.storage.remote._url import public_name

Result = TypeVar("Result")

# Many stores tell times in whole seconds, and web servers make their ETags of those.
SETTLING_SECONDS = 2
_BLOCKING_CONNECTIONS = 8
_TAG_KEYS = (
    *("ETag", "etag", "generation", "blob_id", "sha", "CRC"),
    *("mtime", "LastModified", "last_modified", "updated", "modify", "modificationTime", "created"),
)
_ORIGIN_KEYS = ("endpoint_url", "endpoint", "account_name", "host", "port")
# A forked child must not finalize these: that would unhook the parent's sockets from the event
# queue that both share.
_never_finalized: dict[int, Any] = {}


class Version(NamedTuple):
    """One state of an object.

    Attributes:
        size: None if the server does not tell.
        tag: Its ETag or time, or "" if it has neither.
    """

    size: int | None
    tag: str


class Reply(NamedTuple):
    """An answer whose body is still to be read.

    Attributes:
        start: Where in the object the body starts.
        stop: Where it should stop, if that is known.
        ranged: False if the server sent the whole object in place of a range.
        read: Gives the next piece of the body, or nothing at its end.
        is_settled: False if it is so new that another writing could get the same tag.
    """

    version: Version
    start: int
    stop: int | None
    ranged: bool
    read: Callable[[], Awaitable[bytes]]
    close: Callable[[], object]
    is_settled: bool = True


def parse_content_range(header: str | None) -> tuple[int, int, int | None]:
    """The start, the stop and the object's size."""
    match = re.fullmatch(r"bytes[ =]([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18}|\*)", header or "")
    if not match or int(match[1]) > int(match[2]):
        raise OSError(errno.EINVAL, f"The server sent a bad Content-Range, {header!r}")
    return int(match[1]), int(match[2]) + 1, None if match[3] == "*" else int(match[3])


def range_header(start: int, stop: int | None) -> str:
    return f"bytes={start}-{'' if stop is None else stop - 1}"


def reply_of(data: bytes, version: Version, start: int) -> Reply:
    pieces = [data]

    async def read() -> bytes:
        return pieces.pop() if pieces else b""

    return Reply(version, start, start + len(data), True, read, pieces.clear)


class Store:
    """Any backend. It keeps the backend's options, and connects anew in each process.

    Attributes:
        lists_versions: Whether a listing tells each object's version, by a tag that is new for
            every content.
        round_trip: The seconds that the quickest look at an object took.
        listed: What the latest listing of each folder has told, by folder and name.
    """

    lists_versions = False
    round_trip = math.inf

    def __init__(self, filesystem: Any) -> None:
        self._kind = type(filesystem)
        self._arguments = filesystem.storage_args
        self._options = dict(filesystem.storage_options)
        self._is_async = bool(self._kind.async_impl and filesystem.async_impl)
        self._pools: dict[int, tuple[threading.Semaphore, list[Any]]] = {}
        self._shared: dict[int, Any] = {}
        self.listed: dict[str, dict[str, Version]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pools": {}, "_shared": {}, "listed": {}}

    @property
    def protocols(self) -> set[str]:
        protocol = self._kind.protocol
        return {protocol} if isinstance(protocol, str) else set(protocol)

    @property
    def origin(self) -> str:
        """The server that the options name, since two may have the same URLs."""
        options = {**self._options, **(self._options.get("client_kwargs") or {})}
        return " ".join(public_name(str(options.get(key) or "")) for key in _ORIGIN_KEYS)

    @property
    def _shared_filesystem(self) -> Any:
        if (filesystem := self._shared.get(os.getpid())) is None:
            filesystem = self._kind(*self._arguments, **self._options)
            self._shared[os.getpid()] = _never_finalized[id(filesystem)] = filesystem
        return filesystem

    @contextlib.contextmanager
    def _blocking_filesystem(self) -> Iterator[Any]:
        """Lend a connection. Those of FTP and the like serve one thread at a time."""
        fresh: tuple[threading.Semaphore, list[Any]]
        fresh = threading.Semaphore(_BLOCKING_CONNECTIONS), []
        permits, idle = self._pools.setdefault(os.getpid(), fresh)
        while not permits.acquire(timeout=POLL_SECONDS):
            check_cancelled()
        try:
            check_cancelled()
            try:
                filesystem = idle.pop()
            except IndexError:
                options = {**self._options, "skip_instance_cache": True}
                filesystem = self._kind(*self._arguments, **options)
            try:
                yield filesystem
            except FileNotFoundError:  # Any other failure may have broken the connection.
                idle.append(filesystem)
                raise
            idle.append(filesystem)
        finally:
            permits.release()

    def start(self, request: Request[Result]) -> Job[Result]:
        if not self._is_async:
            return Job(request, None)
        loop = self._shared_filesystem.loop
        running = None
        with contextlib.suppress(RuntimeError):
            running = asyncio.get_running_loop()
        if running is loop:  # A finalizer can run on any thread.
            raise RuntimeError("cannot wait for a request on fsspec's own thread")
        return Job(request, loop)

    def start_retrying(
        self, attempt: Callable[[], Awaitable[Result]], url: str, is_opening: bool = False
    ) -> Job[Result]:
        return self.start(lambda: retrying(attempt, url, self.sleep, is_opening=is_opening))

    def on_own_thread(self, action: Callable[[], None]) -> Callable[[], object]:
        """Wrap what touches a connection, so that any thread may call it without waiting."""
        if not self._is_async:
            return action
        return functools.partial(self._shared_filesystem.loop.call_soon_threadsafe, action)

    async def sleep(self, seconds: float) -> None:
        if self._is_async:
            return await asyncio.sleep(seconds)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            check_cancelled()

    async def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the backend, which must not answer from an old listing."""
        if self._is_async:
            filesystem = self._shared_filesystem
            filesystem.invalidate_cache(arguments[0])
            return await getattr(filesystem, f"_{method}")(*arguments, **options)
        with self._blocking_filesystem() as filesystem:
            filesystem.invalidate_cache(arguments[0])
            return getattr(filesystem, method)(*arguments, **options)

    async def version(self, path: str) -> Version:
        return self._version_in(await self.call("info", path))

    def _version_in(self, details: Mapping[str, Any]) -> Version:
        if details["type"] == "directory":
            raise IsADirectoryError
        if details.get("size") is None:
            raise OSError(errno.ENOTSUP, "The store does not tell the object's size")
        tag = self.tag_in(details)
        if isinstance(tag, datetime.datetime):
            tag = tag.timestamp()
        return Version(int(details["size"]), str(tag).strip('"'))

    def tag_in(self, details: Mapping[str, Any]) -> object:
        return next((details[key] for key in _TAG_KEYS if details.get(key)), "")

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        """Ask for a range, or with no `stop` for all from `start` on."""
        before = known or await self.version(path)
        assert before.size is not None
        stop = before.size if stop is None else min(stop, before.size)
        if start >= stop:
            return reply_of(b"", before, start)
        data = await self.call("cat_file", path, start=start, end=stop)
        # fsspec does not say which version the bytes are of, so only a later look can tell.
        after = await self.version(path)
        if known is None and after != before:
            raise OSError(errno.EIO, "The object keeps changing")
        if after == before and len(data) != stop - start:
            code = errno.EIO if len(data) < stop - start else errno.EINVAL
            raise OSError(code, f"Asked for {stop - start} bytes, and the store sent {len(data)}")
        seconds = re.fullmatch(r"([0-9]{10})(\.0)?", after.tag)
        is_new = seconds and abs(time.time() - int(seconds[1])) < SETTLING_SECONDS
        return reply_of(bytes(data), after, start)._replace(is_settled=not is_new)

    async def entries(self, folder: str) -> list[tuple[str, bool]]:
        """The names in a folder, and whether each is a folder too."""
        found, versions = set(), {}
        for details in await self.call("ls", folder, detail=True):
            # A store may list a file as itself, or the empty object that marks the folder.
            if (path := details["name"].strip("/")) != folder.strip("/"):
                found.add((path.rpartition("/")[2], details["type"] == "directory"))
                if self.lists_versions and details["type"] == "file":
                    versions[path.rpartition("/")[2]] = self._version_in(details)
        self.listed[folder.rstrip("/")] = versions
        return sorted(found)

    def listed_version(self, path: str) -> Version | None:
        folder, name = self.split(path)
        return self.listed.get(folder.rstrip("/"), {}).get(name) if self.lists_versions else None

    async def move(self, source: str, target: str) -> None:
        if self._is_async and not hasattr(self._kind, "_mv"):
            await self.call("mv_file", source, target)
        elif not await self._renamed(source, target):
            # HDFS does not rename onto a file, and fsspec drops its answer.
            older = f"{source}.old"
            has_older = await self._renamed(target, older)
            if not await self._renamed(source, target):
                if has_older:
                    await self._renamed(older, target)
                raise OSError(errno.EPERM, "The store refused to rename the file")
            await self.call("rm_file", older)

    async def _renamed(self, source: str, target: str) -> bool:
        await self.call("mv", source, target)
        try:
            await self.version(source)
        except FileNotFoundError:
            return True
        return False

    def join(self, folder: str, name: str) -> str:
        return f"{folder.removesuffix('/')}/{name}" if folder else name

    def split(self, path: str) -> tuple[str, str]:
        folder, slash, name = path.rpartition("/")
        return folder or slash, name
