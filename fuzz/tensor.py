"""`parse_tensor` and `TensorFeature`, with protobuf as the oracle. Each part is a tensor."""

import math

import numpy as np
from google.protobuf.message import DecodeError

from fuzz._inputs import exact, joined, split
from recordio import ParseError, TensorFeature, parse_tensor, serialize_tensor
from recordio.example.wire._block import Block
from tests.support.tensors import CODES, LISTS, Tensor, expected_tensor, tensor

IS_PROTOBUF = True
MAX_SIZE = 600

_BFLOAT16 = 14


def seeds():
    for code, name in CODES.items():
        whole = serialize_tensor(np.arange(6).reshape(2, 3).astype(name))
        yield joined([], [whole, whole])
        yield joined([], [tensor(code, (2, 2), **{LISTS[name]: [1, 0]})])
        yield joined([], [tensor(code)])
    yield joined([], [tensor(7, (3,), string_val=[b"a", b""])] * 2)
    yield joined([], [tensor(7, (2,), content=b"\x01\x02abc")])


def run(data):
    payloads = [exact(part) for part in split(data, 0)[1][:3] if _is_judged(part)]
    expected = [expected_tensor(payload) for payload in payloads]
    for payload, array in zip(payloads, expected, strict=True):
        try:
            found = parse_tensor(payload)
        except ParseError:
            found = None
        assert _contents(found) == _contents(array)
    if payloads and expected[0] is not None and expected[0].size:
        _check_batch(payloads, expected)


def _check_batch(payloads, expected):
    first = expected[0]
    spec = TensorFeature(first.shape, bytes if first.dtype == object else first.dtype)
    fits = [each is not None and _contents(each)[:2] == _contents(first)[:2] for each in expected]
    try:
        batch = spec._codec.decode(Block.of(payloads))
    except ParseError as error:
        assert error.record == fits.index(False)
    else:
        assert all(fits) and _contents(batch) == _contents(np.stack(expected))


def _is_judged(payload):
    """Leave out bfloat16, which the oracle lacks, and megabytes of filler, which are only slow."""
    try:
        message = Tensor.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return True
    count = math.prod(dim.size for dim in message.shape.dim)
    return message.dtype != _BFLOAT16 and not 2**14 < count <= 2**26 + MAX_SIZE


def _contents(array):
    if array is None:
        return None
    values = array.reshape(-1).tolist() if array.dtype == object else array.tobytes()
    return array.dtype, array.shape, values
