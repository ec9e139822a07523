"""Writing whole arrays never changes a value silently."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recordio as rio
from recordio.example.encode._encode import Encoder

SPECS = pytest.mark.parametrize("spec", [rio.RawFeature, rio.TensorFeature])


def round_trip(value, spec):
    features = {"x": spec}
    return rio.parse_single_example(rio.encode_example({"x": value}, features), features)["x"]


@SPECS
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([1, 2**24 + 1], "float32"),
        ([0.5, 2**24 + 1], "complex64"),
        ([0.5, np.int64(2**53 + 1)], "float64"),
        ([np.array(0.5), np.array(2**53 + 1)], "float64"),
        (np.array([0, -2049], np.int16), "float16"),
        (np.array([0, 2**63 - 1]), "float64"),
        (np.array([0, 2**64 - 1], ">u8"), "float32"),
        (np.array([0.5, 2**53 + 1], object), "float64"),
    ],
)
def test_an_integer_is_never_rounded(spec, value, dtype):
    with pytest.raises(rio.SchemaError, match=f"{dtype} cannot hold the integer"):
        round_trip(value, spec([2], dtype))


@SPECS
def test_a_batch_names_the_row_that_would_be_rounded(spec):
    with pytest.raises(rio.SchemaError, match="row 2: float32 cannot hold the integer 16777217"):
        Encoder({"x": spec([], "float32")}).batch({"x": np.array([1, 2**40, 2**24 + 1])})


@SPECS
def test_large_floats_and_exact_integers_are_written(spec):
    values = round_trip([2**24 + 1.0, -(2**63), np.inf], spec([3], "float32"))
    assert values.tolist() == [2**24, -(2**63), np.inf]
    assert round_trip([2**64 - 1, 0], spec([2], "uint64")).tolist() == [2**64 - 1, 0]


def test_serialize_tensor_does_not_round_integers():
    with pytest.raises(rio.SchemaError, match="float64 cannot hold the integer"):
        rio.serialize_tensor([2**63 + 1, -1])


@pytest.mark.parametrize(
    "value",
    [
        pd.Series([1, None], dtype="Int64"),
        pa.array([1, None]),
        [1, np.ma.masked],
        [np.ma.array([1, 2], mask=[0, 1])],
        [pd.array([1.5, None])],
    ],
)
def test_a_missing_item_is_never_filled_in(value):
    shape = [1, 2] if len(value) == 1 else [2]
    for spec in (rio.RawFeature, rio.TensorFeature):
        with pytest.raises(rio.SchemaError):
            round_trip(value, spec(shape, "float64"))
    with pytest.raises(rio.SchemaError):
        rio.serialize_tensor(value)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with pytest.raises(rio.SchemaError, match="nested at most 64 deep"):
        rio.serialize_tensor(endless)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, lambda data: np.array(data, "O")])
def test_every_run_of_bytes_is_taken_as_encoded(wrap):
    array = np.float32([1.5, 0])
    for data, spec in (
        (array.tobytes(), rio.RawFeature([None], "float32")),
        (rio.serialize_tensor(array), rio.TensorFeature([None], "float32")),
    ):
        assert round_trip(wrap(data), spec).tolist() == [1.5, 0]


def test_an_array_that_cannot_be_read_is_a_schema_error():
    class OnAnotherDevice:
        def __array__(self, dtype=None, copy=None):
            raise RuntimeError("copy it to the host first")

    with pytest.raises(rio.SchemaError, match=r"'x': .*copy it to the host first"):
        round_trip(OnAnotherDevice(), rio.TensorFeature([1], "float32"))
