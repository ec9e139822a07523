"""Finds, reads, checks and decodes chunks, many at a time. `_tables.py` describes the tables."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from recordio.arrayrecord._codecs cimport (
    BROTLI,
    SNAPPY,
    UNCOMPRESSED,
    ZSTD,
    Inflater,
    Section,
    allocated,
    highway,
    open_section,
    own_inflater,
)
from recordio.arrayrecord._layout cimport (
    BLOCK,
    BLOCK_HEADER,
    HEADER,
    SIMPLE,
    TRANSPOSED,
    USABLE,
    Chunk,
    Header,
    after,
    end_of,
    to_boundary,
)
from recordio.arrayrecord._transposed cimport untranspose
from recordio.example.wire._bits cimport load64
from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport resize
from recordio.example.wire._pages cimport prefer_huge_pages
from recordio.example.wire._wire cimport (
    OK,
    VARINT,
    Cursor,
    Field,
    read_field,
    read_varint,
    size_of,
    take,
)
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._input cimport Input

import numpy as np


cdef enum Fault:  # `_tables.py` has the words.
    SOUND
    BAD_HEADER
    NOT_AS_LISTED
    BAD_BLOCK_HEADER
    BAD_DATA
    TOO_LARGE
    BAD_COMPRESSION
    MALFORMED
    LONG_RECORD

cdef enum:
    COLUMNS = 7
    MOST_IN_RUN = 1 << 13
    RECORD_COST = 40
    # Whatever the limit on records, those of the footer and the postscript must be read.
    LEAST_LIMIT = 1024
    # A chunk may always be this many times as large as it is stored.
    FREE_RATIO = 16


cdef const Chunk* chunks_in(const int64_t[:, ::1] table) except NULL:
    if table.shape[1] != COLUMNS or not table.shape[0]:
        raise ValueError("expected a table of chunks")
    return <const Chunk*>&table[0, 0]


cdef inline bint copy_header(Cursor bytes, int64_t offset, Header* header) noexcept nogil:
    """`bytes` starts at `offset` in the file. False if it is too short."""
    cdef size_t before = to_boundary(offset)
    if size_of(bytes) < <size_t>(HEADER if before >= HEADER else HEADER + BLOCK_HEADER):
        return False
    memcpy(header, bytes.at, HEADER)
    if before < HEADER:
        memcpy(<uint8_t*>header + before, bytes.at + before + BLOCK_HEADER, HEADER - before)
    return True


cdef inline bint is_sound(const Header* header) noexcept nogil:
    return header.own_hash == highway(&header.data_size, HEADER - 8)


cdef inline bint read_header(Cursor bytes, int64_t offset, Header* header) noexcept nogil:
    return copy_header(bytes, offset, header) and is_sound(header)


cdef Cursor cursor_of(const uint8_t[::1] data) noexcept:
    return Cursor(&data[0], &data[0] + data.shape[0])


def chunk_end(data, int64_t offset):
    """Where the chunk ends that starts `data`, at `offset`. None unless its header is sound."""
    cdef Header header
    return end_of(offset, &header) if read_header(cursor_of(data), offset, &header) else None


def mended_end(data, int64_t offset):
    """The same for a short chunk with a damaged header, if the rest of that header tells."""
    cdef Cursor bytes = cursor_of(data)
    cdef Header header, following
    if not copy_header(bytes, offset, &header):
        return None
    cdef uint64_t stated = min(header.data_size, <uint64_t>BLOCK), size
    cdef int64_t end = after(offset, HEADER + stated)
    bytes.at += min(<size_t>(end - offset), size_of(bytes))
    cdef bint leads_on = stated < BLOCK and read_header(bytes, end, &following)
    for size in range(stated if leads_on else BLOCK):  # The size may be what is damaged.
        header.data_size = size
        if is_sound(&header):
            return end_of(offset, &header)
    return end if leads_on else None


def walk(data, int64_t offset, int64_t file, int64_t room):
    """The table of whole chunks with sound headers, from the start of `data` at `offset`.

    Their records take at most `room` bytes, unless there is only one chunk.
    A footer can only be its last chunk, and a signature or a postscript only its first.
    """
    cdef Cursor rest = cursor_of(data), taken
    table = np.empty((min(len(data) // HEADER + 1, MOST_IN_RUN), COLUMNS), np.int64)
    cdef Chunk* chunks = <Chunk*>chunks_in(table)
    cdef Py_ssize_t found = 0, most = len(table)
    cdef int64_t extent, count, decoded, size = 0
    cdef Header header
    with nogil:
        while found < most and read_header(rest, offset, &header):
            extent, count = end_of(offset, &header) - offset, header.type_and_count >> 8
            if take(&rest, extent, &taken) != OK:
                break
            decoded = min(header.decoded, <uint64_t>1 << 60)
            size += decoded + RECORD_COST * count
            if found and (size > room or not count or not to_boundary(offset)):
                break
            chunks[found] = Chunk(file, 0, offset, extent, decoded, count, 0)
            found += 1
            offset += extent
    return table[:found]


def fill(Input source not None, uint8_t[::1] room not None, Py_ssize_t least):
    """Read until `least` bytes have come or the input ends. Return how many came."""
    cdef Py_ssize_t filled = 0, got = 1
    with nogil:
        while got and filled < min(least, room.shape[0]):
            got = source.read(&room[filled], room.shape[0] - filled)
            filled += got
    return filled


def read(OpenFiles files not None, table):
    """The bytes of the chunks end to end, and the rows of those that the file no longer holds."""
    cdef const Chunk* chunks = chunks_in(table)
    cdef Py_ssize_t count = len(table), i
    cdef size_t total = 0
    for i in range(count):
        files.check_range(chunks[i].file, chunks[i].offset, chunks[i].extent)
        total += chunks[i].extent
    raw = np.empty(total + PADDING, np.uint8)
    cdef uint8_t* into = <uint8_t*>cursor_of(raw).at
    cdef Extent* extents = <Extent*>allocated(count, sizeof(Extent))
    cdef list torn = []
    try:
        with nogil:
            for i in range(count):
                extents[i] = Extent(chunks[i].file, chunks[i].offset, chunks[i].extent, into, 0)
                into += chunks[i].extent
            files.read(extents, count)
        for i in range(count):
            if extents[i].got < extents[i].size:
                memset(extents[i].into, 0, extents[i].size)
                torn.append(i)
    finally:
        free(extents)
    return raw, torn


cdef Fault unblock(uint8_t* raw, int64_t offset, int64_t end) noexcept nogil:
    """Check the block headers in a chunk, and close the gaps that they make."""
    cdef int64_t at = to_boundary(offset), kept = at, size = end - offset, part
    while at < size:
        if (
            size - at < BLOCK_HEADER
            or load64(raw + at) != highway(raw + at + 8, 16)
            or load64(raw + at + 8) != <uint64_t>at
            or load64(raw + at + 16) != <uint64_t>(size - at)
        ):
            return BAD_BLOCK_HEADER
        part = min(size - at - BLOCK_HEADER, <int64_t>USABLE)
        memmove(raw + kept, raw + at + BLOCK_HEADER, part)
        kept += part
        at += BLOCK
    return SOUND


cdef bint hides_records(const uint8_t* raw, const Chunk* chunk, int64_t end) noexcept nogil:
    """Whether records lie between a chunk's `end` and the next one that the footer lists."""
    cdef Header header
    while end - chunk.offset < chunk.extent and read_header(
        Cursor(raw + (end - chunk.offset), raw + chunk.extent), end, &header
    ):
        if header.type_and_count >> 8:
            return True
        end = end_of(end, &header)
    return False


cdef Fault check(
    uint8_t* raw, const Chunk* chunk, uint64_t most, Section* sections, Cursor* transposed
) noexcept nogil:
    """Find a simple chunk's sizes and values, or else a transposed chunk's data."""
    cdef Header header
    cdef uint64_t count = chunk.count, decoded = chunk.decoded, size = 0
    if not read_header(Cursor(raw, raw + chunk.extent), chunk.offset, &header):
        return BAD_HEADER
    cdef int64_t end = end_of(chunk.offset, &header)
    if header.decoded >> 60:
        return TOO_LARGE
    if header.type_and_count >> 8 != count or header.decoded != decoded:
        return NOT_AS_LISTED
    if end - chunk.offset > chunk.extent or hides_records(raw, chunk, end):
        return NOT_AS_LISTED
    if unblock(raw, chunk.offset, end):
        return BAD_BLOCK_HEADER
    cdef Cursor sizes, data = Cursor(raw + HEADER, raw + HEADER + header.data_size)
    if header.data_hash != highway(data.at, header.data_size):
        return BAD_DATA
    if not count:
        return SOUND
    if decoded > LEAST_LIMIT and (
        decoded // count > max(most, <uint64_t>LEAST_LIMIT)
        or decoded > max(most, <uint64_t>1 << 31, FREE_RATIO * header.data_size)
    ):
        return TOO_LARGE
    if not header.data_size or data.at[0] not in (UNCOMPRESSED, ZSTD, BROTLI, SNAPPY):
        return BAD_COMPRESSION
    cdef uint8_t kind = data.at[0], type = header.type_and_count & 0xFF
    if type == TRANSPOSED:
        transposed[0] = data
        return SOUND
    data.at += 1
    if type != SIMPLE or read_varint(&data, &size) != OK or take(&data, size, &sizes) != OK:
        return MALFORMED
    # The size of a single record is known, which saves half of the inflating.
    if count > 1 and not open_section(kind, sizes, 10 * count, &sections[0]):
        return MALFORMED
    if not open_section(kind, data, decoded, &sections[1]) or sections[1].size != decoded:
        return MALFORMED
    return SOUND


cdef Fault split(const Section* sections, Record* records, int64_t count) noexcept nogil:
    cdef Cursor sizes = Cursor(sections[0].plain, NULL), taken
    cdef Cursor values = Cursor(sections[1].plain, sections[1].plain + sections[1].size)
    cdef uint64_t size = sections[1].size
    cdef int64_t i
    if sections[0].is_bad or sections[1].is_bad:
        return BAD_COMPRESSION
    if count > 1:
        sizes.end = sizes.at + sections[0].size
    for i in range(count):
        if (count > 1 and read_varint(&sizes, &size) != OK) or take(&values, size, &taken) != OK:
            return MALFORMED
        records[i].data, records[i].size = taken.at, size
    return MALFORMED if sizes.at != sizes.end or values.at != values.end else SOUND


cdef Fault finish(
    const Chunk* chunk, Fault fault, uint64_t most, Record* records, const uint8_t* nothing
) noexcept nogil:
    """Say where the records came from. Riegeli adds a record's row to its chunk's position."""
    cdef uint64_t longest = 0
    cdef int64_t i
    for i in range(chunk.count):
        if fault:
            records[i].data, records[i].size = nothing, 0
        records[i].source, records[i].offset = chunk.file, chunk.offset + i
        records[i].number = chunk.number - chunk.row + i
        longest = max(longest, records[i].size)
    return LONG_RECORD if longest > most else fault


def decode(uint8_t[::1] raw not None, table, uint64_t most):
    """Check and decode the chunks that lie end to end in `raw`, which is used up.

    `raw` has `PADDING` more bytes, and `most` is the limit on a record. Return all the records, and
    a fault for each chunk. The records of a faulty chunk are empty, unless one is only too long.
    """
    cdef const Chunk* chunks = chunks_in(table)
    cdef Py_ssize_t count = len(table), records = 0, left = raw.shape[0] - PADDING, i, j
    for i in range(count):
        if not (0 <= chunks[i].count <= chunks[i].extent <= left and chunks[i].offset >= 0):
            raise ValueError("the chunks do not fit their bytes")
        records, left = records + chunks[i].count, left - chunks[i].extent
    cdef bytearray found = bytearray(count)
    cdef uint8_t* faults = found
    cdef Block block = Block.allocate(records)
    cdef Inflater inflater = own_inflater()
    cdef Section* sections = <Section*>allocated(count, 2 * sizeof(Section) + sizeof(Cursor))
    cdef Cursor* transposed = <Cursor*>(sections + 2 * count)
    cdef bint[256] has_kind
    cdef uint8_t* at = &raw[0]
    cdef Record* first = block.records
    cdef size_t total = 0
    cdef Cursor room
    memset(has_kind, 0, sizeof(has_kind))
    try:
        with nogil:
            for i in range(count):
                faults[i] = check(at, &chunks[i], most, &sections[2 * i], &transposed[i])
                at += chunks[i].extent
                if faults[i]:
                    memset(&sections[2 * i], 0, 2 * sizeof(Section))
                elif transposed[i].at != NULL:
                    has_kind[transposed[i].at[0]] = True
                    total += chunks[i].decoded
                else:
                    has_kind[sections[2 * i + 1].kind] = True
            for j in range(2 * count):
                total += sections[j].size if sections[j].kind else 0
        for j in range(1, 256):
            if has_kind[j]:
                inflater.expect(j)
        at = make_room(block, total)
        block.owner = raw.base if has_kind[UNCOMPRESSED] else None
        with nogil:
            for j in range(2 * count):
                if sections[j].kind:
                    sections[j].plain = at
                    at += sections[j].size
            inflater.inflate(sections, 2 * count)
            for i in range(count):
                if transposed[i].at != NULL:
                    room = Cursor(at, at + chunks[i].decoded)
                    at += chunks[i].decoded
                    if not untranspose(inflater, transposed[i], room, first, chunks[i].count):
                        faults[i] = MALFORMED
                elif chunks[i].count and not faults[i]:
                    faults[i] = split(&sections[2 * i], first, chunks[i].count)
                faults[i] = finish(&chunks[i], <Fault>faults[i], most, first, block.memory.data)
                first += chunks[i].count
    finally:
        free(sections)
    return block, np.frombuffer(found, np.uint8)


cdef uint8_t* make_room(Block block, size_t size) except NULL:
    if not resize(&block.memory, size + PADDING):
        raise MemoryError
    prefer_huge_pages(block.memory.data, size + PADDING)
    memset(block.memory.data + size, 0, PADDING)
    block.padding = PADDING
    return block.memory.data


def renumber(Block block not None, int64_t first):
    """Count the records of a block that nobody else has yet."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(block.count):
            block.records[i].number = first + i


def numbers_in(Block block not None):
    """The varints 1 to 3 of each protobuf, or -1 for each that it lacks. None if one is none."""
    table = np.full((block.count, 3), -1, np.int64)
    cdef int64_t[:, ::1] numbers = table
    cdef uint64_t value = 0
    cdef bint is_valid = True
    cdef Cursor rest
    cdef Field field
    cdef Py_ssize_t i
    with nogil:
        for i in range(block.count):
            rest = Cursor(block.records[i].data, block.records[i].data + block.records[i].size)
            while is_valid and rest.at < rest.end:
                if rest.at[0] in (1 << 3, 2 << 3, 3 << 3):
                    field.tag = rest.at[0] | VARINT
                    rest.at += 1
                    is_valid = read_varint(&rest, &value) == OK and not value >> 63
                    numbers[i, (field.tag >> 3) - 1] = value
                else:
                    is_valid = read_field(&rest, &field) == OK
    return table if is_valid else None
