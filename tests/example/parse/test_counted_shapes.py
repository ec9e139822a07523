"""A `FixedLenFeature` with one dimension of -1."""

import pickle

import numpy as np
import pytest

import recordio as rio
from recordio import FixedLenFeature


def records(*rows):
    return [rio.encode_example({"x": row}) for row in rows]


@pytest.mark.parametrize("shape", [[-1], [-1, 2], [2, -1], [3, -1, 2]])
def test_the_values_settle_the_size(shape):
    values, features = np.arange(24).reshape(2, 12), {"x": FixedLenFeature(shape, "int32")}
    expected = values.reshape(2, *shape).astype(np.int32)
    found = rio.parse_example(records(*values), features)["x"]
    np.testing.assert_array_equal(found, expected, strict=True)
    alone = rio.parse_single_example(records(*values)[1], features)["x"]
    np.testing.assert_array_equal(alone, expected[1], strict=True)
    assert rio.parse_example([], features)["x"].shape == (0, *(max(size, 0) for size in shape))
    assert [rio.encode_example({"x": row}, features) for row in expected] == records(*values)
    assert pickle.loads(pickle.dumps(features)) == features


def test_each_batch_has_its_own_size_and_so_has_each_row_of_a_table(tmp_path):
    rows, features = [[1], [2], [3, 4], [5, 6]], {"x": FixedLenFeature([-1], "int64")}
    with rio.TFRecordWriter(path := tmp_path / "a", features=features) as writer:
        writer.write_batch({"x": rows})
    assert [batch["x"].tolist() for batch in rio.Loader(path, features, 2)] == [rows[:2], rows[2:]]
    with pytest.raises(rio.ParseError, match=r"record 2 .*as in the first record of the batch"):
        list(rio.Loader(path, features, 3, on_corrupt="skip"))
    arrow = pytest.importorskip("recordio.integrations.arrow")
    assert arrow.read_table(path, features)["x"].to_pylist() == rows


def test_a_default_must_have_the_batchs_size_too():
    features = {"x": FixedLenFeature([-1], str, ["-", "+"])}
    found = rio.parse_example(records(None, ["a", "b"], None, None), features)["x"]
    assert found.tolist() == [["-", "+"], ["a", "b"], ["-", "+"], ["-", "+"]]
    with pytest.raises(rio.ParseError, match=r"record 1.*found 2"):
        rio.parse_example(records(["a"], None), features)


def test_in_a_context():
    record = rio.encode_sequence_example({"x": [1, 2]}, {"y": [3]})
    context, _, _ = rio.parse_sequence_example([record], {"x": FixedLenFeature([-1], "int64")})
    assert context["x"].tolist() == [[1, 2]]


@pytest.mark.parametrize("shape", [[-1, -1], [-1, 0], [None], [-2]])
def test_shapes_that_no_count_settles(shape):
    with pytest.raises(rio.SchemaError):
        FixedLenFeature(shape, "int64")


@pytest.mark.parametrize("value", [[1, 2, 3], np.zeros((2, 3), int), None])
def test_values_that_cannot_be_written(value):
    with pytest.raises(rio.SchemaError, match="'x'"):
        rio.encode_example({"x": value}, {"x": FixedLenFeature([-1, 2], "int64")})
