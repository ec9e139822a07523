"""Reads one record at a time, by position."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t

from recordio.mxnet._frame cimport (
    FLAG_SHIFT,
    HEADER_SIZE,
    NEEDS_MORE,
    ONLY_PART,
    WHOLE,
    Verdict,
    Walk,
    describe,
    find_magic,
    has_dirty_padding,
    join_parts,
    starts_record,
    walk_parts,
)

from recordio.errors import CorruptRecordError, TruncatedFileError


cdef enum:
    LEAST_READ = 1 << 9
    MOST_READ_AHEAD = 1 << 17
    # From this size on, a payload is read straight into its bytes object.
    LONG_RECORD = 1 << 15


cdef inline const uint8_t* start_of(bytes data) noexcept:
    return <const uint8_t*>PyBytes_AS_STRING(data)


cdef class Reader:
    """Reads through `peek(size, offset)`, which gives fewer bytes only at the end of the file.

    Its state changes only in short critical sections and its buffers never do, so threads and
    forked processes can share it.

    Attributes:
        position: Where the next record starts.
        number: That record's number, or -1 after a seek.
        check_end: Is given the position each time that `read` finds the end.
    """

    cdef object peek, name
    cdef public object check_end
    cdef bytes chunk
    cdef int64_t chunk_offset
    cdef size_t read_ahead, read_after_seek
    cdef public int64_t position, number

    def __cinit__(self, peek, name):
        self.peek = peek
        self.name = name
        self.chunk = b""
        self.read_ahead = self.read_after_seek = LEAST_READ

    def read(self):
        """The next record, or None at the end. A damaged record raises each time it is tried."""
        cdef int64_t offset, end = 0
        cdef bint is_ours
        while True:
            offset = self.position
            record = self.record_at(offset, self.number, &end)
            with cython.critical_section(self):  # Cython leaks `self` if a jump leaves this.
                is_ours = self.position == offset  # Or another thread has taken it.
                if is_ours and record is not None:
                    self.position = end
                    self.number += self.number >= 0
            if is_ours:
                break
        if record is None and self.check_end is not None:
            self.check_end(offset)
        return record

    def read_at(self, int64_t offset):
        """The record at a position that an index gave. `read` goes on after it."""
        cdef int64_t end = 0
        if offset != self.position:
            self.read_ahead = self.read_after_seek
        record = self.record_at(offset, -1, &end)
        if record is None:
            raise TruncatedFileError(
                "the index points past the end of the file", self.name, None, offset
            )
        with cython.critical_section(self):
            self.position, self.number = end, -1
        # The next record is probably of a like size, and one read is enough for it then.
        self.read_after_seek = LEAST_READ + (2 * len(record) if len(record) < LONG_RECORD else 0)
        return record

    cdef bytes record_at(self, int64_t offset, int64_t number, int64_t* end):
        if not 0 <= offset < <int64_t>1 << 62:
            raise CorruptRecordError(
                "no record can start here; the index is damaged", self.name, None, offset
            )
        cdef bytes payload, chunk
        cdef size_t wanted, left, skip = 0
        cdef Walk walk = Walk(0, 0, 0, 0, 0)
        cdef Verdict verdict
        cdef bint at_end = False
        cdef int64_t chunk_offset
        with cython.critical_section(self):
            chunk, chunk_offset = self.chunk, self.chunk_offset
        if 0 <= offset - chunk_offset <= len(chunk):
            skip = offset - chunk_offset
        else:
            chunk = b""
        while True:
            left = len(chunk) - skip
            verdict = walk_parts(&walk, start_of(chunk) + skip, left, at_end, False)
            if verdict != NEEDS_MORE or at_end:
                break
            if walk.span == 0 and walk.need >= LONG_RECORD and left < walk.need:
                payload = self.long_record(offset, &walk)
                if payload is not None:
                    end[0] = offset + walk.need
                    return payload
            # Memory follows the bytes that are there, never a size that the data only claims.
            wanted = min(walk.need + walk.ahead, 2 * left + <size_t>MOST_READ_AHEAD)
            wanted = max(wanted, self.read_ahead, 2 * left)
            self.read_ahead = min(2 * self.read_ahead, <size_t>MOST_READ_AHEAD)
            chunk, skip = self.load(wanted, offset), 0
            at_end = <size_t>len(chunk) < wanted
        if verdict != WHOLE:
            if left == 0:
                return None
            raise describe(verdict, &walk, left, self.name, None if number < 0 else number, offset)
        payload = PyBytes_FromStringAndSize(NULL, walk.size)
        join_parts(<uint8_t*>PyBytes_AS_STRING(payload), start_of(chunk) + skip, walk.span)
        end[0] = offset + walk.span
        return payload

    cdef bytes load(self, size_t size, int64_t offset):
        cdef bytes chunk = self.peek(size, offset)
        with cython.critical_section(self):
            _spent = self.chunk  # Freeing it here could wait, and that suspends the section.
            self.chunk, self.chunk_offset = chunk, offset
        return chunk

    cdef bytes long_record(self, int64_t offset, const Walk* walk):
        """Read a plain record without a second copy. None leaves it to the careful path."""
        if walk.word >> FLAG_SHIFT != ONLY_PART:
            return None
        # Its last word shows that the length is no lie, and the next header comes with that.
        cdef bytes last = self.load(4 + HEADER_SIZE, offset + walk.need - 4)
        if len(last) < 4 or has_dirty_padding(start_of(last), walk.word):
            return None
        if len(last) > 4 and not (len(last) == 12 and starts_record(start_of(last) + 4)):
            return None
        self.read_ahead = LEAST_READ
        cdef bytes payload = self.peek(walk.word, offset + HEADER_SIZE)
        cdef size_t size = len(payload)
        if size != walk.word or find_magic(start_of(payload), size) != size:
            return None
        return payload
