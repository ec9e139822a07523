# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Reads a Feature's values by protobuf's rules, however they are packed or split."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport SIZE_MAX, uint8_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

from recordio.example.wire._bits cimport (
    HIGH_BITS, join_septets, likely, load32, load64, prefetch, store32, unlikely,
)
from recordio.example.wire._pages cimport prefer_huge_pages
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_3, FIXED32, LONG_VARINT, NO_MEMORY, OK, PARTIAL_FLOAT, TRUNCATED,
    VARINT, Cursor, Field, Status, read_field, read_varint, size_of,
)

from recordio._runtime._platform import PORTABLE


cdef extern from "recordio/example/wire/_varints.h" nogil:
    const size_t VARINT_SLACK "RIO_STEP_WRITES"
    bint rio_use_vector_varints()
    size_t rio_count_varints(const uint8_t* at, const uint8_t* end)
    ptrdiff_t rio_decode_varints(
        const uint8_t* at, const uint8_t* end, const uint8_t* readable, uint64_t* out, size_t room
    )


cdef enum:
    UNPACKED_INT = 1 << 3 | VARINT
    UNPACKED_FLOAT = 1 << 3 | FIXED32
    # Room for a value in each byte can be ten times too much, which matters in long lists.
    WORTH_COUNTING = 1 << 12
    # A step of one number is `0a size kind size 0a size value`.
    STEP_HEADER = 6


VECTORISED = not PORTABLE and rio_use_vector_varints()


cdef bint grow(Sink* sink, size_t extra, size_t item_size) noexcept nogil:
    cdef const Progress* progress = sink.growth
    cdef size_t needed = sink.count + extra
    # Expect the other bytes to be like those so far, with some margin, since moving is costly.
    # No batch has more values than bytes.
    cdef double foreseen = 0
    if progress.bytes_reached:
        foreseen = 1.125 * needed * progress.payload_bytes / progress.bytes_reached
    cdef size_t capacity = <size_t>min(foreseen, <double>progress.payload_bytes)
    capacity = max(capacity, needed, 2 * sink.capacity)
    if capacity > SIZE_MAX // item_size:
        return False
    cdef void* moved = realloc(sink.data, capacity * item_size)
    if moved == NULL:
        return False
    prefer_huge_pages(moved, capacity * item_size)
    sink.data = <uint8_t*>moved
    sink.capacity = capacity
    return True


cdef inline Status add_bytes(Cursor value, Sink* sink) noexcept nogil:
    if unlikely(not make_room(sink, 1, sizeof(Cursor))):
        return NO_MEMORY
    if likely(sink.count < sink.capacity):
        (<Cursor*>sink.data)[sink.count] = value
    sink.count += 1
    return OK


cdef inline Status add_floats(Cursor packed, Sink* sink) noexcept nogil:
    cdef size_t count = size_of(packed) // 4
    if unlikely(size_of(packed) % 4):
        return PARTIAL_FLOAT
    if unlikely(not make_room(sink, count, 4)):
        return NO_MEMORY
    if likely(count != 0 and sink.count + count <= sink.capacity):
        memcpy(sink.data + 4 * sink.count, packed.at, 4 * count)
    sink.count += count
    return OK


cdef inline Status add_ints(Cursor packed, Sink* sink, const uint8_t* readable) noexcept nogil:
    if unlikely(packed.at == packed.end):
        return OK
    if unlikely((packed.end - 1)[0] >= 0x80):
        return TRUNCATED
    cdef size_t most = size_of(packed)
    if unlikely(most >= WORTH_COUNTING) and sink.growth != NULL:
        if sink.count + most + VARINT_SLACK > sink.capacity:
            most = rio_count_varints(packed.at, packed.end)
    if unlikely(not make_room(sink, most + VARINT_SLACK, 8)):
        return NO_MEMORY
    cdef uint64_t* out = NULL
    cdef size_t room = 0
    if likely(sink.count < sink.capacity):
        out = <uint64_t*>sink.data + sink.count
        room = sink.capacity - sink.count
    cdef ptrdiff_t count = rio_decode_varints(packed.at, packed.end, readable, out, room)
    if unlikely(count < 0):
        return LONG_VARINT
    sink.count += count
    return OK


cdef inline Status read_list(
    Cursor rest, Kind kind, Sink* sink, const uint8_t* readable
) noexcept nogil:
    cdef Field field
    cdef Status status = OK
    while status == OK and rest.at < rest.end:
        status = read_field(&rest, &field)
        if unlikely(status != OK):
            break
        if kind == INT64_LIST:
            if field.tag == FIELD_1 or field.tag == UNPACKED_INT:
                status = add_ints(field.body, sink, readable)
        elif kind == FLOAT_LIST:
            if field.tag == FIELD_1 or field.tag == UNPACKED_FLOAT:
                status = add_floats(field.body, sink)
        elif field.tag == FIELD_1:
            status = add_bytes(field.body, sink)
    return status


cdef Status read_any_feature(Cursor feature, Reading* reading) noexcept nogil:
    cdef Field field
    cdef Kind kind
    cdef Sink counter
    cdef Sink* sink
    cdef Status status = OK
    while status == OK and feature.at < feature.end:
        status = read_field(&feature, &field)
        if unlikely(status != OK or field.tag > FIELD_3 or field.tag & 7 != FIELD_1 & 7):
            continue
        kind = <Kind>(field.tag >> 3)
        sink = reading.sink
        if kind != reading.kind:
            reading.kind = kind
            sink.count = reading.start
        if unlikely(kind != reading.wanted):
            counter = Sink(NULL, sink.count, 0, NULL)
            sink = &counter
        status = read_list(field.body, kind, sink, reading.readable)
        reading.sink.count = sink.count
    return status


cdef Status add_chunk(Cursor chunk, Reading* reading) noexcept nogil:
    """Read a Feature that is one bytes value, or one packed run, of the wanted kind."""
    reading.kind = reading.wanted
    if reading.kind == INT64_LIST:
        return add_ints(chunk, reading.sink, reading.readable)
    if reading.kind == FLOAT_LIST:
        return add_floats(chunk, reading.sink)
    return add_bytes(chunk, reading.sink)


cdef inline bint is_single_step(const uint8_t* at, Kind kind, size_t size) noexcept nogil:
    # A feature list's own tag and size come before its first step, so two bytes can be read there.
    return load64(at - 2) >> 16 == scalar_header(FIELD_1, kind, size)


cdef inline const uint8_t* add_int_steps(Cursor rest, Sink* sink) noexcept nogil:
    cdef uint64_t* out = <uint64_t*>sink.data + sink.count
    cdef uint64_t word
    cdef size_t size
    cdef Cursor value
    while size_of(rest) > STEP_HEADER:
        size = rest.at[5]
        if unlikely(size - 1 >= 10 or STEP_HEADER + size > size_of(rest)):
            break
        if unlikely(not is_single_step(rest.at, INT64_LIST, size)):
            break
        value = Cursor(rest.at + STEP_HEADER, rest.at + STEP_HEADER + size)
        if likely(size <= 8):
            word = load64(value.end - 8) >> 64 - 8 * size
            if unlikely(word & HIGH_BITS != HIGH_BITS >> 8 >> 64 - 8 * size):
                break
            out[0] = join_septets(word)
        elif read_varint(&value, out) != OK or value.at != value.end:
            break
        out += 1
        rest.at = value.end
    sink.count = out - <uint64_t*>sink.data
    return rest.at


cdef inline const uint8_t* add_float_steps(Cursor rest, Sink* sink) noexcept nogil:
    cdef uint8_t* out = sink.data + 4 * sink.count
    while size_of(rest) >= STEP_HEADER + 4 and likely(is_single_step(rest.at, FLOAT_LIST, 4)):
        store32(out, load32(rest.at + STEP_HEADER))
        out += 4
        rest.at += STEP_HEADER + 4
    sink.count = (out - sink.data) // 4
    return rest.at


cdef inline const uint8_t* add_bytes_steps(Cursor rest, Sink* sink) noexcept nogil:
    cdef Cursor after = rest
    cdef Field step
    while rest.at < rest.end and read_field(&after, &step) == OK and step.tag == FIELD_1:
        # Frames are mostly of one size, and each header would otherwise wait for the one before.
        prefetch(<const void*>(<size_t>after.at + 8 * <size_t>(after.at - rest.at)))
        if not (enter_sole_field(&step.body, FIELD_1) and enter_sole_field(&step.body, FIELD_1)):
            break
        if add_bytes(step.body, sink) != OK:
            break
        rest = after
    return rest.at


cdef void add_single_steps(Cursor* steps, Kind kind, Sink* sink) noexcept nogil:
    """Take a feature list's steps while each is one value of `kind`, written in the usual way.

    The sink must be one that grows. Whatever is left, damage included, is for `read_feature`.
    """
    if kind == BYTES_LIST:
        steps.at = add_bytes_steps(steps[0], sink)
    elif size_of(steps[0]) <= STEP_HEADER or not is_single_step(steps.at, kind, steps.at[5]):
        return
    elif kind == FLOAT_LIST:
        if make_room(sink, size_of(steps[0]) // (STEP_HEADER + 4) + 1, 4):
            steps.at = add_float_steps(steps[0], sink)
    elif make_room(sink, size_of(steps[0]) // (STEP_HEADER + 1), 8):
        steps.at = add_int_steps(steps[0], sink)
