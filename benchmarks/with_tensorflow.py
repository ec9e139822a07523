"""TensorFlow as the peer: it writes the files, and reads them in its fastest ways."""

from __future__ import annotations

import functools
import itertools
import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import recordio as rio
from benchmarks.harness import KEPT, cached_afresh, drain, race
from benchmarks.workloads import WORKLOADS, Workload

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import tensorflow as tf

VERSION = f"TensorFlow {tf.__version__}"


def feature(value: Any) -> Any:
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    values = value.tolist() if value.ndim else [value.item()]
    if value.dtype.kind == "O":
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
    if value.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(row: dict[str, Any]) -> bytes:
    features = tf.train.Features(feature={key: feature(value) for key, value in row.items()})
    return tf.train.Example(features=features).SerializeToString()


def _sequence_example(row: dict[str, Any], schema: rio.Schema) -> bytes:
    message = tf.train.SequenceExample()
    for key in schema.features:
        message.context.feature[key].CopyFrom(feature(row[key]))
    for key in schema.sequence_features:
        message.feature_lists.feature_list[key].feature.extend(map(feature, row[key]))
    return message.SerializeToString()


def _in_random_key_order(row: dict[str, Any], rng: random.Random) -> bytes:
    # Protobuf chooses the order within one message, but joined messages merge.
    entries = b"".join(
        tf.train.Features(feature={key: feature(row[key])}).SerializeToString()
        for key in rng.sample(list(row), len(row))
    )
    assert 128 <= len(entries) < 128**2
    return bytes([0x0A, len(entries) & 0x7F | 0x80, len(entries) >> 7]) + entries


def file_of(workload: Workload, compression: str = "") -> Path:
    """The workload's file, as TensorFlow writes it. It is kept for the next run."""
    path = workload.path(compression)
    if not path.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        payloads: Iterable[bytes] = map(example, workload.rows())
        if compression:
            payloads = rio.TFRecordReader(file_of(workload))
        elif isinstance(workload.features, rio.Schema):
            payloads = (_sequence_example(row, workload.features) for row in workload.rows())
        elif workload.shuffles_keys:
            rng = random.Random(0)
            payloads = (_in_random_key_order(row, rng) for row in workload.rows())
        with tf.io.TFRecordWriter(f"{path}.partial", compression) as writer:
            for payload in payloads:
                writer.write(payload)
        os.replace(f"{path}.partial", path)
    return cached_afresh(path)


def _is_hashed(spec: Any) -> bool:
    return hasattr(spec.dtype, "buckets")


def specs(features: dict[str, Any]) -> dict[str, Any]:
    def twin(spec: Any) -> Any:
        dtype = tf.string if spec.dtype is bytes or _is_hashed(spec) else tf.as_dtype(spec.dtype)
        if isinstance(spec, rio.RaggedFeature):
            return tf.io.RaggedFeature(dtype)
        if isinstance(spec, rio.FixedLenSequenceFeature):
            return tf.io.FixedLenSequenceFeature(spec.shape, dtype)
        return tf.io.FixedLenFeature(spec.shape, dtype, spec.default_value)

    return {key: twin(spec) for key, spec in features.items()}


def _parse_examples(features: dict[str, Any], records: Any) -> dict[str, Any]:
    batch = tf.io.parse_example(records, specs(features))
    for key, spec in features.items():
        if _is_hashed(spec):
            batch[key] = tf.strings.to_hash_bucket_fast(batch[key], spec.dtype.buckets)
    return batch


def _parse_sequences(schema: rio.Schema, pads_last: bool, records: Any) -> dict[str, Any]:
    """Raw steps are decoded as padded strings, or with `pads_last` as ragged ones."""
    raw = _raw_steps(schema)
    strings = (
        tf.io.RaggedFeature(tf.string)
        if pads_last
        else tf.io.FixedLenSequenceFeature((), tf.string)
    )
    others = {key: spec for key, spec in schema.sequence_features.items() if key not in raw}
    context, lists, lengths = tf.io.parse_sequence_example(
        records, specs(schema.features), specs(others) | dict.fromkeys(raw, strings)
    )
    for key, spec in raw.items():
        if pads_last:
            lengths[key] = tf.cast(lists[key].row_lengths(), tf.int64)
            steps = tf.io.decode_raw(lists[key].flat_values, spec.dtype)
            lists[key] = lists[key].with_values(steps).to_tensor()
        else:
            size = math.prod(spec.shape) * spec.dtype.itemsize
            lists[key] = tf.io.decode_raw(lists[key], spec.dtype, fixed_length=size)
    return context | lists | _named_lengths(lengths)


def _raw_steps(schema: rio.Schema) -> dict[str, Any]:
    lists = schema.sequence_features
    return {key: spec for key, spec in lists.items() if isinstance(spec, rio.RawFeature)}


def _named_lengths(lengths: dict[str, Any]) -> dict[str, Any]:
    return {f"lengths of {key}": counts for key, counts in lengths.items()}


def _ways_to_parse(features: Any) -> list[Callable[[Any], dict[str, Any]]]:
    if not isinstance(features, rio.Schema):
        return [functools.partial(_parse_examples, features)]
    choices = (False, True) if _raw_steps(features) else (False,)
    return [functools.partial(_parse_sequences, features, pads_last) for pads_last in choices]


def parse_function(features: dict[str, Any]) -> Callable[[Any], dict[str, Any]]:
    # In a closure: as an argument, even a default one, the specs would be matched on every call.
    twins = specs(features)
    signature = [tf.TensorSpec([None], tf.string)]
    return tf.function(lambda batch: tf.io.parse_example(batch, twins), input_signature=signature)


def as_numpy(batch: dict[str, Any]) -> dict[str, Any]:
    """Without a copy: `numpy()` would make one."""
    return {
        key: (value.values._numpy(), value.row_splits._numpy())
        if isinstance(value, tf.RaggedTensor)
        else value._numpy()
        for key, value in batch.items()
    }


def assert_equal(ours: Iterable[dict[str, Any]], theirs: Iterable[dict[str, Any]]) -> None:
    for our_batch, their_batch in zip(ours, theirs, strict=True):
        arrays = {**our_batch, **_named_lengths(getattr(our_batch, "lengths", {}))}
        assert arrays.keys() == their_batch.keys()
        for key, value in arrays.items():
            pairs = [(value, their_batch[key])]
            if isinstance(value, rio.RaggedArray):
                pairs = list(zip((value.values, value.row_splits), their_batch[key], strict=True))
            for one, other in pairs:
                assert one.dtype == other.dtype and np.array_equal(one, other), key


def best_pipeline(
    paths: Sequence[Path],
    features: Any,
    batch_size: int,
    compression: str = "",
    shuffle_buffer: int = 0,
    limit: int = -1,
) -> Callable[[], Iterator[dict[str, Any]]]:
    """The best of each way to parse, a default or 8 MiB buffer, and a serial or parallel map."""
    pipelines = {}
    choices = itertools.product(_ways_to_parse(features), (None, 8 << 20), (False, True))
    for number, (parse, buffer_size, parallel) in enumerate(choices):
        records = tf.data.TFRecordDataset(list(map(str, paths)), compression, buffer_size)
        records = records.take(limit) if limit >= 0 else records
        records = records.shuffle(shuffle_buffer) if shuffle_buffer else records
        batches = records.batch(batch_size)
        if parallel:
            batches = batches.map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
        else:
            batches = batches.map(parse)
        pipelines[str(number)] = functools.partial(map, as_numpy, batches)
    seconds = race({name: lambda run=run: drain(run()) for name, run in pipelines.items()}, 2)
    return pipelines[min(seconds, key=seconds.__getitem__)]


if __name__ == "__main__":
    drain(map(file_of, WORKLOADS.values()))
