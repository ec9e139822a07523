"""Images to and from arrays, with TensorFlow's conversions between channel counts."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array
from recordio.example._specs import ImageFeature, pixel_type
from recordio.example.codecs._image_formats import (
    MAX_PIXELS,
    ImageFile,
    RarerImage,
    deep_png,
    open_image,
)
from recordio.example.codecs._tensor import one_value, shape_fits
from recordio.example.values._cast import stored_bytes
from recordio.example.wire._block import Block

# 0.299, 0.587 and 0.114 in 15 bits, rounded as libpng does for TensorFlow.
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)


def decode_image(data: Any, channels: int | None = None, dtype: Any = None) -> Array:
    """Decode a PNG, JPEG, BMP, GIF or WebP file into a new array `[height, width, channels]`.

    `channels` is 1 for grey, 3 for RGB or 4 for RGBA; None or 0 keeps the image's own. The pixels
    are uint8. A 16-bit PNG needs a `dtype`: uint16 to keep its values, or uint8 to scale them down.
    Any number of threads may call this at once.

    Raises:
        ParseError: The data is damaged, truncated, of another format or over 2**27 pixels, or it
            has 16 bits and no `dtype` is given.
    """
    if channels not in (None, 0, 1, 3, 4):
        raise SchemaError(f"channels must be 1, 3, 4 or None, found {channels!r}")
    chosen = pixel_type(dtype)
    return _owned(_decode(open_image(one_value(data)), channels, chosen))


def decode_images(values: Block, spec: ImageFeature, key: str) -> Array:
    """Decode one image from each row: `[B, *shape]`, or an object array if the shape is open."""
    shape = tuple(size for size in spec.shape if size is not None)
    is_open = len(shape) < 3
    batch = (
        np.empty(len(values), object) if is_open else np.empty((len(values), *shape), spec.dtype)
    )
    for row, data in enumerate(values):
        try:
            image = open_image(data)
            # Decode first: damage to the header must count as damage, and not as a wrong size.
            pixels = _decode(image, spec.shape[2], spec._chosen)
            _check_size(image, spec)
        except ParseError as error:
            error.record, error.key = row, key
            raise
        batch[row] = _owned(pixels) if is_open else pixels
    return batch


def encode_image(value: Any, spec: ImageFeature, key: str) -> bytes:
    """Pass on an image file that fits the spec, or make a PNG of an array."""
    try:
        if (data := stored_bytes(value)) is None:
            return _encode_png(_as_pixels(value, spec))
        _check_size(image := open_image(data), spec)
        if isinstance(image, RarerImage):  # Only decoding tells whether it is whole.
            image.pixels(image.channels, wide=False)
        return data
    except (ParseError, SchemaError) as error:
        raise SchemaError(error.reason, key) from None


def _check_size(image: ImageFile, spec: ImageFeature) -> None:
    shape = (image.height, image.width, spec.shape[2] or image.channels)
    if not shape_fits(shape, spec.shape):
        raise ParseError(f"expected an image of shape {spec.shape}, found {shape}")


def _decode(image: ImageFile, channels: int | None, dtype: np.dtype[Any] | None) -> Array:
    channels, wide = channels or image.channels, dtype is not None and dtype.itemsize == 2
    pixels = _with_channels(image.pixels(channels, wide), channels)
    if image.depth == 16 and dtype is None:
        raise ParseError(
            "expected an image of 8 bits, found a PNG of 16; pass dtype='uint16' to keep its"
            " values, or dtype='uint8' to divide them by 256"
        )
    if pixels.dtype == np.uint16:
        return pixels if wide else (pixels >> 8).astype(np.uint8)
    return pixels.astype(np.uint16) * np.uint16(257) if wide else pixels


def _with_channels(pixels: Array, channels: int) -> Array:
    found = pixels.shape[2]
    if found == channels:
        return pixels
    colour = pixels[..., : 1 if found <= 2 else 3]
    if channels == 1 and found >= 3:
        grey = sum(colour[..., i : i + 1] * _GREY_WEIGHTS[i : i + 1] for i in range(3))
        rounding = 2**14 if pixels.dtype == np.uint16 else 0  # libpng rounds only these.
        return np.asarray((grey + rounding) >> 15, pixels.dtype)
    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    for i in range(min(channels, 3)):  # A plane at a time is much faster than broadcasting.
        result[..., i] = colour[..., i % colour.shape[2]]
    if channels == 4:
        result[..., 3] = pixels[..., 1] if found == 2 else np.iinfo(pixels.dtype).max
    return result


def _owned(pixels: Array) -> Array:
    return pixels if pixels.flags.writeable and pixels.flags.c_contiguous else pixels.copy()


def _as_pixels(value: Any, spec: ImageFeature) -> Array:
    # The array of a Pillow image in another mode holds palette indices or other colours.
    if hasattr(value, "getbands") and value.mode not in ("L", "LA", "RGB", "RGBA", "I;16"):
        raise SchemaError(f"convert the image to L, RGB or RGBA first, found mode {value.mode!r}")
    try:
        pixels = np.asarray(value)
    except (TypeError, ValueError):
        pixels = None
    if pixels is None or pixels.dtype.name != spec.dtype.name:
        found = str(pixels.dtype) if pixels is not None and pixels.ndim else type(value).__name__
        remedy = f"; give the spec dtype={found!r}" if found in ("uint8", "uint16") else ""
        raise SchemaError(
            f"expected the bytes of an image file, or a {spec.dtype} array, found {found}{remedy}"
        )
    shape = (*pixels.shape, 1) if pixels.ndim == 2 else pixels.shape
    if not shape_fits(shape, spec.shape) or not 1 <= shape[2] <= 4:
        raise SchemaError(f"expected an image of shape {spec.shape}, found {pixels.shape}")
    if not 0 < shape[0] * shape[1] <= MAX_PIXELS:
        raise SchemaError(f"an image has from 1 to {MAX_PIXELS} pixels, found shape {shape}")
    return pixels.reshape(shape)


def _encode_png(pixels: Array) -> bytes:
    if pixels.itemsize == 2:
        return deep_png(pixels)
    pillow = import_extra("PIL.Image", "image")
    file = io.BytesIO()
    pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return file.getvalue()
