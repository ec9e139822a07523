"""Files that other people's programs wrote, opened without specs and compared with TensorFlow."""

import json

import numpy as np
import pytest
import tensorflow as tf

import recordio as rio
from recordio.example.infer._summary import Survey
from recordio.example.wire._block import Block
from recordio.integrations import tfds


@pytest.fixture(scope="module")
def public_sets(corpus):
    facts = json.loads((corpus / "public" / "expected.json").read_text())
    return {corpus / "public" / name: each for name, each in facts.items()}


def payloads_of(path, compression="none"):
    dataset = tf.data.TFRecordDataset(str(path), "GZIP" if compression == "gzip" else "")
    return [payload for batch in dataset.batch(4096) for payload in batch.numpy()]


def values_of(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def flat(value):
    if isinstance(value, rio.RaggedArray):
        return value.flat_values.tolist()
    return np.ma.compressed(value).tolist()


def test_the_payloads_are_recognised(public_sets):
    for path, facts in public_sets.items():
        survey = Survey()
        survey.add(Block.of(rio.TFRecordReader(path)))
        assert (survey.payload, survey.records) == (facts["payload"], facts["records"]), path
        if facts["payload"] == "other":
            with pytest.raises(rio.ParseError, match="not an Example"):
                rio.infer_schema(path)


def test_each_pasted_schema_loads_every_value(public_sets):
    names = {}
    exec("from recordio import *", names)
    for path, facts in public_sets.items():
        if facts["payload"] == "other":
            continue
        expected = {}
        for payload in payloads_of(path, facts["compression"]):
            message = tf.train.SequenceExample.FromString(payload)
            for key, feature in message.context.feature.items():
                expected.setdefault(key, []).extend(values_of(feature))
            for key, steps in message.feature_lists.feature_list.items():
                expected.setdefault(key, []).extend(v for s in steps.feature for v in values_of(s))
        for features in (None, eval(repr(rio.infer_schema(path)), names)):
            (batch,) = rio.Loader(path, features, facts["records"])
            for key, lengths in batch.lengths.items():
                batch[key] = batch[key][np.arange(batch[key].shape[1]) < lengths[:, None]]
            assert {key: flat(value) for key, value in batch.items()} == expected, path


def test_robot_episodes_load_with_their_images(corpus):
    folder = corpus / "public" / "rlds_bridge" / "1.0.0"
    episodes = tfds.load(folder, "train+val")
    payloads = [each for shard in sorted(folder.glob("*.tfrecord*")) for each in payloads_of(shard)]
    assert len(episodes) == len(payloads) == 50
    for number in (0, 24, 25, 49):
        stored = tf.train.Example.FromString(payloads[number]).features.feature
        steps = episodes[number]["steps"]
        frames = [
            tf.io.decode_jpeg(frame, 3, dct_method="INTEGER_ACCURATE").numpy()
            for frame in values_of(stored["steps/observation/image_0"])
        ]
        np.testing.assert_array_equal(steps["observation"]["image_0"], frames)
        assert steps["action"].shape == (10, 7)
        assert flat(steps["action"]) == values_of(stored["steps/action"])
    batches = list(rio.Loader(episodes, batch_size=25, shuffle=True))
    shapes = [batch["steps"]["observation"]["image_3"].to_dense().shape for batch in batches]
    assert shapes == [(25, 10, 64, 64, 3)] * 2
