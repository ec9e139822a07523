"""Converts int64 and float32 values to the other dtypes that a spec may ask for."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from recordio.example.wire._bits cimport load32


ctypedef fused item_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef enum:
    FLOAT_INFINITY = 0x7F800000
    HALF_INFINITY = 0x7C00
    # As float32 bits: the least value that rounds to infinity, and the least normal float16.
    HALF_OVERFLOW = 0x477FF000
    HALF_NORMAL = 0x38800000


cdef inline uint64_t truncate(
    const int64_t* values, size_t count, int64_t least, item_t* out
) noexcept nogil:
    """Return every value's distance from `least`, joined by OR."""
    cdef uint64_t distances = 0
    cdef size_t i
    for i in range(count):
        distances |= <uint64_t>values[i] - <uint64_t>least
        out[i] = <item_t>values[i]
    return distances


cdef size_t convert_ints(
    const int64_t* values, size_t count, Range allowed, uint8_t* out, size_t size
) noexcept nogil:
    cdef uint64_t distances
    if size == 1:
        distances = truncate(values, count, allowed.least, out)
    elif size == 2:
        distances = truncate(values, count, allowed.least, <uint16_t*>out)
    elif size == 4:
        distances = truncate(values, count, allowed.least, <uint32_t*>out)
    else:
        distances = truncate(values, count, allowed.least, <uint64_t*>out)
    if distances <= <uint64_t>allowed.most - <uint64_t>allowed.least:
        return count
    cdef size_t fitting = 0
    while fitting < count and allowed.least <= values[fitting] <= allowed.most:
        fitting += 1
    return fitting


cdef inline uint32_t shift_to_even(uint32_t value, uint32_t shift) noexcept nogil:
    return (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift


cdef inline uint32_t half_of(uint32_t magnitude) noexcept nogil:
    cdef uint32_t exponent = magnitude >> 23, fraction = magnitude & 0x7FFFFF
    if magnitude >= FLOAT_INFINITY:
        # A NaN keeps its high bits, and must not become infinity.
        return HALF_INFINITY | fraction >> 13 | (fraction != 0 and fraction >> 13 == 0)
    if magnitude >= HALF_NORMAL:
        return shift_to_even(magnitude - (112U << 23), 13)
    return shift_to_even(fraction | 0x800000, 126 - exponent) if exponent >= 102 else 0


cdef size_t convert_floats(
    const float* values, size_t count, uint8_t* out, size_t size
) noexcept nogil:
    cdef size_t i
    cdef uint32_t bits, magnitude
    if size == 8:
        for i in range(count):
            (<double*>out)[i] = values[i]
        return count
    for i in range(count):
        bits = load32(values + i)
        magnitude = bits & 0x7FFFFFFF
        if HALF_OVERFLOW <= magnitude < FLOAT_INFINITY:
            return i
        (<uint16_t*>out)[i] = (bits >> 16 & 0x8000) | half_of(magnitude)
    return count
