"""The full shuffle of a plain file, and gzip shards on one thread and on two."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import recordio as rio
from benchmarks import with_tensorflow as peer
from benchmarks.harness import describe_machine, drain, evict, race, rate, scratch, table, times
from benchmarks.serial_share import serial_share
from benchmarks.workloads import WORKLOADS, Workload

FLOORS = {"tabular": 8, "floats": 4, "images": 3}
BUFFER = 10_000


def assert_same_rows(ours: Iterable[dict[str, Any]], theirs: Iterable[dict[str, Any]]) -> None:
    def rows(batches: Iterable[dict[str, Any]]) -> list[int]:
        return sorted(
            hash(tuple(np.asarray(value).tobytes() for value in row))
            for batch in batches
            for row in zip(*(batch[key] for key in sorted(batch)), strict=True)
        )

    assert rows(ours) == rows(theirs)


def full_shuffle(name: str) -> list[str]:
    workload = WORKLOADS[name]
    path, size = peer.file_of(workload), workload.batch_size
    theirs = peer.best_pipeline([path], workload.features, size, shuffle_buffer=BUFFER)
    ours = functools.partial(rio.Loader, path, workload.features, size, shuffle=True)
    assert_same_rows(ours(), theirs())

    def ratio(floor: float | None = None, before: Callable[[], object] = lambda: None) -> list[str]:
        # A new loader each time, since a mapped file cannot be evicted.
        turns = {"theirs": lambda: drain(theirs()), "ours": lambda: drain(ours())}
        seconds = race(turns, before=before).values()
        return [*(rate(workload.count, each) for each in seconds), times(*seconds, floor)]

    cells = [name, *ratio(FLOORS[name])]
    with mock.patch.dict(os.environ, RECORDIO_MAP_SIZE="0"):
        cells.append(ratio()[-1])
    if sys.platform != "linux":
        return [*cells, "", ""]
    return [*cells, str(serial_share(ours)), ratio(before=functools.partial(evict, path))[-1]]


def gzip_shards(workload: Workload, folder: Path) -> list[Path]:
    paths = [folder / f"{workload.name}-{shard}.gz" for shard in range(8)]
    payloads = iter(rio.TFRecordReader(peer.file_of(workload)))
    for path in paths:
        with peer.tf.io.TFRecordWriter(str(path), "GZIP") as writer:
            for payload in itertools.islice(payloads, workload.count // len(paths)):
                writer.write(payload)
    return paths


def inflating(name: str, folder: Path) -> list[str]:
    workload = WORKLOADS[name]
    paths = gzip_shards(workload, folder)
    loader = functools.partial(rio.Loader, paths, workload.features, workload.batch_size)
    shuffled = functools.partial(loader, shuffle=True, shuffle_buffer=BUFFER)
    theirs = peer.best_pipeline(paths, workload.features, workload.batch_size, "GZIP", BUFFER)
    assert_same_rows(shuffled(), theirs())
    cells = [name]
    for make, floor in ((shuffled, 1.6), (loader, None)):
        peer.assert_equal(make(threads=2), make(threads=1))
        runs = {f"{n}": functools.partial(drain, make(threads=n)) for n in (1, 2)}
        one, two = race(runs).values()
        cells += [rate(workload.count, two), times(one, two, floor)]
    return [*cells, str(serial_share(shuffled)) if sys.platform == "linux" else ""]


def main() -> None:
    describe_machine(peer.VERSION)
    header = ["Workload", "TensorFlow", "recordio", "Ratio", "Ratio, not mapped", "Serial share"]
    table(
        "A fully shuffled epoch, beside a 10,000-record buffer",
        [*header, "Ratio, cold cache"],
        map(full_shuffle, FLOORS),
    )
    with scratch() as folder:
        header = ["Workload", "Shuffle buffer", "Ratio", "File order", "Ratio", "Serial share"]
        rows = (inflating(name, folder) for name in ("tabular", "tokens", "floats"))
        table("Eight gzip shards on two threads, beside one thread", header, rows)


if __name__ == "__main__":
    main()
