cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from recordio.example.encode._wire cimport Key


@cython.final
cdef class Rule:
    cdef readonly str key
    cdef readonly bytes name
    cdef readonly int kind
    cdef readonly int seen
    cdef readonly bint required
    cdef readonly object prepare
    cdef Key wire
    cdef bytes prefix
    cdef str type_name
    cdef int64_t low
    cdef int64_t high
    cdef bint half
    cdef bint rounds  # The spec asks for floats of at most 32 bits.
    cdef bint text
    cdef tuple shape
    cdef tuple axes
    cdef Py_ssize_t size
    cdef bint repeated
    cdef bint optional
    cdef bint flat

    cdef int check_count(self, Py_ssize_t count) except -1
    cpdef int check_shape(self, tuple shape) except -1
    cdef int check_kind(self, int kind) except -1
    cdef int check_int(self, int64_t value, Py_ssize_t index) except -1
    cdef int check_float(self, float value, Py_ssize_t index) except -1
    cdef int kind_for(self, cnp.ndarray numbers) except -1
    cdef bint takes_all(self, cnp.ndarray numbers) noexcept
    cdef cnp.ndarray converted(self, cnp.ndarray numbers, int kind)


cdef object changed_kind(int earlier, int kind)
cdef object too_large()
