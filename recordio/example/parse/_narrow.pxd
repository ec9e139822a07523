from libc.stdint cimport int64_t, uint8_t


cdef struct Range:
    int64_t least
    int64_t most


# Each converts `count` values to items of `size` bytes, and returns how many fit before the first
# that does not.
cdef size_t convert_ints(
    const int64_t* values, size_t count, Range allowed, uint8_t* out, size_t size
) noexcept nogil
cdef size_t convert_floats(
    const float* values, size_t count, uint8_t* out, size_t size
) noexcept nogil
