# Packed integer arrays: a big-endian count, a 2-bit width for each value, and then the values.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from recordio.example.wire._bits cimport load32, load64, store32, store64
from recordio.mindrecord._msgpack cimport signed_width_code, swap32


cdef extern from * nogil:
    """
    /* Looking these up is faster than shifting by an amount that varies. */
    static const uint64_t rio_width_masks[4] = {0xff, 0xffff, 0xffffffff, UINT64_MAX};
    static const uint64_t rio_width_signs[4] = {0x80, 0x8000, 0x80000000, 0};
    static const uint64_t rio_widths[4] = {1, 2, 4, 8};
    """
    const uint64_t* MASKS "rio_width_masks"
    const uint64_t* SIGNS "rio_width_signs"
    const uint64_t* WIDTHS "rio_widths"


cdef struct Unpacker:
    const uint8_t* codes
    const uint8_t* at
    const uint8_t* end


cdef inline Unpacker start_unpacking(const uint8_t* data, size_t size, size_t count) noexcept nogil:
    """The caller has checked that `size` covers the count and the codes."""
    return Unpacker(data + 4, data + 4 + (count + 3) // 4, data + size)


cdef inline int64_t widened(uint64_t word, unsigned int code) noexcept nogil:
    return <int64_t>((word & MASKS[code]) ^ SIGNS[code]) - <int64_t>SIGNS[code]


cdef inline bint unpack(Unpacker* source, int64_t* out, size_t count) noexcept nogil:
    """Take the next values, a multiple of 4 unless they are the last. False if bytes run out."""
    cdef const uint8_t* at = source.at
    cdef const uint8_t* end = source.end
    cdef const uint8_t* codes = source.codes
    cdef size_t i = 0, k, width
    cdef unsigned int four, code
    cdef uint64_t word
    while i + 4 <= count and end - at >= 32:
        four = codes[i // 4]
        for k in range(4):
            code = four >> (6 - 2 * k) & 3
            out[i + k] = widened(load64(at), code)
            at += WIDTHS[code]
        i += 4
    while i < count:
        code = codes[i // 4] >> (6 - 2 * (i % 4)) & 3
        width = 1 << code
        if <size_t>(end - at) < width:
            return False
        word = 0
        for k in range(width):
            word |= <uint64_t>at[k] << (8 * k)
        out[i] = widened(word, code)
        at += width
        i += 1
    source.at = at
    source.codes = codes + count // 4
    return True


cdef inline int64_t item_at(const uint8_t* values, size_t i, size_t item_size) noexcept nogil:
    if item_size == 4:
        return <int32_t>load32(values + 4 * i)
    return <int64_t>load64(values + 8 * i)


cdef inline size_t packed_size(
    const uint8_t* values, size_t count, size_t item_size
) noexcept nogil:
    cdef size_t i, size = 4 + (count + 3) // 4
    for i in range(count):
        size += 1 << signed_width_code(item_at(values, i, item_size))
    return size


cdef inline size_t packing_room(size_t count, size_t item_size) noexcept nogil:
    """What `pack` may touch, whatever the values are."""
    return 4 + (count + 3) // 4 + count * item_size + 8


cdef inline uint8_t* pack(
    uint8_t* at, const uint8_t* values, size_t count, size_t item_size
) noexcept nogil:
    cdef uint8_t* codes = at + 4
    cdef size_t i
    cdef int64_t value
    cdef unsigned int code, four = 0
    store32(at, swap32(<uint32_t>count))
    at = codes + (count + 3) // 4
    for i in range(count):
        value = item_at(values, i, item_size)
        code = signed_width_code(value)
        store64(at, <uint64_t>value)
        at += 1 << code
        four = four << 2 | code
        codes[i // 4] = <uint8_t>(four << (6 - 2 * (i % 4)))
    return at
