"""Writing a set of files that are named prefix-00000-of-00008 and so on."""

from __future__ import annotations

import errno
import os
import re
import sys
from typing import TYPE_CHECKING

from recordio._runtime._arguments import whole_number
from recordio.containers._destination import BUFFER_SIZE, Destination, Frames, Framing, OneFile
from recordio.containers._record_writer import RecordWriter, indexable_path
from recordio.sources._formats import format_named
from recordio.storage.publish import (
    NewFile,
    Output,
    identity_at,
    names_beside,
    path_or_url,
)
from recordio.storage.remote._url import is_url, public_name

if TYPE_CHECKING:
    from recordio.example._schema import SpecMapping

# More would take a sixth digit, and the names would no longer sort in order.
MAX_SHARDS = 99_999
_MOST_OPEN = 32
_ALL_BUFFERS = 1 << 24
_LEAST_BUFFER = 1 << 12


class _Shards(Destination):
    """The files of a set, which appear together."""

    def __init__(self, prefix: str, suffix: str, framing: Framing, fsync: bool) -> None:
        self.name = f"{public_name(prefix)}-?????-of-?????{suffix}"
        self.count = 0
        self._prefix = prefix
        self._anchor = (
            prefix if os.path.isabs(prefix) or is_url(prefix) else f"{os.getcwd()}/{prefix}"
        )
        self._suffix = suffix
        self._framing = framing
        self._fsync = fsync
        self.outputs: list[Output] = []
        self._open: list[OneFile] = []

    def _ending(self, shard: int) -> str:
        return f"-{shard:05d}-of-{self.count:05d}{self._suffix}"

    def paths(self) -> list[str]:
        return [self._prefix + self._ending(shard) for shard in range(self.count)]

    def _start(self, ending: str, buffer_size: int = BUFFER_SIZE, keep_open: bool = True) -> None:
        file = NewFile(
            self._anchor + ending,
            fsync=self._fsync,
            keep_open=keep_open,
            follows=bool(self.outputs),
        )
        self._open.append(shard := self._framing(file, buffer_size))
        self.outputs += shard.outputs
        self.overhead, self.frames_of = shard.overhead, shard.frames_of

    def _refuse_other_sets(self, remedy: str) -> None:
        folder, stem = os.path.split(self._anchor)
        pattern = re.compile(re.escape(stem) + r"-[0-9]{5,}-of-([0-9]{5,})")
        for name in sorted(names_beside(self._anchor + self._ending(0))):
            if (match := pattern.match(name)) and int(match[1]) != self.count:
                raise FileExistsError(
                    errno.EEXIST,
                    f"A glob would mix these {self.count} shards with a set of {int(match[1])};"
                    f" remove that set {remedy}",
                    public_name(os.path.join(folder, name)),
                )

    def flush(self) -> None:
        for file in self._open:
            file.drain()
            file.outputs[0].flush()

    def finish(self) -> None:
        while self._open:
            self._open.pop().finish()

    def publish(self) -> None:
        self._refuse_other_sets("and call close() again")
        super().publish()

    def release(self) -> None:
        self._open.clear()
        super().release()


class _ByCount(_Shards):
    """Deals the records to a fixed number of files in turn."""

    def open(self, count: int) -> None:
        self.count = count
        self._turn = 0
        self._refuse_other_sets("or choose another prefix")
        buffer_size = max(_LEAST_BUFFER, min(_ALL_BUFFERS // count, BUFFER_SIZE))
        try:
            for shard in range(count):
                self._start(self._ending(shard), buffer_size, keep_open=count <= _MOST_OPEN)
        except BaseException:
            self.discard()
            raise

    def offer(self, payload: bytes) -> bool:
        if taken := self._open[self._turn].offer(payload):
            self._turn = (self._turn + 1) % self.count
        return taken

    def add(self, payload: bytes | memoryview) -> None:
        self._open[self._turn].add(payload)
        self._turn = (self._turn + 1) % self.count

    def add_all(self, frames: Frames) -> None:
        stop = len(frames)
        for row in range(min(stop, self.count)):
            self._open[(self._turn + row) % self.count].add_frames(frames, row, stop, self.count)
        self._turn = (self._turn + stop) % self.count


class _BySize(_Shards):
    """Fills one file after another."""

    def open(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        # The names are known only at the end, so note the first shard of any set that is there.
        start = os.path.basename(self._anchor) + "-00000-of-"
        names = names_beside(self._anchor + self._ending(0))
        endings = (name[len(start) - 10 :] for name in names if name.startswith(start))
        self._older = {ending: identity_at(self._anchor + ending) for ending in endings}
        self._next()

    def _next(self) -> None:
        if self.count == MAX_SHARDS:
            raise OSError(errno.EFBIG, f"A set has at most {MAX_SHARDS} shards", self.name)
        super().finish()
        self._start(f"-{self.count:05d}{self._suffix}")  # The count is known only at the end.
        self.count += 1
        self._room = self._max_bytes

    def offer(self, payload: bytes) -> bool:
        size = len(payload) + self.overhead
        if taken := size <= self._room and self._open[0].offer(payload):
            self._room -= size
        return taken

    def _file_for(self, size: int) -> OneFile:
        if size > self._room and self._room < self._max_bytes:
            self._next()
        self._room = max(0, self._room - size)
        return self._open[0]

    def add(self, payload: bytes | memoryview) -> None:
        self._file_for(len(payload) + self.overhead).add(payload)

    def add_all(self, frames: Frames) -> None:
        start = 0
        while start < len(frames):
            stop, size = frames.fitting(start, self._room)
            self._file_for(size).add_frames(frames, start, stop)
            start = stop

    def finish(self) -> None:
        super().finish()
        for shard, file in enumerate(self.hidden_files()):
            file.retarget(self._anchor + self._ending(shard))
            file.guarded, file.older = not shard, self._older.get(self._ending(shard))


def _checked_prefix(prefix: object) -> str:
    if not isinstance(prefix, (str, bytes, os.PathLike)):
        raise TypeError(f"prefix must be a path, found {type(prefix).__name__}")
    if not os.path.basename(path := path_or_url(prefix)):
        example = f"{public_name(path)}train"
        raise ValueError(f"prefix must end in the start of a file's name, as {example!r} does")
    return path


class ShardedWriter(RecordWriter):
    """Writes records to the files `prefix-00000-of-00008<suffix>`, which all appear at `close`.

    Give either `shards` or `max_bytes`. The other options are those of `TFRecordWriter`, but a set
    cannot be appended to. "auto" compression goes by `suffix`, or without one by `prefix`.

    Args:
        prefix: A path or URL up to the shard's number, such as "data/train". Its folder is created.
        shards: Deal the records in turn to this many files, at most 99,999. Each compressed one
            takes about 300 KiB of memory while it is filled.
        max_bytes: Keep the records in order, and start a new file before one would exceed this
            size, counted before compression. A larger record gets a file of its own.
        suffix: What follows the numbers, such as ".tfrecord.gz". If it ends in ".array_record", or
            without one `prefix` does, the files are ArrayRecord with groups of 1. `compression` is
            then "zstd" by default, "brotli", "snappy" or None, and `level` is zstd's or brotli's.
            `max_bytes` leaves out their footer, and the padding of 64 to 128 KiB after it.

    Raises:
        FileExistsError: The prefix has shards of another count. With `max_bytes` the count is
            known only at `close`, which can be called again once they are gone.
    """

    def __init__(
        self,
        prefix: str | os.PathLike[str],
        *,
        shards: int | None = None,
        max_bytes: int | None = None,
        suffix: str = "",
        compression: str | None = "auto",
        level: int | None = None,
        features: SpecMapping | None = None,
        append: bool = False,
        fsync: bool = False,
        index: bool = False,
    ) -> None:
        super().__init__(features)
        if (shards is None) == (max_bytes is None):
            raise ValueError("give either shards or max_bytes")
        if append:
            raise ValueError("a set of shards cannot be appended to; write one under a new prefix")
        if not isinstance(suffix, str) or os.sep in suffix:
            raise ValueError(f"suffix must be the end of a file name, found {suffix!r}")
        start = _checked_prefix(prefix)
        format = format_named(suffix or start)
        framing = format.framing(suffix or start, compression, level)
        if shards is not None:
            size = whole_number(shards, "shards", 1, MAX_SHARDS)
        else:
            size = min(whole_number(max_bytes, "max_bytes", 1), sys.maxsize)
        if index:
            indexable_path(start)
        if not is_url(start):
            os.makedirs(os.path.dirname(start) or ".", exist_ok=True)
        self._shards: _ByCount | _BySize = (_BySize if shards is None else _ByCount)(
            start, suffix, framing, fsync
        )
        self._shards.open(size)
        self._open(self._shards, format if index else None)

    @property
    def paths(self) -> list[str]:
        """The files in order. With `max_bytes`, their names are final only after `close`."""
        return self._shards.paths()
