# A record is one or more parts: the magic, a word with a flag and a length, data, and padding.

from libc.stdint cimport uint8_t, uint32_t

from recordio.example.wire._bits cimport load32


cdef extern from *:
    """
    #define RIO_REC_MAGIC 0xCED7230Au
    """
    const uint32_t MAGIC "RIO_REC_MAGIC"


cdef enum:
    HEADER_SIZE = 8
    FLAG_SHIFT = 29
    MAX_SIZE = (1 << 29) - 1

cdef enum:
    ONLY_PART = 0
    FIRST_PART = 1
    MIDDLE_PART = 2
    LAST_PART = 3

cdef enum Verdict:
    WHOLE = 0
    NEEDS_MORE
    BAD_MAGIC
    BAD_FLAG
    UNEVEN_PART
    TOO_LONG
    OVERRUN
    DIRTY_PADDING
    WRONG_END
    CONTINUED
    SPLIT_BY_SIZE


# Progress through one record's parts. It starts as zeros, and resumes when more bytes are there.
cdef struct Walk:
    size_t span    # Of the parts that were accepted.
    size_t size    # Of the payload that they hold.
    size_t need    # Where the current part, or else its header, ends.
    size_t ahead   # How many bytes after that are wanted too, if the file has them.
    uint32_t word  # The last one that was looked at.


cdef inline size_t padded(size_t size) noexcept nogil:
    return (size + 3) & ~(<size_t>3)


cdef inline bint has_dirty_padding(const uint8_t* last_word, size_t length) noexcept nogil:
    # One test for all four remainders, since a branch on the remainder would be a guess.
    return load32(last_word) & ~(<uint32_t>0xFFFFFFFFU >> 8 * (-length & 3)) != 0


cdef inline bint starts_record(const uint8_t* header) noexcept nogil:
    return load32(header) == MAGIC and load32(header + 4) >> FLAG_SHIFT <= FIRST_PART


cdef size_t find_magic(const uint8_t* data, size_t size) noexcept nogil
cdef Verdict walk_parts(
    Walk* walk, const uint8_t* data, size_t available, bint at_end, bint wary
) noexcept nogil
cdef void join_parts(uint8_t* into, const uint8_t* data, size_t span) noexcept nogil
cdef object describe(Verdict verdict, const Walk* walk, size_t left, name, number, offset)
