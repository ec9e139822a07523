from libc.stdint cimport uint8_t


cpdef enum Flaw:
    NONE
    TRUNCATED
    UNSUPPORTED
    WRONG_SIZE
    TOO_SHORT
    TOO_MANY_SCANS


cdef struct Header:
    int height
    int width
    int channels  # As stored, so CMYK has 4.
    bint is_inverted
    bint is_reducible  # A lossless JPEG has only its full size.


cdef bint is_jpeg(const uint8_t* data, size_t size) noexcept nogil
cdef Flaw read_jpeg(const uint8_t* data, size_t size, Header* header) noexcept nogil
