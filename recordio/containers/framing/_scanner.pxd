from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.example.wire._block cimport Record
from recordio.example.wire._buffer cimport Buffer, reserve
from recordio.storage._input cimport FileInput, Input
from recordio.storage._pieces cimport Pieces
from recordio.storage._window cimport READ_SIZE, Window


cdef enum:
    MAX_BLOCK_SPAN = 4 * READ_SIZE
    # More than this is not held in memory to judge what follows damage.
    MAX_LOOK_AHEAD = 1 << 26

# Frames that follow a tear and end at another have the same bytes as frames inside a payload.
cdef enum Doubt:
    NO_DOUBT = 0
    LEFT_OUT
    KEPT


cdef class BlockScanner:
    cdef Window window
    cdef readonly FileInput hop_input
    cdef Pieces pieces
    cdef str name
    cdef int64_t file
    cdef bint salvage, lazy
    cdef public bint bold
    cdef bint hopping, finished
    cdef int64_t number  # Of the next record.
    cdef Buffer found    # The block's records, with `data` as an offset, since the window moves.
    cdef Py_ssize_t count
    cdef list damage
    cdef object refusal  # Raised after the records, even with `salvage`.

    cdef int start(
        self, Input input, str name, int64_t file, bint salvage, bint lazy, int64_t position
    ) except -1
    cdef int scan(self) except -1 nogil
    cdef bint may_hop(self, uint64_t frame_size) noexcept nogil
    cdef int hop(self, size_t size, uint64_t frame_size) except -1 nogil
    cdef int read_cached_header(self, size_t size) except -1 nogil
    cdef int note_damage(self, cause, int64_t offset, Doubt doubt) except -1

    cdef inline int add(self, size_t at, size_t size) except -1 nogil:
        """Take the record at the window's position, whose payload is at `at` in its memory."""
        if not reserve(&self.found, max(self.count + 1, 256) * sizeof(Record)):
            with gil:
                raise MemoryError
        (<Record*>self.found.data)[self.count] = Record(
            <const uint8_t*>at, size, self.file, self.number, self.window.position
        )
        self.count += 1
        self.number += 1
        return 0
