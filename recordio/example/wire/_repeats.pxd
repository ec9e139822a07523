from libc.stdint cimport uint64_t

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._wire cimport Cursor
from recordio.example.wire._words cimport Word


cdef struct Recent:
    Word word
    uint64_t number


cdef struct Repeats:
    # Numbers strings in the order that they first come. It starts as zeros.
    Recent* slots
    unsigned shift
    Buffer spans  # A Cursor for each number,
    Buffer uses   # and a size_t that says how often it was given out.
    size_t count


cdef struct Yield:
    # What the search has found in one column. It starts as zeros.
    size_t tried
    size_t repeated


cdef bint open_repeats(Repeats* repeats, size_t strings) noexcept nogil
cdef void free_repeats(Repeats* repeats) noexcept nogil
cdef bint is_fruitless(const Yield* found) noexcept nogil
cdef size_t* number_strings(
    Repeats* repeats, Yield* found, const Cursor* values, size_t count, bint text
) noexcept nogil
