from libc.stdint cimport int64_t, uint8_t

from recordio.example.wire._buffer cimport Buffer


cdef enum:
    # Readable bytes after the payloads of a block that owns its buffer, for word-sized loads.
    PADDING = 64


cdef struct Record:
    const uint8_t* data
    size_t size
    # Where it came from, for error messages: which input, its number there, and its position.
    int64_t source
    int64_t number
    int64_t offset


cdef class Block:
    cdef Record* records
    cdef Py_ssize_t count
    cdef size_t padding  # This many bytes after each payload may be read.
    cdef Buffer memory   # Freed with the block. Empty if `owner` holds the payloads.
    cdef object owner

    @staticmethod
    cdef Block allocate(Py_ssize_t count)
    cdef int own_payloads(self) except -1
