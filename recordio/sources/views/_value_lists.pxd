# Finds the values under a key of an Example that is laid out in the usual way.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from recordio.example.wire._bits cimport load64
from recordio.example.wire._lists cimport Entry, Kind, next_message, read_entry
from recordio.example.wire._wire cimport (
    DELIMITED, FIELD_1, FIELD_2, OK, Cursor, Field, Status, read_field, size_of,
)


cdef struct Cut:
    # A row of the table from `row_spans`.
    int64_t skipped
    int64_t size
    int64_t whole


cdef inline bint enter(Cursor* message, unsigned tag) noexcept nogil:
    """If a message is just one field with `tag`, move to its content."""
    cdef Field field
    if message.at == message.end or read_field(message, &field) != OK:
        return False
    cdef bint is_sole = field.tag == tag and message.at == message.end
    message[0] = field.body
    return is_sole


cdef inline bint find_values(Cursor record, Cursor key, Kind kind, Cursor* packed) noexcept nogil:
    """Find the one run of packed numbers, or the one bytes value."""
    cdef Status status = OK
    cdef Cursor body
    cdef Entry entry
    packed[0] = Cursor(NULL, NULL)
    if not enter(&record, FIELD_1):
        return False
    while next_message(&record, FIELD_1, &body, &status):
        if read_entry(body, &entry) != OK:
            return False
        if size_of(entry.key) == size_of(key) and not memcmp(entry.key.at, key.at, size_of(key)):
            packed[0] = entry.fields
    if status != OK or not (enter(packed, FIELD_2) and enter(packed, kind << 3 | DELIMITED)):
        return False
    return packed.at == packed.end or enter(packed, FIELD_1)


cdef inline bint passes(Cursor* rest, int64_t width, int64_t count) noexcept nogil:
    """Move past `count` values of `width` bytes, or with 0 varints, if there are as many."""
    if not width:
        return skip(rest, count)
    if <uint64_t>count > size_of(rest[0]) // width:
        return False
    rest.at += count * width
    return True


cdef inline bint skip(Cursor* rest, int64_t count) noexcept nogil:
    cdef const uint8_t* at = rest.at
    cdef int64_t found = 0
    while rest.end - at >= 128 and (found := ends_in(at, 128)) < count:
        at, count = at + 128, count - found
    while rest.end - at >= 8 and (found := ends_in_word(at)) < count:
        at, count = at + 8, count - found
    while count and at < rest.end:
        count -= at[0] < 0x80
        at += 1
    rest.at = at
    return count == 0


cdef inline uint8_t ends_in(const uint8_t* at, uint8_t size) noexcept nogil:
    cdef uint8_t ends = 0  # A sum of bytes is vectorised best.
    cdef int i
    for i in range(size):
        ends += at[i] < 0x80
    return ends


cdef inline int64_t ends_in_word(const uint8_t* at) noexcept nogil:
    cdef uint64_t ones = 0x0101010101010101
    return (~load64(at) >> 7 & ones) * ones >> 56
