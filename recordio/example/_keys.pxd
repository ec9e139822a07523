# Finds a schema's keys by hash, so that their order in a record does not matter.

from libc.stdint cimport uint8_t, uint64_t

from recordio.example._bits cimport likely, load64, unlikely


cdef struct Digest:
    # Words that, with the size, identify a key of up to 16 bytes. They overlap in a shorter one.
    uint64_t first
    uint64_t last
    uint64_t middle  # A hash of what lies between them.
    uint64_t bits    # Every word of the key, joined by OR.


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


cdef inline Digest digest_of(const uint8_t* text, size_t size) noexcept nogil:
    """Eight bytes at `text` must be readable, even if the key is shorter."""
    cdef size_t head = min(size, <size_t>8), at = 8
    cdef uint64_t word, mask = ((<uint64_t>1 << 4 * head) << 4 * head) - 1
    cdef Digest digest
    digest.first = load64(text) & mask
    digest.last = load64(text + size - head) & mask
    digest.middle = 0
    digest.bits = digest.first | digest.last
    while unlikely(at + 8 < size):
        word = load64(text + at)
        digest.middle = (digest.middle ^ digest.middle >> 29 ^ word) * 0x9E3779B97F4A7C15ULL
        digest.bits |= word
        at += 8
    return digest


cdef inline Digest digest_of_exact(const uint8_t* text, size_t size) noexcept nogil:
    """Like `digest_of`, for a key after which nothing may be read."""
    cdef uint64_t word = 0
    cdef size_t i
    if size >= 8:
        return digest_of(text, size)
    for i in range(size):
        word |= <uint64_t>text[i] << 8 * i
    return Digest(word, word, 0, word)


cdef inline size_t home_of(const Slots* slots, Digest digest) noexcept nogil:
    return (
        digest.first * slots.first_factor + digest.last * slots.last_factor + digest.middle
    ) >> slots.shift


cdef inline bint same_middle(const uint8_t* left, const uint8_t* right, size_t size) noexcept nogil:
    cdef size_t at = 8
    while unlikely(at + 8 < size):
        if load64(left + at) != load64(right + at):
            return False
        at += 8
    return True


cdef inline const Key* find_key(
    const Slots* slots, Digest digest, const uint8_t* text, size_t size
) noexcept nogil:
    cdef const Key** slot = slots.keys + home_of(slots, digest)
    cdef const Key* key = slot[0]
    while key != NULL:
        if likely(
            key.first == digest.first
            and key.last == digest.last
            and key.size == size
            and same_middle(key.text, text, size)
        ):
            break
        slot += 1
        key = slot[0]
    return key
