"""The arithmetic of splitting and packing. Users rely on its results never changing."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from recordio._runtime._random cimport (
    PACK_ORDER,
    SPLIT_CHOICE,
    absorb,
    first_state,
    next_word,
)

import numpy as np


cdef extern from *:
    ctypedef unsigned long long wide "unsigned __int128"


cdef enum:
    RUN = 32
    DRAWS_FROM_A_WORD = 8


cdef inline uint64_t divided(wide number, uint64_t divisor) noexcept nogil:
    return <uint64_t>(number // divisor) if number >> 64 else <uint64_t>number // divisor


cdef inline uint64_t nth_bit(uint64_t bits, uint64_t n) noexcept nogil:
    """Among the low 32 bits. It has no branch, since any would be taken at random."""
    cdef uint64_t counts[5]
    counts[0] = bits
    counts[1] = (bits & 0x55555555) + (bits >> 1 & 0x55555555)
    counts[2] = (counts[1] & 0x33333333) + (counts[1] >> 2 & 0x33333333)
    counts[3] = counts[2] + (counts[2] >> 4) & 0x0F0F0F0F
    counts[4] = counts[3] + (counts[3] >> 8) & 0x00FF00FF
    cdef uint64_t at = 0, lower, is_above
    cdef int level
    for level in range(4, -1, -1):
        lower = counts[level] >> at & (1ULL << (1 << level)) - 1
        is_above = n >= lower
        n -= lower * is_above
        at += is_above << level
    return at


cdef class Sample:
    """`taken` of `count` rows, or with `rest` the others, in order.

    Each run of 32 rows gives its share of them, chosen at random. The shares are rounded from a
    random phase, so that every row has the same chance.
    """

    cdef uint64_t count, size, phase, key
    cdef bint rest

    def __cinit__(self, uint64_t count, uint64_t taken, uint64_t seed, bint rest):
        if taken > count:
            raise ValueError(f"{taken} rows cannot be taken from {count}")
        cdef uint64_t state = absorb(first_state(seed, count, SPLIT_CHOICE), taken)
        self.count, self.size, self.rest = count, count - taken if rest else taken, rest
        self.phase = next_word(&state) % count if count else 0
        if rest:
            self.phase = count - 1 - self.phase
        self.key = next_word(&state)

    cdef inline uint64_t before(self, uint64_t row) noexcept nogil:
        return divided(<wide>row * self.size + self.phase, self.count)

    cdef inline uint64_t members(self, uint64_t first, uint64_t rows, uint64_t ours) noexcept nogil:
        """A bit for each of a run's rows, by Floyd's algorithm for whichever side has fewer."""
        cdef uint64_t state = absorb(self.key, first), bits = 0, word = 0, draw, last, i
        cdef bint draws_ours = 2 * ours < rows or (2 * ours == rows and not self.rest)
        cdef uint64_t draws = ours if draws_ours else rows - ours
        cdef wide product
        for i in range(draws):
            if i % DRAWS_FROM_A_WORD == 0:
                word = next_word(&state)
            last = rows - draws + i
            product = <wide>word * (last + 1)
            draw, word = <uint64_t>(product >> 64), <uint64_t>product
            bits |= (bits >> draw & 1) << last | 1ULL << draw
        return bits if draws_ours else ~bits

    def __call__(self, const int64_t[:] positions):
        """The rows that stand at `positions` among the chosen."""
        numbers = np.empty(positions.shape[0], np.int64)
        cdef int64_t[::1] view = numbers
        cdef uint64_t position, first = 0, rows, low = 0, high = 0, run = 0
        cdef Py_ssize_t i
        for i in range(positions.shape[0]):
            position = positions[i]
            if position >= self.size:
                raise IndexError(f"position {positions[i]} is out of range for {self.size}")
            if not low <= position < high:
                first = divided(<wide>(position + 1) * self.count - self.phase - 1, self.size)
                first -= first % RUN
                rows = min(<uint64_t>RUN, self.count - first)
                low, high = self.before(first), self.before(first + rows)
                run = self.members(first, rows, high - low)
            view[i] = first + nth_bit(run, position - low)
        return numbers


def shuffle(int64_t[::1] numbers, uint64_t seed):
    """Fisher-Yates, in place."""
    cdef uint64_t state = first_state(seed, 0, PACK_ORDER)
    cdef Py_ssize_t i, other
    with nogil:
        for i in range(1, numbers.shape[0]):
            other = <Py_ssize_t>(<wide>next_word(&state) * <uint64_t>(i + 1) >> 64)
            numbers[i], numbers[other] = numbers[other], numbers[i]


def first_fit(const int64_t[:, ::1] sizes, const int64_t[::1] room):
    """For each document in turn, the first row with room for its size under every key."""
    cdef Py_ssize_t count = sizes.shape[0], keys = room.shape[0], i, key, row = 0, rows = 0
    if sizes.shape[1] != keys:
        raise ValueError(f"expected {keys} sizes for each document, found {sizes.shape[1]}")
    result = np.empty(count, np.int64)
    cdef int64_t[::1] chosen = result
    cdef int64_t[:, ::1] used = np.zeros((count, keys), np.int64)
    with nogil:
        for i in range(count):
            for key in range(keys):  # Rows that were too full for the same sizes still are.
                if i and sizes[i, key] < sizes[i - 1, key]:
                    row = 0
            key = 0
            while row < rows and key < keys:
                if used[row, key] + sizes[i, key] > room[key]:
                    row, key = row + 1, 0
                else:
                    key += 1
            rows = max(rows, row + 1)
            chosen[i] = row
            for key in range(keys):
                used[row, key] += sizes[i, key]
    return result


def row_spans(const int64_t[::1] bounds, const int64_t[:] rows, int64_t length):
    """The documents that rows of a joined stream touch, and each row's splits of them.

    `bounds` has where each document starts, and then the end. With a `length` of 0, it has each
    row's first document instead.
    """
    cdef Py_ssize_t i, count = rows.shape[0], last = bounds.shape[0] - 1
    cdef int64_t row, end, at, limit = (bounds[last] + length - 1) // length if length else last
    splits = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] ends = splits, firsts = np.empty(count, np.int64)
    for i in range(count):
        row = rows[i]
        if not 0 <= row < limit:
            raise IndexError(f"row {row} is out of range for {limit} rows")
        if length:
            end = firsts[i] = holder(&bounds[0], last, row * length)
            while end < last and bounds[end] < (row + 1) * length:
                end += 1
        else:
            firsts[i], end = bounds[row], bounds[row + 1]
        ends[i + 1] = ends[i] + end - firsts[i]
    places = np.empty(ends[count], np.int64)
    cdef int64_t[::1] view = places
    for i in range(count):
        for at in range(ends[i], ends[i + 1]):
            view[at] = firsts[i] + at - ends[i]
    return places, splits


cdef inline int64_t holder(const int64_t* bounds, int64_t count, int64_t place) noexcept nogil:
    cdef int64_t low = 0, half
    while count > 1:
        half = count // 2
        low += half * (bounds[low + half] <= place)
        count -= half
    return low


def fill_rows(
    values, const int64_t[:] starts, const int64_t[:] sizes, const int64_t[:] splits,
    Py_ssize_t length,
):
    """Lay segments of 1-d `values` into rows. Give those, the segment ids and the positions.

    Row `i` has the segments from `splits[i]` to `splits[i + 1]`.
    """
    if values.dtype.hasobject:
        raise TypeError("objects cannot be copied as memory")
    cdef Py_ssize_t rows = splits.shape[0] - 1, width = values.itemsize, count = len(values)
    results = [np.empty(rows * length, kind) for kind in (values.dtype, np.int32, np.int32)]
    cdef const uint8_t[::1] source = np.ascontiguousarray(values).view(np.uint8)
    cdef uint8_t[::1] target = results[0].view(np.uint8)
    cdef int32_t[::1] ids = results[1], positions = results[2]
    cdef Py_ssize_t row, segment, at, size
    cdef bint fits = starts.shape[0] == sizes.shape[0]
    with nogil:
        for row in range(rows):
            at = row * length
            fits &= 0 <= splits[row] and splits[row + 1] <= sizes.shape[0]
            for segment in range(splits[row], splits[row + 1] if fits else 0):
                size = sizes[segment]
                fits &= 0 <= size <= (row + 1) * length - at
                fits &= 0 <= starts[segment] <= count - size
                if fits and size:
                    copy(&target[at * width], &source[starts[segment] * width], size * width)
                    number(&ids[at], &positions[at], size, segment - splits[row] + 1)
                    at += size
            size = (row + 1) * length - at
            if size:
                memset(&target[at * width], 0, size * width)
                memset(&ids[at], 0, size * sizeof(int32_t))
                memset(&positions[at], 0, size * sizeof(int32_t))
    if not fits:
        raise ValueError("the segments do not fit their values or their rows")
    return [result.reshape(rows, length) for result in results]


cdef inline void copy(uint8_t* target, const uint8_t* source, size_t size) noexcept nogil:
    """For a few kilobytes into cold memory, this is quicker than glibc's memcpy."""
    cdef size_t line
    for line in range(size // 64):
        memcpy(target + 64 * line, source + 64 * line, 64)
    memcpy(target + size - size % 64, source + size - size % 64, size % 64)


cdef inline void number(int32_t* ids, int32_t* positions, int32_t size, int32_t id) noexcept nogil:
    cdef int32_t i
    for i in range(size):
        ids[i] = id
        positions[i] = i
