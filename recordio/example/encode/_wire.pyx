"""Writes the map entries of Examples, as protobuf would. False means that memory ran out.

A length comes before its content, but is known only afterwards. So the content is written
after a gap of the likely size, and moved in the rare case that the guess was wrong.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove

from recordio.example.wire._bits cimport load32, prefetch, store32, store64, unlikely
from recordio.example.wire._buffer cimport reserve
from recordio.example.wire._wire cimport FIELD_1, Cursor, size_of


cdef extern from "recordio/example/encode/_varints.h" nogil:
    size_t varint_size "rio_varint_size"(uint64_t value)
    uint8_t* put_varint "rio_put_varint"(uint8_t* at, uint64_t value)
    uint8_t* put_varints "rio_put_varints"(uint8_t* at, const uint64_t* values, size_t count)


cdef enum:
    # Room for every tag and length of one entry, and for stores that overshoot.
    SLACK = 128
    LONGEST_NUMBER = PREFIX_PADDING + 17


cdef bint make_room(Output* out, size_t size) noexcept nogil:
    return reserve(&out.memory, out.size + size + SLACK)


cdef inline size_t length_size(size_t length) noexcept nogil:
    return 1 if length < 0x80 else varint_size(length)


cdef inline uint8_t* put_length(uint8_t* at, size_t length) noexcept nogil:
    # A byte at a time, because the content may already lie right behind.
    while length >= 0x80:
        at[0] = <uint8_t>(length | 0x80)
        length >>= 7
        at += 1
    at[0] = <uint8_t>length
    return at + 1


cdef size_t tag_size(size_t content) noexcept nogil:
    return 1 + length_size(content)


cdef uint8_t* put_tag(uint8_t* at, uint8_t tag, size_t content) noexcept nogil:
    at[0] = tag
    return put_length(at + 1, content)


cdef bint enclose(Output* out, size_t start, size_t gap, uint8_t tag) noexcept nogil:
    """Make a field of what was written after the `gap` at `start`."""
    cdef size_t content = out.size - start - gap
    cdef size_t needed = tag_size(content)
    if unlikely(needed != gap):
        if not make_room(out, needed):
            return False
        memmove(out.memory.data + start + needed, out.memory.data + start + gap, content)
        out.size = start + needed + content
    put_tag(out.memory.data + start, tag, content)
    return True


cdef struct Sizes:
    # The contents of the messages around a list's values, innermost first.
    size_t list
    size_t feature
    size_t entry
    size_t head  # All that comes before the values.


cdef inline Sizes sizes_around(const Key* key, int kind, size_t values) noexcept nogil:
    """With no key, the Feature is a step of a feature list, and stands in for the entry."""
    cdef Sizes sizes
    sizes.list = values + tag_size(values) if values and kind != BYTES else values
    sizes.feature = sizes.list + tag_size(sizes.list) if kind != NO_KIND else 0
    sizes.entry = sizes.feature
    if key != NULL:
        sizes.entry += key.size + length_size(sizes.feature)
    sizes.head = tag_size(sizes.entry) + sizes.entry - values
    return sizes


cdef inline uint8_t* put_texts(uint8_t* at, const Cursor* texts, size_t count) noexcept nogil:
    cdef size_t i, size
    for i in range(count):
        size = size_of(texts[i])
        at = put_tag(at, FIELD_1, size)
        if size:
            memcpy(at, texts[i].at, size)
        at += size
    return at


cdef bint put_list(
    Output* out, const Key* key, int kind, const void* values, size_t count
) noexcept nogil:
    cdef const Cursor* texts = <const Cursor*>values
    cdef size_t i, size = 4 * count if kind == FLOAT else count
    if kind == BYTES:
        size = 0
        for i in range(count):
            size += size_of(texts[i]) + tag_size(size_of(texts[i]))
    cdef Sizes sizes = sizes_around(key, kind, size)
    cdef size_t gap = sizes.head
    if not make_room(out, gap + (10 * count if kind == INT64 else size)):
        return False
    cdef uint8_t* at = out.memory.data + out.size
    if count == 0:
        pass
    elif kind == INT64:
        size = put_varints(at + gap, <const uint64_t*>values, count) - (at + gap)
        sizes = sizes_around(key, kind, size)
        if sizes.head != gap:
            memmove(at + sizes.head, at + gap, size)
    elif kind == FLOAT:
        memcpy(at + gap, values, size)
    else:
        put_texts(at + gap, texts, count)
    out.size += sizes.head + size
    at = put_tag(at, FIELD_1, sizes.entry)
    if key != NULL:
        memcpy(at, key.prefix, key.size)
        at = put_length(at + key.size, sizes.feature)
    if kind != NO_KIND:
        at = put_tag(at, kind << 3 | 2, sizes.list)
    if count and kind != BYTES:
        put_tag(at, FIELD_1, size)
    return True


cdef inline uint8_t* put_number(
    uint8_t* at, const Key* key, int kind, const void* value
) noexcept nogil:
    """The entry of one number under a short key, in which every length takes one byte."""
    cdef size_t key_size = key.size
    cdef uint8_t* head = at + 2 + key_size
    cdef uint64_t size = varint_size((<const uint64_t*>value)[0]) if kind == INT64 else 4
    memcpy(at + 2, key.prefix, PREFIX_PADDING)
    at[0] = FIELD_1
    at[1] = <uint8_t>(key_size + 5 + size)
    # The Feature's length, the list's tag and length, and the values' tag and length.
    store64(head, 0x000A020204ULL + (<uint64_t>kind << 11) + size * 0x0100010001ULL)
    if kind == INT64:
        put_varint(head + 5, (<const uint64_t*>value)[0])
    else:
        store32(head + 5, load32(value))
    return head + 5 + size


cdef bint put_list_entry(
    Output* out, const Key* key, int kind, const void* values, size_t count
) noexcept nogil:
    if count != 1 or kind == BYTES or key.size > PREFIX_PADDING:
        return put_list(out, key, kind, values, count)
    if unlikely(not make_room(out, 0)):
        return False
    out.size = put_number(out.memory.data + out.size, key, kind, values) - out.memory.data
    return True


cdef inline const void* list_at(const Column* column, size_t index, size_t* count) noexcept nogil:
    cdef size_t first = index * column.width
    count[0] = column.width
    if column.splits != NULL:
        first = column.splits[index]
        count[0] = column.splits[index + 1] - first
    if count[0] == 0:
        return NULL
    if column.kind == BYTES:
        return <const Cursor*>column.values + first
    return <const uint8_t*>column.values + first * (8 if column.kind == INT64 else 4)


cdef bint put_feature_list(Output* out, const Column* column, size_t row) noexcept nogil:
    cdef size_t start = out.size, count, gap = 4 + column.key.size
    cdef int64_t step
    cdef const void* values
    if not make_room(out, gap):
        return False
    out.size += gap
    for step in range(column.steps[row], column.steps[row + 1]):
        values = list_at(column, step, &count)
        if not put_list(out, NULL, column.kind if count else column.empty_kind, values, count):
            return False
    cdef size_t steps = out.size - start - gap
    cdef size_t entry = column.key.size + length_size(steps) + steps
    cdef size_t head = tag_size(entry) + entry - steps
    if not make_room(out, 0):
        return False
    cdef uint8_t* at = out.memory.data + start
    memmove(at + head, at + gap, steps)
    at = put_tag(at, FIELD_1, entry)
    memcpy(at, column.key.prefix, column.key.size)
    put_length(at + column.key.size, steps)
    out.size = start + head + steps
    return True


cdef bint put_entry(Output* out, const Column* column, size_t row) noexcept nogil:
    if column.absent != NULL and column.absent[row]:
        return True
    if column.steps != NULL:
        return put_feature_list(out, column, row)
    cdef size_t count
    cdef const void* values = list_at(column, row, &count)
    cdef int kind = column.kind if count else column.empty_kind
    return put_list_entry(out, &column.key, kind, values, count)


cdef bint put_entries(Output* out, const Column* column, size_t count, size_t row) noexcept nogil:
    cdef const Column* end = column + count
    cdef const uint8_t* value
    cdef uint8_t* at
    while column != end:
        if not column.scalar:
            if not put_entry(out, column, row):
                return False
            column += 1
            continue
        if not make_room(out, LONGEST_NUMBER * (end - column)):
            return False
        at = out.memory.data + out.size
        while column != end and column.scalar:
            if column.kind == INT64:
                value = <const uint8_t*>column.values + 8 * row
                at = put_number(at, &column.key, INT64, value)
            else:
                value = <const uint8_t*>column.values + 4 * row
                at = put_number(at, &column.key, FLOAT, value)
            # A table has more columns than the processor follows by itself.
            prefetch(<const void*>(<uintptr_t>value + 128))
            column += 1
        out.size = at - out.memory.data
    return True


cdef Cursor span_of(object text) except *:
    """The memory of a bytes object or an ASCII str, valid for as long as it lives."""
    cdef Py_ssize_t size
    cdef const char* start
    if isinstance(text, bytes):
        start, size = PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text)
    else:
        start = PyUnicode_AsUTF8AndSize(text, &size)
    return Cursor(<const uint8_t*>start, <const uint8_t*>start + size)
