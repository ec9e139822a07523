"""Gzip and zlib streams, in which every cut and every stray byte shows."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Any

from recordio._runtime._cancel import check_cancelled
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._input import Input

_READ_SIZE = 1 << 17
_CHUNK_SIZE = 1 << 19
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
GZIP_MAGIC = b"\x1f\x8b"


def zlib_module() -> Any:
    from zlib_ng import zlib_ng

    return zlib_ng


def looks_like_zlib(head: bytes) -> bool:
    if len(head) < 2 or head[0] & 0x8F != 8 or head[1] & 0x20 or (head[0] << 8 | head[1]) % 31:
        return False
    if head[2:8].count(0) < 4:
        return True
    # A small number stored as eight bytes can spell a zlib header too, but does not inflate.
    return not _fails(zlib_module().decompressobj(), head[:8])


def inflated(source: Input, compression: str) -> Iterator[bytes]:
    """Yield what `source` inflates to, and then raise `CorruptRecordError` if it is damaged."""
    data = source.take(_READ_SIZE)
    while data:
        stream = zlib_module().decompressobj(_WINDOW_BITS[compression])
        while not stream.eof:
            check_cancelled()
            before = stream.copy()
            try:
                chunk = stream.decompress(data, _CHUNK_SIZE)
            except zlib_module().error as error:
                yield _up_to_damage(before, data)
                cause = str(error).rpartition(": ")[2]
                raise CorruptRecordError(f"the {compression} stream is damaged ({cause})") from None
            yield chunk
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            if not data and (stream.eof or len(chunk) < _CHUNK_SIZE):
                data = source.take(_READ_SIZE)
                if not data and not stream.eof:
                    raise source.failure or TruncatedFileError(
                        f"the {compression} stream ends early, or its writer has not closed it"
                    )
        if data and (compression == "zlib" or not GZIP_MAGIC.startswith(data[:2])):
            raise CorruptRecordError(f"other data follows the end of the {compression} stream")
    if source.failure:
        raise source.failure


def _fails(stream: Any, data: bytes) -> bool:
    try:
        stream.copy().decompress(data, _CHUNK_SIZE)
    except zlib_module().error:
        return True
    return False


def _up_to_damage(stream: Any, data: bytes) -> bytes:
    """A call that fails returns nothing, so find the most input that does not."""
    failing = bisect.bisect(range(len(data) + 1), False, key=lambda n: _fails(stream, data[:n]))
    return bytes(stream.decompress(data[: failing - 1], _CHUNK_SIZE)) if failing else b""
