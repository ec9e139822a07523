from cpython.object cimport PyObject


cdef void drop_or_keep(PyObject** items, size_t count) noexcept
cdef void age_spares() noexcept
cdef bytes blank_bytes(size_t size)
