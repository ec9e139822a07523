from libc.stdint cimport int64_t, uint64_t

from recordio.storage._window cimport Window


cdef enum Flaw:
    NO_FLAW
    BAD_LENGTH
    BAD_PAYLOAD
    TOO_LONG
    TORN_HEADER
    TORN_PAYLOAD


cdef int pass_damage(Window window, Flaw flaw, uint64_t length, int64_t* effort) except -1 nogil
