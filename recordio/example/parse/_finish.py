"""Makes results from what the columns gave. Errors count records within the batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recordio.errors import ParseError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.example._nulls import with_nulls
from recordio.example._packed import PackedStrings
from recordio.example._specs import FixedLenFeature, KeyedPartition, RaggedFeature, SparseFeature
from recordio.example.codecs._raw import normalised
from recordio.example.parse._column_plan import Parts
from recordio.example.parse._partitions import PartitionError, divide, ragged_of

_SHOWN_VALUES = 8
_Parts = TypeVar("_Parts")
_Result = TypeVar("_Result")


def each_batch(
    finish: Callable[[_Parts, int, int], _Result], gathered: Iterable[_Parts], sizes: Sequence[int]
) -> list[_Result]:
    """Finish each batch, given its first row and its size. Errors count rows from the first."""
    batches, first = [], 0
    for parts, size in zip(gathered, sizes, strict=True):
        try:
            batches.append(finish(parts, first, size))
        except ParseError as error:
            error.record = first + (error.record or 0)
            raise
        first += size
    return batches


def row_holding(splits: Array, index: int) -> int:
    return int(splits.searchsorted(index, "right")) - 1


def refuse_counts(wrong: Array, counts: Array, expected: str, key: str, remedy: str = "") -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise ParseError(f"expected {expected}, found {counts[row]}{remedy}", record=row, key=key)


def check_multiples(counts: Array, unit: int, key: str) -> None:
    uneven = (counts % unit if unit else counts) != 0
    refuse_counts(uneven, counts, f"a multiple of {unit} values", key)


class Source(NamedTuple):
    """The column that a result takes its values from."""

    column: int
    shared: bool  # Another result has the same values, so this one needs a copy.

    def values(self, parts: Parts) -> Array:
        values: Array = parts[self.column][0]
        return values.copy() if self.shared else values


def scalar(column: int, parts: Parts) -> Any:
    return parts[column][()]


def masked(column: int, parts: Parts) -> Any:
    values, mask = parts[column]
    if type(values) is PackedStrings:
        return with_nulls(values, mask.any(axis=tuple(range(1, mask.ndim))))
    unfinished, attributes = _masked_parts()
    result = values.view(unfinished)
    result.__dict__ = {**attributes, "_mask": mask, "_optinfo": {}, "_basedict": {}}
    result.__class__ = np.ma.MaskedArray
    return result


@functools.cache
def _masked_parts() -> tuple[type, dict[str, Any]]:
    """A masked array that does not set its attributes, and those that a new one has.

    Setting them takes numpy longer than it takes to parse a column, and holds the GIL.
    """
    hook = {"__array_finalize__": np.ndarray.__array_finalize__}
    return type("Unfinished", (np.ma.MaskedArray,), hook), vars(np.zeros(1).view(np.ma.MaskedArray))


def raw(column: int, parts: Parts) -> Array:
    return normalised(parts[column])


def raw_steps(column: int, parts: Parts) -> Array:
    return normalised(parts[column][0])


def counted(column: int, spec: FixedLenFeature, key: str, single: bool, parts: Parts) -> Array:
    """Settle the size of -1, which must come out the same in every row."""
    rows, unit = _with_defaults(parts[column], spec._default), -math.prod(spec.shape)
    counts = rows.row_lengths()
    count = int(counts[0]) if len(counts) else 0
    check_multiples(counts[:1], unit, key)
    expected = f"{count} values for shape {spec.shape}, as in the first record of the batch"
    refuse_counts(
        counts != count, counts, expected, key, "; use RaggedFeature if the length varies"
    )
    shape = [count // unit if size < 0 else size for size in spec.shape]
    values: Array = rows.values.reshape(shape if single else [len(counts), *shape])
    return values


def counted_apart(column: int, spec: FixedLenFeature, key: str, parts: Parts) -> Any:
    """The same for a table, which has no batches: each row settles the size for itself."""
    rows = _with_defaults(parts[column], spec._default)
    absent = parts[column][5] if spec._default is None else None
    if spec.shape[0] < 0:
        return with_nulls(_in_steps(rows, spec.shape[1:], key), absent)
    arrays = shaped_rows(rows, spec._row_shape, key)
    return arrays if absent is None else with_nulls(arrays[~absent], absent)


def _with_defaults(part: Any, default: Array | None) -> RaggedArray:
    values, splits, absent = part[0], part[1], part[5]
    if default is not None and absent is not None and absent.any():
        places = splits[:-1][absent]
        values = np.insert(
            values, places.repeat(default.size), np.tile(default.ravel(), len(places))
        )
        splits = splits + np.concatenate([[0], absent.cumsum()]) * default.size
    return RaggedArray._unchecked(values, splits)


def shaped_rows(rows: RaggedArray, shape: Sequence[int | None], key: str) -> Array:
    """Give each row an array of its own, in a shape of which one size varies."""
    sizes = [-1 if size is None else size for size in shape]
    check_multiples(rows.row_lengths(), -math.prod(sizes), key)
    return np.fromiter((row.reshape(sizes).copy() for row in rows), object, len(rows))


def shaped(column: int, shape: Sequence[int | None], key: str, parts: Parts) -> Array:
    return shaped_rows(RaggedArray._unchecked(*parts[column][:2]), shape, key)


def marked(column: int, finish: Callable[[Parts], Any], parts: Parts) -> Any:
    values, absent = finish(parts), parts[column][5]
    # A partition can describe rows that have no values.
    if absent is not None and isinstance(values, RaggedArray):
        absent = absent & (values.row_lengths() == 0)
    return with_nulls(values, absent)


def steps(
    finish: Callable[[Parts], RaggedArray], shape: tuple[int, ...], key: str, parts: Parts
) -> RaggedArray:
    """Give each step its shape, in a feature list or in an Example's one list."""
    return _in_steps(finish(parts), shape, key)


def _in_steps(rows: RaggedArray, shape: tuple[int, ...], key: str) -> RaggedArray:
    size, splits = math.prod(shape), rows.row_splits
    if isinstance(rows.values, RaggedArray):
        counts = rows.values.row_lengths()
        if (wrong := counts != size).any():
            row = row_holding(splits, step := int(wrong.argmax()))
            reason = f"step {step - splits[row]}: expected {size} values, found {counts[step]}"
            raise ParseError(reason, record=row, key=key)
    else:
        check_multiples(rows.row_lengths(), size, key)
        splits = splits // max(size, 1)
    return RaggedArray._unchecked(rows.flat_values.reshape(splits[-1], *shape), splits)


def var_len(source: Source, parts: Parts) -> SparseArray:
    indices, dense_shape = parts[source.column][3:5]
    return SparseArray(indices, source.values(parts), dense_shape)


def sparse(
    source: Source, axes: Sequence[int], spec: SparseFeature, key: str, single: bool, parts: Parts
) -> SparseArray:
    counts = np.diff(parts[source.column][1])
    rows = np.repeat(np.arange(len(counts)), counts)
    coordinates = [rows]
    for column, index_key, size in zip(axes, spec._index_keys, spec._sizes, strict=True):
        index, splits = parts[column][:2]
        if (uneven := np.diff(splits) != counts).any():
            row = int(uneven.argmax())
            raise ParseError(
                f"expected {counts[row]} indices in {index_key!r}, one for each value in"
                f" {spec.value_key!r}, found {splits[row + 1] - splits[row]}",
                record=row,
                key=key,
            )
        if (outside := index.view(np.uint64) >= np.uint64(size)).any():
            at = outside.argmax()
            raise ParseError(
                f"expected indices from 0 to {size - 1} in {index_key!r}, found {index[at]}",
                record=int(rows[at]),
                key=key,
            )
        coordinates.append(index)
    shape = (len(counts), *spec._sizes)
    order = None if spec.already_sorted else _sorting_order(coordinates, shape)
    if order is None:
        values = source.values(parts)
    else:
        values = parts[source.column][0][order]
        coordinates[1:] = [axis[order] for axis in coordinates[1:]]
    indices = np.stack(coordinates[single:], axis=1)
    return SparseArray(indices, values, np.array(shape[single:], np.int64))


def _sorting_order(coordinates: list[Array], shape: tuple[int, ...]) -> Array | None:
    """The stable order of the entries, or None if they are in it."""
    if math.prod(shape) >= 2**63:
        return np.lexsort(coordinates[::-1])
    flat = coordinates[0]
    for axis, size in zip(coordinates[1:], shape[1:], strict=True):
        flat = flat * size + axis
    return np.argsort(flat, kind="stable") if (flat[1:] < flat[:-1]).any() else None


class Ragged:
    """Builds a RaggedFeature's levels from the innermost outwards.

    Partitions apply within a group: a record, or a step of a feature list.
    """

    def __init__(
        self, source: Source, levels: dict[str, int], spec: RaggedFeature, key: str, single: bool
    ) -> None:
        self._source = source
        self._levels = levels
        self._spec = spec
        self._key = key
        self._single = single
        self._needs_splits = single and spec.validate
        self._rows = functools.partial(ragged_of, spec.row_splits_dtype == np.int32, key)

    def finish(self, parts: Parts) -> Any:
        records, steps = parts[self._source.column][1:3]
        values: Any = self._source.values(parts)
        groups = records if steps is None else steps
        for level in self._spec.partitions[::-1]:
            try:
                if isinstance(level, KeyedPartition):
                    values, groups = self._divide(values, groups, level, parts)
                elif level._length:
                    values, groups = self._divide_evenly(values, groups, level._length)
            except PartitionError as error:
                group, reason = error.args
                if steps is not None:
                    record = row_holding(records, group)
                    group, reason = record, f"step {group - records[record]}: {reason}"
                raise ParseError(reason, record=group, key=self._key) from None
        if steps is not None:
            values, groups = self._rows(values, groups), records
        return values if self._single else self._rows(values, groups)

    def _divide_evenly(self, values: Any, groups: Array, length: int) -> tuple[Any, Array]:
        if (uneven := groups % length != 0).any():
            group = int(uneven.argmax()) - 1
            found = groups[group + 1] - groups[group]
            raise PartitionError(group, f"expected rows of {length} items, found {found} items")
        if isinstance(values, RaggedArray):
            values = self._rows(values, np.arange(0, len(values) + 1, length))
        else:
            values = values.reshape(len(values) // length, length, *values.shape[1:])
        return values, groups // length

    def _divide(
        self, values: Any, groups: Array, level: KeyedPartition, parts: Parts
    ) -> tuple[RaggedArray, Array]:
        partition, bounds, steps = parts[self._levels[level.key]][:3]
        if steps is not None:
            self._check_steps(parts[self._source.column][1], bounds, level.key)
            bounds = steps
        elif self._needs_splits and isinstance(level, RaggedFeature.RowSplits) and not bounds[-1]:
            raise PartitionError(0, f"expected splits in {level.key!r}, found none")
        try:
            splits, groups = divide(type(level).__name__, groups, partition, bounds)
        except PartitionError as error:
            group, expected = error.args
            found = partition[bounds[group] : bounds[group + 1]]
            shown = ", ".join(map(str, found[:_SHOWN_VALUES].tolist()))
            more = f", and {len(found) - _SHOWN_VALUES} more" if len(found) > _SHOWN_VALUES else ""
            reason = f"expected {level.key!r} to hold {expected}, found [{shown}{more}]"
            raise PartitionError(group, reason) from None
        return self._rows(values, splits), groups

    def _check_steps(self, expected: Array, found: Array, key: str) -> None:
        if (uneven := expected != found).any():
            row = int(uneven.argmax()) - 1
            raise ParseError(
                f"expected {expected[row + 1] - expected[row]} steps in {key!r}, as in the values,"
                f" found {found[row + 1] - found[row]}",
                record=row,
                key=self._key,
            )
