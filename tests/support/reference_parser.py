"""The parse rules in plain Python, on top of protobuf's own decoder, as an oracle."""

import itertools
import math

import numpy as np
from google.protobuf import descriptor_pb2

import recordio
from recordio import RaggedFeature
from tests.support.protos import message_classes, parsed
from tests.support.wire import BYTES, FLOAT, INT64, NO_KIND

_KINDS = {"bytes_list": BYTES, "float_list": FLOAT, "int64_list": INT64}
# Maps are written out as entries, because upb drops a map entry that has an unknown field. Floats
# are fixed32, which keeps their bits. A star marks a repeated field.
_MESSAGES = {
    "BytesList": ["*bytes value"],
    "FloatList": ["*fixed32 value"],
    "Int64List": ["*int64 value"],
    "Feature": ["BytesList bytes_list", "FloatList float_list", "Int64List int64_list"],
    "FeatureList": ["*Feature step"],
    "Entry": ["string key", "Feature value"],
    "ListEntry": ["string key", "FeatureList value"],
    "Features": ["*Entry entry"],
    "FeatureLists": ["*ListEntry entry"],
    "Example": ["Features features"],
    "SequenceExample": ["Features features", "FeatureLists lists"],
    # The same with the entries' values left as bytes.
    "ShallowEntry": ["string key", "*bytes value"],
    "ShallowMap": ["*ShallowEntry entry"],
    "ShallowExample": ["ShallowMap features"],
    "ShallowSequenceExample": ["ShallowMap features", "ShallowMap lists"],
}


def _message_classes():
    file = descriptor_pb2.FileDescriptorProto(name="oracle.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, text in enumerate(fields, 1):
            kind, field_name = text.lstrip("*").split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if text[0] == "*" else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            if name == "Feature":
                field.oneof_index = 0
        if name == "Feature":
            message.oneof_decl.add(name="kind")
    return message_classes(file)


_CLASSES = _message_classes()


class MisfitError(Exception):
    """A valid record does not fit its schema."""


def _require(condition):
    if not condition:
        raise MisfitError


def _feature(message):
    name = message.WhichOneof("kind")
    return (_KINDS[name], list(getattr(message, name).value)) if name else (NO_KIND, [])


def decode(payload, sequential=False):
    """A payload's features and feature lists. Raises protobuf's DecodeError."""
    message = parsed(_CLASSES["SequenceExample" if sequential else "Example"], payload)
    features = {entry.key: _feature(entry.value) for entry in message.features.entry}
    entries = message.lists.entry if sequential else ()
    return features, {entry.key: list(map(_feature, entry.value.step)) for entry in entries}


def _keys_read(specs):
    for name, spec in specs.items():
        yield getattr(spec, "value_key", None) or name
        yield from getattr(spec, "_index_keys", ())
        yield from (p.key for p in getattr(spec, "partitions", ()) if hasattr(p, "key"))


def without_unread_values(schema, payload):
    """Empty the entries that `schema` does not read, damaged or not. Raises DecodeError."""
    name = "ShallowSequenceExample" if schema.sequence_features else "ShallowExample"
    message = parsed(_CLASSES[name], payload)
    for scope, entries in message.ListFields():
        keys = set(_keys_read(schema.features if scope.number == 1 else schema.sequence_features))
        for entry in entries.entry:
            if entry.key not in keys:
                entry.ClearField("value")
    return message.SerializeToString()


def kind_of(dtype):
    if not isinstance(dtype, np.dtype):
        return BYTES
    return FLOAT if dtype.kind == "f" else INT64


def _items(array):
    """Nested lists, with floats as text so that NaN equals itself and -0.0 does not equal 0.0."""
    array = np.asarray(array)
    return (array.astype(str) if array.dtype.kind == "f" else array).tolist()


def _values(feature, dtype):
    kind, values = feature
    _require(kind in (NO_KIND, kind_of(dtype)))
    if dtype is bytes:
        return values
    if dtype is str:
        _require(all(value.decode(errors="ignore").encode() == value for value in values))
        return [value.decode() for value in values]
    if dtype.kind == "f":
        stored = np.array(values, np.uint32).view(np.float32)
        with np.errstate(all="ignore"):
            converted = stored.astype(dtype)
        _require((np.isinf(converted) == np.isinf(stored)).all())
        return _items(converted)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    _require(all(least <= value <= most for value in values))
    return values


def _limits(level, partition, count):
    if isinstance(level, RaggedFeature.RowLengths):
        return list(itertools.accumulate(partition))
    if isinstance(level, RaggedFeature.ValueRowIds):
        _require(len(partition) == count and partition == sorted(partition))
        _require(all(0 <= row < 2**24 for row in partition))
        rows = np.arange(max(partition, default=-1) + 1)
        return np.searchsorted(partition, rows, side="right").tolist()
    if isinstance(level, RaggedFeature.RowLimits) or not partition:
        return partition
    _require(partition[0] == 0)
    return partition[1:] + [count] * isinstance(level, RaggedFeature.RowStarts)


def _ragged(name, spec, feature_at):
    items = _values(feature_at(spec.value_key or name), spec.dtype)
    for level in reversed(spec.partitions):
        if isinstance(level, RaggedFeature.UniformRowLength):
            splits = list(range(0, len(items) + 1, level.length))
        else:
            partition = _values(feature_at(level.key), np.dtype(np.int64))
            splits = [0, *_limits(level, partition, len(items))]
        _require(splits == sorted(splits) and splits[-1] == len(items))
        items = [items[start:stop] for start, stop in itertools.pairwise(splits)]
    return items


def _sparse(spec, feature_at):
    values = _values(feature_at(spec.value_key), spec.dtype)
    axes = [_values(feature_at(key), np.dtype(np.int64)) for key in spec._index_keys]
    for axis, size in zip(axes, spec._sizes, strict=True):
        _require(len(axis) == len(values) and all(0 <= index < size for index in axis))
    entries = list(zip(zip(*axes, strict=True), values, strict=True))
    return entries if spec.already_sorted else sorted(entries, key=lambda entry: entry[0])


def _feature_row(name, spec, features, sequential):
    def feature_at(key):
        return features.get(key, (NO_KIND, []))

    if isinstance(spec, RaggedFeature):
        return _ragged(name, spec, feature_at)
    if isinstance(spec, recordio.SparseFeature):
        return _sparse(spec, feature_at)
    values = _values(feature_at(name), spec.dtype)
    if isinstance(spec, recordio.VarLenFeature):
        return [((i,), value) for i, value in enumerate(values)]
    count = math.prod(spec.shape)
    if isinstance(spec, recordio.FixedLenSequenceFeature):
        _require(len(values) % count == 0)
        return values
    if isinstance(spec, recordio.OptionalFeature):
        if not values:
            return [None] * count
    elif name not in features or (features[name][0] == NO_KIND and not sequential):
        _require(spec.default_value is not None)
        return _items(spec._default.reshape(-1))
    _require(len(values) == count)
    return values


def _list_row(name, spec, lists):
    if isinstance(spec, RaggedFeature):
        keys = [spec.value_key or name, *(p.key for p in spec.partitions if hasattr(p, "key"))]
        columns = [lists.get(key, []) for key in keys]
        _require(len(set(map(len, columns))) == 1)
        steps = [dict(zip(keys, step, strict=True)) for step in zip(*columns, strict=True)]
        return [_ragged(name, spec, step.get) for step in steps]
    steps = [_values(step, spec.dtype) for step in lists.get(name, [])]
    if isinstance(spec, recordio.VarLenFeature):
        return [((t, i), value) for t, step in enumerate(steps) for i, value in enumerate(step)]
    _require(name in lists or spec.allow_missing)
    _require(all(len(step) == math.prod(spec.shape) for step in steps))
    return [value for step in steps for value in step]


def expected_row(schema, payload):
    """One record's values by key. Raises DecodeError or MisfitError."""
    sequential = bool(schema.sequence_features)
    features, lists = decode(without_unread_values(schema, payload), sequential)
    row = {k: _feature_row(k, spec, features, sequential) for k, spec in schema.features.items()}
    return row | {k: _list_row(k, spec, lists) for k, spec in schema.sequence_features.items()}


def expected_columns(schema, rows):
    """The rows of `expected_row` as `columns_of` gives them."""
    columns = {key: [row[key] for row in rows] for key in schema}
    for key, spec in schema.items():
        if isinstance(spec, recordio.FixedLenSequenceFeature):
            zero = np.zeros((), spec.dtype) if kind_of(spec.dtype) != BYTES else None
            given = zero if spec._default is None else spec._default
            padding = spec.dtype() if given is None else _items(given)
            longest = max(map(len, columns[key]), default=0)
            columns[key] = [row + [padding] * (longest - len(row)) for row in columns[key]]
    return columns


def _nested(result):
    if not isinstance(result, recordio.RaggedArray):
        return _items(result)
    items = _nested(result.values)
    return [items[start:stop] for start, stop in itertools.pairwise(result.row_splits)]


def _column(result):
    if isinstance(result, recordio.RaggedArray):
        return _nested(result)
    if isinstance(result, recordio.SparseArray):
        rows = [[] for _ in range(result.dense_shape[0])]
        assert (result.indices < result.dense_shape).all()
        for (row, *index), value in zip(
            result.indices.tolist(), _items(result.values), strict=True
        ):
            rows[row].append((tuple(index), value))
        return rows
    flat = result.reshape(len(result), math.prod(result.shape[1:]))
    values = np.array(_items(np.ma.getdata(flat)), object).reshape(flat.shape)
    return np.where(np.ma.getmaskarray(flat), None, values).tolist()


def columns_of(batch):
    """A batch as a list of plain rows for each key."""
    return {key: _column(result) for key, result in batch.items()}
