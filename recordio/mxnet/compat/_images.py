"""Images in packed records, with OpenCV's conventions but through Pillow."""

from __future__ import annotations

import io
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.errors import SchemaError, _malformed
from recordio.example._dtypes import Array
from recordio.example.codecs._headers import MAX_PIXELS
from recordio.example.codecs._image import decode_image
from recordio.example.codecs._image_formats import Png, deep_png
from recordio.mxnet._packing import IRHeader, pack, unpack

# OpenCV's IMREAD flags.
_UNCHANGED, _COLOR, _ANY_DEPTH, _ANY_COLOR, _IGNORE_ORIENTATION = -1, 1, 2, 4, 128

_FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    ".png": "PNG",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BITS_TAG, _ORIENTATION_TAG = 0x102, 0x112


def pack_img(header: Iterable[Any], img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encode an image, and `pack` it.

    Args:
        header: As for `pack`.
        img: Grey `[H, W]` or `[H, W, 1]`, BGR `[H, W, 3]` or BGRA `[H, W, 4]`. Values run from 0
            to 255 and are rounded, except that PNG keeps uint16. JPEG drops the alpha.
        quality: For JPEG from 0 to 100. For PNG the compression level, from 0 to 9.
        img_fmt: ".jpg", ".png", ".bmp", ".tiff" or ".webp". All but the first are lossless.

    Raises:
        SchemaError: The values do not fit the format, or are floats on a scale of 0 to 1.
    """
    kind = _FORMATS.get(img_fmt.lower())
    if kind is None:
        raise SchemaError(f"img_fmt must be one of {', '.join(_FORMATS)}, found {img_fmt!r}")
    quality = min(max(operator.index(quality), 0), 9 if kind == "PNG" else 100)
    pixels = _swapped(_as_pixels(img, kind))
    if pixels.dtype == np.uint16:
        return pack(header, deep_png(pixels, quality))
    if kind == "JPEG":
        pixels = pixels[..., :3]
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": max(quality, 1)},
        "PNG": {"compress_level": quality},
        "WEBP": {"lossless": True, "exact": True},
    }
    pillow, file = import_extra("PIL.Image", "image"), io.BytesIO()
    image = pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    try:
        image.save(file, kind, **options.get(kind, {}))
    except (OSError, ValueError) as error:
        raise SchemaError(f"cannot encode shape {pixels.shape} as {kind}: {error}") from None
    return pack(header, file.getvalue())


def unpack_img(s: bytes | bytearray | memoryview, iscolor: int = -1) -> tuple[IRHeader, Array]:
    """`unpack` a record, and decode its content to grey `[H, W]`, BGR or BGRA.

    It reads JPEG, PNG, BMP, TIFF and WebP, of which only PNG may have 16 bits. Both image functions
    need the `image` extra, and use Pillow where MXNet uses OpenCV. So encoded bytes may differ from
    MXNet's, and the pixels of a CMYK image by up to 2.

    Args:
        s: The record.
        iscolor: -1 keeps the channels and depth, 0 gives 8-bit grey, and 1 gives 8-bit BGR.
            OpenCV's flags for any depth (2), any colour (4) and ignoring the orientation (128) may
            be added to 0 or 1. Except with -1 and 128, the image is turned as its Exif data says.

    Raises:
        ParseError: The content is not a whole image, or has over 2^27 pixels. For a damaged image,
            MXNet may give None or part of it instead.
    """
    flags = operator.index(iscolor)
    if flags != _UNCHANGED and flags & ~(_COLOR | _ANY_DEPTH | _ANY_COLOR | _IGNORE_ORIENTATION):
        raise ValueError(f"iscolor must be -1, or a sum of 1, 2, 4 and 128, found {iscolor!r}")
    header, content = unpack(s)
    channels = None if flags == _UNCHANGED or flags & 5 == _ANY_COLOR else 3 if flags & 1 else 1
    if content.startswith(_PNG_SIGNATURE):
        pixels = _decode_png(content, channels, keep_depth=bool(flags & _ANY_DEPTH))
    elif content.startswith(b"\xff\xd8\xff"):
        pixels = decode_image(content, channels)
    else:
        pixels = _decode_other(content, channels)
    if flags != _UNCHANGED:
        pixels = pixels[..., :3]
        if not flags & _IGNORE_ORIENTATION:
            pixels = _upright(pixels, _orientation(content))
    pixels = _swapped(pixels)
    return header, np.require(pixels[..., 0] if pixels.shape[2] == 1 else pixels, None, ["C", "W"])


def _swapped(pixels: Array) -> Array:
    """From BGR to RGB, or back."""
    if pixels.shape[2] < 3:
        return pixels
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def _as_pixels(img: Any, kind: str) -> Array:
    if hasattr(img, "getbands"):  # Its channels would be taken in the wrong order.
        raise SchemaError("expected a BGR array, found a Pillow image")
    given = np.asarray(img)
    pixels = given[..., None] if given.ndim == 2 else given
    if pixels.dtype.kind not in "iuf" or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise SchemaError(
            "expected numbers of shape [H, W] or [H, W, 1, 3 or 4],"
            f" found {given.dtype} of shape {given.shape}"
        )
    if not 0 < pixels.shape[0] * pixels.shape[1] <= MAX_PIXELS:
        raise SchemaError(f"an image has from 1 to {MAX_PIXELS} pixels, found {given.shape}")
    if pixels.dtype == np.uint8:
        return pixels
    if kind == "PNG" and pixels.dtype.name == "uint16":
        return pixels.astype(np.uint16)
    return _as_bytes(pixels, kind)


def _as_bytes(pixels: Array, kind: str) -> Array:
    rounded = pixels.round()
    span = f"{pixels.dtype} values from {pixels.min():g} to {pixels.max():g}"
    if not (rounded.min() >= 0 and rounded.max() <= 255):  # NaN fails too.
        raise SchemaError(
            f"expected pixels from 0 to 255, found {span}; scale or clip them, or store uint16"
            " with img_fmt='.png'"
        )
    # Whole numbers may be a mask's classes, which only JPEG would lose.
    is_lost = kind == "JPEG" or (rounded != pixels).any()
    if pixels.dtype.kind == "f" and rounded.max() <= 1 and pixels.any() and is_lost:
        raise SchemaError(
            f"expected pixels from 0 to 255, found {span}, which would be black; multiply them by"
            " 255, or pass uint8 if they are meant so"
        )
    return rounded.astype(np.uint8)


def _decode_png(content: bytes, channels: int | None, keep_depth: bool) -> Array:
    png = Png(content)
    if channels is None:
        has_alpha = png.channels in (2, 4) or (png.channels == 3 and bool(png.transparent))
        channels = 4 if has_alpha else png.channels
    return decode_image(content, channels, "uint16" if keep_depth and png.depth == 16 else "uint8")


def _decode_other(content: bytes, channels: int | None) -> Array:
    pillow = import_extra("PIL.Image", "image")
    try:
        with pillow.open(io.BytesIO(content), formats=("BMP", "TIFF", "WEBP")) as image:
            # Pillow would keep only the high bytes of a deep colour TIFF.
            is_deep = image.format == "TIFF" and np.max(image.tag_v2.get(_BITS_TAG, 1)) > 8
            if image.width * image.height > MAX_PIXELS or is_deep:
                raise ValueError(f"it has over {MAX_PIXELS} pixels, or over 8 bits a sample")
            own = 4 if "A" in image.getbands() else 1 if image.mode in ("1", "L") else 3
            mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels or own]
            return np.asarray(image.convert(mode)).reshape(image.height, image.width, -1)
    except MemoryError:
        raise
    except pillow.UnidentifiedImageError:
        raise _malformed(
            f"not a JPEG, PNG, BMP, TIFF or WebP image: it starts with {content[:12]!r}"
        ) from None
    except Exception as error:  # Pillow's parsers raise many types.
        raise _malformed(f"cannot decode the image: {error}") from None


def _orientation(content: bytes) -> object:
    if not (b"Exif\0\0" in content or b"eXIf" in content):
        return 1
    pillow = import_extra("PIL.Image", "image")
    try:
        with pillow.open(io.BytesIO(content), formats=("JPEG", "PNG")) as image:
            return image.getexif().get(_ORIENTATION_TAG)
    except Exception:  # As in OpenCV, damaged metadata does not spoil good pixels.
        return 1


def _upright(pixels: Array, orientation: object) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
