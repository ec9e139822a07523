"""The few things that committing does to a folder, on a file system or behind a URL."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from collections.abc import Awaitable, Callable, Iterable

from recordio.storage.publish import sync_name
from recordio.storage.publish._remote_output import ATOMIC_UPLOADS, writable_address
from recordio.storage.remote._jobs import in_order
from recordio.storage.remote._listing import entries_of
from recordio.storage.remote._retry import retrying
from recordio.storage.remote._url import is_url, public_name


def folder_at(path: str) -> _LocalFolder | _RemoteFolder:
    """Names are relative to it, and may have a slash. It pickles."""
    return _RemoteFolder(path) if is_url(path) else _LocalFolder(path)


class _LocalFolder:
    def __init__(self, path: str) -> None:
        # Executors have other working directories.
        self._path = os.path.join(os.getcwd(), path)

    def path_of(self, name: str) -> str:
        return os.path.join(self._path, name)

    def entries(self, subfolder: str = "") -> dict[str, bool]:
        """The names in it, and whether each is a folder. A missing folder has none."""
        try:
            with os.scandir(self.path_of(subfolder)) as found:
                return {entry.name: entry.is_dir() for entry in found}
        except FileNotFoundError:
            return {}

    def make(self, subfolder: str) -> None:
        os.makedirs(self.path_of(subfolder), exist_ok=True)

    def move(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Rename files. When it raises, none is still under way."""
        for source, target in pairs:
            os.replace(self.path_of(source), self.path_of(target))

    def remove(self, names: Iterable[str]) -> None:
        """Delete files, if they are there."""
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path_of(name))

    def remove_empty(self, subfolder: str) -> None:
        os.rmdir(self.path_of(subfolder))

    def sync(self) -> None:
        """Wait until the names are on the disk."""
        sync_name(self.path_of("."))


class _RemoteFolder:
    """Like `_LocalFolder`."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._address = store, path, _ = writable_address(self._url)
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            store.start_retrying(lambda: store.version(path), url, is_opening=True).result()
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), public_name(url))

    def path_of(self, name: str) -> str:
        return f"{self._url}/{name}"

    def _inside(self, name: str) -> str:
        store, path, _ = self._address
        return store.join(path, name) if name else path

    def _run(self, requests: Iterable[Callable[[], Awaitable[object]]]) -> None:
        """Send requests side by side. After a failure, wait for those that were sent."""
        store, failures = self._address.store, list[Exception]()

        async def noting_failure(request: Callable[[], Awaitable[object]]) -> None:
            try:
                await retrying(request, self._url, store.sleep)
            except Exception as error:
                failures.append(error)

        wanted = (functools.partial(noting_failure, each) for each in requests if not failures)
        for _ in in_order(map(store.start, wanted)):
            pass
        if failures:
            raise failures[0]

    def entries(self, subfolder: str = "") -> dict[str, bool]:
        request = functools.partial(entries_of, self._address, self._inside(subfolder))
        return dict(self._address.store.start(request).result())

    def make(self, subfolder: str) -> None:
        store, path = self._address.store, self._inside(subfolder)
        if not store.protocols & ATOMIC_UPLOADS:  # Those have no folders, and would make a bucket.
            self._run([lambda: store.call("makedirs", path, exist_ok=True)])

    def move(self, pairs: Iterable[tuple[str, str]]) -> None:
        move = self._address.store.move
        self._run(functools.partial(move, *map(self._inside, pair)) for pair in pairs)

    def remove(self, names: Iterable[str]) -> None:
        async def remove_one(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                await self._address.store.call("rm_file", self._inside(name))

        self._run(functools.partial(remove_one, name) for name in names)

    def remove_empty(self, subfolder: str) -> None:
        store, path = self._address.store, self._inside(subfolder)
        if not store.protocols & ATOMIC_UPLOADS:
            self._run([lambda: store.call("rmdir", path)])

    def sync(self) -> None:
        """A store answers only once it has the data."""
