cimport cython
cimport numpy as cnp

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._repeats cimport Repeats
from recordio.example.wire._wire cimport Cursor


cdef struct Numbers:
    # An array's strings, by their numbers in `Repeats`.
    size_t* items
    size_t count
    size_t end  # It has all numbers up to this one that no earlier array has.


cdef enum:
    POOLS = 64


cdef struct Pool:
    # Memory that Python's allocator lately gave an object from.
    size_t start
    size_t fetched


@cython.final
cdef class StringMaker:
    cdef bint values_have_lead
    cdef Buffer copies
    cdef size_t copy_count
    cdef size_t copy_bytes
    cdef list unfinished  # The arrays, which keep the targets of the copies alive.
    cdef const Repeats* repeats
    cdef size_t made  # Up to this number, objects have taken the place of the counts of uses.
    cdef Pool[POOLS] pools

    cdef bytes new_blank(self, Cursor value)
    cdef Py_ssize_t fill(self, cnp.ndarray array, const Cursor* values, bint text) except -1
    cdef cnp.ndarray share(
        self, Numbers* numbers, int ndim, const cnp.npy_intp* shape, bint text, Py_ssize_t* done
    )
    cdef void abandon(self, const Numbers* numbers) noexcept
    cdef void finish(self) noexcept
