"""Whose turn each place of a mix is. Later releases keep this order."""

from libc.stdint cimport int64_t, uint64_t

import numpy as np


def deal(const int64_t[::1] places, const uint64_t[:, ::1] cuts):
    """Give `order`, which groups the places by source, their `turns` in that order, and `splits`.

    The sources from `low` to `high` are halved at `middle`. Of the first `n` places that reach
    them, the lower half gets `n * cuts[middle, 0] / cuts[middle, 1]`, rounded. A place's turn is
    the number of earlier places that its source got.
    """
    cdef Py_ssize_t count = places.shape[0], sources = cuts.shape[0], i, low, high, middle
    cdef int64_t[:, ::1] found = np.empty((count, 2), np.int64)
    order, turns = np.empty(count, np.int64), np.empty(count, np.int64)
    splits = np.zeros(sources + 2, np.int64)
    cdef int64_t[::1] order_view = order, turns_view = turns, ends = splits
    cdef uint64_t place, part, whole, rest, before
    for i in range(count):
        place, low, high = places[i], 0, sources
        while high - low > 1:
            middle = (low + high) // 2
            part, whole = cuts[middle, 0], cuts[middle, 1]
            before = 0
            if place >> 32:  # So that the product fits.
                before = place // whole * part
                rest = place % whole * part + whole // 2
            else:
                rest = place * part + whole // 2
            before += rest // whole
            if rest % whole + part >= whole:
                place, high = before, middle
            else:
                place, low = place - before, middle
        found[i, 0], found[i, 1] = low, place
        ends[low + 2] += 1
    for i in range(sources):
        ends[i + 2] += ends[i + 1]
    for i in range(count):
        low = found[i, 0] + 1
        order_view[ends[low]], turns_view[ends[low]] = i, found[i, 1]
        ends[low] += 1
    return order, turns, splits[:sources + 1]
