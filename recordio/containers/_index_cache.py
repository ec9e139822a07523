"""Finds the index of a file, or builds it and keeps it for the next time."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, cast

from recordio._runtime._digest import hex_digest
from recordio.containers._index_file import FileIndex, Shipped, Subject, read_index, write_index
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.storage._cache import cache_folder, make_cache_folder, mark_used, show_life, turn_at
from recordio.storage._damage import Damage
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile
from recordio.storage._location import SeekableObject

if TYPE_CHECKING:
    from recordio.storage.remote._file import RemoteFile

Scan = Callable[[], Iterable[Array | Damage]]

_MOST_IN_MEMORY = 1 << 24


class Busy(Exception):
    """Another process is building the index."""


def obtain_index(
    subject: Subject, scan: Scan, *, rebuild: bool = False, waits: bool = True
) -> FileIndex:
    """Use the index beside the file, or the cached one, or else build one.

    Raises:
        Busy: Only without `waits`.
    """
    index = None
    if subject.location.local_path is not None:
        path = os.fsdecode(subject.location.local_path)
        key = os.path.realpath(path) + subject.format.partition(" ")[2]
        if not rebuild:
            index = read_index(LocalFile(path + INDEX_SUFFIX), subject, any_time=True)
        # Reading the data may be what failed. Then it fails again below, and is reported.
        with contextlib.suppress(OSError):
            index = index or _cached(key, subject, scan, rebuild, waits)
    elif subject.location.is_remote:
        index = _of_remote(subject, scan, rebuild, waits)
    index = index or _in_memory(subject, scan)
    if subject.location.stamp()[:2] != subject.stamp[:2]:
        raise CorruptRecordError("the file changed while it was indexed", subject.location.name)
    return index


def store_index(path: str, subject: Subject, scan: Scan, withheld_mode: int = 0) -> None:
    """Write an index so that it appears whole or not at all."""
    from recordio.storage.publish import AtomicFile

    with AtomicFile(path) as file:
        file.is_index, file.guarded = True, False  # Another builder's would be the same.
        if (mode := os.fstat(file.fileno()).st_mode & 0o777) & withheld_mode:
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                os.fchmod(file.fileno(), mode & ~withheld_mode)
        with open(file.fileno(), "wb", closefd=False) as output:
            write_index(output, subject, scan())


def _of_remote(subject: Subject, scan: Scan, rebuild: bool, waits: bool) -> FileIndex:
    """Look in the cache first, and keep there what lies beside the object, to save requests."""
    file = cast("RemoteFile", subject.location)
    if not subject.width and not rebuild and (shipped := _shipped(file, subject)):
        return shipped

    def copy_or_scan() -> Iterable[Array | Damage]:
        shipped = _shipped(file, subject) if subject.width else None
        if shipped and (rows := shipped.read_rows()) is not None:
            return Shipped([rows, *shipped.damage])
        return scan()

    key = f"{os.geteuid()} {file.identity} {subject.stamp} {subject.format}"
    if file.tag:  # Without one, nothing would show that the object has changed.
        try:
            if index := _cached(key, subject, copy_or_scan, rebuild, waits):
                return index
        except OSError as error:
            if str(error.filename).startswith(file.name):  # The store failed, and not the cache.
                raise
    return _in_memory(subject, copy_or_scan)


def _shipped(file: RemoteFile, subject: Subject) -> FileIndex | None:
    name = file.file_name + INDEX_SUFFIX
    if file.listed and name not in file.neighbours:
        return None
    beside = file.sibling(name)
    try:
        content = beside.whole(_MOST_IN_MEMORY, lambda: file.listed and subject.fingerprint)
    except OSError as error:
        if error.filename == file.name or (file.listed and error.errno != errno.ENOENT):
            raise
        return None
    store = beside if content is None else SeekableObject(io.BytesIO(content), beside.name, 0)
    return read_index(store, subject, any_time=True)


def _cached(key: str, subject: Subject, scan: Scan, rebuild: bool, waits: bool) -> FileIndex | None:
    # A local file's key is its path alone, so that its new index replaces its old one.
    store = LocalFile(os.path.join(cache_folder(), hex_digest(os.fsencode(key), 40) + INDEX_SUFFIX))
    if not rebuild and (index := read_index(store, subject, any_time=False)):
        mark_used(store.name)
        return index
    make_cache_folder()
    lock = store.name + ".lock"

    def showing_life(items: Iterable[Array | Damage]) -> Iterator[Array | Damage]:
        for item in items:
            show_life(lock)
            yield item

    def lively_scan() -> Iterable[Array | Damage]:
        return items if isinstance(items := scan(), Shipped) else showing_life(items)

    with turn_at(lock, waits) as is_ours:
        if not (is_ours or waits):
            raise Busy
        if not rebuild and (index := read_index(store, subject, any_time=False)):
            return index
        store_index(store.name, subject, lively_scan, _withheld_mode(subject))
    index = read_index(store, subject, any_time=False)
    return index and index._replace(is_new=True)


def _withheld_mode(subject: Subject) -> int:
    """An index tells of the content, and a folder that the user chose may be open to others."""
    path = subject.location.local_path
    mode = 0 if path is None else os.stat(path).st_mode
    return (0 if mode & 0o040 else 0o070) | (0 if mode & 0o004 else 0o007)


def _in_memory(subject: Subject, scan: Scan) -> FileIndex:
    memory = io.BytesIO()
    write_index(memory, subject, scan())
    index = read_index(SeekableObject(memory, "<index>", 0), subject, any_time=True)
    assert index is not None
    return index
