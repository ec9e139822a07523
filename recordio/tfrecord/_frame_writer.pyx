"""Puts payloads into frames, and gathers the frames into writes of a good size."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from recordio.example._bits cimport store32, store64
from recordio.example._block cimport Block, Record
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE, masked_crc


cdef inline void put_header(uint8_t* at, size_t size) noexcept nogil:
    store64(at, size)
    store32(at + 8, masked_crc(at, 8))


cdef class FrameWriter:
    """Hands frames to `emit`, which must not keep the memory. The caller does the locking.

    Unless a frame is larger than `capacity`, each call of `emit` ends with a whole frame, so a
    process that is killed between two of them leaves no torn record.
    """

    cdef object emit
    cdef object memory
    cdef uint8_t* start
    cdef size_t capacity
    cdef size_t used

    def __init__(self, emit, size_t capacity):
        if capacity < FRAME_OVERHEAD:
            raise ValueError("the buffer must hold an empty record")
        self.emit = emit
        self.memory = memoryview(PyByteArray_FromStringAndSize(NULL, capacity))
        self.start = <uint8_t*>PyByteArray_AS_STRING(self.memory.obj)
        self.capacity = capacity

    cdef inline bint put(self, const uint8_t* data, size_t size) noexcept nogil:
        if size + FRAME_OVERHEAD > self.capacity - self.used:
            return False
        cdef uint8_t* at = self.start + self.used
        put_header(at, size)
        if size:
            memcpy(at + HEADER_SIZE, data, size)
        # The copy is checksummed, since another thread could be changing the original.
        store32(at + HEADER_SIZE + size, masked_crc(at + HEADER_SIZE, size))
        self.used += size + FRAME_OVERHEAD
        return True

    cdef int put_any(self, const uint8_t* data, size_t size) except -1:
        if self.put(data, size):
            return 0
        self.drain()
        if self.put(data, size):
            return 0
        cdef uint32_t crc
        cdef size_t part
        with nogil:
            crc = masked_crc(data, size)
        put_header(self.start, size)
        self.used = HEADER_SIZE
        while size:
            part = min(size, self.capacity - self.used)
            with nogil:
                memcpy(self.start + self.used, data, part)
            self.used += part
            data += part
            size -= part
            if self.capacity - self.used < 4:
                self.drain()
        store32(self.start + self.used, crc)
        self.used += 4
        self.drain()
        return 0

    def offer(self, bytes payload not None):
        """Take the payload only if that needs no call of `emit`, and say whether it did."""
        return self.put(<const uint8_t*><const char*>payload, len(payload))

    def add(self, payload):
        cdef Py_buffer view
        PyObject_GetBuffer(payload, &view, PyBUF_SIMPLE)
        try:
            self.put_any(<const uint8_t*>view.buf, view.len)
        finally:
            PyBuffer_Release(&view)

    def add_block(self, Block block not None, Py_ssize_t row=0, Py_ssize_t step=1):
        """Take every `step`-th payload from `row` on."""
        if row < 0 or step < 1:
            raise ValueError("row must not be negative, and step must be positive")
        cdef Record* records = block.records
        while row < block.count:
            with nogil:
                while row < block.count and self.put(records[row].data, records[row].size):
                    row += step
            if row < block.count:
                self.put_any(records[row].data, records[row].size)
                row += step

    cpdef drain(self):
        cdef size_t used = self.used
        self.used = 0
        if used:
            self.emit(self.memory[:used])


def fitting(Block block not None, size_t row, size_t room):
    """Count the frames from `row` on that fit into `room` bytes, and give their size too."""
    cdef size_t stop = row, size = 0
    while stop < <size_t>block.count and block.records[stop].size + FRAME_OVERHEAD <= room - size:
        size += block.records[stop].size + FRAME_OVERHEAD
        stop += 1
    return stop - row, size


OVERHEAD = FRAME_OVERHEAD
