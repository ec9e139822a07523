from libc.stdint cimport int64_t, uint8_t

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._wire cimport Cursor


cdef enum:
    # The field numbers of a Feature's lists, as in `Kind`.
    NO_KIND = 0
    BYTES = 1
    FLOAT = 2
    INT64 = 3
    # This many bytes of a key's prefix may always be read, so short ones copy in one go.
    PREFIX_PADDING = 32
    MAX_RECORD_SIZE = 0x7FFFFFFF


cdef struct Output:
    Buffer memory
    size_t size


cdef struct Key:
    # The start of a map entry's content: the key's field, and the tag of the value.
    const uint8_t* prefix
    size_t size
    size_t name_at


cdef struct Column:
    Key key
    int kind
    int empty_kind          # The kind of a list with no values.
    const void* values      # int64, float32 or Cursor, by kind.
    const int64_t* splits   # Where each list starts, or NULL if all have `width` values.
    size_t width
    const int64_t* steps    # Where each row's lists start in a feature list, or else NULL.
    const uint8_t* absent   # Which rows leave the key out, or NULL.
    bint scalar             # Whether every row has one number, under a short key.


cdef bint put_list_entry(
    Output* out, const Key* key, int kind, const void* values, size_t count
) noexcept nogil
cdef bint put_entries(Output* out, const Column* column, size_t count, size_t row) noexcept nogil
cdef size_t tag_size(size_t content) noexcept nogil
cdef uint8_t* put_tag(uint8_t* at, uint8_t tag, size_t content) noexcept nogil
cdef bint make_room(Output* out, size_t size) noexcept nogil
cdef bint enclose(Output* out, size_t start, size_t gap, uint8_t tag) noexcept nogil
cdef Cursor span_of(object text) except *
