from libc.stdint cimport int64_t, uint8_t


cdef extern from "recordio/storage/_read.h" nogil:
    Py_ssize_t read_at "rio_read_at"(int fd, uint8_t* into, size_t size, int64_t offset)
    bint read_if_cached "rio_read_if_cached"(int fd, uint8_t* into, size_t size, int64_t offset)
    void announce_read "rio_announce_read"(int fd, size_t size, int64_t offset)
    int open_for_reading "rio_open_for_reading"(const char* path)
    int size_and_time "rio_size_and_time"(int fd, int64_t* size, int64_t* modified_ns)
    int atomic_load "rio_load"(int* at)
    bint atomic_swap "rio_swap"(int* at, int expected, int value)
    int64_t atomic_add "rio_add"(int64_t* at, int64_t amount)
    void* load_pointer "rio_load"(void** at)
    bint swap_pointer "rio_swap"(void** at, void* expected, void* value)
