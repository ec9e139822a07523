"""Turns rows into the dicts that `FileReader` and `MindPage` give."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport Buffer, release, resize
from recordio.example.wire._memory cimport new_array
from recordio.mindrecord._cells cimport (
    FINE, NOT_UTF8, Fault, Target, convert_array, count_values, error_of, split_row, target_of,
)
from recordio.mindrecord._msgpack cimport Cell
from recordio.mindrecord._slots cimport BYTES, INTEGERS, REALS, Slot, Slots

import sys

import numpy as np

from recordio.errors import ParseError

cnp.import_array()


cdef enum:
    MAX_AXES = 32


@cython.final
cdef class Wanted:
    cdef Py_ssize_t field
    cdef str key
    cdef cnp.dtype dtype
    cdef Target target
    cdef int ndim
    cdef int open_axis
    cdef cnp.npy_intp shape[MAX_AXES]

    def __cinit__(self, Py_ssize_t number, field):
        self.field = number
        self.key = sys.intern(field.name)
        self.open_axis = -1
        if field.shape is not None:
            if len(field.shape) > MAX_AXES:
                raise ValueError(f"an array has at most {MAX_AXES} dimensions")
            self.dtype = np.dtype(field.type)
            self.target = target_of(self.dtype)
            self.ndim = len(field.shape)
            for axis, size in enumerate(field.shape):
                self.shape[axis] = size
                if size < 0:
                    self.open_axis = axis


@cython.final
cdef class RowMaker:
    """Makes Python values of the fields in `names`. Each thread needs one of its own.

    A `ParseError` says where the row lies, except for the file.
    """

    cdef Slots slots
    cdef list wanted
    cdef Buffer cells

    def __cinit__(self, layout, names):
        self.slots = Slots(layout)
        numbers = {field.name: number for number, field in enumerate(self.slots.fields)}
        self.wanted = [Wanted(numbers[name], self.slots.fields[numbers[name]]) for name in names]
        if not resize(&self.cells, self.slots.count * sizeof(Cell)):
            raise MemoryError

    def __dealloc__(self):
        release(&self.cells)

    def rows(self, Block block not None):
        return [self.row(&block.records[row]) for row in range(block.count)]

    cdef dict row(self, const Record* record):
        cdef Wanted wanted
        cdef dict values = {}
        self.split(record)
        for wanted in self.wanted:
            values[wanted.key] = self.value(wanted, record)
        return values

    def fill(self, Block block not None, list out not None, Py_ssize_t first, Py_ssize_t stride):
        """Put the values of row `i` into `out`, from the place `first + i * stride` on.

        They are meant for SQLite, which would turn NaN into NULL, so that is given as text.
        """
        cdef Py_ssize_t row, at
        cdef Wanted wanted
        if first < 0 or first + len(self.wanted) > stride or block.count * stride > len(out):
            raise IndexError("the values do not fit the list")
        for row in range(block.count):
            self.split(&block.records[row])
            at = first + row * stride
            for wanted in self.wanted:
                value = self.value(wanted, &block.records[row])
                out[at] = "NaN" if type(value) is float and value != value else value
                at += 1

    cdef int split(self, const Record* record) except -1:
        cdef Fault fault = Fault(FINE, -1, 0)
        if not split_row(self.slots, record, <Cell*>self.cells.data, &fault):
            raise self.error(fault, record)
        return 0

    cdef object value(self, Wanted wanted, const Record* record):
        cdef const Slot* slot = &self.slots.slots[wanted.field]
        cdef const Cell* cell = <Cell*>self.cells.data + wanted.field
        if slot.is_array:
            return self.array(wanted, slot, cell, record)
        if slot.kind == INTEGERS:
            return cell.content.integer
        if slot.kind == REALS:
            return cell.content.real
        if slot.kind == BYTES:
            return PyBytes_FromStringAndSize(<const char*>cell.data, cell.content.size)
        try:
            return PyUnicode_DecodeUTF8(<const char*>cell.data, cell.content.size, NULL)
        except UnicodeDecodeError:
            raise self.error(Fault(NOT_UTF8, wanted.field, 0), record) from None

    cdef object array(
        self, Wanted wanted, const Slot* slot, const Cell* cell, const Record* record
    ):
        cdef int64_t count = 0
        cdef Fault fault = Fault(count_values(slot, cell, &count), wanted.field, 0)
        cdef cnp.ndarray array
        if fault.problem == FINE:
            if wanted.open_axis >= 0:
                wanted.shape[wanted.open_axis] = <size_t>count // slot.unit
            array = new_array(wanted.dtype, wanted.ndim, wanted.shape)
            fault.problem = convert_array(
                slot, cell, count, wanted.target, <uint8_t*>cnp.PyArray_DATA(array)
            )
            if fault.problem == FINE:
                return array
        fault.found = count
        raise self.error(fault, record)

    cdef object error(self, Fault fault, const Record* record):
        error = error_of(self.slots, fault, record.number)
        error.offset = record.offset
        return error


@cython.final
cdef class RowIterator:
    """The rows of a generator of `(block, path)`.

    Unlike a generator, it does not turn into an empty pass after an error, which would make the
    data look complete.
    """

    cdef RowMaker maker
    cdef object blocks
    cdef Block block
    cdef object path
    cdef Py_ssize_t row
    cdef object failure
    cdef bint busy, closed  # Only the thread that set `busy` may touch the rest.

    def __cinit__(self, RowMaker maker not None, blocks):
        self.maker = maker
        self.blocks = blocks

    def __iter__(self):
        return self

    def __next__(self):
        with cython.critical_section(self):
            if self.closed:
                raise ValueError("the reader is closed")
            if self.busy:
                raise ValueError("the reader is in use in another thread")
            self.busy = True
        cdef Block block
        try:
            if self.failure is not None:
                raise self.failure.with_traceback(None)
            block = self.next_block()
            self.row += 1
            return self.maker.row(&block.records[self.row - 1])
        except ParseError as error:
            error.path = self.path
            raise
        finally:
            self.leave()

    cdef void leave(self) noexcept:
        with cython.critical_section(self):
            if not self.closed:
                self.busy = False
                return
        self.blocks = self.block = self.failure = None

    cdef Block next_block(self):
        while self.block is None or self.row == self.block.count:
            self.block = None
            try:
                self.block, self.path = next(self.blocks)
            except StopIteration:
                raise
            except BaseException as error:
                self.failure = error if isinstance(error, Exception) else RuntimeError(
                    "reading was interrupted; open the reader again"
                )
                raise
            self.row = 0
        return self.block

    def close(self):
        with cython.critical_section(self):
            self.closed = True
            if self.busy:  # That thread closes the file as it leaves.
                return
            self.busy = True
        self.leave()
