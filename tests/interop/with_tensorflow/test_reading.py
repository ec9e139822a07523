"""Files that other people's programs wrote, read by us and by TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import recordio as rio
from tests.support.digests import assert_files_read_as_recorded

io = tf.io


@pytest.mark.parametrize("folder", ["tf/files", "public"])
def test_every_file_reads_with_its_recorded_count_and_digest(corpus, folder):
    assert_files_read_as_recorded(corpus / folder)


def assert_same(ours, theirs):
    if isinstance(theirs, tf.SparseTensor):
        parts = [(getattr(ours, name), getattr(theirs, name)) for name in ours.__slots__]
    elif isinstance(theirs, tf.RaggedTensor):
        parts = [(ours.values, theirs.values), (ours.row_splits, theirs.row_splits)]
    else:
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)
        return
    for part in parts:
        assert_same(*part)


def kinds_in(features):
    dtypes = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
    kinds = ((key, feature.WhichOneof("kind")) for key, feature in features)
    return {key: dtypes[kind] for key, kind in kinds if kind}


def their_batches(path, size):
    return tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix == ".gz" else "").batch(size)


def with_default(dtype):
    return io.FixedLenFeature([], dtype, "?" if dtype == tf.string else -1)


def padded(dtype):
    return io.FixedLenSequenceFeature([], dtype, allow_missing=True)


ROBOT = "rlds_bridge/1.0.0/*.tfrecord-*"


@pytest.mark.parametrize(
    ("pattern", "spec"),
    [
        (pattern, spec)
        for pattern in ("tfx_taxi.*", "spotify_taxi.*", ROBOT, "tensor2robot_images.*")
        for spec in (io.VarLenFeature, io.RaggedFeature, padded, with_default)
        if "taxi" in pattern or spec is not with_default
    ],
)
def test_examples_load_into_tensorflows_batches(corpus, pattern, spec):
    paths = sorted((corpus / "public").glob(pattern))
    assert paths
    for path in paths:
        messages = map(tf.train.Example.FromString, rio.TFRecordReader(path))
        kinds = kinds_in(item for each in messages for item in each.features.feature.items())
        features = {key: spec(dtype) for key, dtype in kinds.items()}
        size = 300 if "taxi" in pattern else 7
        for ours, records in zip(
            rio.Loader(path, features, size), their_batches(path, size), strict=True
        ):
            theirs = io.parse_example(records, features)
            assert ours.keys() == theirs.keys()
            for key in features:
                assert_same(ours[key], theirs[key])


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        (name, spec)
        for name in ("tfx_sequence", "torchdata_sequence", "gdmix_sequence")
        for spec in (io.VarLenFeature, io.RaggedFeature, padded)
        if (name, spec) != ("gdmix_sequence", padded)  # Its steps all differ in length.
    ],
)
def test_sequence_examples_load_into_tensorflows_batches(corpus, name, spec):
    (path,) = (corpus / "public").glob(f"{name}.*")
    messages = [tf.train.SequenceExample.FromString(each) for each in rio.TFRecordReader(path)]
    kinds = kinds_in(item for each in messages for item in each.context.feature.items())
    context = {key: io.VarLenFeature(dtype) for key, dtype in kinds.items()}
    steps = [
        (key, step)
        for each in messages
        for key, feature_list in each.feature_lists.feature_list.items()
        for step in feature_list.feature
    ]
    sequences = {key: spec(dtype) for key, dtype in kinds_in(steps).items()}
    if spec is padded:
        counts = {key: set() for key in sequences}
        for key, step in steps:
            counts[key].add(len(getattr(step, step.WhichOneof("kind")).value))
        sequences = {
            key: dense._replace(shape=list(counts[key]))
            for key, dense in sequences.items()
            if len(counts[key]) == 1
        }
    assert sequences
    loader = rio.Loader(path, rio.Schema(context, sequences), 1000)
    for ours, records in zip(loader, their_batches(path, 1000), strict=True):
        their_context, their_lists, lengths = io.parse_sequence_example(records, context, sequences)
        assert ours.keys() == (their_context | their_lists).keys()
        assert ours.lengths.keys() == lengths.keys()
        for key, value in (their_context | their_lists).items():
            assert_same(ours[key], value)
        for key, value in lengths.items():
            assert_same(ours.lengths[key], value)
