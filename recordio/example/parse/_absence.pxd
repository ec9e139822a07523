from recordio.example.parse._columns cimport Scan
from recordio.example.wire._wire cimport Cursor, Status


cdef bint is_example(Cursor rest) noexcept nogil
cdef Status check_absence(Scan* scan, Cursor record) noexcept nogil
