from libc.stdint cimport int64_t, uint64_t

from recordio.example.wire._wire cimport Cursor
from recordio.example.wire._words cimport Secret, Word


cdef struct Known:
    Word word
    int64_t rank  # Its place among the words, from 1. An empty slot has 0.


cdef struct Ids:
    # A known word's id follows the buckets, which the other words are hashed into.
    uint64_t buckets
    uint64_t reciprocal
    Known* slots  # NULL if no words are known.
    size_t slot_count
    Cursor* texts
    Secret secret


cdef class IdTable:
    cdef Ids ids
    cdef tuple words


# Each returns how many values have ids before the first that has none.
cdef size_t ids_of_strings(
    const Ids* ids, const Cursor* values, size_t count, bint have_lead, int64_t* out
) noexcept nogil
cdef size_t ids_of_integers(
    const Ids* ids, const int64_t* values, size_t count, bint is_signed, int64_t* out
) noexcept nogil
