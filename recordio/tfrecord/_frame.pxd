# The checks of one frame. The caller has made sure that its bytes are there.

from libc.stdint cimport uint8_t

from recordio.example.wire._bits cimport load16, load32
from recordio.tfrecord._crc cimport masked_crc


cdef inline bint is_header(const uint8_t* frame) noexcept nogil:
    return masked_crc(frame, 8) == load32(frame + 8)


cdef inline bint could_start_frame(const uint8_t* at) noexcept nogil:
    # No record has 2**48 bytes, and twelve zeros are no header.
    return load16(at + 6) == 0 and (load32(at + 8) or load32(at)) and is_header(at)


cdef inline bint is_intact(const uint8_t* payload, size_t size) noexcept nogil:
    return masked_crc(payload, size) == load32(payload + size)
