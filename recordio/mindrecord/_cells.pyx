"""Splits a row into its fields, and converts their numbers."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT64_MAX, int32_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from recordio.example.wire._bits cimport likely, load32, load64, unlikely
from recordio.example.parse._narrow cimport convert_floats, convert_ints
from recordio.example.wire._wire cimport Cursor, size_of
from recordio.mindrecord._msgpack cimport (
    CUT, INTEGER, REAL, TEXT, Found, swap32, swap64, take_map, take_value,
)
from recordio.mindrecord._packing cimport Unpacker, start_unpacking, unpack
from recordio.mindrecord._slots cimport INTEGERS, STRING, fits_shape

import numpy as np

from recordio.errors import _malformed


cdef enum:
    PREFIX = 8
    STAGE = 512  # A multiple of 4, as `unpack` needs.


cdef bint split_row(Slots slots, const Record* record, Cell* cells, Fault* fault) noexcept nogil:
    """Fill one cell for each slot."""
    if unlikely(record.size < 2 * PREFIX or load64(record.data) > record.size - 2 * PREFIX):
        return fail(fault, BAD_ROW, -1)
    cdef Cursor raw = Cursor(record.data + PREFIX, record.data + PREFIX + load64(record.data))
    if slots.scalar_count and not split_raw(slots.slots, slots.scalar_count, raw, cells, fault):
        return False
    cdef Cursor blob = Cursor(raw.end + PREFIX, record.data + record.size)
    return split_blob(blob, cells, slots.scalar_count, slots.count, fault)


cdef inline int compare_name(const Slot* slot, const Cell* key) noexcept nogil:
    cdef int order = memcmp(slot.name, key.data, min(slot.name_size, key.content.size))
    if order:
        return order
    return (slot.name_size > key.content.size) - (slot.name_size < key.content.size)


cdef Py_ssize_t find_slot(const Slot* slots, size_t count, const Cell* key) noexcept nogil:
    cdef size_t low = 0, high = count, middle
    cdef int order
    while low < high:
        middle = (low + high) // 2
        order = compare_name(&slots[middle], key)
        if order == 0:
            return middle
        if order < 0:
            low = middle + 1
        else:
            high = middle
    return -1


cdef inline bint take_key(Cursor* rest, const Slot* slot) noexcept nogil:
    """Step over the slot's name, if it comes next in its usual spelling."""
    # The blob record's length follows the raw record, so a word can always be loaded.
    if size_of(rest[0]) <= slot.name_size or load64(rest.at) & slot.key_mask != slot.key:
        return False
    if slot.name_size > 7 and memcmp(rest.at + 8, slot.name + 7, slot.name_size - 7) != 0:
        return False
    rest.at += 1 + slot.name_size
    return True


cdef inline bint split_raw(
    const Slot* slots, size_t count, Cursor rest, Cell* cells, Fault* fault
) noexcept nogil:
    cdef uint64_t entry, entries = 0
    cdef size_t filled = 0, i
    cdef Py_ssize_t field
    cdef Cell key, ignored
    cdef Found found
    if not take_map(&rest, &entries):
        return fail(fault, BAD_MAP, -1)
    for i in range(count):
        cells[i].data = NULL
    for entry in range(entries):
        field = entry
        if unlikely(entry >= count or not take_key(&rest, &slots[entry])):
            if take_value(&rest, &key) != TEXT:
                return fail(fault, BAD_MAP, -1)
            field = find_slot(slots, count, &key)
            if field < 0:
                if take_value(&rest, &ignored) > TEXT:
                    return fail(fault, BAD_MAP, -1)
                continue
        if unlikely(cells[field].data != NULL):
            return fail(fault, REPEATED, field)
        found = take_value(&rest, &cells[field])
        if unlikely(not take_as_declared(&slots[field], found, &cells[field])):
            return fail(fault, BAD_MAP if found == CUT else WRONG_TYPE, field)
        filled += 1
    if unlikely(filled < count):
        for i in range(count):
            if cells[i].data == NULL:
                return fail(fault, MISSING, i)
    return rest.at == rest.end or fail(fault, BAD_MAP, -1)


cdef inline bint take_as_declared(const Slot* slot, Found found, Cell* cell) noexcept nogil:
    if slot.kind == INTEGERS:
        return found == INTEGER
    if slot.kind == STRING:
        return found == TEXT
    cdef double real
    if found == INTEGER:
        real = <double>cell.content.integer
        cell.content.real = real
    return found == REAL or found == INTEGER


cdef inline bint split_blob(
    Cursor rest, Cell* cells, size_t first, size_t stop, Fault* fault
) noexcept nogil:
    cdef size_t field
    cdef uint64_t size = size_of(rest)
    for field in range(first, stop):
        if stop - first > 1:
            if size_of(rest) < PREFIX:
                return fail(fault, BAD_BLOB, field)
            size = swap64(load64(rest.at))
            rest.at += PREFIX
            if size > size_of(rest):
                return fail(fault, BAD_BLOB, field)
        cells[field].data = rest.at
        cells[field].content.size = size
        rest.at += size
    return first == stop or rest.at == rest.end or fail(fault, BAD_BLOB, -1)


cdef Problem count_values(const Slot* slot, const Cell* cell, int64_t* count) noexcept nogil:
    """Count an array's values. There are never more of them than it has bytes."""
    cdef size_t size = cell.content.size
    if not slot.is_packed:
        count[0] = size >> (2 if slot.item_size == 4 else 3)
        if size & (slot.item_size - 1):
            return BAD_ARRAY
    elif size >= 4:
        count[0] = swap32(load32(cell.data))
        if <size_t>(count[0] + (count[0] + 3) // 4) > size - 4:
            return BAD_ARRAY
    else:
        count[0] = 0
        if size:
            return BAD_ARRAY
    return FINE if likely(fits_shape(slot, count[0])) else BAD_SHAPE


cdef Problem convert_array(
    const Slot* slot, const Cell* cell, size_t count, Target target, uint8_t* out
) noexcept nogil:
    """Write the `count` values that `count_values` found to `out`, which is aligned."""
    if cell.content.size == 0:
        return FINE
    if slot.kind == INTEGERS:
        return convert_integers(slot, cell, count, target, out)
    if target.item_size == slot.item_size:
        memcpy(out, cell.data, cell.content.size)
        return FINE
    if slot.item_size == 8:
        return FINE if convert_doubles(cell.data, count, out, target.item_size) == count else (
            OUT_OF_RANGE
        )
    cdef float[STAGE] stage
    cdef size_t step, done = 0
    while done < count:
        step = min(count - done, <size_t>STAGE)
        memcpy(stage, cell.data + 4 * done, 4 * step)
        if convert_floats(stage, step, out + done * target.item_size, target.item_size) < step:
            return OUT_OF_RANGE
        done += step
    return FINE


cdef inline Problem convert_integers(
    const Slot* slot, const Cell* cell, size_t count, Target target, uint8_t* out
) noexcept nogil:
    cdef int64_t[STAGE] stage
    cdef size_t i, step, done = 0
    cdef Unpacker unpacker = Unpacker(NULL, NULL, NULL)
    if slot.is_packed:
        unpacker = start_unpacking(cell.data, cell.content.size, count)
    while done < count:
        step = min(count - done, <size_t>STAGE)
        if slot.is_packed:
            if not unpack(&unpacker, stage, step):
                return BAD_ARRAY
        elif slot.item_size == 8:
            memcpy(stage, cell.data + 8 * done, 8 * step)
        else:
            for i in range(step):
                stage[i] = <int32_t>load32(cell.data + 4 * (done + i))
        if convert_ints(stage, step, target.allowed, out, target.item_size) < step:
            return OUT_OF_RANGE
        out += step * target.item_size
        done += step
    return FINE if unpacker.at == unpacker.end else BAD_ARRAY


cdef size_t convert_doubles(
    const uint8_t* values, size_t count, uint8_t* out, size_t size
) noexcept nogil:
    """Convert to floats of `size` bytes, and return how many fit before the first overflow."""
    cdef size_t i
    cdef double value = 0
    cdef float single
    if size == 8:
        memcpy(out, values, 8 * count)
        return count
    for i in range(count):
        memcpy(&value, values + 8 * i, 8)
        if unlikely(3.4028235677973366e38 <= fabs(value) < INFINITY):
            return i
        single = <float>value
        if size == 4:
            (<float*>out)[i] = single
        else:
            single = rounded_to_odd(value, single)
            if convert_floats(&single, 1, out + 2 * i, 2) == 0:
                return i
    return count


cdef inline float rounded_to_odd(double value, float nearest) noexcept nogil:
    """Rounding this to float16 gives what rounding `value` directly would."""
    cdef uint32_t bits = load32(&nearest)
    if nearest < value or nearest > value:
        bits = (bits - (fabs(nearest) > fabs(value))) | 1
        memcpy(&nearest, &bits, 4)
    return nearest


cdef Target target_of(dtype) except *:
    if dtype.kind not in "iu":
        return Target(dtype.itemsize, Range(0, 1))
    limits = np.iinfo(dtype)
    return Target(dtype.itemsize, Range(limits.min, min(limits.max, <object>INT64_MAX)))


cdef dict REASONS = {
    BAD_ROW: "the row's two records do not fit their lengths",
    BAD_MAP: "the raw record is not one MessagePack map of numbers and strings",
    BAD_BLOB: "the lengths in the blob record do not add up to its size",
    MISSING: "the raw record lacks it",
    REPEATED: "the raw record has it twice",
    WRONG_TYPE: "the raw record holds something other than the schema's {field}",
    BAD_ARRAY: "its bytes are not an array of the schema's {field}",
    BAD_SHAPE: "it has {found} values, which do not fit the schema's {field}",
    NOT_UTF8: "the string is not UTF-8",
    OUT_OF_RANGE: "a value does not fit the schema's {field}",
}


cdef object error_of(Slots slots, Fault fault, Py_ssize_t row):
    """The error for a row that is at odds with its file's own schema."""
    if fault.problem == NO_MEMORY:
        return MemoryError()
    if fault.field < 0:
        return _malformed(REASONS[fault.problem], row)
    field = slots.fields[fault.field]
    reason = REASONS[fault.problem].format(field=field.describe(), found=fault.found)
    return _malformed(reason, row, field.name)
