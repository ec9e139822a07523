"""Random values for every spec, with the message that protobuf makes of them, as an oracle."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import recordio as rio
from recordio import RaggedFeature as Ragged
from recordio.example.encode._encode import Encoder

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = [*INTEGERS, "bool", "float16", "float32", "float64"]
DTYPES = [*NUMBERS, bytes, str]
PARTITIONS = [Ragged.RowLengths, Ragged.RowSplits, Ragged.RowStarts, Ragged.RowLimits]

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)


def encoded(columns, features=None, lengths=None):
    batch = Encoder(features).batch(columns, lengths)
    return [record for block in batch.blocks() for record in block]


@functools.cache
def values_of(dtype):
    if dtype is bytes:
        return st.binary(max_size=6) | st.integers(100, 140).map(bytes)
    if dtype is str:
        return st.text(max_size=6)
    if dtype == "bool":
        return st.booleans()
    if dtype.startswith("float"):
        return st.floats(width=min(32, 8 * np.dtype(dtype).itemsize), allow_nan=False)
    low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    edges = [n + d for n in (2 ** (7 * k) for k in range(10)) for d in (-1, 0) if n <= high]
    return st.integers(low, high) | st.sampled_from([low, high, 0, *edges])


def array_of(values, dtype, shape=-1):
    return np.array(values, object if dtype in (bytes, str) else dtype).reshape(shape)


def feature(values, dtype):
    """The Feature that holds a flat list. With no dtype, it has no kind."""
    if dtype is None:
        return rio.Feature()
    if dtype in (bytes, str):
        encoded = [value.encode() if isinstance(value, str) else value for value in values]
        return rio.Feature(bytes_list=rio.BytesList(value=encoded))
    if dtype.startswith("float"):
        return rio.Feature(float_list=rio.FloatList(value=values))
    return rio.Feature(int64_list=rio.Int64List(value=map(int, values)))


def example(features):
    return rio.Example(features=rio.Features(feature=features))


def sequence_example(context, lists):
    lists = {key: rio.FeatureList(feature=steps) for key, steps in lists.items()}
    return rio.SequenceExample(
        context=rio.Features(feature=context), feature_lists=rio.FeatureLists(feature_list=lists)
    )


class Case(NamedTuple):
    """A spec, and a strategy of one record's value with the Features that store it."""

    spec: Any
    rows: st.SearchStrategy


def _dense(key, dtype, shape, steps=None):
    def build(count):
        size = math.prod(shape) * (1 if count is None else count)
        whole = shape if count is None else (count, *shape)
        return st.lists(values_of(dtype), min_size=size, max_size=size).map(
            lambda flat: (array_of(flat, dtype, whole), {key: feature(flat, dtype)})
        )

    return build(None) if steps is None else steps.flatmap(build)


def _flat(key, dtype):
    lists = st.lists(values_of(dtype), max_size=20)
    return lists.map(lambda flat: (flat, {key: feature(flat, dtype)}))


def _described(partition, lengths):
    limits = list(itertools.accumulate(lengths))
    return {
        Ragged.RowLengths: lengths,
        Ragged.RowLimits: limits,
        Ragged.RowSplits: [0, *limits],
        Ragged.RowStarts: [0, *limits][:-1],
        Ragged.ValueRowIds: [row for row, length in enumerate(lengths) for _ in range(length)],
    }[type(partition)]


def _partitioned(spec, dtype):
    nested = values_of(dtype)
    for partition in reversed(spec.partitions):
        least, most = int(isinstance(partition, Ragged.ValueRowIds)), 3
        if isinstance(partition, Ragged.UniformRowLength):
            least = most = partition.length
        nested = st.lists(nested, min_size=least, max_size=most)

    def stored(value):
        features, rows = {}, value
        for partition in spec.partitions:
            if not isinstance(partition, Ragged.UniformRowLength):
                lengths = [len(row) for row in rows]
                features[partition.key] = feature(_described(partition, lengths), "int64")
            rows = [item for row in rows for item in row]
        return value, {**features, spec.value_key: feature(rows, dtype)}

    return st.lists(nested, max_size=3).map(stored)


def _sparse(spec, dtype):
    def stored(entries):
        places = sorted(entries)
        values = [entries[place] for place in places]
        indices = np.array(places, np.int64).reshape(-1, len(spec._sizes))
        features = {
            key: feature(axis.tolist(), "int64")
            for key, axis in zip(spec._index_keys, indices.T, strict=True)
        }
        value = rio.SparseArray(indices, array_of(values, dtype), np.array(spec._sizes))
        return value, {**features, spec.value_key: feature(values, dtype)}

    places = st.tuples(*(st.integers(0, size - 1) for size in spec._sizes))
    return st.dictionaries(places, values_of(dtype), max_size=5).map(stored)


def _encoded(key, rows, encode):
    return rows.map(lambda row: (row[0], {key: feature([encode(row[0])], bytes)}))


@st.composite
def _partitioned_case(draw, key, dtype):
    kinds = draw(st.lists(st.sampled_from([*PARTITIONS, Ragged.ValueRowIds]), max_size=2))
    partitions = [kind(f"{key}/{level}") for level, kind in enumerate(kinds)]
    if not partitions or draw(st.booleans()):
        partitions.append(Ragged.UniformRowLength(2))
    spec = Ragged(dtype, f"{key}/values", partitions)
    return Case(spec, _partitioned(spec, dtype))


@st.composite
def context_cases(draw, key, sequences):
    dtype, shape = draw(st.sampled_from(DTYPES)), draw(shapes)
    missing = st.just((None, {}))
    choice = draw(st.integers(0, 8))
    if choice == 0:
        return Case(rio.FixedLenFeature(shape, dtype), _dense(key, dtype, shape))
    if choice == 1:
        return Case(rio.OptionalFeature(shape, dtype), _dense(key, dtype, shape) | missing)
    if choice == 2:
        return Case(rio.VarLenFeature(dtype), _flat(key, dtype) | missing)
    if choice == 3:
        return Case(Ragged(dtype), _flat(key, dtype) | missing)
    if choice == 4 and not sequences:
        spec = rio.FixedLenSequenceFeature(shape, dtype, allow_missing=True)
        return Case(spec, _dense(key, dtype, shape, st.integers(0, 3)) | missing)
    if choice == 5:
        return draw(_partitioned_case(key, dtype))
    if choice == 6 and not sequences:
        sizes = draw(st.lists(st.integers(1, 300), min_size=1, max_size=2))
        keys = [f"{key}/{axis}" for axis in range(len(sizes))]
        spec = rio.SparseFeature(keys, f"{key}/values", dtype, sizes)
        return Case(spec, _sparse(spec, dtype) | missing)
    if choice == 7 and dtype in NUMBERS:
        rows = _encoded(key, _dense(key, dtype, shape), np.ndarray.tobytes)
        return Case(rio.RawFeature(shape, dtype), rows)
    rows = _encoded(key, _dense(key, dtype, shape), rio.serialize_tensor)
    return Case(rio.TensorFeature(shape, dtype), rows)


@st.composite
def sequence_cases(draw, key):
    dtype, shape = draw(st.sampled_from(DTYPES)), draw(shapes)
    spec, steps = draw(
        st.just(Case(rio.FixedLenSequenceFeature(shape, dtype), _dense(key, dtype, shape)))
        | st.just(Case(rio.VarLenFeature(dtype), _flat(key, dtype)))
        | st.just(Case(Ragged(dtype), _flat(key, dtype)))
        | _partitioned_case(key, dtype)
    )
    keys = list(draw(steps)[1])

    def joined(drawn):
        return [value for value, _ in drawn], {k: [step[k] for _, step in drawn] for k in keys}

    return Case(spec, st.lists(steps, max_size=3).map(joined))


class Data(NamedTuple):
    schema: Any
    records: list  # Dicts of values.
    messages: list

    @property
    def columns(self):
        return {key: [record[key] for record in self.records] for key in self.records[0]}


@st.composite
def data_sets(draw, sequences=False):
    context = {key: draw(context_cases(key, sequences)) for key in "bac"[: draw(st.integers(1, 3))]}
    lists = {key: draw(sequence_cases(key)) for key in ("ts" if sequences else "")}
    records, messages = [], []
    for _ in range(draw(st.integers(1, 4))):
        record, stored = {}, ({}, {})
        for cases, features in zip((context, lists), stored, strict=True):
            for key, case in cases.items():
                record[key], found = draw(case.rows)
                features.update(found)
        records.append(record)
        messages.append(sequence_example(*stored) if sequences else example(stored[0]))
    specs = [{key: case.spec for key, case in cases.items()} for cases in (context, lists)]
    return Data(rio.Schema(*specs), records, messages)


def layouts(array):
    """The same values in other strides, byte orders and alignments."""
    yield array
    yield np.asfortranarray(array)
    yield np.repeat(array, 2, axis=0)[::2]
    yield array[::-1].copy()[::-1]
    if array.dtype.kind in "biuf":
        yield array.astype(array.dtype.newbyteorder(">"))
        yield np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
