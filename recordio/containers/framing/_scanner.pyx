"""Gathers the records that a format finds in a stream into blocks."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport Buffer, release
from recordio.storage._input cimport FileInput, Input
from recordio.storage._pieces cimport Pieces
from recordio.storage._read cimport read_if_cached
from recordio.storage._window cimport Window

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._chores import current_chores
from recordio.storage._damage import Damage

_DOUBTS = {
    NO_DOUBT: "",
    LEFT_OUT: "; the range holds what may be sound records",
    KEPT: "; the records right after this range may be part of its payload",
}


cdef enum:
    # From this size on, a system call for each record costs less than reading in one thread.
    HOP_FROM = 1 << 15
    # A file stays open until its last payload is loaded, and one batch may span many small ones.
    HOP_IN_FILES_FROM = 1 << 24
    SHARE_READING_FROM = 1 << 21


cdef class BlockScanner:
    """Iterates blocks and `Damage` in the order of the file. A format supplies `scan`.

    Without `salvage` it ends at the first damage. With `lazy` it hops over long payloads and
    leaves their `data` NULL, so that several threads can share the reading from `hop_input`.
    Short records are read ahead by the other threads of a pool, if there is one. `position` is
    where in the file the input starts.

    Attributes:
        bold: Also take frames that are more likely records than part of a torn one's payload.
    """

    cdef int start(
        self, Input input, str name, int64_t file, bint salvage, bint lazy, int64_t position
    ) except -1:
        self.window = Window(input)
        self.window.position = position
        self.name = name
        self.file = file
        self.salvage = salvage
        self.lazy = lazy and not salvage
        if self.lazy and isinstance(input, FileInput) and input.remaining() >= HOP_IN_FILES_FROM:
            self.hop_input = input
        return 0

    def __dealloc__(self):
        release(&self.found)

    def __iter__(self):
        cdef Input input = None if self.window is None else self.window.input
        chores = None
        if self.lazy and isinstance(input, FileInput) and input.remaining() >= SHARE_READING_FROM:
            chores = current_chores()
        if chores is not None and chores.threads <= 2:  # One reads while the other decodes.
            chores = None
        if chores is not None:
            self.pieces = Pieces(input, chores.threads)
            chores.offers.append(self.pieces.read_one)
        try:
            while input is not None and not self.finished:
                check_cancelled()
                block, start = next_block(self), 0
                for row, loss in self.damage:
                    if start < row:
                        yield block.cut(start, row)
                    start = row
                    yield loss
                if start < len(block):
                    yield block.cut(start, len(block)) if start else block
        finally:
            if chores is not None:
                chores.offers.remove(self.pieces.read_one)
        if self.refusal is not None:
            raise self.refusal

    cdef int scan(self) except -1 nogil:
        """Add about one read's worth of records and damage, or set `finished`."""
        self.finished = True
        return 0

    cdef bint may_hop(self, uint64_t frame_size) noexcept nogil:
        return (
            frame_size >= HOP_FROM
            and self.hop_input is not None
            and (self.pieces is None or not self.pieces.is_wanted)
            and self.window.position + <int64_t>frame_size <= self.hop_input.size
        )

    cdef int hop(self, size_t size, uint64_t frame_size) except -1 nogil:
        self.add(0, size)
        self.window.end = self.window.start
        self.window.position += frame_size
        self.hop_input.position = self.window.position
        self.hopping = True
        return 0

    cdef int read_cached_header(self, size_t size) except -1 nogil:
        """On a cold cache each header would cost a trip to the disk, so then read in bulk."""
        cdef int64_t position = self.hop_input.position
        if self.window.available() or position + <int64_t>size > self.hop_input.size:
            return False
        self.window.make_room(size)
        cdef uint8_t* into = self.window.data + self.window.end
        if not read_if_cached(self.hop_input.fd, into, size, position):
            return False
        self.window.end += size
        self.hop_input.position += size
        return True

    cdef int note_damage(self, cause, int64_t offset, Doubt doubt) except -1:
        """Report the bytes from `offset` to the window's position, or the rest if finished."""
        error = type(cause)(cause.reason + _DOUBTS[doubt], self.name, self.number, offset)
        size = None if self.finished else self.window.position - offset
        self.damage.append((self.count, Damage(error, size, doubt != NO_DOUBT)))
        return 0


cdef Block next_block(BlockScanner scanner):
    cdef Block block = Block.__new__(Block)
    cdef Record* record
    cdef Py_ssize_t i
    scanner.damage = []
    scanner.count = 0
    cdef int64_t began = scanner.window.position
    if scanner.pieces is not None and scanner.pieces.is_wanted:
        scanner.pieces.feed(scanner.window)
    with nogil:
        scanner.scan()
        block.memory.data = scanner.window.detach()
        block.records = <Record*>scanner.found.data
        scanner.found = Buffer(NULL, 0)
        for i in range(scanner.count):
            record = &block.records[i]
            if record.data != NULL:
                record.data = block.memory.data + <size_t>record.data
    if scanner.pieces is not None:  # Long records are better hopped over.
        with cython.critical_section(scanner.pieces):
            scanner.pieces.claimed = max(scanner.pieces.claimed, scanner.pieces.input.position)
            scanner.pieces.is_wanted = scanner.window.position - began < scanner.count * HOP_FROM
    block.count = scanner.count
    block.padding = PADDING
    return block
