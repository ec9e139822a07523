"""`recordio inspect` on other people's files, against what TensorFlow reads from them."""

import collections
import json

import numpy as np
import pytest
import tensorflow as tf

import recordio
from tests.support.command import pasted, pasted_schema, run

TYPES = {"bytes_list": "bytes", "float_list": "float32", "int64_list": "int64"}


@pytest.fixture(scope="module")
def public(corpus):
    expected = json.loads((corpus / "public" / "expected.json").read_text())
    assert expected
    return {corpus / "public" / name: facts for name, facts in expected.items()}


def features_by_tensorflow(path, compression):
    """For each key, its Features in each record: one, or one for each step."""
    found = collections.defaultdict(list)
    records = tf.data.TFRecordDataset(str(path), "GZIP" if compression == "gzip" else "")
    for batch in records.batch(4096).as_numpy_iterator():
        for message in map(tf.train.SequenceExample.FromString, batch):
            for key, feature in message.context.feature.items():
                found[key] += [[feature]] if feature.WhichOneof("kind") else []
            for key, steps in message.feature_lists.feature_list.items():
                found[key].append(list(steps.feature))
    return found


def facts_of(records):
    lists = [
        (kind, getattr(feature, kind).value)
        for record in records
        for feature in record
        if (kind := feature.WhichOneof("kind"))
    ]
    lengths = [len(values) for _, values in lists]
    numbers = [x for kind, values in lists if kind != "bytes_list" for x in values if x == x]
    return {
        "type": " or ".join(dict.fromkeys(TYPES[kind] for kind, _ in lists)) or None,
        "length": [min(lengths), max(lengths)] if lengths else None,
        "present": len(records),
        "range": [min(numbers), max(numbers)] if numbers else None,
    }


def test_inspect_is_right_about_every_file(public):
    for path, expected in public.items():
        outcome = run("inspect", path, "--json")
        report = outcome.json()
        assert (outcome.status, report["format"]) == (0, "tfrecord"), path
        for key in ("compression", "records", "payload"):
            assert report[key] == expected[key], path
        is_other = expected["payload"] == "other"
        found = {} if is_other else features_by_tensorflow(path, expected["compression"])
        assert report["features"].keys() == found.keys(), path
        for key, records in found.items():
            assert facts_of(records).items() <= report["features"][key].items(), (path, key)


def test_each_printed_schema_loads_the_whole_file(public):
    for path, expected in public.items():
        features = pasted_schema(run("inspect", path).out)
        with recordio.Loader(path, features) as loader:
            sizes = [{len(column) for column in batch.values()} for batch in loader]
        assert np.sum([size for [size] in sizes]) == expected["records"], path
        if expected["payload"] != "other":
            assert features.keys() == run("inspect", path, "--json").json()["features"].keys()


def test_the_other_commands_agree(public):
    for path, expected in public.items():
        assert run("count", path).out == f"{expected['records']}\n"
        assert run("verify", path).status == run("head", path).status == 0, path
        rows = run("head", path, "--json", "-n", 30).json_lines()
        assert len(rows) == min(expected["records"], 30)
        assert all((list(row) == ["record"]) == (expected["payload"] == "other") for row in rows)


def test_the_rlds_folder(corpus):
    folder = corpus / "public" / "rlds_bridge"
    report = run("inspect", folder, "--json").json()
    assert (report["records"], report["tfds"]["splits"]) == (50, {"train": 25, "val": 25})
    splits = pasted(run("inspect", folder).out)["splits"]
    episodes = [split[row] for split in splits.values() for row in range(len(split))]
    shapes = [episode["steps"]["observation"]["image_0"].shape for episode in episodes]
    assert shapes == [(10, 64, 64, 3)] * 50
