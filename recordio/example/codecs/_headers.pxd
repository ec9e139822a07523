from libc.stdint cimport uint8_t, uint32_t


cpdef enum Flaw:
    NONE
    TRUNCATED
    UNSUPPORTED
    WRONG_SIZE
    TOO_SHORT
    TOO_MANY_SCANS


cdef struct JpegHeader:
    int height
    int width
    int channels  # As stored, so CMYK has 4.
    size_t first_scan  # Where its coded data starts.
    bint is_baseline  # Sequential, with Huffman codes.
    bint is_inverted
    bint is_reducible  # A lossless JPEG has only its full size.


cdef struct PngHeader:
    size_t height
    size_t width
    size_t row_size
    int channels  # As stored, so a palette has 1.
    int bits
    bint has_palette
    bint is_interlaced


cdef struct Image:
    uint8_t* pixels
    size_t height
    size_t width
    int channels
    int depth  # The bytes of a sample.


cdef inline uint32_t big16(const uint8_t* at) noexcept nogil:
    return at[0] << 8 | at[1]


cdef inline uint32_t big32(const uint8_t* at) noexcept nogil:
    return big16(at) << 16 | big16(at + 2)


cdef Flaw read_jpeg(const uint8_t* data, size_t size, JpegHeader* header) noexcept nogil
cdef bint read_png(const uint8_t* data, size_t size, PngHeader* header) noexcept nogil
