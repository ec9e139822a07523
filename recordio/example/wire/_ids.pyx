"""Gives strings their ids, by a vocabulary and by hashing. An integer is its decimal text."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT64_MAX, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset
from posix.stdlib cimport posix_memalign

from recordio.example.wire._bits cimport likely, prefetch, unlikely
from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._wire cimport size_of
from recordio.example.wire._words cimport (
    LEAD, LONGEST_WORD, digest_of, hash_of, is_same, multiply_high, new_secret, word_of,
)

import numpy as np

cnp.import_array()


cdef extern from "recordio/example/wire/_fingerprint.h" nogil:
    uint64_t fingerprint "rio_fingerprint"(const uint8_t* at, size_t size)


cdef enum:
    # This many slots are fetched from memory side by side.
    GROUP = 64
    MAX_DIGITS = 20
    WORTH_RELEASING = 1 << 12


cdef inline int64_t bucket_of(const Ids* ids, Cursor value) noexcept nogil:
    cdef uint64_t rest = fingerprint(value.at, size_of(value))
    rest -= multiply_high(rest, ids.reciprocal) * ids.buckets  # The quotient may be one short.
    return min(rest, rest - ids.buckets)


cdef inline Word key_of(const Ids* ids, Cursor value, bint has_lead) noexcept nogil:
    if likely(size_of(value) <= LONGEST_WORD):
        return word_of(value.end, size_of(value), has_lead)
    return digest_of(value.at, size_of(value), &ids.secret)


cdef inline Known* first_slot(const Ids* ids, const Word* key) noexcept nogil:
    return ids.slots + multiply_high(hash_of(key, &ids.secret), ids.slot_count)


cdef inline Known* find(const Ids* ids, Known* slot, const Word* key, Cursor value) noexcept nogil:
    """The value's slot, or the empty one where it would be."""
    while slot.rank:
        if is_same(&slot.word, key) and (
            likely(size_of(value) <= LONGEST_WORD)
            or memcmp(ids.texts[slot.rank - 1].at, value.at, size_of(value)) == 0
        ):
            break
        slot += 1
        if unlikely(slot == ids.slots + ids.slot_count):
            slot = ids.slots
    return slot


cdef size_t look_up(
    const Ids* ids, const Cursor* values, size_t count, bint have_lead, int64_t* out
) noexcept nogil:
    cdef Word[GROUP] keys
    cdef Known* slots[GROUP]
    cdef size_t i, step, done = 0
    cdef int64_t rank
    while done < count:
        step = min(count - done, <size_t>GROUP)
        for i in range(step):
            keys[i] = key_of(ids, values[done + i], have_lead)
            slots[i] = first_slot(ids, &keys[i])
            prefetch(slots[i])
        for i in range(step):
            rank = find(ids, slots[i], &keys[i], values[done]).rank
            if likely(rank):
                out[done] = ids.buckets + rank - 1
            elif ids.buckets == 0:
                return done
            else:
                out[done] = 0 if ids.buckets == 1 else bucket_of(ids, values[done])
            done += 1
    return count


cdef size_t ids_of_strings(
    const Ids* ids, const Cursor* values, size_t count, bint have_lead, int64_t* out
) noexcept nogil:
    cdef size_t i
    if ids.slots != NULL:
        return look_up(ids, values, count, have_lead, out)
    for i in range(count):
        out[i] = bucket_of(ids, values[i])
    return count


cdef inline Cursor decimal(int64_t value, bint is_signed, uint8_t* end) noexcept nogil:
    cdef bint is_negative = is_signed and value < 0
    cdef uint64_t rest = -<uint64_t>value if is_negative else <uint64_t>value
    cdef uint8_t* at = end
    while rest or at == end:
        at -= 1
        at[0] = c"0" + rest % 10
        rest //= 10
    (at - 1)[0] = c"-"
    return Cursor(at - is_negative, end)


cdef size_t ids_of_integers(
    const Ids* ids, const int64_t* values, size_t count, bint is_signed, int64_t* out
) noexcept nogil:
    cdef uint8_t[GROUP][LEAD + MAX_DIGITS] digits
    cdef Cursor[GROUP] texts
    cdef size_t i, step, found, done = 0
    while done < count:
        step = min(count - done, <size_t>GROUP)
        for i in range(step):
            texts[i] = decimal(values[done + i], is_signed, &digits[i][0] + LEAD + MAX_DIGITS)
        found = ids_of_strings(ids, texts, step, True, out + done)
        done += found
        if found < step:
            break
    return done


cdef size_t ids_of_records(
    const Ids* ids, const Record* records, size_t count, int64_t* out
) noexcept nogil:
    cdef Cursor[GROUP] texts
    cdef size_t i, step, found, done = 0
    while done < count:
        step = min(count - done, <size_t>GROUP)
        for i in range(step):
            texts[i].at = records[done + i].data
            texts[i].end = texts[i].at + records[done + i].size
        found = ids_of_strings(ids, texts, step, False, out + done)
        done += found
        if found < step:
            break
    return done


@cython.final
cdef class IdTable:
    """It never changes, so threads may share it. `words` are distinct.

    Its methods give fewer ids than values where they stop at one that has none.
    """

    def __cinit__(self, uint64_t buckets, tuple words not None):
        cdef Ids* ids = &self.ids
        self.words = words
        ids.buckets = buckets
        ids.reciprocal = UINT64_MAX // buckets if buckets else 0
        if buckets and not words:
            return
        ids.secret = new_secret()
        ids.slot_count = 2 * len(words) + 256
        # No slot lies across two cache lines.
        if posix_memalign(<void**>&ids.slots, sizeof(Known), ids.slot_count * sizeof(Known)):
            raise MemoryError
        memset(ids.slots, 0, ids.slot_count * sizeof(Known))
        ids.texts = <Cursor*>calloc(len(words) + 1, sizeof(Cursor))
        if ids.texts == NULL:
            raise MemoryError
        cdef Py_ssize_t i
        cdef const uint8_t* data
        cdef Word key
        cdef Known* slot
        cdef bytes word
        for i, word in enumerate(words):
            data = word
            ids.texts[i] = Cursor(data, data + len(word))
            key = key_of(ids, ids.texts[i], False)
            slot = find(ids, first_slot(ids, &key), &key, ids.texts[i])
            slot.word, slot.rank = key, i + 1

    def __dealloc__(self):
        free(self.ids.slots)
        free(self.ids.texts)

    def of_strings(self, Block values not None):
        cdef cnp.ndarray result = np.empty(values.count, np.int64)
        cdef int64_t* out = <int64_t*>cnp.PyArray_DATA(result)
        cdef size_t done
        if values.count < WORTH_RELEASING:
            done = ids_of_records(&self.ids, values.records, values.count, out)
        else:
            with nogil:
                done = ids_of_records(&self.ids, values.records, values.count, out)
        return result[:done]

    def of_integers(self, cnp.ndarray values not None):
        cdef bint is_signed = values.dtype.kind != "u"
        cdef cnp.ndarray result = values.astype(np.int64, order="C").reshape(-1)
        cdef int64_t* items = <int64_t*>cnp.PyArray_DATA(result)
        cdef size_t done, count = result.size
        if count < WORTH_RELEASING:
            done = ids_of_integers(&self.ids, items, count, is_signed, items)
        else:
            with nogil:
                done = ids_of_integers(&self.ids, items, count, is_signed, items)
        return result[:done]
