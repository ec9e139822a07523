"""Reading TensorFlow's files, beside the other readers that run without a GPU."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from nvidia import dali
from tensorflow_metadata.proto.v0 import schema_pb2
from tfrecord.reader import tfrecord_loader
from tfrecord.tools.tfrecord2idx import create_index
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

import recordio as rio
from benchmarks.harness import describe_machine, drain, race, rate, scratch, table, times
from benchmarks.workloads import WORKLOADS, Workload
from recordio._runtime._platform import usable_cores

# The pure-Python reader gets this many batches, or one turn would take a minute.
SLOW_BATCHES = 10


def kind_of(spec: Any) -> str:
    return "byte" if spec.dtype is bytes else "float" if spec.dtype.kind == "f" else "int"


def with_tfrecord(workload: Workload) -> Iterator[dict[str, Any]]:
    kinds = {key: kind_of(spec) for key, spec in workload.features.items()}
    rows = tfrecord_loader(str(workload.path()), None, kinds)
    for _ in range(SLOW_BATCHES):
        batch = list(itertools.islice(rows, workload.batch_size))
        yield {
            key: [row[key] for row in batch]
            if kind == "byte"
            else np.concatenate([row[key] for row in batch])
            for key, kind in kinds.items()
        }


def dali_pipeline(workload: Workload, index: Path) -> Any:
    def twin(spec: Any) -> Any:
        dtype, default = {
            "byte": (dali.tfrecord.string, ""),
            "float": (dali.tfrecord.float32, 0.0),
            "int": (dali.tfrecord.int64, 0),
        }[kind_of(spec)]
        if isinstance(spec, rio.RaggedFeature):
            return dali.tfrecord.VarLenFeature(dtype, default)
        return dali.tfrecord.FixedLenFeature(list(spec.shape), dtype, default)

    create_index(str(workload.path()), str(index))
    pipeline = dali.Pipeline(workload.batch_size, usable_cores(), device_id=None)
    with pipeline:
        features = {key: twin(spec) for key, spec in workload.features.items()}
        outputs = dali.fn.readers.tfrecord(
            path=str(workload.path()), index_path=str(index), features=features
        )
        pipeline.set_outputs(outputs["label"], *(outputs[k] for k in features if k != "label"))
    pipeline.build()
    return pipeline


def tfx_decoder(workload: Workload) -> Any:
    kinds = {"byte": schema_pb2.BYTES, "float": schema_pb2.FLOAT, "int": schema_pb2.INT}
    schema = schema_pb2.Schema()
    for key, spec in workload.features.items():
        schema.feature.add(name=key, type=kinds[kind_of(spec)])
    return ExamplesToRecordBatchDecoder(schema.SerializeToString())


def compare(workload: Workload) -> list[str]:
    size, steps = workload.batch_size, workload.count // workload.batch_size
    loader = rio.Loader(workload.path(), workload.features, size, last_batch="drop")
    lists = [list(batch["record"]) for batch in rio.Loader(workload.path(), bytes, size)][:steps]
    parser, decoder = rio.Parser(workload.features), tfx_decoder(workload)
    with scratch() as folder:
        pipeline = dali_pipeline(workload, folder / "index")
        for labels in (
            next(with_tfrecord(workload))["label"],
            np.asarray(pipeline.run()[0].as_tensor()).ravel(),
            decoder.DecodeBatch(lists[0])["label"].flatten().to_numpy(),
        ):
            assert np.array_equal(labels, loader.peek()["label"])
        seconds = race(
            {
                "loader": functools.partial(drain, loader),
                "tfrecord": lambda: drain(with_tfrecord(workload)),
                # Its outputs stay in its own tensor lists, which spares it a conversion.
                "dali": lambda: drain(pipeline.run() for _ in range(steps)),
                "parser": lambda: drain(map(parser, lists)),
                "tfx": lambda: drain(map(decoder.DecodeBatch, lists)),
            },
            rounds=3,
        )
    seconds["tfrecord"] *= steps / SLOW_BATCHES
    pairs = (("tfrecord", "loader"), ("dali", "loader"), ("tfx", "parser"))
    return [workload.name] + [
        f"{rate(steps * size, seconds[peer])}, {times(seconds[peer], seconds[ours])}"
        for peer, ours in pairs
    ]


def main() -> None:
    describe_machine(
        *(f"{name} {version(name)}" for name in ("tfrecord", "nvidia-dali-cuda120", "tfx-bsl"))
    )
    table(
        "Other readers: their rate, and how many times as fast recordio is",
        ["Workload", "`tfrecord`, file to batches", "DALI, file to batches", "`tfx-bsl`, parsing"],
        map(compare, WORKLOADS.values()),
    )


if __name__ == "__main__":
    main()
