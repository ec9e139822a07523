"""Fits whole documents into few rows. Users rely on its results never changing."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from recordio._runtime._random cimport PACK_ORDER, below, first_state, next_word

import numpy as np


cdef enum:
    # One side of a trade is the emptiest of so many random rows, which has the most to gain.
    CANDIDATES = 8


@cython.final
cdef class Fitting:
    """Documents in rows. Each in turn goes to the first with room for its size under every key.

    `bulks` weighs each document's sizes in one number, which for a row must stay under 2**31.
    """

    cdef readonly Py_ssize_t rows
    cdef Py_ssize_t count, keys
    cdef const int64_t[::1] room
    cdef int64_t[:, ::1] sizes, used
    cdef int64_t[::1] bulks, loads
    # The documents of each row, as a list. All end with number `count`, which is empty.
    cdef int64_t[::1] firsts, following

    def __cinit__(self, sizes, bulks, room):
        if sizes.shape != bulks.shape + room.shape:
            raise ValueError("expected a bulk for each document, and a size for each key")
        self.count, self.keys = sizes.shape
        self.sizes, self.bulks, self.room = np.vstack([sizes, 0 * room]), np.append(bulks, 0), room
        self.used, self.loads = np.zeros(sizes.shape, np.int64), np.zeros_like(bulks)
        self.firsts, self.following = np.full((2, self.count), self.count, np.int64)
        cdef Py_ssize_t document, key, row = 0
        with nogil:
            for document in range(self.count):
                for key in range(self.keys):  # Rows that were too full for these sizes still are.
                    if document and self.sizes[document, key] < self.sizes[document - 1, key]:
                        row = 0
                while row < self.rows and not self.fits(row, self.count, document):
                    row += 1
                self.rows = max(self.rows, row + 1)
                self.put(document, row)

    def tighten(self, Py_ssize_t enough, int64_t trials):
        """Let random rows trade until there are only `enough`, or the `trials` are used up."""
        cdef int64_t[::1] live = np.arange(self.count, dtype=np.int64)
        cdef uint64_t state = first_state(0, self.count, PACK_ORDER)
        cdef Py_ssize_t left = self.count, at, ours, theirs, _
        with nogil:
            while self.rows > enough and left > 1 and trials > 0:
                at = below(next_word(&state), left)
                theirs = live[at]
                if not self.is_open(theirs):
                    left -= 1
                    live[at] = live[left]
                    continue
                ours = theirs
                for _ in range(CANDIDATES):
                    at = live[below(next_word(&state), left)]
                    if ours == theirs or 0 < self.loads[at] < self.loads[ours]:
                        ours = at
                trials -= CANDIDATES
                if ours != theirs and self.is_open(ours):
                    trials -= self.trade(ours, theirs)

    def chosen(self):
        """Each document's row. Those that were emptied leave gaps in the numbers."""
        result = np.empty(self.count, np.int64)
        cdef int64_t[::1] rows = result
        cdef Py_ssize_t row, document
        for row in range(self.count):
            document = self.firsts[row]
            while document != self.count:
                rows[document], document = row, self.following[document]
        return result

    cdef inline bint is_open(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t key
        for key in range(self.keys):
            if self.used[row, key] < self.room[key]:
                return self.firsts[row] != self.count
        return False

    cdef inline bint fits(self, Py_ssize_t row, Py_ssize_t old, Py_ssize_t new) noexcept nogil:
        cdef Py_ssize_t key
        for key in range(self.keys):
            if self.used[row, key] - self.sizes[old, key] + self.sizes[new, key] > self.room[key]:
                return False
        return True

    cdef inline int64_t trade(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Make the swap or move that most raises the sum of the squared loads. Count the trials.

        So free room gathers in ever fewer rows, until one is empty.
        """
        cdef Py_ssize_t end = self.count, ours = self.firsts[a], theirs, given = end, taken = end
        cdef int64_t lead = self.loads[a] - self.loads[b], best = 0, trials = 0, change, gain
        while True:
            theirs = self.firsts[b]
            while True:
                change, trials = self.bulks[theirs] - self.bulks[ours], trials + 1
                gain = change * (lead + change)
                if gain > best and self.fits(a, ours, theirs) and self.fits(b, theirs, ours):
                    best, given, taken = gain, ours, theirs
                if theirs == end:
                    break
                theirs = self.following[theirs]
            if ours == end:
                break
            ours = self.following[ours]
        self.move(given, a, b)
        self.move(taken, b, a)
        self.rows -= self.firsts[a] == end or self.firsts[b] == end
        return trials

    cdef inline void move(self, Py_ssize_t document, Py_ssize_t old, Py_ssize_t new) noexcept nogil:
        if document == self.count:
            return
        cdef int64_t* link = &self.firsts[old]
        while link[0] != document:
            link = &self.following[link[0]]
        link[0] = self.following[document]
        self.add(document, old, -1)
        self.put(document, new)

    cdef inline void put(self, Py_ssize_t document, Py_ssize_t row) noexcept nogil:
        self.following[document], self.firsts[row] = self.firsts[row], document
        self.add(document, row, 1)

    cdef inline void add(self, Py_ssize_t document, Py_ssize_t row, int64_t sign) noexcept nogil:
        cdef Py_ssize_t key
        self.loads[row] += sign * self.bulks[document]
        for key in range(self.keys):
            self.used[row, key] += sign * self.sizes[document, key]
