"""Finds the stretch of a record that holds a segment's values, and makes an Example of it."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport resize
from recordio.example.wire._lists cimport Kind
from recordio.example.wire._wire cimport DELIMITED, FIELD_1, FIELD_2, Cursor, size_of
from recordio.sources.views._value_lists cimport Cut, find_values, passes
from recordio.storage._files cimport Extent, OpenFiles
from recordio.tfrecord._crc cimport masked_crc

import numpy as np


cdef enum:
    # A field opens with a tag and a length. All of an excerpt's lengths take two bytes if they
    # can, which parses quickest, and otherwise five.
    SHORT_OPENING = 3
    LONG_OPENING = 6
    SHORT_BELOW = 1 << 14
    EXCERPT = -2  # What an excerpt has in place of its file.


cdef struct Key:
    Cursor name
    Kind kind
    int64_t width  # The bytes of a value, or 0 for a varint.
    size_t reached  # Where in the current document the last stretch ended.


@cython.final
cdef class Stretches:
    """It takes a `StoredKey` for each feature. One instance serves one thread.

    A table has two words for each segment and key: the stretch's position, and its size below its
    checksum. The second is 0 for a document that is laid out in any but the usual way.
    """

    cdef tuple names
    cdef bytearray key_memory, extent_memory
    cdef Key* keys
    cdef Extent* extents
    cdef Py_ssize_t count
    cdef int64_t document, reached
    cdef bint is_usual

    def __cinit__(self, keys):
        self.names, self.count, self.document = tuple([key[0] for key in keys]), len(keys), -1
        self.key_memory = bytearray(self.count * sizeof(Key))
        self.keys = <Key*><char*>self.key_memory
        cdef const uint8_t* at
        cdef bytes name
        for i, (name, kind, width, _) in enumerate(keys):
            at = name
            self.keys[i] = Key(Cursor(at, at + len(name)), kind, width, 0)

    def find(
        self, Block records not None, const int64_t[:] documents, const int64_t[:, ::1] cuts
    ):
        """The table for the part `cuts[i]` of each record. Positions are in its payload.

        A document whose segments follow each other, in one call or several, is searched once.
        """
        if not records.count == documents.shape[0] == cuts.shape[0] or cuts.shape[1] != 3:
            raise ValueError("the cuts do not fit the records")
        result = np.zeros((records.count, self.count, 2), np.int64)
        cdef int64_t[:, :, ::1] table = result
        cdef const Record* record
        cdef const Cut* cut
        cdef Py_ssize_t i, k
        with nogil:
            for i in range(records.count):
                record, cut = &records.records[i], <const Cut*>&cuts[i, 0]
                if documents[i] != self.document or cut.skipped != self.reached:
                    self.is_usual = True
                    for k in range(self.count):
                        self.is_usual &= seek(&self.keys[k], record, cut)
                self.document, self.reached = documents[i], cut.skipped + cut.size
                for k in range(self.count if self.is_usual else 0):
                    advance(&self.keys[k], record, cut.size, &table[i, k, 0])
        return result

    def copy(self, Block records not None, const int64_t[:, :, ::1] table):
        """An excerpt of each record, by what `find` gave."""
        cdef Block block = self.with_room(records.count, table)
        cdef const Record* record
        cdef const Extent* extent
        cdef Py_ssize_t i, k
        for i in range(block.count):
            record = &records.records[i]
            for k in range(self.count):
                extent = &self.extents[i * self.count + k]
                if not 0 <= extent.offset <= <int64_t>(record.size - extent.size):
                    raise ValueError("a stretch lies outside its record")
                memcpy(extent.into, record.data + extent.offset, extent.size)
            self.frame(&block.records[i], &table[i, 0, 0])
        return block

    def read(
        self, OpenFiles files not None, const int64_t[:] numbers, const int64_t[:, :, ::1] table
    ):
        """The excerpts from the files with these numbers, and which of them must not be used."""
        cdef Block block = self.with_room(numbers.shape[0], table)
        cdef uint8_t* end = block.memory.data
        cdef Extent* extent
        cdef Py_ssize_t i, k
        cdef size_t size
        for i in range(block.count):
            for k in range(self.count):
                extent = &self.extents[i * self.count + k]
                extent.file = numbers[i]
                files.check_range(extent.file, extent.offset, extent.size)
                # The kernel is far quicker with no gaps in memory, so it fills the framing too.
                size = min(extent.into - end, extent.offset)
                end = extent.into + extent.size
                extent.into, extent.offset = extent.into - size, extent.offset - size
                extent.size += size
        missed = np.zeros(block.count, bool)
        cdef uint8_t[::1] is_missed = missed.view(np.uint8)
        with nogil:
            files.read(self.extents, block.count * self.count)
            for i in range(block.count):
                for k in range(self.count):
                    extent, size = &self.extents[i * self.count + k], <uint32_t>table[i, k, 1]
                    is_missed[i] |= not size or extent.got < extent.size or (
                        sealed(extent.into + extent.size - size, size) != table[i, k, 1]
                    )
                self.frame(&block.records[i], &table[i, 0, 0])
        return block, missed

    cdef Block with_room(self, Py_ssize_t count, const int64_t[:, :, ::1] table):
        """Memory for the excerpts. `extents` then has where each stretch goes."""
        if table.shape[0] != count or table.shape[1] != self.count or table.shape[2] != 2:
            raise ValueError("the table does not fit the segments")
        self.extent_memory = bytearray(count * self.count * sizeof(Extent))
        self.extents = <Extent*><char*>self.extent_memory
        cdef Block block = Block.allocate(count)
        cdef size_t total = 0, size, opening
        cdef Py_ssize_t i, k
        for i in range(count):
            size = 0
            for k in range(self.count):
                size += 2 + size_of(self.keys[k].name) + <uint32_t>table[i, k, 1]
            opening = opening_in(size + (4 * self.count + 1) * SHORT_OPENING)
            size += (4 * self.count + 1) * opening
            block.records[i], total = Record(NULL, size, EXCERPT, i, -1), total + size
        if not resize(&block.memory, total + PADDING):
            raise MemoryError
        memset(block.memory.data + total, 0, PADDING)
        block.padding = PADDING
        cdef uint8_t* at = block.memory.data
        for i in range(count):
            opening = opening_in(block.records[i].size)
            block.records[i].data, at = at, at + opening
            for k in range(self.count):
                at += 4 * opening + 2 + size_of(self.keys[k].name)
                size = <uint32_t>table[i, k, 1]
                self.extents[i * self.count + k] = Extent(0, table[i, k, 0], size, at, 0)
                at += size
        return block

    cdef void frame(self, Record* record, const int64_t* entries) noexcept nogil:
        """Write all of an Example but its values."""
        cdef size_t size, name_size, opening = opening_in(record.size)
        cdef uint8_t* at = opened(<uint8_t*>record.data, opening, FIELD_1, record.size - opening)
        cdef Py_ssize_t k
        for k in range(self.count):
            size, name_size = <uint32_t>entries[2 * k + 1], size_of(self.keys[k].name)
            at = opened(at, opening, FIELD_1, 3 * opening + 2 + name_size + size)
            at[0], at[1] = FIELD_1, name_size  # `find_values` finds no key of over 127 bytes.
            memcpy(at + 2, self.keys[k].name.at, name_size)
            at = opened(at + 2 + name_size, opening, FIELD_2, 2 * opening + size)
            at = opened(at, opening, self.keys[k].kind << 3 | DELIMITED, opening + size)
            at = opened(at, opening, FIELD_1, size) + size


def whole_records(Block records not None, const int64_t[:] picks):
    """The places of the picks that are not excerpts."""
    places = np.empty(picks.shape[0], np.int64)
    cdef int64_t[::1] found = places
    cdef Py_ssize_t i, count = 0
    for i in range(picks.shape[0]):
        found[count] = i
        count += not (0 <= picks[i] < records.count and records.records[picks[i]].source == EXCERPT)
    return places[:count]


cdef inline size_t opening_in(size_t excerpt_size) noexcept nogil:
    return SHORT_OPENING if excerpt_size < SHORT_BELOW else LONG_OPENING


cdef inline uint8_t* opened(uint8_t* at, size_t opening, uint8_t tag, size_t size) noexcept nogil:
    cdef size_t i
    at[0] = tag
    for i in range(1, opening):
        at[i], size = (size & 0x7F) | (i + 1 < opening) << 7, size >> 7
    return at + opening


cdef inline int64_t sealed(const uint8_t* data, size_t size) noexcept nogil:
    return <int64_t>(<uint64_t>masked_crc(data, size) << 32 | size)


cdef bint seek(Key* key, const Record* record, const Cut* cut) noexcept nogil:
    """Go to a segment's first value, if the document has as many as the cut says."""
    cdef Cursor rest
    if not find_values(Cursor(record.data, record.data + record.size), key.name, key.kind, &rest):
        return False
    if not passes(&rest, key.width, cut.skipped):
        return False
    key.reached = rest.at - record.data
    return passes(&rest, key.width, cut.whole - cut.skipped) and rest.at == rest.end


cdef void advance(Key* key, const Record* record, int64_t count, int64_t* entry) noexcept nogil:
    cdef const uint8_t* start = record.data + min(key.reached, record.size)
    cdef Cursor rest = Cursor(start, record.data + record.size)
    passes(&rest, key.width, count)
    entry[0], entry[1] = key.reached, sealed(start, rest.at - start)
    key.reached = rest.at - record.data
