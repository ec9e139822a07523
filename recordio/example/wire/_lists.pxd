# The messages inside an Example: map entries, Features and their lists of values.

from libc.stdint cimport uint8_t, uint64_t

from recordio.example.wire._bits cimport likely, unlikely
from recordio.example.wire._wire cimport (
    DELIMITED, FIELD_1, FIELD_2, KEY_NOT_UTF8, OK, Cursor, Field, Status, is_utf8, read_field,
    size_of, take,
)


cdef enum Kind:
    # The field numbers of a Feature. Values are held as Cursor, float and int64.
    NO_KIND = 0
    BYTES_LIST = 1
    FLOAT_LIST = 2
    INT64_LIST = 3


cdef struct Progress:
    # How far a batch has come, from which a sink foresees its final size.
    size_t row
    size_t rows
    size_t payload_bytes
    size_t bytes_reached  # Those of the rows up to this one's end.


cdef struct Sink:
    # Where values go. One that does not grow goes on counting when it is full.
    uint8_t* data
    size_t count
    size_t capacity
    const Progress* growth  # NULL if it does not grow. Otherwise `data` is from malloc.


cdef struct Reading:
    # One Feature, which may come in several pieces.
    Kind wanted  # Values of other kinds are checked and counted, but not stored.
    Kind kind
    Sink* sink
    size_t start  # The sink's count before this Feature.
    const uint8_t* readable  # Memory may be read up to here.


cdef struct Entry:
    Cursor key     # Not checked to be UTF-8.
    Cursor fields  # Every FIELD_2 among these is a piece of the value.


cdef bint grow(Sink* sink, size_t extra, size_t item_size) noexcept nogil
cdef Status add_chunk(Cursor chunk, Reading* reading) noexcept nogil
cdef void add_single_steps(Cursor* steps, Kind kind, Sink* sink) noexcept nogil
cdef Status read_any_feature(Cursor feature, Reading* reading) noexcept nogil


cdef inline size_t item_size_of(Kind kind) noexcept nogil:
    return sizeof(Cursor) if kind == BYTES_LIST else 4 if kind == FLOAT_LIST else 8


cdef inline bint make_room(Sink* sink, size_t extra, size_t item_size) noexcept nogil:
    """Let a growing sink take `extra` more values. False means that memory ran out."""
    if likely(sink.count + extra <= sink.capacity) or sink.growth == NULL:
        return True
    return grow(sink, extra, item_size)


cdef inline uint64_t scalar_header(uint64_t tag, Kind kind, uint64_t size) noexcept nogil:
    """The six bytes that open a field with `tag`, whose Feature is one value of a small `size`."""
    cdef uint64_t tags = tag | (<uint64_t>kind << 3 | DELIMITED) << 16 | <uint64_t>FIELD_1 << 32
    return tags + (4 << 8) + (2 << 24) + size * 0x010001000100ULL


cdef inline bint enter_sole_field(Cursor* rest, unsigned tag) noexcept nogil:
    """If `rest` is just one delimited field of under 16 KiB with `tag`, move to its content."""
    cdef size_t total = size_of(rest[0])
    if unlikely(total < 3):
        return False
    cdef size_t two_bytes = rest.at[1] >> 7, second = rest.at[2] & -two_bytes
    if unlikely(rest.at[0] != tag or second >= 0x80):
        return False
    if unlikely((rest.at[1] & 0x7F | second << 7) + 2 + two_bytes != total):
        return False
    rest.at += 2 + two_bytes
    return True


cdef inline Status read_entry(Cursor rest, Entry* entry) noexcept nogil:
    """Find the key of a map entry. The last one counts, and none means the empty key."""
    cdef Field field
    cdef Status status
    entry.key = Cursor(rest.at, rest.at)
    entry.fields = rest
    if likely(size_of(rest) >= 2 and rest.at[0] == FIELD_1 and rest.at[1] < 0x80):
        if likely(take(&rest, 2 + rest.at[1], &entry.key) == OK):
            entry.key.at += 2
            entry.fields = rest
            if likely(enter_sole_field(&rest, FIELD_2)):
                return OK
    while rest.at < rest.end:
        status = read_field(&rest, &field)
        if unlikely(status != OK):
            return status
        if field.tag == FIELD_1:
            if unlikely(entry.key.at != entry.key.end) and not is_utf8(entry.key):
                return KEY_NOT_UTF8
            entry.key = field.body
    return OK


cdef inline bint next_message(
    Cursor* rest, unsigned tag, Cursor* message, Status* status
) noexcept nogil:
    """Find the next field with `tag`. False means the end, or damage if `status` says so."""
    cdef Field field
    while status[0] == OK and rest.at < rest.end:
        status[0] = read_field(rest, &field)
        if likely(status[0] == OK and field.tag == tag):
            message[0] = field.body
            return True
    return False


cdef inline Status read_feature(Cursor feature, Reading* reading) noexcept nogil:
    """Add one piece of a Feature. Lists of one kind add up, and another kind replaces them."""
    cdef Cursor chunk = feature
    if (
        likely(reading.kind == NO_KIND and reading.wanted != NO_KIND)
        and likely(enter_sole_field(&chunk, <unsigned>reading.wanted << 3 | DELIMITED))
        and likely(enter_sole_field(&chunk, FIELD_1))
    ):
        return add_chunk(chunk, reading)
    return read_any_feature(feature, reading)


cdef inline Status read_entry_feature(Cursor fields, Reading* reading) noexcept nogil:
    """Read the Feature that is a map entry's value."""
    cdef Cursor piece
    cdef Status status = OK
    while next_message(&fields, FIELD_2, &piece, &status):
        status = read_feature(piece, reading)
    return status
