"""Lets several threads read one file ahead of the window that goes through it."""

cimport cython
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from recordio.storage._input cimport FileInput
from recordio.storage._read cimport read_at
from recordio.storage._window cimport WINDOW_PADDING, Window

import collections

from recordio._runtime._chores import task_bytes


cdef enum:
    # Room in front of a piece for the start of the record that reaches into it.
    HEADROOM = 1 << 16


cdef class Piece:
    cdef uint8_t* memory
    cdef int64_t start, stop
    cdef PyThread_type_lock reading

    def __dealloc__(self):
        free(self.memory)
        if self.reading != NULL:
            PyThread_free_lock(self.reading)


cdef class Pieces:
    """The next parts of a file. The window reads for itself whatever they lack, and so it is the
    window that meets any error."""

    def __cinit__(self, FileInput input not None, Py_ssize_t threads):
        self.input = input
        self.threads = threads
        self.size = task_bytes(threads) // 2
        self.waiting = collections.deque()

    @cython.critical_section
    def read_one(self, bint is_idle):
        """A chore. Its claim must not call Python, and the read lets other threads in."""
        cdef Piece piece = Piece.__new__(Piece)
        cdef Py_ssize_t got
        if not self.is_wanted or len(self.waiting) >= (self.threads + 4 if is_idle else 2):
            return False
        if self.claimed >= self.input.size:
            return False
        piece.memory = <uint8_t*>malloc(HEADROOM + self.size + WINDOW_PADDING)
        piece.reading = PyThread_allocate_lock()
        if piece.memory == NULL or piece.reading == NULL:
            return False
        PyThread_acquire_lock(piece.reading, NOWAIT_LOCK)
        piece.start = self.claimed
        piece.stop = self.claimed = min(self.claimed + self.size, self.input.size)
        self.waiting.append(piece)
        with nogil:
            got = read_at(
                self.input.fd, piece.memory + HEADROOM, piece.stop - piece.start, piece.start
            )
            piece.stop = piece.start + max(got, 0)
            PyThread_release_lock(piece.reading)
        return True

    cdef int feed(self, Window window) except -1:
        """Give the window the piece that it would read next, by handing over the memory."""
        cdef int64_t position = self.input.position
        cdef size_t rest = window.available(), at
        cdef Piece piece
        with cython.critical_section(self):
            self.claimed = max(self.claimed, position)
        while self.waiting or self.read_one(True):
            piece = self.waiting[0]
            while not PyThread_acquire_lock(piece.reading, NOWAIT_LOCK):
                if not self.read_one(True):
                    with nogil:
                        PyThread_acquire_lock(piece.reading, WAIT_LOCK)
                    break
            PyThread_release_lock(piece.reading)
            if position < piece.start:
                return 0
            at = HEADROOM + position - piece.start
            if position < piece.stop and rest > at:
                return 0
            self.waiting.popleft()
            if position < piece.stop:
                if rest:
                    memcpy(piece.memory + at - rest, window.data + window.start, rest)
                free(window.data)
                window.data, piece.memory = piece.memory, NULL
                window.start = at - rest
                window.end = window.capacity = HEADROOM + piece.stop - piece.start
                window.exhausted = piece.stop == self.input.size
                self.input.position = piece.stop
                return 0
            if piece.stop == piece.start:
                return 0
        return 0
