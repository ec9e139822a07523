"""Builds the hash table of a schema's keys."""

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset


cdef enum:
    SLOTS_PER_KEY = 8
    # Keys that nobody asked for are dismissed soonest at an empty slot.
    LEAST_SLOT_BITS = 8
    ATTEMPTS = 64


cdef uint64_t odd_factor(uint64_t seed) noexcept:
    cdef uint64_t mixed = (seed + 1) * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93ULL
    return (mixed ^ mixed >> 32) | 1


cdef void choose_factors(Slots* slots, uint64_t attempt) noexcept:
    slots.first_factor = odd_factor(2 * attempt)
    # Short keys have the same first and last word, so the sum of the factors must be odd too.
    slots.last_factor = odd_factor(2 * attempt + 1) - 1


cdef class KeyTable:
    """Maps distinct keys to numbers. It never changes, so threads may share it."""

    def __cinit__(self, dict indexes not None):
        cdef size_t count = len(indexes), bits = LEAST_SLOT_BITS, i
        while <size_t>1 << bits < SLOTS_PER_KEY * count:
            bits += 1
        cdef size_t slot_count = (<size_t>1 << bits) + count + 1
        self.texts = [key.encode() for key in indexes]
        self.keys = <Key*>calloc(count + 1, sizeof(Key))
        self.slots.keys = <const Key**>calloc(slot_count, sizeof(Key*))
        self.slots.shift = 64 - bits
        if self.keys == NULL or self.slots.keys == NULL:
            raise MemoryError

        cdef bytes text
        cdef Digest digest
        for i, (text, index) in enumerate(zip(self.texts, indexes.values())):
            digest = digest_of_exact(text, len(text))
            self.keys[i] = Key(digest.first, digest.last, len(text), index, <const uint8_t*>text)

        # A collision costs a mispredicted branch in every record, so look for factors with none.
        cdef size_t attempt, probes, best = 0, fewest = <size_t>-1
        for attempt in range(<size_t>ATTEMPTS):
            choose_factors(&self.slots, attempt)
            probes = self.place(slot_count)
            if probes == 0:
                return
            if probes < fewest:
                best, fewest = attempt, probes
        choose_factors(&self.slots, best)
        self.place(slot_count)

    def __dealloc__(self):
        free(self.keys)
        free(self.slots.keys)

    cdef size_t place(self, size_t slot_count) noexcept:
        """Fill the slots afresh, and count the steps by which keys miss their own."""
        cdef size_t probes = 0, slot
        cdef const Key* key = self.keys
        memset(self.slots.keys, 0, slot_count * sizeof(Key*))
        while key.text != NULL:
            slot = home_of(&self.slots, Digest(key.first, key.last), key.text, key.size)
            while self.slots.keys[slot] != NULL:
                slot += 1
                probes += 1
            self.slots.keys[slot] = key
            key += 1
        return probes
