cimport cython
from libc.stdint cimport uint8_t, uint32_t

from recordio.example.codecs._headers cimport Image, PngHeader
from recordio.example.wire._block cimport Record
from recordio.example.wire._buffer cimport Buffer


cdef struct Stream:  # A `zng_stream`. The library checks its size.
    const uint8_t* next_in
    uint32_t avail_in
    size_t total_in
    uint8_t* next_out
    uint32_t avail_out
    size_t total_out
    void* rest[7]


ctypedef uint32_t (*Crc32)(uint32_t, const uint8_t*, uint32_t) noexcept nogil
ctypedef int (*Start)(Stream*, const char* version, int size) noexcept nogil
ctypedef int (*Inflate)(Stream*, int flush) noexcept nogil
ctypedef int (*End)(Stream*) noexcept nogil


@cython.final
cdef class Zlib:
    cdef Crc32 crc32
    cdef Start start
    cdef Inflate inflate
    cdef End end


cdef bint decode_png(
    Zlib zlib, const Record* file, const PngHeader* header, bint labels, const Image* out,
    Buffer* scratch,
) noexcept nogil
