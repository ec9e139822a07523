"""Copies the payloads of a block into arrays."""

cimport numpy as cnp
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from recordio.example.wire._block cimport Block

cnp.import_array()


cdef enum:
    # Getting the GIL back can take longer than copying this much.
    WORTH_RELEASING = 1 << 18


cdef void copy_rows(Block block, uint8_t** targets) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(block.count):
        memcpy(targets[row], block.records[row].data, block.records[row].size)


def sizes_of(Block block not None):
    """The size of each payload."""
    return [block.records[row].size for row in range(block.count)]


def copy_into(Block block not None, list arrays not None):
    """Fill new numeric arrays with the payloads in turn. Each takes a whole number of them."""
    cdef uint8_t** targets = <uint8_t**>malloc((block.count + 1) * sizeof(uint8_t*))
    if targets == NULL:
        raise MemoryError
    cdef cnp.ndarray array
    cdef Py_ssize_t row = 0
    cdef size_t used, size, total = 0
    try:
        for array in arrays:
            if not cnp.PyArray_IS_C_CONTIGUOUS(array) or not cnp.PyArray_ISNUMBER(array):
                raise TypeError("expected a contiguous numeric array")
            used, size = 0, cnp.PyArray_NBYTES(array)
            while row < block.count and block.records[row].size <= size - used:
                targets[row] = <uint8_t*>cnp.PyArray_DATA(array) + used
                used += block.records[row].size
                row += 1
            if used != size:
                raise ValueError("the payloads do not fill the arrays")
            total += size
        if row != block.count:
            raise ValueError("the payloads do not fit in the arrays")
        if total < WORTH_RELEASING:
            copy_rows(block, targets)
        else:
            with nogil:
                copy_rows(block, targets)
    finally:
        free(targets)
