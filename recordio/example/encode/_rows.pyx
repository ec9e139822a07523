"""Encodes many Examples from columns, without the GIL."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport Buffer, release, reserve, resize
from recordio.example.encode._rule cimport Rule, too_large
from recordio.example.encode._wire cimport BYTES, FLOAT, MAX_RECORD_SIZE, NO_KIND, PREFIX_PADDING
from recordio.example.encode._wire cimport Column, Output, enclose, make_room, put_entries
from recordio.example.encode._wire cimport span_of, tag_size
from recordio.example.wire._packing cimport find_spans
from recordio.example.wire._wire cimport FIELD_1, FIELD_2, Cursor, is_utf8, size_of

import numpy as np

from recordio.example.values._narrowing import Refused
from recordio.example._packed import PackedStrings

cnp.import_array()


cdef enum:
    # At most this many bytes of tags and lengths go around a list, or one of its strings.
    LIST_OVERHEAD = 64
    TEXT_OVERHEAD = 6


cdef const int64_t* checked_splits(cnp.ndarray splits, Py_ssize_t total) except NULL:
    cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(splits)
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(splits)
    cdef bint good = count > 0 and values[0] == 0 and values[count - 1] == total
    for i in range(1, count):
        good &= values[i - 1] <= values[i]
    if not good:
        raise Refused("row_splits must rise from 0 to the number of values")
    return values


@cython.final
cdef class Lists:
    """What some rows hold under one key, checked against its rule.

    Args:
        values: An array of numbers in any layout, a list of strings, or `PackedStrings`. Under a
            rule for bytes, a 2-d uint8 array with one string in each row.
        splits: Where each list starts, or None if all the rows have equally many values.
        steps: For a feature list, where each row's lists start.
        absent: Which rows leave the key out.

    Attributes:
        first: The first row that has a value, if `kind` says that any has.
        bound: No row takes more bytes than this.
        size: About how many bytes all the rows take.
        held: How much memory the lists keep in use.
    """

    cdef readonly Rule rule
    cdef readonly Py_ssize_t rows, first
    cdef readonly int kind
    cdef readonly size_t bound, size, held
    cdef Column column
    cdef object values, splits, steps, absent
    cdef Buffer spans
    cdef bint loaded

    def __init__(
        self, Rule rule not None, Py_ssize_t rows, values, splits=None, steps=None, absent=None
    ):
        self.rule, self.rows, self.values = rule, rows, values
        self.column.key, self.column.empty_kind = rule.wire, rule.kind
        cdef bint is_array = cnp.PyArray_Check(values)
        cdef bint has_numbers = is_array and not (rule.kind == BYTES and rule.prepare is not None)
        cdef Py_ssize_t count = cnp.PyArray_SIZE(values) if has_numbers else len(values)
        if type(values) is PackedStrings:
            count = values.size
        cdef Py_ssize_t lists = self.set_rows(count, splits, steps, absent)
        self.held = 512 + (0 if splits is None else 8 * (lists + rows))
        self.bound = (lists + 1) * LIST_OVERHEAD + rule.wire.size
        self.size = rows * rule.wire.size + 8 * lists
        try:
            if count and has_numbers:
                self.set_numbers(values, count)
            elif count:
                self.set_texts(values, count)
        except Refused as refusal:
            refusal.index = self.row_of(refusal.index)
            raise
        self.column.kind = self.kind
        self.first = self.row_of(0) if count else 0
        self.check_counts()

    def __dealloc__(self):
        release(&self.spans)

    cdef Py_ssize_t set_rows(self, Py_ssize_t count, splits, steps, absent) except -1:
        # These are copied, since they steer reads while other threads run.
        cdef Py_ssize_t lists = self.rows
        if splits is not None:
            self.splits = np.array(splits, np.int64)
            self.column.splits = checked_splits(self.splits, count)
            lists = self.splits.size - 1
        elif lists:
            self.column.width = count // lists
        cdef Py_ssize_t rows = lists
        if steps is not None:
            self.steps = np.array(steps, np.int64)
            self.column.steps = checked_splits(self.steps, lists)
            rows = self.steps.size - 1
        if absent is not None:
            self.absent = np.array(absent, np.bool_)
            self.column.absent = <const uint8_t*>cnp.PyArray_DATA(self.absent)
        if rows != self.rows or (absent is not None and self.absent.size != rows):
            raise Refused("the column changed while it was being read")
        return lists

    cdef Py_ssize_t row_of(self, Py_ssize_t index) except -1:
        if self.splits is None:
            index //= max(<Py_ssize_t>self.column.width, 1)
        else:
            index = self.splits.searchsorted(index, "right") - 1
        return index if self.steps is None else self.steps.searchsorted(index, "right") - 1

    cdef int set_numbers(self, cnp.ndarray numbers, Py_ssize_t count) except -1:
        self.kind = self.rule.kind_for(numbers)
        if count > (MAX_RECORD_SIZE // 4 if self.kind == FLOAT else MAX_RECORD_SIZE):
            raise too_large()
        self.bound += count * (4 if self.kind == FLOAT else 10)
        self.size += count * (4 if self.kind == FLOAT else 2)
        # Otherwise the values are first read when they are encoded, and so only once.
        if not self.rule.takes_all(numbers):
            self.load()
        if self.values is not numbers or cnp.PyArray_BASE(numbers) == NULL:
            self.held += 8 * count
        return 0

    cdef int load(self) except -1:
        if self.kind != NO_KIND and not self.loaded:
            self.values = self.rule.converted(self.values, self.kind)
            self.column.values = cnp.PyArray_DATA(self.values)
            self.loaded = True
        return 0

    cdef int set_texts(self, texts, Py_ssize_t count) except -1:
        if not resize(&self.spans, count * sizeof(Cursor)):
            raise MemoryError
        cdef Cursor* spans = <Cursor*>self.spans.data
        cdef const uint8_t* start
        cdef Py_ssize_t i, width
        if isinstance(texts, list):
            for i in range(count):
                spans[i] = span_of(texts[i])
        elif type(texts) is PackedStrings:
            self.rule.check_kind(BYTES)
            find_spans(texts, spans)
            for i in range(count if self.rule.text else 0):
                if not is_utf8(spans[i]):
                    raise Refused("expected str values, found bytes that are not UTF-8", i)
        else:
            self.values = texts = np.ascontiguousarray(texts, np.uint8)
            start, width = <const uint8_t*>cnp.PyArray_DATA(texts), texts.size // count
            for i in range(count):
                spans[i] = Cursor(start + i * width, start + (i + 1) * width)
        for i in range(count):
            self.bound += size_of(spans[i]) + TEXT_OVERHEAD
            self.size += size_of(spans[i]) + 2
        self.held += count * (sizeof(Cursor) + sizeof(void*))
        self.kind, self.column.values, self.loaded = BYTES, spans, True
        return 0

    cdef int check_counts(self) except -1:
        cdef const Column* column = &self.column
        cdef Py_ssize_t row = 0, first, stop, i
        if self.rule.size < 0 and (column.absent == NULL or not self.rule.required):
            return 0
        try:
            if column.splits == NULL and column.absent == NULL:
                return self.rule.check_count(column.width) if self.rows else 0
            for row in range(self.rows):
                if column.absent != NULL and column.absent[row]:
                    if self.rule.required:
                        raise Refused("the value is missing, and the spec has no default")
                    continue
                first = row if column.steps == NULL else column.steps[row]
                stop = row + 1 if column.steps == NULL else column.steps[row + 1]
                for i in range(first, stop):
                    self.rule.check_count(
                        column.splits[i + 1] - column.splits[i]
                        if column.splits != NULL
                        else <int64_t>column.width
                    )
        except Refused as refusal:
            refusal.index = row
            raise
        return 0

    cdef Column from_row(self, Py_ssize_t row) noexcept:
        cdef Column column = self.column
        cdef size_t item = sizeof(Cursor) if self.kind == BYTES else 4 if self.kind == FLOAT else 8
        column.scalar = (
            column.width == 1
            and column.steps == NULL
            and column.absent == NULL
            and column.kind != BYTES
            and column.key.size <= PREFIX_PADDING
        )
        if column.absent != NULL:
            column.absent += row
        if column.steps != NULL:
            column.steps += row
        elif column.splits != NULL:
            column.splits += row
        elif column.values != NULL:
            column.values = <const uint8_t*>column.values + row * column.width * item
        return column


cdef enum Outcome:
    DONE
    NO_MEMORY
    TOO_LARGE
    CONFLICT


cdef struct Section:
    # The columns of a record's features, or of its feature lists, in the order of their keys.
    const Column* columns
    size_t count
    uint8_t tag
    bint shared  # Whether a key comes more than once.
    size_t gap


cdef inline bint same_key(const Column* a, const Column* b) noexcept nogil:
    return a.key.size == b.key.size and memcmp(a.key.prefix, b.key.prefix, a.key.size) == 0


cdef Outcome put_shared_entries(
    Output* out, const Section* section, size_t row, const Column** culprit
) noexcept nogil:
    """Write each key once, and check that all who have it agree."""
    cdef size_t i, start, size, earlier = 0
    for i in range(section.count):
        if i and not same_key(section.columns + i - 1, section.columns + i):
            earlier = 0
        start = out.size
        if not put_entries(out, section.columns + i, 1, row):
            return NO_MEMORY
        size = out.size - start
        if not earlier:
            earlier = size
        elif size:
            out.size = start
            if size != earlier or memcmp(
                out.memory.data + start - size, out.memory.data + start, size
            ):
                culprit[0] = section.columns + i
                return CONFLICT
    return DONE


cdef Outcome put_section(
    Output* out, Section* section, size_t row, const Column** culprit
) noexcept nogil:
    cdef size_t start = out.size
    cdef Outcome outcome = DONE
    if not make_room(out, section.gap):
        return NO_MEMORY
    out.size += section.gap
    if section.shared:
        outcome = put_shared_entries(out, section, row, culprit)
    elif not put_entries(out, section.columns, section.count, row):
        outcome = NO_MEMORY
    if outcome != DONE:
        return outcome
    cdef size_t content = out.size - start - section.gap
    if not enclose(out, start, section.gap, section.tag):
        return NO_MEMORY
    section.gap = tag_size(content)
    return DONE


@cython.final
cdef class Rows:
    """Some rows of every column. Threads may encode different ones at once.

    Args:
        parts: Pairs of `Lists` and the first row to take from them. They are in the order of
            their keys, with those of feature lists last.
        sequences: Whether the records are SequenceExamples.
        margin: A block leaves this many bytes free before, between and after its records.

    Attributes:
        row_size: About how many bytes a record takes.
    """

    cdef list parts
    cdef Buffer columns
    cdef Section[2] sections
    cdef int section_count
    cdef size_t margin
    cdef readonly Py_ssize_t count
    cdef readonly size_t row_size

    def __init__(self, list parts not None, Py_ssize_t count, bint sequences, size_t margin):
        if not reserve(&self.columns, len(parts) * sizeof(Column)):
            raise MemoryError
        cdef Column* columns = <Column*>self.columns.data
        cdef Lists lists
        cdef Py_ssize_t i, first, context = 0
        self.parts, self.section_count = list(parts), 1 + sequences
        for i in range(len(self.parts)):
            lists, first = self.parts[i]
            if lists is None or not 0 <= first <= lists.rows - count:
                raise ValueError("a column has too few rows")
            lists.load()
            self.row_size += lists.size // max(lists.rows, 1)
            columns[i] = lists.from_row(first)
            context += columns[i].steps == NULL
        self.sections[0] = Section(columns, context, FIELD_1, False, 2)
        self.sections[1] = Section(columns + context, len(self.parts) - context, FIELD_2, False, 2)
        for i in range(1, len(self.parts)):
            if i != context and same_key(columns + i - 1, columns + i):
                self.sections[i >= context].shared = True
        self.count, self.margin = count, margin

    def __dealloc__(self):
        release(&self.columns)

    def encode(self, Py_ssize_t start, Py_ssize_t stop, size_t expected):
        """Encode these rows as a block, with room for `expected` bytes to begin with."""
        if not 0 <= start <= stop <= self.count:
            raise IndexError("the rows are out of range")
        cdef Block block = Block.allocate(stop - start)
        cdef Output out = Output(Buffer(NULL, 0), 0)
        cdef const Column* culprit = NULL
        cdef Py_ssize_t row = start
        cdef Outcome outcome = NO_MEMORY
        cdef Lists lists
        with nogil:
            if reserve(&out.memory, expected):
                outcome = self.fill(&out, block.records, &row, stop, &culprit)
        block.memory = out.memory
        if outcome == DONE:
            return block
        if outcome == NO_MEMORY:
            raise MemoryError
        refusal = too_large()
        if outcome == CONFLICT:
            lists = self.parts[culprit - <const Column*>self.columns.data][0]
            refusal = Refused(f"two features give different values for the key {lists.rule.key!r}")
        refusal.index = row
        raise refusal

    cdef Outcome fill(
        self, Output* out, Record* records, Py_ssize_t* row, Py_ssize_t stop, const Column** culprit
    ) noexcept nogil:
        cdef Section[2] sections = self.sections
        cdef Py_ssize_t i, count = 0
        cdef size_t start
        cdef Outcome outcome
        while row[0] < stop:
            out.size += self.margin
            start = out.size
            for i in range(self.section_count):
                outcome = put_section(out, &sections[i], row[0], culprit)
                if outcome != DONE:
                    return outcome
            if out.size - start > MAX_RECORD_SIZE:
                return TOO_LARGE
            records[count] = Record(NULL, out.size - start, -1, -1, -1)
            count += 1
            row[0] += 1
        if not make_room(out, self.margin):
            return NO_MEMORY
        start = self.margin
        for i in range(count):  # Only now has the memory stopped moving.
            records[i].data = out.memory.data + start
            start += records[i].size + self.margin
        return DONE
