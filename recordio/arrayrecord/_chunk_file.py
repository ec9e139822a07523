"""One ArrayRecord file on its way out: groups of records, and then the footer and postscript."""

from __future__ import annotations

import functools
import struct

import numpy as np

from recordio._runtime._arguments import whole_number
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import Pipeline
from recordio.arrayrecord._codecs import hash_of
from recordio.arrayrecord._footer import VERSION
from recordio.arrayrecord._libraries import KINDS, ZSTD_WINDOW_LOG, package
from recordio.arrayrecord._packing import OVERHEAD, Gatherer, lay_out, messages, pack
from recordio.arrayrecord._tables import BLOCK, BLOCK_HEADER, HEADER, MAGIC, SIGNATURE
from recordio.containers._destination import BUFFER_SIZE, OneFile
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage.publish import Output

# The default, lowest and highest of each.
_LEVELS = {"zstd": (3, 1, 22), "brotli": (6, 0, 11)}
_MOST_GROUP = 2**32 - 1
_MOST_THREADS = 4
_WORTH_A_THREAD = 1 << 16
_MOST_BYTES_AHEAD = 1 << 26


class Options:
    """How files are written. It is their `Framing`.

    Raises:
        ValueError: An argument is not valid.
        ModuleNotFoundError: The compression needs the extra.
    """

    def __init__(self, compression: str | None, level: int | None = None, group_size: int = 1):
        name = compression.lower() if isinstance(compression, str) else compression
        name = "none" if name in (None, "") else "zstd" if name == "auto" else name
        if not isinstance(name, str) or name not in KINDS:
            raise ValueError(
                "the compression of an ArrayRecord file is 'zstd', 'brotli', 'snappy' or None,"
                f" found {compression!r}"
            )
        self.kind, (self.level, *bounds) = KINDS[name], _LEVELS.get(name, (0,))
        if level is not None and bounds:
            self.level = whole_number(level, "level", *bounds)
        self.group_size = whole_number(group_size, "group_size", 1, _MOST_GROUP)
        if self.kind:
            package(self.kind)
        codec = {
            "zstd": f"zstd:{self.level},window_log:{ZSTD_WINDOW_LOG}",
            "brotli": f"brotli:{self.level}",
            "none": "uncompressed",
        }.get(name, name)
        # Grain takes the group size from this text.
        self.text = (
            f"group_size:{self.group_size},transpose:false,pad_to_block_boundary:false,{codec},"
            "max_parallelism:1"
        )

    def __call__(self, output: Output, buffer_size: int = BUFFER_SIZE) -> ChunkFile:
        return ChunkFile(output, buffer_size, self)


class _Unframed:
    """Records get their chunks only once their group is whole."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._starts = np.concatenate([[0], np.cumsum(block.extents()[:, 1] + OVERHEAD)])

    def __len__(self) -> int:
        return len(self.block)

    def fitting(self, start: int, room: int) -> tuple[int, int]:
        first, total = int(self._starts[start]), int(self._starts[-1])
        stop = max(int(self._starts.searchsorted(min(first + room, total), "right")) - 1, start + 1)
        return stop, int(self._starts[stop]) - first


class ChunkFile(Gatherer, OneFile):
    """Other threads compress the groups. The caller does the locking."""

    overhead, frames_of = OVERHEAD, _Unframed

    def __init__(self, output: Output, buffer_size: int, options: Options) -> None:
        self.name, self.outputs = output.name, [output]
        self._options = options
        self.room = self._buffer_size = buffer_size
        self._blocks: list[Block] = []
        self.loose = []  # They come after the blocks.
        self.missing = options.group_size  # The records that the blocks lack for one group.
        self._threads = min(usable_cores(), _MOST_THREADS)
        self._packing: Pipeline[Array] = Pipeline(self._threads)
        self._position = 0
        self._entries: list[Array] = [np.empty((0, 3), np.int64)]

    def add(self, payload: bytes | memoryview) -> None:
        while not self.offer(payload := bytes(payload)):
            self._pack_groups()

    def add_block(self, block: Block) -> None:
        self._blocks += [Block.of(self.loose), block] if self.loose else [block]
        self.missing -= len(self.loose) + len(block)
        self.room -= block.nbytes + OVERHEAD * len(block)
        self.loose = []
        if self.room < 0 and self.missing <= 0:
            self._pack_groups()

    def add_frames(self, frames: _Unframed, start: int, stop: int, step: int = 1) -> None:
        block = frames.block.take(np.arange(start, stop, step))
        self.add_block(block if len(block) == len(frames) else block.detached())

    def _pack_groups(self, is_last: bool = False) -> None:
        options, records = self._options, Block.join([*self._blocks, Block.of(self.loose)])
        taken = len(records) - (0 if is_last else len(records) % options.group_size)
        rest = records.cut(taken, len(records)).detached()
        size = self._buffer_size - self.room
        self._blocks, self.loose, self.missing = [rest], [], options.group_size - len(rest)
        self.room = self._buffer_size - rest.nbytes - OVERHEAD * len(rest)
        if taken:
            arguments = records.cut(0, taken), options.group_size, options.kind, options.level
            self._packing.put(functools.partial(pack, *arguments), size >= _WORTH_A_THREAD)
            self._write_packed(min(self._threads, _MOST_BYTES_AHEAD // size))

    def _write_packed(self, leave: int) -> None:
        for packed in self._packing.results(leave, early=True):
            self._entries.append(self._write(packed))

    def _write(self, packed: Array | bytes) -> Array:
        """Return the chunks' entries."""
        if not self._position:
            self.outputs[0].write(SIGNATURE)
            self._position = len(SIGNATURE)
        data, entries = lay_out(packed, self._position)
        self.outputs[0].write(data)
        self._position += len(data)
        return entries

    def drain(self) -> None:
        self._pack_groups()
        self._write_packed(0)

    def flush(self) -> None:
        """The file cannot appear yet, since it has no footer."""
        self.drain()
        self.outputs[0].flush()

    def finish(self) -> None:
        self._pack_groups(is_last=True)
        self._write_packed(0)
        options, entries = self._options, np.concatenate(self._entries)
        self._entries.clear()
        (counts,) = messages(np.array([[VERSION, len(entries), entries[:, 2].sum()]]))
        summary = _delimited(1, counts + _delimited(4, options.text.encode()))
        footer = Block.join([Block.of([summary]), messages(entries)])
        offset = self._write(pack(footer, len(footer), options.kind, options.level))[0, 0]
        self._pad()
        self._write(pack(messages(np.array([[offset, MAGIC]] * 3)), 3, KINDS["none"], 0))
        self._pad()
        self.outputs[0].finish()

    def _pad(self) -> None:
        """Go on to a block's start, with a chunk of zeros."""
        if size := -self._position % BLOCK:
            zeros = bytes(size - HEADER if size >= HEADER else size - HEADER + BLOCK - BLOCK_HEADER)
            header = struct.pack("<4Q", len(zeros), hash_of(zeros), ord("p"), 0)
            self._write(struct.pack("<Q", hash_of(header)) + header + zeros)

    def release(self) -> None:
        self._packing.close()
        self._blocks, self.loose = [], []
        super().release()


def _delimited(field: int, content: bytes) -> bytes:
    (size,) = messages(np.array([[len(content)]]))
    return bytes([field << 3 | 2]) + size[1:] + content
