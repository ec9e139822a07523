cimport cython
from libc.stdint cimport uint8_t

from recordio.example.codecs._headers cimport Image, PngHeader
from recordio.example.wire._block cimport Record
from recordio.example.wire._buffer cimport Buffer

ctypedef unsigned long (*Crc32)(unsigned long, const uint8_t*, unsigned) noexcept nogil
ctypedef int (*Uncompress)(uint8_t*, unsigned long*, const uint8_t*, unsigned long) noexcept nogil


@cython.final
cdef class Zlib:
    cdef Crc32 crc32
    cdef Uncompress uncompress


cdef bint decode_png(
    Zlib zlib, const Record* file, const PngHeader* header, bint labels, const Image* out,
    Buffer* scratch,
) noexcept nogil
