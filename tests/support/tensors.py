"""What a serialized tensor means, worked out with protobuf's own parser."""

import math

import numpy as np
from google.protobuf import descriptor_pb2
from google.protobuf.message import DecodeError

from tests.support.protos import message_classes, parsed

CODES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    8: "complex64",
    9: "int64",
    10: "bool",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
LISTS = {
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "float16": "half_val",
    "bool": "bool_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
}
# Floats are declared as integers of their width, so that the bits of a NaN survive.
_MESSAGES = {
    "Dim": "1 size int64, 2 name string",
    "Shape": "2 dim Dim*, 3 unknown_rank bool",
    "Tensor": "1 dtype int32, 2 shape Shape, 4 content bytes, 5 float_val fixed32*,"
    " 6 double_val fixed64*, 7 int_val int32*, 8 string_val bytes*, 9 scomplex_val fixed32*,"
    " 10 int64_val int64*, 11 bool_val bool*, 12 dcomplex_val fixed64*, 13 half_val int32*,"
    " 16 uint32_val uint32*, 17 uint64_val uint64*",
}


def _tensor_class():
    file = descriptor_pb2.FileDescriptorProto(name="tensor.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            kind = kind.rstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_classes(file)["Tensor"]


Tensor = _tensor_class()


def tensor(code, shape=(), **fields):
    dims = [{"size": size} for size in shape]
    return Tensor(dtype=code, shape={"dim": dims}, **fields).SerializeToString()


def expected_tensor(data):
    """The array that `data` holds, or None if it must be refused. bfloat16 counts as refused."""
    try:
        message = parsed(Tensor, data)
    except (DecodeError, UnicodeDecodeError):
        return None
    shape = [dim.size for dim in message.shape.dim]
    if message.shape.unknown_rank or len(shape) > 32 or min(shape, default=0) < 0:
        return None
    if math.prod(filter(None, shape)) >= 2**59 or message.dtype not in (7, *CODES):
        return None
    count = math.prod(shape)
    stored = _strings(message, count) if message.dtype == 7 else _numbers(message)
    if stored is None or len(stored) > count or (message.content and len(stored) < count):
        return None
    if (count - len(stored)) * stored.itemsize > 2**26:
        return None
    zero = np.array([b""], object) if message.dtype == 7 else np.zeros(1, stored.dtype)
    filler = np.repeat(stored[-1:] if len(stored) else zero, count - len(stored))
    return np.concatenate([stored, filler]).reshape(shape)


def _numbers(message):
    dtype = np.dtype(CODES[message.dtype])
    memory = message.content
    if not memory:
        listed = list(getattr(message, LISTS[dtype.name]))
        width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        try:
            memory = b"".join(n.to_bytes(width, "little", signed=dtype.kind == "i") for n in listed)
        except OverflowError:
            return None
    if len(memory) % dtype.itemsize or (dtype.kind == "b" and max(memory, default=0) > 1):
        return None
    return np.frombuffer(memory, dtype)


def _strings(message, count):
    content = message.content
    if not content:
        return np.array(list(message.string_val), object)
    sizes, at = [], 0
    for _ in range(count):
        last = next((i for i, byte in enumerate(content[at : at + 10]) if byte < 0x80), None)
        if last is None:
            return None
        sizes.append(sum((content[at + i] & 0x7F) << 7 * i for i in range(last + 1)) % 2**64)
        at += last + 1
    if at + sum(sizes) != len(content):
        return None
    ends = at + np.cumsum(sizes)
    return np.array([content[end - n : end] for n, end in zip(sizes, ends, strict=True)], object)
