"""Reads and checks frames whose places are already known."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc

from recordio.containers.framing._reading cimport Deferred, Frames, frames_at
from recordio.example.wire._bits cimport load64
from recordio.example.wire._block cimport Block, Record
from recordio.storage._files cimport Extent, OpenFiles
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport is_header, is_intact

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage
from recordio.tfrecord._scanner import BAD_PAYLOAD_REASON


cdef size_t with_checksum(size_t size) noexcept nogil:
    return size + FRAME_OVERHEAD - HEADER_SIZE


cdef size_t with_frame(size_t size) noexcept nogil:
    return size + FRAME_OVERHEAD


cdef class Unchecked(Deferred):
    """Records from a lazy `Scanner`, which has checked only their headers."""

    def load(self):
        """Return the block, and `(row, Damage)` for each row that must not be used."""
        cdef Block block = self.with_room(with_checksum)
        cdef uint8_t* into = block.memory.data
        cdef Record* record
        cdef size_t size
        cdef Py_ssize_t i
        cdef bint torn
        cdef list damage = []
        with nogil:
            for i in range(block.count):
                record, torn = &block.records[i], False
                if record.data == NULL:
                    record.data, size = into, with_checksum(record.size)
                    torn = <size_t>self.input.read_range(
                        into, size, record.offset + HEADER_SIZE
                    ) < size
                    into += size
                if torn or not is_intact(record.data, record.size):
                    with gil:
                        damage.append((i, damage_in(record, self.name, torn, BAD_PAYLOAD_REASON)))
        return block, damage


def fetch(OpenFiles files not None, const int64_t[:, ::1] wanted):
    """Read the frames that the rows of `wanted` give as file, number, position and payload size.

    Return the block, and `(row, Damage)` for each row that must not be used.
    """
    cdef Frames frames = frames_at(files, wanted, with_frame)
    cdef Block block = frames.block
    cdef Py_ssize_t i, sound = 0
    cdef list damage = []
    with nogil:
        if files.read_unchecked(frames.extents, block.count):
            sound = read_bad_again(files, frames.extents, block.count)
        for i in range(block.count):
            block.records[i].data = frames.extents[i].into + HEADER_SIZE
            if i >= sound and not is_good_frame(&frames.extents[i]):
                with gil:
                    damage.append((i, frame_damage(files, &block.records[i], &frames.extents[i])))
    return block, damage


cdef Py_ssize_t read_bad_again(OpenFiles files, Extent* frames, Py_ssize_t count) except -1 nogil:
    """The cache may lack them. Return how many good frames precede the first."""
    cdef Py_ssize_t sound = 0, bad = 0, i
    while sound < count and is_good_frame(&frames[sound]):
        sound += 1
    if sound == count:
        return sound
    cdef Extent* again = <Extent*>malloc(count * (sizeof(Extent) + sizeof(Py_ssize_t)))
    if again == NULL:
        with gil:
            raise MemoryError
    cdef Py_ssize_t* rows = <Py_ssize_t*>(again + count)
    try:
        for i in range(sound, count):
            if not is_good_frame(&frames[i]):
                again[bad], rows[bad] = frames[i], i
                bad += 1
        files.read(again, bad)
        for i in range(bad):
            frames[rows[i]].got = again[i].got
    finally:
        free(again)
    return sound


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
