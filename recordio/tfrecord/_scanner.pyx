"""Cuts a stream of bytes into blocks of records."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from recordio.containers.framing._scanner cimport MAX_BLOCK_SPAN, NO_DOUBT, BlockScanner
from recordio.example.wire._bits cimport likely, load64, prefetch, unlikely
from recordio.storage._input cimport Input
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport is_header, is_intact
from recordio.tfrecord._salvage cimport (
    BAD_LENGTH,
    BAD_PAYLOAD,
    NO_FLAW,
    NO_PAYLOAD,
    TOO_LONG,
    TORN_HEADER,
    TORN_PAYLOAD,
    Flaw,
    Salvage,
    lacks_payload,
    pass_damage,
)

from recordio.errors import CorruptRecordError, TruncatedFileError

BAD_PAYLOAD_REASON = "the payload's checksum does not match"


def starts_with_header(bytes head not None):
    return len(head) >= HEADER_SIZE and is_header(<const uint8_t*><const char*>head)


cdef class Scanner(BlockScanner):
    """With `lazy` it checks only the headers: `Unchecked` does the rest."""

    cdef uint64_t max_size
    cdef Salvage state
    cdef int64_t cleared  # Where a record of 8 bytes has been shown to be one.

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
        self.start(input, name, file, salvage, lazy, position)
        self.max_size = min(max_size, <uint64_t>1 << 48)
        self.cleared = -1

    cdef int scan(self) except -1 nogil:
        cdef int64_t began = self.window.position
        cdef uint64_t length = 0, span
        cdef Flaw flaw
        while not self.finished:
            flaw = self.take_whole_frames(&length)
            span = self.window.position - began
            if flaw == TORN_PAYLOAD and self.may_hop(length + FRAME_OVERHEAD):
                self.hop(length, length + FRAME_OVERHEAD)
                if span + length < MAX_BLOCK_SPAN:
                    continue
                return 0
            if flaw == NO_PAYLOAD:
                if span and self.window.available() < 3 * HEADER_SIZE and not self.window.exhausted:
                    return 0
                if not lacks_payload(self.window, &self.state):
                    self.cleared = self.window.position
                    continue
            elif flaw == TORN_HEADER or flaw == TORN_PAYLOAD:
                if flaw == TORN_HEADER and self.hopping and self.read_cached_header(HEADER_SIZE):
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
            if self.lazy and 7 * (size + FRAME_OVERHEAD) < self.window.available():
                # Another core may have read these bytes. Sizes are often alike, so guess ahead.
                prefetch(frame + 6 * (size + FRAME_OVERHEAD))
            if not self.lazy and not is_intact(frame + HEADER_SIZE, size):
                return BAD_PAYLOAD
            if unlikely(size == 8) and self.may_lack_payload(frame):
                return NO_PAYLOAD
            self.add(self.window.start + HEADER_SIZE, size)
            self.window.consume(size + FRAME_OVERHEAD)
        return TORN_HEADER

    cdef inline bint may_lack_payload(self, const uint8_t* frame) noexcept nogil:
        """The part of `lacks_payload` that is quick, and settles nearly every record."""
        cdef uint64_t as_length = load64(frame + HEADER_SIZE)
        if as_length >> 31 or self.window.position == self.cleared:
            return False
        if as_length == 8 or self.window.available() < 3 * HEADER_SIZE:
            return True
        cdef const uint8_t* after = frame + 2 * HEADER_SIZE
        return memcmp(after, frame, HEADER_SIZE) != 0 and not is_header(after)

    cdef int report(self, Flaw flaw, uint64_t length) except -1 nogil:
        """Note the flaw, if the input has not simply ended, and pass it or finish."""
        cdef int64_t offset = self.window.position
        cdef int64_t left = self.window.available() + max(self.window.input.remaining(), 0)
        cdef bint torn = flaw == TORN_HEADER or flaw == TORN_PAYLOAD
        cdef bint broken = torn and self.window.input.failure is not None
        self.finished = broken or left == 0 or not self.salvage
        if left == 0 and not broken:
            return 0
        self.state.bold, self.state.doubt = self.bold, NO_DOUBT
        if not self.finished:
            pass_damage(self.window, flaw, length, &self.state)
        with gil:
            self.note_damage(
                self.window.input.failure if broken else self.describe(flaw, length, left),
                offset,
                self.state.doubt,
            )
        return 0

    cdef object describe(self, Flaw flaw, uint64_t length, int64_t left):
        if flaw == BAD_LENGTH:
            return CorruptRecordError("the length's checksum does not match")
        if flaw == BAD_PAYLOAD:
            return CorruptRecordError(BAD_PAYLOAD_REASON)
        if flaw == NO_PAYLOAD:
            return CorruptRecordError("the next record starts where this one's 8 bytes should be")
        if flaw == TOO_LONG:
            return CorruptRecordError(
                f"the record claims {length} bytes, more than max_record_size ({self.max_size})"
            )
        if flaw == TORN_HEADER:
            return TruncatedFileError(f"the file ends after {left} of the header's 12 bytes")
        return TruncatedFileError(
            f"the file ends after {left} of the record's {length + FRAME_OVERHEAD} bytes"
        )
