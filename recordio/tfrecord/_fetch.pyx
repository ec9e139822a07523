"""Reads and checks frames whose places are already known."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from recordio._framing._payloads cimport reserve_payloads
from recordio.example._bits cimport load64
from recordio.example._block cimport PADDING, Block, Record
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._input cimport FileInput
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport is_header, is_intact

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage
from recordio.tfrecord._scanner import BAD_PAYLOAD_REASON


cdef class Unchecked:
    """Records from a lazy `Scanner`: only `load` gives their payloads."""

    cdef Block block
    cdef FileInput input  # Has the payloads that are not in memory.
    cdef str name

    def __cinit__(self, Block block not None, FileInput input, str name):
        self.block = block
        self.input = input
        self.name = name

    def __len__(self):
        return self.block.count

    @property
    def nbytes(self):
        return self.block.nbytes

    def cut(self, start, stop):
        return Unchecked(self.block.cut(start, stop), self.input, self.name)

    def load(self):
        """Return the block, and `(row, Damage)` for each row that must not be used."""
        cdef Block block = Block.allocate(self.block.count)
        cdef Record* record
        cdef size_t unread = 0
        cdef Py_ssize_t i, got
        cdef list damage = []
        block.owner = self.block
        block.padding = PADDING
        memcpy(block.records, self.block.records, block.count * sizeof(Record))
        for i in range(block.count):
            if block.records[i].data == NULL:
                unread += block.records[i].size + 4
        cdef uint8_t* into = reserve_payloads(block, unread) if unread else NULL
        with nogil:
            for i in range(block.count):
                record = &block.records[i]
                got = record.size + 4
                if record.data == NULL:
                    record.data = into
                    got = self.input.read_range(into, got, record.offset + HEADER_SIZE)
                    into += record.size + 4
                if <size_t>got < record.size + 4 or not is_intact(record.data, record.size):
                    with gil:
                        torn = <size_t>got < record.size + 4
                        damage.append((i, damage_in(record, self.name, torn, BAD_PAYLOAD_REASON)))
        return block, damage


def fetch(OpenFiles files not None, const int64_t[:, ::1] wanted):
    """Read the frames that the rows of `wanted` give as file, number, position and payload size.

    Return the block, and `(row, Damage)` for each row that must not be used.
    """
    if wanted.shape[1] != 4:
        raise ValueError("expected four numbers for each record")
    cdef Block block = Block.allocate(wanted.shape[0])
    cdef size_t total = 0
    cdef Py_ssize_t i
    for i in range(block.count):
        files.check_range(wanted[i, 0], wanted[i, 2], wanted[i, 3])
        total += wanted[i, 3] + FRAME_OVERHEAD
    cdef uint8_t* into = reserve_payloads(block, total)
    cdef Extent* extents = <Extent*>malloc((block.count + 1) * sizeof(Extent))
    if extents == NULL:
        raise MemoryError
    cdef list damage = []
    try:
        with nogil:
            for i in range(block.count):
                block.records[i] = Record(
                    into + HEADER_SIZE, wanted[i, 3], wanted[i, 0], wanted[i, 1], wanted[i, 2]
                )
                extents[i] = Extent(
                    wanted[i, 0], wanted[i, 2], wanted[i, 3] + FRAME_OVERHEAD, into, 0
                )
                into += extents[i].size
            files.read(extents, block.count)
            for i in range(block.count):
                if not is_good_frame(&extents[i]):
                    with gil:
                        damage.append((i, frame_damage(files, &block.records[i], &extents[i])))
    finally:
        free(extents)
    return block, damage


cdef inline bint has_expected_header(const Extent* frame) noexcept nogil:
    return is_header(frame.into) and load64(frame.into) == frame.size - FRAME_OVERHEAD


cdef inline bint is_good_frame(const Extent* frame) noexcept nogil:
    return (
        frame.got == frame.size
        and has_expected_header(frame)
        and is_intact(frame.into + HEADER_SIZE, frame.size - FRAME_OVERHEAD)
    )


cdef object frame_damage(OpenFiles files, const Record* record, const Extent* frame):
    cdef bint torn = frame.got < frame.size
    reason = BAD_PAYLOAD_REASON
    if not torn and not has_expected_header(frame):
        reason = "the header is damaged, or the file has changed since it was indexed"
    return damage_in(record, files.locations[record.source].name, torn, reason)


cdef object damage_in(const Record* record, str name, bint torn, str reason):
    if torn:
        error = TruncatedFileError("the file shrank while it was read")
    else:
        error = CorruptRecordError(reason)
    error.path, error.record, error.offset = name, record.number, record.offset
    return Damage(error, record.size + FRAME_OVERHEAD)
