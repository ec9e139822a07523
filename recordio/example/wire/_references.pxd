# Changes many reference counts quickly. Builds of Python that count otherwise take the usual steps.

from cpython.object cimport PyObject


cdef extern from *:
    """
    #if defined(Py_GIL_DISABLED) || defined(Py_REF_DEBUG)
    static inline void rio_add_references(PyObject *item, size_t count) {
        while (count--) Py_INCREF(item);
    }
    static inline int rio_drop_unless_last(PyObject *item) { return 0; }
    #else
    static inline void rio_add_references(PyObject *item, size_t count) {
        Py_SET_REFCNT(item, Py_REFCNT(item) + count);
    }
    static inline int rio_drop_unless_last(PyObject *item) {
        if (item == NULL) return 0;
        int is_shared = Py_REFCNT(item) > 1;
        Py_SET_REFCNT(item, Py_REFCNT(item) - is_shared);
        return is_shared;
    }
    #endif

    /* Another core may have written the object last. A plain prefetch would only share it. */
    static inline void rio_prefetch_to_write(const void *at) {
    #if defined(__x86_64__)
        __asm__ volatile("prefetchw (%0)" : : "r"(at));
    #else
        __builtin_prefetch(at, 1);
    #endif
    }
    """
    void prefetch_to_write "rio_prefetch_to_write"(const void* at)
    void add_references "rio_add_references"(PyObject* item, size_t count)
    bint drop_unless_last "rio_drop_unless_last"(PyObject* item)
