# The messages inside an Example: map entries, Features and their lists of values.

from libc.stdint cimport uint8_t

from recordio.example._bits cimport likely, unlikely
from recordio.example._wire cimport (
    FIELD_1, KEY_NOT_UTF8, OK, Cursor, Field, Status, is_utf8, read_field,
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
cdef Status read_feature(Cursor feature, Reading* reading) noexcept nogil
cdef Status read_entry_feature(Cursor fields, Reading* reading) noexcept nogil


cdef inline size_t item_size_of(Kind kind) noexcept nogil:
    return sizeof(Cursor) if kind == BYTES_LIST else 4 if kind == FLOAT_LIST else 8


cdef inline bint make_room(Sink* sink, size_t extra, size_t item_size) noexcept nogil:
    """Let a growing sink take `extra` more values. False means that memory ran out."""
    if likely(sink.count + extra <= sink.capacity) or sink.growth == NULL:
        return True
    return grow(sink, extra, item_size)


cdef inline Status read_entry(Cursor rest, Entry* entry) noexcept nogil:
    """Find the key of a map entry. The last one counts, and none means the empty key."""
    cdef Field field
    cdef Status status
    entry.key = Cursor(rest.at, rest.at)
    entry.fields = rest
    while rest.at < rest.end:
        status = read_field(&rest, &field)
        if unlikely(status != OK):
            return status
        if field.tag == FIELD_1:
            if unlikely(entry.key.at != entry.key.end) and not is_utf8(entry.key):
                return KEY_NOT_UTF8
            entry.key = field.body
            if rest.at - entry.fields.at == field.body.end - field.body.at + 2:
                entry.fields.at = rest.at  # Nothing came before the key, so skip it next time.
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
