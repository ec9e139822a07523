cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int64_t

from recordio.example.wire._bits cimport likely


cdef enum:
    EVERY_INTEGER = 1 << 24  # Up to here, float32 holds every integer.


cdef bint is_lost(double value, bint rounds) noexcept nogil
cdef int check_large(double value, bint rounds, Py_ssize_t index) except -1
cdef float exact_float(int64_t value, Py_ssize_t index) except? -1
cdef cnp.ndarray contiguous(cnp.ndarray numbers, int type_number)
cdef bint are_ordinary(cnp.ndarray floats, bint rounds) noexcept
cdef cnp.ndarray singles(cnp.ndarray floats, bint rounds)


cdef inline float single(double value, bint rounds) except? -1:
    if not likely(fabs(value) <= <double>EVERY_INTEGER):
        check_large(value, rounds, 0)
    return <float>value
