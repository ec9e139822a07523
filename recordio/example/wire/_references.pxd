# Changes many reference counts quickly. Builds of Python that count otherwise take the usual steps.

from cpython.object cimport PyObject


cdef extern from * nogil:
    """
    #if defined(Py_GIL_DISABLED) || defined(Py_REF_DEBUG)
    static inline void rio_add_references(PyObject *item, size_t count) {
        while (count--) Py_INCREF(item);
    }
    static inline int rio_drop_unless_last(PyObject *item) { return 0; }
    static inline size_t rio_size_if_sole_bytes(PyObject *item) { return 0; }
    static inline void rio_forget_hash(PyObject *item) {}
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
    static inline size_t rio_size_if_sole_bytes(PyObject *item) {
        return item && Py_REFCNT(item) == 1 && PyBytes_CheckExact(item) ? Py_SIZE(item) : 0;
    }
    /* The field is deprecated, and there for as long as `bytes` remembers its hash. */
    #pragma GCC diagnostic push
    #pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    static inline void rio_forget_hash(PyObject *item) { ((PyBytesObject *)item)->ob_shash = -1; }
    #pragma GCC diagnostic pop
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
    size_t size_if_sole_bytes "rio_size_if_sole_bytes"(PyObject* item)
    void forget_hash "rio_forget_hash"(PyObject* item)
