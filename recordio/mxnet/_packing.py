"""The header that, by convention, starts a record's payload."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array
from recordio.example.values._cast import as_floats, whole_array
from recordio.example.values._narrowing import Changed, is_ordinary
from recordio.mxnet._part_writer import check_size

_LAYOUT = struct.Struct("<IfQQ")
IR_HEADER_SIZE = _LAYOUT.size
_NUMBERS = (int, float, numbers.Number)  # The last is slow to test.
_ORDINARY = 2.0**24  # A smaller label needs no check.
_LABEL = np.dtype("<f4")


class IRHeader(NamedTuple):
    """What `pack` stores in front of the content.

    Attributes:
        flag: The number of labels in a vector, or 0 for a scalar. `pack` sets it.
        label: A number or an array of numbers, stored as float32.
        id: An unsigned 64-bit integer, usually the record's key.
        id2: Another one, usually 0.
    """

    flag: int
    label: Any
    id: int
    id2: int


class HeaderError(ParseError, struct.error):
    """A record is too short for its header. Programs written for MXNet catch either base."""

    _malformed = True


def header_fault(record: bytes) -> str:
    """Say why a record that has no valid header has none."""
    if len(record) < IR_HEADER_SIZE:
        return f"expected an IRHeader of {IR_HEADER_SIZE} bytes, found a record of {len(record)}"
    flag = _LAYOUT.unpack_from(record)[0]
    rest = len(record) - IR_HEADER_SIZE
    return f"the IRHeader promises {flag} labels, but only {rest} bytes follow it"


def as_payload(value: Any) -> bytes:
    """The bytes of a bytes-like object. One that no record could hold is not copied."""
    if isinstance(value, bytes):
        return value if type(value) is bytes else memoryview(value).tobytes()
    try:
        view = None if isinstance(value, np.generic) else memoryview(value)
    except (TypeError, ValueError):
        view = None
    if view is None or view.format == "O":  # The memory of an object array holds addresses.
        hint = "; encode it first" if isinstance(value, str) else ""
        raise TypeError(f"expected bytes, found {type(value).__name__}{hint}")
    with view:
        check_size(view.nbytes)
        return view.tobytes()


def as_labels(value: Any) -> Array:
    """Give labels as float32, or raise `SchemaError`."""
    array = value
    if type(value) is not np.ndarray or value.dtype.kind not in "biuf":
        try:
            array = whole_array(value.asnumpy() if hasattr(value, "asnumpy") else value)
            if array.dtype.kind in "OSUT":  # Such as the text of a .lst file, or fractions.
                value = [_number(item) for item in array.flat]
                array = np.array(value, np.float64).reshape(array.shape)
        except (ValueError, OverflowError) as error:
            raise SchemaError(getattr(error, "reason", str(error)), "label") from None
        if array.dtype.kind not in "biuf":
            raise TypeError(f"expected real numbers as the label, found {array.dtype}")
    try:
        return as_floats(value, array, _LABEL, rounds=False)
    except Changed as change:
        remedy = "keep it in the id or the content"
        remedy += ", or pass float32 labels to have it rounded" * change.is_rounding
        raise SchemaError(f"{change.cause}; {remedy}", "label") from None


def _number(item: Any) -> float:
    if item is None:  # numpy would make it NaN.
        raise TypeError("expected a number or an array as the label, found None")
    return item if isinstance(item, int) else float(item)


def pack(header: Iterable[Any], s: bytes | bytearray | memoryview) -> bytes:
    """Make a record from a header and its content.

    Args:
        header: An `IRHeader`, or a tuple of its four fields. A label that is an array or list is
            flattened, and `flag` becomes its size. None is a `TypeError`, where MXNet stores NaN.
        s: The content.

    Raises:
        SchemaError: float32 would overflow, or round an integer or a float from 2^24 to 2^53.
            Labels that are `np.float32` already always pass, so use those for InsightFace's ranges.
        struct.error: An id is not an integer from 0 to 2**64 - 1.
    """
    _, label, first_id, second_id = header
    content = s if type(s) is bytes else as_payload(s)
    if isinstance(label, _NUMBERS):
        try:
            scalar = float(label)  # type: ignore[arg-type]
        except OverflowError:
            scalar = math.inf
        if not abs(scalar) < _ORDINARY:
            scalar = as_labels(label).item()
        return _LAYOUT.pack(0, scalar, first_id, second_id) + content
    if type(label) in (list, tuple) and is_ordinary(label):
        labels = np.array(label, _LABEL)
    else:
        labels = as_labels(label)
    start = _LAYOUT.pack(labels.size, 0, first_id, second_id)
    return b"".join((start, labels.tobytes(), content))


def unpack(s: bytes | bytearray | memoryview) -> tuple[IRHeader, bytes]:
    """Split the record `s` into its header and its content.

    The label is a float, or a read-only float32 array if `flag` is above 0.

    Raises:
        ParseError: The record is too short for its header and labels. For programs written for
            MXNet, the error is also a `struct.error` and a `ValueError`.
    """
    record = s if type(s) is bytes else as_payload(s)
    if len(record) < IR_HEADER_SIZE:
        raise HeaderError(header_fault(record))
    fields = _LAYOUT.unpack_from(record)
    if not fields[0]:
        return tuple.__new__(IRHeader, fields), record[IR_HEADER_SIZE:]
    end = IR_HEADER_SIZE + 4 * fields[0]
    if len(record) < end:
        raise HeaderError(header_fault(record))
    labels = np.frombuffer(record[IR_HEADER_SIZE:end], "<f4")
    return IRHeader(fields[0], labels, fields[2], fields[3]), record[end:]
