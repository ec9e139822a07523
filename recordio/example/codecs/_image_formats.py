"""Image files, checked here and decoded by Pillow's codecs.

`Image.open(...).load()` is avoided. What it accepts depends on process-wide settings, and it
leaves rows black where a PNG's stream ends early. `Image.frombytes` reaches the same codecs.
"""

from __future__ import annotations

import io
import re
import struct
from typing import Any, TypeAlias

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.errors import ParseError, _malformed
from recordio.example._dtypes import Array
from recordio.example.codecs import _linked
from recordio.example.codecs._headers import MAX_JPEG_SCANS, MAX_PIXELS, Flaw, jpeg_header

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# The first column and row of each interlaced pass, and its steps across and down.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
_RARER = re.compile(
    rb"(?s)(?P<Bmp>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<Gif>GIF8[79]a)|(?P<WebP>RIFF....WEBP)"
).match

ImageFile: TypeAlias = "Png | Jpeg | RarerImage"


def has_image_signature(data: bytes) -> bool:
    return data.startswith((_PNG_SIGNATURE, b"\xff\xd8\xff")) or _RARER(data) is not None


def open_image(data: bytes) -> ImageFile:
    """Read an image's header and check its structure, without decoding it."""
    if data.startswith(_PNG_SIGNATURE):
        return Png(data)
    if data.startswith(b"\xff\xd8\xff"):
        return Jpeg(data)
    if match := _RARER(data):
        return RarerImage(data, str(match.lastgroup))
    raise _malformed(f"not a PNG, JPEG, BMP, GIF or WebP image: it starts with {data[:12]!r}")


def _check_pixels(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise _malformed(f"an image has from 1 to {MAX_PIXELS} pixels, found {height} x {width}")


def _invalid(kind: str, reason: object) -> ParseError:
    return _malformed(f"not a valid {kind} image: {reason}")


def _run_codec(
    file: ImageFile, data: bytes, mode: str, codec: str, *arguments: Any, reduction: int = 1
) -> Array:
    pillow = import_extra("PIL.Image", "image")
    height, width = _reduced_size(file, reduction)
    try:
        image = pillow.frombytes(mode, (width, height), data, codec, *arguments)
    except (OSError, ValueError) as error:
        raise _invalid(file.kind, error) from None
    return np.asarray(image).reshape(height, width, -1)


def _reduced_size(file: ImageFile, reduction: int) -> tuple[int, int]:
    return -(-file.height // reduction), -(-file.width // reduction)


class Png:
    """A PNG file whose chunks are all there. Those that decide its pixels pass their checksums."""

    kind = "PNG"
    height: int
    width: int

    def __init__(self, data: bytes) -> None:
        self._has_lost_alpha = False
        chunks = self._read_chunks(memoryview(data))
        if next(iter(chunks)) != b"IHDR" or len(chunks[b"IHDR"][0]) != 13 or b"IDAT" not in chunks:
            raise _invalid("PNG", "its header or its pixels are missing")
        self.width, self.height, self.depth, self._colour, *methods, self._interlaced = (
            struct.unpack(">IIBBBBB", chunks[b"IHDR"][0])
        )
        if (
            self._colour not in _SAMPLES
            or self.depth not in _DEPTHS.get(self._colour, (8, 16))
            or any(methods)
            or self._interlaced > 1
        ):
            raise _invalid("PNG", "its header names an unknown pixel format")
        _check_pixels(self.height, self.width)
        self._stream = chunks[b"IDAT"]
        self._palette = bytes(chunks.get(b"PLTE", [b""])[0])
        self.transparent = bytes(chunks.get(b"tRNS", [b""])[0])
        self.channels = _SAMPLES[self._colour]
        if self._colour == _PALETTE:
            if len(self._palette) not in range(3, 769, 3):
                raise _invalid("PNG", "its palette is missing or has a wrong size")
            self.channels = 4 if self.transparent or self._has_lost_alpha else 3

    def _read_chunks(self, data: memoryview) -> dict[bytes, list[memoryview]]:
        from zlib_ng import zlib_ng

        chunks: dict[bytes, list[memoryview]] = {}
        at = len(_PNG_SIGNATURE)
        while b"IEND" not in chunks:
            end = at + 8 + int.from_bytes(data[at : at + 4], "big")
            if end + 4 > len(data):
                raise _invalid("PNG", "it is truncated")
            name = bytes(data[at + 4 : at + 8])
            body, checksum = data[at + 8 : end], int.from_bytes(data[end : end + 4], "big")
            is_ancillary = name[:1].islower()
            if zlib_ng.crc32(data[at + 4 : end]) != checksum:
                if not is_ancillary:
                    raise _invalid("PNG", f"the chunk {name!r} fails its checksum")
                # The damage may be in the name.
                if name == b"tRNS" or zlib_ng.crc32(body, zlib_ng.crc32(b"tRNS")) == checksum:
                    self._has_lost_alpha = True
            elif name in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"):
                chunks.setdefault(name, []).append(body)
            elif not is_ancillary:
                raise _invalid("PNG", f"it has the unknown chunk {name!r}")
            at = end + 4
        return chunks

    def pixels(self, channels: int, wide: bool) -> Array:
        """Decode to `[height, width, any channels]`, in 16 bits if they exist and matter."""
        if channels == 4 and self._has_lost_alpha:
            raise _invalid("PNG", "its transparency fails its checksum; ask for 3 channels")
        has_key = channels == 4 and self._colour in (_GREY, _RGB)
        has_key = has_key and len(self.transparent) == 2 * self.channels
        stored = self._samples(wide or has_key or channels == 1)
        if self._colour == _PALETTE:
            return self._look_up(stored[..., 0])
        pixels = stored * np.uint8(255 // (2**self.depth - 1)) if self.depth < 8 else stored
        if not has_key:
            return pixels
        opaque = (stored != np.frombuffer(self.transparent, ">u2")).any(axis=2, keepdims=True)
        alpha = opaque * pixels.dtype.type(np.iinfo(pixels.dtype).max)
        return np.concatenate([pixels, alpha], axis=2)

    def labels(self) -> Array:
        """The numbers as they are stored: neither scaled, nor looked up in a palette."""
        return self._samples(low_bytes=True)

    def _look_up(self, indices: Array) -> Array:
        colours = np.frombuffer(self._palette, np.uint8).reshape(-1, 3)
        if indices.max() >= len(colours):
            raise _invalid("PNG", "a pixel lies outside its palette")
        if self.transparent:
            alpha = self.transparent.ljust(len(colours), b"\xff")[: len(colours)]
            colours = np.column_stack([colours, np.frombuffer(alpha, np.uint8)])
        return colours.take(indices, axis=0)

    def _samples(self, low_bytes: bool) -> Array:
        stream = self._checked_stream()
        count = _SAMPLES[self._colour]

        def unfilter(mode: str, suffix: str = "") -> Array:
            return _run_codec(self, stream, mode, "zip", mode + suffix, self._interlaced)

        if self.depth < 8:
            return unfilter("P", f";{self.depth}")
        if self.depth == 8:
            return unfilter(_MODES[count])
        if count <= 2:  # Filters work on bytes, so each byte can pass for a channel.
            return unfilter(_MODES[2 * count]).view(">u2").astype(np.uint16)
        # Pillow keeps one byte of each colour sample, and the byte order chooses which.
        high = unfilter(_MODES[count], ";16B")
        if not low_bytes:
            return high
        samples = high.astype(np.uint16) << 8
        samples |= unfilter(_MODES[count], ";16L")
        return samples

    def _checked_stream(self) -> bytes:
        """Inflate the rows to check their size, and wrap them for Pillow without compression."""
        from zlib_ng import zlib_ng

        size = 0
        for left, top, across, down in _ADAM7 if self._interlaced else [(0, 0, 1, 1)]:
            bits = len(range(left, self.width, across)) * _SAMPLES[self._colour] * self.depth
            if bits:
                size += len(range(top, self.height, down)) * (1 + (bits + 7) // 8)
        inflater = zlib_ng.decompressobj()
        try:
            rows = inflater.decompress(b"".join(self._stream), size + 1)
        except zlib_ng.error as error:  # type: ignore[misc]  # Its stub has the wrong type.
            raise _invalid("PNG", error) from None
        if len(rows) != size or not inflater.eof:
            raise _invalid("PNG", f"its pixels do not match its size, {self.height} x {self.width}")
        return zlib_ng.compress(rows, 0)


class Jpeg:
    """A JPEG file that has a valid header and an end marker."""

    kind, depth = "JPEG", 8
    height: int
    width: int

    def __init__(self, data: bytes) -> None:
        self._data = data
        flaw, self._header = jpeg_header(data)
        self.height, self.width = self._header["height"], self._header["width"]
        self.channels = min(self._header["channels"], 3)
        self.is_reducible = self._header["is_reducible"]
        if flaw == Flaw.WRONG_SIZE:
            _check_pixels(self.height, self.width)
        if flaw:
            reasons = {
                Flaw.TRUNCATED: "it is truncated",
                Flaw.UNSUPPORTED: "its header is damaged, or names an unsupported pixel format",
                Flaw.TOO_SHORT: f"it is too short for {self.height} x {self.width} pixels",
                Flaw.TOO_MANY_SCANS: f"it has more than {MAX_JPEG_SCANS} scans",
            }
            raise _invalid("JPEG", reasons[flaw])

    def pixels(self, channels: int, wide: bool, reduction: int = 1) -> Array:
        """Decode to uint8 `[height, width, 1 or 3]`, with sides `reduction` times shorter."""
        if self._header["channels"] != 4:
            return self._samples("L" if 1 in (channels, self.channels) else "RGB", reduction)
        inks = self._samples("CMYK", reduction)
        light = inks if self._header["is_inverted"] else ~inks
        return (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)

    def labels(self) -> Array:
        return self.pixels(self.channels, wide=False)

    def _samples(self, mode: str, reduction: int) -> Array:
        if (library := _linked.libjpeg()) is None:
            data = self._without_end()
            return _run_codec(self, data, mode, "jpeg", mode, "", reduction, reduction=reduction)
        samples = np.empty((*_reduced_size(self, reduction), len(mode)), np.uint8)
        if (reason := library.decode(self._data, reduction, samples)) is not None:
            raise _invalid("JPEG", reason)
        return samples

    def _without_end(self) -> bytes:
        """At an early end marker Pillow fills in grey, but it fails where the data runs out."""
        data, start = self._data, self._header["first_scan"]
        end = data.find(b"\xff\xd9", start)
        if not self._header["is_baseline"] or data.find(b"\xff\xda", start, end) >= 0:
            return data  # Several scans need the marker.
        return data[:end].rstrip(b"\xff") + b"\xff\0" * 8  # The decoder looks 64 bits ahead.


class _WholeFile(io.BytesIO):
    """Fails at its end, where Pillow might be set to make up the rest."""

    def read(self, size: int | None = -1, /) -> bytes:
        if not (data := super().read(size)) and size:
            raise ValueError("it is truncated")
        return data


class RarerImage:
    """A BMP, GIF or WebP file with a valid header. An animation stands for its first frame."""

    depth = 8
    height: int
    width: int

    def __init__(self, data: bytes, name: str) -> None:
        self.kind = name.upper()
        plugin = import_extra(f"PIL.{name}ImagePlugin", "image")
        try:
            self._image = getattr(plugin, f"{name}ImageFile")(_WholeFile(data))
        except MemoryError:
            raise
        except Exception as error:  # Pillow's parsers raise many types.
            raise _invalid(self.kind, error) from None
        self.width, self.height = self._image.size
        _check_pixels(self.height, self.width)
        self.channels = {"1": 1, "L": 1, "RGBA": 4}.get(self._image.mode, 3)
        if name == "Gif":
            self.channels = 3
        # Pillow takes a plain BMP's fourth byte for padding, and TensorFlow for alpha.
        self._is_bgra = name == "Bmp" and self._image.tile[0][3][0] == "BGRX"
        if self._is_bgra:
            self.channels, self._data = 4, data

    def pixels(self, channels: int, wide: bool) -> Array:
        """Decode to uint8 `[height, width, 1, 3 or 4]`."""
        if self._is_bgra:
            _, _, start, (_, *layout) = self._image.tile[0]
            return _run_codec(self, self._data[start:], "RGBA", "raw", "BGRA", *layout)
        pixels = self._converted("RGBA" if self.kind == "GIF" else _MODES[self.channels])
        # TensorFlow leaves a GIF black where it is transparent.
        return pixels * (pixels[..., 3:] > 0) if self.kind == "GIF" else pixels

    def labels(self) -> Array:
        if self._image.mode == "1":
            return self._converted("L") // np.uint8(255)
        if self._image.mode in ("P", "L"):
            return self._converted(self._image.mode)
        return self.pixels(self.channels, wide=False)

    def _converted(self, mode: str) -> Array:
        try:
            return np.asarray(self._image.convert(mode)).reshape(self.height, self.width, -1)
        except MemoryError:
            raise
        except Exception as error:
            raise _invalid(self.kind, error) from None


def deep_png(pixels: Array, level: int = 6) -> bytes:
    """Encode uint16 `[height, width, channels]`, which Pillow cannot do for colour."""
    from zlib_ng import zlib_ng

    height, width, channels = pixels.shape
    rows = np.zeros((height, 1 + 2 * width * channels), np.uint8)  # Each starts with its filter.
    rows[:, 1:] = pixels.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    colour = (_GREY, _GREY_ALPHA, _RGB, _RGBA)[channels - 1]
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, colour),
        b"IDAT" + zlib_ng.compress(rows.tobytes(), level),
        b"IEND",
    )
    return _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib_ng.crc32(chunk))
        for chunk in chunks
    )
