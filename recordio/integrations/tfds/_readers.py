"""How each kind of TFDS feature is made from the flat keys that store it."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch
from recordio.example._dtypes import Array, is_lookup, list_type, memory_type, zero_of
from recordio.example._following import followed
from recordio.example._schema import Schema
from recordio.example._spec_bases import EncodedSpec, Spec
from recordio.example._specs import (
    FixedLenFeature,
    ImageFeature,
    OptionalFeature,
    Partition,
    RaggedFeature,
    RawFeature,
)
from recordio.example.parse._encoded import Decoding, Values
from recordio.example.parse._finish import row_holding
from recordio.example.wire._block import Block
from recordio.integrations.tfds._choices import PICTURES, Choice
from recordio.integrations.tfds._features import FeatureInfo
from recordio.integrations.tfds._values import decode_memory, decode_pictures, each, stacked


def check_lengths(splits: Array, sibling: str, expected: Array, length: int | None) -> None:
    """A key that is absent looks like an empty sequence, and only its siblings can tell."""
    why = f"as in {sibling!r}"
    if length is not None:
        expected, why = np.arange(len(splits)) * length, "as features.json says"
    if splits is not expected and (uneven := splits != expected).any():
        row = int(uneven.argmax()) - 1
        raise ParseError(
            f"expected {expected[row + 1] - expected[row]} elements, {why}, found"
            f" {splits[row + 1] - splits[row]}",
            record=row,
        )


def readers_for(choices: Sequence[Choice], defers: bool = False) -> list[Reader]:
    """With `defers`, the parser decodes no image itself."""
    coded = {each.leaf.key: each for each in choices if isinstance(each.how, EncodedSpec)}
    # An image and its followers are decoded in one place. The parser knows no TFDS sequence.
    by_parser = not defers and all(_is_one_value(choice.stored) for choice in coded.values())
    schema = Schema({key: choice.how for key, choice in coded.items()})
    as_bytes = set() if by_parser else {choice.stored.key for choice in coded.values()}
    readers: list[Reader] = []
    for leaf, stored, how in choices:
        if isinstance(how, bool):
            is_shared = leaf.key in as_bytes or (defers and leaf.kind in PICTURES)
            readers.append(_described(leaf, how, is_shared))
        elif isinstance(how, EncodedSpec) and not by_parser:
            spec, leader = followed(schema, leaf.key, how, in_lists=False)
            leaders = leader and _value_key(coded[leader.name].stored)
            readers.append(_Coded(leaf, stored, Decoding(leaf.key, spec._codec, leader), leaders))
        elif not leaf.sequences:
            readers.append(_Direct(leaf, how))
        elif isinstance(how, FixedLenFeature) and -1 not in how.shape:
            readers.append(_Plain(leaf, how.shape, how.dtype))
        else:
            raise SchemaError(
                "in a sequence, a spec describes one element; give a FixedLenFeature of a known"
                " shape, a RawFeature, a TensorFeature or an ImageFeature",
                leaf.key,
            )
    return readers


def _described(leaf: FeatureInfo, decodes: bool, is_shared: bool) -> Reader:
    """`is_shared` says that another reader needs the stored bytes too."""
    is_direct = _is_one_value(leaf) and not is_shared
    try:
        if leaf.kind == "custom":
            raise SchemaError("it is of a custom class, whose layout is not known")
        if not decodes and (leaf.kind in PICTURES or leaf.encoding != "none"):
            return _Plain(leaf, (), bytes)
        if leaf.kind in PICTURES:
            is_usual = leaf.dtype == np.uint8 and leaf.shape[2:] in ((1,), (3,), (4,), (None,))
            if is_usual and is_direct:
                return _Direct(leaf, ImageFeature(leaf.shape, leaf.dtype))
            return _Encoded(leaf)
        if leaf.encoding not in ("none", "bytes", "zlib"):
            raise SchemaError(f"its encoding {leaf.encoding!r} is not known")
        if leaf.encoding == "bytes" and is_direct:
            return _Direct(leaf, RawFeature(leaf.shape, leaf.dtype))
        if leaf.encoding != "none":
            return _Encoded(leaf)
        return _Open(leaf) if None in leaf.shape else _Plain(leaf, leaf.shape, leaf.dtype)
    except SchemaError as error:
        raise SchemaError(f"{error.reason}; pass the other keys as features", leaf.key) from None


def _value_key(leaf: FeatureInfo) -> str:
    """An encoded tensor with several unknown sizes has another key for its shape."""
    return (
        f"{leaf.key}/value" if leaf.encoding != "none" and leaf.shape.count(None) > 1 else leaf.key
    )


def _is_one_value(leaf: FeatureInfo) -> bool:
    return not (leaf.sequences or leaf.optional) and _value_key(leaf) == leaf.key


def _stored_type(dtype: Any) -> Any:
    """A uint64 is stored as the int64 with the same bits."""
    if is_lookup(dtype):
        return dtype
    return np.int64 if dtype == np.uint64 else list_type(dtype)


def _restored(values: Array, dtype: Any) -> Array:
    return values.view(np.uint64) if dtype == np.uint64 else values


def _column_spec(leaf: FeatureInfo, key: str, shape: Any, dtype: Any) -> Spec:
    """Reads a key that holds values of `shape` for each of the leaf's elements."""
    depth = len(leaf.sequences)
    if not depth:
        return (OptionalFeature if leaf.optional else FixedLenFeature)(shape, _stored_type(dtype))
    if 0 in shape:
        raise SchemaError(f"elements of shape {shape} do not show how many they are")
    partitions: list[Partition] = [
        RaggedFeature.RowLengths(f"{key}/ragged_row_lengths_{level}") for level in range(depth - 1)
    ]
    partitions += map(RaggedFeature.UniformRowLength, shape)
    values = f"{key}/ragged_flat_values" if depth > 1 else None
    return RaggedFeature(_stored_type(dtype), values, partitions, "int64")


def _with_values(column: Any, values: Array) -> Any:
    """The same rows over other innermost values."""
    if not isinstance(column, RaggedArray):
        return values
    return RaggedArray._unchecked(_with_values(column.values, values), column.row_splits)


def _flat(column: Any) -> Any:
    return column.flat_values if isinstance(column, RaggedArray) else column


def _filled_as_tfds(array: Any) -> Any:
    """Put under the mask what TFDS gives for a missing value, so that `filled()` gives it too."""
    kind = array.dtype.kind
    if kind in "iuf":
        lowest = (np.finfo if kind == "f" else np.iinfo)(array.dtype).min
    else:
        lowest = b"" if kind == "O" else zero_of(array.dtype)
    array.data[array.mask] = lowest
    array.fill_value = lowest
    return array


class Reader:
    """Makes one leaf's result from the keys that `specs` parses."""

    specs: list[tuple[str, Spec]]
    runs_python = is_costly = wants_seeds = False

    def __init__(self, leaf: FeatureInfo) -> None:
        self.leaf = leaf

    def read(self, columns: Batch, seeds: Array | None) -> Any:
        return columns[self.leaf.key]

    def encoded_keys(self) -> list[str]:
        """The columns that `read` takes, if it decodes their elements one by one."""
        return []


class _Direct(Reader):
    """What the parser decodes by itself."""

    def __init__(self, leaf: FeatureInfo, spec: Spec) -> None:
        super().__init__(leaf)
        self.specs = [(leaf.key, spec)]


class _Plain(Reader):
    """Values in the Feature's own list, as many for every element."""

    def __init__(self, leaf: FeatureInfo, shape: tuple[int | None, ...], dtype: Any) -> None:
        super().__init__(leaf)
        self._key = _value_key(leaf)
        self.specs = [(self._key, _column_spec(leaf, self._key, shape, dtype))]
        self._is_unsigned = dtype == np.uint64

    def read(self, columns: Batch, seeds: Array | None) -> Any:
        column = columns[self._key]
        if self._is_unsigned:
            column = _with_values(column, _flat(column).view(np.uint64))
        return _filled_as_tfds(column) if self.leaf.optional and not self.leaf.sequences else column


class _Open(Reader):
    """Values in the Feature's own list, whose number settles the one unknown size."""

    def __init__(self, leaf: FeatureInfo) -> None:
        super().__init__(leaf)
        sizes = (*leaf.sequences, *leaf.shape)
        if sizes.count(None) > 1 or 0 in sizes or len(leaf.sequences) > 1:
            raise SchemaError(f"the number of values cannot settle the shape {sizes}")
        self._sizes = [-1 if size is None else size for size in sizes]
        self._is_ragged = sizes[0] is None
        inner = self._sizes[1:] if self._is_ragged else [-math.prod(self._sizes)]
        rows = map(RaggedFeature.UniformRowLength, inner)
        self.specs = [(leaf.key, RaggedFeature(_stored_type(leaf.dtype), None, rows, "int64"))]

    def read(self, columns: Batch, seeds: Array | None) -> Any:
        leaf, column = self.leaf, columns[self.leaf.key]
        column = _with_values(column, _restored(column.values, leaf.dtype))
        if self._is_ragged:
            return column
        records = each(lambda values: values.reshape(self._sizes), column)
        if not leaf.sequences:
            return records
        elements = np.fromiter(itertools.chain.from_iterable(records), object)
        splits = np.arange(len(records) + 1) * self._sizes[0]
        return RaggedArray._unchecked(stacked(elements, leaf), splits)


class _Encoded(Reader):
    """One bytes value for each element: an image file, or a tensor's memory."""

    runs_python = True

    def __init__(self, leaf: FeatureInfo) -> None:
        super().__init__(leaf)
        self._value_key, self._shape_key = _value_key(leaf), None
        if leaf.kind in PICTURES:
            if len(leaf.shape) != 3 or leaf.dtype not in (np.uint8, np.uint16, np.float32):
                raise SchemaError(f"no image has {leaf.dtype} values and the shape {leaf.shape}")
        elif leaf.shape.count(None) > 1:
            memory_type(leaf.dtype)
            self._shape_key = f"{leaf.key}/shape"
        else:
            RawFeature(leaf.shape, leaf.dtype)  # Refuses now what could not be decoded later.
        self.specs = [(self._value_key, _column_spec(leaf, self._value_key, (), bytes))]
        if self._shape_key:
            spec = _column_spec(leaf, self._shape_key, (len(leaf.shape),), np.int64)
            self.specs.append((self._shape_key, spec))

    def encoded_keys(self) -> list[str]:
        return [key for key, _ in self.specs]

    def read(self, columns: Batch, seeds: Array | None) -> Any:
        column = columns[self._value_key]
        shapes = columns[self._shape_key] if self._shape_key else None
        if isinstance(column, RaggedArray) and shapes is not None:
            levels = column.nested_row_splits
            for depth, splits in enumerate(shapes.nested_row_splits):
                try:
                    check_lengths(splits, self._value_key, levels[depth], None)
                except ParseError as error:
                    raise _in_record(error, levels[:depth]) from None
        elif self.leaf.optional and shapes is not None:
            shapes = shapes[~column.mask]
        if self.leaf.kind in PICTURES:
            return _decoded(self.leaf, column, lambda values: decode_pictures(self.leaf, values))
        return _decoded(self.leaf, column, lambda v: decode_memory(self.leaf, v, _flat(shapes)))


class _Coded(Reader):
    """One bytes value for each element, which the user's spec decodes."""

    def __init__(
        self, leaf: FeatureInfo, stored: FeatureInfo, decoding: Decoding, leaders: str | None
    ) -> None:
        shape, dtype = decoding.codec.output
        super().__init__(dataclasses.replace(leaf, shape=shape, dtype=dtype))
        self._key, self._decoding, self._leaders = _value_key(stored), decoding, leaders
        self.specs = [(self._key, _column_spec(stored, self._key, (), bytes))]
        self.runs_python, self.wants_seeds = decoding.codec.runs_python, decoding.codec.wants_seeds
        self.is_costly = decoding.codec.is_costly

    def encoded_keys(self) -> list[str]:
        return [self._key] if self._leaders is None else [self._key, self._leaders]

    def read(self, columns: Batch, seeds: Array | None) -> Any:
        column, leaders = columns[self._key], None
        if self._leaders is not None:
            led = columns[self._leaders]
            leaders = Values(Block.of(_elements(led)), _counts(led))

        def decode(values: Array) -> Array:
            return self._decoding.decode(Values(Block.of(values), _counts(column)), seeds, leaders)

        return _decoded(self.leaf, column, decode)


def _elements(column: Any) -> Any:
    return column.data[~column.mask] if np.ma.isMaskedArray(column) else _flat(column)


def _counts(column: Any) -> Array | None:
    """How many elements each record has, unless each has one."""
    if not isinstance(column, RaggedArray):
        return np.asarray(~column.mask, np.int64) if np.ma.isMaskedArray(column) else None
    bounds, *inner = column.nested_row_splits
    for splits in inner:
        bounds = splits[bounds]
    return np.asarray(np.diff(bounds))


def _decoded(leaf: FeatureInfo, column: Any, decode: Callable[[Array], Array]) -> Any:
    """Decode the elements of a column of bytes, and give them its rows or its mask."""
    is_ragged, is_open = isinstance(column, RaggedArray), None in leaf.shape
    try:
        found = decode(_elements(column))
    except ParseError as error:
        if is_ragged:
            raise _in_record(error, column.nested_row_splits) from None
        if leaf.optional and error.record is not None:
            error.record = int(np.flatnonzero(~column.mask)[error.record])
        raise
    if is_ragged:
        return _with_values(column, stacked(found, leaf) if is_open else found)
    if not leaf.optional:
        return found
    if is_open:
        result = np.full(len(column), None, object)
    else:
        blank = np.empty((len(column), *found.shape[1:]), found.dtype)
        result = _filled_as_tfds(np.ma.MaskedArray(blank, np.ones(blank.shape, bool)))
    result[~column.mask] = found
    return result


def _in_record(error: ParseError, levels: Sequence[Array]) -> ParseError:
    """Turn the number of a faulty element into that of its record."""
    place = error.record or 0
    for splits in reversed(levels):
        row = row_holding(splits, place)
        error.reason = f"element {place - splits[row]}: {error.reason}"
        place = row
    error.record = place
    return error
