"""Reads and checks records whose places are already known."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from recordio._framing._payloads cimport reserve_payloads
from recordio.example._block cimport Block, Record
from recordio.mxnet._frame cimport (
    HEADER_SIZE,
    OVERRUN,
    WHOLE,
    WRONG_END,
    Verdict,
    Walk,
    describe,
    join_parts,
    padded,
    walk_parts,
)
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._input cimport FileInput

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage


cdef class Unread:
    """Records from a lazy `Scanner`: only `load` gives the long payloads."""

    cdef Block block
    cdef FileInput input

    def __cinit__(self, Block block not None, FileInput input):
        self.block = block
        for i in range(block.count):  # A batch over many small files must not hold them all open.
            if block.records[i].data == NULL:
                self.input = input
                break

    def __len__(self):
        return self.block.count

    @property
    def nbytes(self):
        return self.block.nbytes

    def cut(self, start, stop):
        return Unread(self.block.cut(start, stop), self.input)

    def load(self):
        """Return the block, and `(row, Damage)` for each row that must not be used."""
        cdef size_t size, got, total = 0
        cdef Py_ssize_t i
        for i in range(self.block.count):
            if self.block.records[i].data == NULL:
                total += span_of(self.block.records[i].size) + 4
        if total == 0:
            return self.block, ()
        cdef Block block = Block.allocate(self.block.count)
        cdef uint8_t* into = reserve_payloads(block, total)
        cdef Record* record
        cdef list damage = []
        block.owner = self.block
        memcpy(block.records, self.block.records, block.count * sizeof(Record))
        with nogil:
            for i in range(block.count):
                record = &block.records[i]
                if record.data == NULL:
                    size = span_of(record.size) + 4  # With the next record's magic.
                    got = self.input.read_range(into, size, record.offset)
                    if not accept(record, into, got):
                        with gil:
                            damage.append((i, damage_in(record, into, got, self.input.name)))
                    into += size
        return block, damage


def fetch(OpenFiles files not None, const int64_t[:, ::1] wanted):
    """Read the records that the rows of `wanted` give as file, number, position and size.

    The size counts the bytes after the first header, with or without the padding. Return the
    block, and `(row, Damage)` for each row that must not be used.
    """
    if wanted.shape[1] != 4:
        raise ValueError("expected four numbers for each record")
    cdef Block block = Block.allocate(wanted.shape[0])
    cdef size_t total = 0
    cdef Py_ssize_t i
    for i in range(block.count):
        files.check_range(wanted[i, 0], wanted[i, 2], wanted[i, 3])
        total += span_of(wanted[i, 3])
    cdef uint8_t* into = reserve_payloads(block, total)
    cdef Extent* extents = <Extent*>malloc((block.count + 1) * sizeof(Extent))
    if extents == NULL:
        raise MemoryError
    cdef Record* record
    cdef object name
    cdef list damage = []
    try:
        with nogil:
            for i in range(block.count):
                block.records[i] = Record(
                    NULL, wanted[i, 3], wanted[i, 0], wanted[i, 1], wanted[i, 2]
                )
                extents[i] = Extent(wanted[i, 0], wanted[i, 2], span_of(wanted[i, 3]), into, 0)
                into += extents[i].size
            files.read(extents, block.count)
            for i in range(block.count):
                record, into = &block.records[i], extents[i].into
                if not accept(record, into, extents[i].got):
                    with gil:
                        name = files.locations[record.source].name
                        damage.append((i, damage_in(record, into, extents[i].got, name)))
    finally:
        free(extents)
    return block, damage


cdef inline size_t span_of(size_t size) noexcept nogil:
    return HEADER_SIZE + padded(size)


cdef bint accept(Record* record, uint8_t* data, size_t got) noexcept nogil:
    """Point the record at its payload, and say whether `data` is what its size promised."""
    cdef Walk walk = Walk(0, 0, 0, 0)
    record.data = data + HEADER_SIZE
    if walk_parts(&walk, data, got, True, False) != WHOLE:
        return False
    if walk.size != record.size:
        if walk.span != HEADER_SIZE + record.size or walk.span == span_of(walk.size):
            return False
        join_parts(data + HEADER_SIZE, data, walk.span)
        record.size = walk.size
    return True


cdef object damage_in(const Record* record, const uint8_t* data, size_t got, name):
    cdef Walk walk = Walk(0, 0, 0, 0)
    cdef Verdict verdict = walk_parts(&walk, data, got, True, False)
    cdef object error
    cdef tuple place = (name, record.number, record.offset)
    if got < span_of(record.size):
        error = TruncatedFileError("the file shrank while it was read", *place)
    elif verdict == OVERRUN or verdict == WRONG_END:
        error = describe(verdict, &walk, got, name, record.number, record.offset)
    else:
        error = CorruptRecordError(
            "the header is damaged, or the file has changed since it was indexed", *place
        )
    return Damage(error, span_of(record.size))
