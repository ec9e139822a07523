"""The shuffle buffer, for parts that can only be read in order."""

from libc.stdint cimport SIZE_MAX, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio._runtime._random cimport BUFFER_ORDER, absorb, below, first_state, next_word


cdef enum:
    LANES = 16
    MAX_DRAW = 1 << 13
    FREE_WITHOUT_GIL_FROM = 256
    DRAW_BYTES = 1 << 19


cdef struct Lane:
    Record* next
    const Record* end
    int place  # In `Mixer.parts` and `Mixer.blocks`.


cdef class Loose(Block):
    """A block in which each payload has an allocation of its own."""

    def __dealloc__(self):
        while self.count and self.records[self.count - 1].data == NULL:  # A mixer took them.
            self.count -= 1
        if self.count < FREE_WITHOUT_GIL_FROM:
            free_payloads(self.records, self.count)
        else:
            with nogil:
                free_payloads(self.records, self.count)


cdef void free_payloads(Record* records, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        free(<void*>records[i].data)


def loosened(Block block not None):
    """A copy that a `Mixer` takes apart, so that one waiting record keeps no other alive."""
    if type(block) is Loose:
        return block
    cdef Loose loose = Loose.__new__(Loose)
    loose.records = <Record*>malloc((block.count + 1) * sizeof(Record))
    with nogil:
        while loose.records != NULL and loose.count < block.count:
            loose.records[loose.count] = block.records[loose.count]
            if not own(&loose.records[loose.count]):
                break
            loose.count += 1
    if loose.records == NULL or loose.count < block.count:
        raise MemoryError
    loose.padding = PADDING
    return loose


def placeholders(int64_t part, int64_t start, int64_t stop):
    """Yield blocks of records that have numbers but no payloads. Only a `Mixer` may take them."""
    cdef Block block
    cdef Py_ssize_t i
    while start < stop:
        block = Block.allocate(min(stop - start, MAX_DRAW))
        for i in range(block.count):
            block.records[i] = Record(NULL, 0, part, start + i, -1)
        start += block.count
        yield block


cdef class Mixer:
    """Iterates blocks of the records of `parts`, each of which is an iterator of blocks.

    Up to 16 parts take turns to add one record to the buffer, and a random one leaves it. The
    order depends on the numbers of records alone, so placeholders can replay it without reading.
    A buffer whose payloads pass `most_bytes` raises ValueError.
    """

    cdef object waiting
    cdef list parts, blocks
    cdef Lane lanes[LANES]
    cdef int lane_count, turn
    cdef Buffer slots
    cdef size_t held, capacity, held_bytes, most_bytes
    cdef uint64_t state

    def __cinit__(
        self, parts, size_t capacity, uint64_t seed, uint64_t epoch, uint64_t rank, most_bytes=None
    ):
        if not 0 < capacity <= <size_t>1 << 32:
            raise ValueError(f"a buffer holds from 1 to 2**32 records, found {capacity}")
        self.waiting = iter(parts)
        self.parts = [iter(())] * LANES
        self.blocks = [None] * LANES
        self.lane_count = LANES
        for i in range(LANES):
            self.lanes[i] = Lane(NULL, NULL, i)
        self.capacity = capacity
        self.most_bytes = SIZE_MAX if most_bytes is None else most_bytes
        self.state = absorb(first_state(seed, epoch, BUFFER_ORDER), rank)

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.held):
            free(<void*>(<Record*>self.slots.data)[i].data)
        release(&self.slots)

    cdef int refill_lane(self) except -1:
        """Give the current lane its next block, from its own part or a new one, or close it."""
        cdef Lane* lane = &self.lanes[self.turn]
        cdef Block block
        cdef int i
        while self.parts[lane.place] is not None:
            for block in self.parts[lane.place]:
                if block.count:
                    self.blocks[lane.place] = block = loosened(block)
                    lane.next, lane.end = block.records, block.records + block.count
                    return 0
            self.parts[lane.place] = next(self.waiting, None)
        self.blocks[lane.place] = None
        self.lane_count -= 1
        for i in range(self.turn, self.lane_count):
            self.lanes[i] = self.lanes[i + 1]
        if self.turn == self.lane_count:
            self.turn = 0
        return 0

    cdef int fill(self) except -1 nogil:
        cdef Lane* lane
        while self.held < self.capacity and self.lane_count:
            lane = &self.lanes[self.turn]
            if lane.next == lane.end:
                with gil:
                    self.refill_lane()
                continue
            if not reserve(&self.slots, (self.held + 1) * sizeof(Record)):
                with gil:
                    raise MemoryError
            if self.held_bytes > self.most_bytes:
                with gil:
                    self.refuse()
            (<Record*>self.slots.data)[self.held] = lane.next[0]
            self.held += 1
            self.held_bytes += lane.next.size
            lane.next.data = NULL
            lane.next += 1
            self.turn = self.turn + 1 if self.turn + 1 < self.lane_count else 0
        return 0

    cdef int refuse(self) except -1:
        size = self.held_bytes // self.held
        raise ValueError(
            f"the default shuffle buffer of {self.capacity:,} records would take about"
            f" {size * self.capacity / 1e9:,.1f} GB, since they have {size:,} bytes each; pass"
            f" shuffle_buffer={max(10**9 // size, 1)} for about 1 GB, or"
            f" shuffle_buffer={self.capacity} to keep this order, or decompress the files for a"
            " full shuffle that needs no buffer"
        )

    cdef inline Record pick(self) noexcept nogil:
        cdef Record* slots = <Record*>self.slots.data
        cdef size_t slot = below(next_word(&self.state), self.held)
        cdef Record record = slots[slot]
        self.held -= 1
        self.held_bytes -= record.size
        slots[slot] = slots[self.held]
        return record

    def __iter__(self):
        return self

    def __next__(self):
        cdef Loose block = Loose.__new__(Loose)
        cdef size_t size = 0
        block.records = <Record*>malloc(MAX_DRAW * sizeof(Record))
        if block.records == NULL:
            raise MemoryError
        block.padding = PADDING
        with nogil:
            while block.count < MAX_DRAW and size < DRAW_BYTES:
                self.fill()
                if not self.held:
                    break
                block.records[block.count] = self.pick()
                size += block.records[block.count].size
                block.count += 1
        if not block.count:
            raise StopIteration
        for i in range(block.count):
            if block.records[i].data == NULL:
                raise RuntimeError("a placeholder was drawn as a record")
        return block

    def discard(self, int64_t count):
        """Draw `count` records and drop them."""
        with nogil:
            while count > 0:
                self.fill()
                if not self.held:
                    break
                free(<void*>self.pick().data)
                count -= 1

    def oldest_undrawn(self):
        """For each part that was begun and may have records to come, the lowest such number."""
        cdef const Record* record
        cdef size_t i
        oldest = {}
        for i in range(<size_t>self.lane_count):
            if self.lanes[i].next != NULL:
                # Its last record stands in for the next block's first, which is not known yet.
                record = min(self.lanes[i].next, self.lanes[i].end - 1)
                oldest[record.source] = record.number
        for i in range(self.held):
            record = <Record*>self.slots.data + i
            oldest[record.source] = min(record.number, oldest.get(record.source, record.number))
        return oldest


cdef inline bint own(Record* record) noexcept nogil:
    if record.data == NULL:
        return True
    cdef uint8_t* copy = <uint8_t*>malloc(record.size + PADDING)
    if copy == NULL:
        return False
    memcpy(copy, record.data, record.size)
    memset(copy + record.size, 0, PADDING)
    record.data = copy
    return True
