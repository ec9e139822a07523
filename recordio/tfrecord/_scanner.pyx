"""Cuts a stream of bytes into blocks of records."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.example._bits cimport likely, load64
from recordio.example._block cimport PADDING, Block, Record
from recordio.example._buffer cimport Buffer, release, reserve
from recordio.storage._input cimport FileInput, Input
from recordio.storage._read cimport read_if_cached
from recordio.storage._window cimport READ_SIZE, Window
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport is_header, is_intact
from recordio.tfrecord._salvage cimport (
    BAD_LENGTH,
    BAD_PAYLOAD,
    NO_FLAW,
    TOO_LONG,
    TORN_HEADER,
    TORN_PAYLOAD,
    Flaw,
    pass_damage,
)

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage


cdef enum:
    # From this size on, a system call for each record costs less than reading in one thread.
    HOP_FROM = 1 << 15
    # A file stays open until its last payload is loaded, and one batch may span many small ones.
    HOP_IN_FILES_FROM = 1 << 24
    MAX_BLOCK_SPAN = 4 * READ_SIZE

BAD_PAYLOAD_REASON = "the payload's checksum does not match"


def starts_with_header(bytes head not None):
    return len(head) >= HEADER_SIZE and is_header(<const uint8_t*><const char*>head)


cdef class Scanner:
    """Iterates `(block, damage)`, where `damage` lists `(row, Damage)` for losses before a row.

    Without `salvage` it ends at the first damage. With `lazy` it checks only the headers, and
    leaves long payloads in the file, so that several threads can share that work: see `Unchecked`.
    `position` is where in the file the input starts.
    """

    cdef Window window
    cdef readonly FileInput hop_input
    cdef str name
    cdef int64_t file
    cdef uint64_t max_size
    cdef bint salvage, lazy
    cdef bint hopping, finished
    cdef int64_t number  # Of the next record.
    cdef int64_t effort
    cdef Buffer found    # The block's records, with `data` as an offset, since the window moves.
    cdef Py_ssize_t count
    cdef list damage

    def __cinit__(
        self,
        Input input not None,
        str name,
        int64_t file,
        uint64_t max_size,
        bint salvage,
        bint lazy,
        int64_t position=0,
    ):
        self.window = Window(input)
        self.window.position = position
        self.name = name
        self.file = file
        self.max_size = min(max_size, <uint64_t>1 << 48)
        self.salvage = salvage
        self.lazy = lazy and not salvage
        if self.lazy and isinstance(input, FileInput) and input.remaining() >= HOP_IN_FILES_FROM:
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
        cdef uint64_t length = 0, span
        cdef Flaw flaw
        while not self.finished:
            flaw = self.take_whole_frames(&length)
            span = self.window.position - began
            if flaw == TORN_PAYLOAD and self.may_hop(length):
                self.hop(length)
                if span + length < MAX_BLOCK_SPAN:
                    continue
                return 0
            if flaw == TORN_HEADER or flaw == TORN_PAYLOAD:
                if flaw == TORN_HEADER and self.hopping and self.read_cached_header():
                    continue
                self.hopping = False
                if span and not self.window.exhausted:
                    return 0
                if flaw == TORN_HEADER:
                    if self.window.ensure(HEADER_SIZE):
                        continue
                elif not self.window.is_beyond_end(length + FRAME_OVERHEAD):
                    if self.window.ensure(length + FRAME_OVERHEAD):
                        continue
            self.report(flaw, length)
            if span > max(<size_t>MAX_BLOCK_SPAN, self.window.available()):
                return 0
        return 0

    cdef Flaw take_whole_frames(self, uint64_t* length) except? NO_FLAW nogil:
        """Take frames while they are good and in the window. Return what stops that."""
        cdef const uint8_t* frame
        cdef uint64_t size
        while likely(self.window.available() >= HEADER_SIZE):
            frame = self.window.data + self.window.start
            if not is_header(frame):
                return BAD_LENGTH
            length[0] = size = load64(frame)
            if size > self.max_size:
                return TOO_LONG
            if size + FRAME_OVERHEAD > self.window.available():
                return TORN_PAYLOAD
            if not self.lazy and not is_intact(frame + HEADER_SIZE, size):
                return BAD_PAYLOAD
            self.add(self.window.start + HEADER_SIZE, size)
            self.window.consume(size + FRAME_OVERHEAD)
        return TORN_HEADER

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

    cdef bint may_hop(self, uint64_t length) noexcept nogil:
        return (
            length >= HOP_FROM
            and self.hop_input is not None
            and self.window.position + <int64_t>length + FRAME_OVERHEAD <= self.hop_input.size
        )

    cdef int hop(self, uint64_t length) except -1 nogil:
        self.add(0, length)
        self.window.end = self.window.start
        self.window.position += length + FRAME_OVERHEAD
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

    cdef int report(self, Flaw flaw, uint64_t length) except -1 nogil:
        """Note the flaw, if the input has not simply ended, and pass it or finish."""
        cdef int64_t offset = self.window.position
        cdef int64_t left = self.window.available() + max(self.window.input.remaining(), 0)
        cdef bint torn = flaw == TORN_HEADER or flaw == TORN_PAYLOAD
        cdef bint broken = torn and self.window.input.failure is not None
        self.finished = broken or left == 0 or not self.salvage
        if left == 0 and not broken:
            return 0
        if not self.finished:
            pass_damage(self.window, flaw, length, &self.effort)
        with gil:
            error = self.window.input.failure if broken else self.describe(flaw, length, left)
            error = type(error)(error.reason, self.name, self.number, offset)
            size = None if self.finished else self.window.position - offset
            self.damage.append((self.count, Damage(error, size)))
        return 0

    cdef object describe(self, Flaw flaw, uint64_t length, int64_t left):
        if flaw == BAD_LENGTH:
            return CorruptRecordError("the length's checksum does not match")
        if flaw == BAD_PAYLOAD:
            return CorruptRecordError(BAD_PAYLOAD_REASON)
        if flaw == TOO_LONG:
            return CorruptRecordError(
                f"the record claims {length} bytes, more than max_record_size ({self.max_size})"
            )
        if flaw == TORN_HEADER:
            return TruncatedFileError(f"the file ends after {left} of the header's 12 bytes")
        return TruncatedFileError(
            f"the file ends after {left} of the record's {length + FRAME_OVERHEAD} bytes"
        )
