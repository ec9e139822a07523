"""Finds the records of a row group, and reads rows whose places are known.

In a block, a row is its raw record and then its blob record, each with its length in front.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from recordio.example.wire._bits cimport load64, store64
from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport Buffer, release, resize
from recordio.storage._files cimport Extent, OpenFiles

import numpy as np

from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage


cdef enum:
    PREFIX = 8
    WINDOW = 1 << 17
    # From this size on, a system call for each record costs less than one more copy of it.
    LARGE = 1 << 13


def find_records(OpenFiles files not None, int64_t start, uint32_t size, uint32_t count):
    """Follow the lengths of up to `count` records in `size` bytes of the first of `files`.

    Return where each starts and where the last one ends, counted from `start`. It stops before
    a record that does not lie wholly in the range.
    """
    if size:
        files.check_range(0, start, size)
    count = min(count, size // PREFIX)
    bounds = np.empty(count + 1, np.uint32)
    cdef uint32_t[::1] view = bounds
    cdef Buffer window = Buffer(NULL, 0)
    if not resize(&window, min(size, <uint32_t>WINDOW)):
        raise MemoryError
    cdef Extent held = Extent(0, start, 0, window.data, 0)
    cdef uint32_t found = 0, at = 0, held_at = 0
    cdef uint64_t length = size // max(count, 1U)
    cdef bint is_local = files.slots[0].path != NULL
    view[0] = 0
    try:
        with nogil:
            while found < count and size - at >= PREFIX:
                if <size_t>(at - held_at) + PREFIX > held.got:
                    held_at = at
                    held.offset = start + at
                    held.size = min(size - at, <uint32_t>WINDOW)
                    if length >= LARGE and is_local:
                        held.size = PREFIX
                    files.read(&held, 1)
                    if held.got < PREFIX:
                        break
                length = load64(window.data + (at - held_at))
                if length > size - at - PREFIX:
                    break
                at += <uint32_t>length + PREFIX
                found += 1
                view[found] = at
    finally:
        release(&window)
    return bounds[:found + 1]


def row_table(
    int64_t number,
    int64_t raw_start,
    const uint32_t[::1] raw not None,
    int64_t blob_start,
    const uint32_t[::1] blob not None,
):
    """What `fetch` wants for consecutive rows of file 0, from the bounds of `find_records`."""
    cdef Py_ssize_t row, count = min(raw.shape[0], blob.shape[0]) - 1
    table = np.empty((count, 6), np.int64)
    cdef int64_t[:, ::1] view = table
    for row in range(count):
        view[row, 0], view[row, 1] = 0, number + row
        view[row, 2], view[row, 3] = raw_start + raw[row], raw[row + 1] - raw[row] - PREFIX
        view[row, 4], view[row, 5] = blob_start + blob[row], blob[row + 1] - blob[row] - PREFIX
    return table


cdef struct Part:
    bint wanted
    Extent* extents


def fetch(
    OpenFiles files not None, const int64_t[:, ::1] wanted, bint raw, bint blob, int64_t source=-1
):
    """Read rows, each given as file, number, and the position and size of both its payloads.

    `raw` and `blob` say which records to read; the other is left empty. `source`, if given, labels
    the rows in place of the file. Return the block, and `(row, Damage)` for each bad row.
    """
    if wanted.shape[1] != 6:
        raise ValueError("expected six numbers for each row")
    cdef Block block = Block.allocate(wanted.shape[0])
    cdef Part[2] parts = [Part(raw, NULL), Part(blob, NULL)]
    cdef size_t total = 0, staged = 0, size
    cdef Py_ssize_t i, part, count = block.count
    for i in range(count):
        for part in range(2):
            size = PREFIX
            if parts[part].wanted:
                files.check_range(wanted[i, 0], wanted[i, 2 + 2 * part], wanted[i, 3 + 2 * part])
                size += wanted[i, 3 + 2 * part]
                staged += size if size < LARGE else 0
            total += size
    cdef Buffer scratch = Buffer(NULL, 0)
    cdef size_t table_size = 2 * count * sizeof(Extent)
    if not resize(&block.memory, total + PADDING) or not resize(&scratch, table_size + staged):
        raise MemoryError
    memset(block.memory.data + total, 0, PADDING)
    block.padding = PADDING
    parts[0].extents = <Extent*>scratch.data
    parts[1].extents = parts[0].extents + count
    cdef list damage = []
    try:
        with nogil:
            place(block, wanted, parts, source)
            stage(parts, count, scratch.data + table_size)
            for part in range(2):
                if parts[part].wanted:
                    files.read(parts[part].extents, count)
            for i in range(count):
                if not assemble(&block.records[i], parts, i):
                    with gil:
                        damage.append((i, damage_of(files, &block.records[i], parts, i)))
    finally:
        release(&scratch)
    return block, damage


cdef void place(
    Block block, const int64_t[:, ::1] wanted, Part* parts, int64_t source
) noexcept nogil:
    cdef uint8_t* into = block.memory.data
    cdef Record* record
    cdef Py_ssize_t i, part
    cdef size_t size
    for i in range(block.count):
        record = &block.records[i]
        record.data = into
        record.source = wanted[i, 0] if source < 0 else source
        record.number = wanted[i, 1]
        record.offset = wanted[i, 2] if parts[0].wanted else wanted[i, 4]
        for part in range(2):
            size = PREFIX + (wanted[i, 3 + 2 * part] if parts[part].wanted else 0)
            parts[part].extents[i] = Extent(wanted[i, 0], wanted[i, 2 + 2 * part], size, into, 0)
            into += size
        record.size = into - record.data


cdef void stage(Part* parts, Py_ssize_t count, uint8_t* into) noexcept nogil:
    """Send small records to memory in which neighbours in a page are neighbours again."""
    cdef Py_ssize_t i, part
    for part in range(2):
        for i in range(count if parts[part].wanted else 0):
            if parts[part].extents[i].size < LARGE:
                parts[part].extents[i].into = into
                into += parts[part].extents[i].size


cdef inline bint assemble(const Record* record, const Part* parts, Py_ssize_t row) noexcept nogil:
    cdef uint8_t* into = <uint8_t*>record.data
    cdef const Extent* extent
    cdef Py_ssize_t part
    for part in range(2):
        extent = &parts[part].extents[row]
        if not parts[part].wanted:
            store64(into, 0)
        elif extent.got < extent.size or load64(extent.into) != extent.size - PREFIX:
            memset(<uint8_t*>record.data, 0, record.size)
            return False
        elif extent.into != into:
            memcpy(into, extent.into, extent.size)
        into += extent.size
    return True


cdef object damage_of(OpenFiles files, const Record* record, const Part* parts, Py_ssize_t row):
    cdef Py_ssize_t part
    error = CorruptRecordError(
        "the row's length is damaged, or the file has changed since it was indexed"
    )
    for part in range(2):
        if parts[part].wanted and parts[part].extents[row].got < parts[part].extents[row].size:
            error = TruncatedFileError("the file shrank while it was read")
    error.path = files.locations[parts[0].extents[row].file].name
    error.record, error.offset = record.number, record.offset
    return Damage(error, record.size)
