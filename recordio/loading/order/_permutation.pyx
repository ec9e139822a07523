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
    ABREAST = 32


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

    cdef void network(self, uint64_t* numbers, Py_ssize_t count) noexcept nogil:
        """In place. Each round waits for the last, so several numbers go through it abreast."""
        cdef uint64_t[ABREAST] highs, lows
        cdef Py_ssize_t i
        cdef int key
        for i in range(count):
            highs[i], lows[i] = numbers[i] // self.low_base, numbers[i] % self.low_base
        for key in range(0, ROUNDS, 2):
            for i in range(count):
                highs[i] = mixed(highs[i], lows[i] ^ self.keys[key], self.high_base)
            for i in range(count):
                lows[i] = mixed(lows[i], highs[i] ^ self.keys[key + 1], self.low_base)
        for i in range(count):
            numbers[i] = highs[i] * self.low_base + lows[i]

    def __call__(self, const int64_t[::1] positions):
        """The numbers that stand at `positions` in this order."""
        cdef Py_ssize_t i, count = positions.shape[0]
        numbers = np.empty(count, np.int64)
        cdef int64_t[::1] view = numbers
        for i in range(count):
            if <uint64_t>positions[i] >= self.count:
                raise IndexError(f"position {positions[i]} is out of range for {self.count}")
            view[i] = self.table[positions[i]] if self.count <= TABLE_UP_TO else positions[i]
        if self.count > TABLE_UP_TO:
            for i in range(0, count, ABREAST):
                self.network(<uint64_t*>&view[i], min(count - i, <Py_ssize_t>ABREAST))
            for i in range(count):
                while <uint64_t>view[i] >= self.count:
                    self.network(<uint64_t*>&view[i], 1)
        return numbers


cdef inline uint64_t mixed(uint64_t digit, uint64_t word, uint64_t base) noexcept nogil:
    digit += below(scramble(word), base)
    return digit - (base if digit >= base else 0)
