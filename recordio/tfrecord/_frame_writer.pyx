"""Puts payloads into frames, and gathers the frames into writes of a good size."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport INT32_MAX, uint8_t, uint32_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport store32, store64
from recordio.example.wire._block cimport Block, Record
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE, masked_crc


cdef inline void put_header(uint8_t* at, size_t size) noexcept nogil:
    store64(at, size)
    store32(at + 8, masked_crc(at, 8))


cdef class Frames:
    """Makes frames in place, of a new block with `OVERHEAD` free bytes around each record."""

    cdef Block block
    cdef uint8_t* start
    cdef size_t size

    def __cinit__(self, Block block not None):
        cdef const Record* record
        cdef Py_ssize_t row
        cdef uint8_t* at
        if block.memory.capacity < FRAME_OVERHEAD:
            raise ValueError("the block has no room for frames")
        self.block, self.start = block, block.memory.data + FRAME_OVERHEAD - HEADER_SIZE
        with nogil:
            for row in range(block.count):
                record, at = block.records + row, self.start + self.size
                self.size += record.size + FRAME_OVERHEAD
                if self.size + 4 > block.memory.capacity or record.data != at + HEADER_SIZE:
                    raise ValueError("the block has no room for frames")
                put_header(at, record.size)
                store32(at + HEADER_SIZE + record.size, masked_crc(record.data, record.size))

    def __len__(self):
        return self.block.count

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, True, flags)

    cdef size_t offset(self, size_t row) noexcept:
        if row >= <size_t>self.block.count:
            return self.size
        return self.block.records[row].data - HEADER_SIZE - self.start

    def fitting(self, size_t start, size_t room):
        """Take frames from `start` on: those within `room` bytes, but at least one.

        Returns:
            Where they stop, and their size.
        """
        cdef size_t stop = start + 1, first = self.offset(start)
        while stop < <size_t>self.block.count and self.offset(stop + 1) - first <= room:
            stop += 1
        return stop, self.offset(stop) - first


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

    def add_block(self, Block block not None):
        cdef Py_ssize_t row
        for row in range(block.count):
            self.put_any(block.records[row].data, block.records[row].size)

    def add_frames(self, Frames frames not None, size_t start, size_t stop, size_t step=1):
        """Take the frames in this range."""
        if not (start <= stop <= <size_t>len(frames) and 0 < step <= INT32_MAX):
            raise IndexError("the frames are out of range")
        cdef size_t first, size, run = stop - start if step == 1 else 1
        while start < stop:
            first = frames.offset(start)
            size = frames.offset(start + run) - first
            # Copying a long run would cost more than the call that it saves.
            if size > min(self.capacity - self.used, self.capacity // 4):
                self.drain()
            if size > self.capacity // 4:
                self.emit(memoryview(frames)[first:first + size])
            else:
                memcpy(self.start + self.used, frames.start + first, size)
                self.used += size
            start += max(run, step)

    cpdef drain(self):
        cdef size_t used = self.used
        self.used = 0
        if used:
            self.emit(self.memory[:used])


OVERHEAD = FRAME_OVERHEAD
