from recordio.example._columns cimport Scan
from recordio.example._wire cimport Cursor, Status


cdef bint is_example(Cursor rest) noexcept nogil
cdef Status check_absence(Scan* scan, Cursor record) noexcept nogil
