"""An object that appears whole or not at all: it is filled locally, and then uploaded."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import tempfile

from recordio.storage._remote_backends import Stores
from recordio.storage._remote_download import Address
from recordio.storage._remote_listing import entries_of
from recordio.storage._remote_url import has_query, is_http, public_name
from recordio.storage.publish._atomic import HIDDEN_SUFFIX, AtomicFile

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
    request = functools.partial(entries_of, address, address.store.split(address.path)[0])
    return [name for name, _ in address.store.start(request).result()]


class AtomicUpload(AtomicFile):
    """A temporary file that becomes the object at `url` once it is finished and published."""

    def __init__(self, url: str) -> None:
        self.retarget(url)
        self._fsync = False  # The store answers an upload only once it has the data.
        self._finished = self.published = False
        self._descriptor, self.hidden_path = tempfile.mkstemp(HIDDEN_SUFFIX, "recordio-")
        self._name = self.hidden_path  # It is the local disk that can fill up.

    def retarget(self, path: str) -> None:
        self._address = writable_address(path)
        self.path = public_name(path)

    def replaces(self) -> bool:
        store, path, url = self._address
        try:
            store.start_retrying(lambda: store.version(path), url).result()
        except FileNotFoundError:
            return False
        return True

    def finish(self) -> None:
        super().finish()
        self._finished = True

    def publish(self) -> None:
        """An object cannot grow, so nothing happens before `finish`."""
        if self.published or not self._finished:
            return
        try:
            self._address.store.start_retrying(self._upload, self._address.url).result()
        except OSError as error:
            reason = f"{error.strerror}; what was written remains in {self.hidden_path!r}"
            raise OSError(error.errno, reason, self.path) from None
        self.published = True
        self.discard()

    async def _upload(self) -> None:
        store, path, _ = self._address
        if store.protocols & ATOMIC_UPLOADS:
            await store.call("put_file", self.hidden_path, path)
            return
        with contextlib.suppress(FileNotFoundError):
            await store.version(path)  # Raises for a folder, which the file would be moved into.
        hidden = store.join(store.split(path)[0], f".{os.urandom(6).hex()}{HIDDEN_SUFFIX}")
        try:
            await store.call("put_file", self.hidden_path, hidden)
            await store.move(hidden, path)
        except Exception:
            with contextlib.suppress(Exception):
                await store.call("rm_file", hidden)
            raise
