"""Turns rows into one array for each field and batch."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free, malloc

from recordio.example.wire._block cimport Block
from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio.example.wire._memory cimport adopt, new_array
from recordio.example.parse._narrow cimport convert_ints
from recordio.example.wire._packing cimport pack
from recordio.example.wire._strings cimport StringMaker
from recordio.example.wire._wire cimport Cursor
from recordio.mindrecord._cells cimport (
    FINE, NO_MEMORY, NOT_UTF8, OUT_OF_RANGE, WRONG_COUNT, Fault, Problem, Target, convert_array,
    convert_doubles, count_values, error_of, split_row, target_of,
)
from recordio.mindrecord._msgpack cimport Cell, Content
from recordio.mindrecord._slots cimport INTEGERS, REALS, STRING, Slot, Slots

import math

import numpy as np

from recordio.errors import ParseError

cnp.import_array()

cdef cnp.dtype INT64 = np.dtype(np.int64), OBJECT = np.dtype(object)


cdef enum:
    MAX_AXES = 32
    STAGE = 256


cdef struct Column:
    size_t field
    bint is_numeric
    Target target
    int64_t count  # How many values each row must have, or -1 for any number.
    int ndim
    cnp.npy_intp shape[MAX_AXES]  # Of a batch, but for the first size.


cdef struct Output:
    void* values  # Numbers, or a cursor for each string.
    int64_t* splits


cdef struct Cells:
    # One field of consecutive rows.
    const Cell* first
    size_t stride
    size_t rows


cdef struct Failure:
    Fault fault
    Py_ssize_t row
    Py_ssize_t column


@cython.final
cdef class ColumnDecoder:
    """Decodes the columns that `plans` describe. It never changes, so threads may share it.

    A plan has a `field`, a `dtype`, and a `shape`. For each batch it gives an array
    `[rows, *shape]`, or the values and row splits if `shape` is None, or a block of the field's
    bytes if `dtype` is None.
    """

    cdef Slots slots
    cdef tuple plans
    cdef list dtypes
    cdef Column* columns
    cdef Py_ssize_t count

    def __cinit__(self, layout, plans):
        self.slots = Slots(layout)
        self.plans = tuple(plans)
        self.dtypes = [plan.dtype for plan in self.plans]
        self.count = len(self.plans)
        self.columns = <Column*>calloc(self.count + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        numbers = {field: number for number, field in enumerate(self.slots.fields)}
        cdef Column* column = self.columns
        for plan in self.plans:
            column.field = numbers[plan.field]
            column.is_numeric = self.slots.slots[column.field].kind <= REALS
            if column.is_numeric != isinstance(plan.dtype, np.dtype):
                raise ValueError(f"{plan.field} cannot be read as {plan.dtype}")
            if column.is_numeric:
                column.target = target_of(plan.dtype)
            column.count = -1 if plan.shape is None else math.prod(plan.shape)
            column.ndim = 1 + len(plan.shape or ())
            if column.ndim > MAX_AXES or plan.field.shape is None and column.count not in (-1, 1):
                raise ValueError(f"{plan.field} cannot have the shape {plan.shape}")
            for axis, size in enumerate(plan.shape or (), 1):
                column.shape[axis] = size
            column += 1

    def __dealloc__(self):
        free(self.columns)

    def decode(self, Block block not None, sizes, bint packed):
        """Give a list of the columns for each batch of `sizes`. Strings may be `packed`.

        A `ParseError` names a faulty row of the block, which need not be the first.
        """
        cdef const Py_ssize_t[::1] rows = np.array([*sizes, 0], np.intp)
        cdef Py_ssize_t batches = rows.shape[0] - 1, batch, i, first = 0
        for batch in range(batches):
            if not 0 <= rows[batch] <= block.count - first:
                raise ValueError(f"batches of {sizes} do not fit {block.count} records")
            first += rows[batch]
        cdef Output* outputs = <Output*>calloc(batches * self.count + 1, sizeof(Output))
        if outputs == NULL:
            raise MemoryError
        cdef Failure failure = Failure(Fault(FINE, -1, 0), 0, -1)
        try:
            with nogil:
                self.gather_all(block, &rows[0], batches, outputs, &failure)
            if failure.fault.problem != FINE:
                raise self.error(failure)
            return self.build_all(block, &rows[0], batches, outputs, packed)
        finally:
            for i in range(batches * self.count):
                free(outputs[i].values)
                free(outputs[i].splits)
            free(outputs)

    cdef void gather_all(
        self, Block block, const Py_ssize_t* rows, Py_ssize_t batches, Output* outputs,
        Failure* failure,
    ) noexcept nogil:
        cdef Buffer table = Buffer(NULL, 0)
        cdef Py_ssize_t batch, first = 0
        for batch in range(batches):
            if not self.gather(
                block, first, rows[batch], &table, outputs + batch * self.count, failure
            ):
                failure.row += first
                break
            first += rows[batch]
        release(&table)

    cdef bint gather(
        self, Block block, Py_ssize_t first, Py_ssize_t rows, Buffer* table, Output* outputs,
        Failure* failure,
    ) noexcept nogil:
        cdef size_t width = self.slots.count
        cdef Py_ssize_t row, i
        cdef Cell* cells
        for row in range(rows + 1):
            # It grows with the rows that proved sound, so a schema alone cannot make it huge.
            if not reserve(table, (row + 1) * width * sizeof(Cell)):
                return stop(failure, NO_MEMORY, row)
            cells = <Cell*>table.data + row * width
            if row < rows and not split_row(
                self.slots, &block.records[first + row], cells, &failure.fault
            ):
                failure.row = row
                return False
        cdef const Column* column
        for i in range(self.count):
            column = &self.columns[i]
            if not gather_column(
                column,
                &self.slots.slots[column.field],
                Cells(<Cell*>table.data + column.field, width, rows),
                &outputs[i],
                failure,
            ):
                failure.column = i
                failure.fault.field = column.field
                return False
        return True

    cdef list build_all(
        self, Block block, const Py_ssize_t* rows, Py_ssize_t batches, Output* outputs, bint packed
    ):
        cdef StringMaker strings = StringMaker()
        cdef Py_ssize_t batch, i, first = 0
        cdef list built = [], columns
        strings.values_have_lead = True  # A row starts with a length of eight bytes.
        for batch in range(batches):
            columns = []
            for i in range(self.count):
                columns.append(self.build(i, outputs, block, first, rows[batch], strings, packed))
                outputs += 1
            built.append(columns)
            first += rows[batch]
        strings.finish()
        return built

    cdef object build(
        self, Py_ssize_t number, Output* output, Block block, Py_ssize_t first, Py_ssize_t rows,
        StringMaker strings, bint packed,
    ):
        cdef Column column = self.columns[number]
        cdef const Cursor* spans = <const Cursor*>output.values
        cdef Py_ssize_t done = rows
        dtype = self.dtypes[number]
        if dtype is None:
            return view_of(spans, block, first, rows)
        column.shape[0] = rows if column.count >= 0 else output.splits[rows]
        if column.is_numeric:
            values = adopt(&output.values, dtype, column.ndim, column.shape)
        elif packed:
            values = pack(spans, column.ndim, column.shape, dtype is str, &done)
        else:
            values = new_array(OBJECT, column.ndim, column.shape)
            done = strings.fill(values, spans, dtype is str)
        if done < rows:
            raise self.error(Failure(Fault(NOT_UTF8, column.field, 0), first + done, number))
        if column.count >= 0:
            return values
        column.shape[0] = rows + 1
        return values, adopt(<void**>&output.splits, INT64, 1, column.shape)

    cdef object error(self, Failure failure):
        cdef Problem problem = failure.fault.problem
        if failure.column < 0:
            return error_of(self.slots, failure.fault, failure.row)
        plan = self.plans[failure.column]
        if problem == WRONG_COUNT:
            reason = (
                f"expected {self.columns[failure.column].count} values, found"
                f" {failure.fault.found}; use RaggedFeature if the length varies"
            )
        elif problem == OUT_OF_RANGE:
            reason = f"a value does not fit {plan.dtype}; use a wider dtype"
        elif problem == NOT_UTF8 and self.slots.slots[failure.fault.field].kind != STRING:
            reason = "expected UTF-8 text; use the dtype bytes for binary values"
        else:
            return error_of(self.slots, failure.fault, failure.row)
        return ParseError(reason, record=failure.row, key=plan.field.name)


cdef inline bint stop(Failure* failure, Problem problem, Py_ssize_t row) noexcept nogil:
    failure.fault.problem = problem
    failure.row = row
    return False


cdef bint gather_column(
    const Column* column, const Slot* slot, Cells cells, Output* output, Failure* failure
) noexcept nogil:
    cdef size_t row, total = cells.rows
    if column.count < 0 or slot.is_array:
        output.splits = <int64_t*>malloc((cells.rows + 1) * sizeof(int64_t))
        if output.splits == NULL:
            return stop(failure, NO_MEMORY, 0)
        if not measure(column, slot, cells, output.splits, failure):
            return False
        total = output.splits[cells.rows]
    cdef size_t item_size = column.target.item_size if column.is_numeric else sizeof(Cursor)
    output.values = malloc(total * item_size + 1)
    if output.values == NULL:
        return stop(failure, NO_MEMORY, 0)
    if slot.is_array:
        return gather_arrays(column, slot, cells, output, failure)
    if column.is_numeric:
        return gather_numbers(column, slot, cells, <uint8_t*>output.values, failure)
    cdef const Cell* cell
    for row in range(cells.rows):
        cell = cells.first + row * cells.stride
        (<Cursor*>output.values)[row] = Cursor(cell.data, cell.data + cell.content.size)
    return True


cdef inline bint measure(
    const Column* column, const Slot* slot, Cells cells, int64_t* splits, Failure* failure
) noexcept nogil:
    cdef size_t row
    cdef int64_t count = 1
    cdef Problem problem = FINE
    splits[0] = 0
    for row in range(cells.rows):
        if slot.is_array:
            problem = count_values(slot, cells.first + row * cells.stride, &count)
        if problem == FINE and 0 <= column.count != count:
            problem = WRONG_COUNT
        if problem != FINE:
            failure.fault.found = count
            return stop(failure, problem, row)
        splits[row + 1] = splits[row] + count
    return True


cdef inline bint gather_arrays(
    const Column* column, const Slot* slot, Cells cells, Output* output, Failure* failure
) noexcept nogil:
    cdef size_t row
    cdef Problem problem
    for row in range(cells.rows):
        problem = convert_array(
            slot,
            cells.first + row * cells.stride,
            output.splits[row + 1] - output.splits[row],
            column.target,
            <uint8_t*>output.values + output.splits[row] * column.target.item_size,
        )
        if problem != FINE:
            return stop(failure, problem, row)
    return True


cdef inline bint gather_numbers(
    const Column* column, const Slot* slot, Cells cells, uint8_t* out, Failure* failure
) noexcept nogil:
    cdef Content[STAGE] stage
    cdef size_t i, step, fitting, done = 0, size = column.target.item_size
    while done < cells.rows:
        step = min(cells.rows - done, <size_t>STAGE)
        for i in range(step):
            stage[i] = cells.first[(done + i) * cells.stride].content
        if slot.kind == INTEGERS:
            fitting = convert_ints(<int64_t*>stage, step, column.target.allowed, out, size)
        else:
            fitting = convert_doubles(<uint8_t*>stage, step, out, size)
        if fitting < step:
            return stop(failure, OUT_OF_RANGE, done + fitting)
        out += step * size
        done += step
    return True


cdef Block view_of(const Cursor* values, Block block, Py_ssize_t first, Py_ssize_t rows):
    cdef Block view = Block.allocate(rows)
    cdef Py_ssize_t row
    for row in range(rows):
        view.records[row] = block.records[first + row]
        view.records[row].data = values[row].at
        view.records[row].size = values[row].end - values[row].at
    view.owner = block
    view.padding = block.padding
    return view
