# The random numbers behind every order. Saved loader states rely on them never changing.

from libc.stdint cimport uint64_t


cdef extern from *:
    ctypedef unsigned long long wide "unsigned __int128"


cdef enum Purpose:
    RECORD_ORDER = 1
    FILE_ORDER = 2
    BUFFER_ORDER = 3
    SPLIT_CHOICE = 16
    PACK_ORDER = 17


cdef inline uint64_t scramble(uint64_t word) noexcept nogil:
    """The finalizer of SplitMix64: every input bit affects every output bit."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


cdef inline uint64_t next_word(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    return scramble(state[0])


cdef inline uint64_t absorb(uint64_t state, uint64_t word) noexcept nogil:
    """Fold one more setting into a state. Adding them would give (1, 0) the order of (0, 1)."""
    return next_word(&state) ^ word


cdef inline uint64_t first_state(uint64_t seed, uint64_t epoch, uint64_t use) noexcept nogil:
    return absorb(absorb(absorb(seed, epoch), use), 0)


cdef inline uint64_t below(uint64_t word, uint64_t bound) noexcept nogil:
    """Map a random word to `[0, bound)`."""
    return <uint64_t>(<wide>word * bound >> 64)
