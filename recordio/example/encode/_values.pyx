"""Turns Python values into flat runs of int64, float32 or strings, and refuses any loss."""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport likely, unlikely
from recordio.example.wire._buffer cimport release, reserve
from recordio.example.encode._rule cimport Rule, changed_kind, too_large
from recordio.example.encode._wire cimport BYTES, FLOAT, INT64, MAX_RECORD_SIZE, NO_KIND, span_of
from recordio.example.values._narrowing cimport exact_float, single
from recordio.example.wire._wire cimport Cursor, is_utf8, size_of

import numpy as np

from recordio.errors import SchemaError
from recordio.example.encode._plain import plain
from recordio.example.values._narrowing import Refused

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    void PyArray_ScalarAsCtype(object scalar, void* value)


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)


cdef type ARRAY = np.ndarray
cdef type FLOAT32 = np.float32
cdef type NUMPY_INT64 = np.int64
cdef type INTEGER = np.integer
cdef type TIMEDELTA = np.timedelta64
cdef str UNEVEN = "the rows inside a value differ in length; use a RaggedFeature with partitions"


cdef inline bint is_integer(object value) noexcept:
    return isinstance(value, int) or (
        isinstance(value, INTEGER) and type(value) is not TIMEDELTA  # numpy counts it as one.
    )


cdef inline bint holds_numbers(cnp.ndarray array) noexcept:
    return cnp.PyArray_ISINTEGER(array) or cnp.PyArray_ISFLOAT(array) or cnp.PyArray_ISBOOL(array)


cdef inline bint is_plain(object value) noexcept:
    """Whether `Collector.add` takes the value as it is."""
    if type(value) is ARRAY:
        return holds_numbers(<cnp.ndarray>value)
    if type(value) is float or type(value) is FLOAT32 or type(value) is NUMPY_INT64:
        return True
    return isinstance(value, (int, bytes, str, list, tuple, float)) or is_integer(value)


@cython.final
cdef class Collector:
    """The values of one key, which all have one kind."""

    def __cinit__(self):
        self.texts = []

    def __dealloc__(self):
        release(&self.memory)

    cdef void restart(self, Rule rule) noexcept:
        self.rule = rule
        self.kind = NO_KIND
        self.count = 0

    cdef object start_row(self, object value):
        """Start a row. Give its value in the form to add, or None if it is missing."""
        self.row_start, self.row_text_bytes, self.row_has_floats = self.count, 0, False
        if self.rule.prepare is not None:
            try:
                value = self.rule.prepare(value)
            except SchemaError as error:
                raise Refused(error.reason) from None
        elif not likely(is_plain(value)):
            value = plain(value)
        if value is None and self.rule.required:
            raise Refused("the value is missing, and the spec has no default")
        return value

    cdef int add_list(self, object value) except -1:
        """Add a value, flattened in C order."""
        self.known, self.rank = 0, -1
        self.add(value, 0)
        if unlikely(self.rule.flat or self.rule.axes is not None):
            self.rule.check_shape(tuple([self.shape[axis] for axis in range(self.known)]))
        return 0

    cdef int add(self, object value, int depth) except -1:
        cdef int overflow
        cdef int64_t integer
        cdef float real
        cdef Py_ssize_t i, length
        if type(value) is float:
            self.add_float(single(PyFloat_AS_DOUBLE(value), self.rule.rounds))
        elif isinstance(value, (bytes, str)):
            self.add_text(value)
        elif isinstance(value, (list, tuple)):
            length = len(value)
            self.enter(length, depth)
            i = 0
            for item in value:
                self.add(item, depth + 1)
                i += 1
            if i != length:
                raise Refused("a list changed while it was being read")
            return 0
        elif type(value) is FLOAT32:
            PyArray_ScalarAsCtype(value, &real)
            self.add_float(real)
        elif type(value) is NUMPY_INT64:
            PyArray_ScalarAsCtype(value, &integer)
            self.add_int(integer)
        elif is_integer(value):
            integer = PyLong_AsLongLongAndOverflow(value, &overflow)
            if unlikely(overflow):
                bits = int(value).bit_length()
                shown = int(value) if bits < 200 else f"an integer of {bits} bits"
                raise Refused(f"{shown} does not fit int64")
            self.add_int(integer)
        elif type(value) is ARRAY and holds_numbers(<cnp.ndarray>value):
            return self.add_array(<cnp.ndarray>value, depth)
        elif isinstance(value, float):
            self.add_float(single(PyFloat_AS_DOUBLE(value), self.rule.rounds))
        else:
            value = plain(value)
            if value is None:
                raise Refused("a whole value may be missing, but not one of its items")
            return self.add(value, depth)
        return self.reach(depth)

    cdef int add_array(self, cnp.ndarray array, int depth) except -1:
        cdef int axis, rank = cnp.PyArray_NDIM(array)
        for axis in range(rank):
            self.enter(cnp.PyArray_DIM(array, axis), depth + axis)
        if cnp.PyArray_SIZE(array):
            self.reach(depth + rank)
        return self.add_numbers(array)

    cdef int enter(self, Py_ssize_t length, int depth) except -1:
        if depth < self.known:
            if self.shape[depth] != length:
                raise Refused(UNEVEN)
            return 0
        if self.rank >= 0:
            raise Refused(UNEVEN)
        if depth >= MAX_RANK:
            raise Refused(f"a value may be nested at most {MAX_RANK} deep")
        self.shape[depth] = length
        self.known = depth + 1
        return 0

    cdef int reach(self, int depth) except -1:
        if unlikely(depth != self.known):
            raise Refused(UNEVEN)
        self.rank = depth
        return 0

    cdef void* extend(self, size_t count, size_t width) except NULL:
        if unlikely(self.count + count - self.row_start > MAX_RECORD_SIZE):
            raise too_large()
        if not reserve(&self.memory, (self.count + count) * width):
            raise MemoryError
        self.count += count
        return self.memory.data + (self.count - count) * width

    cdef int turn_to(self, int kind) except -1:
        """Get ready for a value of `kind`. Integers beside floats in one row become floats."""
        cdef size_t i
        cdef int64_t integer
        cdef float real
        self.rule.check_kind(kind)
        if self.kind == NO_KIND:
            self.kind = self.rule.kind or kind
        elif kind == INT64 and self.kind == FLOAT:
            pass
        elif kind == FLOAT and self.kind == INT64 and self.row_start == 0:
            for i in range(self.count):
                memcpy(&integer, self.memory.data + 8 * i, 8)
                real = exact_float(integer, 0)
                memcpy(self.memory.data + 4 * i, &real, 4)
            self.kind = FLOAT
        elif self.row_start:
            raise changed_kind(self.kind, kind)
        else:
            raise Refused("one value cannot mix strings and numbers")
        return 0

    cdef int add_int(self, int64_t value) except -1:
        cdef float real
        if self.kind != INT64:
            self.turn_to(INT64)
        if likely(self.kind == INT64):
            if unlikely(not self.rule.low <= value <= self.rule.high):
                self.rule.check_int(value, 0)
            (<int64_t*>self.extend(1, 8))[0] = value
        else:
            real = exact_float(value, 0)
            self.rule.check_float(real, 0)
            (<float*>self.extend(1, 4))[0] = real
        return 0

    cdef int add_float(self, float value) except -1:
        if self.kind != FLOAT:
            self.turn_to(FLOAT)
        if unlikely(self.rule.half):
            self.rule.check_float(value, 0)
        (<float*>self.extend(1, 4))[0] = value
        self.row_has_floats = True
        return 0

    cdef int add_numbers(self, cnp.ndarray numbers) except -1:
        cdef size_t count = cnp.PyArray_SIZE(numbers)
        if count == 0:
            return 0
        cdef int kind = FLOAT if cnp.PyArray_ISFLOAT(numbers) else INT64
        if self.kind != kind:
            self.turn_to(kind)
        self.row_has_floats |= kind == FLOAT
        cdef size_t width = 4 if self.kind == FLOAT else 8
        numbers = self.rule.converted(numbers, self.kind)
        memcpy(self.extend(count, width), cnp.PyArray_DATA(numbers), count * width)
        return 0

    cdef int add_text(self, object text) except -1:
        if self.kind != BYTES:
            self.turn_to(BYTES)
        cdef bint made = self.rule.prepare is not None
        if isinstance(text, str) and not PyUnicode_IS_ASCII(text):
            try:  # Asking the str for its UTF-8 would leave a copy inside it for good.
                text, made = str.encode(text), True
            except UnicodeEncodeError:
                raise Refused("a str holds a lone surrogate, which UTF-8 cannot encode") from None
        cdef Cursor span = span_of(text)
        if self.rule.text and not is_utf8(span):
            raise Refused("expected str values, found bytes that are not UTF-8")
        self.row_text_bytes += size_of(span)
        if self.row_text_bytes > MAX_RECORD_SIZE:
            raise too_large()
        self.texts.append(text)
        (<Cursor*>self.extend(1, sizeof(Cursor)))[0] = span
        self.text_bytes += size_of(span)
        if made:
            self.copied_bytes += size_of(span)
        return 0


@cython.final
cdef class Gatherer:
    """Collects rows, and where the lists at each level of their nesting end."""

    cdef Collector values
    cdef list levels
    cdef int last
    cdef size_t lists

    cdef int end_list(self, int level) except -1:
        inner = self.values.count if level == self.last else len(self.levels[level + 1]) - 1
        (<list>self.levels[level]).append(inner)
        self.lists += 1
        return 0

    cdef int add(self, object value, int level) except -1:
        if level == self.last:
            self.values.add_list(value)
            return self.end_list(level)
        if not is_plain(value):
            value = plain(value)
        if not (isinstance(value, (list, tuple)) or (type(value) is ARRAY and value.ndim)):
            found = "None" if value is None else "a single value"
            raise Refused(f"expected a list of steps or rows, found {found}")
        if len(value) > MAX_RECORD_SIZE:
            raise too_large()
        for item in value:
            self.add(item, level + 1)
        return self.end_list(level)


def gather(rows, Py_ssize_t start, Rule rule not None, int depth, size_t budget):
    """Collect `rows` from `start` on, until they end or take `budget` bytes.

    Each row is nested `depth` deep, and anything deeper is flattened.

    Returns:
        The values, as an array of numbers or a list of strings; the splits of each level; which
        rows are missing, or None; and how many bytes of strings were made anew.
    """
    cdef Collector values = Collector()
    cdef Gatherer gatherer = Gatherer()
    cdef Py_ssize_t row = start, stop = len(rows)
    cdef list missing = []
    values.restart(rule)
    gatherer.values, gatherer.last = values, depth - 1
    gatherer.levels = [[0] for _ in range(depth)]
    try:
        while row < stop and 8 * (values.count + gatherer.lists) + values.text_bytes < budget:
            with cython.boundscheck(True):
                value = values.start_row(rows[row])
            if value is None:
                missing.append(row - start)
                gatherer.end_list(0)
            else:
                gatherer.add(value, 0)
            if values.kind == FLOAT and rule.kind == NO_KIND:
                if values.count > values.row_start and not values.row_has_floats:
                    raise changed_kind(FLOAT, INT64)
            row += 1
    except Refused as refusal:
        refusal.index = row - start
        raise
    absent = None
    if missing:
        absent = np.zeros(row - start, bool)
        absent[missing] = True
    levels = [np.array(level, np.int64) for level in gatherer.levels]
    if values.kind == BYTES or values.count == 0:
        return values.texts, levels, absent, values.copied_bytes
    cdef cnp.ndarray flat = np.empty(values.count, np.float32 if values.kind == FLOAT else np.int64)
    memcpy(cnp.PyArray_DATA(flat), values.memory.data, cnp.PyArray_NBYTES(flat))
    return flat, levels, absent, 0
