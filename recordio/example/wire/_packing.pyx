"""Between spans of memory and `PackedStrings`."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._memory cimport new_array
from recordio.example.wire._wire cimport is_utf8, size_of

import numpy as np

from recordio.example._packed import PackedStrings

cnp.import_array()

cdef cnp.dtype INT64 = np.dtype(np.int64), UINT8 = np.dtype(np.uint8)


cdef bint is_ascii(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint8_t bits = 0
    cdef size_t i
    for i in range(size):
        bits |= data[i]
    return bits < 0x80


cdef Py_ssize_t count_utf8(const Cursor* values, Py_ssize_t count) noexcept nogil:
    # Each is checked alone, since two halves of a character may be neighbours.
    cdef Py_ssize_t i
    for i in range(count):
        if not is_utf8(values[i]):
            return i
    return count


cdef object pack(
    const Cursor* values, int ndim, const cnp.npy_intp* shape, bint text, Py_ssize_t* done
):
    """Copy the values. `done` becomes their number, or the place of text that is not UTF-8."""
    cdef cnp.npy_intp i, size, count = 1
    for i in range(ndim):
        count *= shape[i]
    size = count + 1
    cdef cnp.ndarray offsets = new_array(INT64, 1, &size)
    cdef int64_t* starts = <int64_t*>cnp.PyArray_DATA(offsets)
    with nogil:
        size = starts[0] = 0
        for i in range(count):
            size += size_of(values[i])
            starts[i + 1] = size
    cdef cnp.ndarray data = new_array(UINT8, 1, &size)
    cdef uint8_t* target = <uint8_t*>cnp.PyArray_DATA(data)
    with nogil:
        for i in range(count):
            if values[i].at != values[i].end:  # A missing value is two null pointers.
                memcpy(target + starts[i], values[i].at, size_of(values[i]))
        done[0] = count_utf8(values, count) if text and not is_ascii(target, size) else count
    return PackedStrings(data, offsets, tuple([shape[i] for i in range(ndim)]), text)


cdef int find_spans(strings, Cursor* spans) except -1:
    """Point `strings.size` cursors at the values. They last as long as `strings.data`."""
    cdef const uint8_t[::1] data = strings.data
    cdef const int64_t[::1] offsets = strings.offsets
    cdef const uint8_t* base = &data[0]
    cdef Py_ssize_t i
    for i in range(offsets.shape[0] - 1):
        if not 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0]:
            raise ValueError("the offsets of the strings must rise within their data")
        spans[i] = Cursor(base + offsets[i], base + offsets[i + 1])
    return 0


cdef Cursor* new_spans(Py_ssize_t count) except NULL:
    cdef Cursor* spans = <Cursor*>malloc((count + 1) * sizeof(Cursor))
    if spans == NULL:
        raise MemoryError
    return spans


def packed_payloads(Block block not None):
    """A copy of the payloads, as bytes."""
    cdef cnp.npy_intp row, count = block.count
    cdef Py_ssize_t done
    cdef Cursor* spans = new_spans(count)
    try:
        for row in range(count):
            spans[row].at = block.records[row].data
            spans[row].end = block.records[row].data + block.records[row].size
        return pack(spans, 1, &count, False, &done)
    finally:
        free(spans)


def block_of(strings):
    """Each value as a payload, without a copy."""
    cdef Block block = Block.allocate(strings.size)
    cdef Py_ssize_t row
    cdef Cursor* spans = new_spans(block.count)
    try:
        find_spans(strings, spans)
        for row in range(block.count):
            block.records[row] = Record(spans[row].at, size_of(spans[row]), -1, row, -1)
    finally:
        free(spans)
    block.owner = strings.data
    return block
