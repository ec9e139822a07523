"""Where written bytes go: a new file, the end of an old one, a device or a file object."""

from __future__ import annotations

import abc
import contextlib
import errno
import io
import os
import re
import stat
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from recordio._runtime._descriptors import try_lock, unlock
from recordio.storage.publish._atomic import (
    AtomicFile,
    Identity,
    WholeOrNothing,
    blaming,
    identity_of,
    sync,
    sync_name,
    write_all,
)
from recordio.storage.publish._publisher import publish_together
from recordio.storage.remote._url import is_url, public_name, without_file_scheme


class Writable(Protocol):
    def write(self, data: bytes, /) -> Any: ...


Target: TypeAlias = "str | os.PathLike[str] | Writable"

_OWN_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]+)")
_MOST_LINKS = 40
_TAKEN = "Another writer is appending; close it first, or use a with block"


class Output(WholeOrNothing):
    """An unbuffered stream of bytes. It ends with `finish` and `publish`, or with `release`."""

    name: str
    file: AtomicFile | None = None
    """What `publish` moves into place, unless the bytes are written where they belong."""

    @abc.abstractmethod
    def write(self, data: bytes | memoryview) -> None:
        """Take all of `data`, and keep no reference to it."""

    @abc.abstractmethod
    def flush(self) -> None:
        """Make what was written outlast this process, and with `fsync` this machine."""

    @abc.abstractmethod
    def finish(self) -> None:
        """Flush and close, without publishing."""

    @abc.abstractmethod
    def release(self) -> None:
        """Close without writing anything more. It never raises."""

    def publish(self) -> None:
        """Let readers see the file, if they do not already."""
        if self.file:
            self.file.publish()

    def undo(self) -> None:
        """After a failed write, take back what would spoil older data. It never raises."""

    def discard(self) -> None:
        """Release, and remove what has not appeared. It never raises."""
        self.release()
        if self.file:
            self.file.discard()


class Files(WholeOrNothing):
    """What a writer fills: outputs that appear together. The methods are those of `Output`."""

    name: str
    outputs: Sequence[Output] = ()

    def hidden_files(self) -> list[AtomicFile]:
        return [each.file for each in self.outputs if each.file and not each.file.published]

    def publish(self) -> None:
        publish_together([output.file for output in self.outputs if output.file])

    def flush(self) -> None:
        """Flush, and publish what can still grow afterwards. An object in a store cannot."""
        for output in self.outputs:
            output.flush()
        if all(output.file.is_local for output in self.outputs if output.file):
            self.publish()

    def undo(self) -> None:
        for output in self.outputs:
            output.undo()

    def release(self) -> None:
        for output in self.outputs:
            output.release()

    def discard(self) -> None:
        for output in self.outputs:
            output.discard()


class NewFile(Output):
    """A file that replaces `path` when it is published.

    Without `keep_open` it holds a descriptor only while it writes, so thousands can be in use.
    A file that `follows` the first of its set leaves it to that one to ask a store about rivals.
    """

    file: AtomicFile

    def __init__(
        self, path: str, *, fsync: bool, keep_open: bool = True, follows: bool = False
    ) -> None:
        self.name = public_name(path)
        self.file = _atomic_file(path, fsync, follows)
        self._keep_open = keep_open
        self._rest()

    def _rest(self) -> None:
        if not self._keep_open:
            self.file.close()

    def write(self, data: bytes | memoryview) -> None:
        self.file.write(data)
        self._rest()

    def flush(self) -> None:
        self.file.sync()
        self._rest()

    def finish(self) -> None:
        self.file.finish()

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()


class _Direct(Output):
    """A descriptor that is written in place."""

    def __init__(self, name: str, descriptor: int, fsync: bool) -> None:
        self.name = name
        self._descriptor = descriptor
        self._fsync = fsync

    def write(self, data: bytes | memoryview) -> None:
        with blaming(self.name):
            write_all(self._descriptor, data)

    def flush(self) -> None:
        if self._fsync:
            with blaming(self.name):
                sync(self._descriptor)

    def finish(self) -> None:
        self.flush()
        self._close()

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._close()

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with blaming(self.name):
                os.close(descriptor)


class AppendedFile(_Direct):
    """The end of a regular file, which is created if need be and locked against other appenders.

    Attributes:
        size: The file's size when it was opened or last flushed.
    """

    def __init__(self, path: str, fsync: bool) -> None:
        super().__init__(path, os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666), fsync)
        self._process = os.getpid()
        self._path = os.path.abspath(path)
        self._starting_over = False
        try:
            if not try_lock(self._descriptor):
                raise OSError(errno.EAGAIN, _TAKEN, path)
            self.size = self._end = os.fstat(self._descriptor).st_size
            if fsync:
                sync_name(os.path.realpath(path))
        except BaseException:
            self.release()
            raise

    def head(self, size: int) -> bytes:
        return os.pread(self._descriptor, size, 0)

    def start_over(self) -> None:
        """Make the first write replace what the file has."""
        self._starting_over = True

    def write(self, data: bytes | memoryview) -> None:
        if self._starting_over:
            os.ftruncate(self._descriptor, 0)
            self._starting_over, self.size, self._end = False, 0, 0
        self._end += len(data)
        super().write(data)

    def flush(self) -> None:
        super().flush()
        status = os.fstat(self._descriptor)
        self.size = status.st_size
        try:
            is_lost = not os.path.samestat(status, os.stat(self._path))
        except FileNotFoundError:
            is_lost = not status.st_nlink  # One that was only moved has the records.
        if is_lost or status.st_size != self._end:
            reason = "The file was changed, replaced or deleted meanwhile, so records may be lost"
            raise OSError(errno.ESTALE, f"{reason}; let only one writer use a name", self.name)

    def undo(self) -> None:
        with contextlib.suppress(OSError):
            os.ftruncate(self._descriptor, self.size)

    def _close(self) -> None:
        # A forked child shares the lock. It must neither keep it alive nor give it up.
        if self._descriptor >= 0 and self._process == os.getpid():
            unlock(self._descriptor)
        super()._close()


class _FileObject(Output):
    """The caller's file object, which is flushed but never closed."""

    def __init__(self, file: Writable, fsync: bool) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("the file is in text mode; open it with 'wb', or use sys.stdout.buffer")
        if isinstance(file, io.IOBase) and not file.writable():
            raise io.UnsupportedOperation("the file is not open for writing")
        name = getattr(file, "name", None)
        self.name = name if isinstance(name, str) else f"<{type(file).__name__}>"
        self._file = file
        self._fsync = fsync

    def write(self, data: bytes | memoryview) -> None:
        rest = bytes(data)  # The object may keep what it is given.
        while rest:
            taken = self._file.write(rest)
            if taken is None and not isinstance(self._file, io.RawIOBase):
                return  # Many simple objects take everything and return nothing.
            if not taken:
                raise OSError(errno.EAGAIN, "The file object took no bytes", self.name)
            rest = rest[taken:]

    def flush(self) -> None:
        if flush := getattr(self._file, "flush", None):
            flush()
        if self._fsync and (fileno := getattr(self._file, "fileno", None)):
            with contextlib.suppress(io.UnsupportedOperation):
                sync(fileno())

    def finish(self) -> None:
        self.flush()

    def release(self) -> None:
        pass


def _atomic_file(path: str, fsync: bool, follows: bool) -> AtomicFile:
    """Start a file that will appear at a local path or a URL."""
    if not is_url(path):
        return AtomicFile(path, fsync=fsync)
    from recordio.storage.publish._remote_output import AtomicUpload

    return AtomicUpload(path, guarded=not follows)


def names_beside(path: str) -> list[str]:
    """The names in the folder of an absolute path or a URL."""
    if not is_url(path):
        return os.listdir(os.path.dirname(path))
    from recordio.storage.publish import _remote_output

    return _remote_output.names_beside(path)


def identity_at(path: str) -> Identity | None:
    """What lies at a path or a URL."""
    if not is_url(path):
        return identity_of(path)
    from recordio.storage.publish import _remote_output

    return _remote_output.identity_at(_remote_output.writable_address(path))


def shard_names(target: str, shards: int | None) -> list[str]:
    """`train.csv.gz` alone, or `train-00000-of-00008.csv.gz` and so on."""
    if shards is None:
        return [target]
    suffix = re.search(r"(?i)(?<=[^/])(\.[a-z]+(_record)?)?(\.gz|\.zz)?$", target)
    at = suffix.start() if suffix else len(target)
    return [f"{target[:at]}-{n:05d}-of-{shards:05d}{target[at:]}" for n in range(shards)]


def path_or_url(target: object) -> str:
    if not isinstance(target, (str, bytes, os.PathLike)):
        raise TypeError(f"expected a path or a binary file object, found {type(target).__name__}")
    return without_file_scheme(os.fsdecode(target))


def _own_descriptor(path: str) -> int | None:
    """The descriptor behind a path such as /dev/stdout, which may lead to a regular file."""
    for _ in range(_MOST_LINKS):
        if match := _OWN_DESCRIPTOR.fullmatch(path):
            return int(match[1])
        if not os.path.islink(path):
            break
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    return None


def open_output(target: Target, *, append: bool = False, fsync: bool = False) -> Output:
    """Open a path or wrap a file object. Only a new regular file is hidden until `publish`."""
    if not isinstance(target, (str, os.PathLike)) and hasattr(target, "write"):
        if append:
            raise ValueError("append needs a path, so that the file's records can be checked")
        return _FileObject(target, fsync)
    if is_url(path := path_or_url(target)):
        if append:
            raise ValueError(f"cannot append to the URL {public_name(path)!r}; write a new object")
        return NewFile(path, fsync=fsync)
    if (descriptor := _own_descriptor(path)) is not None:
        with blaming(path):
            return _Direct(path, os.dup(descriptor), fsync)
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return _Direct(path, os.open(path, os.O_WRONLY | os.O_NOCTTY), fsync)
    return AppendedFile(path, fsync) if append else NewFile(path, fsync=fsync)
