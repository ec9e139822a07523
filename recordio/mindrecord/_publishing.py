"""Gives the files of a set their names, so that a mix of old and new shards is never read.

Nothing in a header tells one writing of a set from another, and no system call renames several
files. So a mark lies beside the set while they are renamed, and readers refuse a marked set.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Sequence

from recordio.errors import CorruptRecordError
from recordio.mindrecord._header import Header
from recordio.storage._location import Location
from recordio.storage.publish import AtomicFile


def _mark_of(path: str, header: Header) -> str:
    # A digest, since the shard's name may already be as long as a name can be.
    digest = hashlib.sha256(header.shard_names[0].encode()).hexdigest()[:16]
    return os.path.join(os.path.dirname(path), f".{digest}.committing")


def refuse_half_published(location: Location, header: Header) -> None:
    if location.local_path is None or len(header.shard_names) == 1:
        return
    path = os.fsdecode(location.local_path)
    for beside in (path, os.path.realpath(path)) if os.path.islink(path) else (path,):
        if os.path.exists(mark := _mark_of(beside, header)):
            raise CorruptRecordError(
                "the commit of its set has not finished, so shards may be missing or left from"
                f" older data; write the set again, or delete {mark!r} to read it as it is",
                location.name,
            )


def publish_set(
    path: str,
    header: Header,
    files: Sequence[AtomicFile],
    indexes: Sequence[AtomicFile],
    surplus: Sequence[str],
) -> None:
    """Publish the set of the shard at `path`, and then delete the older set's `surplus` files.

    If publishing fails, the older files are put back.
    """
    mark = _mark_of(path, header) if len(header.shard_names) > 1 else None
    was_marked = mark is not None and os.path.exists(mark)
    older = {file: _second_name(file) for file in (*files, *indexes) if file.replaces()}
    try:
        if mark:
            os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o666))
        for file, index in zip(files, indexes, strict=True):
            _remove(index.path)  # A missing index is noticed, and one of other data may not be.
            file.publish()
            index.publish()
    except BaseException:
        restored = [_take_back(file, older) for file in (*files, *indexes)]
        if all(restored):
            _remove(None if was_marked else mark, *older.values())
        raise
    if mark:
        os.unlink(mark)
    _remove(*surplus, *older.values())


def _second_name(file: AtomicFile) -> str | None:
    """Keep the file that is about to be replaced, where the file system has hard links."""
    try:
        os.link(file.path, name := file.hidden_path + ".old")
    except OSError:
        return None
    return name


def _take_back(file: AtomicFile, older: dict[AtomicFile, str | None]) -> bool:
    # Not `file.published`, which an interrupt may have kept from being set.
    untouched = os.path.exists(file.hidden_path)
    try:
        if untouched and (file not in older or file.replaces()):
            return True
        if file not in older:
            os.unlink(file.path)
        elif name := older[file]:
            os.replace(name, file.path)
        else:
            return untouched
    except OSError:
        return False
    return True


def _remove(*paths: str | None) -> None:
    for path in filter(None, paths):
        with contextlib.suppress(OSError):
            os.unlink(path)
