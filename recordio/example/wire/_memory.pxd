cimport numpy as cnp


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, const cnp.npy_intp* shape)
cdef cnp.ndarray adopt(void** memory, cnp.dtype dtype, int ndim, const cnp.npy_intp* shape)
