"""The members of a remote zip archive.

fsspec would inflate a member from its start for each range, and not notice a new archive.
"""

from __future__ import annotations

import errno
import io
import os
import struct
import threading
import time
import zipfile
import zlib
from typing import Any, NamedTuple

from recordio.storage.remote._download import Address
from recordio.storage.remote._file import RemoteFile
from recordio.storage.remote._retry import GivenUp
from recordio.storage.remote._store import Reply, Store, Version, reply_of

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_PIECE_SIZE = 1 << 20


class _Archive(NamedTuple):
    """One version. `starts` has where the data of the members that were looked at begins."""

    file: RemoteFile
    members: dict[str, zipfile.ZipInfo]
    starts: dict[str, int]


class _ByPosition(io.RawIOBase):
    """What `zipfile` reads the directory from."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0
        self.failure: OSError | None = None

    def seek(self, offset: int, whence: int = 0) -> int:
        base = (0, self._position, self._file.stamp().size)[whence]
        self._position = max(base + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        try:
            data = self._file.read_at(self._position, size if size >= 0 else 2**62)
        except OSError as error:  # `zipfile` would call it a bad archive.
            self.failure = error
            raise
        self._position += len(data)
        return data


class _InOrder:
    """What `zipfile` inflates a member from."""

    def __init__(self, file: RemoteFile, start: int, size: int) -> None:
        self.read = file.open_at(start, start + size).take

    def seekable(self) -> bool:
        return False


class ZipStore(Store):
    """Its requests block, and are made of those to the archive's own store."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._is_async = False
        self._archive: _Archive | None = None
        self._looked_at = 0.0
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_locks": {}, "_looked_at": 0.0}

    @property
    def origin(self) -> str:
        return self._address.store.origin

    def _opened(self, afresh: bool) -> _Archive:
        asked_at = time.monotonic()
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            archive = self._archive
            # One look serves all that asked before it began.
            if archive is None or (afresh and self._looked_at <= asked_at):
                began = time.monotonic()
                file = (archive.file if archive else RemoteFile(self._address)).current()
                if archive is None or file is not archive.file:
                    archive = self._archive = _Archive(file, _members_of(file), {})
                self._looked_at = began
            return archive

    async def entries(self, folder: str) -> list[tuple[str, bool]]:
        prefix = folder.strip("/") + "/" if folder.strip("/") else ""
        names = (name for name in self._opened(False).members if name.startswith(prefix))
        parts = (name.removeprefix(prefix).partition("/") for name in names)
        return sorted({(name, bool(slash)) for name, slash, _ in parts if name})

    async def get(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        try:
            return self._reply(path, start, stop, known)
        except OSError as error:
            raise _final(error) from None

    def _reply(self, path: str, start: int, stop: int | None, known: Version | None) -> Reply:
        file, members, starts = self._opened(afresh=known is None)
        if (member := members.get(path)) is None:
            raise FileNotFoundError
        if member.flag_bits & 1:
            raise OSError(errno.ENOTSUP, "The archive's member is encrypted")
        if path not in starts:
            header = file.read_at(max(member.header_offset, 0), _LOCAL_HEADER.size)
            magic, *lengths = _LOCAL_HEADER.unpack(header.ljust(_LOCAL_HEADER.size))
            if magic != b"PK\3\4":
                raise OSError(errno.EINVAL, "The archive is damaged: a member has no header")
            starts[path] = member.header_offset + len(header) + sum(lengths)
        size = member.file_size
        version = Version(size, f"{file.tag} {member.CRC:x}")
        if member.compress_type == zipfile.ZIP_STORED:
            if starts[path] + size > file.stamp().size:
                raise OSError(errno.EINVAL, "The archive is damaged: a member outruns it")
            stop = size if stop is None else min(stop, size)
            return reply_of(file.read_at(starts[path] + start, stop - start), version, start)
        # A look at the first bytes must not read ahead.
        likely = member.compress_size if stop is None else min(member.compress_size, 1 << 14)
        source: Any = _InOrder(file, starts[path], likely)
        stream = zipfile.ZipExtFile(source, "r", member)

        async def read() -> bytes:
            try:
                return stream.read1(_PIECE_SIZE if stop is None else stop)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise OSError(errno.EINVAL, f"The archive is damaged: {error}") from None
            except OSError as error:
                raise _final(error) from None

        return Reply(version, 0, size, False, read, stream.close)


def _members_of(file: RemoteFile) -> dict[str, zipfile.ZipInfo]:
    source = _ByPosition(file)
    try:
        with zipfile.ZipFile(source) as archive:
            return {member.filename.lstrip("/"): member for member in archive.infolist()}
    except zipfile.BadZipFile as error:
        raise source.failure or OSError(errno.EINVAL, f"The archive is damaged: {error}") from None


def _final(error: OSError) -> OSError:
    """The archive's store has been given its attempts, which must not be multiplied."""
    return GivenUp(error.errno, error.strerror) if error.errno == errno.EIO else error
