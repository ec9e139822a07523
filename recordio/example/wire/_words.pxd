# A short string as three numbers, so that a hash table compares it without following a pointer.

from libc.stdint cimport uint8_t, uint64_t

from recordio.example.wire._bits cimport load32, load64, store64


cdef enum:
    LONGEST_WORD = 23
    # With this many readable bytes before a string, its length causes no branch. Every value in
    # an Example has them.
    LEAD = 8


cdef struct Word:
    uint64_t last
    uint64_t middle
    uint64_t first  # Its lowest byte is the size.


# Random numbers in the hash, so that nobody can write down strings that collide.
ctypedef Word Secret


cdef extern from *:
    """
    static const uint64_t rio_tail_masks[24] = {
        0, ~0ULL << 56, ~0ULL << 48, ~0ULL << 40, ~0ULL << 32, ~0ULL << 24, ~0ULL << 16, ~0ULL << 8,
        -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1,
    };
    static const uint8_t rio_middle_starts[24] = {
        8, 8, 8, 8, 8, 8, 8, 8, 8, 9, 10, 11, 12, 13, 14, 15, 16, 16, 16, 16, 16, 16, 16, 16,
    };
    static const uint8_t rio_first_starts[24] = {
        8, 8, 8, 8, 8, 8, 8, 8, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
    };
    """
    ctypedef unsigned long long uint128 "unsigned __int128"
    # By size. The starts count back from the end. Compilers would make branches of min and max.
    const uint64_t* TAIL_MASKS "rio_tail_masks"
    const uint8_t* MIDDLE_STARTS "rio_middle_starts"
    const uint8_t* FIRST_STARTS "rio_first_starts"


cdef inline Word word_of(const uint8_t* end, size_t size, bint has_lead) noexcept nogil:
    """The string of at most `LONGEST_WORD` bytes that stops at `end`."""
    cdef uint64_t tail = 0
    cdef size_t i
    if has_lead or size >= 8:
        return Word(
            load64(end - 8) & TAIL_MASKS[size],
            load64(end - MIDDLE_STARTS[size]) & TAIL_MASKS[size],
            (load64(end - FIRST_STARTS[size]) & TAIL_MASKS[size]) << 8 | size,
        )
    if size >= 4:
        tail = <uint64_t>load32(end - 4) << 32 | <uint64_t>load32(end - size) << (64 - 8 * size)
    else:
        for i in range(size):
            tail = tail >> 8 | <uint64_t>(end - size)[i] << 56
    return Word(tail, tail, tail << 8 | size)


cdef inline void copy_word(uint8_t* target, const uint8_t* end, size_t size) noexcept nogil:
    """Copy without a branch. Both sides need the lead, and the target's is put back."""
    cdef uint64_t lead = load64(target - LEAD)
    store64(target + size - FIRST_STARTS[size], load64(end - FIRST_STARTS[size]))
    store64(target + size - MIDDLE_STARTS[size], load64(end - MIDDLE_STARTS[size]))
    store64(target + size - 8, load64(end - 8))
    store64(target - LEAD, lead)


cdef inline bint is_same(const Word* one, const Word* other) noexcept nogil:
    return not (one.last ^ other.last) | (one.middle ^ other.middle) | (one.first ^ other.first)


cdef inline uint64_t fold(uint64_t a, uint64_t b) noexcept nogil:
    cdef uint128 product = <uint128>a * b
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline uint64_t multiply_high(uint64_t a, uint64_t b) noexcept nogil:
    return <uint64_t>(<uint128>a * b >> 64)


cdef inline Word digest_of(const uint8_t* at, size_t size, const Secret* secret) noexcept nogil:
    """Stands for a longer string. The same digest proves only the same size."""
    cdef const uint8_t* tail = at + size - 16
    cdef uint64_t mixed = secret.first
    while at < tail:
        mixed = fold(load64(at) ^ secret.last, load64(at + 8) ^ mixed)
        at += 16
    mixed = fold(load64(tail) ^ secret.middle, load64(tail + 8) ^ mixed)
    return Word(mixed, size, LONGEST_WORD + 1)


cdef inline uint64_t hash_of(const Word* word, const Secret* secret) noexcept nogil:
    cdef uint64_t mixed = fold(word.last ^ secret.last, word.middle ^ secret.middle)
    return fold(mixed ^ secret.first ^ word.first, 0x9E3779B97F4A7C15ULL)


cdef inline Secret new_secret() except *:
    from os import urandom

    cdef bytes noise = urandom(sizeof(Secret))
    cdef const char* at = noise
    return Word(load64(at), load64(at + 8), load64(at + 16))
