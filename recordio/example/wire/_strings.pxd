cimport numpy as cnp

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._wire cimport Cursor


cdef class StringMaker:
    cdef Buffer copies
    cdef size_t copy_count
    cdef size_t copy_bytes
    cdef list unfinished

    cdef bytes new_bytes(self, Cursor value)
    cdef Py_ssize_t fill(self, cnp.ndarray array, const Cursor* values, bint text) except -1
    cdef void finish(self) noexcept
