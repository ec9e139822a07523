"""Turns blocks of packed records into batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError, _malformed
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._batch import Batch, empty_batch
from recordio.example._decoding import PAYLOAD_DECODER, Decoder, Features
from recordio.example._dtypes import Array, type_name
from recordio.example._packed import PackedStrings
from recordio.example._schema import Schema
from recordio.example._specs import (
    EncodedSpec,
    FixedLenFeature,
    FixedLenSequenceFeature,
    KeyedPartition,
    OptionalFeature,
    RaggedFeature,
    SparseFeature,
    Spec,
    VarLenFeature,
)
from recordio.example.codecs._encoded import decode_values
from recordio.example.parse._finish import Ragged, Source
from recordio.example.wire._block import Block
from recordio.mxnet._fields import Fields, strings
from recordio.mxnet._packing import header_fault

_DEFAULT_KEYS = ("data", "label", "id")
# For each field, the kinds of numpy dtype that it converts to. "O" stands for bytes and str.
_KINDS = {
    "data": ("O", "bytes or str, or a RawFeature, TensorFeature or ImageFeature"),
    "label": ("fiub", "a float, integer or bool dtype"),
    "id": ("iub", "an integer dtype"),
    "id2": ("iub", "an integer dtype"),
}


def decoder_for(features: Features, label_shape: Callable[[], tuple[int, ...]]) -> Decoder:
    """`label_shape` reads the first record, so it is called only if no spec says the shape."""
    if features is bytes:
        return PAYLOAD_DECODER
    if not isinstance(features, Mapping):
        keys: Any = _DEFAULT_KEYS if features is None else features
        if isinstance(keys, (str, bytes)) or not isinstance(keys, Iterable):
            raise SchemaError(
                f"features must be a dict of specs, a list of keys, bytes or None, found {keys!r}"
            )
        features = {key: _own_spec(key, label_shape) for key in keys}
    schema = Schema(features)
    if schema.sequence_features:
        raise SchemaError("a .rec file has no sequence features")
    if not schema:
        raise SchemaError("features must not be empty")
    return Decoder(schema, _BatchDecoder(schema).decode)


def _own_spec(key: str, label_shape: Callable[[], tuple[int, ...]]) -> Spec:
    _check_field(key, key)
    if key == "label":
        return FixedLenFeature(label_shape(), np.float32)
    return FixedLenFeature((), bytes if key == "data" else np.uint64)


def _check_field(field: object, key: str) -> None:
    if not isinstance(field, str) or field not in _KINDS:
        raise SchemaError(
            "a .rec file has only 'data', 'label', 'id' and 'id2'; features=bytes gives the whole"
            " records",
            key,
        )


class _BatchDecoder:
    def __init__(self, schema: Schema) -> None:
        self._columns = [_Column(key, spec) for key, spec in schema.items()]

    def decode(
        self, block: Block, sizes: Sequence[int], seeds: Any = None, packed: bool = False
    ) -> list[Batch]:
        if sum(sizes) > len(block) or min(sizes, default=0) < 0:
            raise ValueError(f"cannot cut {len(block)} records into batches of {list(sizes)}")
        fields = Fields(block)
        valid = len(fields.data)
        batches, start = [], 0
        for size in sizes:
            batches.append(self._batch(fields, start, min(start + size, valid), packed))
            start += size
            if start > valid:
                hint = "features=bytes reads records that were not made by pack"
                raise _malformed(f"{header_fault(block[valid])}; {hint}", valid)
        return batches

    def _batch(self, fields: Fields, start: int, stop: int, packed: bool) -> Batch:
        batch, failure = empty_batch(), None
        for column in self._columns:
            while True:
                try:
                    batch[column.key] = column.take(fields, start, stop, packed)
                    break
                except ParseError as error:
                    # Another check may fail on an earlier record, which then is the one to name.
                    stop = start + (error.record or 0)
                    error.record, error.key, failure = stop, column.key, error
                    if stop == start or isinstance(column.spec, EncodedSpec):
                        break
        if failure:
            raise failure
        return batch


class _Column:
    """One field as one spec asks for it. Errors count records within the batch."""

    def __init__(self, key: str, spec: Spec) -> None:
        self.key, self.spec = key, spec
        self._field = getattr(spec, "value_key", None) or key
        _check_field(self._field, key)
        levels = getattr(spec, "partitions", ())
        if isinstance(spec, SparseFeature) or any(isinstance(p, KeyedPartition) for p in levels):
            raise SchemaError("a .rec file has no field that holds indices or partitions", key)
        kinds, expected = _KINDS[self._field]
        is_number = isinstance(spec.dtype, np.dtype) and not isinstance(spec, EncodedSpec)
        if (np.dtype(spec.dtype).kind if is_number else "O") not in kinds:
            raise SchemaError(f"expected {expected}, found {spec!r}", key)
        self._size = math.prod(size or 0 for size in getattr(spec, "shape", ()))
        is_fixed = isinstance(spec, (FixedLenFeature, OptionalFeature))
        if is_fixed and self._field != "label" and self._size != 1:
            raise SchemaError(f"a record has one such value, which does not fit {spec!r}", key)
        if isinstance(spec, FixedLenSequenceFeature) and not self._size:
            raise SchemaError(f"a step must hold at least one value, found {spec!r}", key)

    def take(self, fields: Fields, start: int, stop: int, packed: bool) -> Any:
        spec, count = self.spec, stop - start
        if isinstance(spec, EncodedSpec):
            return decode_values(spec, fields.data.cut(start, stop), self.key)
        if not isinstance(spec, (FixedLenFeature, OptionalFeature)):
            return self._uneven(fields, start, stop, packed)
        if self._field == "label" and fields.width != self._size:
            counts = np.diff(fields.splits[start : stop + 1])
            _require(
                counts == self._size,
                lambda row: (
                    f"expected {self._size} label{'s' * (self._size != 1)}, found {counts[row]};"
                    " use RaggedFeature('float32') if the number varies"
                ),
            )
        dense = self._values(fields, start, stop, packed).reshape(count, *spec.shape)
        if isinstance(spec, OptionalFeature) and not isinstance(dense, PackedStrings):
            return np.ma.MaskedArray(dense, np.zeros(dense.shape, bool))
        return dense

    def _uneven(self, fields: Fields, start: int, stop: int, packed: bool) -> Any:
        spec, values = self.spec, self._values(fields, start, stop, packed)
        splits = np.arange(stop - start + 1)
        if self._field == "label":
            splits = fields.splits[start : stop + 1] - fields.splits[start]
        if isinstance(spec, RaggedFeature):
            parts: Any = [(values, splits, None, None, None)]
            return Ragged(Source(0, False), {}, spec, self.key, False).finish(parts)
        counts = np.diff(splits)
        if isinstance(spec, VarLenFeature):
            rows = np.repeat(np.arange(len(counts)), counts)
            indices = np.stack([rows, np.arange(len(values)) - splits[rows]], axis=1)
            return SparseArray(indices, values, np.array([len(counts), counts.max(initial=0)]))
        assert isinstance(spec, FixedLenSequenceFeature)
        _require(
            counts % self._size == 0,
            lambda row: f"expected a multiple of {self._size} values, found {counts[row]}",
        )
        if isinstance(values, PackedStrings):  # A record has exactly one, so none is padded.
            return values.reshape(len(values), 1, *spec.shape)
        steps = RaggedArray(values.reshape(-1, *spec.shape), splits // self._size)
        return steps.to_dense(spec.default_value)

    def _values(self, fields: Fields, start: int, stop: int, packed: bool) -> Any:
        """The values of these records in a row, in new memory."""
        dtype = self.spec.dtype
        if not isinstance(dtype, np.dtype):
            return strings(fields.data.cut(start, stop), dtype is str, packed)
        if self._field == "label":
            stored = fields.label[fields.splits[start] : fields.splits[stop]]
        else:
            stored = getattr(fields, self._field)[start:stop]
        if dtype == stored.dtype:
            return stored.copy()
        with np.errstate(all="ignore"):
            values, fits = stored.astype(dtype), _fits(stored, dtype)
        if not fits.all():
            at = row = int(fits.argmin())
            if self._field == "label":
                splits = fields.splits[start : stop + 1]
                row = int(splits.searchsorted(splits[0] + at, "right")) - 1
            raise ParseError(f"{stored[at]} does not fit {type_name(dtype)}", record=row)
        return values


def _fits(stored: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f":
        return np.asarray(np.isinf(stored.astype(dtype)) == np.isinf(stored))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if stored.dtype.kind == "u":
        return stored <= np.uint64(most)
    # One more than the greatest integer is a power of two, which a float holds exactly.
    return np.asarray((stored >= float(least)) & (stored < float(most + 1)) & (stored % 1 == 0))


def _require(good: Array, reason: Callable[[int], str]) -> None:
    if not good.all():
        row = int(good.argmin())
        raise ParseError(reason(row), record=row)
