"""A regular file on this machine, as an input."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from recordio._runtime._lazy import lazy
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._input import ChunkInput, FileInput
from recordio.storage._location import HEAD_SIZE, SeekableLocation, Stamp, fingerprint_of

# From this size on, taking samples costs nothing beside reading the file.
_WORTH_SAMPLING = 1 << 22
_TAIL_SIZE = 512


def _stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class LocalFile(SeekableLocation):
    """Whatever lies at a path at the time of each call."""

    local_path: bytes

    def __init__(self, path: str, cwd: Callable[[], str] = os.getcwd) -> None:
        self.name = path
        # Absolute, so that it survives a change of the working directory.
        self._path = path if path.startswith("/") else f"{cwd()}/{path}"
        self.local_path = os.fsencode(self._path)

    def open(self) -> FileInput | ChunkInput:
        return self.open_at(0, 0)

    def open_at(self, start: int, likely_stop: int) -> FileInput | ChunkInput:
        return FileInput(self.local_path, self.name, start)

    def stamp(self) -> Stamp:
        return _stamp_of(os.stat(self._path))

    def read_at(self, offset: int, size: int) -> bytes:
        return FileInput(self.local_path, self.name).peek(size, offset)

    def sibling(self, file_name: str) -> LocalFile:
        other = LocalFile(os.path.join(os.path.dirname(self._path), file_name))
        other.name = os.path.join(os.path.dirname(self.name), file_name)
        return other

    def pinned(self) -> FileVersion:
        return self._version(os.stat(self._path))

    def _version(self, status: os.stat_result) -> FileVersion:
        version = FileVersion(self._path, status)
        version.name = self.name
        return self._succeeded_by(version)


class FileVersion(LocalFile):
    """A file as `status` found it. Every read is of that version, or fails.

    The file may be touched, and may grow, which is not read. Its fingerprint vouches for that, or
    else its first and last bytes.
    """

    def __init__(
        self, path: str, status: os.stat_result, cwd: Callable[[], str] = os.getcwd
    ) -> None:
        super().__init__(path, cwd)
        self._stamp = _stamp_of(status)
        self._inode: int | None = status.st_ino
        self._fingerprint: str | None = None
        self._tail: bytes | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inode": None}  # Another machine may have a copy of its own.

    def stamp(self) -> Stamp:
        return self._stamp

    def pinned(self) -> FileVersion:
        return self

    def current(self) -> FileVersion:
        status = os.stat(self._path)
        is_same = (status.st_size, status.st_mtime_ns, status.st_ctime_ns) == self._stamp
        return self if is_same else self._version(status)

    @lazy
    def head(self) -> bytes:
        file, size = self._opened(), self._stamp.size
        if file is None:
            return b""
        self._tail = file.peek(_TAIL_SIZE, size - _TAIL_SIZE) if size > HEAD_SIZE else b""
        return file.peek(min(size or HEAD_SIZE, HEAD_SIZE))

    def head_of(self, opened: FileInput | ChunkInput) -> bytes:
        return vars(self).get("head") or opened.peek(HEAD_SIZE)

    def _opened(self, start: int = 0) -> FileInput | None:
        """None for a file that was empty and no longer is."""
        file = FileInput(self.local_path, self.name, start)
        size, modified_ns, _ = self._stamp
        if file.size != size or file.modified_ns != modified_ns:
            if self.vouch_for(file.fd)[0] > size == 0:
                return None
            file.stop_at(size)
        return file

    def open_at(self, start: int, likely_stop: int) -> FileInput | ChunkInput:
        if self._stamp.size >= _WORTH_SAMPLING:
            self.fingerprint(self._stamp.size)
        return self._opened(start) or ChunkInput(())

    def read_at(self, offset: int, size: int) -> bytes:
        return self.read_each([(offset, size)])[0]

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        file, end = self._opened(), self._stamp.size or 2**62  # See `FileInput` about 0.
        return [file.peek(max(min(size, end - at), 0), at) if file else b"" for at, size in ranges]

    def fingerprint(self, size: int) -> str:
        if self._fingerprint is None:
            self._fingerprint = super().fingerprint(self._stamp.size)
        return self._fingerprint

    def confirm(self) -> None:
        # A file that was replaced or deleted stayed as it was for those who had opened it.
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(self._path)
            is_changed = (status.st_size, status.st_mtime_ns) != self._stamp[:2]
            if is_changed and status.st_ino == self._inode:
                self._opened()

    def vouch_for(self, descriptor: int) -> tuple[int, int]:
        """Raise unless an open file has this version's bytes. Return its size and time."""
        status, size = os.fstat(descriptor), self._stamp.size
        state = status.st_size, status.st_mtime_ns
        if state == self._stamp[:2]:
            return state
        if self._inode not in (None, status.st_ino):
            change = "was replaced"
        elif status.st_size < size:
            reason = f"the file had {size} bytes, and shrank to {status.st_size} while in use"
            raise TruncatedFileError(reason, self.name)
        elif self._starts_alike(descriptor, has_grown=status.st_size > size):
            return state
        else:
            change = "has changed"
        raise CorruptRecordError(
            f"the file {change} while in use, and its two versions must not be mixed; open the"
            " data again",
            self.name,
        )

    def _starts_alike(self, descriptor: int, has_grown: bool) -> bool:
        def read_each(ranges: list[tuple[int, int]]) -> list[bytes]:
            return [os.pread(descriptor, size, offset) for offset, size in ranges]

        if self._fingerprint is not None:
            return fingerprint_of(self._stamp.size, read_each) == self._fingerprint
        if self._tail is None or "head" not in vars(self):  # Nothing has been read of it yet.
            return has_grown
        ends = [(0, len(self.head)), (self._stamp.size - len(self._tail), len(self._tail))]
        return read_each(ends) == [self.head, self._tail]
