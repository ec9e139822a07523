"""The rule for putting a number into a narrower type, which every writer follows.

An integer is kept exactly. A float is rounded, but never to infinity. From 2^24 to 2^53 a float64
may be an id or a timestamp, so float32 has to hold it exactly, unless the caller says that the
user has asked for float32: `rounds`.
"""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, fabsf
from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.example.wire._bits cimport load64

import numpy as np

cnp.import_array()

cdef double EVERY_DOUBLE = 2.0 ** 53
cdef double OVERFLOW = 2.0 ** 128 - 2.0 ** 103  # The least number that rounds to infinity.
cdef type FLOAT32 = np.float32
cdef tuple SCALARS = (int, np.float64, np.int64, np.int32)
cdef str REMEDY = (
    "to keep it, store it as int64, as text or in a RawFeature of float64; to have it rounded,"
    " cast it to float32"
)


class Refused(Exception):
    """A value cannot be written. `index` is its row, or its place among flat values."""

    def __init__(self, reason, index=0):
        super().__init__(reason)
        self.reason = reason
        self.index = index


class Changed(Refused):
    """A number would change. `cause` lacks the remedy, for the formats that have their own."""

    def __init__(self, value, dtype, index=0):
        dtype = np.dtype(dtype)
        self.is_rounding = False
        self.cause = f"{value!s} does not fit {dtype.name}"
        remedy = "store it in a wider type"
        if dtype.kind in "fc":
            with np.errstate(over="ignore"):
                became = np.array(value).astype(dtype)
            self.is_rounding = bool(np.isfinite(became))
            remedy = "scale it, or store it in a RawFeature of float64"
        if self.is_rounding:
            self.cause = f"{dtype.name} would round {value!s} to {int(became.real)}"
            if isinstance(value, int):
                self.cause = f"{dtype.name} cannot hold the integer {value}"
            remedy = REMEDY.replace("float32", dtype.name)
        super().__init__(f"{self.cause}; {remedy}", index)


cdef bint is_lost(double value, bint rounds) noexcept nogil:
    cdef double size = fabs(value)
    if size > EVERY_DOUBLE:
        return OVERFLOW <= size < INFINITY
    return size > <double>EVERY_INTEGER and not rounds and <double><float>value != value


cdef int check_large(double value, bint rounds, Py_ssize_t index) except -1:
    if is_lost(value, rounds):
        raise Changed(value, np.float32, index)
    return 0


cdef float exact_float(int64_t value, Py_ssize_t index) except? -1:
    cdef float rounded = <float>value
    if rounded >= 9223372036854775808.0 or <int64_t>rounded != value:
        raise Changed(value, np.float32, index)
    return rounded


cdef cnp.ndarray contiguous(cnp.ndarray numbers, int type_number):
    if (
        cnp.PyArray_TYPE(numbers) == type_number
        and cnp.PyArray_ISCARRAY_RO(numbers)
        and cnp.PyArray_ISNOTSWAPPED(numbers)
    ):
        return numbers
    return cnp.PyArray_FROM_OTF(
        numbers, type_number, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )


cdef bint are_ordinary(cnp.ndarray floats, bint rounds) noexcept:
    """A quick proof, with no copy, that `singles` will refuse none of them."""
    if cnp.PyArray_ITEMSIZE(floats) <= 4:
        return True
    if cnp.PyArray_TYPE(floats) != cnp.NPY_FLOAT64 or not cnp.PyArray_ISCARRAY_RO(floats):
        return False
    cdef const uint8_t* data = <const uint8_t*>cnp.PyArray_DATA(floats)
    # Magnitudes are ordered as their bits are, so a large one carries into the sign bit.
    cdef uint64_t sums = 0, sign = <uint64_t>1 << 63
    cdef uint64_t room = sign - (<uint64_t>(1023 + (127 if rounds else 24)) << 52)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(floats)):
        sums |= (load64(data + 8 * i) & ~sign) + room
    return sums < sign


cdef cnp.ndarray singles(cnp.ndarray floats, bint rounds):
    """Floats of any width as contiguous float32."""
    if cnp.PyArray_ITEMSIZE(floats) <= 4:
        return contiguous(floats, cnp.NPY_FLOAT32)
    if cnp.PyArray_ITEMSIZE(floats) > 8:  # Its overflow must not pass for an infinity.
        floats = np.asarray(np.where(np.isinf(floats), floats, floats.clip(-DBL_MAX, DBL_MAX)))
    floats = contiguous(floats, cnp.NPY_FLOAT64)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(
        cnp.PyArray_NDIM(floats), cnp.PyArray_DIMS(floats), cnp.NPY_FLOAT32, 0
    )
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(floats)
    cdef const double* source = <const double*>cnp.PyArray_DATA(floats)
    cdef float* target = <float*>cnp.PyArray_DATA(result)
    cdef float limit = INFINITY if rounds else <float>EVERY_INTEGER
    cdef int large = 0
    with nogil:
        for i in range(count):
            target[i] = <float>source[i]
            large |= -<int>(fabsf(target[i]) >= limit)
    for i in range(count if large else 0):
        check_large(source[i], rounds, i)
    return result


def is_ordinary(numbers):
    """Whether a list or tuple is flat, and of numbers that need no check for float32."""
    cdef long limit = EVERY_INTEGER
    for number in numbers:
        if type(number) is float:
            if fabs(<double>number) > limit:
                return False
        elif type(number) is not FLOAT32:
            if not (isinstance(number, SCALARS) and -limit <= number <= limit):
                return False
    return True


def narrowed(cnp.ndarray numbers not None, dtype, bint rounds):
    """Give integers or bools as any kind of number, or floats as floats, in C order.

    Raises:
        Changed: The rule refuses a value. Its `index` counts in C order.
    """
    cdef cnp.dtype target = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
    if cnp.PyArray_ISFLOAT(numbers) and target.type_num == cnp.NPY_FLOAT32:
        return singles(numbers, rounds).astype(target, copy=False)
    if numbers.dtype == target or cnp.PyArray_ISBOOL(numbers) or not cnp.PyArray_SIZE(numbers):
        return numbers.astype(target, "C", copy=False)
    if cnp.PyArray_ISINTEGER(numbers) and are_small(numbers, target):
        return numbers.astype(target, "C")
    with np.errstate(all="ignore"):
        result = numbers.astype(target, "C")
        if not cnp.PyArray_ISINTEGER(numbers):
            lost = np.isinf(result) & np.isfinite(numbers)
        elif cnp.PyTypeNum_ISINTEGER(target.type_num) or target.type_num == cnp.NPY_BOOL:
            lost = (result.astype(numbers.dtype) != numbers) | ((result < 0) != (numbers < 0))
        else:  # Casting back saturates on some processors, which would hide the largest.
            beyond = result.real.astype(np.float64) >= float(np.iinfo(numbers.dtype).max + 1)
            lost = beyond | np.isinf(result) | (result.real.astype(numbers.dtype) != numbers)
    if lost.any():
        at = int(lost.argmax())
        raise Changed(numbers.flat[at].item(), target, at)
    return result


cdef bint are_small(cnp.ndarray integers, cnp.dtype target) except -1:
    """A quick proof that a float type holds them all."""
    if target.type_num != cnp.NPY_FLOAT32 and target.type_num != cnp.NPY_FLOAT64:
        return False
    if 2 * cnp.PyArray_ITEMSIZE(integers) <= target.itemsize:
        return True
    if cnp.PyArray_TYPE(integers) == cnp.NPY_UINT64:
        return False
    integers = contiguous(integers, cnp.NPY_INT64)
    cdef const uint64_t* values = <const uint64_t*>cnp.PyArray_DATA(integers)
    cdef uint64_t bits = 0
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(integers)):
        bits |= values[i] + <uint64_t>EVERY_INTEGER
    return bits < 2 * <uint64_t>EVERY_INTEGER
