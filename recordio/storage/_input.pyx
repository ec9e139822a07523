"""Streams of bytes that can be read without the GIL."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy
from posix.unistd cimport close

from recordio.storage._read cimport open_for_reading, read_at, read_if_cached, size_and_time

import os

from recordio.errors import CorruptRecordError, TruncatedFileError


cdef enum:
    # Getting the GIL back takes longer than reading this much from the page cache.
    QUICK_READ = 1 << 12


cdef int raise_os_error(int code, name) except -1:
    raise OSError(code, os.strerror(code), name)


cdef class Input:
    """Bytes in order, for one reader at a time.

    A stream that breaks gives what it has and then ends, with the cause in `failure`. That lets
    the reader deliver everything before the damage.
    """

    cdef Py_ssize_t read(self, uint8_t* into, size_t size) except -1 nogil:
        return 0

    cdef int64_t remaining(self) except -2 nogil:
        return -1

    def take(self, size_t size):
        """The next bytes, at most `size` of them. Empty at the end."""
        cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
        cdef uint8_t* into = <uint8_t*>PyBytes_AS_STRING(data)
        cdef Py_ssize_t got
        with nogil:
            got = self.read(into, size)
        return data[:got]


@cython.no_gc_clear  # `name` tells `__dealloc__` that there is a file to close.
cdef class FileInput(Input):
    """A regular file, up to the size it had when it was opened. It closes with this object.

    A size of 0 is not trusted, since some file systems report it for every file.
    """

    def __cinit__(self, bytes path not None, name, int64_t start=0):
        cdef const char* c_path = path
        cdef int code = 0
        self.name = name
        with nogil:
            self.fd = open_for_reading(c_path)
            if self.fd < 0 or size_and_time(self.fd, &self.size, &self.modified_ns) < 0:
                code = errno
        if code:
            raise_os_error(code, name)
        self.position = min(start, self.size)

    def __dealloc__(self):
        if self.name is not None and self.fd >= 0:
            close(self.fd)

    cdef Py_ssize_t read_range(self, uint8_t* into, size_t size, int64_t offset) except -1 nogil:
        cdef Py_ssize_t got = read_at(self.fd, into, size, offset)
        cdef int code = errno
        if got < 0:
            with gil:
                raise_os_error(code, self.name)
        return got

    cdef Py_ssize_t read(self, uint8_t* into, size_t size) except -1 nogil:
        if self.size:
            size = min(size, <size_t>(self.size - self.position))
        cdef Py_ssize_t got = self.read_range(into, size, self.position)
        self.position += got
        if got == 0 and self.position < self.size:
            with gil:
                self.failure = TruncatedFileError(
                    f"the file had {self.size} bytes, and shrank while it was read"
                )
        return got

    cdef int64_t remaining(self) except -2 nogil:
        return self.size - self.position if self.size else -1

    def stop_at(self, int64_t size):
        """Leave out what the file has beyond `size`, which must not be 0."""
        self.size = size
        self.position = min(self.position, size)

    def peek(self, size_t size, int64_t offset=0):
        """Up to `size` bytes from `offset`, without moving on."""
        cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
        cdef uint8_t* into = <uint8_t*>PyBytes_AS_STRING(data)
        cdef Py_ssize_t got
        if size <= QUICK_READ and read_if_cached(self.fd, into, size, offset):
            return data
        with nogil:
            got = self.read_range(into, size, offset)
        return data[:got]


cdef class ChunkInput(Input):
    """The bytes that an iterator yields. A `CorruptRecordError` from it becomes the failure."""

    cdef object chunks
    cdef bytes chunk
    cdef size_t used

    def __cinit__(self, chunks):
        self.chunks = iter(chunks)
        self.chunk = b""

    cdef bytes next_chunk(self):
        try:
            return next(filter(None, self.chunks), b"")
        except CorruptRecordError as error:
            self.failure = error.with_traceback(None)
            return b""

    cdef Py_ssize_t read(self, uint8_t* into, size_t size) except -1 nogil:
        cdef const char* data
        with gil:
            if self.used == <size_t>len(self.chunk):
                self.chunk = self.next_chunk()
                self.used = 0
            size = min(size, len(self.chunk) - self.used)
            data = PyBytes_AS_STRING(self.chunk) + self.used
        memcpy(into, data, size)
        self.used += size
        return size

    def peek(self, size_t size):
        """Up to `size` of the first bytes. A live pipe is only waited on for a few."""
        while len(self.chunk) < 12 and (more := self.next_chunk()):
            self.chunk += more
        return self.chunk[:size]
