"""The rarer parts of the protobuf wire format."""

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t


cdef str explain(Status status):
    """Say why bytes are not valid protobuf."""
    return {
        TRUNCATED: "a field runs past the end of its message",
        LONG_VARINT: "a varint is longer than 10 bytes",
        BAD_TAG: "a field has an invalid tag",
        UNMATCHED_GROUP: "a group's end does not match its start",
        TOO_DEEP: f"groups are nested more than {<int>MAX_GROUP_DEPTH} deep",
        PARTIAL_FLOAT: "the size of a packed float list is not a multiple of its values' size",
        KEY_NOT_UTF8: "a key is not UTF-8",
    }[status]


cdef Status read_tag(Cursor* rest, uint32_t* tag) noexcept nogil:
    cdef const uint8_t* start = rest.at
    cdef uint64_t value = 0
    cdef Status status = read_varint(rest, &value)
    if status != OK:
        return status
    if value < 8 or value > UINT32_MAX or rest.at - start > 5:
        return BAD_TAG
    tag[0] = <uint32_t>value
    return OK


cdef Status skip_group(Cursor* rest, uint32_t start_tag, int depth) noexcept nogil:
    cdef Field field
    cdef Status status
    if depth > MAX_GROUP_DEPTH:
        return TOO_DEEP
    while True:
        status = read_tag(rest, &field.tag)
        if status != OK:
            return status
        if field.tag & 7 == GROUP_END:
            return OK if field.tag >> 3 == start_tag >> 3 else UNMATCHED_GROUP
        status = read_body(rest, &field, depth)
        if status != OK:
            return status


cdef Status read_body(Cursor* rest, Field* field, int depth) noexcept nogil:
    cdef uint32_t wire_type = field.tag & 7
    cdef uint64_t value = 0
    cdef Status status
    field.body = Cursor(rest.at, rest.at)
    if wire_type == DELIMITED:
        status = read_varint(rest, &value)
        return take(rest, value, &field.body) if status == OK else status
    if wire_type == VARINT:
        status = read_varint(rest, &value)
        field.body.end = rest.at
        return status
    if wire_type == FIXED32:
        return take(rest, 4, &field.body)
    if wire_type == FIXED64:
        return take(rest, 8, &field.body)
    if wire_type == GROUP_START:
        return skip_group(rest, field.tag, depth + 1)
    return UNMATCHED_GROUP if wire_type == GROUP_END else BAD_TAG


cdef Status read_any_field(Cursor* rest, Field* field) noexcept nogil:
    field[0] = Field(0, Cursor(rest.at, rest.at))
    cdef Status status = read_tag(rest, &field.tag)
    return read_body(rest, field, 0) if status == OK else status


cdef bint is_utf8(Cursor text) noexcept nogil:
    cdef uint32_t point, least
    cdef size_t extra, i
    while text.at < text.end:
        point = text.at[0]
        text.at += 1
        if point < 0x80:
            continue
        if point < 0xC0 or point > 0xF4:
            return False
        extra = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
        if extra > size_of(text):
            return False
        least = 0x80 if extra == 1 else 0x800 if extra == 2 else 0x10000
        point &= 0x3F >> extra
        for i in range(extra):
            if text.at[i] & 0xC0 != 0x80:
                return False
            point = point << 6 | (text.at[i] & 0x3F)
        if point < least or point > 0x10FFFF or 0xD800 <= point <= 0xDFFF:
            return False
        text.at += extra
    return True
