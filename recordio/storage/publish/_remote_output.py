"""An object that appears whole or not at all: it is filled locally, and then uploaded."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import tempfile
from collections.abc import Awaitable, Callable
from typing import TypeVar

from recordio.storage.publish._atomic import HIDDEN_SUFFIX, AtomicFile, Identity
from recordio.storage.remote._backends import Stores
from recordio.storage.remote._download import Address
from recordio.storage.remote._listing import entries_of
from recordio.storage.remote._url import has_query, is_http, public_name

Result = TypeVar("Result")

# These show an upload only once it is complete. On the others it gets a hidden name first.
ATOMIC_UPLOADS = {"s3", "gs", "abfs", "az", "oss", "hf"}


def writable_address(url: str) -> Address:
    if is_http(url) or has_query(url) or "::" in url:
        raise io.UnsupportedOperation(
            f"cannot write to {public_name(url)!r}: HTTP URLs, chained URLs and URLs with a query"
            " can only be read"
        )
    if url.endswith("/"):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), public_name(url))
    return Address(*Stores().resolve(url), url)


def names_beside(url: str) -> list[str]:
    """The names in the folder that `url` lies in."""
    address = writable_address(url)
    folder = address.store.split(address.path)[0]
    request = functools.partial(entries_of, address, folder, is_opening=True)
    return [name for name, _ in address.store.start(request).result()]


def identity_at(address: Address, is_opening: bool = False) -> Identity | None:
    store, path, url = address
    try:
        size, tag = store.start_retrying(lambda: store.version(path), url, is_opening).result()
    except (FileNotFoundError, IsADirectoryError, PermissionError):  # It may be write-only.
        return None
    return Identity(size or 0, tag)


class AtomicUpload(AtomicFile):
    """A temporary file that becomes the object at `url` once it is finished and published."""

    is_local = False

    def __init__(self, url: str, guarded: bool = True) -> None:
        self.retarget(url)
        self.guarded = guarded
        self.older = identity_at(self._address, is_opening=True) if guarded else None
        self._fsync = False  # The store answers an upload only once it has the data.
        self.published = False
        self._descriptor, self.hidden_path = tempfile.mkstemp(HIDDEN_SUFFIX, "recordio-")
        self._name = self.hidden_path  # It is the local disk that can fill up.

    def retarget(self, path: str) -> None:
        self._address = writable_address(path)
        self.path = self.named = public_name(path)

    def _ask(self, request: Callable[[], Awaitable[Result]]) -> Result:
        return self._address.store.start_retrying(request, self._address.url).result()

    def present(self) -> Identity | None:
        return identity_at(self._address)

    def _beside(self, name: str) -> str:
        store, path, _ = self._address
        return store.join(store.split(path)[0], name)

    def put_beside(self, name: str) -> None:
        self._ask(lambda: self._address.store.call("pipe_file", self._beside(name), b""))

    def remove_beside(self, name: str) -> None:
        store, path = self._address.store, self._beside(name)
        if self._ask(lambda: store.call("exists", path)):
            self._ask(lambda: store.call("rm_file", path))

    def take_place(self) -> None:
        self._ask(self._upload)
        self.published = True
        self.discard()

    async def _upload(self) -> None:
        store, path, _ = self._address
        if store.protocols & ATOMIC_UPLOADS:
            await store.call("put_file", self.hidden_path, path)
            return
        with contextlib.suppress(FileNotFoundError):
            await store.version(path)  # Raises for a folder, which the file would be moved into.
        hidden = self._beside(f".{os.urandom(6).hex()}{HIDDEN_SUFFIX}")
        try:
            await store.call("put_file", self.hidden_path, hidden)
            await store.move(hidden, path)
        except Exception:
            with contextlib.suppress(Exception):
                await store.call("rm_file", hidden)
            raise
