"""A file that appears whole or not at all."""

from __future__ import annotations

import abc
import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from recordio.storage.publish._publisher import publish_together

HIDDEN_SUFFIX = ".partial"
# File systems allow 255 bytes, and the hidden name adds a dot, a token and the suffix.
_LONGEST_STEM = 200
# Failed attempts share one name, so that retries do not fill the disk.
_FAILED_TOKEN = "0" * 12
_Self = TypeVar("_Self")

_withheld_modes = [0]
_left_by_dropped_writers: dict[str, Identity | None] = {}


class Identity(NamedTuple):
    """What tells one writing of a file from another."""

    size: int
    tag: object


def identity_of(path: str) -> Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Identity(status.st_size, (status.st_ino, status.st_mtime_ns))


def note_dropped_writer(path: str) -> None:
    """A notebook cell that runs again drops its old writer only once the new one is open."""
    if identity := identity_of(path):
        _left_by_dropped_writers[path] = identity


@contextlib.contextmanager
def as_private_as(sources: Iterable[str | bytes | None]) -> Iterator[None]:
    """Let nobody read the files that are started meanwhile, who may not read these local ones."""
    withheld = 0
    for source in filter(None, sources):
        mode = os.stat(source).st_mode
        withheld |= (0 if mode & stat.S_IRGRP else 0o070) | (0 if mode & stat.S_IROTH else 0o007)
    _withheld_modes.append(withheld)
    try:
        yield
    finally:
        _withheld_modes.pop()


def _rival_error(name: str) -> OSError:
    return OSError(
        errno.EEXIST,
        "Another writer has written this file since this one opened it, and the records of one"
        " would be lost; give each writer a name of its own, or let only one rank write",
        name,
    )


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
        os.fchmod(descriptor, stat.S_IMODE(older.st_mode) & ~_withheld_modes[-1])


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
        named: `path` as it was given, but absolute.
        published: Whether it has appeared.
        is_index: Whether it tells of another file, and holds no records.
        guarded: Whether to refuse to replace what another writer has put there meanwhile.
        older: What lay there when it was opened.
    """

    is_index = False
    guarded = True
    is_local = True
    _inode = _size = -1  # Once it is published, what lies at `path` must have these.

    def __init__(self, path: str | os.PathLike[str], *, fsync: bool = False) -> None:
        self._name = os.fsdecode(path)
        self._fsync = fsync
        self._descriptor = -1
        self.published = False
        if not os.path.basename(self._name):  # realpath would drop a final slash.
            code = errno.EISDIR if self._name else errno.ENOENT
            raise OSError(code, os.strerror(code), self._name)
        self.path, self.named = os.path.realpath(self._name), os.path.abspath(self._name)
        self.hidden_path = self._hidden(os.urandom(6).hex())
        self.older = identity_of(self.path)
        with blaming(self._name):
            older = _replaced(self.path)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            mode = 0o600 if older else 0o666 & ~_withheld_modes[-1]
            self._descriptor = os.open(self.hidden_path, flags, mode)
        if older:
            _inherit(self._descriptor, older)

    def _hidden(self, token: str) -> str:
        folder, name = os.path.split(self.path)
        while len(os.fsencode(name)) > _LONGEST_STEM:
            name = name[:-1]
        return os.path.join(folder, f".{name}.{token}{HIDDEN_SUFFIX}")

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
        if self.published:
            self.refuse_rival()
        with blaming(self._name):
            write_all(self.fileno(), data)
        self._size += len(data)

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
        self._name, self.path, self.named = path, os.path.realpath(path), os.path.abspath(path)
        with blaming(path):
            if older := _replaced(self.path):
                _inherit(self.fileno(), older)
                self.close()

    def present(self) -> Identity | None:
        """What lies at `path` now."""
        return identity_of(self.path)

    def refuse_rival(self) -> None:
        """Raise if publishing would lose another writer's records, or another has lost these."""
        if self.published:
            with contextlib.suppress(FileNotFoundError):
                if self.is_local and self._as_found() != (self._inode, self._size):
                    raise _rival_error(self._name)
            return
        now = self.present() if self.guarded else None
        if now and now.size and now not in (self.older, _left_by_dropped_writers.get(self.path)):
            raise _rival_error(self.path)

    def _as_found(self) -> tuple[int, int]:
        status = os.stat(self.path)
        return status.st_ino, status.st_size

    def publish(self) -> None:
        """Move the file into place, once. An open descriptor stays usable."""
        publish_together([self])

    def take_place(self) -> None:
        """The step that `publish_together` takes for each file."""
        os.replace(self.hidden_path, self.path)
        self.published = True
        with contextlib.suppress(OSError):  # On some file systems a rename changes it.
            self._inode, self._size = self._as_found()
        if self._fsync:
            with blaming(self._name):
                sync_name(self.path)

    def put_beside(self, name: str) -> None:
        """Make an empty file in its folder."""
        path = os.path.join(os.path.dirname(self.named), name)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))

    def remove_beside(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(os.path.dirname(self.named), name))

    def set_aside(self) -> None:
        """After a failed write, take the place of the file that the last such attempt left."""
        with contextlib.suppress(OSError):
            if self.is_local:
                os.replace(self.hidden_path, failed := self._hidden(_FAILED_TOKEN))
                self.hidden_path = failed

    def discard(self) -> None:
        """Close the file, and remove it unless it was published."""
        with contextlib.suppress(OSError):
            self.close()
        with contextlib.suppress(OSError):
            os.unlink(self.hidden_path)
