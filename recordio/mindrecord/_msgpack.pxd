# The part of MessagePack that raw records use: one map of strings to numbers and strings.

from libc.stdint cimport INT64_MAX, int8_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport likely, load64, unlikely
from recordio.example.wire._wire cimport Cursor


cdef extern from * nogil:
    uint32_t swap32 "__builtin_bswap32"(uint32_t value)
    uint64_t swap64 "__builtin_bswap64"(uint64_t value)


cdef enum:
    FIXMAP = 0x80
    FIXSTR = 0xA0
    FLOAT32 = 0xCA
    FLOAT64 = 0xCB
    UINT8 = 0xCC
    UINT64 = 0xCF
    INT8 = 0xD0
    INT64 = 0xD3
    STR8 = 0xD9
    STR32 = 0xDB
    MAP16 = 0xDE
    MAP32 = 0xDF
    NEGATIVE_FIXINT = 0xE0


cdef enum Found:
    INTEGER
    REAL
    TEXT
    OTHER
    CUT


cdef union Content:
    int64_t integer
    double real
    size_t size


cdef struct Cell:
    # One field of one row: a number, or `size` bytes at `data`.
    const uint8_t* data
    Content content


cdef inline bint take_big_endian(Cursor* rest, size_t width, uint64_t* out) noexcept nogil:
    cdef size_t i, left = rest.end - rest.at
    if likely(left >= 8):
        out[0] = swap64(load64(rest.at)) >> (64 - 8 * width)
    elif left >= width:
        out[0] = 0
        for i in range(width):
            out[0] = out[0] << 8 | rest.at[i]
    else:
        return False
    rest.at += width
    return True


cdef inline bint take_map(Cursor* rest, uint64_t* count) noexcept nogil:
    if unlikely(rest.at == rest.end):
        return False
    cdef uint8_t tag = rest.at[0]
    rest.at += 1
    if tag & 0xF0 == FIXMAP:
        count[0] = tag & 0x0F
        return True
    return MAP16 <= tag <= MAP32 and take_big_endian(rest, 2 << (tag - MAP16), count)


cdef inline Found take_value(Cursor* rest, Cell* cell) noexcept nogil:
    """Read a number or a string. `cell.data` is not NULL afterwards."""
    if unlikely(rest.at == rest.end):
        return CUT
    cdef uint8_t tag = rest.at[0]
    cdef uint64_t word = tag & 0x1F, sign
    cdef size_t width
    rest.at += 1
    cell.data = rest.at
    if tag < FIXMAP or tag >= NEGATIVE_FIXINT:
        cell.content.integer = <int8_t>tag
        return INTEGER
    if UINT8 <= tag <= INT64:
        width = 1 << (tag & 3)
        if not take_big_endian(rest, width, &word):
            return CUT
        sign = <uint64_t>(tag >= INT8) << (8 * width - 1)
        cell.content.integer = <int64_t>((word ^ sign) - sign)
        return OTHER if tag == UINT64 and word > <uint64_t>INT64_MAX else INTEGER
    if FLOAT32 <= tag <= FLOAT64:
        return take_real(rest, tag, cell)
    if STR8 <= tag <= STR32:
        if not take_big_endian(rest, 1 << (tag - STR8), &word):
            return CUT
    elif tag & 0xE0 != FIXSTR:
        return OTHER
    if word > <size_t>(rest.end - rest.at):
        return CUT
    cell.data = rest.at
    cell.content.size = word
    rest.at += word
    return TEXT


cdef inline Found take_real(Cursor* rest, uint8_t tag, Cell* cell) noexcept nogil:
    cdef uint64_t word = 0
    cdef uint32_t bits
    cdef float single = 0
    if not take_big_endian(rest, 4 if tag == FLOAT32 else 8, &word):
        return CUT
    if tag == FLOAT32:
        bits = <uint32_t>word
        memcpy(&single, &bits, 4)
        cell.content.real = single
    else:
        memcpy(&cell.content.real, &word, 8)
    return REAL


# Each writer needs 9 bytes of room besides the text, and returns where it ended.

cdef inline uint8_t* put_tagged(
    uint8_t* at, uint8_t tag, uint64_t value, size_t width
) noexcept nogil:
    cdef uint64_t word = swap64(value << (64 - 8 * width))
    at[0] = tag
    memcpy(at + 1, &word, 8)
    return at + 1 + width


cdef inline int width_code(uint64_t value) noexcept nogil:
    """0 to 3, for the narrowest of 1, 2, 4 and 8 bytes that holds `value`."""
    return (value >> 8 != 0) + (value >> 16 != 0) + (value >> 32 != 0)


cdef inline int signed_width_code(int64_t value) noexcept nogil:
    return width_code(<uint64_t>(~value if value < 0 else value) << 1)


cdef inline uint8_t* put_integer(uint8_t* at, int64_t value) noexcept nogil:
    if -32 <= value < 128:
        at[0] = <uint8_t>value
        return at + 1
    cdef int code = signed_width_code(value) if value < 0 else width_code(value)
    return put_tagged(at, (INT8 if value < 0 else UINT8) + code, <uint64_t>value, 1 << code)


cdef inline uint8_t* put_real(uint8_t* at, double value) noexcept nogil:
    cdef uint64_t word = 0
    cdef uint32_t bits = 0
    cdef float single
    if -3.4028234663852886e38 <= value <= 3.4028234663852886e38:
        single = <float>value
        if <double>single == value:
            memcpy(&bits, &single, 4)
            return put_tagged(at, FLOAT32, bits, 4)
    memcpy(&word, &value, 8)
    return put_tagged(at, FLOAT64, word, 8)


cdef inline uint8_t* put_text_size(uint8_t* at, uint32_t size) noexcept nogil:
    if size < 32:
        at[0] = FIXSTR | size
        return at + 1
    return put_tagged(at, STR8 + width_code(size), size, 1 << width_code(size))


cdef inline uint8_t* put_map(uint8_t* at, uint32_t count) noexcept nogil:
    if count < 16:
        at[0] = FIXMAP | count
        return at + 1
    return put_tagged(at, MAP32, count, 4) if count >> 16 else put_tagged(at, MAP16, count, 2)
