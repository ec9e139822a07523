"""Measures the records of a table, and then encodes any range of them."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport store32, store64
from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio.example.wire._memory cimport adopt
from recordio.mindrecord._msgpack cimport (
    Cell, put_integer, put_map, put_real, put_text_size, swap64,
)
from recordio.mindrecord._packing cimport pack, packed_size, packing_room
from recordio.mindrecord._slots cimport INTEGERS, REALS, Slot, Slots
from recordio.mindrecord._table cimport Table

import numpy as np

cnp.import_array()

cdef cnp.dtype UINT8 = np.dtype(np.uint8)


cdef enum:
    PREFIX = 8
    SPARE = 16  # Numbers are written a word at a time.
    RAW_PLACEHOLDER_SIZE = 5
    BLOB_PLACEHOLDER_SIZE = 4


cdef const char* RAW_PLACEHOLDER = b"\x81\xa2id\x00"


@cython.final
cdef class Encoder:
    """The table must be full, and must not change any more.

    Attributes:
        raw_bounds: Where each raw record would start if all lay in one run, and then their end.
        blob_bounds: The same for the blob records.
        saved: How many bytes packing saves. It may be negative.
    """

    cdef Table table
    cdef Slots slots
    cdef readonly object raw_bounds
    cdef readonly object blob_bounds
    cdef readonly int64_t saved

    def __cinit__(self, Table table not None):
        self.table = table
        self.slots = table.slots
        self.raw_bounds = np.zeros(table.rows + 1, np.int64)
        self.blob_bounds = np.zeros(table.rows + 1, np.int64)
        cdef int64_t[::1] raw = self.raw_bounds, blob = self.blob_bounds
        cdef size_t keys = size_of_keys(self.slots)
        cdef const Cell* cells = table.cells
        cdef Py_ssize_t row
        with nogil:
            for row in range(table.rows):
                raw[row + 1] = raw[row] + PREFIX + keys + size_of_scalars(self.slots, cells)
                blob[row + 1] = blob[row] + PREFIX + size_of_blob(self.slots, cells, &self.saved)
                cells += self.slots.count

    def encode(self, bint blob, Py_ssize_t start, Py_ssize_t stop):
        """The raw or blob records of these rows, as a uint8 array."""
        if not 0 <= start <= stop <= self.table.rows:
            raise IndexError(f"rows {start} to {stop} are out of range")
        cdef const int64_t[::1] bounds = self.blob_bounds if blob else self.raw_bounds
        cdef cnp.npy_intp size = bounds[stop] - bounds[start], used = 0
        cdef Buffer out = Buffer(NULL, 0)
        cdef const Cell* cells
        cdef uint8_t* at
        cdef Py_ssize_t row
        cdef size_t room
        try:
            with nogil:
                for row in range(start, stop):
                    cells = self.table.cells + row * self.slots.count
                    room = used + room_for_blob(self.slots, cells) if blob else 0
                    if not reserve(&out, max(room, <size_t>size) + SPARE):
                        raise MemoryError
                    at = out.data + used + PREFIX
                    at = put_blob(at, self.slots, cells) if blob else put_raw(at, self.slots, cells)
                    store64(out.data + used, at - out.data - used - PREFIX)
                    used = at - out.data
                    if used != bounds[row + 1] - bounds[start]:
                        raise RuntimeError("an array was changed while it was being written")
            return adopt(<void**>&out.data, UINT8, 1, &size)
        finally:
            release(&out)


cdef inline size_t size_of_text(size_t size) noexcept nogil:
    cdef uint8_t[SPARE] scratch
    return put_text_size(scratch, <uint32_t>size) - &scratch[0] + size


cdef size_t size_of_keys(Slots slots) noexcept:
    """What every raw record spends besides its values."""
    cdef uint8_t[SPARE] scratch
    cdef size_t field, size = put_map(scratch, slots.scalar_count) - &scratch[0]
    for field in range(slots.scalar_count):
        size += size_of_text(slots.slots[field].name_size)
    return size if slots.scalar_count else <size_t>RAW_PLACEHOLDER_SIZE


cdef inline size_t size_of_scalars(Slots slots, const Cell* cells) noexcept nogil:
    cdef uint8_t[SPARE] scratch
    cdef size_t field, size = 0
    for field in range(slots.scalar_count):
        if slots.slots[field].kind == INTEGERS:
            size += put_integer(scratch, cells[field].content.integer) - &scratch[0]
        elif slots.slots[field].kind == REALS:
            size += put_real(scratch, cells[field].content.real) - &scratch[0]
        else:
            size += size_of_text(cells[field].content.size)
    return size


cdef inline uint8_t* put_bytes(uint8_t* at, const void* data, size_t size) noexcept nogil:
    if size:
        memcpy(at, data, size)
    return at + size


cdef inline uint8_t* put_text(uint8_t* at, const uint8_t* data, size_t size) noexcept nogil:
    return put_bytes(put_text_size(at, <uint32_t>size), data, size)


cdef inline uint8_t* put_raw(uint8_t* at, Slots slots, const Cell* cells) noexcept nogil:
    cdef size_t field
    cdef const Slot* slot
    if slots.scalar_count == 0:
        return put_bytes(at, RAW_PLACEHOLDER, RAW_PLACEHOLDER_SIZE)
    at = put_map(at, slots.scalar_count)
    for field in range(slots.scalar_count):
        slot = &slots.slots[field]
        at = put_text(at, slot.name, slot.name_size)
        if slot.kind == INTEGERS:
            at = put_integer(at, cells[field].content.integer)
        elif slot.kind == REALS:
            at = put_real(at, cells[field].content.real)
        else:
            at = put_text(at, cells[field].data, cells[field].content.size)
    return at


cdef inline size_t count_of(const Slot* slot, const Cell* cell) noexcept nogil:
    return cell.content.size >> (2 if slot.item_size == 4 else 3)


cdef inline size_t size_of_blob(Slots slots, const Cell* cells, int64_t* saved) noexcept nogil:
    cdef size_t blobs = slots.count - slots.scalar_count
    if blobs == 0:
        return BLOB_PLACEHOLDER_SIZE
    cdef size_t field, size, total = blobs * PREFIX if blobs > 1 else 0
    cdef const Slot* slot
    for field in range(slots.scalar_count, slots.count):
        slot = &slots.slots[field]
        size = cells[field].content.size
        if slot.is_packed:
            size = packed_size(cells[field].data, count_of(slot, &cells[field]), slot.item_size)
            saved[0] += <int64_t>cells[field].content.size - <int64_t>size
        total += size
    return total


cdef inline size_t room_for_blob(Slots slots, const Cell* cells) noexcept nogil:
    """Another thread may change an array after it was measured, so allow for any values."""
    cdef size_t field, room = PREFIX + BLOB_PLACEHOLDER_SIZE
    cdef const Slot* slot
    for field in range(slots.scalar_count, slots.count):
        slot = &slots.slots[field]
        room += PREFIX + (
            packing_room(count_of(slot, &cells[field]), slot.item_size)
            if slot.is_packed else cells[field].content.size
        )
    return room


cdef inline uint8_t* put_blob(uint8_t* at, Slots slots, const Cell* cells) noexcept nogil:
    cdef size_t field, prefix = PREFIX if slots.count - slots.scalar_count > 1 else 0
    cdef const Slot* slot
    cdef uint8_t* start
    if slots.count == slots.scalar_count:
        store32(at, 0)
        return at + BLOB_PLACEHOLDER_SIZE
    for field in range(slots.scalar_count, slots.count):
        slot = &slots.slots[field]
        start = at + prefix
        if slot.is_packed:
            at = pack(start, cells[field].data, count_of(slot, &cells[field]), slot.item_size)
        else:
            at = put_bytes(start, cells[field].data, cells[field].content.size)
        if prefix:
            store64(start - PREFIX, swap64(at - start))
    return at
