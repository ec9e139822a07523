from libc.stdint cimport int64_t, uint8_t

from recordio.arrayrecord._layout cimport Chunk
from recordio.example.wire._block cimport Block


cdef const Chunk* chunks_in(const int64_t[:, ::1] table) except NULL
cdef uint8_t* make_room(Block block, size_t size) except NULL
