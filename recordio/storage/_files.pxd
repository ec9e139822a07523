from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef struct Extent:
    int64_t file
    int64_t offset
    size_t size
    uint8_t* into
    size_t got  # Set by the read. Less than `size` where the file ends first.


cdef struct Slot:
    const char* path  # NULL for what has no file on this machine.
    int64_t size
    int64_t checked_size  # With `modified_ns`, the last state that was found to be harmless.
    int64_t modified_ns
    int fd
    void* mapping  # Never to be touched: see _mapped.h.
    int64_t before  # The bytes of the earlier local files.
    int64_t length  # On the disk.
    uint32_t seed  # Not 0 if `path` is the cache's copy of a remote file, which may lack any part.


cdef class OpenFiles:
    cdef readonly list locations
    cdef Slot* slots
    cdef Py_ssize_t count
    cdef int budget
    cdef list copies
    cdef bint has_copies
    cdef int64_t local_size, mapped_size, swept, sweep_end

    cdef int check_range(self, int64_t file, int64_t offset, int64_t size) except -1
    cdef int read(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef int read_unchecked(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef int read_sealed(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef int read_local(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef int read_each(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef int copy_mapped(self, Extent* extents, Py_ssize_t count) except -1 nogil
    cdef const uint8_t* mapping_of(self, int64_t file) except? NULL nogil
    cdef int sweep(self, int64_t size) except -1 nogil
    cdef int borrow(self, int64_t file) except -1 nogil
    cdef void give_back(self, int64_t file, int fd) noexcept nogil
    cdef int read_run(self, Extent* run, bint may_wait) except -1 nogil
    cdef void announce(self, const Extent* extents, Py_ssize_t count) noexcept nogil
    cdef int confirm(self, int64_t file, int fd) except -1
