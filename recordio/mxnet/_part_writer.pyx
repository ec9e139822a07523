"""Cuts payloads into parts, and gathers the parts into writes of a good size."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_FromFormat
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport store32
from recordio.example.wire._block cimport Block
from recordio.mxnet._frame cimport (
    FIRST_PART,
    FLAG_SHIFT,
    HEADER_SIZE,
    LAST_PART,
    MAGIC,
    MAX_SIZE,
    MIDDLE_PART,
    ONLY_PART,
    find_magic,
    padded,
)

from recordio.errors import SchemaError


cdef enum:
    # Large enough to make system calls rare, and small enough to stay in the processor's cache.
    CAPACITY = 1 << 18
    MOST_LINES = 4096


cpdef int check_size(size_t size) except -1:
    if size > MAX_SIZE:
        raise SchemaError(f"a record holds at most {MAX_SIZE} bytes, found {size}")
    return 0


def check_sizes(Block block not None):
    cdef Py_ssize_t row
    for row in range(block.count):
        check_size(block.records[row].size)


@cython.final
cdef class PartWriter:
    """Hands bytes to `emit`, which must not keep the memory. The caller does the locking.

    A record that is given with a `key` also gets a line for the .idx, which waits for `take_lines`.

    Attributes:
        position: Where the next record will start.
    """

    cdef object emit
    cdef object memory
    cdef uint8_t* start
    cdef size_t used
    cdef list lines  # Each in two pieces.
    cdef readonly int64_t position

    def __cinit__(self, emit):
        self.emit = emit
        self.lines = []
        self.memory = memoryview(PyByteArray_FromStringAndSize(NULL, CAPACITY))
        self.start = <uint8_t*>PyByteArray_AS_STRING(self.memory.obj)

    def offer(self, bytes payload not None, bytes key=None):
        """Take the record only if nothing has to be written first, and say whether it did."""
        # Each magic of four bytes makes way for a header of eight.
        cdef size_t most = 2 * <size_t>len(payload) + HEADER_SIZE + 3
        if most > CAPACITY - self.used or self.lines_are_due():
            return False
        self.add(payload, key)
        return True

    cpdef add(self, bytes payload, bytes key=None):
        check_size(len(payload))
        if key is not None:
            self.lines += (key, PyBytes_FromFormat("\t%zd\n", <Py_ssize_t>self.position))
        self.put_record(<const uint8_t*><const char*>payload, len(payload))

    cpdef bint lines_are_due(self):
        return len(self.lines) >= 2 * MOST_LINES

    def take_lines(self):
        lines, self.lines = self.lines, []
        return b"".join(lines)

    def add_block(self, Block block not None, int64_t[::1] offsets not None):
        """Take every payload, and note in `offsets` where each starts."""
        cdef Py_ssize_t row
        if offsets.shape[0] != block.count:
            raise ValueError("expected one offset for each record")
        check_sizes(block)
        with nogil:
            for row in range(block.count):
                offsets[row] = self.position
                self.put_record(block.records[row].data, block.records[row].size)

    cdef int put_record(self, const uint8_t* data, size_t size) except -1 nogil:
        cdef uint8_t header[HEADER_SIZE]
        cdef uint32_t flag, zeros = 0
        cdef size_t length
        cdef bint continued = False
        while True:
            length = find_magic(data, size)
            if length == size:
                flag = LAST_PART if continued else ONLY_PART
            else:
                flag = MIDDLE_PART if continued else FIRST_PART
            store32(header, MAGIC)
            store32(header + 4, flag << FLAG_SHIFT | <uint32_t>length)
            self.put(header, HEADER_SIZE)
            self.put(data, length)
            if length == size:
                return self.put(<const uint8_t*>&zeros, padded(length) - length)
            data, size, continued = data + length + 4, size - length - 4, True

    cdef inline int put(self, const uint8_t* data, size_t size) except -1 nogil:
        cdef size_t part
        self.position += size
        while size:
            if self.used == CAPACITY:
                with gil:
                    self.drain()
            part = min(size, CAPACITY - self.used)
            memcpy(self.start + self.used, data, part)
            self.used += part
            data += part
            size -= part
        return 0

    cpdef drain(self):
        cdef size_t used = self.used
        self.used = 0
        if used:
            self.emit(self.memory[:used])
