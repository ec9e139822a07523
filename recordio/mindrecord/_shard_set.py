"""The files that a writer fills, and how they come to be published or taken back."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import errno
import os
from collections.abc import Collection, Mapping, Sequence

from recordio._runtime._descriptors import try_lock, unlock
from recordio.errors import CorruptRecordError
from recordio.mindrecord._encoder import Encoder
from recordio.mindrecord._errors import ExistingFileError, MissingFileError, MRMOpenForAppendError
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import (
    finish_replacement,
    read_header,
    replace_header,
    write_header,
)
from recordio.mindrecord._index import SUFFIX, write_index
from recordio.mindrecord._leftovers import other_writing, surplus_shards
from recordio.mindrecord._placement import Placement, write_pages
from recordio.mindrecord._shards import local_file, open_shards, shard_paths, shard_suffixes
from recordio.mindrecord._stream import Shard
from recordio.storage._local_file import LocalFile
from recordio.storage.publish import AtomicFile, Files, blaming, publish_together

_MOST_HELD_OPEN = 16


class ShardSet(Files):
    """Only a commit publishes anything. `finish` does it, so that a failure is undone as well.

    Attributes:
        headers: Each shard, with the rows that were written so far.
        linked: Whether the shards form one dataset, rather than each being its own.
        committing: Set before `finish`, which otherwise takes the rows back.
    """

    def __init__(self, name: str, paths: Sequence[str], headers: Sequence[Header]) -> None:
        self.name = name
        self.headers = list(headers)
        self.linked = len(headers[0].shard_names) == len(headers)
        self.committing = False
        self._paths = paths
        self._saved = headers[0].saved
        self._indexes: list[AtomicFile] = []

    @abc.abstractmethod
    def _descriptor(self, shard: int) -> int: ...

    @abc.abstractmethod
    def _close(self, shard: int) -> None: ...

    @abc.abstractmethod
    def _commit(self, headers: list[Header]) -> None: ...

    def write(self, placements: Mapping[int, Placement], encoder: Encoder) -> None:
        self._saved += encoder.saved
        for shard, placement in placements.items():
            with blaming(self._paths[shard]):
                write_pages(self._descriptor(shard), placement, encoder)
                if len(self.headers) > _MOST_HELD_OPEN:
                    self._close(shard)
            header = placement.header
            if not self.linked:
                header = dataclasses.replace(header, saved=header.saved + encoder.saved)
            self.headers[shard] = header

    def leave_out_of_index(self, names: Collection[str]) -> None:
        for shard, header in enumerate(self.headers):
            kept = tuple(field for field in header.index_fields if field.name not in names)
            self.headers[shard] = dataclasses.replace(header, index_fields=kept)

    def finish(self) -> None:
        if not self.committing:
            raise OSError(errno.ECANCELED, "without commit(), its new rows are discarded")
        headers = self.headers
        if self.linked:
            headers = [dataclasses.replace(header, saved=self._saved) for header in headers]
        self._commit(headers)

    def _prepare_index(self, shard: int, data: str, header: Header) -> None:
        self._indexes.append(index := AtomicFile(self._paths[shard] + SUFFIX))
        index.is_index = True
        index.close()
        write_index(index, LocalFile(data), header, header.shard_names[header.shard_id])

    def undo(self) -> None:
        for index in self._indexes:
            index.discard()

    def release(self) -> None:
        for shard in range(len(self.headers)):
            with contextlib.suppress(OSError):
                self._close(shard)


class NewShards(ShardSet):
    """Hidden files, which take their names only when all of them are complete.

    Args:
        stem: The absolute path to which the shards add their numbers.
    """

    def __init__(self, name: str, stem: str, headers: Sequence[Header], overwrite: bool) -> None:
        paths = [stem + suffix for suffix in shard_suffixes(len(headers))]
        super().__init__(name, paths, headers)
        self._stem = stem
        self._overwrite = overwrite
        self._files: list[AtomicFile] = []
        if not os.path.isdir(folder := os.path.dirname(paths[0])):
            raise MissingFileError(errno.ENOENT, "The folder does not exist", folder)
        self._refuse_existing()
        if other := other_writing(stem, len(paths), self._surplus()):
            raise ExistingFileError(
                errno.EEXIST,
                f"This seems to be from a writing of {name!r} with another number of shards, and a"
                " glob or folder would mix the two; remove that set, or choose another name",
                other,
            )
        try:
            for path in paths:
                self._files.append(AtomicFile(path))
                self._files[-1].close()
        except BaseException:
            self.undo()
            raise

    def _refuse_existing(self) -> None:
        for path in () if self._overwrite else self._paths:
            for taken in filter(os.path.exists, (path, path + SUFFIX)):
                reason = "The file exists; pass overwrite=True, or use open_for_append"
                raise ExistingFileError(errno.EEXIST, reason, taken)

    def _surplus(self) -> list[str]:
        return surplus_shards(self._stem, len(self._paths)) if self._overwrite else []

    def _descriptor(self, shard: int) -> int:
        return self._files[shard].fileno()

    def _close(self, shard: int) -> None:
        self._files[shard].close()

    def _commit(self, headers: list[Header]) -> None:
        for shard, (file, header) in enumerate(zip(self._files, headers, strict=True)):
            with blaming(file.path):
                write_header(file.fileno(), header)
            file.finish()
            self._prepare_index(shard, file.hidden_path, header)
        self._refuse_existing()
        surplus = [path + suffix for path in self._surplus() for suffix in ("", SUFFIX)]
        publish_together([*self._files, *self._indexes], surplus)

    def undo(self) -> None:
        super().undo()
        for file in self._files:
            file.discard()


class AppendedShards(ShardSet):
    """Published files. New rows go where no header points yet, until a commit replaces it."""

    def __init__(self, name: str) -> None:
        self._open: dict[int, int] = {}
        self._written: set[int] = set()
        self._pid = os.getpid()
        opened = read_header(local_file(name))
        if os.path.basename(name) != opened.shard_names[opened.shard_id]:
            name = os.path.realpath(name)  # The index lies beside the file, and not beside a link.
        first = shard_paths(name, opened)[0]
        self._lock = os.open(first, os.O_RDWR)
        try:
            if not try_lock(self._lock):
                raise MRMOpenForAppendError(f"another writer is appending to {first!r}")
            shards = open_shards(name)
            paths = [os.fsdecode(file.local_path) for file, _ in shards]
            names = tuple(os.path.basename(path) for path in paths)
            headers = [dataclasses.replace(header, shard_names=names) for _, header in shards]
            super().__init__(name, paths, headers)
            self._found = [header for _, header in shards]
            for shard, (file, header) in enumerate(shards):
                # The commit will index the old rows too, so learn now if it could not.
                Shard(file, header, header.layout).check_lengths()
                finish_replacement(self._descriptor(shard), file)
                self._close(shard)
            self._old_sizes = dict(enumerate(map(os.path.getsize, paths)))
        except BaseException:
            for descriptor in (*self._open.values(), self._lock):
                os.close(descriptor)
            raise

    def _descriptor(self, shard: int) -> int:
        if shard not in self._open:
            self._refuse_changed(shard, compare_header=shard not in self._written)
            self._open[shard] = os.open(self._paths[shard], os.O_RDWR)
        return self._open[shard]

    def write(self, placements: Mapping[int, Placement], encoder: Encoder) -> None:
        super().write(placements, encoder)
        self._written.update(placements)

    def _refuse_changed(self, shard: int, compare_header: bool = True) -> None:
        """The lock stops neither an overwrite nor MindSpore, and their rows must not be harmed."""
        header, path = self._found[shard], self._paths[shard]
        # Only the first shard is held open, so only its inode cannot be used again.
        same = os.path.samestat(os.stat(self._paths[0]), os.fstat(self._lock))
        if not same or (compare_header and _has_other(path, header)):
            reason = "Another writer has changed the file since it was opened for appending"
            raise OSError(errno.ESTALE, reason, path)

    def _close(self, shard: int) -> None:
        if shard in self._open:
            os.close(self._open.pop(shard))

    def _commit(self, headers: list[Header]) -> None:
        for shard, header in enumerate(headers):
            self._close(shard)
            self._refuse_changed(shard)
            self._prepare_index(shard, self._paths[shard], header)
        for shard, header in enumerate(headers):
            del self._old_sizes[shard]  # From here on, the new rows may be the committed ones.
            with blaming(self._paths[shard]):
                replace_header(self._descriptor(shard), header)
                self._close(shard)
            self._indexes[shard].publish()

    def undo(self) -> None:
        super().undo()
        for shard, size in self._old_sizes.items():
            with contextlib.suppress(OSError):
                self._refuse_changed(shard)
                if os.path.getsize(self._paths[shard]) > size:
                    os.truncate(self._paths[shard], size)

    def release(self) -> None:
        super().release()
        if self._pid == os.getpid():  # A forked child must not give up its parent's lock.
            unlock(self._lock)
        os.close(self._lock)


def _has_other(path: str, header: Header) -> bool:
    try:
        return read_header(LocalFile(path)) != header
    except CorruptRecordError:
        return True
