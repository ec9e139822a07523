"""Gives the values of a finished batch their padding or their coordinates."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from recordio.example.parse._columns cimport PADDED, RAW_STEPS, SPARSE, Output
from recordio.example.wire._bits cimport prefetch
from recordio.example.wire._copy cimport end_bypass, gains_from_bypass, stream
from recordio.example.wire._pages cimport prefer_huge_pages
from recordio.example.wire._wire cimport NO_MEMORY, OK, TOO_MUCH_PADDING, Cursor

from recordio._runtime._platform import PORTABLE


cdef enum:
    CACHE_LINE = 64
    READ_SOON = 1 << 12
    # A few such batches wait for the caller, and so leave the caches anyway.
    WORTH_BYPASSING = 1 << 22


cdef bint may_bypass = not PORTABLE and gains_from_bypass()
cdef uint8_t ZEROS[1 << 10]


cdef size_t widest(const int64_t* splits, size_t count, size_t* where) noexcept nogil:
    cdef int64_t most = 0
    cdef size_t i
    for i in range(count):
        if splits[i + 1] - splits[i] > most:
            most = splits[i + 1] - splits[i]
            where[0] = i
    return most


cdef void repeat_item(uint8_t* out, size_t size, const Column* column) noexcept nogil:
    cdef size_t done = column.item_size
    if column.fill == NULL or size == 0:
        memset(out, 0, size)
        return
    memcpy(out, column.fill, done)
    while done < size:
        memcpy(out + done, out, min(done, size - done))
        done *= 2


cdef void join_steps(uint8_t* out, const Output* output, size_t row, size_t size) noexcept nogil:
    cdef int64_t step
    for step in range(output.splits[row], output.splits[row + 1]):
        memcpy(out, (<const Cursor*>output.values.data)[step].at, size)
        out += size


cdef uint8_t* padded_past_caches(const Output* output, size_t rows, size_t size) noexcept nogil:
    """Join and pad raw steps whose `size` is whole cache lines. NULL means no memory."""
    cdef const Cursor* steps = <const Cursor*>output.values.data
    cdef size_t row, part, row_size = output.longest_row * size
    cdef int64_t step
    # posix_memalign would fragment glibc's heap, which then keeps growing and shrinking.
    cdef char* padded = <char*>malloc(rows * row_size)
    if padded == NULL:
        return NULL
    prefer_huge_pages(padded, rows * row_size)
    cdef char* out = padded
    for row in range(rows):
        for step in range(output.splits[row], output.splits[row + 1]):
            for part in range(min(size, <size_t>READ_SOON) // CACHE_LINE):
                prefetch(<const void*>(<size_t>steps[step].at + READ_SOON + part * CACHE_LINE))
            stream(out, steps[step].at, size)
            out += size
        while out < padded + (row + 1) * row_size:
            part = min(<size_t>(padded + (row + 1) * row_size - out), sizeof(ZEROS))
            stream(out, ZEROS, part)
            out += part
    end_bypass()
    return <uint8_t*>padded


cdef uint8_t* padded_copy(const Column* column, size_t rows, size_t unit) noexcept nogil:
    cdef const Output* output = column.output
    cdef size_t row, size, row_size = output.longest_row * unit
    if column.form == RAW_STEPS and unit % CACHE_LINE == 0:
        if may_bypass and rows * row_size >= WORTH_BYPASSING:
            return padded_past_caches(output, rows, unit)
    cdef uint8_t* padded = <uint8_t*>malloc(rows * row_size + 1)
    if padded == NULL:
        return NULL
    prefer_huge_pages(padded, rows * row_size)
    for row in range(rows):
        size = (output.splits[row + 1] - output.splits[row]) * unit
        if column.form == RAW_STEPS:
            join_steps(padded + row * row_size, output, row, unit)
        else:
            memcpy(padded + row * row_size, output.values.data + output.splits[row] * unit, size)
        repeat_item(padded + row * row_size + size, row_size - size, column)
    return padded


cdef Status pad(Column* column, size_t rows) noexcept nogil:
    cdef Output* output = column.output
    # The splits count steps in a feature list, and values elsewhere.
    cdef size_t unit = column.item_size * (column.count if column.in_lists else 1)
    if column.form == RAW_STEPS:
        unit = column.raw_size
    cdef size_t row_size = output.longest_row * unit
    cdef double padding = (<double>rows * output.longest_row - output.splits[rows]) * unit
    if padding == 0 and column.form == PADDED:
        return OK
    if padding > <double>MAX_PADDING:
        return TOO_MUCH_PADDING
    cdef uint8_t* padded = padded_copy(column, rows, unit)
    if padded == NULL:
        return NO_MEMORY
    free(output.values.data)
    output.values.data = padded
    output.values.count = rows * row_size // column.item_size
    return OK


cdef void index_values(Output* output, size_t rows, bint single) noexcept nogil:
    cdef int64_t* out = output.indices
    cdef int64_t i, length
    cdef size_t row
    for row in range(rows):
        length = output.splits[row + 1] - output.splits[row]
        if single:
            for i in range(length):
                out[i] = i
        else:
            for i in range(length):
                out[2 * i] = row
                out[2 * i + 1] = i
            out += 2 * length


cdef void index_steps(Output* output, size_t rows, bint single) noexcept nogil:
    cdef const int64_t* steps = <const int64_t*>output.steps.data
    cdef int64_t* out = output.indices
    cdef int64_t step, i
    cdef size_t row
    for row in range(rows):
        for step in range(output.splits[row], output.splits[row + 1]):
            for i in range(steps[step + 1] - steps[step]):
                if not single:
                    out[0] = row
                    out += 1
                out[0] = step - output.splits[row]
                out[1] = i
                out += 2


cdef Status lay_out(Column* column, size_t rows, bint single, size_t* longest) noexcept nogil:
    """Finish a column's batch. `longest` becomes the row that has the most values or steps."""
    cdef Output* output = column.output
    cdef size_t step, axes = 1 + column.in_lists + (not single)
    if column.form not in (PADDED, RAW_STEPS, SPARSE):
        return OK
    output.longest_row = widest(output.splits, rows, longest)
    if column.form != SPARSE:
        return pad(column, rows)
    output.indices = <int64_t*>malloc(output.values.count * axes * sizeof(int64_t) + 1)
    if output.indices == NULL:
        return NO_MEMORY
    if column.in_lists:
        output.longest_step = widest(<int64_t*>output.steps.data, output.splits[rows], &step)
        index_steps(output, rows, single)
    else:
        index_values(output, rows, single)
    return OK
