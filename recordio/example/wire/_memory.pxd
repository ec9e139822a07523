cimport numpy as cnp
from cpython.object cimport PyObject


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp* shape)
cdef cnp.ndarray adopt(void** memory, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape)
cdef cnp.ndarray adopt_objects(PyObject** items, int ndim, const cnp.npy_intp* shape)
cdef cnp.ndarray new_objects(int ndim, const cnp.npy_intp* shape)
