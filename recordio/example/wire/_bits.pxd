from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from "recordio/example/wire/_bits.h" nogil:
    const uint64_t HIGH_BITS "RIO_HIGH_BITS"
    uint16_t load16 "rio_load16"(const void* at)
    uint32_t load32 "rio_load32"(const void* at)
    uint64_t load64 "rio_load64"(const void* at)
    void store32 "rio_store32"(void* at, uint32_t value)
    void store64 "rio_store64"(void* at, uint64_t value)
    uint64_t join_septets "rio_join_septets"(uint64_t word)
    bint likely "rio_likely"(bint condition)
    bint unlikely "rio_unlikely"(bint condition)
    int trailing_zeros "__builtin_ctzll"(uint64_t nonzero)
    int leading_zeros "__builtin_clzll"(uint64_t nonzero)
    void prefetch "__builtin_prefetch"(const void* at)
