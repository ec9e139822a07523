"""Makes ndarrays, afresh or from memory that was filled without the GIL."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdlib cimport calloc, free, realloc

from recordio.example.wire._references cimport drop_unless_last, prefetch_to_write
from recordio.example.wire._spares cimport age_spares, drop_or_keep

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    # It takes over a reference to the dtype, even if it fails.
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape,
        const cnp.npy_intp* strides, void* data, int flags, PyObject* parent,
    )


cdef extern from *:
    """
    /* glibc gives large freed blocks back to the system, so every batch would fault its pages in
     * afresh. It stops doing so for sizes up to the largest block, under 32 MiB, that it has seen
     * freed. Unlike mallopt, showing it one leaves alone any threshold that the user has set. */
    static void rio_keep_freed_pages(void) {
    #ifdef __GLIBC__
        void *volatile block = malloc(31 << 20);
        free(block);
    #endif
    }
    """
    void rio_keep_freed_pages()


cdef enum:
    WORTH_PREFETCHING = 1024
    GROUP = 64


rio_keep_freed_pages()


cdef class Allocation:
    """Frees an array's memory when the array and its views are gone."""

    cdef void* memory

    def __dealloc__(self):
        free(self.memory)


cdef class References:
    """Owns the items of an object array, and drops them sooner than numpy would."""

    cdef PyObject** items
    cdef size_t count

    def __dealloc__(self):
        drop_all(self.items, self.count)


cdef void drop_all(PyObject** items, size_t count) noexcept:
    """Which reference is an object's last cannot be predicted, so those are set aside."""
    cdef PyObject* last[GROUP]
    cdef size_t i, start = 0, dying
    for i in range(min(count, <size_t>GROUP)):
        prefetch_to_write(items[i])
    while start < count:
        dying = 0
        for i in range(start, min(start + GROUP, count)):
            if i + GROUP < count:
                prefetch_to_write(items[i + GROUP])
            last[dying] = items[i]
            dying += not drop_unless_last(items[i])
        drop_or_keep(last, dying)
        start += GROUP
    free(items)
    age_spares()


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp* shape):
    """An array of unset values. The items of an object array are NULL."""
    Py_INCREF(dtype)
    return <cnp.ndarray>PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, NULL, NULL, 0, NULL)


cdef cnp.ndarray adopt(void** memory, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape):
    """Wrap memory from malloc, less any spare room. If the array takes it, `memory` is cleared."""
    cdef size_t size = dtype.itemsize
    cdef int axis
    for axis in range(ndim):
        size *= shape[axis]
    if size == 0:
        return new_array(dtype, ndim, shape)
    cdef Allocation owner = Allocation.__new__(Allocation)
    owner.memory = realloc(memory[0], size)
    if owner.memory == NULL:
        raise MemoryError
    memory[0] = NULL
    return wrap(owner.memory, owner, dtype, ndim, shape)


cdef cnp.ndarray adopt_objects(PyObject** items, int ndim, const cnp.npy_intp* shape):
    """Take over references in memory from malloc, even if this fails."""
    cdef size_t count = cnp.PyArray_MultiplyList(<cnp.npy_intp*>shape, ndim)
    cdef References owner
    try:
        owner = References.__new__(References)
    except MemoryError:
        drop_all(items, count)
        raise
    owner.items, owner.count = items, count
    return wrap(items, owner, cnp.PyArray_DescrFromType(cnp.NPY_OBJECT), ndim, shape)


cdef cnp.ndarray new_objects(int ndim, const cnp.npy_intp* shape):
    """An object array whose items are NULL."""
    cdef size_t count = cnp.PyArray_MultiplyList(<cnp.npy_intp*>shape, ndim)
    if count < WORTH_PREFETCHING:
        return new_array(cnp.PyArray_DescrFromType(cnp.NPY_OBJECT), ndim, shape)
    cdef PyObject** items = <PyObject**>calloc(count, sizeof(PyObject*))
    if items == NULL:
        raise MemoryError
    return adopt_objects(items, ndim, shape)


cdef cnp.ndarray wrap(void* memory, owner, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape):
    Py_INCREF(dtype)
    cdef cnp.ndarray array = <cnp.ndarray>PyArray_NewFromDescr(
        &PyArray_Type, dtype, ndim, shape, NULL, memory, cnp.NPY_ARRAY_CARRAY, NULL
    )
    cnp.set_array_base(array, owner)
    return array
