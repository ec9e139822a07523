import copy
import pickle

import numpy as np
import pytest

import recordio
from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    ImageFeature,
    OptionalFeature,
    RaggedFeature,
    RawFeature,
    Schema,
    SchemaError,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
)

SPECS = [
    FixedLenFeature((), "int64"),
    FixedLenFeature((), "float32", 0.0),
    FixedLenFeature((), "float32", -0.0),
    FixedLenFeature((2, 2), "float32", [np.nan, np.inf, -np.inf, 0.1]),
    FixedLenFeature(1, bytes, b"\xff\0"),
    FixedLenFeature((), str, "é"),
    FixedLenFeature(2, bool, np.array([True, False])),
    FixedLenSequenceFeature(3, "uint8", True, 255),
    VarLenFeature(np.float16),
    RaggedFeature("string"),
    RaggedFeature(
        "int64",
        np.str_("values"),
        [RaggedFeature.RowSplits("splits"), RaggedFeature.UniformRowLength(2)],
        np.int64,
        validate=True,
    ),
    SparseFeature("i", "v", "float32", 10),
    SparseFeature(["i", "j"], "v", "float32", np.array([10, 20]), already_sorted=True),
    OptionalFeature((), "int64"),
    RawFeature((-1, 2), ">f8"),
    TensorFeature((None, None), "complex64"),
    ImageFeature(),
]


def rebuilt(value):
    names = {name: getattr(recordio, name) for name in [type(spec).__name__ for spec in SPECS]}
    return eval(repr(value), {**names, "Schema": Schema})


@pytest.mark.parametrize("spec", SPECS, ids=repr)
def test_a_spec_is_a_value(spec):
    for twin in (rebuilt(spec), pickle.loads(pickle.dumps(spec)), copy.deepcopy(spec)):
        assert twin == spec
        assert hash(twin) == hash(spec)
    assert SPECS.count(spec) == 1
    with pytest.raises(AttributeError, match="immutable"):
        spec.dtype = bytes
    with pytest.raises(AttributeError, match="immutable"):
        del spec.dtype


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        ("string", bytes),
        (object, bytes),
        (np.bytes_, bytes),
        ("str", str),
        (np.str_, str),
        (int, np.int64),
        (float, np.float64),
        (">i4", np.int32),
    ],
)
def test_dtypes_have_one_form(given, dtype):
    assert VarLenFeature(given).dtype == dtype


def test_a_default_is_copied():
    given = np.array([1, 2])
    spec = FixedLenFeature(2, "int64", given)
    given[0] = spec.default_value[1] = 9
    assert spec.default_value == [1, 2]


@pytest.mark.parametrize(
    ("spec", "arguments", "reason"),
    [
        (VarLenFeature, [None], "dtype is required"),
        (VarLenFeature, ["integer64"], "not a dtype"),
        (VarLenFeature, ["complex64"], "RawFeature and TensorFeature hold complex"),
        (VarLenFeature, ["datetime64[s]"], "expected an integer"),
        (FixedLenFeature, [[None], "int64"], "every dimension must be known"),
        (FixedLenFeature, [[2.0], "int64"], "must be an integer"),
        (FixedLenFeature, [[True], "int64"], "must be an integer"),
        (FixedLenFeature, [np.ones((2, 2), int), "int64"], "must be an integer"),
        (FixedLenFeature, [[1] * 31, "int64"], "at most 30 dimensions"),
        (FixedLenFeature, [[2**16, 2**15], "int64"], "holds at most"),
        (FixedLenFeature, [3, "int64", 0], "must have 3 values"),
        (FixedLenFeature, [(), "uint8", -1], "must hold uint8 values"),
        (FixedLenFeature, [(), bool, 2], "must hold bool values"),
        (FixedLenFeature, [(), "float16", 1e6], "does not fit float16"),
        (FixedLenFeature, [(), "float64", 10**400], "does not fit float64"),
        (FixedLenFeature, [(), str, b"\xff"], "valid UTF-8"),
        (RaggedFeature, ["int64", None, ["lengths"]], "expected a partition"),
        (RaggedFeature, ["int64", b"values"], "must be a str"),
        (RaggedFeature.RowLengths, ["\ud800"], "valid Unicode"),
        (SparseFeature, ["i", "v", "int64", -1], "size must be from 0"),
        (SparseFeature, [[], "v", "int64", []], "one size for each index key"),
        (RawFeature, [(None, None), "uint8"], "cannot settle the shape"),
        (RawFeature, [(None, 0), "uint8"], "cannot settle the shape"),
        (ImageFeature, [(None, None, 2)], "1, 3 or 4 channels"),
    ],
)
def test_a_bad_argument(spec, arguments, reason):
    with pytest.raises(SchemaError, match=reason):
        spec(*arguments)


def test_a_schema_is_a_mapping_of_both_scopes():
    features = {"a": SPECS[0]}
    schema = Schema(features, {"b": SPECS[9]})
    features.clear()
    assert (len(schema), dict(schema)) == (2, {"a": SPECS[0], "b": SPECS[9]})
    assert (schema.features, schema.sequence_features) == ({"a": SPECS[0]}, {"b": SPECS[9]})
    assert "c" not in schema
    with pytest.raises(TypeError):
        schema.features["c"] = SPECS[0]


def test_a_schema_is_a_value():
    features = {str(i): spec for i, spec in enumerate(SPECS)}
    for schema in (Schema(features), Schema(None, features)):
        for twin in (rebuilt(schema), pickle.loads(pickle.dumps(schema)), Schema(schema)):
            assert twin == schema
            assert hash(twin) == hash(schema)
    assert Schema(features) == features
    assert Schema(features) != Schema(None, features) != features
