"""Lays segments of documents into rows, beside their segment ids and positions."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._lists cimport INT64_LIST, NO_KIND, Kind, Reading, Sink, add_chunk
from recordio.example.wire._references cimport prefetch_to_write
from recordio.example.wire._wire cimport OK, Cursor, size_of
from recordio.sources.views._value_lists cimport Cut, find_values, passes

import numpy as np

cnp.import_array()


cdef enum:
    # Varints are decoded quickest where this many more may be overwritten.
    SLACK = 64
    WRITTEN_SOON = 512


cdef class Documents:
    """What segments are taken from."""

    cdef uint64_t count
    cdef object dtype
    cdef Py_ssize_t width

    cdef int64_t put(
        self, int64_t document, const Cut* cut, uint8_t* target, int64_t room, int64_t spare
    ) noexcept nogil:
        """Write at most `room` values and give their number, or -1. `spare` may be overwritten."""
        return -1

    def rows(
        self, const int64_t[:] picks, const int64_t[:, ::1] cuts, const int64_t[:] splits,
        Py_ssize_t length,
    ):
        """The values, segment ids and positions. Row `i` has the segments from `splits[i]` on.

        Segment `j` is the part `cuts[j]` of document `picks[j]`, or without `cuts` all of it. If
        one does not fit its document or its row, give its number instead.
        """
        if cuts is not None and (cuts.shape[0] != picks.shape[0] or cuts.shape[1] != 3):
            raise ValueError("the cuts do not fit the segments")
        cdef Py_ssize_t rows = splits.shape[0] - 1, width = self.width, row, segment, at, end, size
        for row in range(rows):
            if not 0 <= splits[row] <= splits[row + 1] <= picks.shape[0]:
                raise ValueError("the rows do not fit the segments")
        results = [np.empty((rows, length), kind) for kind in (self.dtype, np.int32, np.int32)]
        cdef uint8_t* target = <uint8_t*>cnp.PyArray_DATA(results[0])
        cdef int32_t* ids = <int32_t*>cnp.PyArray_DATA(results[1])
        cdef int32_t* positions = <int32_t*>cnp.PyArray_DATA(results[2])
        cdef const Cut* cut = NULL
        with nogil:
            for row in range(rows):
                at, end = row * length, (row + 1) * length
                for segment in range(splits[row], splits[row + 1]):
                    if cuts is not None:
                        cut = <const Cut*>&cuts[segment, 0]
                    size = -1
                    if <uint64_t>picks[segment] < self.count and is_sound(cut, end - at):
                        size = self.put(
                            picks[segment], cut, target + at * width, end - at, rows * length - at
                        )
                    if size < 0:
                        with gil:
                            return segment
                    number(ids + at, positions + at, size, segment - splits[row] + 1)
                    at += size
                memset(target + at * width, 0, (end - at) * width)
                memset(ids + at, 0, (end - at) * sizeof(int32_t))
                memset(positions + at, 0, (end - at) * sizeof(int32_t))
        return results


cdef class Decoded(Documents):
    """The rows of a ragged array."""

    cdef const uint8_t[::1] values
    cdef const int64_t[:] bounds

    def __cinit__(self, values, const int64_t[:] bounds):
        if values.dtype.hasobject:
            raise TypeError("objects cannot be copied as memory")
        self.dtype, self.width = values.dtype, values.itemsize
        self.values = np.ascontiguousarray(values).view(np.uint8)
        self.bounds, self.count = bounds, max(bounds.shape[0] - 1, 0)

    cdef int64_t put(
        self, int64_t document, const Cut* cut, uint8_t* target, int64_t room, int64_t spare
    ) noexcept nogil:
        cdef int64_t start = self.bounds[document], size = self.bounds[document + 1] - start
        if start < 0 or size < 0 or (start + size) * self.width > self.values.shape[0]:
            return -1
        if cut != NULL:
            if size != cut.whole:
                return -1
            start, size = start + cut.skipped, cut.size
        if size > room:
            return -1
        if size:
            copy(target, &self.values[start * self.width], size * self.width)
        return size


cdef class Encoded(Documents):
    """The values under a `StoredKey` of Examples that the parser has accepted before.

    Only those of a segment are decoded, and the others are counted. A record that is laid out in
    any but the usual way does not fit. One instance serves one thread.
    """

    cdef Block block
    cdef bytes key
    cdef Cursor name
    cdef Kind kind
    cdef int64_t stored_width
    cdef int64_t[::1] wide  # Holds a segment until it is narrowed.

    def __cinit__(self, Block block not None, key, dtype, Py_ssize_t length):
        self.key, self.kind, self.stored_width = key.name, key.kind, key.width
        if dtype.hasobject or dtype.itemsize not in ((key.width,) if key.width else (4, 8)):
            raise TypeError(f"{dtype} does not suit {key}")
        self.block, self.count = block, block.count
        self.name.at = self.key
        self.name.end = self.name.at + len(self.key)
        self.dtype, self.width = dtype, dtype.itemsize
        self.wide = np.empty(length + SLACK if self.width == 4 else 0, np.int64)

    cdef int64_t put(
        self, int64_t document, const Cut* cut, uint8_t* target, int64_t room, int64_t spare
    ) noexcept nogil:
        cdef const Record* record = &self.block.records[document]
        cdef const uint8_t* end = record.data + record.size
        cdef Cursor packed
        if not find_values(Cursor(record.data, end), self.name, self.kind, &packed):
            return -1
        if cut != NULL and not trim(&packed, self.stored_width, cut):
            return -1
        if self.stored_width:
            if size_of(packed) % self.width or size_of(packed) > <size_t>(room * self.width):
                return -1
            copy(target, packed.at, size_of(packed))
            return size_of(packed) // self.width
        cdef Sink sink = Sink(target, 0, spare, NULL)
        if self.width == 4:
            sink = Sink(<uint8_t*>&self.wide[0], 0, self.wide.shape[0], NULL)
        cdef Reading reading = Reading(INT64_LIST, NO_KIND, &sink, 0, end + self.block.padding)
        if add_chunk(packed, &reading) != OK or sink.count > min(<size_t>room, sink.capacity):
            return -1
        if cut != NULL and <int64_t>sink.count != cut.size:
            return -1
        if self.width == 4 and not narrow(<int32_t*>target, &self.wide[0], sink.count):
            return -1
        return sink.count


cdef inline bint is_sound(const Cut* cut, int64_t room) noexcept nogil:
    return cut == NULL or (0 <= cut.size <= room and 0 <= cut.skipped <= cut.whole - cut.size)


cdef inline bint trim(Cursor* packed, int64_t width, const Cut* cut) noexcept nogil:
    """Leave the values of a segment. False if there are not as many around it as expected."""
    cdef Cursor rest = packed[0]
    cdef int64_t after = cut.whole - cut.skipped - cut.size
    if cut.skipped and not passes(&rest, width, cut.skipped):
        return False
    packed.at = rest.at
    if not (after or width):  # Decoding will count them.
        return True
    if not passes(&rest, width, cut.size):
        return False
    packed.end = rest.at
    return passes(&rest, width, after) and rest.at == rest.end


cdef inline bint narrow(int32_t* target, const int64_t* source, size_t count) noexcept nogil:
    cdef uint64_t beyond = 0
    cdef size_t i
    for i in range(count):
        target[i] = <int32_t>source[i]
        beyond |= <uint64_t>source[i] + (1ULL << 31)
    return beyond >> 32 == 0


cdef inline void copy(uint8_t* target, const uint8_t* source, size_t size) noexcept nogil:
    """For a few kilobytes into cold memory, this is quicker than glibc's memcpy."""
    cdef size_t line
    for line in range(size // 64):
        memcpy(target + 64 * line, source + 64 * line, 64)
    memcpy(target + size - size % 64, source + size - size % 64, size % 64)


cdef inline void number(int32_t* ids, int32_t* positions, int32_t size, int32_t id) noexcept nogil:
    cdef int32_t i, line
    for line in range(size // 16):
        prefetch_to_write(ids + 16 * line + WRITTEN_SOON)
        prefetch_to_write(positions + 16 * line + WRITTEN_SOON)
        for i in range(16):
            ids[16 * line + i] = id
        for i in range(16):
            positions[16 * line + i] = 16 * line + i
    for i in range(size - size % 16, size):
        ids[i], positions[i] = id, i
