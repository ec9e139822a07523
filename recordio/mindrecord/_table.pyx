"""Checked values that wait to be encoded. Strings and arrays are held, and not copied."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint8_t
from libc.string cimport memset

from recordio.example.wire._buffer cimport release, resize
from recordio.example.values._narrowing cimport is_lost
from recordio.mindrecord._slots cimport BYTES, INTEGERS, REALS, STRING, Slot, fits_shape

import sys

import numpy as np

from recordio.mindrecord._errors import ParamTypeError

cnp.import_array()

cdef object INT32 = np.int32, INT64 = np.int64, LONGLONG = np.longlong
cdef object FLOAT32 = np.float32, FLOAT64 = np.float64, MEMMAP = np.memmap


@cython.final
cdef class Table:
    """Room for `rows` rows. Fill it with `take_rows`, or with one `set_` call for each field."""

    def __cinit__(self, layout, Py_ssize_t rows):
        self.slots = Slots(layout)
        self.owners = []
        size = <object>rows * self.slots.count * sizeof(Cell)
        if not resize(&self.memory, size):
            raise MemoryError
        memset(self.memory.data, 0, size)
        self.cells = <Cell*>self.memory.data
        self.rows = rows

    def __dealloc__(self):
        release(&self.memory)

    def take_rows(self, tuple rows not None, fit):
        """Take dicts. `fit(row, number, field)` gives a value in its field's type, or raises."""
        cdef Cell* cells = self.column(0, len(rows))
        cdef list keys = [sys.intern(each.name) for each in self.slots.fields]
        cdef Py_ssize_t number
        cdef size_t field
        cdef const Slot* slot
        for number in range(len(rows)):
            row = rows[number]
            if not isinstance(row, dict):
                raise ParamTypeError(f"row {number}: expected a dict, found {type(row).__name__}")
            for field in range(self.slots.count):
                slot = &self.slots.slots[field]
                with cython.critical_section(row):  # Cython's `get` borrows the value at first.
                    value = (<dict>row).get(keys[field])
                if not take(slot, value, &cells[field], self.owners):
                    fitted = fit(row, number, self.slots.fields[field])
                    if not take(slot, fitted, &cells[field], self.owners):
                        raise ValueError(f"row {number}: {keys[field]!r} was not made to fit")
            cells += self.slots.count

    def non_finite(self):
        """The names of the scalar fields that hold NaN or infinity."""
        cdef size_t field
        cdef Py_ssize_t row
        cdef set names = set()
        for field in range(self.slots.scalar_count):
            for row in range(self.rows if self.slots.slots[field].kind == REALS else 0):
                if not fabs(self.cells[row * self.slots.count + field].content.real) < INFINITY:
                    names.add(self.slots.fields[field].name)
                    break
        return names

    cdef Cell* column(self, size_t field, Py_ssize_t rows) except NULL:
        if field >= self.slots.count or rows != self.rows:
            raise ValueError(f"expected {self.rows} rows of a known field, found {rows}")
        return self.cells + field

    def set_numbers(self, size_t field, const int64_t[::1] words not None):
        """Set a scalar field from int64 values, or from the bits of float64 values."""
        cdef Cell* cells = self.column(field, words.shape[0])
        cdef Py_ssize_t row
        if field >= self.slots.scalar_count or self.slots.slots[field].kind > REALS:
            raise ValueError("the field is no number")
        for row in range(self.rows):
            cells[row * self.slots.count].content.integer = words[row]

    def set_strings(self, size_t field, tuple values not None):
        """Set a string or bytes field. Return the first row with a bad value, or None."""
        cdef Cell* cells = self.column(field, len(values))
        cdef Py_ssize_t row
        cdef const Slot* slot = &self.slots.slots[field]
        for row in range(self.rows):
            if not take(slot, values[row], &cells[row * self.slots.count], self.owners):
                return row
        return None

    def set_arrays(self, size_t field, const uint8_t[::1] data, const int64_t[::1] ends):
        """Set an array field from the bytes of all rows, and where each row's end."""
        cdef Cell* cells = self.column(field, ends.shape[0])
        cdef Py_ssize_t row
        cdef int64_t start = 0
        self.owners.append(data)
        for row in range(self.rows):
            if not start <= ends[row] <= data.shape[0]:
                raise ValueError("the rows do not lie in the data")
            cells[row * self.slots.count].data = &data[start] if start < ends[row] else NULL
            cells[row * self.slots.count].content.size = ends[row] - start
            start = ends[row]


cdef inline bint take(const Slot* slot, value, Cell* cell, list owners) except -1:
    """Accept a value that needs no conversion."""
    cdef Py_ssize_t size = 0
    if slot.is_array:
        return take_array(slot, value, cell, owners)
    if slot.kind == INTEGERS:
        return take_integer(slot, value, cell)
    if slot.kind == REALS:
        return take_real(slot, value, cell)
    if slot.kind == BYTES and type(value) is bytes:
        cell.data = <const uint8_t*>PyBytes_AS_STRING(value)
        size = PyBytes_GET_SIZE(value)
    elif slot.kind == STRING and type(value) is str:
        try:
            cell.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(value, &size)
        except UnicodeEncodeError:
            return False
    else:
        return False
    cell.content.size = size
    owners.append(value)
    return True


cdef inline bint take_integer(const Slot* slot, value, Cell* cell) except -1:
    cdef int overflow = 0
    if type(value) is not int:
        kind = type(value)
        if not (kind is INT32 if slot.item_size == 4 else kind is INT64 or kind is LONGLONG):
            return False
    cell.content.integer = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow and (slot.item_size == 8 or INT32_MIN <= cell.content.integer <= INT32_MAX)


cdef inline bint take_real(const Slot* slot, value, Cell* cell) except -1:
    kind = type(value)
    if kind is not float and kind is not (FLOAT32 if slot.item_size == 4 else FLOAT64):
        return False
    cell.content.real = value
    return slot.item_size == 8 or not is_lost(cell.content.real, True)


cdef inline bint take_array(const Slot* slot, value, Cell* cell, list owners) except -1:
    if not cnp.PyArray_CheckExact(value) and type(value) is not MEMMAP:
        return False
    cdef cnp.ndarray array = <cnp.ndarray>value
    if not (
        (cnp.PyArray_ISSIGNED(array) if slot.kind == INTEGERS else cnp.PyArray_ISFLOAT(array))
        and <size_t>cnp.PyArray_ITEMSIZE(array) == slot.item_size
        and cnp.PyArray_ISNOTSWAPPED(array)
        and fits_shape(slot, cnp.PyArray_SIZE(array))
    ):
        return False
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        array = np.ascontiguousarray(array)
    owners.append(array)
    cell.data = <const uint8_t*>cnp.PyArray_DATA(array)
    cell.content.size = cnp.PyArray_SIZE(array) * slot.item_size
    return True
