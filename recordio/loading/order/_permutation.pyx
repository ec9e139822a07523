"""A random order that is computed, not stored."""

from libc.stdint cimport int64_t, uint16_t, uint64_t

from recordio._runtime._random cimport (
    FILE_ORDER,
    RECORD_ORDER,
    below,
    first_state,
    next_word,
    scramble,
)

import math

import numpy as np


cdef enum:
    # A Feistel network over a few values is measurably uneven, so those are shuffled in a table.
    TABLE_UP_TO = 4096
    ROUNDS = 8


cdef class Permutation:
    """One of the orders of `range(count)`, fixed by the seed and the epoch.

    A large order is a Feistel network on the two digits of a position, in bases near the square
    root of `count`. A result past `count` goes through the network again.
    """

    cdef uint64_t count, high_base, low_base
    cdef uint64_t keys[ROUNDS]
    cdef uint16_t table[TABLE_UP_TO]

    def __cinit__(self, int64_t count, uint64_t seed, uint64_t epoch, bint of_parts=False):
        if count < 0:
            raise ValueError(f"count must not be negative, found {count}")
        cdef uint64_t state = first_state(seed, epoch, FILE_ORDER if of_parts else RECORD_ORDER)
        cdef uint64_t i, other
        self.count = count
        if count <= TABLE_UP_TO:
            for i in range(self.count):
                other = below(next_word(&state), i + 1)
                self.table[i] = self.table[other]
                self.table[other] = i
        else:
            self.low_base = math.isqrt(count)
            self.high_base = (self.count + self.low_base - 1) // self.low_base
            for i in range(<uint64_t>ROUNDS):
                self.keys[i] = next_word(&state)

    cdef inline uint64_t network(self, uint64_t position) noexcept nogil:
        cdef uint64_t high = position // self.low_base, low = position % self.low_base
        cdef int i
        for i in range(0, ROUNDS, 2):
            high += below(scramble(low ^ self.keys[i]), self.high_base)
            high -= self.high_base if high >= self.high_base else 0
            low += below(scramble(high ^ self.keys[i + 1]), self.low_base)
            low -= self.low_base if low >= self.low_base else 0
        return high * self.low_base + low

    def __call__(self, const int64_t[::1] positions):
        """The numbers that stand at `positions` in this order."""
        numbers = np.empty(positions.shape[0], np.int64)
        cdef int64_t[::1] view = numbers
        cdef Py_ssize_t i
        cdef uint64_t number
        for i in range(positions.shape[0]):
            number = positions[i]
            if number >= self.count:
                raise IndexError(f"position {positions[i]} is out of range for {self.count}")
            if self.count <= TABLE_UP_TO:
                number = self.table[number]
            else:
                number = self.network(number)
                while number >= self.count:
                    number = self.network(number)
            view[i] = number
        return numbers
