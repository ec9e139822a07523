cimport numpy as cnp

from recordio.example.wire._wire cimport Cursor


cdef object pack(
    const Cursor* values, int ndim, const cnp.npy_intp* shape, bint text, Py_ssize_t* done
)
cdef int find_spans(strings, Cursor* spans) except -1
