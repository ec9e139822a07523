"""How each spec turns the rows of its column into the lists that are stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import INT64, Array
from recordio.example._following import followed
from recordio.example._schema import Schema
from recordio.example._spec_bases import Codec, EncodedSpec, Spec
from recordio.example._specs import KeyedPartition, RaggedFeature, SparseFeature
from recordio.example.encode._columns import Nest, cut, row_holding, rows_within, unpadded
from recordio.example.encode._rows import Lists
from recordio.example.encode._rule import Rule
from recordio.example.encode._sparse import SparseColumn, check_within, checked_parts, splits_of
from recordio.example.values._cast import canonical, cast
from recordio.example.values._inputs import (
    NUMBER_KINDS,
    as_array,
    is_masked_array,
    is_missing,
    is_tensor,
    objects,
)
from recordio.example.values._narrowing import Refused

Piece = tuple[list[Lists], int]
"""The lists of some rows, one for each of a field's rules, and the memory that they hold."""


class Field:
    """One key of a user's dict, stored as one list in each record, or as one for each step.

    Attributes:
        rules: One for each key that is stored. The first is that of the values.
        always: Whether a missing row is stored as an empty one.
        nested: Whether a row is more than one flat list.
    """

    nested = False

    def __init__(self, rule: Rule, sequence: bool) -> None:
        self.rules = [rule]
        self.sequence = sequence
        self.always = False

    def piece(self, column: Any, start: int, budget: int, lengths: Array | None) -> Piece:
        if type(column) is np.ndarray and 8 * column.size <= budget and not self.sequence:
            rule = self.rules[0]  # A shortcut for the many small columns of a small batch.
            if not start and column.dtype.kind in NUMBER_KINDS and rule.prepare is None:
                rule.check_shape(column.shape[1:])
                return [Lists(rule, len(column), column)], 0
        nest = cut(column, start, self.rules[0], 1 + self.sequence, budget, lengths)
        return [
            self._lists(0, nest, nest.values, nest.levels[-1] if nest.levels else None)
        ], nest.made

    def trial(self) -> Field:
        """A field that refuses the same rows, perhaps with less work. Its pieces are not kept."""
        return self

    def _lists(self, rule: int, nest: Nest, values: Any, splits: Array | None) -> Lists:
        steps = nest.levels[0] if self.sequence else None
        absent = None if self.always else nest.absent
        return Lists(self.rules[rule], nest.rows, values, splits, steps, absent)


class _Partitioned(Field):
    nested = True

    def __init__(self, key: str, spec: RaggedFeature, sequence: bool) -> None:
        super().__init__(Rule(spec.value_key or key, spec.dtype, flat=True), sequence)
        self._partitions = spec.partitions
        self.rules += [
            Rule(level.key, INT64) for level in spec.partitions if isinstance(level, KeyedPartition)
        ]

    def piece(self, column: Any, start: int, budget: int, lengths: Array | None) -> Piece:
        outer = 1 + self.sequence
        nest = cut(column, start, self.rules[0], outer + len(self._partitions), budget, lengths)
        # Where each record or step starts, among the rows of the level at hand.
        units = nest.levels[outer - 1]
        stored: list[Lists] = []
        for level, partition in enumerate(self._partitions, outer):
            splits = nest.levels[level]
            try:
                described = _describe(partition, units, splits)
            except Refused as refusal:
                refusal.index = row_holding(nest.levels[:level], refusal.index)
                raise
            if described:
                stored.append(self._lists(len(stored) + 1, nest, *described))
            units = splits[units]
        return [self._lists(0, nest, nest.values, units), *stored], nest.made


def _describe(partition: Any, units: Array, splits: Array) -> tuple[Array, Array] | None:
    """The lists that store a partition. Each counts from the start of its own record or step."""
    lengths, counts = np.diff(splits), np.diff(units)
    if isinstance(partition, RaggedFeature.UniformRowLength):
        if (wrong := lengths != partition.length).any():
            row = int(wrong.argmax())
            raise Refused(f"expected rows of {partition.length}, found one of {lengths[row]}", row)
        return None
    if isinstance(partition, RaggedFeature.RowLengths):
        return lengths, units
    if isinstance(partition, RaggedFeature.ValueRowIds):
        lasts = units[1:][counts > 0] - 1
        if (lost := lengths[lasts] == 0).any():
            reason = "ValueRowIds cannot store an empty row at the end; use RowLengths"
            raise Refused(reason, int(lasts[lost.argmax()]))
        ids = np.arange(len(lengths)) - np.repeat(units[:-1], counts)
        return np.repeat(ids, lengths), splits[units]
    limits = splits[1:] - np.repeat(splits[units[:-1]], counts)
    if isinstance(partition, RaggedFeature.RowLimits):
        return limits, units
    if isinstance(partition, RaggedFeature.RowStarts):
        return limits - lengths, units
    return np.insert(limits, units[:-1], 0), units + np.arange(len(units))


class _Sparse(Field):
    nested = True

    def __init__(self, key: str, spec: SparseFeature, sequence: bool) -> None:
        super().__init__(Rule(spec.value_key, spec.dtype, flat=True), sequence)
        self.rules += [Rule(name, INT64) for name in spec._index_keys]
        self._spec = spec

    def piece(self, column: Any, start: int, budget: int, lengths: Array | None) -> Piece:
        sizes, absent = self._spec._sizes, None
        if isinstance(column, SparseColumn):
            self._check_rank(len(column.shape) - 1)
            count = rows_within(column, start, budget) - start
            rows, indices, values = column.cut(start, start + count)
        else:
            rows, indices, values, absent = self._joined(column, start, budget)
            count = len(absent)
        check_within(indices, sizes, rows)
        if self._spec.already_sorted:  # Readers will trust this.
            order = np.lexsort((*indices.T[::-1], rows))
            indices, values = indices[order], values[order]
        splits = splits_of(np.bincount(rows, minlength=count))
        nest = cut(RaggedArray._unchecked(values, splits), 0, self.rules[0], 1, 2**62)
        nest = nest._replace(absent=absent)
        stored = [self._lists(0, nest, nest.values, splits)]
        stored += [self._lists(1 + i, nest, axis, splits) for i, axis in enumerate(indices.T)]
        return stored, nest.made + 2 * indices.nbytes

    def _check_rank(self, rank: int) -> None:
        if rank != len(self._spec._sizes):
            raise Refused(f"expected indices into {len(self._spec._sizes)} axes, found {rank}")

    def _joined(self, column: Any, start: int, budget: int) -> tuple[Array, Array, Array, Array]:
        """Put together rows that are each a SparseArray or missing."""
        indices = [np.zeros((0, len(self._spec._sizes)), np.int64)]
        values: list[Any] = []
        counts: list[int] = []
        while start + len(counts) < len(column) and budget > 0:
            row = column[start + len(counts)]
            try:
                if is_missing(row):
                    count = -1
                elif isinstance(row, SparseArray):
                    where, entries, shape = checked_parts(row)
                    self._check_rank(len(shape))
                    check_within(where, self._spec._sizes)
                    indices.append(where.astype(np.int64))
                    values.extend(entries)
                    count = len(entries)
                else:
                    raise Refused(f"expected a SparseArray, found {type(row).__name__}")
            except Refused as refusal:
                refusal.index = len(counts)
                raise
            counts.append(count)
            budget -= 128 * (count + 2)
        rows = np.repeat(np.arange(len(counts)), np.maximum(counts, 0))
        return rows, np.concatenate(indices), objects(values), np.less(counts, 0)


class _Encoded(Field):
    """One bytes value for each array."""

    def __init__(self, key: str, spec: EncodedSpec, sequence: bool) -> None:
        self._codec = spec._codec
        super().__init__(
            _encoded_rule(spec.value_key or key, self._codec.encode, sequence), sequence
        )

    def piece(self, column: Any, start: int, budget: int, lengths: Array | None) -> Piece:
        is_array = isinstance(column, np.ndarray) or is_tensor(column)
        if self._codec.layout != "opaque" and is_array:
            rows = as_array(column[start : rows_within(column, start, budget)])
            count, splits, steps = len(rows), None, None
            if self.sequence:
                if rows.ndim < 2 or rows.dtype == object or is_masked_array(rows):
                    return super().piece(column, start, budget, lengths)
                given = (
                    np.full(count, rows.shape[1]) if lengths is None else lengths[start:][:count]
                )
                ragged = unpadded(rows, given)
                rows, steps = ragged.values, ragged.row_splits
                splits = np.arange(len(rows) + 1)
            if (strings := _encoded_rows(rows, self._codec)) is not None:
                return [Lists(self.rules[0], count, strings, splits, steps)], strings.nbytes
        return super().piece(column, start, budget, lengths)

    def trial(self) -> Field:
        if (check := self._codec.trial()) is None:
            return self
        return Field(_encoded_rule(self.rules[0].key, check, self.sequence), self.sequence)


def _encoded_rule(key: str, encode: Callable[[Any], bytes], sequence: bool) -> Rule:
    def one(value: Any) -> bytes:
        return encode(as_array(value) if is_tensor(value) else value)

    def prepare(value: Any) -> bytes | list[bytes] | None:
        if is_missing(value):
            return None
        return _each_step(one, value) if sequence else one(value)

    return Rule(key, bytes, shape=(), required=True, prepare=prepare)


def _each_step(encode: Callable[[Any], bytes], steps: Any) -> list[bytes]:
    if is_tensor(steps) or hasattr(type(steps), "__array__"):
        steps = as_array(steps)
    is_list = isinstance(steps, (Sequence, RaggedArray)) and not isinstance(
        steps, (str, bytes, bytearray, memoryview)
    )
    if not (is_list or (isinstance(steps, np.ndarray) and steps.ndim)):
        raise SchemaError(f"expected a list of steps, found a single {type(steps).__name__}")
    encoded: list[bytes] = []
    try:
        for step in steps:
            if is_missing(step):
                raise SchemaError("the value is missing")
            encoded.append(encode(step))
    except SchemaError as error:
        raise SchemaError(f"step {len(encoded)}: {error.reason}") from None
    return encoded


def _encoded_rows(rows: Array, codec: Codec) -> Array | None:
    """Encode all rows at once, as a 2-d uint8 array, or give None to have it done one by one."""
    dtype = codec.output.dtype
    is_numeric = isinstance(dtype, np.dtype) and rows.dtype.kind in "biufc"
    if not is_numeric or type(rows) is not np.ndarray or not rows.size:
        return None
    try:
        first = codec.encode(rows[0])
        stored = np.ascontiguousarray(canonical(cast(rows, dtype)))
    except SchemaError:  # The slow way finds the row.
        return None
    memory = stored.reshape(len(rows), -1).view(np.uint8)
    if not (head := len(first) - memory.shape[1]):
        return memory
    strings = np.empty((len(rows), len(first)), np.uint8)
    strings[:, :head] = np.frombuffer(first, np.uint8, head)
    strings[:, head:] = memory
    return strings


def _listed(key: str, spec: Spec, sequence: bool) -> Field:
    rule = Rule(
        spec._value_key or key,
        spec.dtype,
        shape=spec._unit,
        repeated=spec._form == "padded" and not sequence,
        optional=spec._form == "masked",
        required=spec._needs_key,
    )
    return Field(rule, sequence)


def _ragged(key: str, spec: RaggedFeature, sequence: bool) -> Field:
    return (_Partitioned if spec.partitions else _listed)(key, spec, sequence)


_FIELDS: dict[str, Callable[..., Field]] = {
    "encoded": _Encoded,
    "indexed": _Sparse,
    "ragged": _ragged,
}


def field_of(schema: Schema, key: str, spec: Spec, sequence: bool) -> Field:
    if spec._lookup:
        raise SchemaError(
            f"{type(spec._lookup).__name__} turns stored values into ids, which cannot be turned"
            " back; write the values by a spec of their own dtype, such as bytes",
            key,
        )
    if isinstance(spec, EncodedSpec):
        spec, _ = followed(schema, key, spec, sequence)
    return _FIELDS.get(spec._form, _listed)(key, spec, sequence)
