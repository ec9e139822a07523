cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from recordio.example.wire._buffer cimport Buffer
from recordio.example.encode._rule cimport Rule


cdef enum:
    MAX_RANK = 64


@cython.final
cdef class Collector:
    cdef Rule rule
    cdef int kind
    cdef size_t count
    cdef Buffer memory      # int64, float32 or Cursor, by kind.
    cdef list texts         # The owners of what the cursors point at.
    cdef size_t text_bytes
    cdef size_t copied_bytes
    # The row that is being added.
    cdef size_t row_start
    cdef size_t row_text_bytes
    cdef bint row_has_floats
    # The shape of the list that is being added, as far as it is known.
    cdef Py_ssize_t[MAX_RANK] shape
    cdef int known
    cdef int rank

    cdef void restart(self, Rule rule) noexcept
    cdef object start_row(self, object value)
    cdef int add_list(self, object value) except -1
    cdef int add(self, object value, int depth) except -1
    cdef int add_array(self, cnp.ndarray array, int depth) except -1
    cdef int add_numbers(self, cnp.ndarray numbers) except -1
    cdef int add_int(self, int64_t value) except -1
    cdef int add_float(self, float value) except -1
    cdef int add_text(self, object text) except -1
    cdef int turn_to(self, int kind) except -1
    cdef void* extend(self, size_t count, size_t width) except NULL
    cdef int enter(self, Py_ssize_t length, int depth) except -1
    cdef int reach(self, int depth) except -1
