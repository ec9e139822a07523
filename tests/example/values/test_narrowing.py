"""Every writer keeps a number or refuses it, by one rule."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pytest

import recordio as rio
from recordio import mindrecord as mr
from recordio.example._arrow_types import features_of
from recordio.example.encode._arrow import columns_of
from recordio.example.values._narrowing import Changed, narrowed
from recordio.mxnet import NDArrayIter, pack, unpack

ORDINARY = [0.1, 1e-60, 2.0**24 - 0.25, 2.0**24, 2.0**24 + 2, 2.0**53, 1e20, 3.4028235e38, math.inf]
ROUNDED = [2.0**24 + 0.5, 2.0**24 + 1, 123456789.0, 1700000001.5, 2.0**53 - 1]
OVERFLOWING = [2.0**128 - 2.0**103, 1e300]


def by_example(value, spec=None):
    return rio.decode_example(rio.encode_example({"x": value}, spec and {"x": spec}))["x"][-1]


def by_batch(column, features=None):
    with rio.TFRecordWriter("a.tfrecord", features=features) as writer:
        writer.write_batch({"x": column})
    return rio.decode_example(list(rio.TFRecordReader("a.tfrecord"))[-1])["x"][-1]


def by_arrow(value):
    batch = pa.record_batch({"x": [None, [0.0, value]]})
    return by_batch(columns_of(batch)["x"], features_of(batch.schema))


def by_steps(value):
    record = rio.encode_sequence_example({}, {"x": [[0.0], [value]]})
    specs = {"x": rio.FixedLenSequenceFeature([], "float32")}
    return rio.parse_single_sequence_example(record, {}, specs)[1]["x"][-1]


def by_label(label):
    return np.ravel(unpack(pack((0, label, 0, 0), b""))[0].label)[-1]


WRITERS = {
    "float": by_example,
    "numpy scalar": lambda x: by_example(np.float64(x)),
    "long double": lambda x: by_example(np.longdouble(x)),
    "mixed list": lambda x: by_example([1, x]),
    "array": lambda x: by_example(np.array([0, x], ">f8")),
    "float64 spec": lambda x: by_example(x, rio.FixedLenFeature((), "float64")),
    "list column": lambda x: by_batch([None, x]),
    "array column": lambda x: by_batch(np.array([math.nan, x])),
    "long column": lambda x: by_batch(np.append(np.zeros(99_999), x).reshape(100, -1)),
    "ragged column": lambda x: by_batch(rio.RaggedArray(np.array([0, x]), np.array([0, 0, 2]))),
    "arrow": by_arrow,
    "steps": by_steps,
    "label": by_label,
    "labels": lambda x: by_label([0, x]),
    "label array": lambda x: by_label(np.array([0, x])),
    "iterator": lambda x: next(NDArrayIter(np.array([x]))).data[0][0],
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_float_is_kept_or_refused(write, sign):
    for value in ORDINARY:
        assert write(sign * value) == np.float32(sign * value)
    assert math.isnan(write(math.nan))
    for value in ROUNDED:
        with pytest.raises(rio.SchemaError, match=r"float32 would round .* to have it rounded"):
            write(sign * value)
    for value in OVERFLOWING:
        with pytest.raises(rio.SchemaError, match="does not fit float32; "):
            write(sign * value)


def test_a_float32_value_or_spec_asks_for_rounding_but_not_for_overflow():
    spec = rio.FixedLenFeature((), "float32")
    for value, single in zip(ROUNDED, np.float32(ROUNDED), strict=True):
        assert by_example(value, spec) == by_batch(np.array([value]), {"x": spec}) == single
        assert by_example(single) == by_label(single) == by_label([single, single]) == single
    with pytest.raises(rio.SchemaError, match="does not fit float32"):
        by_example(1e300, spec)


def test_the_row_is_named():
    with pytest.raises(rio.SchemaError, match=r"'x': row 2: float32 would round 123456789\.0"):
        by_batch(np.array([[1, 2], [math.nan, 3], [4, 123456789]]))


@pytest.mark.skipif(np.longdouble().itemsize == 8, reason="a long double is a double here")
def test_a_long_double_beyond_float64_is_no_infinity():
    with pytest.raises(rio.SchemaError, match="does not fit float32"):
        by_example(np.longdouble("1e400"))


@pytest.mark.parametrize("value", [2**24 + 1, -(2**24) - 1, 2**53 + 1, 2**63 - 1])
def test_an_integer_is_never_rounded(value):
    writer = mr.FileWriter("a.mindrecord")
    writer.add_schema({"x": {"type": "float32", "shape": [-1]}})
    for write in (
        lambda: by_label(value),
        lambda: by_label(np.int64(value)),
        lambda: by_label([0.5, value]),
        lambda: by_label(np.array([value])),
        lambda: writer.write_batch({"x": np.array([value])}),
        lambda: writer.write_batch({"x": [[0.5, value]]}),
        lambda: writer.write_raw_data([{"x": [0.5, value]}]),
    ):
        with pytest.raises(rio.SchemaError, match=f"cannot hold the integer {value}|would round"):
            write()


@pytest.mark.parametrize("label", [10**400, [10**400], [1, None], np.ma.array([1], mask=True)])
def test_a_label_that_is_no_float_is_refused(label):
    with pytest.raises((rio.SchemaError, TypeError)):
        by_label(label)


def test_a_null_does_not_become_nan_in_a_mindrecord():
    writer = mr.FileWriter("a.mindrecord")
    writer.add_schema({"x": {"type": "float64"}})
    with pytest.raises(rio.SchemaError, match="row 1"):
        writer.write_batch({"x": pa.array([1, None])})


def test_integers_agree_with_exact_arithmetic():
    integers = ["i1", "u1", "i2", "i4", "u4", "i8", ">i8", "u8"]
    edges = [s * 2**bits + d for bits in range(65) for s in (1, -1) for d in (-1, 0, 1)]
    for source, target in itertools.product(integers, [*integers, "f2", "f4", ">f4", "f8"]):
        for value in (
            each for each in edges if np.iinfo(source).min <= each <= np.iinfo(source).max
        ):
            with np.errstate(over="ignore"):
                is_kept = np.array(value, source).astype(target).item() == value
            try:
                found = narrowed(np.array([0, value], source), target, rounds=True).tolist()
            except Changed as change:
                found = change.index
            assert found == ([0, value] if is_kept else 1), (source, target, value)
