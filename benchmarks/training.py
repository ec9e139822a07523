"""The index, resuming and worker processes."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import recordio as rio
from benchmarks import with_tensorflow as peer
from benchmarks.harness import (
    describe_machine,
    drain,
    in_new_process,
    race,
    rate,
    scratch,
    table,
    times,
)
from benchmarks.workloads import WORKLOADS

SHUFFLED = ("tabular", "floats", "images")
ID = {"id": rio.FixedLenFeature((), "int64")}


def first_index(name: str, cache: Path) -> list[str]:
    workload = WORKLOADS[name]
    path = peer.file_of(workload)
    seconds = race(
        {
            "index": lambda: len(rio.Dataset(path, bytes)),
            "epoch": lambda: drain(rio.Loader(path, workload.features, workload.batch_size)),
        },
        before=lambda: shutil.rmtree(cache, ignore_errors=True),
    )
    index, epoch = seconds.values()
    return [name, f"{1000 * index:.1f} ms", rate(workload.count, index), f"{index / epoch:.1f}"]


_START = """
import sys, time, recordio as rio
features, Loader = {"id": rio.FixedLenFeature((), "int64")}, rio.Loader
start = time.perf_counter()
batches = iter(Loader(sys.argv[1], features, shuffle=True))
next(batches)
first = time.perf_counter()
for _ in range(2000):
    next(batches)
print(first - start, time.perf_counter() - first)
"""


def numbered_file(path: Path, count: int) -> Path:
    with rio.TFRecordWriter(path) as writer:
        writer.write_batch({"id": np.arange(count)})
    return path


def start_up(path: Path, count: int) -> list[str]:
    building, _, building_peak = in_new_process(_START, path)
    cached, batches, peak = sorted(in_new_process(_START, path) for _ in range(5))[2]
    return [
        f"{count:,}",
        f"{1000 * building:.0f} ms, {building_peak:.0f} MB",
        f"{1000 * cached:.0f} ms, {peak:.0f} MB",
        rate(2000 * 256, batches),
    ]


def resuming(path: Path) -> Iterator[list[str]]:
    def resume(state: dict[str, object], shuffle: bool) -> None:
        loader = rio.Loader(path, ID, shuffle=shuffle)
        loader.load_state_dict(state)
        next(iter(loader))

    for shuffle in (False, True):
        loader = rio.Loader(path, ID, shuffle=shuffle)
        contenders = {}
        for percent in (1, 99):
            # Getting there by reading would take most of this section's time.
            state = loader.state_dict() | {"step": len(loader) * percent // 100}
            contenders[f"{percent}"] = functools.partial(resume, state, shuffle)
        seconds = race(contenders).values()
        yield ["shuffled" if shuffle else "in order", *(f"{1000 * s:.1f} ms" for s in seconds)]


def in_pure_python(batch: rio.Batch) -> rio.Batch:
    batch["mixed"] = np.array(
        [sum(number * step % 7 for step in range(500)) for number in batch["id"].tolist()]
    )
    return batch


def transforms(path: Path, count: int) -> Iterator[list[str]]:
    options = {"1 process": {"processes": 1}, "2 processes": {"processes": 2}, "threads": {}}
    loaders = {
        name: rio.Loader(path, ID, transform=in_pure_python, **each)
        for name, each in options.items()
    }
    seconds = race({name: functools.partial(drain, each) for name, each in loaders.items()}, 3)
    for name, taken in seconds.items():
        floor = 1.6 if name == "2 processes" else None
        yield [name, rate(count, taken), times(seconds["1 process"], taken, floor)]


def main() -> None:
    describe_machine(peer.VERSION)
    with scratch() as folder:
        os.environ["RECORDIO_CACHE"] = str(cache := folder / "cache")
        # Before TensorFlow has started threads, which would make each fork slow.
        header = ["Workers", "Records", "Ratio"]
        table(
            "A pure-Python transform",
            header,
            transforms(numbered_file(folder / "few", 60_000), 60_000),
        )
        header = ["Workload", "Time", "Records", "In epochs"]
        table("The first index", header, (first_index(name, cache) for name in SHUFFLED))
        paths = {count: numbered_file(folder / str(count), count) for count in (10**6, 10**7)}
        table(
            "To the first shuffled batch in a new process, and peak memory",
            ["Records", "Building the index", "With a cached index", "Rate after that"],
            (start_up(path, count) for count, path in paths.items()),
        )
        header = ["Order", "At 1% of the epoch", "At 99%"]
        table("Resuming among 10 million records", header, resuming(paths[10**7]))


if __name__ == "__main__":
    main()
