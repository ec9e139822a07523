"""Reads the sizes of images, and checks a JPEG's structure, without decoding."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcmp

from recordio.example.wire._block cimport Block

import numpy as np


cdef enum:
    MOST_PIXELS = 1 << 27
    MOST_SCANS = 1000
    END = 0xD9
    SCAN = 0xDA
    ADOBE = 0xEE
    MOST_INFLATION = 1032

MAX_PIXELS = MOST_PIXELS
MAX_JPEG_SCANS = MOST_SCANS


cdef size_t after_marker(const uint8_t* data, size_t size, size_t at) noexcept nogil:
    """Pass the next marker that ends the file or has a length. Gives 0 if there is none."""
    cdef const uint8_t* found
    while at + 1 < size:
        found = <const uint8_t*>memchr(data + at, 0xFF, size - 1 - at)
        if found == NULL:
            break
        at = found + 1 - data
        if 1 < data[at] < 0xFF and not 0xD0 <= data[at] <= 0xD8:
            return at + 1
    return 0


cdef Flaw read_jpeg(const uint8_t* data, size_t size, JpegHeader* header) noexcept nogil:
    """Steps as libjpeg does. Pillow's parser fails on metadata that no pixel depends on."""
    cdef size_t at = 2, start, frame_at = 0, frame_size = 0
    cdef uint8_t marker = 0, frame = 0
    header[0] = JpegHeader(0, 0, 0, 0, False, False, False)
    if size < 3 or memcmp(data, b"\xff\xd8\xff", 3) != 0:
        return UNSUPPORTED
    while marker != SCAN:
        at = after_marker(data, size, at)
        if not at or at + 2 > size or data[at - 1] == END:
            return TRUNCATED
        marker, start = data[at - 1], at + 2
        at += max(2, big16(data + at))
        if at > size:
            return TRUNCATED
        if marker >> 4 == 0xC and marker not in (0xC4, 0xC8, 0xCC) and not frame:
            frame, frame_at, frame_size = marker, start, at - start
        elif marker == ADOBE and at - start >= 12 and memcmp(data + start, b"Adobe", 5) == 0:
            header.is_inverted = True
    if frame_size < 6 or data[frame_at] != 8 or data[frame_at + 5] not in (1, 3, 4):
        return UNSUPPORTED
    header.height, header.width = big16(data + frame_at + 1), big16(data + frame_at + 3)
    header.channels, header.is_reducible = data[frame_at + 5], frame & 3 != 3
    header.first_scan, header.is_baseline = at, frame <= 0xC1
    cdef size_t pixels = <size_t>header.height * header.width, end = size - 2
    if not 0 < pixels <= MOST_PIXELS:
        return WRONG_SIZE
    while end >= at and big16(data + end) != 0xFF00 | END:
        end -= 1
    if end < at:
        return TRUNCATED
    # Huffman coding needs a bit for each 8 x 8 block.
    if pixels > 1 << 20 and pixels > 1024 * size:
        return TOO_SHORT
    # In a progressive file, each scan of a few bytes costs a pass over the whole image.
    cdef int scans = 1
    while frame & 3 == 2 and at and scans <= MOST_SCANS:
        at = after_marker(data, size, at)
        scans += at != 0 and data[at - 1] == SCAN
    return TOO_MANY_SCANS if scans > MOST_SCANS else NONE


cdef bint read_png(const uint8_t* data, size_t size, PngHeader* header) noexcept nogil:
    """Whether it starts as a PNG of a known format, and is long enough to hold its rows."""
    if size < 33 or memcmp(data, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16) != 0:
        return False
    cdef int bits = data[24], colour = data[25]
    if colour not in (0, 2, 3, 4, 6) or data[26] or data[27] or data[28] > 1:
        return False
    if not (bits == 8 or (bits == 16 and colour != 3) or (bits in (1, 2, 4) and colour in (0, 3))):
        return False
    header.width, header.height, header.bits = big32(data + 16), big32(data + 20), bits
    header.has_palette, header.is_interlaced = colour == 3, data[28]
    header.channels = 1 if header.has_palette else 1 + (colour & 2) + colour // 4
    header.row_size = (header.width * header.channels * bits + 7) // 8
    if not 0 < header.height * header.width <= MOST_PIXELS:
        return False
    return header.row_size * header.height <= MOST_INFLATION * size


def jpeg_header(bytes data not None):
    """The flaw of a JPEG, and its `JpegHeader` as a dict."""
    cdef JpegHeader header
    cdef Flaw flaw = read_jpeg(data, len(data), &header)
    return flaw, header


def stated_shapes(Block files not None):
    """The height, width and channels of each file, as int64 `[count, 3]`.

    A palette has 0 channels. Flawed files, and formats other than JPEG and PNG, have only zeros.
    """
    shapes = np.zeros((files.count, 3), np.int64)
    cdef int64_t[:, ::1] view = shapes
    cdef const uint8_t* data
    cdef size_t size
    cdef JpegHeader header
    cdef PngHeader png
    cdef Py_ssize_t row
    with nogil:
        for row in range(files.count):
            data, size = files.records[row].data, files.records[row].size
            if read_jpeg(data, size, &header) == NONE:
                view[row, 0], view[row, 1] = header.height, header.width
                view[row, 2] = min(header.channels, 3)
            elif read_png(data, size, &png):
                view[row, 0], view[row, 1] = png.height, png.width
                view[row, 2] = 0 if png.has_palette else png.channels
    return shapes
