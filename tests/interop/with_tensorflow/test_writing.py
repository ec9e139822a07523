"""TensorFlow reads what we write."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from tests.support.results import plain
from tests.support.written import data_sets

COMPRESSIONS = ["", "GZIP", "ZLIB"]
RECORDS = [np.random.default_rng(0).bytes(size) * 3 for size in (0, 1, 125, 400_000, 7, 90_000)]


def write(path, records, *arguments, **options):
    with rio.TFRecordWriter(path, *arguments, **options) as writer:
        for record in records:
            writer.write(record)


def read(path, compression=""):
    return list(tf.compat.v1.io.tf_record_iterator(str(path), compression))


@pytest.mark.parametrize("records", [[], RECORDS], ids=["empty", "full"])
def test_plain_files_are_the_same_as_tensorflows(tmp_path, records):
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, -1]))
    message = tf.train.Example(features=tf.train.Features(feature={"x": feature}))
    extra = [message, {"x": [1, -1]}] if records else []
    write(tmp_path / "ours", records + extra)
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for record in records + [message.SerializeToString()] * len(extra):
            writer.write(record)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@pytest.mark.parametrize("records", [[], RECORDS], ids=["empty", "full"])
@pytest.mark.parametrize("level", [None, 0, 1, 9])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_compression(tmp_path, compression, level, records):
    write(tmp_path / "data", records, compression, level=level)
    assert read(tmp_path / "data", compression) == records
    dataset = tf.data.TFRecordDataset(str(tmp_path / "data"), compression)
    assert list(dataset.as_numpy_iterator()) == records


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_flushed_records(tmp_path, compression):
    with rio.TFRecordWriter(tmp_path / "data", compression) as writer:
        for count, record in enumerate(RECORDS, 1):
            writer.write(record)
            writer.flush()
            assert read(tmp_path / "data", compression) == RECORDS[:count]
    assert read(tmp_path / "data", compression) == RECORDS


@pytest.mark.parametrize("first", [[], [b"theirs"]])
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_appending_to_tensorflows_file(tmp_path, compression, first):
    with tf.io.TFRecordWriter(str(tmp_path / "data"), compression) as writer:
        for record in first:
            writer.write(record)
    for records in (RECORDS[:2], [], RECORDS[2:]):
        write(tmp_path / "data", records, append=True)
    assert read(tmp_path / "data", compression) == first + RECORDS


def test_the_gzip_command(tmp_path):
    write(tmp_path / "plain", RECORDS)
    write(tmp_path / "data.gz", RECORDS)
    subprocess.run(["gzip", "-d", tmp_path / "data.gz"], check=True)
    assert (tmp_path / "data").read_bytes() == (tmp_path / "plain").read_bytes()


def test_shards(tmp_path):
    with rio.ShardedWriter(tmp_path / "train", max_bytes=1000, suffix=".gz") as writer:
        for record in RECORDS:
            writer.write(record)
    paths = sorted(tf.io.gfile.glob(f"{tmp_path}/*"))
    assert list(tf.data.TFRecordDataset(paths, "GZIP").as_numpy_iterator()) == RECORDS


def stored_type(dtype):
    if not isinstance(dtype, np.dtype):
        return tf.string
    return tf.float32 if dtype.kind == "f" else tf.int64


def their_spec(spec):
    """The nearest of TensorFlow's specs, which know only the three stored types."""
    dtype = stored_type(spec.dtype)
    if isinstance(spec, (rio.RawFeature, rio.TensorFeature)):
        return tf.io.FixedLenFeature([], tf.string)
    if isinstance(spec, rio.FixedLenFeature):
        return tf.io.FixedLenFeature(spec.shape, dtype)
    if isinstance(spec, rio.FixedLenSequenceFeature):
        return tf.io.FixedLenSequenceFeature(spec.shape, dtype, spec.allow_missing)
    if isinstance(spec, rio.SparseFeature):
        return tf.io.SparseFeature(list(spec._index_keys), spec.value_key, dtype, list(spec._sizes))
    if isinstance(spec, rio.RaggedFeature):
        partitions = [
            getattr(tf.io.RaggedFeature, type(level).__name__)(*level.__reduce__()[1])
            for level in spec.partitions
        ]
        return tf.io.RaggedFeature(dtype, spec.value_key, partitions, validate=True)
    return tf.io.VarLenFeature(dtype)


@given(st.booleans().flatmap(data_sets), st.sampled_from(COMPRESSIONS))
def test_every_dtype_and_spec(tmp_path_factory, data, compression):
    path = tmp_path_factory.mktemp("random") / "data"
    with rio.TFRecordWriter(path, compression, features=data.schema) as writer:
        writer.write(data.records[0])
        writer.write_batch({key: column[1:] for key, column in data.columns.items()})
    context, lists = (
        {key: their_spec(spec) for key, spec in specs.items()}
        for specs in (data.schema.features, data.schema.sequence_features)
    )

    def parse(records):
        if lists:
            return tf.io.parse_sequence_example(records, context, lists)
        return tf.io.parse_example(records, context)

    records = read(path, compression)
    expected = [message.SerializeToString() for message in data.messages]
    assert plain(parse(records)) == plain(parse(expected))
    theirs = tf.train.SequenceExample if lists else tf.train.Example
    assert list(map(theirs.FromString, records)) == list(map(theirs.FromString, expected))


def test_encoded_arrays_and_tensorflows_own_tensors(tmp_path):
    generator = np.random.default_rng(0)
    reals, pixels = generator.random((3, 4)), generator.integers(0, 256, (3, 5, 4, 3), np.uint8)
    features = {
        "raw": rio.RawFeature([4], "float64"),
        "tensor": rio.TensorFeature([4], "float64"),
        "image": rio.ImageFeature(),
        "half": tf.io.FixedLenFeature([], tf.float32),
    }
    halves = tf.constant([0.5, 1.5, -2], tf.bfloat16)
    with rio.TFRecordWriter(tmp_path / "data", features=features) as writer:
        writer.write_batch({"raw": reals, "tensor": reals, "image": pixels, "half": halves})
    specs = dict.fromkeys(features, tf.io.FixedLenFeature([], tf.string))
    found = tf.io.parse_example(read(tmp_path / "data"), {**specs, "half": features["half"]})
    assert found["half"].numpy().tolist() == [0.5, 1.5, -2]
    assert np.array_equal(tf.io.decode_raw(found["raw"], tf.float64), reals)
    assert np.array_equal([tf.io.parse_tensor(item, tf.float64) for item in found["tensor"]], reals)
    assert np.array_equal([tf.io.decode_png(item) for item in found["image"]], pixels)


@pytest.mark.parametrize("order", [1, -1])
def test_both_import_in_either_order(order):
    lines = [
        *["import tensorflow as tf", "from recordio import Example, encode_example"][::order],
        "record = encode_example({'x': 1})",
        "assert str(Example.FromString(record)) == str(tf.train.Example.FromString(record))",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(lines)], check=True)


def test_eager_string_tensors_are_records_and_encoded_values(tmp_path):
    features = {"x": rio.TensorFeature([2], tf.float32)}
    record = rio.encode_example({"x": tf.io.serialize_tensor(tf.zeros(2))}, features)
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write(tf.constant(record))
        with pytest.raises(TypeError, match="a record is bytes"):
            writer.write(tf.constant(3))
    tensors = list(tf.data.TFRecordDataset(str(tmp_path / "data")))
    assert rio.parse_example(tensors, features)["x"].tolist() == [[0, 0]]
    assert list(rio.decode_example(tensors[0])) == ["x"]
