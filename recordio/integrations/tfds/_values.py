"""Decodes the bytes values that hold TFDS's images and encoded tensors.

A ParseError's `record` is the value's place among those given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio.errors import ParseError, _malformed
from recordio.example._dtypes import Array, memory_type
from recordio.example._spec_arguments import shape_fits
from recordio.example._specs import ImageFeature, RawFeature
from recordio.example.codecs._raw import normalised, size_fault
from recordio.example.wire._block import Block
from recordio.integrations.tfds._features import FeatureInfo
from recordio.storage._inflate import zlib_module

# Where no shape says how far a stream should inflate.
_MAX_INFLATED_BYTES = 1 << 30


def each(decode: Callable[..., Any], *columns: Any) -> Array:
    """An object array of what `decode` makes of each row of the columns."""
    results = np.empty(len(columns[0]), object)
    for row, arguments in enumerate(zip(*columns, strict=True)):
        try:
            results[row] = decode(*arguments)
        except ParseError as error:
            error.record = row
            raise
    return results


def stacked(arrays: Array, leaf: FeatureInfo) -> Array:
    """One array in place of an object array, if the elements agree on their shape."""
    if not len(arrays):
        return np.empty((0, *(size or 0 for size in leaf.shape)), leaf.dtype)
    return np.stack(list(arrays)) if len({array.shape for array in arrays}) == 1 else arrays


def decode_pictures(leaf: FeatureInfo, values: Array) -> Array:
    from recordio.example.codecs._image import decode_image

    if leaf.dtype == np.uint8 and leaf.shape[2] in (1, 3, 4, None):
        return ImageFeature(leaf.shape, leaf.dtype)._codec.decode(Block.of(values))

    def decode(data: bytes) -> Array:
        if leaf.dtype == np.float32:  # Each pixel's four channels are the bytes of a float.
            pixels = decode_image(data, 4).view(np.float32)
        else:
            channels = leaf.shape[2] if leaf.shape[2] in (1, 3, 4) else None
            pixels = decode_image(data, channels, leaf.dtype)
        if not shape_fits(pixels.shape, leaf.shape):
            raise ParseError(f"expected an image of shape {leaf.shape}, found {pixels.shape}")
        return pixels

    images = each(decode, values)
    return images if None in leaf.shape else stacked(images, leaf)


def decode_memory(leaf: FeatureInfo, values: Array, shapes: Array | None) -> Array:
    """Decode `bytes` or `zlib` tensors. With several unknown sizes, each has a row of `shapes`."""
    dtype = memory_type(leaf.dtype)
    if shapes is not None:
        return each(lambda data, shape: _shaped(leaf, data, tuple(shape)), values, shapes.tolist())
    if leaf.encoding == "zlib":
        known = [size for size in leaf.shape if size is not None]
        size = None if None in leaf.shape else math.prod(known) * dtype.itemsize
        values = each(lambda data: _inflated(data, size), values)
    return RawFeature(leaf.shape, dtype)._codec.decode(Block.of(values))


def _shaped(leaf: FeatureInfo, data: bytes, shape: tuple[int, ...]) -> Array:
    dtype = memory_type(leaf.dtype)
    is_possible = min(shape) >= 0 and math.prod(filter(None, shape)) < 2**48
    if not is_possible or not shape_fits(shape, leaf.shape):
        raise ParseError(f"expected a shape that fits {leaf.shape}, found {shape}")
    size = math.prod(shape) * dtype.itemsize
    if leaf.encoding == "zlib":
        data = _inflated(data, size)
    if len(data) != size:
        raise ParseError(size_fault(shape, dtype, len(data)))
    return normalised(np.frombuffer(data, dtype).reshape(shape).copy())


def _inflated(data: bytes, size: int | None) -> bytes:
    limit = _MAX_INFLATED_BYTES if size is None else min(size, _MAX_INFLATED_BYTES)
    stream = zlib_module().decompressobj()
    try:
        inflated: bytes = stream.decompress(data, limit + 1)
    except zlib_module().error as error:
        raise _malformed(f"its zlib stream is damaged ({str(error).rpartition(': ')[2]})") from None
    if len(inflated) > limit:
        raise ParseError(f"expected at most {limit} bytes in its zlib stream, found more")
    if not stream.eof or stream.unused_data:
        raise _malformed("its zlib stream does not end where the value does")
    return inflated
