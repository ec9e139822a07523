"""Reads and checks records whose places are already known."""

from libc.stdint cimport int64_t, uint8_t

from recordio.containers.framing._reading cimport Deferred, Frames, frames_at
from recordio.example.wire._block cimport Block, Record
from recordio.mxnet._frame cimport (
    DIRTY_PADDING,
    HEADER_SIZE,
    OVERRUN,
    WHOLE,
    Verdict,
    Walk,
    describe,
    join_parts,
    padded,
    walk_parts,
)
from recordio.storage._files cimport Extent, OpenFiles

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.mxnet.compat._reader import Reader
from recordio.storage._damage import Damage


cdef size_t span_of(size_t size) noexcept nogil:
    return HEADER_SIZE + padded(size)


cdef size_t with_next_header(size_t size) noexcept nogil:
    return span_of(size) + HEADER_SIZE


cdef class Unread(Deferred):
    """Records from a lazy `Scanner`, which has left the long payloads in the file."""

    def load(self):
        """Return the block, and `(row, Damage)` for each row that must not be used."""
        cdef list damage = []
        if self.input is None:
            return self.block, damage
        cdef Block block = self.with_room(with_next_header)
        cdef uint8_t* into = block.memory.data
        cdef Record* record
        cdef size_t size, got
        cdef Py_ssize_t i
        with nogil:
            for i in range(block.count):
                record = &block.records[i]
                if record.data == NULL:
                    size = with_next_header(record.size)
                    got = self.input.read_range(into, size, record.offset)
                    if not accept(record, into, got, got < size):
                        with gil:
                            if loss := self.second_look(record, into, got):
                                damage.append((i, loss))
                    into += size
        return block, damage

    cdef object second_look(self, Record* record, uint8_t* data, size_t got):
        """The damage, if any, in a record for which the next header was not enough."""
        if not accept(record, data, min(got, span_of(record.size)), True):
            return damage_in(record, data, got, self.name)
        reader = Reader(self.input.peek, self.name)
        reader.position, reader.number = record.offset, record.number
        try:
            reader.read()
        except CorruptRecordError as error:
            return Damage(error.with_traceback(None), span_of(record.size))
        return None


def fetch(OpenFiles files not None, const int64_t[:, ::1] wanted):
    """Read the records that the rows of `wanted` give as file, number, position and size.

    The size counts the bytes after the first header, with or without the padding. Return the
    block, and `(row, Damage)` for each row that must not be used.
    """
    cdef Frames frames = frames_at(files, wanted, span_of)
    cdef Block block = frames.block
    cdef Record* record
    cdef Extent* frame
    cdef Py_ssize_t i
    cdef list damage = []
    cdef object name
    with nogil:
        files.read(frames.extents, block.count)
        for i in range(block.count):
            record, frame = &block.records[i], &frames.extents[i]
            if not accept(record, frame.into, frame.got, True):
                with gil:
                    name = files.locations[record.source].name
                    damage.append((i, damage_in(record, frame.into, frame.got, name)))
    return block, damage


cdef bint accept(Record* record, uint8_t* data, size_t got, bint at_end) noexcept nogil:
    """Point the record at its payload, and say whether `data` is what its size promised."""
    cdef Walk walk = Walk(0, 0, 0, 0, 0)
    record.data = data + HEADER_SIZE
    if walk_parts(&walk, data, got, at_end, False) != WHOLE:
        return False
    if walk.size != record.size:
        if walk.span != HEADER_SIZE + record.size or walk.span == span_of(walk.size):
            return False
        join_parts(data + HEADER_SIZE, data, walk.span)
        record.size = walk.size
    return True


cdef object damage_in(const Record* record, const uint8_t* data, size_t got, name):
    cdef Walk walk = Walk(0, 0, 0, 0, 0)
    cdef Verdict verdict = walk_parts(&walk, data, got, True, False)
    cdef object error
    cdef tuple place = (name, record.number, record.offset)
    if got < span_of(record.size):
        error = TruncatedFileError("the file shrank while it was read", *place)
    elif (verdict == OVERRUN or verdict == DIRTY_PADDING) and walk.word == record.size:
        error = describe(verdict, &walk, got, name, record.number, record.offset)
    else:
        error = CorruptRecordError(
            "the header is damaged, or the file has changed since it was indexed", *place
        )
    return Damage(error, span_of(record.size))
