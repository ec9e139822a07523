from libc.stdint cimport uint8_t, uint32_t


cdef enum:
    # A frame is the payload's length, the length's CRC, the payload, and the payload's CRC.
    HEADER_SIZE = 12
    FRAME_OVERHEAD = 16


cdef uint32_t masked_crc(const uint8_t* data, size_t size) noexcept nogil
