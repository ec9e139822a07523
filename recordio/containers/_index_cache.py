"""Finds the index of a file, or builds it and keeps it for the next time."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, cast

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._descriptors import try_lock, unlock
from recordio._runtime._digest import hex_digest
from recordio.containers._index_file import FileIndex, Subject, read_index, write_index
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile
from recordio.storage._location import SeekableObject

if TYPE_CHECKING:
    from recordio.storage.remote._file import RemoteFile

Scan = Callable[[], Iterable[Array | Damage]]


def cache_folder() -> str:
    if folder := os.environ.get("RECORDIO_CACHE"):
        return folder
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default), "recordio")


def _make_private(folder: str) -> None:
    """An index tells the size of every record. A folder that the user chose keeps its mode."""
    os.makedirs(folder, 0o700, exist_ok=True)
    if not os.environ.get("RECORDIO_CACHE"):
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o700)


def obtain_index(subject: Subject, scan: Scan, *, rebuild: bool = False) -> FileIndex:
    """Use the index beside the file, or the cached one, or else build one."""
    index = None
    if subject.location.local_path is not None:
        path = os.fsdecode(subject.location.local_path)
        rules = subject.format.partition(" ")[2]
        if not rebuild:
            index = read_index(LocalFile(path + INDEX_SUFFIX), subject, any_time=True)
        # Reading the data may be what failed. Then it fails again below, and is reported.
        with contextlib.suppress(OSError):
            index = index or _cached(os.path.realpath(path) + rules, subject, scan, rebuild)
    elif subject.location.is_remote:
        index = _of_remote(subject, scan, rebuild)
    index = index or _in_memory(subject, scan)
    if subject.location.stamp()[:2] != subject.stamp[:2]:
        raise CorruptRecordError("the file changed while it was indexed", subject.location.name)
    return index


def store_index(path: str, subject: Subject, scan: Scan) -> None:
    """Write an index so that it appears whole or not at all."""
    from recordio.storage.publish import AtomicFile

    with AtomicFile(path) as file:
        file.is_index, file.guarded = True, False  # Another builder's would be the same.
        with open(file.fileno(), "wb", closefd=False) as output:
            write_index(output, subject, scan())


def _of_remote(subject: Subject, scan: Scan, rebuild: bool) -> FileIndex:
    """Look in the cache first, and keep there what lies beside the object, to save requests."""
    file = cast("RemoteFile", subject.location)
    # The name has no query, which may be all that tells two objects apart.
    key = f"{file.name} {subject.stamp} {subject.fingerprint}"
    if not rebuild:
        if file.tag and (index := read_index(_cache_entry(key), subject, any_time=False)):
            return index
        if shipped := read_index(
            file.sibling(file.file_name + INDEX_SUFFIX), subject, any_time=True
        ):
            if not subject.width:
                return shipped
            if (rows := shipped.read_rows()) is not None:
                items: list[Array | Damage] = [rows, *shipped.damage]
                scan = items.copy
    if file.tag:  # Without one, nothing would show that the object has changed.
        try:
            if index := _cached(key, subject, scan, rebuild):
                return index
        except OSError as error:
            if error.filename == file.name:  # The store failed, and not the cache.
                raise
    return _in_memory(subject, scan)


def _cache_entry(key: str) -> LocalFile:
    name = hex_digest(os.fsencode(key), 40) + INDEX_SUFFIX
    return LocalFile(os.path.join(cache_folder(), name))


def _cached(key: str, subject: Subject, scan: Scan, rebuild: bool) -> FileIndex | None:
    # A local file's key is its path alone, so that its new index replaces its old one.
    store = _cache_entry(key)
    if not rebuild and (index := read_index(store, subject, any_time=False)):
        return index
    _make_private(cache_folder())
    with _locked(store.name + ".lock"):
        if not rebuild and (index := read_index(store, subject, any_time=False)):
            return index
        store_index(store.name, subject, scan)
    return read_index(store, subject, any_time=False)


def _in_memory(subject: Subject, scan: Scan) -> FileIndex:
    memory = io.BytesIO()
    write_index(memory, subject, scan())
    index = read_index(SeekableObject(memory, "<index>", 0), subject, any_time=True)
    assert index is not None
    return index


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """Wait for other builders. It only saves work, so a file system without locks goes ahead."""
    with open(path, "ab") as lock:
        while not try_lock(lock.fileno()):
            check_cancelled()
            time.sleep(0.02)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)
            unlock(lock.fileno())
