"""Keeps `bytes` objects of one size that nobody holds any more, for the next batch to fill.

Frames and embeddings come by the thousand, and allocating and freeing them takes longer under the
GIL than all other work does without it. The GIL guards everything here. Free-threaded
Python has no sole owners to tell, so there nothing is ever kept or written.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF

from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio.example.wire._references cimport forget_hash, prefetch_to_write, size_if_sole_bytes


cdef enum:
    SHELVES = 4
    SHORTEST = 1 << 7
    LONGEST = 1 << 16
    MOST_BYTES = 1 << 26
    # A shelf is cleared once this many arrays were dropped and nothing was taken from it.
    PATIENCE = 256
    AHEAD = 32
    RUN = 8


cdef struct Shelf:
    size_t size, count, age
    Buffer items


cdef Shelf[SHELVES] shelves
cdef size_t held = 0


def spare_bytes():
    return held


cdef inline Shelf* shelf_of(size_t size) noexcept:
    cdef size_t i
    for i in range(<size_t>SHELVES):
        if shelves[i].size == size:
            return &shelves[i]
    return NULL


cdef inline bint keep(PyObject* item, size_t size, bint is_in_run) noexcept:
    """Values whose sizes vary would never be asked for, so only a run opens a shelf."""
    global held
    cdef Shelf* shelf = shelf_of(size)
    if shelf == NULL and is_in_run:
        shelf = shelf_of(0)
    if shelf == NULL or held + size > MOST_BYTES:
        return False
    if not reserve(&shelf.items, (shelf.count + 1) * sizeof(PyObject*)):
        return False
    forget_hash(item)
    (<PyObject**>shelf.items.data)[shelf.count] = item
    shelf.size = size
    shelf.count += 1
    held += size
    return True


cdef void drop_or_keep(PyObject** items, size_t count) noexcept:
    """Take over these references, which may be NULL."""
    cdef size_t i, size, before = 0, run = 0
    for i in range(count):
        size = size_if_sole_bytes(items[i])
        run, before = run + 1 if size == before else 0, size
        if not (SHORTEST <= size <= LONGEST and keep(items[i], size, run >= RUN)):
            Py_XDECREF(items[i])


cdef void age_spares() noexcept:
    global held
    cdef Shelf* shelf
    cdef size_t i, k
    for i in range(<size_t>SHELVES):
        shelf = &shelves[i]
        if shelf.size:
            shelf.age += 1
        if shelf.age > PATIENCE:
            for k in range(shelf.count):
                Py_XDECREF((<PyObject**>shelf.items.data)[k])
            held -= shelf.count * shelf.size
            release(&shelf.items)
            shelf[0] = Shelf(0, 0, 0, Buffer(NULL, 0))


cdef bytes blank_bytes(size_t size):
    """A `bytes` whose content the caller must write. `size` is not 0."""
    global held
    cdef Shelf* shelf = shelf_of(size)
    if shelf == NULL or shelf.count == 0:
        return PyBytes_FromStringAndSize(NULL, size)
    cdef PyObject** items = <PyObject**>shelf.items.data
    shelf.count -= 1
    shelf.age = 0
    held -= size
    if shelf.count >= AHEAD:
        prefetch_to_write(items[shelf.count - AHEAD])
    blank = <bytes>items[shelf.count]
    Py_XDECREF(items[shelf.count])
    return blank
