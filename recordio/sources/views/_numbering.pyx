"""The arithmetic of splitting and packing. Users rely on its results never changing."""

from libc.stdint cimport int64_t, uint64_t

from recordio._runtime._random cimport (
    PACK_ORDER,
    SPLIT_CHOICE,
    absorb,
    below,
    first_state,
    next_word,
    wide,
)

import numpy as np


cdef enum:
    RUN = 32
    DRAWS_FROM_A_WORD = 8
    # Fewer rows are found sooner than another thread could take the GIL and give it back.
    WORTH_RELEASING = 256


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
        cdef Py_ssize_t i
        for i in range(positions.shape[0]):
            if <uint64_t>positions[i] >= self.size:
                raise IndexError(f"position {positions[i]} is out of range for {self.size}")
        if positions.shape[0] < WORTH_RELEASING:
            self.find(positions, view)
        else:
            with nogil:
                self.find(positions, view)
        return numbers

    cdef void find(self, const int64_t[:] positions, int64_t[::1] numbers) noexcept nogil:
        cdef uint64_t position, first = 0, rows, low = 0, high = 0, run = 0
        cdef Py_ssize_t i
        for i in range(positions.shape[0]):
            position = positions[i]
            if not low <= position < high:
                first = divided(<wide>(position + 1) * self.count - self.phase - 1, self.size)
                first -= first % RUN
                rows = min(<uint64_t>RUN, self.count - first)
                low, high = self.before(first), self.before(first + rows)
                run = self.members(first, rows, high - low)
            numbers[i] = first + nth_bit(run, position - low)


def shuffle(int64_t[::1] numbers, uint64_t seed):
    """Fisher-Yates, in place."""
    cdef uint64_t state = first_state(seed, 0, PACK_ORDER)
    cdef Py_ssize_t i, other
    with nogil:
        for i in range(1, numbers.shape[0]):
            other = below(next_word(&state), i + 1)
            numbers[i], numbers[other] = numbers[other], numbers[i]


def equal_runs(const int64_t[:] numbers):
    """Where each run of equal numbers starts, and which run each number is in."""
    firsts, runs = np.empty(numbers.shape[0], np.int64), np.empty(numbers.shape[0], np.int64)
    cdef int64_t[::1] starts = firsts, chosen = runs
    cdef Py_ssize_t i, count = 0
    for i in range(numbers.shape[0]):
        starts[count] = i
        count += i == 0 or numbers[i] != numbers[i - 1]
        chosen[i] = count - 1
    return firsts[:count], runs


cdef void find_spans(
    const int64_t[::1] bounds, const int64_t[:] rows, int64_t length,
    int64_t[::1] firsts, int64_t[::1] ends,
) noexcept nogil:
    cdef Py_ssize_t i, count = rows.shape[0], last = bounds.shape[0] - 1
    cdef int64_t end, half, left = last if length else 0
    for i in range(count):
        firsts[i] = 0
    while left > 1:  # The rows bisect in step, so that their cache misses overlap.
        half = left // 2
        for i in range(count):
            firsts[i] += half * (bounds[firsts[i] + half] <= rows[i] * length)
        left -= half
    ends[0] = 0
    for i in range(count):
        if length:
            end = firsts[i]
            while end < last and bounds[end] < (rows[i] + 1) * length:
                end += 1
        else:
            firsts[i], end = bounds[rows[i]], bounds[rows[i] + 1]
        ends[i + 1] = ends[i] + end - firsts[i]


def row_spans(const int64_t[::1] bounds, const int64_t[:] rows, int64_t length):
    """The documents that rows of a joined stream touch, each row's splits of them, and the cuts.

    `bounds` has where each document starts, and then the end. A cut is how many values of the
    document precede the row, lie in it, and there are in all. With a `length` of 0, `bounds` has
    each row's first document instead, and there are no cuts.
    """
    cdef Py_ssize_t i, count = rows.shape[0], last = bounds.shape[0] - 1
    cdef int64_t end, at, limit = (bounds[last] + length - 1) // length if length else last
    splits = np.empty(count + 1, np.int64)
    cdef int64_t[::1] ends = splits, firsts = np.empty(count, np.int64)
    for i in range(count):
        if not 0 <= rows[i] < limit:
            raise IndexError(f"row {rows[i]} is out of range for {limit} rows")
    if count < WORTH_RELEASING:
        find_spans(bounds, rows, length, firsts, ends)
    else:
        with nogil:
            find_spans(bounds, rows, length, firsts, ends)
    places = np.empty(ends[count], np.int64)
    cuts = np.empty((ends[count], 3), np.int64) if length else None
    cdef int64_t[::1] view = places
    cdef int64_t[:, ::1] table = cuts
    cdef int64_t start, begin
    for i in range(count):
        for at in range(ends[i], ends[i + 1]):
            view[at] = firsts[i] + at - ends[i]
            if length:
                start, end = bounds[view[at]], bounds[view[at] + 1]
                begin = max(start, rows[i] * length)
                table[at, 0], table[at, 2] = begin - start, end - start
                table[at, 1] = min(end, (rows[i] + 1) * length) - begin
    return places, splits, cuts
