from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.storage._input cimport Input


cdef enum:
    # Small enough for the bytes to be in the processor's cache still when they are parsed.
    READ_SIZE = 1 << 19
    # Readable bytes after the last one, for word-sized loads.
    WINDOW_PADDING = 64


cdef class Window:
    cdef Input input
    cdef uint8_t* data    # Moves when the window grows.
    cdef size_t capacity
    cdef size_t start     # Bytes before this are consumed, but stay until `detach`.
    cdef size_t end
    cdef int64_t position  # Of `start`, in the input.
    cdef bint exhausted
    cdef size_t unwatched  # Bytes read since the last look for a reason to stop.

    cdef inline size_t available(self) noexcept nogil:
        return self.end - self.start

    cdef inline void consume(self, size_t size) noexcept nogil:
        self.start += size
        self.position += size

    cdef int make_room(self, size_t size) except -1 nogil
    cdef int fill(self) except -1 nogil
    cdef int ensure(self, uint64_t size) except -1 nogil
    cdef int is_beyond_end(self, uint64_t size) except -1 nogil
    cdef void forget(self, size_t kept) noexcept nogil
    cdef int discard(self, uint64_t size) except -1 nogil
    cdef uint8_t* detach(self) except NULL nogil
