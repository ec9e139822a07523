from libc.stdint cimport int64_t, uint8_t


cdef class Input:
    cdef readonly object failure

    # Up to `size` bytes, waiting only if there are none yet. Returns 0 at the end.
    cdef Py_ssize_t read(self, uint8_t* into, size_t size) except -1 nogil
    # How many bytes are left, or -1 if only reading them can tell.
    cdef int64_t remaining(self) except -2 nogil


cdef class FileInput(Input):
    cdef readonly int fd
    cdef int64_t position
    cdef readonly int64_t size
    cdef readonly int64_t modified_ns
    cdef object name

    cdef Py_ssize_t read_range(self, uint8_t* into, size_t size, int64_t offset) except -1 nogil


cdef int raise_os_error(int code, name) except -1
