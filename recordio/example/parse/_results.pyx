"""Sets up a column from its plan, and turns what it gathered into arrays."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memcpy

from recordio.example.wire._block cimport Record
from recordio.example.wire._buffer cimport release, resize
from recordio.example.parse._columns cimport (
    FIXED, MASKED, PADDED, RAGGED, RAW, RAW_STEPS, SPARSE, VIEW, VIEW_STEPS, Form, is_fixed,
)
from recordio.example.wire._ids cimport IdTable
from recordio.example.wire._lists cimport BYTES_LIST, INT64_LIST, Kind, item_size_of
from recordio.example.wire._memory cimport adopt, new_array, new_objects
from recordio.example.parse._narrow cimport Range
from recordio.example.wire._packing cimport pack
from recordio.example.parse._skim cimport set_shortcut
from recordio.example.wire._wire cimport Cursor, size_of

import math

import numpy as np

from recordio.errors import ParseError

cnp.import_array()

cdef cnp.dtype INT64 = np.dtype(np.int64), BOOL = np.dtype(bool), OBJECT = np.dtype(object)
cdef dict FORMS = {
    "fixed": FIXED,
    "masked": MASKED,
    "raw": RAW,
    "view": VIEW,
    "ragged": RAGGED,
    "sparse": SPARSE,
    "padded": PADDED,
}
cdef dict LIST_FORMS = {**FORMS, "raw": RAW_STEPS, "view": VIEW_STEPS}


cdef Range range_of(dtype) except *:
    if dtype.kind == "b":
        return Range(0, 1)
    limits = np.iinfo(dtype)
    return Range(limits.min, min(limits.max, <object>INT64_MAX))


cdef Py_ssize_t last_at_most(const int64_t* splits, Py_ssize_t index) noexcept:
    cdef Py_ssize_t row = 0
    while splits[row + 1] <= index:
        row += 1
    return row


cdef Py_ssize_t row_of(const Column* column, const Output* output, Py_ssize_t index) noexcept:
    """Find the record that a value of the finished output came from."""
    if is_fixed(column.form):
        return index // column.count
    if column.form == PADDED:
        return index // (output.longest_row * (column.count if column.in_lists else 1))
    if column.in_lists:
        index = last_at_most(<const int64_t*>output.steps.data, index)
    return last_at_most(output.splits, index)


cdef Block view_of(const Output* output, Rows rows, Block block):
    """The one value of each record, or of each of its steps."""
    cdef const Cursor* values = <const Cursor*>output.values.data
    cdef const int64_t* splits = output.splits
    cdef Block view = Block.allocate(splits[rows.count] if splits else rows.count)
    cdef Record* record
    cdef Py_ssize_t row, i = 0
    for row in range(rows.count):
        while i < (splits[row + 1] if splits else row + 1):
            record = view.records + i
            record[0] = block.records[rows.first + row]
            record.data = values[i].at
            record.size = size_of(values[i])
            i += 1
    view.owner = block
    view.padding = block.padding
    return view


cdef cnp.ndarray step_counts(Output* output, Rows rows):
    cdef cnp.npy_intp row, count = rows.count
    for row in range(count):
        output.splits[row] = output.splits[row + 1] - output.splits[row]
    return adopt(<void**>&output.splits, INT64, not rows.single, &count)


@cython.final
cdef class Builder:
    """One `ColumnPlan` in native form. It never changes, so threads may share it."""

    def __cinit__(self, plan):
        cdef Column* column = &self.column
        self.plan = plan
        self.text = plan.dtype is str
        self.packed = plan.packed
        self.dtype = plan.dtype if isinstance(plan.dtype, np.dtype) else OBJECT
        if len(plan.shape) > MAX_AXES - 2:
            raise ValueError(f"a column has at most {MAX_AXES - 2} dimensions")
        self.ndim = len(plan.shape)
        for axis, size in enumerate(plan.shape):
            self.shape[axis] = size

        column.form = <Form>(LIST_FORMS if plan.in_lists else FORMS)[plan.form]
        column.kind = <Kind><int>plan.kind
        column.in_lists = plan.in_lists
        column.required = plan.required
        column.empty_if_no_kind = plan.empty_if_no_kind
        column.marks_absent = plan.marks_absent and column.form in (VIEW, VIEW_STEPS, RAGGED)
        column.takes_floats = plan.takes_floats and plan.lookup is None
        column.count = math.prod(plan.shape)
        column.item_size = item_size_of(column.kind)
        column.fault.step = -1
        if plan.lookup is not None:
            column.ids = &(<IdTable?>plan.lookup._table).ids
            column.staged = True
            column.defers_ids = is_fixed(column.form) and column.count == 1
            column.item_size = sizeof(Cursor) if column.defers_ids else sizeof(int64_t)
        elif plan.form == "raw":
            column.staged = True
            column.raw_size = column.count * self.dtype.itemsize
            column.count = 1
            if column.form == RAW:
                column.item_size = column.raw_size
        elif column.kind != BYTES_LIST:
            column.staged = self.dtype != (np.int64 if column.kind == INT64_LIST else np.float32)
            column.item_size = self.dtype.itemsize
        if column.kind == INT64_LIST:
            column.allowed = range_of(self.dtype)
        self.lends = is_fixed(column.form) and self.dtype is not OBJECT
        column.makes_objects = self.dtype is OBJECT and not self.packed and plan.form != "view"
        column.is_text = self.text
        if plan.fill is not None:
            self.set_fill(plan.fill)
        set_shortcut(column)

    def __dealloc__(self):
        release(&self.fill)

    cdef int set_fill(self, fill) except -1:
        cdef bytes item
        cdef const uint8_t* data
        cdef Py_ssize_t i
        if not resize(&self.fill, fill.size * self.column.item_size):
            raise MemoryError
        self.column.fill = self.fill.data
        if self.dtype is not OBJECT:
            item = fill.astype(self.dtype).tobytes()
            if self.column.defers_ids:
                item = item.rjust(sizeof(Cursor), b"\0")
            memcpy(self.fill.data, <const char*>item, len(item))
            return 0
        self.fill_owner = [value.encode() if self.text else bytes(value) for value in fill.flat]
        for i, item in enumerate(self.fill_owner):
            data = item
            (<Cursor*>self.fill.data)[i] = Cursor(data, data + len(item))
        return 0

    cdef int shape_of(self, Rows rows, Py_ssize_t steps, cnp.npy_intp* shape) noexcept:
        """Write the shape of a dense result, with no axis for negative `steps`. Return its rank."""
        cdef int axis, ndim = 0
        if not rows.single:
            shape[0] = rows.count
            ndim = 1
        if steps >= 0:
            shape[ndim] = steps
            ndim += 1
        for axis in range(self.ndim):
            shape[ndim + axis] = self.shape[axis]
        return ndim + self.ndim

    cdef cnp.ndarray lend(self, Output* output, Rows rows):
        """Make the array that a column of fixed size is decoded straight into."""
        cdef cnp.npy_intp shape[MAX_AXES]
        cdef cnp.ndarray array = new_array(self.dtype, self.shape_of(rows, -1, shape), shape)
        output.lent = True
        output.values.data = <uint8_t*>cnp.PyArray_DATA(array)
        return array

    cdef object build(self, Output* output, Rows rows, lent, Block block, StringMaker strings):
        """Make what `ColumnPlan` promises for the column's form."""
        cdef cnp.npy_intp shape[MAX_AXES]
        cdef Form form = self.column.form
        cdef Py_ssize_t steps = -1
        if form in (VIEW, VIEW_STEPS, RAGGED, SPARSE):
            shape[0] = rows.count
            marks = None
            if self.column.marks_absent:
                marks = adopt(<void**>&output.mask, BOOL, 1, shape)
            if form == VIEW:
                return view_of(output, rows, block), marks
            if form == VIEW_STEPS:
                view = view_of(output, rows, block)
                return view, step_counts(output, rows), marks
            return self.lists(output, rows, strings, marks)
        if not is_fixed(form):
            steps = output.longest_row
            if steps and not self.column.in_lists:
                steps //= self.column.count
        cdef int ndim = self.shape_of(rows, steps, shape)
        values = lent if self.lends else self.values(output, rows, ndim, shape, strings)
        if form == MASKED:
            return values, adopt(<void**>&output.mask, BOOL, ndim, shape)
        return (values, step_counts(output, rows)) if self.column.in_lists else values

    cdef object values(
        self, Output* output, Rows rows, int ndim, const cnp.npy_intp* shape, StringMaker strings
    ):
        if self.dtype is not OBJECT:
            return adopt(<void**>&output.values.data, self.dtype, ndim, shape)
        cdef const Cursor* spans = <const Cursor*>output.values.data
        cdef Py_ssize_t done
        if self.packed:
            array = pack(spans, ndim, shape, self.text, &done)
        elif output.numbers.items == NULL:
            array = new_objects(ndim, shape)
            done = strings.fill(array, spans, self.text)
        else:
            array = strings.share(&output.numbers, ndim, shape, self.text, &done)
        if done == cnp.PyArray_MultiplyList(<cnp.npy_intp*>shape, ndim):
            return array
        cdef Cursor bad
        if output.numbers.items != NULL:
            bad = (<const Cursor*>strings.repeats.spans.data)[output.numbers.items[done]]
        else:
            bad = spans[done]
        start = bad.at[:min(size_of(bad), <size_t>32)]
        raise ParseError(
            f"expected UTF-8 text, found {start!r}{'...' if size_of(bad) > 32 else ''};"
            " use the dtype bytes for binary values",
            record=rows.first + row_of(&self.column, output, done),
            key=self.plan.key,
        )

    cdef tuple lists(self, Output* output, Rows rows, StringMaker strings, marks):
        cdef cnp.npy_intp[2] shape = [output.values.count, 0]
        cdef int64_t[3] extents = [rows.count, output.longest_row, output.longest_step]
        values = self.values(output, rows, 1, shape, strings)
        steps = indices = dense_shape = None
        if self.column.form == SPARSE:
            shape[1] = 2 + self.column.in_lists - rows.single
            indices = adopt(<void**>&output.indices, INT64, 2, shape)
            dense_shape = new_array(INT64, 1, &shape[1])
            memcpy(cnp.PyArray_DATA(dense_shape), &extents[rows.single], shape[1] * sizeof(int64_t))
        if self.column.in_lists:
            shape[0] = output.steps.count
            steps = adopt(<void**>&output.steps.data, INT64, 1, shape)
        shape[0] = rows.count + 1
        splits = adopt(<void**>&output.splits, INT64, 1, shape)
        return values, splits, steps, indices, dense_shape, marks
