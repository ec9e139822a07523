"""Runs a plan's columns over a block: allocate, scan without the GIL, then build the results."""

cimport cython
from cpython.dict cimport PyDict_SetItem, PyDict_Update
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from recordio.example.wire._block cimport Block, Record
from recordio.example.parse._columns cimport (
    FIXED, Column, Fault, Output, Scan, finish_ids, free_output, is_fixed, open_output,
)
from recordio.example.wire._keys cimport KeyTable
from recordio.example.parse._layout cimport MAX_PADDING, lay_out
from recordio.example.wire._lists cimport BYTES_LIST, FLOAT_LIST, Progress, Sink
from recordio.example.wire._repeats cimport (
    Repeats, free_repeats, is_fruitless, number_strings, open_repeats,
)
from recordio.example.parse._results cimport Builder, Rows
from recordio.example.parse._scan cimport scan_records
from recordio.example.wire._strings cimport StringMaker
from recordio.example.wire._wire cimport (
    MISPLACED, MISSING, NO_MEMORY, OK, OTHER_MESSAGE, OUT_OF_RANGE, TOO_MUCH_PADDING, UNKNOWN_WORD,
    WRONG_COUNT, WRONG_KIND, WRONG_SIZE, Cursor, Status, explain, size_of,
)

from recordio.errors import ParseError, _malformed


cdef enum:
    # Below this many bytes, getting the GIL back can take far longer than the work.
    WORTH_RELEASING = 1 << 13
    # The strings in one column of a batch.
    WORTH_SEARCHING = 64


cdef Progress ONE_ROW = Progress(0, 1, 0, 0)
cdef dict MISFITS = {
    MISSING: "missing",
    WRONG_KIND: "kind",
    WRONG_COUNT: "count",
    WRONG_SIZE: "size",
    OUT_OF_RANGE: "range",
}


class Leftover(Exception):
    """Some record holds more than was decoded."""


@cython.final
cdef class Job:
    """The memory of one call."""

    cdef Scan scan
    cdef Rows* batches
    cdef size_t batch_count
    cdef Output* outputs  # Batch by batch, then column by column.
    cdef size_t output_count
    cdef bint makes_strings
    cdef Repeats repeats

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.output_count):
            if not self.outputs[i].lent or self.outputs[i].mask != NULL:
                free_output(self.outputs + i)
        for i in range(4):
            free(self.scan.work.scratch[i].data)
        free(self.scan.guesses.data)
        free_repeats(&self.repeats)
        free(self.outputs)
        free(self.batches)
        free(self.scan.columns)

    cdef Status run(self, const Record* records) noexcept nogil:
        cdef size_t i
        cdef Status status
        for i in range(self.batch_count):
            status = run_batch(
                &self.scan, records, self.batches[i], self.outputs + i * self.scan.column_count
            )
            if status != OK:
                return status
            if self.makes_strings:
                find_repeats(&self.scan, &self.repeats, self.batch_count)
        return OK


cdef Status run_batch(Scan* scan, const Record* records, Rows rows, Output* outputs) noexcept nogil:
    cdef size_t i, row = 0
    records += rows.first
    scan.work.progress = Progress(0, rows.count, total_size(records, rows.count), 0)
    for i in range(scan.column_count):
        if not open_output(scan.columns + i, outputs + i, &scan.work):
            return NO_MEMORY
    cdef Status status = scan_records(scan, records)
    if status != OK:
        return status
    for i in range(scan.column_count):
        if outputs[i].splits != NULL:
            status = lay_out(scan.columns + i, rows.count, rows.single, &row)
        elif scan.columns[i].defers_ids:
            status = finish_ids(scan.columns + i, &row)
        if status != OK:
            scan.faulty = scan.columns + i
            scan.stamp = rows.first + row + 1
            return status
    return OK


cdef inline size_t strings_to_search(const Column* column) noexcept nogil:
    if not column.makes_objects or is_fruitless(&column.repeats):
        return 0
    cdef const Sink* values = &column.output.values
    cdef size_t count = values.capacity if is_fixed(column.form) else values.count
    return count if count >= WORTH_SEARCHING else 0


cdef void find_repeats(Scan* scan, Repeats* repeats, size_t batch_count) noexcept nogil:
    """Replace the strings of the batch that was just scanned by numbers, where that pays."""
    cdef size_t i, count = 0
    cdef Column* column
    cdef Output* output
    if repeats.slots == NULL:
        for i in range(scan.column_count):
            count += strings_to_search(scan.columns + i)
        if count == 0 or not open_repeats(repeats, count * batch_count):
            return
    for i in range(scan.column_count):
        column, output = scan.columns + i, scan.columns[i].output
        count = strings_to_search(column)
        if count == 0:
            continue
        output.numbers.items = number_strings(
            repeats, &column.repeats, <Cursor*>output.values.data, count, column.is_text
        )
        output.numbers.count, output.numbers.end = count, repeats.count
        if output.numbers.items != NULL:
            free(output.values.data)
            output.values.data = NULL


cdef size_t total_size(const Record* records, size_t count) noexcept nogil:
    cdef size_t i, total = 0
    for i in range(count):
        total += records[i].size
    return total


@cython.final
cdef class BlockDecoder:
    """Decodes blocks into dicts of arrays. It never changes, so threads may share it.

    Each of `results` is a key, the index of a column, and None or a function. The function makes
    the key's value from a list of what every column gave. Without one, the column gives it.

    With `wariness`, a record that only seems to lack a key is refused.
    """

    cdef list builders
    cdef Column* columns
    cdef KeyTable feature_keys
    cdef KeyTable list_keys
    cdef list results
    cdef dict blank
    cdef bint single
    cdef bint has_strings
    cdef object wariness

    def __cinit__(self, columns, results, bint single, wariness=None):
        self.wariness = wariness
        self.builders = [Builder(plan) for plan in columns]
        self.results = [(key, index, finish) for key, index, finish in results]
        self.blank = dict.fromkeys([key for key, _, _ in results])
        self.single = single
        self.has_strings = any([not hasattr(plan.dtype, "itemsize") for plan in columns])
        self.feature_keys, self.list_keys = [
            KeyTable({plan.key: i for i, plan in enumerate(columns) if plan.in_lists == in_lists})
            for in_lists in (False, True)
        ]
        self.columns = <Column*>calloc(len(columns) + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        cdef Py_ssize_t place
        for place in range(len(columns)):
            self.columns[place] = (<Builder>self.builders[place]).column
        if wariness is not None:
            keys = [{plan.key for plan in columns if plan.in_lists == each} for each in (0, 1)]
            twins = wariness.twins | (keys[0] & keys[1])
            for place in range(len(columns)):
                self.columns[place].has_twin = columns[place].key in twins

    def __dealloc__(self):
        free(self.columns)

    def decode(
        self, Block block not None, sizes, type mapping not None, bint strict=False, seeds=None
    ):
        """Give one `mapping`, a kind of dict, for each of the consecutive batches of `sizes`.

        With `strict`, raise `Leftover` if a record has a key or field that no column reads.
        `seeds` has an item for each record.
        """
        if not issubclass(mapping, dict):
            raise TypeError(f"expected a kind of dict, found {mapping.__name__}")
        cdef Job job = self.prepare(block, list(sizes))
        cdef list parts = [self.lend(job, i) for i in range(job.batch_count)]
        cdef Status status
        if total_size(block.records, block.count) < WORTH_RELEASING:
            status = job.run(block.records)
        else:
            with nogil:
                status = job.run(block.records)
        if status != OK:
            raise self.error_of(status, &job.scan, block)
        if strict and job.scan.skipped:
            raise Leftover

        cdef StringMaker strings = StringMaker.__new__(StringMaker) if self.has_strings else None
        if strings is not None:
            strings.values_have_lead = True
            strings.repeats = &job.repeats
        cdef size_t batch
        try:
            for batch in range(job.batch_count):
                self.build(job, batch, <list>parts[batch], block, strings)
                if seeds is not None:
                    own = seeds[job.batches[batch].first:][:job.batches[batch].count]
                    parts[batch][len(self.builders)] = own
        except BaseException:
            for batch in range(job.output_count if strings is not None else 0):
                strings.abandon(&job.outputs[batch].numbers)
            raise
        if strings is not None:
            strings.finish()
        return [
            self.assemble(<list>parts[batch], job.batches[batch].first, mapping)
            for batch in range(job.batch_count)
        ]

    cdef Job prepare(self, Block block, list sizes):
        cdef Job job = Job.__new__(Job)
        cdef size_t i, width = len(self.builders), count = len(sizes)
        job.batches = <Rows*>malloc((count + 1) * sizeof(Rows))
        job.outputs = <Output*>calloc(count * width + 1, sizeof(Output))
        job.scan.columns = <Column*>malloc((width + 1) * sizeof(Column))
        if job.batches == NULL or job.outputs == NULL or job.scan.columns == NULL:
            raise MemoryError
        job.batch_count = count
        job.makes_strings = self.has_strings
        job.output_count = count * width

        cdef Py_ssize_t size, first = 0
        for i in range(count):
            size = sizes[i]
            if not 0 <= size <= block.count - first or self.single and size != 1:
                raise ValueError(f"{block.count} records do not make batches of {sizes}")
            job.batches[i] = Rows(first, size, self.single)
            first += size
        if first != block.count:
            raise ValueError(f"{block.count} records do not make batches of {sizes}")

        memcpy(job.scan.columns, self.columns, width * sizeof(Column))
        job.scan.column_count = width
        job.scan.feature_keys = &self.feature_keys.slots
        job.scan.list_keys = &self.list_keys.slots if self.list_keys.texts else NULL
        job.scan.wary = self.wariness is not None
        job.scan.padding = block.padding
        for i in range(4):
            job.scan.work.scratch[i].growth = &ONE_ROW
        return job

    cdef list lend(self, Job job, size_t batch):
        cdef size_t i, width = job.scan.column_count
        cdef list parts = [None] * (len(self.builders) + 1)
        cdef Builder builder
        for i in range(width):
            builder = <Builder>self.builders[i]
            if builder.lends:
                parts[i] = builder.lend(job.outputs + batch * width + i, job.batches[batch])
        return parts

    cdef int build(
        self, Job job, size_t batch, list parts, Block block, StringMaker strings
    ) except -1:
        cdef size_t i, width = job.scan.column_count
        cdef Output* outputs = job.outputs + batch * width
        for i in range(width):
            if not (outputs[i].lent and self.columns[i].form == FIXED):
                parts[i] = (<Builder>self.builders[i]).build(
                    outputs + i, job.batches[batch], parts[i], block, strings
                )
        return 0

    cdef object assemble(self, list parts, Py_ssize_t first, type mapping):
        batch = mapping.__new__(mapping)  # An `__init__` in Python would show in small batches.
        PyDict_Update(batch, self.blank)  # Copying the keys is quicker than growing to hold them.
        cdef tuple result
        try:
            for result in self.results:
                if result[2] is None:
                    PyDict_SetItem(batch, result[0], parts[<Py_ssize_t>result[1]])
                else:
                    PyDict_SetItem(batch, result[0], result[2](parts))
        except ParseError as error:
            if error.record is not None:
                error.record += first
            raise
        return batch

    cdef object error_of(self, Status status, const Scan* scan, Block block):
        if status == NO_MEMORY:
            return MemoryError("a batch does not fit in memory")
        row = scan.stamp - 1
        if status == OTHER_MESSAGE:
            return self.wariness.other_message(block[row], row)
        if scan.faulty == NULL:
            return _malformed(f"the payload is not a valid Example: {explain(status)}", row)
        plan = (<Builder>self.builders[scan.faulty - scan.columns]).plan
        if status == MISPLACED:
            return self.wariness.misplaced(plan, row)
        if status == TOO_MUCH_PADDING:
            return ParseError(
                "padding the batch to this record's length would add more than"
                f" {<int>MAX_PADDING >> 30} GiB; use RaggedFeature or smaller batches",
                record=row,
                key=plan.key,
            )
        cdef Fault fault = scan.faulty.fault
        if status == UNKNOWN_WORD:
            word = <object>fault.integer
            if fault.kind == BYTES_LIST:
                word = fault.word.at[:size_of(fault.word)]
            return plan.lookup._unknown(word, row, plan.key, fault.step)
        if status not in MISFITS:
            reason = f"the payload is not a valid Example: {explain(status)}"
            return _malformed(reason, row, plan.key)

        from recordio.example.parse._diagnose import Misfit, diagnose

        value = <object>fault.real if scan.faulty.kind == FLOAT_LIST else <object>fault.integer
        misfit = Misfit(MISFITS[status], <int>fault.kind, fault.count, fault.step, value)
        return diagnose(plan, misfit, block[row], row)
