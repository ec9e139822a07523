# The protobuf wire format, read through one cursor that checks every bound.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from recordio.example.wire._bits cimport likely, unlikely


cdef enum Status:
    OK = 0
    # The bytes are not valid protobuf.
    TRUNCATED
    LONG_VARINT
    BAD_TAG
    UNMATCHED_GROUP
    TOO_DEEP
    PARTIAL_FLOAT
    KEY_NOT_UTF8
    # The bytes are valid, but do not fit the schema.
    MISSING
    WRONG_KIND
    WRONG_COUNT
    WRONG_SIZE
    OUT_OF_RANGE
    UNKNOWN_WORD
    TOO_MUCH_PADDING
    OTHER_MESSAGE
    MISPLACED
    NO_MEMORY


cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED32 = 5
    MAX_GROUP_DEPTH = 100


cdef enum:
    # The tags of length-delimited fields 1 to 3, which is all that an Example's messages use.
    FIELD_1 = 0x0A
    FIELD_2 = 0x12
    FIELD_3 = 0x1A


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    uint32_t tag
    # The content of a delimited field, or the encoded value of any other. Empty for a group.
    Cursor body


cdef str explain(Status status)
cdef Status read_any_field(Cursor* rest, Field* field) noexcept nogil
cdef bint is_utf8(Cursor text) noexcept nogil


cdef inline size_t size_of(Cursor span) noexcept nogil:
    return <size_t>(span.end - span.at)


cdef inline Status take(Cursor* rest, uint64_t size, Cursor* taken) noexcept nogil:
    if unlikely(size > size_of(rest[0])):  # Compare sizes: at + size could wrap.
        return TRUNCATED
    taken.at = rest.at
    rest.at += size
    taken.end = rest.at
    return OK


cdef inline Status read_varint(Cursor* rest, uint64_t* value) noexcept nogil:
    cdef uint64_t result = 0
    cdef unsigned shift = 0
    cdef uint8_t byte
    while shift < 70:
        if unlikely(rest.at == rest.end):
            return TRUNCATED
        byte = rest.at[0]
        rest.at += 1
        result |= <uint64_t>(byte & 0x7F) << shift  # As in protobuf, bits past 64 are dropped.
        if byte < 0x80:
            value[0] = result
            return OK
        shift += 7
    return LONG_VARINT


cdef inline Status read_field(Cursor* rest, Field* field) noexcept nogil:
    """Read the next field. The caller has checked that `rest` is not empty."""
    cdef uint32_t tag = rest.at[0]
    cdef uint64_t size, second
    if likely((tag & 0x87) == DELIMITED and tag > 7 and size_of(rest[0]) >= 3):
        # Sizes of one and two bytes are told apart without a branch, since lists mix them.
        size = rest.at[1]
        second = rest.at[2] & -(size >> 7)
        if likely(second < 0x80):
            field.tag = tag
            rest.at += 2 + (size >> 7)
            return take(rest, (size & 0x7F) | second << 7, &field.body)
    elif size_of(rest[0]) == 2 and (tag & 0x87) == DELIMITED and tag > 7 and rest.at[1] == 0:
        field.tag = tag  # An empty list.
        rest.at += 2
        return take(rest, 0, &field.body)
    # Copies let the compiler keep the caller's cursor and field in registers.
    cdef Cursor slow_rest = rest[0]
    cdef Field slow_field
    cdef Status status = read_any_field(&slow_rest, &slow_field)
    rest[0] = slow_rest
    field[0] = slow_field
    return status
