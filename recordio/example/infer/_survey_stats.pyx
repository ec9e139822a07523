# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Measures a Feature: its kind, its count, its range and what its bytes look like."""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset

from recordio.example.wire._buffer cimport reserve
from recordio.example.wire._lists cimport (
    BYTES_LIST, FLOAT_LIST, INT64_LIST, NO_KIND, Reading, Sink, item_size_of, next_message,
    read_entry_feature, read_feature,
)
from recordio.example.wire._wire cimport (
    DELIMITED, FIELD_1, FIELD_2, NO_MEMORY, OK, VARINT, Field, is_utf8, read_field, read_varint,
    size_of,
)


cdef enum:
    # Of TensorProto. The first is also the tag of a dimension's size.
    DTYPE_TAG = 1 << 3 | VARINT
    CONTENT_TAG = 4 << 3 | DELIMITED
    FIRST_VALUE_FIELD = 4
    LAST_VALUE_FIELD = 17
    LAST_DTYPE = 33


cdef inline void widen(Span* span, int64_t least, int64_t most) noexcept nogil:
    span.least = min(span.least, least)
    span.most = max(span.most, most)


cdef void clear(Stats* stats) noexcept nogil:
    stats.kinds = stats.records = stats.nulls = stats.empties = stats.nans = 0
    stats.counts = stats.steps = stats.ints = Span(INT64_MAX, INT64_MIN)
    stats.least_float = INFINITY
    stats.most_float = -INFINITY
    stats.has_contents = False


cdef inline Contents* contents_of(Stats* stats) noexcept nogil:
    if not stats.has_contents:
        stats.has_contents = True
        memset(&stats.contents, 0, sizeof(Contents))
        stats.contents.sizes = Span(INT64_MAX, INT64_MIN)
    return &stats.contents


cdef void merge_tensor(Contents* contents, const TensorType* other) noexcept nogil:
    """Call this before the other tensors are counted."""
    cdef TensorType* tensor = &contents.tensor
    cdef int axis
    if not contents.looks[<int>TENSOR]:
        tensor[0] = other[0]
    if tensor.code != other.code:
        tensor.code = VARIES
    if tensor.rank != other.rank:
        tensor.rank = VARIES
    for axis in range(tensor.rank):
        if tensor.dims[axis] != other.dims[axis]:
            tensor.dims[axis] = VARIES


cdef void merge(Stats* stats, const Stats* other) noexcept nogil:
    stats.kinds |= other.kinds
    stats.records += other.records
    stats.nulls += other.nulls
    stats.empties += other.empties
    stats.nans += other.nans
    widen(&stats.counts, other.counts.least, other.counts.most)
    widen(&stats.steps, other.steps.least, other.steps.most)
    widen(&stats.ints, other.ints.least, other.ints.most)
    stats.least_float = min(stats.least_float, other.least_float)
    stats.most_float = max(stats.most_float, other.most_float)
    if not other.has_contents:
        return
    cdef Contents* contents = contents_of(stats)
    cdef int look
    widen(&contents.sizes, other.contents.sizes.least, other.contents.sizes.most)
    if other.contents.looks[<int>TENSOR]:
        merge_tensor(contents, &other.contents.tensor)
    for look in range(<int>LOOKS):
        contents.looks[look] += other.contents.looks[look]


cdef bint read_shape(Cursor dims, TensorType* tensor, double* elements) noexcept nogil:
    cdef Field dim
    cdef uint64_t size
    cdef size_t rank = 0
    while dims.at < dims.end:
        if read_field(&dims, &dim) != OK or dim.tag != FIELD_2:
            return False
        size = 0
        if dim.body.at < dim.body.end:
            if dim.body.at[0] != DTYPE_TAG:
                return False
            dim.body.at += 1
            if read_varint(&dim.body, &size) != OK or size > <uint64_t>INT64_MAX:
                return False
        if rank < MAX_RANK:
            tensor.dims[rank] = <int64_t>size
        rank += 1
        elements[0] *= size
    tensor.rank = <int>rank if rank <= MAX_RANK else VARIES
    return True


cdef bint is_tensor(Cursor rest, TensorType* tensor) noexcept nogil:
    """Stricter than parsing: a dtype, a shape and values, as every writer orders them."""
    cdef Field field
    cdef double elements = 1
    if size_of(rest) < 4 or rest.at[0] != DTYPE_TAG or not 0 < rest.at[1] <= LAST_DTYPE:
        return False
    memset(tensor, 0, sizeof(TensorType))
    tensor.code = rest.at[1]
    rest.at += 2
    if read_field(&rest, &field) != OK or field.tag != FIELD_2:
        return False
    if not read_shape(field.body, tensor, &elements):
        return False
    if rest.at == rest.end:
        return elements == 0
    while rest.at < rest.end:
        if read_field(&rest, &field) != OK:
            return False
        if not FIRST_VALUE_FIELD <= field.tag >> 3 <= LAST_VALUE_FIELD:
            return False
        if field.tag == CONTENT_TAG and not elements <= size_of(field.body) <= 16 * elements:
            return False
    return True


cdef bint is_text(Cursor value) noexcept nogil:
    """Raw numbers are often valid UTF-8 too, but hardly ever free of control characters."""
    cdef const uint8_t* at = value.at
    cdef uint8_t bits = 0
    while at < value.end:
        if at[0] < 0x20 and not 0x09 <= at[0] <= 0x0D:
            return False
        bits |= at[0]
        at += 1
    return bits < 0x80 or is_utf8(value)


cdef void add_bytes(Contents* contents, Cursor value) noexcept nogil:
    cdef size_t size = size_of(value)
    cdef TensorType tensor
    cdef Look look = BINARY
    if size == 0:
        look = EMPTY
    elif size >= 8 and memcmp(value.at, b"\x89PNG\r\n\x1a\n", 8) == 0:
        look = PNG
    elif size >= 4 and memcmp(value.at, b"\xff\xd8\xff", 3) == 0 and value.at[3] >= 0xC0:
        look = JPEG
    elif is_tensor(value, &tensor):
        look = TENSOR
        merge_tensor(contents, &tensor)
    elif is_text(value):
        look = TEXT
    contents.looks[<int>look] += 1
    widen(&contents.sizes, size, size)


cdef void add_ints(Stats* stats, const int64_t* values, size_t count) noexcept nogil:
    cdef Span span = stats.ints
    cdef size_t i
    for i in range(count):
        widen(&span, values[i], values[i])
    stats.ints = span


cdef void add_floats(Stats* stats, const float* values, size_t count) noexcept nogil:
    cdef float least = stats.least_float, most = stats.most_float
    cdef size_t i, nans = 0
    for i in range(count):
        # Every comparison with a NaN is false, so it changes neither bound.
        least = values[i] if values[i] < least else least
        most = values[i] if values[i] > most else most
        nans += values[i] != values[i]
    stats.least_float = least
    stats.most_float = most
    stats.nans += nans


cdef Status measure(
    Stats* stats, Cursor message, bint is_step, Kind* likely, Reader* reader
) noexcept nogil:
    cdef Sink sink
    cdef Reading reading
    cdef Status status
    cdef size_t i
    while True:  # Twice if the kind was another, or the values did not fit.
        sink = Sink(reader.scratch.data, 0, reader.scratch.capacity // sizeof(Cursor), NULL)
        sink.capacity *= 1 if likely[0] == BYTES_LIST else 2
        reading = Reading(likely[0], NO_KIND, &sink, 0, reader.payload.end)
        if is_step:
            status = read_feature(message, &reading)
        else:
            status = read_entry_feature(message, &reading)
        if status != OK:
            return status
        if sink.count == 0 or reading.kind == likely[0] and sink.count <= sink.capacity:
            break
        likely[0] = reading.kind
        if not reserve(&reader.scratch, (sink.count + 1) * max(item_size_of(likely[0]), 8U)):
            return NO_MEMORY

    if reading.kind == NO_KIND:
        stats.nulls += 1
        return OK
    stats.kinds |= 1U << <int>reading.kind
    if sink.count == 0:
        stats.empties += 1
        return OK
    widen(&stats.counts, sink.count, sink.count)
    if reading.kind == INT64_LIST:
        add_ints(stats, <const int64_t*>sink.data, sink.count)
    elif reading.kind == FLOAT_LIST:
        add_floats(stats, <const float*>sink.data, sink.count)
    else:
        for i in range(sink.count):
            add_bytes(contents_of(stats), (<const Cursor*>sink.data)[i])
    return OK


cdef Status add_feature(Stats* stats, Cursor fields, Kind* likely, Reader* reader) noexcept nogil:
    stats.records += 1
    return measure(stats, fields, False, likely, reader)


cdef Status add_steps(Stats* stats, Cursor fields, Kind* likely, Reader* reader) noexcept nogil:
    cdef Cursor piece, step
    cdef Status status = OK
    cdef int64_t steps = 0
    while next_message(&fields, FIELD_2, &piece, &status):
        while next_message(&piece, FIELD_1, &step, &status):
            status = measure(stats, step, True, likely, reader)
            steps += 1
    stats.records += 1
    widen(&stats.steps, steps, steps)
    return status
