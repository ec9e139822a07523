"""Reads and checks a whole payload without a schema."""

cimport numpy as cnp
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc

from recordio.example.wire._lists cimport (
    BYTES_LIST, FLOAT_LIST, NO_KIND, Entry, Kind, Reading, Sink, next_message, read_entry,
    read_entry_feature, read_feature,
)
from recordio.example.wire._memory cimport new_array
from recordio.example.wire._strings cimport StringMaker
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, KEY_NOT_UTF8, OK, Cursor, Field, Status, explain, is_utf8, read_field,
    size_of,
)

import numpy as np

from recordio.errors import _malformed

cnp.import_array()

cdef cnp.dtype INT64 = np.dtype(np.int64), FLOAT32 = np.dtype(np.float32), OBJECT = np.dtype(object)

ctypedef object (*ValueReader)(Cursor fields, str key)


cdef int check(Status status, str key) except -1:
    if status != OK:
        raise _malformed(f"the payload is not a valid Example: {explain(status)}", key=key)
    return 0


cdef Cursor cursor_of(bytes payload):
    cdef const uint8_t* data = payload
    return Cursor(data, data + len(payload))


cdef dict read_map(bytes payload, unsigned tag, ValueReader read_value):
    cdef Cursor entries, body, rest = cursor_of(payload)
    cdef Entry entry
    cdef Status status = OK
    cdef dict found = {}
    while next_message(&rest, tag, &entries, &status):
        while next_message(&entries, FIELD_1, &body, &status):
            check(read_entry(body, &entry), None)
            check(OK if is_utf8(entry.key) else KEY_NOT_UTF8, None)
            key = entry.key.at[:size_of(entry.key)].decode("utf-8")
            found[key] = read_value(entry.fields, key)
    check(status, None)
    return found


cdef Kind read_into(Sink* sink, Kind wanted, Cursor fields, str key) except *:
    cdef Reading reading = Reading(wanted, NO_KIND, sink, 0, fields.end)
    check(read_entry_feature(fields, &reading), key)
    return reading.kind


cdef object count_values(Cursor fields, str key):
    cdef Sink counter = Sink(NULL, 0, 0, NULL)
    cdef int kind = read_into(&counter, NO_KIND, fields, key)
    return kind, counter.count


cdef object count_steps(Cursor fields, str key):
    cdef Sink counter = Sink(NULL, 0, 0, NULL)
    cdef Cursor piece, step
    cdef Reading reading
    cdef Status status = OK
    cdef size_t steps = 0
    while next_message(&fields, FIELD_2, &piece, &status):
        while next_message(&piece, FIELD_1, &step, &status):
            reading = Reading(NO_KIND, NO_KIND, &counter, 0, step.end)
            status = read_feature(step, &reading)
            steps += 1
    check(status, key)
    return steps


cdef object read_values(Cursor fields, str key):
    cdef Sink sink = Sink(NULL, 0, 0, NULL)
    cdef Kind kind = read_into(&sink, NO_KIND, fields, key)
    cdef cnp.npy_intp count = sink.count
    cdef cnp.ndarray array
    if kind > BYTES_LIST:
        array = new_array(FLOAT32 if kind == FLOAT_LIST else INT64, 1, &count)
        sink = Sink(<uint8_t*>cnp.PyArray_DATA(array), 0, count, NULL)
        read_into(&sink, kind, fields, key)
        return array

    cdef StringMaker strings = StringMaker()
    array = new_array(OBJECT, 1, &count)
    sink = Sink(<uint8_t*>malloc(count * sizeof(Cursor) + 1), 0, count, NULL)
    if sink.data == NULL:
        raise MemoryError
    try:
        read_into(&sink, kind, fields, key)
        strings.fill(array, <const Cursor*>sink.data, False)
        strings.finish()
    finally:
        free(sink.data)
    return array


def feature_values(bytes payload not None):
    """Each feature's values as a 1-d array."""
    return read_map(payload, FIELD_1, read_values)


def feature_counts(bytes payload not None):
    """Each feature's kind, and how many values it has."""
    return read_map(payload, FIELD_1, count_values)


def step_counts(bytes payload not None):
    """How many steps each feature list has."""
    return read_map(payload, FIELD_2, count_steps)


def has_foreign_fields(bytes payload not None):
    """Whether the payload has a field that neither Example nor SequenceExample has."""
    cdef Cursor rest = cursor_of(payload)
    cdef Field field
    while rest.at < rest.end:
        check(read_field(&rest, &field), None)
        if field.tag != FIELD_1 and field.tag != FIELD_2:
            return True
    return False
