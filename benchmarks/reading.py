"""From files and from lists of bytes to batches, beside TensorFlow."""

from __future__ import annotations

import argparse
import functools
import itertools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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
from benchmarks.workloads import WIDE, WORKLOADS, Workload

FILE_FLOORS = {"tabular": 6, "shuffled": 5, "tokens": 4, "floats": 4, "images": 3.5, "varlen": 6}
PARSE_FLOORS = {"tabular": 4, "shuffled": 3, "tokens": 3, "floats": 3, "varlen": 5}
GZIP_FLOORS = {"tabular": 3, "tokens": 2.5}
HEADER = ["Workload", "TensorFlow", "recordio", "Ratio"]


def _race_from_files(
    workload: Workload,
    paths: Sequence[Path],
    batch_size: int,
    compression: str = "",
    **others: Any,
) -> dict[str, float]:
    theirs = peer.best_pipeline(paths, workload.features, batch_size, compression)
    ours = functools.partial(rio.Loader, paths, workload.features, batch_size)
    peer.assert_equal(ours(), theirs())
    return race({"theirs": lambda: drain(theirs()), "ours": lambda: drain(ours()), **others})


def _row(name: str, count: int, seconds: dict[str, float], floor: float | None = None) -> list[str]:
    theirs, ours = seconds["theirs"], seconds["ours"]
    return [name, rate(count, theirs), rate(count, ours), times(theirs, ours, floor)]


def file_to_batches(ratios: dict[str, float]) -> Iterator[list[str]]:
    for name, workload in WORKLOADS.items():
        path, size = peer.file_of(workload), workload.batch_size
        loader = functools.partial(rio.Loader, path, workload.features, size)
        seconds = _race_from_files(
            workload,
            [path],
            size,
            one=lambda loader=loader: drain(loader(threads=1)),
            two=lambda loader=loader: drain(loader(threads=2)),
            limit=lambda path=path: drain(rio.TFRecordReader(path)._blocks()),
        )
        ratios[name] = seconds["theirs"] / seconds["ours"]
        others = [rate(workload.count, seconds[key]) for key in ("one", "two", "limit")]
        share = f"{seconds['limit'] / seconds['ours']:.0%}"
        yield [*_row(name, workload.count, seconds, FILE_FLOORS[name]), *others, share]


def parsing_alone(ratios: dict[str, float]) -> Iterator[list[str]]:
    for name, floor in PARSE_FLOORS.items():
        workload = WORKLOADS[name]
        records = list(rio.TFRecordReader(peer.file_of(workload)))
        lists = [records[at : at + 256] for at in range(0, len(records) - 255, 256)]
        tensors = [peer.tf.constant(batch) for batch in lists]
        theirs = peer.parse_function(workload.features)
        ours = functools.partial(rio.parse_example, features=workload.features)
        peer.assert_equal(map(ours, lists), map(peer.as_numpy, map(theirs, tensors)))
        seconds = race(
            {
                "theirs": lambda run=theirs, given=tensors: drain(map(run, given)),
                "ours": lambda run=ours, given=lists: drain(map(run, given)),
            }
        )
        ratios[name] = seconds["theirs"] / seconds["ours"]
        yield _row(name, 256 * len(lists), seconds, floor)


def gzip_to_batches(ratios: dict[str, float]) -> Iterator[list[str]]:
    for name, floor in GZIP_FLOORS.items():
        workload = WORKLOADS[name]
        seconds = _race_from_files(workload, [peer.file_of(workload, "GZIP")], 256, "GZIP")
        ratios[name] = seconds["theirs"] / seconds["ours"]
        yield _row(name, workload.count, seconds, floor)


def other_shapes() -> Iterator[list[str]]:
    tabular = WORKLOADS["tabular"]
    path = peer.file_of(tabular)
    with scratch() as folder:
        # TensorFlow takes a millisecond for each batch, so the smallest get fewer records.
        for size, count in ((1, 1000), (32, 16_000), (4096, tabular.count)):
            with rio.TFRecordWriter(part := folder / f"first-{count}") as writer:
                drain(map(writer.write, itertools.islice(rio.TFRecordReader(path), count)))
            yield _row(
                f"tabular, batch size {size}", count, _race_from_files(tabular, [part], size)
            )
        yield _row(WIDE.name, WIDE.count, _race_from_files(WIDE, [peer.file_of(WIDE)], 256))
        with rio.ShardedWriter(folder / "small", shards=1000) as shards:
            drain(map(shards.write, rio.TFRecordReader(path)))
        seconds = _race_from_files(tabular, shards.paths, 256)
        yield _row("tabular in 1,000 files", tabular.count, seconds)


_READ_ALL = """
import sys, recordio
from benchmarks.workloads import WORKLOADS
workload = WORKLOADS[sys.argv[1]]
for batch in recordio.Loader(sys.argv[2], workload.features, workload.batch_size):
    pass
"""


def peak_memory() -> Iterator[list[str]]:
    for name, workload in WORKLOADS.items():
        path = peer.file_of(workload)
        with scratch() as folder:
            data = path.read_bytes()
            with open(folder / "larger", "wb") as larger:
                larger.writelines([data] * 10)
            peaks = [in_new_process(_READ_ALL, name, each)[0] for each in (path, larger.name)]
        yield [name, *(f"{peak:.0f} MB{' (OVER 200 MB)' * (peak >= 200)}" for peak in peaks)]


_IMPORT = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import recordio
imported = time.perf_counter()
recordio.Loader, recordio.TFRecordWriter, recordio.parse_example
print(middle - start, imported - middle, time.perf_counter() - middle)
"""


def import_time() -> Iterator[list[str]]:
    runs = [in_new_process(_IMPORT) for _ in range(9)]
    names = ("numpy", "then recordio", "then recordio and its loader, writer and parser")
    for column, name in enumerate(names):
        yield [name, f"{1000 * statistics.median(run[column] for run in runs):.0f} ms"]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    chart = arguments.parse_args().chart
    describe_machine(peer.VERSION)
    files, parsing, gzip = {}, {}, {}
    more = ["One thread", "Two threads", "Read and CRC alone, one core", "Share of that"]
    table("File to batches", [*HEADER, *more], file_to_batches(files))
    table("`parse_example` on a list of bytes", HEADER, parsing_alone(parsing))
    table("Gzip file to batches", HEADER, gzip_to_batches(gzip))
    table("Other shapes", HEADER, other_shapes())
    table("Peak memory", ["Workload", "Its file", "A file ten times larger"], peak_memory())
    table("Importing", ["Module", "Time"], import_time())
    if chart:
        from benchmarks.chart import draw

        draw(chart, {"File to batches": files, "parse_example": parsing, "Gzip to batches": gzip})


if __name__ == "__main__":
    main()
