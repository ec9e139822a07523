from libc.stdint cimport uint8_t


cdef extern from "recordio/storage/_mapped.h" nogil:
    enum: MOST_COPIES "RIO_MOST_COPIES"

    ctypedef struct Copies "rio_copies":
        long froms, intos, size

    void add_copy "rio_add_copy"(Copies* all, const uint8_t* source, uint8_t* into, size_t size)
    bint copy "rio_copy"(const Copies* all)
    bint can_copy "rio_can_copy"()
    const uint8_t* map_file "rio_map"(int fd, size_t size)
