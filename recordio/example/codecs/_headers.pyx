"""Reads the sizes of images, and checks a JPEG's structure, without decoding."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp

from recordio.example.wire._block cimport Block

import numpy as np


cdef enum:
    MOST_PIXELS = 1 << 27
    MOST_SCANS = 1000
    END = 0xD9
    SCAN = 0xDA
    ADOBE = 0xEE

MAX_PIXELS = MOST_PIXELS
MAX_JPEG_SCANS = MOST_SCANS


cdef inline uint32_t big16(const uint8_t* at) noexcept nogil:
    return at[0] << 8 | at[1]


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


cdef bint is_jpeg(const uint8_t* data, size_t size) noexcept nogil:
    return size >= 3 and memcmp(data, b"\xff\xd8\xff", 3) == 0


cdef Flaw read_jpeg(const uint8_t* data, size_t size, Header* header) noexcept nogil:
    """Steps as libjpeg does. Pillow's parser fails on metadata that no pixel depends on."""
    cdef size_t at = 2, start, frame_at = 0, frame_size = 0
    cdef uint8_t marker = 0, frame = 0
    header[0] = Header(0, 0, 0, False, False)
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


def jpeg_header(bytes data not None):
    """The flaw of a JPEG, and the fields of its `Header`."""
    cdef Header header
    cdef Flaw flaw = read_jpeg(data, len(data), &header)
    return (
        flaw, header.height, header.width, header.channels, header.is_inverted, header.is_reducible
    )


def stated_shapes(Block files not None):
    """The height, width and channels of each file, as int64 `[count, 3]`.

    Formats other than JPEG, and flawed files, have zeros.
    """
    shapes = np.zeros((files.count, 3), np.int64)
    cdef int64_t[:, ::1] view = shapes
    cdef const uint8_t* data
    cdef size_t size
    cdef Header header
    cdef Py_ssize_t row
    with nogil:
        for row in range(files.count):
            data, size = files.records[row].data, files.records[row].size
            if is_jpeg(data, size) and read_jpeg(data, size, &header) == NONE:
                view[row, 0], view[row, 1] = header.height, header.width
                view[row, 2] = min(header.channels, 3)
    return shapes
