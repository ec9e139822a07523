from recordio.example.parse._columns cimport Column
from recordio.example.wire._wire cimport Status


cdef enum:
    # One long record makes every other row of its batch as long. This bounds the bytes so added.
    MAX_PADDING = 1 << 30


cdef Status lay_out(Column* column, size_t rows, bint single, size_t* longest) noexcept nogil
