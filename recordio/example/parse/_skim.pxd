from libc.stdint cimport uint8_t

from recordio.example.parse._columns cimport Column, Scan
from recordio.example.wire._wire cimport Cursor


cdef void set_shortcut(Column* column) noexcept
cdef void choose_loop(Scan* scan) noexcept nogil
cdef void learn_order(Scan* scan, Cursor entries) noexcept nogil
cdef const uint8_t* skim_entries(Scan* scan, const uint8_t* at, const uint8_t* end) noexcept nogil
