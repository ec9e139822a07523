"""Image files of every pixel format, including the PNGs that Pillow cannot write."""

import contextlib
import io
import struct
import zlib
from unittest import mock

import numpy as np
from PIL import Image

from recordio.example.codecs import _linked

SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PNG_FORMATS = [
    *[(0, depth) for depth in (1, 2, 4, 8, 16)],
    *[(3, depth) for depth in (1, 2, 4, 8)],
    *[(colour, depth) for colour in (2, 4, 6) for depth in (8, 16)],
]
PASSES = [
    np.s_[::8, ::8],
    np.s_[::8, 4::8],
    np.s_[4::8, ::4],
    np.s_[::4, 2::4],
    np.s_[2::4, ::2],
    np.s_[::2, 1::2],
    np.s_[1::2],
]


def chunk(name, body=b""):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(samples, colour, depth=8, *, extra=b"", interlaced=False, size=None):
    """A PNG of `samples`, whose header claims `size` (height, width) if that is given."""
    rows, step = b"", max(1, samples.shape[2] * depth // 8)
    for part in [samples[where] for where in PASSES] if interlaced else [samples]:
        if part.size:
            bits = np.unpackbits(part.astype(">u2")[..., None].view(np.uint8), axis=3)
            packed = np.packbits(bits[..., 16 - depth :].reshape(len(part), -1), axis=1)
            rows += filtered(packed, step, np.random.default_rng(0))
    height, width = size or samples.shape[:2]
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    stream = zlib.compress(rows)
    pixels = chunk(b"IDAT", stream[:5]) + chunk(b"IDAT", stream[5:])
    return b"\x89PNG\r\n\x1a\n" + header + extra + pixels + chunk(b"IEND")


def random_png(colour, depth, *, transparent=False, interlaced=False, size=(11, 13)):
    rng = np.random.default_rng([colour, depth])
    samples = rng.integers(2**depth, size=(*size, SAMPLES[colour]))
    extra = chunk(b"PLTE", rng.bytes(3 * 2**depth)) if colour == 3 else b""
    if transparent and colour == 3:
        extra += chunk(b"tRNS", rng.bytes(2**depth - 1))
    elif transparent and colour in (0, 2):
        extra += chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
    return png(samples, colour, depth, extra=extra, interlaced=interlaced)


def random_jpeg(mode="RGB", size=(24, 40), **options):
    noise = np.random.default_rng(0).bytes(size[0] * size[1] * len(mode))
    file = io.BytesIO()
    Image.frombytes(mode, size[::-1], noise).save(file, "JPEG", **options)
    return file.getvalue()


def saved_as(kind, mode="RGB", **options):
    noise = np.random.default_rng(0).integers(256, size=(5, 7, 4), dtype=np.uint8)
    image = Image.fromarray(noise if mode == "RGBA" else noise[..., :3]).convert(mode)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_segment(jpeg, marker, body):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body + jpeg[2:]


def spoiled(chunk):
    return chunk[:-1] + bytes([chunk[-1] ^ 1])


SHORT_SEGMENTS = [
    (0xE0, b"JFIF"),
    (0xE0, b"JFIF\0\1"),
    (0xE1, b"Exif\0\0II"),
    (0xE2, b"ICC_PROFILE\0"),
    (0xE2, b"MPF\0"),
    (0xED, b"Photoshop 3.0\x008BIM"),
    (0xEE, b"Adobe"),
    (0xEE, b"Adobe\0d\0"),
    (0xFE, b""),
]


def filtered(rows, step, rng):
    """PNG rows of bytes, each under a random filter."""
    rows = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    own, left, up, corner = rows[1:, step:], rows[1:, :-step], rows[:-1, step:], rows[:-1, :-step]
    neighbours = np.stack([left, up, corner])
    paeth = np.choose(np.abs(left + up - corner - neighbours).argmin(axis=0), neighbours)
    filters = rng.integers(5, size=(len(own), 1))
    guesses = np.choose(filters, [0, left, up, (left + up) // 2, paeth])
    return np.hstack([filters, own - guesses]).astype(np.uint8).tobytes()


def scene(height, width, seed=0):
    """RGB with edges, and with more fine texture than a photograph of grass has."""
    rng = np.random.default_rng(seed)
    patches = rng.integers(40, 216, size=(height // 37 + 1, width // 23 + 1, 3), dtype=np.uint8)
    texture = rng.integers(-40, 40, size=(height, width, 1), dtype=np.int16)
    return (patches.repeat(37, 0).repeat(23, 1)[:height, :width] + texture).astype(np.uint8)


def file_of(pixels, kind="JPEG", mode="RGB", **options):
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@contextlib.contextmanager
def through_pillow():
    """Decode as where Pillow's libraries cannot be called directly."""
    with mock.patch.multiple(_linked, libjpeg=lambda: None, zlib=lambda: None):
        yield
