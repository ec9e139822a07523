"""Finds the libraries behind Pillow and zlib-ng, so that a batch can call them without the GIL.

Other packages bring a libjpeg-turbo that is as fast. Pillow's adds no dependency, and its C
functions can be reached, so they can skip rows and columns and need no Python call for each image.
"""

from __future__ import annotations

import functools
import io
import os

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.example.codecs._boxes import centred_boxes
from recordio.example.codecs._pixels import Libjpeg, Painter, resize_into
from recordio.example.codecs._png import Zlib
from recordio.example.wire._block import Block

# Earlier versions have known faults in skipping rows.
_OLDEST_LIBJPEG_TURBO = [2, 1]


@functools.cache
def libjpeg() -> Libjpeg | None:
    """None unless it is there, of a known version, and gives the pixels that Pillow does."""
    core = import_extra("PIL.Image", "image").core
    version = getattr(core, "libjpeg_turbo_version", None) or "0"
    try:
        if [int(part) for part in version.split(".")[:2]] < _OLDEST_LIBJPEG_TURBO:
            return None
        library = Libjpeg(os.fsencode(core.__file__))
        return library if _agrees_with_pillow(library) else None
    except (AttributeError, LookupError, OSError, ValueError):
        return None


@functools.cache
def zlib() -> Zlib | None:
    from zlib_ng import zlib_ng

    try:
        return Zlib(os.fsencode(zlib_ng.__file__))
    except (AttributeError, LookupError):
        return None


def _agrees_with_pillow(library: Libjpeg) -> bool:
    pillow, side = import_extra("PIL.Image", "image"), 96
    plugin = import_extra("PIL.JpegImagePlugin", "image")
    pattern = (np.arange(side * side * 3) ** 2 % 251).astype(np.uint8).reshape(side, side, 3)
    pillow.fromarray(pattern).save(file := io.BytesIO(), plugin.JpegImageFile.format)
    data = file.getvalue()
    whole = np.asarray(pillow.frombytes("RGB", (side, side), data, "jpeg", "RGB", ""))
    boxes = centred_boxes(np.array([[side, side]]), 1, 0.25)
    ours, theirs = np.zeros((2, 1, 16, 16, 3), np.uint8)
    resize_into(whole, (side, side), 1, boxes[0], theirs[0], False)
    is_painted = Painter((library, None), Block.of([data]), ours, boxes, False).paint_from(0) == 1
    return is_painted and np.array_equal(ours, theirs)
