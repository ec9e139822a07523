from libc.stdint cimport int64_t

from recordio.storage._input cimport FileInput
from recordio.storage._window cimport Window


cdef class Pieces:
    cdef FileInput input
    cdef object waiting
    cdef int64_t claimed  # Where the next piece starts.
    cdef Py_ssize_t threads, size
    cdef bint is_wanted

    cdef int feed(self, Window window) except -1
