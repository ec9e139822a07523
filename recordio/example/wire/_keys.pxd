# Finds a schema's keys by hash, so that their order in a record does not matter.

from libc.stdint cimport uint8_t, uint64_t

from recordio.example.wire._bits cimport HIGH_BITS, likely, load64, unlikely


cdef struct Digest:
    # Words that, with the size, identify a key of up to 16 bytes. They overlap in a shorter one.
    uint64_t first
    uint64_t last


cdef struct Key:
    uint64_t first
    uint64_t last
    size_t size
    size_t index
    const uint8_t* text


cdef struct Slots:
    # Open addressing. The last slot is always empty, so that probing needs no wrap-around.
    const Key** keys
    uint64_t first_factor
    uint64_t last_factor
    unsigned shift


cdef class KeyTable:
    cdef Slots slots
    cdef Key* keys
    cdef list texts

    cdef size_t place(self, size_t slot_count) noexcept


cdef extern from *:
    """
    static const uint64_t rio_head_masks[9] = {
        0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, 0xFFFFFFFFFFFFFF,
        0xFFFFFFFFFFFFFFFF,
    };
    """
    const uint64_t* HEAD_MASKS "rio_head_masks"


cdef inline Digest digest_of(const uint8_t* text, size_t size) noexcept nogil:
    """Eight bytes at `text` must be readable, even if the key is shorter."""
    cdef size_t head = min(size, <size_t>8)
    return Digest(load64(text) & HEAD_MASKS[head], load64(text + size - head) & HEAD_MASKS[head])


cdef inline Digest digest_of_exact(const uint8_t* text, size_t size) noexcept nogil:
    """Like `digest_of`, for a key after which nothing may be read."""
    cdef uint64_t word = 0
    cdef size_t i
    if size >= 8:
        return digest_of(text, size)
    for i in range(size):
        word |= <uint64_t>text[i] << 8 * i
    return Digest(word, word)


cdef inline bint is_ascii(Digest digest, const uint8_t* text, size_t size) noexcept nogil:
    cdef uint64_t bits = digest.first | digest.last
    cdef size_t at = 16
    while unlikely(at < size):
        bits |= load64(text + at - 8)
        at += 8
    return not bits & HIGH_BITS


cdef inline size_t home_of(
    const Slots* slots, Digest digest, const uint8_t* text, size_t size
) noexcept nogil:
    cdef uint64_t mixed = digest.first * slots.first_factor + digest.last * slots.last_factor
    cdef size_t at = 16
    while unlikely(at < size):
        mixed = (mixed ^ mixed >> 32 ^ load64(text + at - 8)) * slots.first_factor
        at += 8
    return mixed >> slots.shift


cdef inline bint is_key(
    const Key* key, Digest digest, const uint8_t* text, size_t size
) noexcept nogil:
    if unlikely(key.first != digest.first) or unlikely(key.last != digest.last):
        return False
    if unlikely(key.size != size):
        return False
    cdef size_t at = 16
    while unlikely(at < size):
        if load64(key.text + at - 8) != load64(text + at - 8):
            return False
        at += 8
    return True


cdef inline const Key* find_key(
    const Slots* slots, Digest digest, const uint8_t* text, size_t size
) noexcept nogil:
    cdef const Key** slot = slots.keys + home_of(slots, digest, text, size)
    if slot[0] == NULL or likely(is_key(slot[0], digest, text, size)):
        return slot[0]
    slot += 1
    while slot[0] != NULL and not is_key(slot[0], digest, text, size):
        slot += 1
    return slot[0]
