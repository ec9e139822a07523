"""Payloads in bulk, with no Python object for each."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from recordio.example.wire._buffer cimport release, resize

import threading

import numpy as np

from recordio.example.wire._payloads import memory_of


cdef class Block:
    """An immutable run of payloads, which stay valid for as long as the block lives."""

    def __dealloc__(self):
        free(self.records)
        release(&self.memory)

    @staticmethod
    cdef Block allocate(Py_ssize_t count):
        """Make a block whose `count` records the caller must fill in."""
        cdef Block block = Block.__new__(Block)
        block.records = <Record*>malloc(max(count, 1) * sizeof(Record))
        if block.records == NULL:
            raise MemoryError
        block.count = count
        return block

    cdef int own_payloads(self) except -1:
        """Copy the payloads of a new block into its own buffer, to let go of where they lie."""
        cdef size_t total = 0
        cdef Py_ssize_t i
        for i in range(self.count):
            total += self.records[i].size
        if not resize(&self.memory, total + PADDING):
            raise MemoryError
        cdef uint8_t* at = self.memory.data
        with nogil:
            for i in range(self.count):
                memcpy(at, self.records[i].data, self.records[i].size)
                self.records[i].data = at
                at += self.records[i].size
            memset(at, 0, PADDING)
        self.padding = PADDING
        self.owner = None
        return 0

    @staticmethod
    def of(payloads):
        """Wrap an iterable of bytes-like objects. Those that could change are copied."""
        cdef list held = list(payloads)
        cdef Block block = Block.allocate(len(held))
        cdef Py_ssize_t i
        block.owner = held
        for i in range(block.count):
            payload = held[i]
            if not isinstance(payload, bytes):
                held[i] = payload = as_bytes(payload, i)
            block.records[i] = Record(
                <const uint8_t*>PyBytes_AS_STRING(payload), PyBytes_GET_SIZE(payload), -1, i, -1
            )
        return block

    @staticmethod
    def join(blocks):
        """The records of several blocks in one, without copying the payloads."""
        cdef list parts = list(blocks)
        if len(parts) == 1:
            return <Block?>parts[0]
        cdef Block part, block = Block.allocate(sum([len(<Block?>item) for item in parts]))
        cdef Py_ssize_t filled = 0
        block.owner = parts
        block.padding = PADDING
        for part in parts:
            memcpy(block.records + filled, part.records, part.count * sizeof(Record))
            filled += part.count
            block.padding = min(block.padding, part.padding)
        return block

    def select(self, rows):
        """The records at `rows`, in that order, without copying the payloads."""
        cdef list picks = list(rows)
        cdef Block block = Block.allocate(len(picks))
        cdef Py_ssize_t i
        for i in range(block.count):
            block.records[i] = record_at(self, picks[i])[0]
        block.owner = self
        block.padding = self.padding
        return block

    def take(self, const int64_t[:] rows):
        """`select` by an array."""
        cdef Block block = Block.allocate(rows.shape[0])
        cdef Py_ssize_t i
        for i in range(block.count):
            block.records[i] = record_at(self, rows[i])[0]
        block.owner = self
        block.padding = self.padding
        return block

    def detached(self):
        """A copy, so that a few records do not keep a large buffer alive."""
        cdef Block block = self.cut(0, self.count)
        block.own_payloads()
        return block

    def labelled(self, const int64_t[:] labels):
        """The same records, with these numbers in place of their inputs'."""
        if labels.shape[0] != self.count:
            raise ValueError(f"{labels.shape[0]} labels do not fit {self.count} records")
        cdef Block block = self.cut(0, self.count)
        cdef Py_ssize_t i
        for i in range(self.count):
            block.records[i].source = labels[i]
        return block

    def origins(self):
        """Each record's input or label, and its number in its file, as int64 `[2, count]`."""
        table = np.empty((2, self.count), np.int64)
        cdef int64_t[:, ::1] view = table
        cdef Py_ssize_t i
        for i in range(self.count):
            view[0, i] = self.records[i].source
            view[1, i] = self.records[i].number
        return table

    def cut(self, Py_ssize_t start, Py_ssize_t stop):
        """The records from `start` to `stop`, without copying the payloads."""
        if not 0 <= start <= stop <= self.count:
            raise IndexError(f"rows {start} to {stop} are out of range for {self.count} records")
        cdef Block block = Block.allocate(stop - start)
        memcpy(block.records, self.records + start, block.count * sizeof(Record))
        block.owner = self
        block.padding = self.padding
        return block

    def load(self):
        """Return the block and no damage, as a run of records that needs no further reading."""
        return self, ()

    def extents(self):
        """The position and payload size of each record, as an int64 array `[count, 2]`."""
        table = np.empty((self.count, 2), np.int64)
        cdef int64_t[:, ::1] view = table
        cdef Py_ssize_t i
        for i in range(self.count):
            view[i, 0] = self.records[i].offset
            view[i, 1] = self.records[i].size
        return table

    def origin(self, Py_ssize_t row):
        """Which input a record came from, its number there, and its position."""
        cdef const Record* record = record_at(self, row)
        return record.source, record.number, record.offset

    @property
    def nbytes(self):
        cdef size_t total = 0
        cdef Py_ssize_t i
        for i in range(self.count):
            total += self.records[i].size
        return total

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t row):
        cdef const Record* record = record_at(self, row)
        return PyBytes_FromStringAndSize(<const char*>record.data, record.size)

    def __iter__(self):
        cdef Payloads payloads = Payloads.__new__(Payloads)
        payloads.block = self
        return payloads

    def __reduce__(self):
        cdef size_t table_size = self.count * sizeof(Record)
        cdef bytes packed = PyBytes_FromStringAndSize(NULL, table_size + self.nbytes)
        cdef char* at = PyBytes_AS_STRING(packed)
        cdef Py_ssize_t i
        with nogil:
            memcpy(at, self.records, table_size)
            at += table_size
            for i in range(self.count):
                memcpy(at, self.records[i].data, self.records[i].size)
                at += self.records[i].size
        return _unpack, (self.count, packed)


@cython.final
cdef class Payloads:
    """Iterates a block, and then any `later` ones. Threads that share it get each payload once.

    A generator would take longer than the copy of a short payload.
    """

    cdef Block block
    cdef Py_ssize_t row
    cdef object later, fetching

    def __iter__(self):
        return self

    def __next__(self):
        cdef Block block
        cdef Py_ssize_t row
        cdef bint is_taken
        while True:
            # Cython leaks a reference to `self` if `break` leaves a critical section.
            with cython.critical_section(self):
                block, row = self.block, self.row
                is_taken = block is not None and row < block.count
                self.row += is_taken
            if is_taken:
                break
            block = None
            if self.later is None or not self.fetch():
                raise StopIteration
        return PyBytes_FromStringAndSize(
            <const char*>block.records[row].data, block.records[row].size
        )

    cdef bint fetch(self) except -1:
        """Go on to the next block, unless another thread just has. False means the end."""
        cdef Block block
        with self.fetching:
            with cython.critical_section(self):
                block = self.block
                if block is not None and self.row < block.count:
                    return True
                self.block = None
            block = None  # The next one can have its memory.
            block = next(self.later, None)
            with cython.critical_section(self):
                self.block, self.row = block, 0
        return block is not None


def payloads_in(blocks):
    cdef Payloads payloads = Payloads.__new__(Payloads)
    payloads.later, payloads.fetching = iter(blocks), threading.RLock()
    return payloads


def _unpack(Py_ssize_t count, bytes packed not None):
    cdef size_t size = len(packed)
    if count < 0 or <size_t>count > size // sizeof(Record):
        raise ValueError("a pickled block is damaged")
    cdef Block block = Block.allocate(count)
    cdef const uint8_t* data = <const uint8_t*>PyBytes_AS_STRING(packed)
    cdef size_t used = count * sizeof(Record)
    cdef Py_ssize_t i
    memcpy(block.records, data, used)
    for i in range(count):
        if block.records[i].size > size - used:
            raise ValueError("a pickled block is damaged")
        block.records[i].data = data + used
        used += block.records[i].size
    block.owner = packed
    return block


cdef const Record* record_at(Block block, Py_ssize_t row) except NULL:
    if not 0 <= row < block.count:
        raise IndexError(f"row {row} is out of range for {block.count} records")
    return &block.records[row]


cdef bytes as_bytes(payload, Py_ssize_t row):
    if type(payload) is bytearray or (type(payload) is memoryview and payload.format == "B"):
        return bytes(payload)
    view = memory_of(payload)
    if view is None:
        raise TypeError(f"record {row}: expected bytes, found {type(payload).__name__}")
    return view.tobytes()
