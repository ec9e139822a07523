"""Looks up the rows of many files' indexes by the records' numbers, without the GIL."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from recordio.example.wire._bits cimport load64
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._read cimport atomic_add, load_pointer, swap_pointer

import numpy as np


cdef enum:
    PAGE_ROWS = 64
    MOST_WIDTH = 8
    READS_AT_ONCE = 256

cdef uint64_t ODD = 0x9E3779B97F4A7C15, UNSEALED = (<uint64_t>1 << 48) - 1


cdef struct Line:
    # A column of a page. Positions rise steadily and sizes stay near each other, so what each
    # number lies above this line takes few bytes: 2 to 4 for a row, in place of 16.
    int64_t base, slope
    int at, bytes_each


cdef inline uint64_t seal_of(const int64_t* row, int width, uint64_t number) noexcept nogil:
    cdef uint64_t seal = number * ODD
    cdef int column
    for column in range(width):
        seal = (seal ^ (seal >> 32) ^ <uint64_t>row[column]) * ODD
    return seal & ~UNSEALED


def sealed(const int64_t[:, ::1] rows, uint64_t first):
    """The rows of the records from `first` on, as an index file holds them."""
    stored = np.array(rows)
    cdef int64_t[:, ::1] view = stored
    cdef Py_ssize_t width = view.shape[1], i
    with nogil:
        for i in range(view.shape[0]):
            view[i, width - 1] |= seal_of(&view[i, 0], width, first + i)
    return stored.tobytes()


cdef inline bint unseal(int64_t* row, int width, uint64_t number) noexcept nogil:
    cdef uint64_t seal = row[width - 1] & ~UNSEALED
    row[width - 1] &= UNSEALED
    return seal == seal_of(row, width, number)


cdef Line* packed(const int64_t* rows, int count, int width, size_t* size) noexcept nogil:
    cdef Line lines[MOST_WIDTH]
    cdef Line* line
    cdef uint64_t above, bits
    cdef int column, i, at = width * sizeof(Line)
    for column in range(width):
        line, bits = &lines[column], 0
        line.slope = 0
        if column % 2 == 0:
            line.slope = (rows[(count - 1) * width + column] - rows[column]) // max(count - 1, 1)
        line.base = rows[column]
        for i in range(count):
            line.base = min(line.base, rows[i * width + column] - i * line.slope)
        for i in range(count):
            bits |= rows[i * width + column] - i * line.slope - line.base
        line.at, line.bytes_each = at, 0
        while bits:
            bits >>= 8
            line.bytes_each += 1
        at += count * line.bytes_each
    size[0] = at + 8  # Numbers are written and read eight bytes at a time.
    cdef uint8_t* page = <uint8_t*>calloc(size[0], 1)
    for column in range(width if page != NULL else 0):
        line = &lines[column]
        (<Line*>page)[column] = line[0]
        for i in range(count):
            above = rows[i * width + column] - i * line.slope - line.base
            memcpy(page + line.at + i * line.bytes_each, &above, 8)
    return <Line*>page


cdef inline void unpack(const Line* page, int i, int width, int64_t* row) noexcept nogil:
    cdef const Line* line
    cdef uint64_t above
    cdef int column
    for column in range(width):
        line = &page[column]
        above = load64(<const uint8_t*>page + line.at + i * line.bytes_each)
        above &= (<uint64_t>1 << 8 * line.bytes_each) - 1
        row[column] = line.base + i * line.slope + above


cdef class Rows:
    """`starts` has the number of each file's first record, and then the total.

    The rows are either loaded, or read from the index files as they are needed and kept packed.
    """

    cdef const int64_t[::1] starts
    cdef const int64_t[:, ::1] table
    cdef OpenFiles stores
    cdef void** pages
    cdef int64_t page_count, offset, room, patience
    cdef int width

    def __cinit__(self, const int64_t[::1] starts not None, int width):
        if not 0 < width <= MOST_WIDTH:
            raise ValueError(f"a row has from 1 to {MOST_WIDTH} numbers, found {width}")
        self.starts, self.width = starts, width

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.page_count):
            free(self.pages[i])
        free(self.pages)

    def load(self, const int64_t[:, ::1] table not None):
        self.table = table

    def page_from(
        self, OpenFiles stores not None, int64_t offset, int64_t most_bytes, int64_t patience=0
    ):
        """In each store the rows start at `offset`. Pages are kept once `patience` rows have been
        asked for at random, and up to `most_bytes`."""
        self.patience = patience
        cdef int64_t files = self.starts.shape[0] - 1
        cdef int64_t count = self.page_of(files, 0)
        self.pages = <void**>calloc(count + 1, sizeof(void*))
        if self.pages == NULL:
            raise MemoryError
        self.stores, self.offset, self.room, self.page_count = stores, offset, most_bytes, count

    cdef inline int64_t page_of(self, int64_t file, int64_t within) noexcept nogil:
        return self.starts[file] // PAGE_ROWS + file + within // PAGE_ROWS

    cdef inline int64_t file_of(self, int64_t number) noexcept nogil:
        cdef int64_t file = 0, left = self.starts.shape[0] - 1, half
        while left > 1:
            half = left // 2
            file += half if self.starts[file + half] <= number else 0
            left -= half
        return file

    def find(self, const int64_t[::1] numbers not None):
        """Give for each record its file, its number there and its row, and a file whose index is
        damaged, or -1."""
        wanted = np.empty((numbers.shape[0], 2 + self.width), np.int64)
        cdef int64_t[:, ::1] view = wanted
        cdef int64_t* missing[READS_AT_ONCE]
        cdef int64_t* row
        cdef int64_t damaged = -1, total = self.starts[self.starts.shape[0] - 1]
        cdef Py_ssize_t count = numbers.shape[0], misses = 0, i
        cdef void* page
        for i in range(count):
            if not 0 <= numbers[i] < total:
                raise IndexError(f"there is no record number {numbers[i]}")
        cdef bint is_paged = self.stores is not None
        # Rows in file order share their reads anyway.
        cdef bint keeps = count < 2 or numbers[1] != numbers[0] + 1
        keeps = keeps and atomic_add(&self.patience, -count) < 0
        with nogil:
            for i in range(count):
                row = &view[i, 0]
                row[0] = self.file_of(numbers[i])
                row[1] = numbers[i] - self.starts[row[0]]
                if not is_paged:
                    memcpy(row + 2, &self.table[numbers[i], 0], 8 * self.width)
                    continue
                page = load_pointer(&self.pages[self.page_of(row[0], row[1])])
                if page != NULL:
                    unpack(<Line*>page, row[1] % PAGE_ROWS, self.width, row + 2)
                else:
                    missing[misses] = row
                    misses += 1
                if misses == READS_AT_ONCE or (misses and i + 1 == count):
                    damaged, misses = max(damaged, self.read(missing, misses, keeps)), 0
        return wanted, damaged

    cdef int64_t read(self, int64_t** missing, Py_ssize_t count, bint keeps) except -2 nogil:
        cdef Extent extents[READS_AT_ONCE]
        cdef int64_t span = PAGE_ROWS if keeps and atomic_add(&self.room, 0) > 0 else 1
        cdef int64_t row_size = 8 * self.width, damaged = -1, file, first, rows
        cdef uint8_t* memory = <uint8_t*>malloc(count * span * row_size)
        cdef Py_ssize_t i
        if memory == NULL:
            with gil:
                raise MemoryError
        for i in range(count):
            file, first = missing[i][0], missing[i][1] // span * span
            rows = min(span, self.starts[file + 1] - self.starts[file] - first)
            extents[i] = Extent(
                file, self.offset + first * row_size, rows * row_size, memory, 0
            )
            extents[i].into += i * span * row_size
        try:
            self.stores.read(extents, count)
            for i in range(count):
                if not self.take(&extents[i], missing[i], span):
                    damaged = missing[i][0]
        finally:
            free(memory)
        return damaged

    cdef bint take(self, const Extent* extent, int64_t* row, int64_t span) noexcept nogil:
        """Fill in a row from the page around it, and keep that if all of it is sound."""
        cdef int64_t* rows = <int64_t*>extent.into
        cdef int count = extent.size // (8 * self.width), own = row[1] % span, i
        cdef bint keeps = span > 1
        cdef size_t size = 0
        if extent.got < extent.size:
            return False
        for i in range(count):
            if not unseal(rows + i * self.width, self.width, row[1] - own + i):
                if i == own:
                    return False
                keeps = False
        for i in range(count * self.width):  # Packing must not overflow.
            keeps = keeps and <uint64_t>rows[i] <= UNSEALED
        memcpy(row + 2, rows + own * self.width, 8 * self.width)
        cdef Line* page = packed(rows, count, self.width, &size) if keeps else NULL
        if page != NULL and swap_pointer(&self.pages[self.page_of(row[0], row[1])], NULL, page):
            atomic_add(&self.room, -<int64_t>size)
        else:
            free(page)
        return True
