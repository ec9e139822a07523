"""TensorFlow as the peer: it writes the files, and reads them in its fastest ways."""

from __future__ import annotations

import functools
import itertools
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
    if value.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(row: dict[str, Any]) -> bytes:
    features = tf.train.Features(feature={key: feature(value) for key, value in row.items()})
    return tf.train.Example(features=features).SerializeToString()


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
        elif workload.shuffles_keys:
            rng = random.Random(0)
            payloads = (_in_random_key_order(row, rng) for row in workload.rows())
        with tf.io.TFRecordWriter(f"{path}.partial", compression) as writer:
            for payload in payloads:
                writer.write(payload)
        os.replace(f"{path}.partial", path)
    return cached_afresh(path)


def specs(features: dict[str, Any]) -> dict[str, Any]:
    def twin(spec: Any) -> Any:
        dtype = tf.string if spec.dtype is bytes else tf.as_dtype(spec.dtype)
        if isinstance(spec, rio.RaggedFeature):
            return tf.io.RaggedFeature(dtype)
        return tf.io.FixedLenFeature(spec.shape, dtype)

    return {key: twin(spec) for key, spec in features.items()}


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
        assert our_batch.keys() == their_batch.keys()
        for key, value in our_batch.items():
            pairs = [(value, their_batch[key])]
            if isinstance(value, rio.RaggedArray):
                pairs = list(zip((value.values, value.row_splits), their_batch[key], strict=True))
            for one, other in pairs:
                assert one.dtype == other.dtype and np.array_equal(one, other), key


def best_pipeline(
    paths: Sequence[Path],
    features: dict[str, Any],
    batch_size: int,
    compression: str = "",
    shuffle_buffer: int = 0,
    limit: int = -1,
) -> Callable[[], Iterator[dict[str, Any]]]:
    """The fastest of four: the default or an 8 MiB buffer, and a serial or a parallel map."""
    parse = functools.partial(tf.io.parse_example, features=specs(features))
    pipelines = {}
    for buffer_size, parallel in itertools.product((None, 8 << 20), (False, True)):
        records = tf.data.TFRecordDataset(list(map(str, paths)), compression, buffer_size)
        records = records.take(limit) if limit >= 0 else records
        records = records.shuffle(shuffle_buffer) if shuffle_buffer else records
        batches = records.batch(batch_size)
        if parallel:
            batches = batches.map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
        else:
            batches = batches.map(parse)
        pipelines[f"{buffer_size} {parallel}"] = functools.partial(map, as_numpy, batches)
    seconds = race({name: lambda run=run: drain(run()) for name, run in pipelines.items()}, 2)
    return pipelines[min(seconds, key=seconds.__getitem__)]


if __name__ == "__main__":
    drain(map(file_of, WORKLOADS.values()))
