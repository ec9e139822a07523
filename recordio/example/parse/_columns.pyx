# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Checks a record's feature against its column, and stores it."""

from libc.stdint cimport SIZE_MAX, int64_t, uint8_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from recordio.example.wire._bits cimport likely, load64, unlikely
from recordio.example.wire._ids cimport ids_of_integers, ids_of_strings
from recordio.example.wire._lists cimport (
    BYTES_LIST, FLOAT_LIST, INT64_LIST, NO_KIND, Reading, Sink, add_single_steps, make_room,
    next_message, read_entry_feature, read_feature,
)
from recordio.example.parse._narrow cimport convert_floats, convert_ints
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, MISSING, NO_MEMORY, OK, OUT_OF_RANGE, UNKNOWN_WORD, WRONG_COUNT, WRONG_KIND,
    WRONG_SIZE, Cursor, Status, size_of,
)


cdef enum:
    GROUP = 64


cdef bint open_output(Column* column, Output* output, Workspace* work) noexcept nogil:
    """Point a column at the zeroed output of the next batch. False means that memory ran out."""
    cdef size_t rows = work.progress.rows
    column.output = output
    if column.marks_absent:
        output.mask = <uint8_t*>calloc(rows + 1, 1)
        if output.mask == NULL:
            return False
    if is_fixed(column.form):
        output.values.capacity = rows * column.count
        if column.defers_ids:
            output.ids, output.lent = <int64_t*>output.values.data, False
            output.values.data = NULL
        if not output.lent:
            if rows > SIZE_MAX // 2 // (column.count * column.item_size + 1):
                return False
            output.values.data = <uint8_t*>malloc(output.values.capacity * column.item_size + 1)
        column.shortcut.data = output.values.data
        if column.form == MASKED:
            output.mask = <uint8_t*>calloc(output.values.capacity + 1, 1)
            if output.mask == NULL:
                return False
        return output.values.data != NULL

    output.values.growth = output.steps.growth = &work.progress
    output.splits = <int64_t*>malloc((rows + 1) * sizeof(int64_t))
    if output.splits == NULL:
        return False
    output.splits[0] = 0
    return not column.in_lists or end_step(output)


cdef void free_output(Output* output) noexcept nogil:
    if not output.lent:
        free(output.values.data)
    free(output.mask)
    free(output.splits)
    free(output.steps.data)
    free(output.indices)
    free(output.numbers.items)


cdef inline bint end_step(Output* output) noexcept nogil:
    if unlikely(not make_room(&output.steps, 1, sizeof(int64_t))):
        return False
    (<int64_t*>output.steps.data)[output.steps.count] = output.values.count
    output.steps.count += 1
    return True


cdef inline void rewind(Column* column, size_t row) noexcept nogil:
    """Go to the start of a row, which drops what an earlier entry for the key left there."""
    cdef Output* output = column.output
    if is_fixed(column.form):
        output.values.count = row * column.count
    elif column.in_lists:
        output.steps.count = output.splits[row] + 1
        output.values.count = (<int64_t*>output.steps.data)[output.splits[row]]
    else:
        output.values.count = output.splits[row]


cdef inline Reading start_reading(Column* column, Workspace* work) noexcept nogil:
    cdef Sink* sink = &column.output.values
    if column.staged:
        sink = &work.scratch[<int>column.kind]
        sink.count = 0
    return Reading(column.kind, NO_KIND, sink, sink.count, work.readable)


cdef inline Status judge(const Column* column, Kind kind, size_t count) noexcept nogil:
    if unlikely(kind != column.kind):
        if kind != NO_KIND:
            return WRONG_KIND
        if not column.empty_if_no_kind:
            return MISSING
    if is_fixed(column.form):
        if likely(count == column.count):
            return OK
        return MISSING if column.form == MASKED and count == 0 else WRONG_COUNT
    if column.form < PADDED or count == column.count:
        return OK
    if column.in_lists or column.count == 0 or count % column.count:
        return WRONG_COUNT
    return OK


cdef Status look_up(Column* column, const Sink* staged, int64_t* out) noexcept nogil:
    cdef size_t found
    column.fault.kind = column.kind
    if column.kind == BYTES_LIST:
        found = ids_of_strings(column.ids, <const Cursor*>staged.data, staged.count, True, out)
        if found < staged.count:
            column.fault.word = (<const Cursor*>staged.data)[found]
    else:
        found = ids_of_integers(column.ids, <const int64_t*>staged.data, staged.count, True, out)
        if found < staged.count:
            column.fault.integer = (<const int64_t*>staged.data)[found]
    return OK if found == staged.count else UNKNOWN_WORD


cdef Status finish_ids(Column* column, size_t* faulty_row) noexcept nogil:
    """Look up the strings that a column with `defers_ids` gathered from a batch."""
    cdef Output* output = column.output
    cdef Cursor* values = <Cursor*>output.values.data
    cdef Cursor[GROUP] strings
    cdef size_t[GROUP] rows
    cdef int64_t[GROUP] ids
    cdef size_t i, count, found, row = 0
    while row < output.values.capacity:
        count = 0
        while count < GROUP and row < output.values.capacity:
            output.ids[row] = load64(&values[row].end)
            strings[count], rows[count] = values[row], row
            count += values[row].at != NULL
            row += 1
        found = ids_of_strings(column.ids, strings, count, True, ids)
        if found < count:
            column.fault.kind, column.fault.word = BYTES_LIST, strings[found]
            faulty_row[0] = rows[found]
            return UNKNOWN_WORD
        for i in range(count):
            output.ids[rows[i]] = ids[i]
    free(values)
    output.values.data, output.lent = <uint8_t*>output.ids, True
    return OK


cdef Status unstage(Column* column, const Sink* staged) noexcept nogil:
    """Convert the scratch sink's values, whose kind and count are right, into the output."""
    cdef Sink* sink = &column.output.values
    cdef size_t fitting, size = column.item_size
    cdef Cursor value
    if staged.count == 0:
        return OK
    if not make_room(sink, staged.count, size):
        return NO_MEMORY
    cdef uint8_t* out = sink.data + sink.count * size
    sink.count += staged.count
    if column.ids != NULL:
        if column.defers_ids:
            (<Cursor*>out).at = NULL
            out = <uint8_t*>&(<Cursor*>out).end
        return look_up(column, staged, <int64_t*>out)
    if column.kind == BYTES_LIST:
        value = (<const Cursor*>staged.data)[0]
        for value in (<Cursor*>staged.data)[:staged.count]:
            if size_of(value) != column.raw_size:
                column.fault.count = size_of(value)
                return WRONG_SIZE
        # Steps are copied once the batch's longest record is known.
        memcpy(out, value.at if column.form == RAW else staged.data, staged.count * size)
    elif column.kind == FLOAT_LIST:
        fitting = convert_floats(<const float*>staged.data, staged.count, out, size)
        if fitting < staged.count:
            column.fault.real = (<const float*>staged.data)[fitting]
            return OUT_OF_RANGE
    else:
        fitting = convert_ints(<const int64_t*>staged.data, staged.count, column.allowed, out, size)
        if fitting < staged.count:
            column.fault.integer = (<const int64_t*>staged.data)[fitting]
            return OUT_OF_RANGE
    return OK


cdef Status read_again(const Column* column, Cursor message, Reading* reading) noexcept nogil:
    if column.in_lists:
        return read_feature(message, reading)
    return read_entry_feature(message, reading)


cdef Status read_as(Kind kind, Column* column, Cursor message, Workspace* work) noexcept nogil:
    """Read an entry or a step again, which has the other kind that a lookup takes."""
    column.kind = kind
    cdef Reading reading = start_reading(column, work)
    cdef Status status = read_again(column, message, &reading)
    if status == OK:
        status = judge(column, kind, reading.sink.count)
    return unstage(column, reading.sink) if status == OK else status


cdef Status read_whole_floats(Column* column, Cursor message, Workspace* work) noexcept nogil:
    """Read an entry or a step again, which has floats for a column of integers."""
    cdef Sink* floats = &work.scratch[<int>FLOAT_LIST]
    cdef Sink* integers = &work.scratch[<int>INT64_LIST]
    cdef Reading reading = Reading(FLOAT_LIST, NO_KIND, floats, 0, work.readable)
    cdef Status status
    cdef size_t i
    cdef float value, limit = 9223372036854775808.0
    floats.count = integers.count = 0
    status = read_again(column, message, &reading)
    if status == OK:
        status = judge(column, INT64_LIST, floats.count)
    if status != OK:
        return status
    if not make_room(integers, floats.count, sizeof(int64_t)):
        return NO_MEMORY
    for i in range(floats.count):
        value = (<const float*>floats.data)[i]
        if not -limit <= value < limit or <float><int64_t>value != value:
            return WRONG_KIND
        (<int64_t*>integers.data)[i] = <int64_t>value
    integers.count = floats.count
    return unstage(column, integers)


cdef inline Status finish_reading(
    Column* column, const Reading* reading, Cursor message, Workspace* work
) noexcept nogil:
    cdef size_t count = reading.sink.count - reading.start
    cdef Status status = judge(column, reading.kind, count)
    if unlikely(status != OK):
        column.fault.kind = reading.kind
        column.fault.count = count
        if reading.kind == FLOAT_LIST and column.takes_floats:
            reading.sink.count = reading.start
            return read_whole_floats(column, message, work)
        if status == WRONG_KIND and reading.kind != FLOAT_LIST and column.ids != NULL:
            return read_as(reading.kind, column, message, work)
        return status
    return unstage(column, reading.sink) if column.staged else OK


cdef inline Status read_single_steps(Column* column, Cursor* piece, Workspace* work) noexcept nogil:
    """Take the first steps at once. If one does not fit, all are left to be read in turn."""
    cdef Output* output = column.output
    cdef Cursor rest = piece[0]
    cdef size_t i, start = output.values.count
    cdef Sink* sink = start_reading(column, work).sink
    add_single_steps(&rest, column.kind, sink)
    if column.staged and unstage(column, sink) != OK:
        output.values.count = start
        return OK
    cdef size_t count = output.values.count - start
    if not make_room(&output.steps, count, sizeof(int64_t)):
        return NO_MEMORY
    cdef int64_t* ends = <int64_t*>output.steps.data + output.steps.count
    for i in range(count):
        ends[i] = start + i + 1
    output.steps.count += count
    piece[0] = rest
    return OK


cdef Status read_steps(Column* column, Cursor fields, Workspace* work) noexcept nogil:
    cdef Output* output = column.output
    cdef size_t row = work.progress.row
    cdef Cursor piece, step
    cdef Reading reading
    cdef Sink counter = Sink(NULL, 0, 0, NULL)
    cdef Status status = OK
    column.fault.status = OK
    while next_message(&fields, FIELD_2, &piece, &status):
        if column.count == 1 and column.fault.status == OK:
            status = read_single_steps(column, &piece, work)
        while next_message(&piece, FIELD_1, &step, &status):
            if unlikely(column.fault.status != OK):  # The rest may yet prove malformed.
                reading = Reading(NO_KIND, NO_KIND, &counter, 0, work.readable)
                status = read_feature(step, &reading)
                continue
            reading = start_reading(column, work)
            status = read_feature(step, &reading)
            if unlikely(status != OK):
                return status
            column.fault.status = finish_reading(column, &reading, step, work)
            column.fault.step = output.steps.count - 1 - output.splits[row]
            if unlikely(not end_step(output)):
                return NO_MEMORY
    output.splits[row + 1] = output.steps.count - 1
    return status


cdef Status read_column(Column* column, Cursor fields, Workspace* work) noexcept nogil:
    """Read a map entry's value. Only damage is returned: a misfit goes to `column.fault`."""
    cdef size_t row = work.progress.row
    rewind(column, row)
    if column.in_lists:
        work.in_doubt = True
        return read_steps(column, fields, work)
    cdef Reading reading = start_reading(column, work)
    cdef Status status = read_entry_feature(fields, &reading)
    if unlikely(status != OK):
        return status
    if unlikely(reading.kind == NO_KIND):
        work.in_doubt = True
    column.fault.status = finish_reading(column, &reading, fields, work)
    if not is_fixed(column.form):
        column.output.splits[row + 1] = column.output.values.count
    return OK


cdef Status fill_absent(Column* column, size_t row) noexcept nogil:
    """Give a row the default, the mask or no values."""
    cdef Output* output = column.output
    cdef size_t size = column.count * column.item_size
    if column.required:
        return MISSING
    if column.marks_absent:
        output.mask[row] = 1
    if not is_fixed(column.form):
        rewind(column, row)
        output.splits[row + 1] = output.splits[row]
        return OK
    if column.fill == NULL:
        memset(output.values.data + row * size, 0, size)
    else:
        memcpy(output.values.data + row * size, column.fill, size)
    if column.form == MASKED:
        memset(output.mask + row * column.count, 1, column.count)
    return OK
