"""Images to and from arrays, with TensorFlow's conversions between channel counts."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array, pixel_type
from recordio.example._spec_arguments import shape_fits
from recordio.example._spec_bases import Codec, Output
from recordio.example.codecs import _linked
from recordio.example.codecs._boxes import centred_boxes, random_boxes
from recordio.example.codecs._fits import CenterCrop, Fit, RandomResizedCrop, check_fit
from recordio.example.codecs._headers import MAX_PIXELS, stated_shapes
from recordio.example.codecs._image_formats import ImageFile, Jpeg, RarerImage, deep_png, open_image
from recordio.example.codecs._pixels import Painter, reduction_for, resize_into
from recordio.example.values._cast import one_value, stored_bytes
from recordio.example.wire._block import Block

# 0.299, 0.587 and 0.114 in 15 bits, rounded as libpng does for TensorFlow.
_GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)


def decode_image(data: Any, channels: int | None = None, dtype: Any = None) -> Array:
    """Decode a PNG, JPEG, BMP, GIF or WebP file into a new array `[height, width, channels]`.

    Exif orientation, gamma and colour profiles are ignored. An animation gives its first frame, and
    a GIF is black where it is transparent. Any number of threads may call this at once.

    The pixels are those of `tf.io.decode_image` with `expand_animations=False`, except that
    TensorFlow uses a less accurate JPEG method, applies a PNG's gamma when it makes grey, gives an
    almost transparent alpha to an opaque PNG of under 8 bits, and gives the indices of a BMP that
    has a palette.

    A truncated file is always an error, and so is a PNG with a bad checksum. The other formats have
    no checksum, so a file that was damaged before it was stored may give wrong pixels. An image may
    have `2**27` pixels. A JPEG may have 1,000 scans, and if it has over `2**20` pixels, 1,024 of
    them for each byte of the file.

    Args:
        data: The file's bytes.
        channels: 1 for grey, 3 for RGB, which drops any alpha, or 4 for RGBA. None or 0 keeps the
            image's own, where a palette gives 3, or 4 with transparency, and CMYK and GIF give 3.
        dtype: The pixels are uint8 by default, and a 16-bit PNG is then an error. "uint8" divides
            its values by 256. "uint16" keeps them, and scales other images to the full range.

    Raises:
        ParseError: The data is damaged, truncated, of another format or past a limit, or it has 16
            bits and no `dtype` is given.
    """
    if channels not in (None, 0, 1, 3, 4):
        raise SchemaError(f"channels must be 1, 3, 4 or None, found {channels!r}")
    chosen = pixel_type(dtype)
    return _owned(_decode(open_image(one_value(data)), channels, chosen))


class ImageCodec(Codec):
    """`Painter` decodes the usual files of a batch. The rest, and every error, come from here."""

    def __init__(
        self,
        shape: tuple[int | None, ...],
        chosen: np.dtype[Any] | None,
        fit: Fit | None = None,
        labels: bool = False,
    ) -> None:
        if fit is not None:
            check_fit(fit, shape)
        self._shape, self._chosen, self._fit, self._labels = shape, chosen, fit, labels
        self._stored_shape = shape if fit is None else (None, None, shape[2])
        self._dtype = np.dtype(np.uint8) if chosen is None else chosen
        self.output = Output(shape, self._dtype)
        self.is_costly = True
        self.runs_python = None in shape  # Each row is then an array of its own.
        self.wants_seeds = isinstance(fit, RandomResizedCrop)

    def decode(self, values: Block, seeds: Array | None = None) -> Array:
        return self.decode_beside(values, seeds, values)

    def decode_beside(self, values: Block, seeds: Array | None, leaders: Block) -> Array:
        """Keep the same share of each image as the fit would keep of its leader."""
        batch = self._new_batch(values)
        if not len(values):
            return batch
        boxes = None if self._fit is None else self._boxes(_sizes(leaders), seeds)
        painter = Painter((_linked.libjpeg(), _linked.zlib()), values, batch, boxes, self._labels)
        row = -1
        while (row := painter.paint_from(row + 1)) < len(values):
            try:
                image = open_image(values[row])
                pixels = self._whole(image) if boxes is None else self._fitted(image, boxes[row])
            except ParseError as error:
                error.record = row
                raise
            batch[row] = _owned(pixels) if batch.ndim == 1 else pixels
        return batch

    def _new_batch(self, values: Block) -> Array:
        known = [size for size in self._shape if size is not None]
        if len(known) == 3:
            return np.empty((len(values), *known), self._dtype)
        batch = np.empty(len(values), object)
        for row, stated in enumerate(stated_shapes(values).tolist()):
            pairs = zip(self._shape, stated, strict=True)
            shape = [own if size is None else size for size, own in pairs]
            if stated[0] and shape[2] and (self._fit is not None or shape[:2] == stated[:2]):
                batch[row] = np.empty(shape, self._dtype)
        return batch

    def _boxes(self, sizes: Array, seeds: Array | None) -> Array:
        fit, (height, width, _) = self._fit, self._shape
        if isinstance(fit, RandomResizedCrop):
            assert seeds is not None
            return random_boxes(sizes, seeds, fit.scale, fit.ratio, fit.flip)
        if isinstance(fit, CenterCrop):
            assert height and width
            return centred_boxes(sizes, width / height, fit.fraction)
        return centred_boxes(sizes, 0, 1)

    def _pixels(self, image: ImageFile) -> Array:
        return (_labels if self._labels else _decode)(image, self._shape[2], self._chosen)

    def _whole(self, image: ImageFile) -> Array:
        # Decode first: damage to the header must count as damage, and not as a wrong size.
        pixels = self._pixels(image)
        self._check_size(image)
        return pixels

    def _fitted(self, image: ImageFile, box: Array) -> Array:
        size, reduction = (image.height, image.width), 1
        height, width, channels = (wanted or 0 for wanted in self._shape)
        is_photograph = not self._labels and self._dtype == np.uint8
        if isinstance(image, Jpeg) and image.is_reducible and is_photograph:
            channels = channels or image.channels
            reduction = reduction_for(size, box, (height, width))
            pixels = _with_channels(image.pixels(channels, False, reduction), channels)
        else:
            pixels = self._pixels(image)
        target = np.empty((height, width, pixels.shape[2]), self._dtype)
        resize_into(np.ascontiguousarray(pixels), size, reduction, box, target, self._labels)
        return target

    def encode(self, value: Any) -> bytes:
        """Pass on an image file that fits, or make a PNG of an array."""
        if (data := stored_bytes(value)) is None:
            return _encode_png(_as_pixels(value, self._stored_shape, self._dtype, self._labels))
        try:
            self._check_size(image := open_image(data))
            if isinstance(image, RarerImage):  # Only decoding tells whether it is whole.
                image.pixels(image.channels, wide=False)
        except ParseError as error:
            raise SchemaError(error.reason) from None
        return data

    def trial(self) -> Callable[[Any], bytes]:
        shapes: set[tuple[int, ...]] = set()

        def check(value: Any) -> bytes:
            # Compressing is slow, and whether pixels can be stored depends on their shape alone.
            if type(value) is not np.ndarray or value.dtype != self._dtype:
                return self.encode(value)
            if value.shape not in shapes:
                self.encode(value)
                shapes.add(value.shape)
            return bytes(2 * value.size + 1024)  # More than its PNG can take.

        return check

    def _check_size(self, image: ImageFile) -> None:
        shape = (image.height, image.width, self._shape[2] or image.channels)
        if not shape_fits(shape, self._stored_shape):
            remedy = "" if None in self._shape[:2] else "; to resize it, give the spec a `fit`"
            raise ParseError(f"expected an image of shape {self._shape}, found {shape}{remedy}")


def _sizes(files: Block) -> Array:
    """Each image's height and width. A bad one has 1 and 1, and decoding it will say why."""
    sizes = stated_shapes(files)[:, :2]
    for row in np.flatnonzero(sizes[:, 0] == 0).tolist():
        sizes[row] = 1
        with contextlib.suppress(ParseError):
            image = open_image(files[row])
            sizes[row] = image.height, image.width
    return sizes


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


def _labels(image: ImageFile, channels: int | None, dtype: np.dtype[Any] | None) -> Array:
    """Like `_decode`, but no number is changed."""
    numbers, dtype = image.labels(), np.dtype(np.uint8) if dtype is None else dtype
    if numbers.itemsize > dtype.itemsize:
        raise ParseError("expected labels of 8 bits, found a PNG of 16; pass dtype='uint16'")
    if channels == 1 and numbers.shape[2] >= 3 and (numbers[..., 1:3] != numbers[..., :1]).any():
        raise ParseError("expected one label for each pixel, found colours; ask for 3 channels")
    return _with_channels(numbers, channels or numbers.shape[2]).astype(dtype, copy=False)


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


def _as_pixels(
    value: Any, wanted: tuple[int | None, ...], dtype: np.dtype[Any], labels: bool
) -> Array:
    # The array of a Pillow image in another mode holds palette indices or other colours.
    modes = ("L", "LA", "RGB", "RGBA", "I;16", *(["P"] if labels else []))
    if hasattr(value, "getbands") and value.mode not in modes:
        raise SchemaError(f"convert the image to L, RGB or RGBA first, found mode {value.mode!r}")
    try:
        pixels = np.asarray(value)
    except (TypeError, ValueError):
        pixels = None
    if pixels is None or pixels.dtype.name != dtype.name:
        found = str(pixels.dtype) if pixels is not None and pixels.ndim else type(value).__name__
        remedy = f"; give the spec dtype={found!r}" if found in ("uint8", "uint16") else ""
        raise SchemaError(
            f"expected the bytes of an image file, or a {dtype} array, found {found}{remedy}"
        )
    shape = (*pixels.shape, 1) if pixels.ndim == 2 else pixels.shape
    if not shape_fits(shape, wanted) or not 1 <= shape[2] <= 4:
        raise SchemaError(f"expected an image of shape {wanted}, found {pixels.shape}")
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
