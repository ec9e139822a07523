"""Gives finished files their names, so that a mix of old and new ones is never read.

No system call renames several files. So a mark lies beside a set while its shards are renamed,
and readers refuse a marked set. If a rename fails, the older files are put back.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from recordio._runtime._descriptors import try_lock, unlock
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile
from recordio.storage._side_files import index_names, listed_starts, mark_name

if TYPE_CHECKING:
    from recordio.storage.publish._atomic import AtomicFile

_LOCK_SECONDS = 2.0


def publish_together(files: Sequence[AtomicFile], surplus: Iterable[str] = ()) -> None:
    """Publish those that have not appeared yet, in order, and then delete the local `surplus`.

    If it raises, it may be called again.

    Raises:
        FileExistsError: Another writer has published one of the files since it was opened.
    """
    with _turn_in_folder_of(files[:1]):
        for file in files:
            file.refuse_rival()
        waiting = [file for file in files if not file.published]
        shards = [file for file in waiting if not file.is_index]
        outdated = {path for file in shards for path in _outdated_text_indexes(file)}
        # Requests are dear, so a remote set is taken to be new if its first shard is.
        may_replace = any(file.is_local or file.older for file in files)
        for file in shards if may_replace else ():  # It knows its data only by samples.
            with contextlib.suppress(OSError):
                file.remove_beside(os.path.basename(file.named) + INDEX_SUFFIX)
        if len(waiting) == len(files) == 1:
            waiting[0].take_place()
        elif waiting:
            is_set = may_replace and sum(not file.is_index for file in files) > 1
            _publish_several(waiting, files[0] if is_set else None)
        _remove(*surplus, *outdated.difference(file.named for file in files))


def _publish_several(files: Sequence[AtomicFile], first_shard: AtomicFile | None) -> None:
    mark = mark_name(os.path.basename(first_shard.named)) if first_shard else ""
    was_marked = os.path.isfile(os.path.join(os.path.dirname(files[0].named), mark))
    older = {file: _second_name(file) for file in files if file.is_local and file.present()}
    try:
        if first_shard:
            first_shard.put_beside(mark)
        # A missing index is noticed, and one of other data may not be.
        _remove(*(file.path for file in older if file.is_index))
        for file in files:
            file.take_place()
    except BaseException:
        restored = [file.is_local and _take_back(file, older) for file in files]
        if all(restored):
            _remove(*older.values())
            if first_shard and not was_marked:
                first_shard.remove_beside(mark)
        raise
    if first_shard:
        first_shard.remove_beside(mark)
    _remove(*older.values())


def _second_name(file: AtomicFile) -> str | None:
    """Keep the file that is about to be replaced, where the file system has hard links."""
    try:
        os.link(file.path, name := file.hidden_path + ".old")
    except OSError:
        return None
    return name


def _take_back(file: AtomicFile, older: dict[AtomicFile, str | None]) -> bool:
    """Hide the file again, and give the older one its name back. Say if that worked."""
    # Not `file.published`, which an interrupt may have kept from being set.
    has_moved = not os.path.exists(file.hidden_path)
    second = older.get(file)
    if file in older and second is None:
        return not has_moved
    try:
        if has_moved:
            os.replace(file.path, file.hidden_path)
            file.published = False
        if second and not file.present():
            os.replace(second, file.path)
    except OSError:
        return False
    return True


def _outdated_text_indexes(file: AtomicFile) -> Iterator[str]:
    """Those of a file of another size. Readers would take a shorter file for a cut one."""
    for path in index_names(file.named)[1:] if file.is_local else ():
        if os.access(path, os.F_OK):
            with contextlib.suppress(OSError):
                now = file.present()
                is_resized = now is not None and now.size != os.path.getsize(file.hidden_path)
                if is_resized and listed_starts(LocalFile(path), file.named, 0):
                    yield path


def _remove(*paths: str | None) -> None:
    for path in filter(None, paths):
        with contextlib.suppress(OSError):
            os.unlink(path)


@contextlib.contextmanager
def _turn_in_folder_of(files: Sequence[AtomicFile]) -> Iterator[None]:
    """Keep another publisher from coming between the check and the rename, where locks work."""
    with contextlib.ExitStack() as stack:
        for file in (each for each in files if each.is_local and not each.published):
            deadline = time.monotonic() + _LOCK_SECONDS  # Another program may hold it for good.
            with contextlib.suppress(OSError):
                folder = os.open(os.path.dirname(file.path), os.O_RDONLY)
                stack.callback(os.close, folder)
                while not try_lock(folder) and time.monotonic() < deadline:
                    time.sleep(0.005)
                stack.callback(unlock, folder)
        yield
