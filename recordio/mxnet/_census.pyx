"""Counts the records that InsightFace's data sets hold besides their images.

Such a *range* has two whole labels and no content. The greatest is the header `[A, B]`, which has
the id 0 and promises `A - 1` images and `B - A` other ranges, one for each person.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport load32, load64
from recordio.example.wire._block cimport Block, Record


cdef enum:
    RANGE_SIZE = 32
    # The least that a record with an IRHeader takes in a file.
    LEAST_SPAN = 32
    # So many images may come before the range that covers them, once there was any range.
    # The bound lets a look at an ordinary file end early.
    MOST_UNCOVERED = 1024


cdef struct Range:
    int64_t start
    int64_t stop
    bint has_id_0


cdef inline bint read_range(const Record* record, Range* found) noexcept nogil:
    if record.size != RANGE_SIZE or load32(record.data) != 2:
        return False
    cdef float labels[2]
    memcpy(labels, record.data + 24, sizeof(labels))
    if not 1 <= labels[0] <= labels[1] <= 1e12:
        return False
    found[0] = Range(<int64_t>labels[0], <int64_t>labels[1], load64(record.data + 8) == 0)
    return found.start == labels[0] and found.stop == labels[1]


cdef inline int64_t rounding(int64_t label) noexcept nogil:
    """The most by which a float32 of this size differs from the integer that was stored."""
    return label >> 24


def first_range(Block block not None):
    """The row of the first range, or -1."""
    cdef Range found
    cdef Py_ssize_t row
    for row in range(block.count):
        if read_range(&block.records[row], &found):
            return row
    return -1


def without_ranges(Block block not None, int64_t dropped, int64_t kept_from, int64_t kept_to):
    """Leave out the ranges, but for those between two positions, and number the rest anew.

    `dropped` is how many were left out of the file's earlier blocks.
    """
    cdef Block rest = Block.allocate(block.count)
    cdef const Record* record
    cdef Range found
    cdef Py_ssize_t row
    rest.owner, rest.padding, rest.count = block, block.padding, 0
    for row in range(block.count):
        record = &block.records[row]
        if read_range(record, &found) and not kept_from <= record.offset < kept_to:
            dropped += 1
        else:
            rest.records[rest.count] = record[0]
            rest.records[rest.count].number -= dropped
            rest.count += 1
    return rest


cdef class Census:
    """Takes a file's records in order, and tells whether they add up to InsightFace's layout.

    Attributes:
        refuted: Whether they cannot, whatever follows.
    """

    cdef readonly bint refuted
    cdef readonly int64_t images, ranges
    cdef Range top
    cdef int64_t covered, last_stop  # By the other ranges.
    cdef int64_t lost
    cdef bint cut

    def add(self, Block block not None):
        cdef Range found
        cdef Py_ssize_t row
        with nogil:
            for row in range(block.count):
                if self.refuted:
                    break
                if read_range(&block.records[row], &found):
                    self.add_range(found)
                    continue
                self.images += 1
                if self.ranges:
                    self.refuted = self.images > (
                        self.top.stop + rounding(self.top.stop) + MOST_UNCOVERED
                    )

    cdef void add_range(self, Range found) noexcept nogil:
        self.ranges += 1
        if found.stop > self.top.stop or (
            found.stop == self.top.stop and found.start > self.top.start
        ):
            found, self.top = self.top, found
        self.covered += found.stop - found.start
        self.last_stop = max(self.last_stop, found.stop)
        self.refuted = self.ranges > 1 and self.covered >= self.last_stop  # They overlap.

    def lose(self, int64_t size, bint cut):
        """Note damage: some bytes, or the file's end."""
        self.lost += size
        self.cut |= cut

    @property
    def people(self):
        """The most other ranges that the greatest one promises."""
        return self.top.stop - self.top.start + 2 * rounding(self.top.stop)

    def lists_everyone(self):
        """Whether there is a header, and ranges for all its people that reach its last image."""
        return (
            self.has_header()
            and self.missing_people() == 0
            and self.ranges > 1
            and self.last_stop == self.top.start
        )

    def is_face_set(self):
        """The verdict, once the file has ended."""
        if self.refuted or not self.images or not self.ranges:
            return False
        if not self.has_header():  # It may be what was lost.
            covered = self.covered + self.top.stop - self.top.start
            return (self.lost > 0 or self.cut) and covered == self.top.stop - 1 and (
                abs(covered - self.images) <= rounding(self.top.stop)
            )
        cdef int64_t missing = self.top.start - 1 - self.images
        if missing < -rounding(self.top.start):
            return False
        missing = max(missing - rounding(self.top.start), 0) + self.missing_people()
        return self.lists_everyone() or self.cut or missing * LEAST_SPAN <= self.lost

    cdef bint has_header(self):
        return (
            not self.refuted
            and self.top.has_id_0
            and self.top.start > 1
            and self.last_stop <= self.top.start
            and self.ranges - 1 <= self.people
        )

    cdef int64_t missing_people(self):
        return max(self.people - 4 * rounding(self.top.stop) - (self.ranges - 1), 0)
