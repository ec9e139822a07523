"""The packages that compress, and the C functions that their extension modules export.

Those functions need no GIL. Nobody promises them, so each has a call through Python beside it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterable
from types import ModuleType

import numpy as np

from recordio._runtime._platform import import_extra

KINDS = {"zstd": ord("z"), "brotli": ord("b"), "snappy": ord("s"), "none": 0}
"""The byte by which a chunk names its compression."""
ZSTD_WINDOW_LOG = 20

_ZSTD_FUNCTIONS = (
    *("ZSTD_createDCtx", "ZSTD_freeDCtx", "ZSTD_decompressDCtx"),
    *("ZSTD_createCCtx", "ZSTD_freeCCtx", "ZSTD_CCtx_setParameter", "ZSTD_compress2"),
)


def package(kind: int) -> ModuleType:
    """Raises `ModuleNotFoundError`, which names the extra."""
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return import_extra(zstd if kind == KINDS["zstd"] else "cramjam", "arrayrecord")


@functools.cache
def functions(kind: int) -> tuple[int, ...]:
    """The addresses of zstd's functions or of brotli's decoder. Empty if they cannot be had."""
    module = package(kind)
    if kind == KINDS["zstd"]:
        # Some builds of Python 3.14 hide their zstd, but nearly every Linux has one.
        native = sys.modules.get(f"{module.__name__}._zstd") or sys.modules.get("_zstd")
        return _exported([getattr(native, "__file__", None), "libzstd.so.1"], _ZSTD_FUNCTIONS)
    if kind == KINDS["brotli"]:
        native = sys.modules.get("cramjam.cramjam")
        return _exported([getattr(native, "__file__", None)], ["BrotliDecoderDecompress"])
    return ()


def _exported(paths: Iterable[str | None], names: Iterable[str]) -> tuple[int, ...]:
    for path in filter(None, paths):
        with contextlib.suppress(OSError, AttributeError):
            library = ctypes.CDLL(path)
            return tuple(ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names)
    return ()


def inflate(kind: int, stored: memoryview, plain: memoryview) -> bool:
    """Fill `plain`, and tell whether `stored` is sound and holds just that much."""
    module = package(kind)
    if kind == KINDS["zstd"]:
        stream = module.ZstdDecompressor(options={module.DecompressionParameter.window_log_max: 31})
        with contextlib.suppress(module.ZstdError):
            if len(data := stream.decompress(stored, len(plain) + 1)) == len(plain):
                plain[:] = data
                return bool(stream.eof) and not stream.unused_data
        return False
    is_snappy = kind == KINDS["snappy"]
    into = module.snappy.decompress_raw_into if is_snappy else module.brotli.decompress_into
    try:  # On free-threaded Python, cramjam refuses to write to a memoryview.
        return bool(into(stored, np.frombuffer(plain, np.uint8)) == len(plain))
    except module.DecompressionError:
        return False


def deflate(kind: int, level: int, plain: memoryview) -> bytes:
    module = package(kind)
    if kind == KINDS["zstd"]:
        names = module.CompressionParameter
        options = {names.compression_level: level, names.window_log: ZSTD_WINDOW_LOG}
        return bytes(module.compress(plain, options=options))
    if kind == KINDS["snappy"]:
        return bytes(module.snappy.compress_raw(plain))
    return bytes(module.brotli.compress(plain, level))
