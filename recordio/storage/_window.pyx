"""The part of a stream that is in memory."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memmove, memset

from recordio.storage._input cimport Input

from recordio._runtime._cancel import check_cancelled


cdef enum:
    # A search through gigabytes of damage is one call, which Ctrl-C must be able to end.
    WATCH_EVERY = 1 << 24


cdef int stop_if_asked() except -1 with gil:
    PyErr_CheckSignals()
    check_cancelled()
    return 0


cdef int out_of_memory() except -1 with gil:
    raise MemoryError


cdef class Window:
    """Reads an input ahead, and hands over the memory of what was consumed."""

    def __cinit__(self, Input input not None):
        self.input = input

    def __dealloc__(self):
        free(self.data)

    cdef int make_room(self, size_t size) except -1 nogil:
        """Have space for `size` more bytes."""
        if self.data != NULL and self.capacity - self.end >= size:
            return 0
        cdef void* moved = realloc(self.data, self.end + size + WINDOW_PADDING)
        if moved == NULL:
            out_of_memory()
        self.data = <uint8_t*>moved
        self.capacity = self.end + size
        return 0

    cdef int fill(self) except -1 nogil:
        """Read once. Return whether that gave anything."""
        if self.exhausted:
            return False
        cdef int64_t remaining = self.input.remaining()
        cdef size_t got = 0
        if remaining:
            if self.end == self.capacity:
                self.make_room(remaining if 0 < remaining < READ_SIZE else READ_SIZE)
            got = self.input.read(self.data + self.end, self.capacity - self.end)
        self.unwatched += got
        if self.unwatched > WATCH_EVERY:
            self.unwatched = 0
            stop_if_asked()
        self.end += got
        self.exhausted = got == 0 or <int64_t>got == remaining
        return got != 0

    cdef int ensure(self, uint64_t size) except -1 nogil:
        """Read until `size` bytes are available. Return False if the input ends first."""
        cdef size_t missing, known
        while self.available() < size:
            missing = size - self.available()
            if missing > READ_SIZE and self.end == self.capacity:
                # Memory follows the bytes that arrive, never a size that the data only claims.
                known = max(self.input.remaining(), 0)
                self.make_room(min(missing, max(self.end, <size_t>READ_SIZE, known)))
            if not self.fill():
                return False
        return True

    cdef int is_beyond_end(self, uint64_t size) except -1 nogil:
        """Whether it is plain without reading that fewer than `size` bytes are left."""
        cdef int64_t remaining = 0 if self.exhausted else self.input.remaining()
        return remaining >= 0 and size > self.available() + remaining

    cdef void forget(self, size_t kept) noexcept nogil:
        """Reuse the space of the consumed bytes, all but the first `kept`."""
        if kept < self.start:
            memmove(self.data + kept, self.data + self.start, self.available())
            self.end -= self.start - kept
            self.start = kept

    cdef int discard(self, uint64_t size) except -1 nogil:
        """Pass over up to `size` bytes without keeping them. Return False if the input ends."""
        cdef size_t kept = self.start
        while size > self.available():
            size -= self.available()
            self.consume(self.available())
            self.forget(kept)
            if not self.fill():
                return False
        self.consume(size)
        return True

    cdef uint8_t* detach(self) except NULL nogil:
        """Give the caller the memory of the consumed bytes, to free. The rest stays available."""
        cdef size_t rest = self.available()
        self.make_room(0)
        cdef uint8_t* kept = NULL
        if rest:
            kept = <uint8_t*>malloc(rest + WINDOW_PADDING)
            if kept == NULL:
                out_of_memory()
            memcpy(kept, self.data + self.start, rest)
        cdef uint8_t* taken = self.data
        cdef void* shrunk
        memset(taken + self.start, 0, WINDOW_PADDING)
        if self.start < self.capacity // 2:  # A slow pipe gives a few bytes at a time.
            shrunk = realloc(taken, self.start + WINDOW_PADDING)
            if shrunk != NULL:
                taken = <uint8_t*>shrunk
        self.data = kept
        self.start = 0
        self.end = self.capacity = rest
        return taken
