# Where chunks lie. A block header at every multiple of BLOCK cuts whatever is there.

from libc.stdint cimport int64_t, uint64_t


cdef enum:
    BLOCK = 1 << 16
    BLOCK_HEADER = 24
    USABLE = BLOCK - BLOCK_HEADER
    HEADER = 40

cdef enum:
    SIMPLE = 0x72
    TRANSPOSED = 0x74


cdef struct Header:  # As it is stored.
    uint64_t own_hash
    uint64_t data_size
    uint64_t data_hash
    uint64_t type_and_count
    uint64_t decoded


cdef struct Chunk:  # A row of the tables that `_tables.py` describes.
    int64_t file
    int64_t number
    int64_t offset
    int64_t extent
    int64_t decoded
    int64_t count
    int64_t row


cdef inline int64_t to_boundary(int64_t offset) noexcept nogil:
    return -offset & (BLOCK - 1)


cdef inline int64_t after(int64_t offset, int64_t size) noexcept nogil:
    """Where the first `size` bytes of the chunk at `offset` end."""
    return offset + size + (size + (offset + USABLE - 1) % BLOCK) // USABLE * BLOCK_HEADER


cdef inline int64_t end_of(int64_t offset, const Header* header) noexcept nogil:
    """A chunk takes a byte for each record at least, and never ends in a block header."""
    cdef int64_t least = offset + <int64_t>(header.type_and_count >> 8)
    least += max(to_boundary(least) - (USABLE - 1), 0)
    return max(least, after(offset, HEADER + <int64_t>min(header.data_size, <uint64_t>1 << 56)))
