"""Cuts a stream of bytes into blocks of records."""

from libc.stdint cimport int64_t, uint8_t

from recordio.example._bits cimport load32
from recordio.example._block cimport PADDING, Block, Record
from recordio.example._buffer cimport Buffer, release, reserve
from recordio.mxnet._frame cimport (
    BAD_FLAG,
    FIRST_PART,
    FLAG_SHIFT,
    HEADER_SIZE,
    MAGIC,
    NEEDS_MORE,
    ONLY_PART,
    OVERRUN,
    WHOLE,
    Verdict,
    Walk,
    describe,
    find_magic,
    join_parts,
    padded,
    walk_parts,
)
from recordio.storage._input cimport FileInput, Input
from recordio.storage._read cimport read_if_cached
from recordio.storage._window cimport READ_SIZE, Window

from recordio.storage._damage import Damage


cdef enum:
    # From this size on, a system call for each record costs less than reading in one thread.
    HOP_FROM = 1 << 15
    MAX_BLOCK_SPAN = 4 * READ_SIZE


cdef class Scanner:
    """Iterates `(block, damage)`, where `damage` lists `(row, Damage)` for losses before a row.

    Without `salvage` it ends at the first damage. With `lazy` it leaves long payloads in the file,
    so that several threads can share the reading: see `Unread`. For each record of several parts,
    `stored` gets the position and the bytes after the first header. `position` is where in the
    file the input starts.
    """

    cdef Window window
    cdef FileInput hop_input
    cdef str name
    cdef int64_t file
    cdef bint salvage
    cdef dict stored
    cdef bint hopping, finished
    cdef int64_t number  # Of the next record.
    # Where a length that overran ends. Being wary up to there keeps the work linear.
    cdef int64_t wary_until
    cdef Buffer found  # The block's records, with `data` as an offset, since the window moves.
    cdef Py_ssize_t count
    cdef list damage

    def __cinit__(
        self,
        Input input not None,
        str name,
        int64_t file,
        bint salvage,
        bint lazy,
        dict stored,
        int64_t position=0,
    ):
        self.window = Window(input)
        self.window.position = position
        self.name = name
        self.file = file
        self.salvage = salvage
        self.stored = stored
        if lazy and not salvage and isinstance(input, FileInput):
            self.hop_input = input

    def __dealloc__(self):
        release(&self.found)

    def __iter__(self):
        return self

    def __next__(self):
        if self.finished:
            raise StopIteration
        cdef Block block = Block.__new__(Block)
        cdef Record* record
        cdef Py_ssize_t i
        self.damage = []
        self.count = 0
        with nogil:
            self.scan()
            block.memory.data = self.window.detach()
            block.records = <Record*>self.found.data
            self.found = Buffer(NULL, 0)
            for i in range(self.count):
                record = &block.records[i]
                if record.data != NULL:
                    record.data = block.memory.data + <size_t>record.data
        block.count = self.count
        block.padding = PADDING
        return block, self.damage

    cdef int scan(self) except -1 nogil:
        cdef int64_t began = self.window.position
        cdef size_t span
        cdef Walk walk = Walk(0, 0, 0, 0)
        cdef Verdict verdict
        self.window.make_room(0)
        while not self.finished:
            verdict = self.take_whole_records(&walk)
            span = self.window.position - began
            if verdict == NEEDS_MORE and self.may_hop(&walk):
                self.hop(walk.word)
                if span + walk.need < MAX_BLOCK_SPAN:
                    continue
                return 0
            if verdict == NEEDS_MORE and not self.window.exhausted:
                if self.hopping and self.read_cached_header():
                    continue
                self.hopping = False
                # A new block copies what is available, and false lengths can make that a lot.
                if span and self.window.available() <= max(span, <size_t>MAX_BLOCK_SPAN):
                    return 0
                # The last four bytes that a walk asks for may only be a look ahead.
                if walk.need <= HEADER_SIZE or not self.window.is_beyond_end(walk.need - 4):
                    self.window.ensure(walk.need)
                    continue
            self.report(verdict, &walk)
            walk = Walk(0, 0, 0, 0)
            if span > max(<size_t>MAX_BLOCK_SPAN, self.window.available()):
                return 0
        return 0

    cdef Verdict take_whole_records(self, Walk* walk) except? WHOLE nogil:
        """Take records while they are good and in the window. Return what stops that."""
        cdef uint8_t* data
        cdef Verdict verdict
        while True:
            data = self.window.data + self.window.start
            verdict = walk_parts(
                walk,
                data,
                self.window.available(),
                self.window.exhausted,
                self.window.position < self.wary_until,
            )
            if verdict != WHOLE:
                return verdict
            if walk.word >> FLAG_SHIFT != ONLY_PART:
                join_parts(data + HEADER_SIZE, data, walk.span)
                if self.stored is not None:
                    with gil:
                        self.stored[self.window.position] = walk.span - HEADER_SIZE
            self.add(self.window.start + HEADER_SIZE, walk.size)
            self.window.consume(walk.span)
            walk.span = walk.size = 0

    cdef inline int add(self, size_t at, size_t size) except -1 nogil:
        if not reserve(&self.found, max(self.count + 1, 256) * sizeof(Record)):
            with gil:
                raise MemoryError
        (<Record*>self.found.data)[self.count] = Record(
            <const uint8_t*>at, size, self.file, self.number, self.window.position
        )
        self.count += 1
        self.number += 1
        return 0

    cdef bint may_hop(self, const Walk* walk) noexcept nogil:
        return (
            walk.span == 0
            and walk.need >= HOP_FROM
            and walk.word >> FLAG_SHIFT == ONLY_PART
            and self.hop_input is not None
            and self.window.position + <int64_t>walk.need <= self.hop_input.size
        )

    cdef int hop(self, size_t length) except -1 nogil:
        self.add(0, length)
        self.window.end = self.window.start
        self.window.position += HEADER_SIZE + padded(length)
        self.hop_input.position = self.window.position
        self.hopping = True
        return 0

    cdef int read_cached_header(self) except -1 nogil:
        """On a cold cache each header would cost a trip to the disk, so then read in bulk."""
        cdef int64_t position = self.hop_input.position
        if self.window.available() or position + HEADER_SIZE > self.hop_input.size:
            return False
        self.window.make_room(HEADER_SIZE)
        if not read_if_cached(
            self.hop_input.fd, self.window.data + self.window.end, HEADER_SIZE, position
        ):
            return False
        self.window.end += HEADER_SIZE
        self.hop_input.position += HEADER_SIZE
        return True

    cdef int report(self, Verdict verdict, const Walk* walk) except -1 nogil:
        """Note the flaw, if the input has not simply ended, and pass it or finish."""
        cdef int64_t offset = self.window.position
        cdef int64_t left = self.window.available() + max(self.window.input.remaining(), 0)
        cdef bint broken = verdict == NEEDS_MORE and self.window.input.failure is not None
        self.finished = broken or left == 0 or not self.salvage
        if left == 0 and not broken:
            return 0
        if not self.finished:
            if verdict == OVERRUN:
                self.wary_until = max(self.wary_until, offset + <int64_t>walk.need)
            # A part that fails to continue one record may well start the next.
            self.pass_damage(walk.span + (0 if walk.span and verdict == BAD_FLAG else 4))
        with gil:
            if broken:
                failure = self.window.input.failure
                error = type(failure)(failure.reason, self.name, self.number, offset)
            else:
                error = describe(verdict, walk, left, self.name, self.number, offset)
            size = None if self.finished else self.window.position - offset
            self.damage.append((self.count, Damage(error, size)))
        return 0

    cdef int pass_damage(self, size_t known) except -1 nogil:
        """Pass `known` bytes, and go on to the next aligned magic that starts a record."""
        cdef size_t kept = self.window.start
        cdef const uint8_t* data
        self.window.discard(known)
        while True:
            while self.window.available() >= HEADER_SIZE:
                data = self.window.data + self.window.start
                if load32(data) == MAGIC and load32(data + 4) >> FLAG_SHIFT <= FIRST_PART:
                    return 0
                self.window.consume(4 + find_magic(data + 4, self.window.available() // 4 * 4 - 8))
            self.window.forget(kept)
            if not self.window.fill():
                self.window.consume(self.window.available())
                return 0
