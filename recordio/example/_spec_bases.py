"""What every spec and every codec tells the code that reads and writes by it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, NoReturn, Protocol

import numpy as np

from recordio.example._dtypes import Array, ValueType, type_name
from recordio.example._spec_arguments import optional_key

if TYPE_CHECKING:
    from recordio.example._lookups import Lookup
    from recordio.example.wire._block import Block


def _as_code(value: Any) -> str:
    if isinstance(value, np.dtype):
        return repr(type_name(value))
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_code, value))}]"
    return repr(value)


class Frozen:
    """A value that its constructor's arguments describe in full."""

    _required: ClassVar[tuple[str, ...]] = ()
    _optional: ClassVar[dict[str, Any]] = {}

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def _argument(self, name: str) -> Any:
        return getattr(self, name)

    @functools.cached_property
    def _code(self) -> str:
        arguments = [_as_code(self._argument(name)) for name in self._required]
        for name, default in self._optional.items():
            if (code := _as_code(self._argument(name))) != _as_code(default):
                arguments.append(f"{name}={code}")
        return f"{self._code_name()}({', '.join(arguments)})"

    def _code_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return self._code

    # Comparing code tells -0.0 from 0.0, and makes a NaN default equal to itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._code == other._code

    def __hash__(self) -> int:
        return hash(self._code)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(map(self._argument, (*self._required, *self._optional)))


class Output(NamedTuple):
    """The array that one value stands for. A size is None where it varies."""

    shape: tuple[int | None, ...]
    dtype: ValueType


class Codec(Protocol):
    """One bytes value to an array, and back. It never changes, so threads may share it.

    Its errors leave the key out, and whoever calls it fills that in.

    Attributes:
        runs_python: Whether `decode` holds the GIL for each row.
        is_costly: Whether `decode` takes far longer than reading and parsing do.
        wants_seeds: Whether `decode` draws random numbers.
        layout: "memory" if a value is the array's memory, and "tail" if that follows a head which
            only the shape and dtype decide. Whole batches can then be copied.
    """

    output: Output
    runs_python: bool = False
    is_costly: bool = False
    wants_seeds: bool = False
    layout: Literal["memory", "tail", "opaque"] = "opaque"

    def decode(self, values: Block, seeds: Array | None = None) -> Array:
        """Give `[B, *shape]`, or an object array of `B` arrays if a size varies.

        `seeds` has a uint64 for each value, if the codec wants them.

        Raises:
            ParseError: A value does not fit. Its `record` is the row in `values`.
        """

    def encode(self, value: Any) -> bytes:
        """Give the bytes to store, or raise `SchemaError`."""

    def trial(self) -> Callable[[Any], bytes] | None:
        """Where `encode` is slow: a stand-in that refuses the same, and gives no fewer bytes."""
        return None


class Spec(Frozen):
    """The base of every feature spec. Readers and writers go by its members, not by its class."""

    dtype: Any  # A `ValueType`, or a `Lookup` that stands for one.
    _result_type: ValueType
    _lookup: Lookup | None = None
    # How the values lie in a record's lists. These are all that an Example allows, so a new kind
    # of value is a new codec.
    _form: ClassVar[Literal["fixed", "masked", "padded", "sparse", "ragged", "indexed", "encoded"]]
    _row_shape: tuple[int | None, ...] = (
        None,
    )  # Of one record's result, with None where it varies.
    _unit: tuple[int, ...] | None = (
        None  # The shape that a record's values, or a step's, must fill.
    )
    _value_key: str | None = None  # Where the values are stored, if not under the spec's own key.
    _needs_key = False
    _default: Array | None = None  # As the result holds it.
    _codec: Codec | None = None


class EncodedSpec(Spec):
    """One bytes value that holds a whole array.

    The batch is `[B, *shape]`. If a dimension is None or -1, it is a 1-d object array that holds
    one array for each record. The value comes from `value_key`, or else from the spec's own key.

    As a sequence feature it decodes each step. The batch is then `[B, longest, *shape]`, padded
    with zeros, or a `RaggedArray` with one array for each step if a dimension varies.
    """

    _required: ClassVar[tuple[str, ...]] = ("shape", "dtype")
    _optional: ClassVar[dict[str, Any]] = {"value_key": None}
    _form = "encoded"
    _needs_key = True
    _codec: Codec
    shape: tuple[int | None, ...]
    value_key: str | None

    def __init__(self, codec: Codec, value_key: str | None = None) -> None:
        (shape, dtype), key = codec.output, optional_key(value_key, "value_key")
        self._set(_codec=codec, shape=shape, _row_shape=shape, dtype=dtype, _result_type=dtype)
        self._set(value_key=key, _value_key=key)
