"""Turns the flat keys of TFDS's Examples back into its nested features."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch
from recordio.example._dtypes import Array, list_type, memory_type, zero_of
from recordio.example._parser import Seeds, WaryParser
from recordio.example._spec_bases import Spec
from recordio.example._specs import (
    FixedLenFeature,
    OptionalFeature,
    Partition,
    RaggedFeature,
    RawFeature,
)
from recordio.example.parse._finish import each_batch, row_holding, where_present
from recordio.example.parse._plan import Mode
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.integrations.tfds._features import FeatureInfo, nested
from recordio.integrations.tfds._values import decode_memory, decode_pictures, each, stacked

_PICTURES = ("image", "video")


class NestedParser:
    """Decodes blocks into batches of nested dicts. It pickles, and threads may share it.

    Raises:
        SchemaError: One of the leaves cannot be decoded.
    """

    def __init__(self, leaves: Sequence[FeatureInfo], decodes_images: bool) -> None:
        self._readers = [_reader_for(leaf, decodes_images) for leaf in leaves]
        specs = {key: spec for reader in self._readers for key, spec in reader.specs}
        self.parser = WaryParser(specs, Wariness(converts=False))
        self.runs_python = any(isinstance(reader, _Encoded) for reader in self._readers)

    def decode(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]:
        assert mode == "arrays"  # Tables are read from paths, which give the stored keys.
        return each_batch(self._assemble, self.parser._decode(block, sizes, seeds), sizes)

    def _assemble(self, columns: Batch, *_: int) -> Batch:
        results = []
        siblings: dict[tuple[str, ...], tuple[str, Array]] = {}
        for reader in self._readers:
            leaf = reader.leaf
            try:
                result = reader.read(columns)
                if leaf._owner is not None and not leaf.optional:
                    first = siblings.setdefault(leaf._owner, (leaf.key, result.row_splits))
                    _check_lengths(result.row_splits, *first, leaf.sequences[0])
            except ParseError as error:
                error.key = leaf.key
                raise
            results.append((leaf.path, result))
        return Batch._of(nested(results))


def _check_lengths(splits: Array, sibling: str, expected: Array, length: int | None) -> None:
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


def _reader_for(leaf: FeatureInfo, decodes_images: bool) -> _Reader:
    try:
        if leaf.kind == "custom":
            raise SchemaError("it is of a custom class, whose layout is not known")
        if leaf.kind in _PICTURES:
            return _Encoded(leaf) if decodes_images else _Plain(leaf, (), bytes)
        if leaf.encoding not in ("none", "bytes", "zlib"):
            raise SchemaError(f"its encoding {leaf.encoding!r} is not known")
        if leaf.encoding != "none":
            is_direct = leaf.encoding == "bytes" and not (leaf.sequences or leaf.optional)
            return _Raw(leaf) if is_direct and leaf.shape.count(None) < 2 else _Encoded(leaf)
        return _Open(leaf) if None in leaf.shape else _Plain(leaf, leaf.shape, leaf.dtype)
    except SchemaError as error:
        raise SchemaError(f"{error.reason}; pass the other keys as features", leaf.key) from None


def _stored_type(dtype: Any) -> Any:
    """A uint64 is stored as the int64 with the same bits."""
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


class _Reader:
    """Makes one leaf's result from the keys that `specs` parses."""

    specs: list[tuple[str, Spec]]

    def __init__(self, leaf: FeatureInfo) -> None:
        self.leaf = leaf

    def read(self, columns: Batch) -> Any:
        return columns[self.leaf.key]


class _Raw(_Reader):
    """Raw memory, which the parser decodes by itself."""

    def __init__(self, leaf: FeatureInfo) -> None:
        super().__init__(leaf)
        self.specs = [(leaf.key, RawFeature(leaf.shape, leaf.dtype))]


class _Plain(_Reader):
    """Values in the Feature's own list, as many for every element."""

    def __init__(self, leaf: FeatureInfo, shape: tuple[int | None, ...], dtype: Any) -> None:
        super().__init__(leaf)
        self.specs = [(leaf.key, _column_spec(leaf, leaf.key, shape, dtype))]
        self._is_unsigned = dtype == np.uint64

    def read(self, columns: Batch) -> Any:
        column = columns[self.leaf.key]
        if self._is_unsigned:
            column = _with_values(column, _flat(column).view(np.uint64))
        return _filled_as_tfds(column) if self.leaf.optional and not self.leaf.sequences else column


class _Open(_Reader):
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

    def read(self, columns: Batch) -> Any:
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


class _Encoded(_Reader):
    """One bytes value for each element: an image file, or a tensor's memory."""

    def __init__(self, leaf: FeatureInfo) -> None:
        super().__init__(leaf)
        self._value_key, self._shape_key = leaf.key, None
        if leaf.kind in _PICTURES:
            if len(leaf.shape) != 3 or leaf.dtype not in (np.uint8, np.uint16, np.float32):
                raise SchemaError(f"no image has {leaf.dtype} values and the shape {leaf.shape}")
        elif leaf.shape.count(None) > 1:
            memory_type(leaf.dtype)
            self._value_key, self._shape_key = f"{leaf.key}/value", f"{leaf.key}/shape"
        else:
            RawFeature(leaf.shape, leaf.dtype)  # Refuses now what could not be decoded later.
        self.specs = [(self._value_key, _column_spec(leaf, self._value_key, (), bytes))]
        if self._shape_key:
            spec = _column_spec(leaf, self._shape_key, (len(leaf.shape),), np.int64)
            self.specs.append((self._shape_key, spec))

    def read(self, columns: Batch) -> Any:
        column = columns[self._value_key]
        shapes = columns[self._shape_key] if self._shape_key else None
        if isinstance(column, RaggedArray):
            return self._read_sequence(column, shapes)
        if self.leaf.optional:
            return self._read_optional(column, shapes)
        return self._decode(column, shapes)

    def _decode(self, values: Array, shapes: Array | None) -> Array:
        if self.leaf.kind in _PICTURES:
            return decode_pictures(self.leaf, values)
        return decode_memory(self.leaf, values, shapes)

    def _read_sequence(self, column: RaggedArray, shapes: RaggedArray | None) -> Any:
        levels = column.nested_row_splits
        for depth, splits in enumerate(() if shapes is None else shapes.nested_row_splits):
            try:
                _check_lengths(splits, self._value_key, levels[depth], None)
            except ParseError as error:
                raise _in_record(error, levels[:depth]) from None
        try:
            elements = self._decode(column.flat_values, _flat(shapes))
        except ParseError as error:
            raise _in_record(error, levels) from None
        is_open = None in self.leaf.shape
        return _with_values(column, stacked(elements, self.leaf) if is_open else elements)

    def _read_optional(self, column: Any, shapes: Any) -> Any:
        found = where_present(
            lambda rows: self._decode(column.data[rows], None if shapes is None else shapes[rows]),
            column.mask,
        )
        if None in self.leaf.shape:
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
