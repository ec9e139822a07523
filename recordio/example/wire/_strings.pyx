"""Turns spans of a payload into `bytes` and `str` objects."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport release, reserve
from recordio.example.wire._memory cimport new_array
from recordio.example.wire._wire cimport size_of

import numpy as np

from recordio._runtime._platform import PORTABLE

cnp.import_array()


cdef extern from "recordio/example/wire/_copy.h" nogil:
    bint rio_gains_from_bypass()
    void rio_copy_past_caches(char* target, const uint8_t* source, size_t size)
    void rio_end_bypass()


cdef enum:
    LONG_VALUE = 1 << 10
    # Getting the GIL back can take longer than copying this much.
    WORTH_RELEASING = 1 << 18
    # A few batches of this size push each other, and the payloads, out of the caches anyway.
    WORTH_BYPASSING = 1 << 21


cdef bint may_bypass = not PORTABLE and rio_gains_from_bypass()


cdef struct Copy:
    char* target
    Cursor source


cdef void run_copies(const Copy* copies, size_t count) noexcept nogil:
    cdef size_t i
    for i in range(count):
        memcpy(copies[i].target, copies[i].source.at, size_of(copies[i].source))


cdef void run_copies_past_caches(const Copy* copies, size_t count) noexcept nogil:
    cdef size_t i
    for i in range(count):
        rio_copy_past_caches(copies[i].target, copies[i].source.at, size_of(copies[i].source))
    rio_end_bypass()


cdef class StringMaker:
    """Fills object arrays. Long `bytes` get their content in `finish`, without the GIL."""

    def __cinit__(self):
        self.unfinished = []

    def __dealloc__(self):
        release(&self.copies)

    cdef bytes new_bytes(self, Cursor value):
        cdef size_t size = size_of(value)
        if size < LONG_VALUE:
            return PyBytes_FromStringAndSize(<const char*>value.at, size)
        cdef bytes blank = PyBytes_FromStringAndSize(NULL, size)
        if not reserve(&self.copies, (self.copy_count + 1) * sizeof(Copy)):
            raise MemoryError
        self.unfinished.append(blank)
        cdef Copy* copy = <Copy*>self.copies.data + self.copy_count
        copy.target = PyBytes_AS_STRING(blank)
        copy.source = value
        self.copy_count += 1
        self.copy_bytes += size
        return blank

    cdef Py_ssize_t fill(self, cnp.ndarray array, const Cursor* values, bint text) except -1:
        """Fill an array from `new_array`. Stop at text that is not UTF-8, and return the count."""
        cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
        cdef Py_ssize_t i, count = cnp.PyArray_SIZE(array)
        cdef object item = None
        for i in range(count):
            if i and values[i].at == values[i - 1].at and values[i].end == values[i - 1].end:
                pass  # Padding and defaults share one object.
            elif not text:
                item = self.new_bytes(values[i])
            elif values[i].at == values[i].end:
                item = ""
            else:
                try:
                    item = PyUnicode_DecodeUTF8(<const char*>values[i].at, size_of(values[i]), NULL)
                except UnicodeDecodeError:
                    return i
            Py_INCREF(item)
            items[i] = <PyObject*>item
        return count

    cdef void finish(self) noexcept:
        if self.copy_bytes < WORTH_RELEASING:
            run_copies(<const Copy*>self.copies.data, self.copy_count)
        elif self.copy_bytes >= WORTH_BYPASSING and may_bypass:
            with nogil:
                run_copies_past_caches(<const Copy*>self.copies.data, self.copy_count)
        else:
            with nogil:
                run_copies(<const Copy*>self.copies.data, self.copy_count)
        self.copy_count = self.copy_bytes = 0


def payload_array(Block block not None):
    """The payloads as `bytes` in an object array."""
    cdef StringMaker strings = StringMaker.__new__(StringMaker)
    cdef const Record* record
    cdef Py_ssize_t row
    cdef cnp.npy_intp count = block.count
    cdef cnp.ndarray array = new_array(np.dtype(object), 1, &count)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
    for row in range(block.count):
        record = block.records + row
        item = strings.new_bytes(Cursor(record.data, record.data + record.size))
        Py_INCREF(item)
        items[row] = <PyObject*>item
    strings.finish()
    return array
