"""The image codec, with whole images decoded by Pillow as the oracle. The part is an image."""

import struct
import zlib

import numpy as np

from fuzz._inputs import exact, joined, split
from recordio import ParseError
from recordio.example.codecs._fits import CenterCrop, RandomResizedCrop
from recordio.example.codecs._image import ImageCodec
from recordio.example.codecs._image_formats import open_image
from recordio.example.wire._block import Block
from tests.support.images import PNG_FORMATS, file_of, random_png, scene, through_pillow

IS_PROTOBUF = False
MAX_SIZE = 3000

_FITS = (None, "stretch", CenterCrop(0.3), RandomResizedCrop(flip=True))
_DTYPES = (None, np.dtype(np.uint8), np.dtype(np.uint16))


def seeds():
    kinds = [{"subsampling": each} for each in range(3)]
    kinds += [{"mode": "L"}, {"mode": "CMYK"}, {"progressive": True}, {"restart_marker_rows": 1}]
    for fit in range(len(_FITS)):
        for kind in kinds:
            yield joined([fit, 0, 0, 0, 4, 6], [file_of(scene(45, 70), quality=20, **kind)])
    for number, (colour, depth) in enumerate(PNG_FORMATS):
        for labels in (0, 1):
            options = [number, labels, 1 + depth // 16, labels, 20, 3]
            yield joined(options, [random_png(colour, depth)])


def run(data):
    (fit, channels, dtype, labels, height, width, seed), parts = split(data, 7)
    if not parts or not _is_judged(file := exact(_with_checksums(parts[0]))):
        return
    size = (height % 40 + 1, width % 40 + 1) if _FITS[fit % 4] else (None, None)
    shape = (*size, (3, 1, 4, None)[channels % 4])
    codec = ImageCodec(shape, _DTYPES[dtype % 3], _FITS[fit % 4], labels % 2 == 1)
    found = _outcome(codec, file, seed)
    with through_pillow():
        expected = _outcome(codec, file, seed)
    if not file.startswith(b"\xff\xd8"):
        assert found == expected
    elif found and expected and _is_sound(file):
        # Pillow makes up the pixels of a damaged JPEG, and sees damage that lies past a crop.
        assert found == expected


def _outcome(codec, file, seed):
    try:
        pixels = codec.decode(Block.of([file]), np.array([seed], np.uint64))[0]
    except ParseError as error:
        assert error.record == 0
        return None
    return pixels.shape, pixels.dtype, pixels.tobytes()


def _is_sound(file):
    return _outcome(ImageCodec((None, None, 3), None), file, 0) is not None


def _is_judged(file):
    """Leave out the formats that only Pillow reads, and large images, which are only slow."""
    if not file.startswith((b"\xff", b"\x89")):
        return False
    try:
        image = open_image(file)
    except ParseError:
        return True
    return image.height * image.width <= 2**18


def _with_checksums(file):
    """Mend a PNG's checksums, apart from those that start with a zero."""
    mended, at = bytearray(file), 8
    while file.startswith(b"\x89PNG") and at + 12 <= len(file):
        end = at + 8 + int.from_bytes(file[at : at + 4], "big")
        if end + 4 <= len(file) and file[end]:
            struct.pack_into(">I", mended, end, zlib.crc32(file[at + 4 : end]))
        at = end + 4
    return bytes(mended)
