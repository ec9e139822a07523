# Memory that grows without the GIL.

from libc.stdint cimport SIZE_MAX, uint8_t
from libc.stdlib cimport free, realloc

from recordio.example.wire._bits cimport likely


cdef struct Buffer:
    uint8_t* data
    size_t capacity


cdef inline bint resize(Buffer* buffer, size_t capacity) noexcept nogil:
    """On failure, return False and leave the buffer as it was."""
    cdef void* moved = realloc(buffer.data, capacity if capacity else 1)
    if moved == NULL:
        return False
    buffer.data = <uint8_t*>moved
    buffer.capacity = capacity
    return True


cdef inline bint reserve(Buffer* buffer, size_t size) noexcept nogil:
    """Make room for `size` bytes in all. Growing by half keeps repeated calls linear."""
    if likely(size <= buffer.capacity and buffer.data != NULL):
        return True
    if size > SIZE_MAX // 2:
        return False
    return resize(buffer, max(size, buffer.capacity + buffer.capacity // 2))


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer.data = NULL
    buffer.capacity = 0
