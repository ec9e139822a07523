"""The places that bytes come from, and two kinds of them: file objects and pipes."""

from __future__ import annotations

import abc
import io
import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.errors import TruncatedFileError
from recordio.storage._input import ChunkInput, FileInput

HEAD_SIZE = 512
_CHUNK_SIZE = 1 << 19
_SAMPLE_SIZE = 4096
_SAMPLES = 4
_LocationT = TypeVar("_LocationT", bound="Location")


class Stamp(NamedTuple):
    """What shows cheaply that a file has changed. The times are 0 where there are none."""

    size: int
    modified_ns: int = 0
    changed_ns: int = 0


class Location(abc.ABC):
    """One input.

    Attributes:
        name: What errors call it.
        pattern: The glob that its base name matched, if a folder or glob brought it in.
        neighbours: The names in its folder that may tell of it, where those are known.
        orphans: The files of its folder that only an index is left of. One file there has them.
        catalogued: How many records a data set's description lists for it.
        local_path: Its absolute path, if it is a regular file on this machine.
        is_remote: Whether each read is a request to a store, so that many should be sent at once.
        is_all_wanted: Whether this process is about to read all of it, in any order.
    """

    name: str
    pattern: str | None = None
    neighbours: tuple[str, ...] = ()
    orphans: tuple[str, ...] = ()
    catalogued: int | None = None
    local_path: bytes | None = None
    is_remote = False
    is_all_wanted = False

    @abc.abstractmethod
    def open(self) -> FileInput | ChunkInput:
        """Start reading from the first byte."""

    @lazy
    def head(self) -> bytes:
        """The first bytes, which tell what kind of file it is."""
        return self.open().peek(HEAD_SIZE)

    def head_of(self, opened: FileInput | ChunkInput) -> bytes:
        """The first bytes of what `open` has just given."""
        return opened.peek(HEAD_SIZE)

    @property
    def listed(self) -> bool:
        """Whether the user never named it."""
        return self.pattern is not None

    def current(self) -> Location:
        """The input as it is now. That is this object, unless it has changed."""
        return self

    def confirm(self) -> None:  # noqa: B027
        """Raise if what was read may have come from another version."""

    def sibling(self, file_name: str) -> SeekableLocation:
        """Another file of its folder, which need not exist."""
        raise FileNotFoundError(file_name)

    def _succeeded_by(self, newer: _LocationT) -> _LocationT:
        newer.pattern, newer.neighbours = self.pattern, self.neighbours
        newer.catalogued = self.catalogued
        return newer


class SeekableLocation(Location):
    """An input that can be read again, and by position."""

    @abc.abstractmethod
    def stamp(self) -> Stamp: ...

    @abc.abstractmethod
    def read_at(self, offset: int, size: int) -> bytes:
        """Read `size` bytes, or fewer at the end."""

    @property
    def reads_ranges(self) -> bool:
        """Whether a part can be had without fetching the whole."""
        return True

    def open_at(self, start: int, likely_stop: int) -> FileInput | ChunkInput:
        """Read on from `start`. Little is read ahead past `likely_stop`."""
        return ChunkInput(self._chunks_from(start))

    def _chunks_from(self, offset: int) -> Iterator[bytes]:
        while chunk := self.read_at(offset, _CHUNK_SIZE):
            yield chunk
            offset += len(chunk)

    def read_each(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """Read at each offset and size."""
        return [self.read_at(offset, size) for offset, size in ranges]

    def fingerprint(self, size: int) -> str:
        """Identify the content by its size and samples, whatever its path and times."""
        return fingerprint_of(size, self.read_each)

    def pinned(self) -> SeekableLocation:
        """The input, read only as it is now, where its kind allows that."""
        return self


def fingerprint_of(size: int, read_each: Callable[[list[tuple[int, int]]], list[bytes]]) -> str:
    ranges = [(0, size)]
    if size > _SAMPLES * _SAMPLE_SIZE:
        last = size - _SAMPLE_SIZE
        ranges = [(last * each // (_SAMPLES - 1), _SAMPLE_SIZE) for each in range(_SAMPLES)]
    return hex_digest(b"%d:%b" % (size, b"".join(read_each(ranges))), 32)


class SeekableObject(SeekableLocation):
    """A binary file object, from the position at which it was given."""

    def __init__(self, file: Any, name: str, start: int | None = None) -> None:
        self.name = name
        self._file = file
        self._start = file.tell() if start is None else start
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._first_stamp: Stamp | None = None

    def current(self) -> SeekableObject:
        # Asking for the size may inflate all of it, so only do that if someone has before.
        if self._first_stamp is None or self._first_stamp == self.stamp():
            return self
        return SeekableObject(self._file, self.name, self._start)

    def open(self) -> ChunkInput:
        return ChunkInput(self._chunks())

    def _chunks(self) -> Iterator[bytes]:
        # Seeking to the end of a decompressing wrapper would inflate all of it.
        expected = self.stamp().size if _plain_descriptor(self._file) is not None else 0
        offset, size = 0, HEAD_SIZE
        while chunk := self._read_some(offset, size):
            yield chunk
            offset, size = offset + len(chunk), _CHUNK_SIZE
        if offset < expected:
            raise TruncatedFileError(f"the file had {expected} bytes, and shrank while it was read")

    def stamp(self) -> Stamp:
        if (descriptor := _plain_descriptor(self._file)) is not None:
            self._file.flush()
            end = os.fstat(descriptor).st_size
        else:
            with self._turn():
                self._file.seek(0, os.SEEK_END)
                end = self._file.tell()
        stamp = Stamp(max(end - self._start, 0))
        self._first_stamp = self._first_stamp or stamp
        return stamp

    def read_at(self, offset: int, size: int) -> bytes:
        parts = []
        while size and (part := self._read_some(offset, size)):
            parts.append(part)
            offset, size = offset + len(part), size - len(part)
        return b"".join(parts)

    def _read_some(self, offset: int, size: int) -> bytes:
        if (descriptor := _plain_descriptor(self._file)) is not None:
            # A descriptor's own position would be shared with forked processes.
            return os.pread(descriptor, size, self._start + offset)
        with self._turn():
            self._file.seek(self._start + offset)
            return _read_once(self._file, size) or b""

    def _turn(self) -> threading.Lock:
        if self._pid != os.getpid():
            if not isinstance(self._file, io.BytesIO):
                raise io.UnsupportedOperation(
                    f"{self.name} is a file object of another process; give a path instead"
                )
            self._lock, self._pid = threading.Lock(), os.getpid()  # The fork may copy it held.
        return self._lock

    def __reduce__(self) -> tuple[Any, ...]:
        return SeekableObject, (self._file, self.name, self._start)


class Pipe(Location):
    """A pipe, device or file object that gives its bytes once. It is opened on first use."""

    def __init__(self, source: Any, name: str) -> None:
        self.name = name
        self._descriptors: list[int] = []  # One, once it is open, if it has any.
        self._input: ChunkInput | None = ChunkInput(_pipe_chunks(source, self._descriptors))

    def stays_silent(self, seconds: float) -> bool:
        """Whether no more bytes come within this time, where that can be told."""
        return any(not _is_readable(each, seconds) for each in self._descriptors.copy())

    @lazy
    def head(self) -> bytes:
        return self._unread().peek(HEAD_SIZE)

    def open(self) -> ChunkInput:
        unread, self._input = self._unread(), None
        return unread

    def _unread(self) -> ChunkInput:
        if self._input is None:
            raise io.UnsupportedOperation(f"{self.name} is a pipe, and can be read only once")
        return self._input

    def __reduce__(self) -> tuple[Any, ...]:
        return _spent_pipe, (self.name, self.__dict__.get("head", b""))


def _spent_pipe(name: str, head: bytes) -> Pipe:
    """What another process gets of a pipe: enough to name it, and none of its bytes."""
    pipe = Pipe(None, name)
    pipe.head = head
    pipe.open()
    return pipe


def _plain_descriptor(file: Any) -> int | None:
    """The descriptor of a file object that gives that descriptor's bytes unchanged."""
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    return raw.fileno() if type(raw) is io.FileIO else None


def _read_once(file: Any, size: int) -> bytes | None:
    """What is there, without waiting for `size` bytes or losing some to a later failure."""
    has_read1 = getattr(type(file), "read1", io.BufferedIOBase.read1) is not io.BufferedIOBase.read1
    try:
        data: bytes | None = file.read1(size) if has_read1 else file.read(size)
    except EOFError as error:  # How decompressing wrappers report a cut.
        raise TruncatedFileError(f"the file object ends early ({error})") from None
    return data


def _can_seek(file: Any) -> bool:
    try:
        # A decompressing wrapper claims to seek even over a pipe.
        return bool((getattr(file, "fileobj", None) or file).seekable())
    except AttributeError:  # Members of a streamed tar file raise it too.
        return False


def _pipe_chunks(source: Any, descriptors: list[int]) -> Iterator[bytes]:
    if isinstance(source, str):
        with open(source, "rb", buffering=0) as file:
            yield from _pipe_chunks(file, descriptors)
        return
    if (descriptor := _plain_descriptor(source)) is not None:
        descriptors.append(descriptor)
    try:
        while (chunk := _read_once(source, _CHUNK_SIZE)) != b"":
            if chunk is not None:
                yield bytes(chunk)
            elif descriptor is None:
                raise BlockingIOError("a file object that does not block cannot be read")
            # Waiting here and not in `read` lets a loader stop while the pipe is silent.
            while descriptor is not None and not _is_readable(descriptor, 0.1):
                check_cancelled()
    finally:
        descriptors.clear()


def _is_readable(descriptor: int, within_seconds: float) -> bool:
    import selectors

    is_macos = os.uname().sysname == "Darwin"  # There, `poll` does not work on devices.
    with selectors.SelectSelector() if is_macos else selectors.PollSelector() as waiter:
        waiter.register(descriptor, selectors.EVENT_READ)
        return bool(waiter.select(within_seconds))


def location_of_object(file: Any) -> Location:
    if isinstance(file, io.TextIOBase):
        raise TypeError("expected a binary file object, found a text one; open it with 'rb'")
    name = getattr(file, "name", None)
    name = name if isinstance(name, str) else f"<{type(file).__name__}>"
    descriptor = _plain_descriptor(file)
    is_device = descriptor is not None and not stat.S_ISREG(os.fstat(descriptor).st_mode)
    if is_device or not _can_seek(file):
        return Pipe(file, name)
    if descriptor is not None:
        file.flush()
    return SeekableObject(file, name)
