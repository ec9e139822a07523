# Changes reference counts in bulk. Builds of Python that count in another way take the usual steps.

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
    """
    void add_references "rio_add_references"(PyObject* item, size_t count)
    bint drop_unless_last "rio_drop_unless_last"(PyObject* item)
