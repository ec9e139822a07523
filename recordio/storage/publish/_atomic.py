"""A file that appears whole or not at all."""

from __future__ import annotations

import abc
import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from typing import TypeVar

HIDDEN_SUFFIX = ".partial"
# File systems allow 255 bytes, and the hidden name adds a dot, a token and the suffix.
_LONGEST_STEM = 200
_Self = TypeVar("_Self")


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    """Write all of `data`, a run of single bytes, however little each call takes."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            import selectors

            with selectors.DefaultSelector() as selector:
                selector.register(descriptor, selectors.EVENT_WRITE)
                selector.select()


def sync(descriptor: int) -> None:
    """Wait until the data is on the disk. Pipes and most devices have nothing to wait for."""
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's cache.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise


def sync_name(path: str) -> None:
    """Wait until the folder's entry for `path` is on the disk."""
    descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """Make the system's errors name `path`, rather than a hidden file or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None


def _replaced(path: str) -> os.stat_result | None:
    """Describe the file at `path`. A rename would get past checks that `open` makes."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    if not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    return status


def _inherit(descriptor: int, older: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner, group in ((-1, older.st_gid), (older.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(older.st_mode))


class WholeOrNothing(abc.ABC):
    """As a context manager it is published if the block ends well, and discarded if not."""

    @abc.abstractmethod
    def finish(self) -> None: ...
    @abc.abstractmethod
    def publish(self) -> None: ...
    @abc.abstractmethod
    def discard(self) -> None: ...

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.finish()
                self.publish()
        finally:
            self.discard()


class AtomicFile(WholeOrNothing):
    """A hidden file beside `path` that takes its place at `publish`.

    Symlinks are followed, and an older file's mode is kept.

    Attributes:
        path: Where the file will appear: absolute, with symlinks resolved.
        hidden_path: Where it lies until then.
        published: Whether it has appeared.
    """

    def __init__(self, path: str | os.PathLike[str], *, fsync: bool = False) -> None:
        self._name = os.fsdecode(path)
        self._fsync = fsync
        self._descriptor = -1
        self.published = False
        if not os.path.basename(self._name):  # realpath would drop a final slash.
            code = errno.EISDIR if self._name else errno.ENOENT
            raise OSError(code, os.strerror(code), self._name)
        self.path = os.path.realpath(self._name)
        folder, name = os.path.split(self.path)
        while len(os.fsencode(name)) > _LONGEST_STEM:
            name = name[:-1]
        self.hidden_path = os.path.join(folder, f".{name}.{os.urandom(6).hex()}{HIDDEN_SUFFIX}")
        with blaming(self._name):
            older = _replaced(self.path)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            self._descriptor = os.open(self.hidden_path, flags, 0o600 if older else 0o666)
        if older:
            _inherit(self._descriptor, older)

    @property
    def location(self) -> str:
        """Where the file lies now."""
        return self.path if self.published else self.hidden_path

    def fileno(self) -> int:
        """The descriptor, for positional reads and writes. It is opened again after `close`."""
        if self._descriptor < 0:
            self._descriptor = os.open(self.location, os.O_RDWR)
            os.lseek(self._descriptor, 0, os.SEEK_END)
        return self._descriptor

    def write(self, data: bytes | memoryview) -> None:
        """Add bytes at the end, with no buffering."""
        with blaming(self._name):
            write_all(self.fileno(), data)

    def sync(self) -> None:
        """Wait for the disk, if `fsync` was asked for."""
        if self._fsync:
            with blaming(self._name):
                sync(self.fileno())

    def close(self) -> None:
        """Give up the descriptor. The file stays where it is."""
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            with blaming(self._name):
                os.close(descriptor)

    def finish(self) -> None:
        """Sync and close. Do so before `publish`: NFS may report a full disk only here."""
        try:
            self.sync()
        finally:
            self.close()

    def retarget(self, path: str) -> None:
        """Choose another name to appear under, on the same file system."""
        self._name, self.path = path, os.path.realpath(path)
        with blaming(path):
            if older := _replaced(self.path):
                _inherit(self.fileno(), older)
                self.close()

    def replaces(self) -> bool:
        """Whether publishing would replace an older file."""
        return os.path.lexists(self.path)

    def publish(self) -> None:
        """Move the file into place, once. An open descriptor stays usable."""
        if not self.published:
            os.replace(self.hidden_path, self.path)  # Its error says where the data remains.
            self.published = True
            if self._fsync:
                with blaming(self._name):
                    sync_name(self.path)

    def discard(self) -> None:
        """Close the file, and remove it unless it was published."""
        with contextlib.suppress(OSError):
            self.close()
        with contextlib.suppress(OSError):
            os.unlink(self.hidden_path)
