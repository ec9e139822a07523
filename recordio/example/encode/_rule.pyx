"""What the lists under one key may hold, and the conversion of numbers to fit."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t

from recordio.example.encode._wire cimport FLOAT, INT64, MAX_RECORD_SIZE, NO_KIND, PREFIX_PADDING
from recordio.example.encode._wire cimport put_tag
from recordio.example.values._narrowing cimport are_ordinary, contiguous, exact_float, singles
from recordio.example.wire._wire cimport FIELD_1

import math

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import Kind, kind_of, type_name
from recordio.example.values._inputs import TOO_LARGE
from recordio.example.values._narrowing import Refused
from recordio.example._spec_arguments import feature_key

cnp.import_array()

# The least magnitude that rounds to infinity in float16.
cdef float HALF_OVERFLOW = 65520
# So few doubles are checked by converting them, since the result is likely to be kept.
cdef Py_ssize_t FEW = 1 << 16


cdef object too_large():
    return Refused(TOO_LARGE)


cdef object changed_kind(int earlier, int kind):
    return Refused(
        f"found {Kind(kind).label} values, but earlier ones were {Kind(earlier).label};"
        " give them one type, or name it in features="
    )


@cython.final
cdef class Rule:
    """Without a `dtype` the values decide the kind, and `seen` keeps it for later records.

    Args:
        shape: A list has as many values as this shape, if it is given. One size may be -1.
        repeated: It may have any multiple of that number.
        optional: It may also be empty.
        flat: It must be given with one dimension.
        prepare: Turns each row's value into the one to store.
    """

    def __init__(
        self,
        key,
        dtype=None,
        *,
        tuple shape=None,
        bint repeated=False,
        bint optional=False,
        bint required=False,
        bint flat=False,
        prepare=None,
    ):
        if type(key) is not str or not key.isascii():
            feature_key(key)
        self.key = str.__str__(key)  # The str() of an enum's member is its name, not its value.
        self.name = self.key.encode()
        cdef uint8_t[16] tag
        self.wire.name_at = put_tag(tag, FIELD_1, len(self.name)) - tag
        self.wire.size = self.wire.name_at + len(self.name) + 1
        self.prefix = tag[:self.wire.name_at] + self.name + b"\x12" + bytes(PREFIX_PADDING)
        self.wire.prefix = <const uint8_t*><const char*>self.prefix
        self.low, self.high = INT64_MIN, INT64_MAX
        self.type_name = "int64"
        if dtype is not None:
            self.kind, self.type_name = kind_of(dtype), type_name(dtype)
            self.half, self.text = self.type_name == "float16", dtype is str
            self.rounds = self.half or self.type_name == "float32"
        if self.type_name == "bool":
            self.low, self.high = 0, 1
        elif self.kind == INT64:
            self.low, self.high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, INT64_MAX)
        self.shape, self.size = shape, -1
        if shape is not None:
            self.size, repeated = abs(math.prod(shape)), repeated or -1 in shape
            axes = tuple([size for size in shape if size != 1])
            self.axes = axes if len(axes) > 1 else None
        self.repeated, self.optional, self.required, self.flat = repeated, optional, required, flat
        self.prepare = prepare

    cdef int check_count(self, Py_ssize_t count) except -1:
        if self.size < 0 or count == self.size or (count == 0 and (self.optional or self.repeated)):
            return 0
        if self.repeated and self.size and count % self.size == 0:
            return 0
        amount = f"{'a multiple of ' if self.repeated else ''}{self.size}"
        noun = "value" if amount == "1" else "values"
        raise Refused(f"expected {amount} {noun} for shape {self.shape}, found {count}")

    cpdef int check_shape(self, tuple shape) except -1:
        """Flat values fit any shape, but other axes are a mistake, such as channels first."""
        if 0 in shape:
            return 0
        if self.flat and len(shape) != 1:
            raise Refused("expected values nested once for each partition, and once more")
        if self.axes is not None:
            axes = tuple([size for size in shape if size != 1])
            if -1 in self.axes:
                if len(axes) > 1 and not fits_open(shape, self.shape):
                    raise Refused(f"expected shape {self.shape}, found {shape}")
                return 0
            if self.repeated and len(axes) > len(self.axes):
                axes = axes[1:]
            if len(axes) >= len(self.axes) and axes != self.axes:
                raise Refused(f"expected shape {self.shape}, found {shape}")
        return 0

    cdef int check_kind(self, int kind) except -1:
        if self.kind != NO_KIND and kind != self.kind and (kind, self.kind) != (INT64, FLOAT):
            found = "integers" if kind == INT64 else "floats" if kind == FLOAT else "a string"
            raise Refused(f"expected {self.type_name} values, found {found}")
        return 0

    cdef int check_int(self, int64_t value, Py_ssize_t index) except -1:
        if not self.low <= value <= self.high:
            raise Refused(f"{value} does not fit {self.type_name}", index)
        return 0

    cdef int check_float(self, float value, Py_ssize_t index) except -1:
        if self.half and HALF_OVERFLOW <= fabsf(value) < INFINITY:
            raise Refused(f"{value} does not fit float16", index)
        return 0

    cdef int kind_for(self, cnp.ndarray numbers) except -1:
        """The kind of list that an array of integers, bools or floats goes into."""
        cdef int kind = FLOAT if cnp.PyArray_ISFLOAT(numbers) else INT64
        self.check_kind(kind)
        return self.kind or kind

    cdef bint takes_all(self, cnp.ndarray numbers) noexcept:
        """Whether it is plain, without converting them, that every value fits."""
        cdef int bits = 8 * cnp.PyArray_ITEMSIZE(numbers)
        if cnp.PyArray_ISFLOAT(numbers):
            if bits > 32 and cnp.PyArray_SIZE(numbers) <= FEW:
                return False
            return bits == 16 or (not self.half and are_ordinary(numbers, self.rounds))
        if cnp.PyArray_ISBOOL(numbers):
            return True
        if self.kind == FLOAT:
            return bits <= (8 if self.half else 16)
        if cnp.PyArray_ISUNSIGNED(numbers):
            return bits < 64 and self.high >> (bits - 1) > 0
        return self.low < 0 and self.high >> (bits - 2) > 0

    cdef cnp.ndarray converted(self, cnp.ndarray numbers, int kind):
        """Check the numbers, and give them as contiguous int64 or float32, copied if need be."""
        cdef Py_ssize_t i, count = cnp.PyArray_SIZE(numbers)
        if count > (MAX_RECORD_SIZE // 4 if kind == FLOAT else MAX_RECORD_SIZE):
            raise too_large()
        cdef bint certain = not cnp.PyArray_ISFLOAT(numbers) and self.takes_all(numbers)
        cdef cnp.ndarray result
        if cnp.PyArray_ISFLOAT(numbers):
            result = singles(numbers, self.rounds)
        elif certain and kind == FLOAT:
            result = contiguous(numbers, cnp.NPY_FLOAT32)
        else:
            result = contiguous(numbers, cnp.NPY_INT64)
            if not certain:
                check_ints(self, result, cnp.PyArray_ISUNSIGNED(numbers))
            if kind == FLOAT:
                result = exact_floats(result)
        if self.half and not certain:
            for i in range(count):
                self.check_float((<const float*>cnp.PyArray_DATA(result))[i], i)
        return result


cdef bint fits_open(tuple shape, tuple wanted) except -1:
    return len(shape) == len(wanted) and all([b in (a, -1) for a, b in zip(shape, wanted)])


cdef int check_ints(Rule rule, cnp.ndarray integers, bint were_unsigned) except -1:
    cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(integers)
    cdef int64_t low = max(rule.low, 0) if were_unsigned else rule.low
    # Every range is a power of two wide, so a value outside it shows in the high bits.
    cdef uint64_t bits = 0, span = <uint64_t>rule.high - <uint64_t>low
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(integers)
    with nogil:
        for i in range(count):
            bits |= <uint64_t>values[i] - <uint64_t>low
    if bits > span:
        for i in range(count):
            if were_unsigned and values[i] < 0:
                raise Refused(f"{<uint64_t>values[i]} does not fit int64", i)
            rule.check_int(values[i], i)
    return 0


cdef cnp.ndarray exact_floats(cnp.ndarray integers):
    cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(integers)
    cdef cnp.npy_intp i, count = cnp.PyArray_SIZE(integers)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_FLOAT32, 0)
    for i in range(count):
        (<float*>cnp.PyArray_DATA(result))[i] = exact_float(values[i], i)
    return result


def settle(list findings):
    """Keep the kind in each (rule, kind, row) for later records: all of them, or none."""
    cdef Rule rule
    cdef int kind
    with cython.critical_section(Rule):  # Or two threads could each give a key its own kind.
        for rule, kind, row in findings:
            if rule.seen != NO_KIND and rule.seen != kind:
                place = f"row {row}"
                break
        else:
            for rule, kind, _ in findings:
                rule.seen = kind
            return
    raise SchemaError(f"{place}: {changed_kind(rule.seen, kind).reason}", rule.key)
