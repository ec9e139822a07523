cimport numpy as cnp

from recordio.example.wire._block cimport Block
from recordio.example.wire._buffer cimport Buffer
from recordio.example.parse._columns cimport Column, Output
from recordio.example.wire._strings cimport StringMaker


cdef enum:
    MAX_AXES = 32


cdef struct Rows:
    # Which records of a block make a batch.
    Py_ssize_t first
    Py_ssize_t count
    bint single  # The results have no batch axis.


cdef class Builder:
    cdef Column column
    cdef object plan
    cdef cnp.dtype dtype
    cdef bint text
    cdef bint packed
    cdef bint lends
    cdef int ndim
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef Buffer fill
    cdef object fill_owner

    cdef int set_fill(self, fill) except -1
    cdef int shape_of(self, Rows rows, Py_ssize_t steps, cnp.npy_intp* shape) noexcept
    cdef cnp.ndarray lend(self, Output* output, Rows rows)
    cdef object build(self, Output* output, Rows rows, lent, Block block, StringMaker strings)
    cdef object values(
        self, Output* output, Rows rows, int ndim, const cnp.npy_intp* shape, StringMaker strings
    )
    cdef tuple lists(self, Output* output, Rows rows, StringMaker strings, marks)
