cimport cython

from recordio.example.wire._buffer cimport Buffer
from recordio.mindrecord._msgpack cimport Cell
from recordio.mindrecord._slots cimport Slots


@cython.final
cdef class Table:
    cdef Slots slots
    cdef Buffer memory
    cdef Cell* cells  # Row after row. An array's size counts its bytes before any packing.
    cdef readonly Py_ssize_t rows
    cdef list owners

    cdef Cell* column(self, size_t field, Py_ssize_t rows) except NULL
