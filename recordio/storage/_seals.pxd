from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef extern from "recordio/storage/_seals.h" nogil:
    enum:
        SECTOR "RIO_SECTOR"
        SEAL_SIZE "RIO_SEAL_SIZE"

    void prepare_seals "rio_seals_prepare"(bint portable)
    int64_t sectors_in "rio_sectors_in"(int64_t size)
    int64_t seal_place "rio_seal_place"(int64_t size, int64_t sector)
    uint32_t seal_of "rio_seal"(const uint8_t* data, size_t size, int64_t offset, uint32_t seed)
    bint is_sealed "rio_is_sealed"(
        const uint8_t* data, size_t size, const uint8_t* seals, int64_t offset, uint32_t seed
    )
