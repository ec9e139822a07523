"""Takes packed records apart into columns, and puts columns together into packed records."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from recordio.example.wire._bits cimport load32, load64, store64
from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport resize
from recordio.example.wire._memory cimport new_array
from recordio.example.wire._packing cimport pack
from recordio.example.wire._strings cimport StringMaker
from recordio.example.wire._wire cimport Cursor
from recordio.mxnet._frame cimport MAX_SIZE

import numpy as np

from recordio.errors import ParseError

cnp.import_array()


cdef enum:
    # A uint32 flag, a float32 label, and two uint64 ids. `flag` more labels follow.
    IR_SIZE = 24
    # For fewer records, getting the GIL back takes longer than reading their headers.
    WORTH_RELEASING = 1024

cdef cnp.dtype FLOAT32 = np.dtype(np.float32)
cdef cnp.dtype INT64 = np.dtype(np.int64)
cdef cnp.dtype UINT64 = np.dtype(np.uint64)
cdef cnp.dtype OBJECT = np.dtype(object)


cdef inline cnp.ndarray vector(cnp.dtype dtype, cnp.npy_intp size):
    return new_array(dtype, 1, &size)


cdef class Fields:
    """The columns of a block's records, up to the first that has no valid IRHeader.

    Attributes:
        data: The contents. Its length is the number of valid records.
        label: All their labels in a row, one for a record whose flag is 0.
        splits: Where each record's labels start, and then where the last ones end.
        width: How many labels each record has, or -1 if that varies.
    """

    cdef readonly Block data
    cdef readonly cnp.ndarray label, splits, id, id2
    cdef readonly int64_t width

    def __cinit__(self, Block block not None):
        self.data = Block.allocate(block.count)
        self.data.owner, self.data.padding = block, block.padding
        self.splits = vector(INT64, block.count + 1)
        self.id = vector(UINT64, block.count)
        self.id2 = vector(UINT64, block.count)
        cdef int64_t* splits = <int64_t*>cnp.PyArray_DATA(self.splits)
        cdef uint64_t* ids = <uint64_t*>cnp.PyArray_DATA(self.id)
        cdef uint64_t* ids2 = <uint64_t*>cnp.PyArray_DATA(self.id2)
        if block.count < WORTH_RELEASING:
            self.read_headers(block, splits, ids, ids2)
        else:
            with nogil:
                self.read_headers(block, splits, ids, ids2)
        self.label = vector(FLOAT32, splits[self.data.count])
        cdef float* labels = <float*>cnp.PyArray_DATA(self.label)
        cdef const uint8_t* at
        cdef Py_ssize_t row
        # This copies so little that getting the GIL back would usually take longer.
        for row in range(self.data.count):
            at = block.records[row].data
            if load32(at):
                memcpy(labels + splits[row], at + IR_SIZE, 4 * (splits[row + 1] - splits[row]))
            else:
                memcpy(labels + splits[row], at + 4, 4)

    cdef void read_headers(
        self, Block block, int64_t* splits, uint64_t* ids, uint64_t* ids2
    ) noexcept nogil:
        cdef Record record
        cdef size_t flag
        cdef int64_t count
        cdef Py_ssize_t row
        splits[0] = 0
        for row in range(block.count):
            record = block.records[row]
            if record.size < IR_SIZE or load32(record.data) > (record.size - IR_SIZE) // 4:
                self.data.count = row
                return
            flag = load32(record.data)
            count = flag if flag else 1
            self.width = count if row == 0 or self.width == count else -1
            splits[row + 1] = splits[row] + count
            ids[row] = load64(record.data + 8)
            ids2[row] = load64(record.data + 16)
            record.data += IR_SIZE + 4 * flag
            record.size -= IR_SIZE + 4 * flag
            self.data.records[row] = record


def strings(Block values not None, bint text, bint packed):
    """The values as `bytes` or as `str`, in an object array or as `PackedStrings`."""
    cdef cnp.npy_intp count = values.count
    cdef StringMaker maker = StringMaker()
    cdef Py_ssize_t row
    cdef Cursor* spans = <Cursor*>malloc((values.count + 1) * sizeof(Cursor))
    if spans == NULL:
        raise MemoryError
    try:
        for row in range(values.count):
            spans[row].at = values.records[row].data
            spans[row].end = values.records[row].data + values.records[row].size
        if packed:
            array = pack(spans, 1, &count, text, &row)
        else:
            array = vector(OBJECT, count)
            row = maker.fill(array, spans, text)
            maker.finish()
    finally:
        free(spans)
    if row < values.count:
        raise ParseError("the content is not UTF-8; use bytes as the dtype", record=row)
    return array


def pack_rows(
    Block data not None,
    const float[:, ::1] labels not None,
    bint scalar,
    const uint64_t[::1] ids not None,
    const uint64_t[::1] ids2 not None,
):
    """Pack one record for each row. With `scalar` the one label goes into the header."""
    cdef Py_ssize_t row, count = data.count
    if labels.shape[0] != count or ids.shape[0] != count or ids2.shape[0] != count:
        raise ValueError("the columns differ in length")
    if labels.shape[1] != 1 if scalar else not 0 < labels.shape[1] <= MAX_SIZE:
        raise ValueError(f"cannot pack {labels.shape[1]} labels")
    cdef uint32_t flag = 0 if scalar else labels.shape[1]
    cdef size_t size, prefix = IR_SIZE + 4 * <size_t>flag
    cdef size_t total = <size_t>data.nbytes + count * prefix
    cdef Block packed = Block.allocate(count)
    if not resize(&packed.memory, total + PADDING):
        raise MemoryError
    cdef uint8_t* at = packed.memory.data
    packed.padding = PADDING
    with nogil:
        for row in range(count):
            size = data.records[row].size
            store64(at, flag)
            store64(at + 8, ids[row])
            store64(at + 16, ids2[row])
            memcpy(at + (IR_SIZE if flag else 4), &labels[row, 0], 4 * labels.shape[1])
            if size:
                memcpy(at + prefix, data.records[row].data, size)
            packed.records[row] = Record(at, prefix + size, -1, row, -1)
            at += prefix + size
        memset(at, 0, PADDING)
    return packed
