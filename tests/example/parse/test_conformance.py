"""TensorFlow's recorded answers. The README beside the cases describes their form."""

import base64
import json
from pathlib import Path

import pytest

import recordio
from recordio import ParseError, RaggedFeature, SchemaError
from tests.support.results import plain

_LINES = (Path(__file__).parents[2] / "data/tf/parse_cases.jsonl").read_text("utf-8").splitlines()
CASES = {case["name"]: case for case in map(json.loads, _LINES)}

# TensorFlow refuses these, but recordio accepts them.
EXTENSIONS = {
    "schema/float64": "any float dtype reads a float list",
    "schema/int32": "any integer dtype reads an int64 list",
    "schema/ragged_bool": "bool reads an int64 list",
    "schema/negative_dimension": "the number of values settles one dimension of -1",
}
# Features that nobody asked for are skipped unread, as in TensorFlow.
UNSEEN_DAMAGE = {"malformed/broken_unrequested_feature"}


def default_of(value):
    if isinstance(value, list):
        return [default_of(item) for item in value]
    if isinstance(value, dict):
        return base64.b64decode(value["b64"]) if "b64" in value else float(value["float"])
    return value


def build(owner, description):
    arguments = dict(description)
    if "default_value" in arguments:
        arguments["default_value"] = default_of(arguments["default_value"])
    if "partitions" in arguments:
        arguments["partitions"] = [build(RaggedFeature, part) for part in arguments["partitions"]]
    return getattr(owner, arguments.pop("type"))(**arguments)


def run(case):
    records = [base64.b64decode(record) for record in case["serialized"]]
    schemas = {
        name: {key: build(recordio, spec) for key, spec in case[name].items()}
        for name in ("features", "context_features", "sequence_features")
        if name in case
    }
    return getattr(recordio, case["op"])(
        records[0] if "single" in case["op"] else records, **schemas
    )


def dense(dtype, shape, values):
    if dtype == "string":
        return ("object", tuple(shape), [base64.b64decode(value["b64"]) for value in values])
    return (dtype, tuple(shape), values)


def vector(dtype, values):
    return dense(dtype, [len(values)], values)


def recorded(result):
    if result["kind"] == "dense":
        return dense(result["dtype"], result["shape"], result["values"])
    if result["kind"] == "ragged":
        splits = [vector(result["row_splits_dtype"], row) for row in result["nested_row_splits"]]
        return ("ragged", recorded(result["flat_values"]), splits)
    shape = [len(result["indices"]), len(result["dense_shape"])]
    return (
        "sparse",
        dense("int64", shape, [index for row in result["indices"] for index in row]),
        vector(result["dtype"], result["values"]),
        vector("int64", result["dense_shape"]),
    )


def recorded_results(answer):
    if isinstance(answer, list):
        return [recorded_results(part) for part in answer]
    return {key: recorded(result) for key, result in answer.items()}


def test_every_case_is_here():
    assert len(CASES) == 338


@pytest.mark.parametrize("name", [name for name in CASES if name not in EXTENSIONS])
def test_answer(name):
    case = CASES[name]
    answer = case.get("canonical", case.get("expect"))
    damaged = case.get("invalid_protobuf", False) and name not in UNSEEN_DAMAGE
    if answer is None or damaged or "tf_unchecked" in case:
        with pytest.raises((ParseError, SchemaError)) as caught:
            run(case)
        assert getattr(caught.value, "_malformed", False) == damaged
    else:
        assert plain(run(case)) == recorded_results(answer)


@pytest.mark.parametrize("name", EXTENSIONS)
def test_extension(name):
    case = CASES[name]
    dtype = case["features"]["x"]["dtype"]
    record = recordio.Example()
    feature = record.features.feature["x"]
    (feature.float_list if dtype == "float64" else feature.int64_list).value.append(1)
    result = run({**case, "serialized": [base64.b64encode(record.SerializeToString())]})["x"]
    assert result.dtype == dtype, EXTENSIONS[name]
    expected = [[1]] if case["features"]["x"].get("shape") == [-1] else [1]
    assert getattr(result, "values", result).tolist() == expected
