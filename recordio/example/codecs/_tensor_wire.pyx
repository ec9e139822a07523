"""Reading TensorProto messages. Callers allocate the arrays and choose the limits."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from recordio.example.wire._block cimport Block
from recordio.example.wire._wire cimport (
    DELIMITED, FIXED32, FIXED64, KEY_NOT_UTF8, OK, OUT_OF_RANGE, PARTIAL_FLOAT, VARINT, WRONG_COUNT,
    WRONG_KIND, WRONG_SIZE, Cursor, Field, Status, explain, is_utf8, read_field, read_varint,
    size_of, take,
)

import numpy as np

from recordio.errors import _malformed


cdef enum:
    MAX_RANK = 32  # As in numpy 1.
    CODE_COUNT = 24  # We read no dtype with a higher code.


cdef enum:
    # The fields of TensorProto.
    DTYPE = 1
    SHAPE = 2
    CONTENT = 4
    FLOAT_VAL = 5
    DOUBLE_VAL = 6
    INT_VAL = 7
    STRING_VAL = 8
    SCOMPLEX_VAL = 9
    INT64_VAL = 10
    BOOL_VAL = 11
    DCOMPLEX_VAL = 12
    HALF_VAL = 13
    UINT32_VAL = 16
    UINT64_VAL = 17
    FIELD_COUNT = 18
    # Of TensorShapeProto, and of its Dim.
    DIM = 2
    UNKNOWN_RANK = 3
    DIM_SIZE = 1
    DIM_NAME = 2


cdef struct Layout:
    uint32_t field  # The typed list that holds this dtype, or 0 if we do not read it.
    size_t size     # Bytes in one element.
    bint is_signed  # Of integers.


cdef struct Tensor:
    int32_t code
    bint unknown_rank
    size_t rank  # It may exceed MAX_RANK, though `dims` holds no more.
    int64_t dims[MAX_RANK]
    Cursor message
    Cursor content
    uint64_t listed[FIELD_COUNT]  # The length of each typed list.


cdef uint8_t no_output  # Stands in for the memory of an empty array, which may be NULL.

# For each typed list, the numeric dtypes that it holds, with their codes.
cdef dict CODES_BY_FIELD = {
    FLOAT_VAL: {"float32": 1},
    DOUBLE_VAL: {"float64": 2},
    INT_VAL: {"int32": 3, "uint8": 4, "int16": 5, "int8": 6, "uint16": 17},
    SCOMPLEX_VAL: {"complex64": 8},
    INT64_VAL: {"int64": 9},
    BOOL_VAL: {"bool": 10},
    DCOMPLEX_VAL: {"complex128": 18},
    HALF_VAL: {"bfloat16": 14, "float16": 19},
    UINT32_VAL: {"uint32": 22},
    UINT64_VAL: {"uint64": 23},
}
NUMBER_CODES = {name: code for codes in CODES_BY_FIELD.values() for name, code in codes.items()}
STRING_CODE = 7

cdef Layout[CODE_COUNT] LAYOUTS


cdef fill_layouts():
    LAYOUTS[STRING_CODE] = Layout(STRING_VAL, sizeof(void*), False)
    for field, codes in CODES_BY_FIELD.items():
        for name, code in codes.items():
            size = 2 if field == HALF_VAL else np.dtype(name).itemsize  # numpy has no bfloat16.
            LAYOUTS[code] = Layout(field, size, name.startswith("int"))


fill_layouts()


cdef inline Layout layout_of(int32_t code) noexcept nogil:
    return LAYOUTS[code if 0 <= code < CODE_COUNT else 0]


cdef inline size_t float_size(uint32_t number) noexcept nogil:
    """The bytes in each entry of a list of floats, or 0 for any other field."""
    if number in (FLOAT_VAL, SCOMPLEX_VAL):
        return 4
    return 8 if number in (DOUBLE_VAL, DCOMPLEX_VAL) else 0


cdef inline bint holds_numbers(uint32_t tag) noexcept nogil:
    """Whether a field is part of a numeric list. With another wire type it is an unknown field."""
    cdef uint32_t number = tag >> 3, wire_type = tag & 7
    cdef size_t size = float_size(number)
    if size:
        return wire_type == DELIMITED or wire_type == <uint32_t>(FIXED32 if size == 4 else FIXED64)
    if number in (INT_VAL, INT64_VAL, BOOL_VAL, HALF_VAL, UINT32_VAL, UINT64_VAL):
        return wire_type == DELIMITED or wire_type == VARINT
    return False


cdef inline uint64_t varint_of(Field field) noexcept nogil:
    cdef uint64_t value = 0
    read_varint(&field.body, &value)  # read_field has checked it.
    return value


cdef Status scan_dim(Cursor rest, Tensor* tensor) noexcept nogil:
    cdef Field field
    cdef Status status
    cdef int64_t size = 0
    while rest.at < rest.end:
        status = read_field(&rest, &field)
        if status != OK:
            return status
        if field.tag == DIM_SIZE << 3 | VARINT:
            size = <int64_t>varint_of(field)
        elif field.tag == DIM_NAME << 3 | DELIMITED and not is_utf8(field.body):
            return KEY_NOT_UTF8
    if tensor.rank < MAX_RANK:
        tensor.dims[tensor.rank] = size
    tensor.rank += 1
    return OK


cdef Status scan_shape(Cursor rest, Tensor* tensor) noexcept nogil:
    """Add to the shape so far, since protobuf merges a message that comes twice."""
    cdef Field field
    cdef Status status = OK
    while status == OK and rest.at < rest.end:
        status = read_field(&rest, &field)
        if status == OK and field.tag == DIM << 3 | DELIMITED:
            status = scan_dim(field.body, tensor)
        elif status == OK and field.tag == UNKNOWN_RANK << 3 | VARINT:
            tensor.unknown_rank = varint_of(field) != 0
    return status


cdef Status count_numbers(Field field, uint64_t* count) noexcept nogil:
    cdef size_t size = float_size(field.tag >> 3)
    cdef uint64_t value
    cdef Status status = OK
    if size:
        count[0] += size_of(field.body) // size
        return PARTIAL_FLOAT if size_of(field.body) % size else OK
    while status == OK and field.body.at < field.body.end:
        status = read_varint(&field.body, &value)
        count[0] += 1
    return status


cdef Status scan(const uint8_t* data, size_t size, Tensor* tensor) noexcept nogil:
    """Check that the bytes are protobuf, and note all but the values of the typed lists."""
    cdef Cursor rest = Cursor(data, data + size)
    cdef Field field
    cdef Status status = OK
    tensor.code = tensor.rank = tensor.unknown_rank = 0
    tensor.message = rest
    tensor.content = Cursor(data, data)
    memset(tensor.listed, 0, sizeof(tensor.listed))
    while status == OK and rest.at < rest.end:
        status = read_field(&rest, &field)
        if status != OK:
            break
        if field.tag == DTYPE << 3 | VARINT:
            tensor.code = <int32_t>varint_of(field)
        elif field.tag == SHAPE << 3 | DELIMITED:
            status = scan_shape(field.body, tensor)
        elif field.tag == CONTENT << 3 | DELIMITED:
            tensor.content = field.body
        elif field.tag == STRING_VAL << 3 | DELIMITED:
            tensor.listed[<int>STRING_VAL] += 1
        elif holds_numbers(field.tag):
            status = count_numbers(field, &tensor.listed[field.tag >> 3])
    return status


cdef int64_t element_count(const Tensor* tensor) noexcept nogil:
    """How many elements the shape has, or -1 if no array can have that shape."""
    cdef int64_t product = 1, size
    cdef bint empty = False
    cdef size_t i
    if tensor.unknown_rank or tensor.rank > MAX_RANK:
        return -1
    for i in range(tensor.rank):
        size = tensor.dims[i]
        # numpy needs the bytes of the other dimensions to fit even where one is 0.
        if size < 0 or size > INT64_MAX // 16 // product:
            return -1
        empty |= size == 0
        product *= max(size, 1)
    return 0 if empty else product


cdef Status count_stored(const Tensor* tensor, uint64_t count, uint64_t* stored) noexcept nogil:
    """Find how many of the `count` elements the message spells out."""
    cdef Layout layout = layout_of(tensor.code)
    cdef size_t size = size_of(tensor.content)
    if layout.field == 0:
        return WRONG_KIND
    if size:
        stored[0] = count
        if layout.field == STRING_VAL:  # Each string takes at least a byte for its length.
            return OK if count <= size else WRONG_SIZE
        return OK if count * layout.size == size else WRONG_SIZE
    stored[0] = tensor.listed[layout.field]
    if layout.field in (SCOMPLEX_VAL, DCOMPLEX_VAL):
        if stored[0] % 2:
            return WRONG_COUNT
        stored[0] //= 2
    return OK if stored[0] <= count else WRONG_COUNT


cdef inline bint store_integer(uint64_t value, Layout layout, uint8_t* out) noexcept nogil:
    cdef int64_t narrow = <int32_t>value, span
    if layout.field == BOOL_VAL:
        value = value != 0
    elif layout.size < 4:
        span = 1 << 8 * layout.size
        if not 0 <= narrow + (span // 2 if layout.is_signed else 0) < span:
            return False
    memcpy(out, &value, layout.size)  # Every platform that we support is little-endian.
    return True


cdef Status copy_list(Cursor rest, Layout layout, uint8_t* out) noexcept nogil:
    """Copy a typed list from a message that `scan` has passed."""
    cdef Field field
    cdef uint64_t value = 0
    while rest.at < rest.end and read_field(&rest, &field) == OK:
        if field.tag >> 3 != layout.field or not holds_numbers(field.tag):
            continue
        if float_size(layout.field):
            memcpy(out, field.body.at, size_of(field.body))
            out += size_of(field.body)
            continue
        while read_varint(&field.body, &value) == OK:
            if not store_integer(value, layout, out):
                return OUT_OF_RANGE
            out += layout.size
    return OK


cdef Status copy_numbers(const Tensor* tensor, uint64_t count, uint8_t* out) noexcept nogil:
    cdef Layout layout = layout_of(tensor.code)
    cdef uint64_t stored = 0
    cdef Status status = count_stored(tensor, count, &stored)
    cdef size_t total = count * layout.size, done = stored * layout.size, last, step, i
    cdef uint8_t bits = 0
    if status != OK or total == 0:
        return status
    if size_of(tensor.content):
        memcpy(out, tensor.content.at, total)
        if layout.field == BOOL_VAL:
            for i in range(total):
                bits |= out[i]
        return OK if bits <= 1 else OUT_OF_RANGE
    if stored == 0:
        memset(out, 0, total)
        return OK
    status = copy_list(tensor.message, layout, out)
    last = done - layout.size
    while status == OK and done < total:  # Repeat the last value, in runs that double.
        step = min(done - last, total - done)
        memcpy(out + done, out + last, step)
        done += step
    return status


def stack_numbers(Block values not None, int32_t code, tuple shape, uint8_t[::1] out not None):
    """Copy tensors of one numeric dtype and shape into `out`, end to end.

    Returns how many were copied, which falls short at the first that is invalid or differs.
    """
    cdef Tensor wanted, tensor
    cdef Layout layout = layout_of(code)
    cdef Py_ssize_t row = 0
    cdef size_t i
    wanted.unknown_rank = False
    wanted.rank = len(shape)
    for i in range(min(wanted.rank, <size_t>MAX_RANK)):
        wanted.dims[i] = shape[i]
    cdef int64_t count = element_count(&wanted)
    if count < 0 or layout.field in (0, STRING_VAL):
        raise ValueError(f"no numeric array has dtype {code} and shape {shape}")
    cdef size_t stride = count * layout.size
    if <object>stride * len(values) != len(out):
        raise ValueError("the output's size does not match the tensors")
    cdef uint8_t* at = &out[0] if len(out) else &no_output
    with nogil:
        while (
            row < values.count
            and scan(values.records[row].data, values.records[row].size, &tensor) == OK
            and tensor.code == code
            and same_shape(&tensor, &wanted)
            and copy_numbers(&tensor, count, at + row * stride) == OK
        ):
            row += 1
    return row


cdef inline bint same_shape(const Tensor* tensor, const Tensor* wanted) noexcept nogil:
    cdef size_t i
    if tensor.unknown_rank or tensor.rank != wanted.rank:
        return False
    for i in range(wanted.rank):
        if tensor.dims[i] != wanted.dims[i]:
            return False
    return True


cdef class TensorMessage:
    """One row of a block, checked to be a tensor. Its errors name no record or key.

    `filled` counts the elements that the message leaves to the fill rule.
    """

    cdef Block values
    cdef Tensor tensor
    cdef int64_t count
    cdef readonly int code
    cdef readonly tuple shape
    cdef readonly uint64_t filled

    def __cinit__(self, Block values not None, Py_ssize_t row):
        if not 0 <= row < values.count:
            raise IndexError(f"row {row} is out of range for {values.count} records")
        self.values = values
        cdef Status status = scan(values.records[row].data, values.records[row].size, &self.tensor)
        if status != OK:
            raise invalid("a name is not UTF-8" if status == KEY_NOT_UTF8 else explain(status))
        self.code = self.tensor.code
        if self.code == 0:
            raise invalid("it has no dtype")
        if self.tensor.unknown_rank:
            raise invalid("its rank is unknown")
        if self.tensor.rank > MAX_RANK:
            raise invalid(f"it has {self.tensor.rank} dimensions; the limit is {<int>MAX_RANK}")
        self.shape = tuple([self.tensor.dims[i] for i in range(self.tensor.rank)])
        self.count = element_count(&self.tensor)
        if self.count < 0:
            raise invalid(f"no array can have the shape {self.shape}")
        cdef uint64_t stored = self.count
        status = count_stored(&self.tensor, self.count, &stored)
        if status == WRONG_SIZE:
            raise self.wrong_size()
        if status == WRONG_COUNT:
            listed = self.tensor.listed[layout_of(self.code).field]
            raise invalid(f"a list of {listed} entries does not fit the shape {self.shape}")
        self.filled = self.count - stored

    cdef wrong_size(self):
        size = size_of(self.tensor.content)
        return invalid(f"{size} bytes of content do not match the shape {self.shape}")

    def copy_to(self, uint8_t[::1] out not None):
        """Write all the elements of a numeric tensor."""
        cdef Layout layout = layout_of(self.code)
        cdef Status status
        if layout.field in (0, STRING_VAL) or self.count * layout.size != <size_t>len(out):
            raise ValueError("the output does not match the tensor")
        cdef uint8_t* at = &out[0] if len(out) else &no_output
        with nogil:
            status = copy_numbers(&self.tensor, self.count, at)
        if status != OK:
            raise invalid("a value is out of range for its dtype")

    def strings(self):
        """The elements that a string tensor spells out."""
        cdef list found = []
        cdef Cursor rest = self.tensor.message
        cdef Field field
        if size_of(self.tensor.content):
            return self.content_strings()
        while rest.at < rest.end and read_field(&rest, &field) == OK:
            if field.tag == STRING_VAL << 3 | DELIMITED:
                found.append(as_bytes(field.body))
        return found

    cdef list content_strings(self):
        """The content holds every length as a varint, and then the strings end to end."""
        cdef list found = []
        cdef Cursor lengths = self.tensor.content, rest = lengths, text
        cdef uint64_t size = 0
        for _ in range(self.count):
            if read_varint(&rest, &size) != OK:
                raise self.wrong_size()
        for _ in range(self.count):
            read_varint(&lengths, &size)
            if take(&rest, size, &text) != OK:
                raise self.wrong_size()
            found.append(as_bytes(text))
        if rest.at != rest.end:
            raise self.wrong_size()
        return found


cdef bytes as_bytes(Cursor text):
    return PyBytes_FromStringAndSize(<const char*>text.at, size_of(text))


cdef invalid(str reason):
    return _malformed(f"not a valid tensor: {reason}")
