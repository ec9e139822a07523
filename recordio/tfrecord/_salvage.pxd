from libc.stdint cimport int64_t, uint64_t

from recordio.containers.framing._scanner cimport Doubt
from recordio.storage._window cimport Window


cdef enum Flaw:
    NO_FLAW
    BAD_LENGTH
    BAD_PAYLOAD
    NO_PAYLOAD
    TOO_LONG
    TORN_HEADER
    TORN_PAYLOAD


cdef struct Salvage:
    int64_t effort  # Bytes that were looked at, over the whole file.
    bint bold
    Doubt doubt     # About the damage that was passed last.


cdef int lacks_payload(Window window, Salvage* state) except -1 nogil
cdef int pass_damage(Window window, Flaw flaw, uint64_t length, Salvage* state) except -1 nogil
