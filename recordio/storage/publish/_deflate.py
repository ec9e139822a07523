"""One gzip member or zlib stream, compressed on all cores.

The input is cut at fixed positions. Each piece is deflated alone, with the end of the input
before it as its dictionary, and ends on a byte boundary. So the pieces join into one stream,
and the bytes depend neither on the number of threads nor on how the input arrived.
"""

from __future__ import annotations

import functools
import operator
import struct
from typing import Any

from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import Pipeline
from recordio.storage._compression import Compression
from recordio.storage.publish._output import Output, open_output

PIECE_SIZE = 1 << 18
_WINDOW = 1 << 15
_DEFAULT_LEVEL = 6
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"  # No name and no time.
_ZLIB_HEADER = b"\x78\x9c"
_EMPTY_LAST_BLOCK = b"\x03\x00"


def checked_level(level: Any) -> int:
    """Resolve a user's `level` to the one that zlib-ng gets."""
    if level is None:
        return _DEFAULT_LEVEL
    if isinstance(level, bool) or not hasattr(level, "__index__") or not -1 <= level <= 9:
        raise ValueError(f"level must be an integer from 0 to 9, found {level!r}")
    # zlib-ng's level 1 has fixed codes only, and makes many files larger than their content.
    return {-1: _DEFAULT_LEVEL, 1: 2}.get(operator.index(level), operator.index(level))


def _deflate(data: bytes, history: bytes, level: int) -> bytes:
    from zlib_ng import zlib_ng

    stream = zlib_ng.compressobj(level, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS, zdict=history)
    return stream.compress(data) + stream.flush(zlib_ng.Z_SYNC_FLUSH)


class Deflated(Output):
    """Compresses into `output`. With `optional`, no input gives no stream, not an empty one."""

    def __init__(
        self, output: Output, compression: Compression, level: int, *, optional: bool = False
    ) -> None:
        from zlib_ng import zlib_ng

        self.name, self.file = output.name, output.file
        self._output = output
        self._gzip = compression == "gzip"
        self._level = level
        self._optional = optional
        self._header = _GZIP_HEADER if self._gzip else _ZLIB_HEADER
        self._update = zlib_ng.crc32 if self._gzip else zlib_ng.adler32
        self._checksum = self._update(b"")
        self._size = 0
        self._waiting = bytearray()
        self._history = b""
        self._cores = usable_cores()
        self._pieces: Pipeline[bytes] = Pipeline(self._cores)

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while len(rest) >= (room := PIECE_SIZE - len(self._waiting)):
            self._start(b"".join((self._waiting, rest[:room])), in_parallel=True)
            self._waiting.clear()
            rest = rest[room:]
            self._deliver(leave=2 * self._cores)
        self._waiting += rest

    def _start(self, data: bytes, in_parallel: bool) -> None:
        self._pieces.put(functools.partial(_deflate, data, self._history, self._level), in_parallel)
        self._history = (self._history + data[-_WINDOW:])[-_WINDOW:]
        self._checksum = self._update(data, self._checksum)
        self._size += len(data)

    def _deliver(self, leave: int) -> None:
        for piece in self._pieces.results(leave, early=True):
            self._emit(piece)

    def _emit(self, data: bytes) -> None:
        self._output.write(self._header + data)
        self._header = b""

    def _drain(self) -> None:
        if self._waiting:
            self._start(bytes(self._waiting), in_parallel=bool(self._pieces))
            self._waiting.clear()
        self._deliver(leave=0)

    def flush(self) -> None:
        self._drain()
        if self._header and not self._optional:  # An empty file would pass for a whole one.
            self._emit(b"")
        self._output.flush()

    def finish(self) -> None:
        self._drain()
        self._end_pieces()
        if self._size or not self._optional:
            if self._gzip:
                trailer = struct.pack("<II", self._checksum, self._size % 2**32)
            else:
                trailer = struct.pack(">I", self._checksum)
            self._emit(_EMPTY_LAST_BLOCK + trailer)
        self._output.finish()

    def _end_pieces(self) -> None:
        self._pieces.close()
        self._history = b""

    def release(self) -> None:
        self._end_pieces()
        self._output.release()

    def undo(self) -> None:
        self._output.undo()


def open_compressed(path: str, compression: Compression) -> Output:
    """Like `open_output`, through the default level of `compression` unless that is "none"."""
    output = open_output(path)
    try:
        return output if compression == "none" else Deflated(output, compression, _DEFAULT_LEVEL)
    except BaseException:
        output.discard()
        raise
