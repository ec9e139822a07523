from libc.stdint cimport uint8_t
from libc.string cimport memset

from recordio.example._block cimport PADDING, Block
from recordio.example._buffer cimport resize


cdef inline uint8_t* reserve_payloads(Block block, size_t size) except NULL:
    """Give a new block its own memory, to read frames into."""
    if not resize(&block.memory, size + PADDING):
        raise MemoryError
    memset(block.memory.data + size, 0, PADDING)
    block.padding = PADDING
    return block.memory.data
