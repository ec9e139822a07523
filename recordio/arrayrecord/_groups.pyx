"""Takes records out of groups that are kept inflated, in memory or in a file."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.errno cimport EIO, errno
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from recordio.arrayrecord._chunks cimport chunks_in, make_room
from recordio.arrayrecord._codecs cimport allocated
from recordio.arrayrecord._layout cimport Chunk
from recordio.example.wire._bits cimport leading_zeros, prefetch, store64
from recordio.example.wire._block cimport Block, Record
from recordio.storage._input cimport raise_os_error
from recordio.storage._read cimport read_at

import numpy as np


cdef enum:
    AHEAD = 12  # Records whose memory is asked for before it is needed.

cdef uint64_t ODD = 0x9E3779B97F4A7C15


def grouped(wanted):
    """The first wanted row of each chunk, and for each row which of those has its chunk."""
    cdef const Chunk* rows = chunks_in(wanted)
    cdef Py_ssize_t count = len(wanted), found = 0, i
    cdef int shift = leading_zeros(2 * count)
    cdef uint64_t mask = ~<uint64_t>0 >> shift, at
    firsts, which = np.empty(count, np.int64), np.empty(count, np.int64)
    cdef int64_t[::1] first_of = firsts, group_of = which
    cdef int64_t* slots = <int64_t*>allocated(mask + 1, 8)  # Each has a group's number, plus 1.
    cdef const Chunk* other
    with nogil:
        for i in range(count):
            at = (<uint64_t>rows[i].file * ODD + <uint64_t>rows[i].offset) * ODD >> shift
            while slots[at]:
                other = &rows[first_of[slots[at] - 1]]
                if other.offset == rows[i].offset and other.file == rows[i].file:
                    break
                at = (at + 1) & mask
            else:
                first_of[found] = i
                found += 1
                slots[at] = found
            group_of[i] = slots[at] - 1
    free(slots)
    return firsts[:found], which


def flattened(Block group not None):
    """A chunk's records as `gather` takes them: where each starts, their end, and their bytes."""
    cdef size_t at = 8 * (group.count + 1)
    cdef bytes flat = PyBytes_FromStringAndSize(NULL, at + group.nbytes)
    cdef char* start = PyBytes_AS_STRING(flat)
    cdef Py_ssize_t i
    with nogil:
        for i in range(group.count):
            store64(start + 8 * i, at)
            memcpy(start + at, group.records[i].data, group.records[i].size)
            at += group.records[i].size
        store64(start + 8 * group.count, at)
    return flat


cdef struct Flat:
    const uint8_t* data  # NULL if it is in the file.
    int64_t position


cdef inline bint copy_from(
    const Flat* flat, int file, uint8_t* into, size_t size, int64_t at
) noexcept nogil:
    if flat.data == NULL:
        return read_at(file, into, size, flat.position + at) == <Py_ssize_t>size
    memcpy(into, flat.data + at, size)
    return True


def gather(list groups not None, const int64_t[::1] which not None, wanted, int file):
    """Copy each wanted record from its group, which is `flattened` or a position in `file`.

    The caller has checked that each group has the record's row.
    """
    cdef const Chunk* rows = chunks_in(wanted)
    cdef Block block = Block.allocate(len(wanted))
    cdef Flat* flats = <Flat*>allocated(len(groups), sizeof(Flat))
    cdef int64_t[2] ends
    cdef size_t total = 0
    cdef bint is_read = True
    cdef Record* record
    cdef uint8_t* into
    cdef Py_ssize_t i
    try:
        for i, group in enumerate(groups):
            if type(group) is bytes:
                flats[i].data = <const uint8_t*>PyBytes_AS_STRING(group)
            else:
                flats[i].position = group
        with nogil:
            for i in range(block.count):
                if i + AHEAD < block.count and flats[which[i + AHEAD]].data != NULL:
                    prefetch(flats[which[i + AHEAD]].data + 8 * rows[i + AHEAD].row)
                is_read = copy_from(&flats[which[i]], file, <uint8_t*>ends, 16, 8 * rows[i].row)
                if not is_read:
                    break
                block.records[i] = Record(
                    NULL, ends[1] - ends[0], rows[i].file, rows[i].number, ends[0]
                )
                total += ends[1] - ends[0]
        into = make_room(block, total)
        with nogil:
            for i in range(block.count if is_read else 0):
                record = &block.records[i]
                if i + AHEAD < block.count and flats[which[i + AHEAD]].data != NULL:
                    coming = flats[which[i + AHEAD]].data + record[AHEAD].offset
                    prefetch(coming)
                    prefetch(coming + record[AHEAD].size // 2)
                    prefetch(coming + record[AHEAD].size)
                is_read &= copy_from(&flats[which[i]], file, into, record.size, record.offset)
                record.data, record.offset = into, rows[i].offset + rows[i].row
                into += record.size
        if not is_read:
            raise_os_error(errno or EIO, "the temporary file of inflated groups")
    finally:
        free(flats)
    return block
