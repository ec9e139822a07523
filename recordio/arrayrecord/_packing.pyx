"""Makes chunks of records, and lays them out between the block headers."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memmove, memset

from recordio.arrayrecord._codecs cimport (
    Deflater,
    highway,
    out_of_memory,
    own_deflater,
    put_varint,
    room_for_section,
    varint_size,
)
from recordio.arrayrecord._layout cimport (
    BLOCK_HEADER,
    HEADER,
    SIMPLE,
    USABLE,
    Header,
    end_of,
    to_boundary,
)
from recordio.example.wire._bits cimport store64
from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport Buffer, release, reserve, resize

import numpy as np


cdef enum:
    LONGEST_VARINT = 10
    RECORD_OVERHEAD = HEADER + 3  # Of a short one that is alone in its chunk.


cdef class Gatherer:
    """Holds single records until they fill `room` and are as many as `missing`."""

    cdef public list loose
    cdef public Py_ssize_t room, missing

    def offer(self, bytes payload not None):
        if self.room < 0 and len(self.loose) >= self.missing:
            return False
        self.room -= len(payload) + RECORD_OVERHEAD
        self.loose.append(payload)
        return True


OVERHEAD = RECORD_OVERHEAD


cdef uint8_t* put_chunk(
    Deflater deflater, const Record* records, size_t count, Buffer* scratch, uint8_t* start
) except NULL nogil:
    cdef Header header = Header(0, 0, 0, count << 8 | SIMPLE, 0)
    cdef size_t i, stored
    for i in range(count):
        header.decoded += records[i].size
    if not reserve(scratch, LONGEST_VARINT * count + (header.decoded if count > 1 else 0)):
        out_of_memory()
    cdef uint8_t* at = scratch.data
    for i in range(count):
        at = put_varint(at, records[i].size)
    # The sizes are compressed further on, since their stored length comes before them.
    cdef uint8_t* data = start + HEADER
    cdef uint8_t* sizes = data + 1 + LONGEST_VARINT
    stored = deflater.put(sizes, scratch.data, at - scratch.data) - sizes
    data[0] = deflater.kind
    put_varint(data + 1, stored)
    memmove(data + 1 + varint_size(stored), sizes, stored)
    cdef const uint8_t* values = records[0].data
    if count > 1:
        values = at = scratch.data
        for i in range(count):
            memcpy(at, records[i].data, records[i].size)
            at += records[i].size
    at = deflater.put(data + 1 + varint_size(stored) + stored, values, header.decoded)
    header.data_size = at - data
    header.data_hash = highway(data, header.data_size)
    header.own_hash = highway(&header.data_size, HEADER - 8)
    memcpy(start, &header, HEADER)
    return at


def pack(Block block not None, Py_ssize_t group_size, uint8_t kind, int level):
    """The records as simple chunks, end to end and with no block headers."""
    if group_size < 1:
        raise ValueError("a group has at least one record")
    cdef Deflater deflater = own_deflater(kind, level)
    cdef Py_ssize_t first = 0, count, groups = block.count // group_size + 1
    packed = np.empty(
        room_for_section(block.nbytes + LONGEST_VARINT * block.count)
        + groups * (HEADER + 1 + LONGEST_VARINT + 2 * room_for_section(0)),
        np.uint8,
    )
    cdef uint8_t[::1] room = packed
    cdef uint8_t* at = &room[0]
    cdef Buffer scratch = Buffer(NULL, 0)
    try:
        with nogil:
            while first < block.count:
                count = min(group_size, block.count - first)
                at = put_chunk(deflater, block.records + first, count, &scratch, at)
                first += count
    finally:
        release(&scratch)
    return packed[:at - &room[0]]


cdef void put_blocked(
    uint8_t* into, const uint8_t* chunk, int64_t size, int64_t offset, int64_t extent
) noexcept nogil:
    cdef int64_t at = 0, part, taken
    while at < extent:
        part = to_boundary(offset + at)
        if not part:
            store64(into + at + 8, at)
            store64(into + at + 16, extent - at)
            store64(into + at, highway(into + at + 8, 16))
            at, part = at + BLOCK_HEADER, USABLE
        part = min(part, extent - at)
        taken = min(part, size)
        memcpy(into + at, chunk, taken)
        memset(into + at + taken, 0, part - taken)
        at, chunk, size = at + part, chunk + taken, size - taken


def lay_out(const uint8_t[::1] packed not None, int64_t offset):
    """The bytes that our own chunks take from `offset` on, and their entries for the footer."""
    cdef Py_ssize_t at = 0, count = 0, i
    cdef int64_t end = offset
    cdef Header header
    while at < packed.shape[0]:
        memcpy(&header, &packed[at], HEADER)
        at, end, count = at + HEADER + header.data_size, end_of(end, &header), count + 1
    table = np.empty((count, 3), np.int64)
    cdef int64_t[:, ::1] entries = table
    cdef bytes laid = PyBytes_FromStringAndSize(NULL, end - offset)
    cdef uint8_t* into = <uint8_t*>PyBytes_AS_STRING(laid)
    at = 0
    for i in range(count):  # It is too quick to be worth waiting for the GIL afterwards.
        memcpy(&header, &packed[at], HEADER)
        end = end_of(offset, &header)
        put_blocked(into, &packed[at], HEADER + header.data_size, offset, end - offset)
        entries[i, 0], entries[i, 1] = offset, header.decoded
        entries[i, 2] = header.type_and_count >> 8
        at, into, offset = at + HEADER + header.data_size, into + (end - offset), end
    return laid, table


def messages(const int64_t[:, ::1] numbers not None):
    """A protobuf for each row, with its numbers as the fields from 1 on."""
    cdef Block block = Block.allocate(numbers.shape[0])
    cdef Py_ssize_t i, field
    if not resize(&block.memory, block.count * numbers.shape[1] * (1 + LONGEST_VARINT)):
        raise MemoryError
    cdef uint8_t* at = block.memory.data
    for i in range(block.count):
        block.records[i] = Record(at, 0, -1, i, -1)
        for field in range(numbers.shape[1]):
            at[0] = (field + 1) << 3
            at = put_varint(at + 1, numbers[i, field])
        block.records[i].size = at - block.records[i].data
    return block
