cimport cython
from libc.stdint cimport uint8_t, uint64_t

from recordio.example.wire._wire cimport Cursor


cdef enum:
    UNCOMPRESSED = 0
    BROTLI = 0x62
    SNAPPY = 0x73
    ZSTD = 0x7A


cdef extern from "recordio/example/encode/_varints.h" nogil:
    size_t varint_size "rio_varint_size"(uint64_t value)
    uint8_t* put_varint "rio_put_varint"(uint8_t* at, uint64_t value)  # It may touch 10 bytes.


cdef struct Section:
    uint8_t kind
    bint is_bad
    Cursor stored
    uint8_t* plain  # The caller sets it, unless the section is uncompressed.
    size_t size


cdef struct Zstd:
    void* (*new_inflater)() noexcept nogil
    size_t (*free_inflater)(void*) noexcept nogil
    size_t (*inflate)(void*, void*, size_t, const void*, size_t) noexcept nogil
    void* (*new_deflater)() noexcept nogil
    size_t (*free_deflater)(void*) noexcept nogil
    size_t (*set)(void*, int, int) noexcept nogil
    size_t (*deflate)(void*, void*, size_t, const void*, size_t) noexcept nogil


ctypedef int (*Unbrotli)(size_t, const uint8_t*, size_t*, uint8_t*) noexcept nogil

cdef int out_of_memory() except -1 nogil
cdef void* allocated(size_t count, size_t size) except NULL nogil
cdef uint64_t highway(const void* data, size_t size) noexcept nogil
cdef bint open_section(uint8_t kind, Cursor stored, uint64_t most, Section* section) noexcept nogil


@cython.final
cdef class Inflater:
    cdef Zstd zstd
    cdef void* context
    cdef Unbrotli unbrotli

    cdef int expect(self, uint8_t kind) except -1
    cdef int inflate(self, Section* sections, Py_ssize_t count) except -1 nogil


@cython.final
cdef class Deflater:
    cdef Zstd zstd
    cdef void* context
    cdef uint8_t kind
    cdef int level

    cdef uint8_t* put(self, uint8_t* into, const uint8_t* plain, size_t size) except NULL nogil


cdef Inflater own_inflater()
cdef Deflater own_deflater(uint8_t kind, int level)


cdef inline size_t room_for_section(size_t size) noexcept nogil:
    """Snappy may grow the most, by a sixth."""
    return size + size // 6 + 64
