"""From columns, dicts and bytes to a file, beside TensorFlow's row-by-row way."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import recordio as rio
from benchmarks import with_tensorflow as peer
from benchmarks.harness import describe_machine, race, rate, scratch, table, times
from benchmarks.with_tensorflow import tf
from benchmarks.workloads import WORKLOADS, Workload

BATCH_FLOORS = {"tabular": 50, "tokens": 15, "floats": 5, "images": 1, "varlen": 10}
DICT_FLOORS = {"tabular": 8}
# The slow contenders write about this many bytes of each workload, and not all of it.
SAMPLE_BYTES = 8_000_000
PLAIN_WRITE_SIZE = 1 << 18


class Job:
    """One workload in memory, and the ways to write it."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.name = workload.name
        self.path = folder / "written.tfrecord"
        self.count = workload.count
        self.columns = workload.columns()
        self.batches([self.columns])
        self.content = memoryview(self.path.read_bytes())
        self.payloads = list(rio.TFRecordReader(self.path))
        sample = min(self.count, self.count * SAMPLE_BYTES // len(self.content))
        self.rows = list(itertools.islice(workload.rows(), sample))
        self.sample = self.cut(0, sample)
        size = workload.batch_size
        self.small_batches = [self.cut(at, at + size) for at in range(0, self.count, size)]
        parse = tf.train.Example.FromString
        for row, payload in zip(self.rows, self.payloads, strict=False):
            # With specs, an empty row keeps its kind, as it does in TensorFlow's record.
            assert parse(rio.encode_example(row, workload.features)) == parse(peer.example(row))
            assert rio.encode_example(row) == payload

    def cut(self, start: int, stop: int) -> dict[str, Any]:
        return {key: column[start:stop] for key, column in self.columns.items()}

    def batches(self, batches: Iterable[dict[str, Any]], compression: str = "") -> None:
        with rio.TFRecordWriter(self.path, compression) as writer:
            for columns in batches:
                writer.write_batch(columns)

    def one_by_one(self, open_writer: Any, records: Iterable[Any], compression: str = "") -> None:
        with open_writer(str(self.path), compression) as writer:
            for record in records:
                writer.write(record)

    def theirs(self, compression: str = "") -> None:
        self.one_by_one(tf.io.TFRecordWriter, map(peer.example, self.rows), compression)

    def plain_write(self) -> None:
        with open(self.path, "wb", buffering=0) as file:
            for start in range(0, len(self.content), PLAIN_WRITE_SIZE):
                file.write(self.content[start : start + PLAIN_WRITE_SIZE])

    def seconds_each(self, *contenders: tuple[int, Callable[[], object]]) -> list[float]:
        """Race pairs of a record count and a call. Freeing the last file is not timed."""
        calls = {str(place): call for place, (_, call) in enumerate(contenders)}
        seconds = race(calls, before=lambda: self.path.unlink(missing_ok=True)).values()
        return [total / count for total, (count, _) in zip(seconds, contenders, strict=True)]


def from_values(job: Job) -> list[str]:
    theirs, whole, small, dicts, limit = job.seconds_each(
        (len(job.rows), job.theirs),
        (job.count, lambda: job.batches([job.columns])),
        (job.count, lambda: job.batches(job.small_batches)),
        (len(job.rows), lambda: job.one_by_one(rio.TFRecordWriter, job.rows)),
        (job.count, job.plain_write),
    )
    return [
        *(rate(1, theirs), rate(1, whole), times(theirs, whole, BATCH_FLOORS[job.name])),
        *(times(theirs, small), times(theirs, dicts, DICT_FLOORS.get(job.name))),
        *(rate(1, limit), f"{limit / whole:.0%}"),
    ]


def from_bytes(job: Job) -> list[str]:
    theirs, ours = job.seconds_each(
        (job.count, lambda: job.one_by_one(tf.io.TFRecordWriter, job.payloads)),
        (job.count, lambda: job.one_by_one(rio.TFRecordWriter, job.payloads)),
    )
    return [rate(1, theirs), rate(1, ours), times(theirs, ours, 1)]


def with_gzip(job: Job) -> list[str]:
    contenders = (lambda: job.theirs("GZIP"), lambda: job.batches([job.sample], "gzip"))
    theirs, ours = job.seconds_each(*((len(job.rows), call) for call in contenders))
    sizes = []
    for call in contenders:
        call()
        sizes.append(job.path.stat().st_size)
    return [rate(1, theirs), rate(1, ours), times(theirs, ours), f"{sizes[1] / sizes[0]:.0%}"]


def measured(measure: Callable[[Job], list[str]]) -> Iterator[list[str]]:
    for name in BATCH_FLOORS:
        with scratch() as folder:
            yield [name, *measure(Job(WORKLOADS[name], folder))]


def main() -> None:
    describe_machine(peer.VERSION)
    header = ["Workload", "TensorFlow", "recordio", "Ratio"]
    more = ["In small batches", "`write(dict)`", "Plain write of the same bytes", "Share of that"]
    table("`write_batch` to a file", [*header, *more], measured(from_values))
    table("`write` of ready bytes", header, measured(from_bytes))
    table("`write_batch` to a gzip file", [*header, "Our size to theirs"], measured(with_gzip))


if __name__ == "__main__":
    main()
