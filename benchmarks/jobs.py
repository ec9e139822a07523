"""Whole input jobs on words, click logs, sequences and long lists, beside TensorFlow."""

from __future__ import annotations

import argparse
import functools
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import recordio as rio
from benchmarks import serial_share
from benchmarks.harness import cached_afresh, describe_machine, drain, race, rate, table, times
from benchmarks.workloads import CLICKS, FRAMES, LISTS, STEPS, WORDS, WORKLOADS, Workload


class Job(NamedTuple):
    workload: Workload
    floor: float = 0
    goal: float = 0
    respecify: Callable[[Any], Any] = lambda features: features
    """Gives the specs that the job reads with, from the workload's own."""

    def features(self) -> Any:
        return self.respecify(self.workload.features)

    def loader(self, threads: int | None) -> Callable[[], rio.Loader]:
        path, size = self.workload.path(), self.workload.batch_size
        return functools.partial(rio.Loader, path, self.features(), size, threads=threads)


def _hashed(features: dict[str, Any]) -> dict[str, Any]:
    hashed = rio.FixedLenFeature((), rio.Hashed(10**6), b"")
    return {key: hashed if spec.dtype is bytes else spec for key, spec in features.items()}


def _as_arrays(schema: rio.Schema) -> rio.Schema:
    frames = {"rgb": rio.RawFeature([1024], "uint8"), "audio": rio.RawFeature([128], "uint8")}
    return rio.Schema(schema.features, frames)


JOBS = {
    "words": Job(WORDS, 2.5, 5),
    "clicks": Job(CLICKS, 5, 8),
    "clicks, hashed": Job(CLICKS, 6, 10, _hashed),
    "frames": Job(FRAMES, 3.3, 4.5),
    "frames, as arrays": Job(FRAMES, 4, 6, _as_arrays),
    "steps": Job(STEPS, 6.5, 10),
    "long lists": Job(LISTS, 4, 5),
    "tokens": Job(WORKLOADS["tokens"], 9, 12),
}


def _ready(job: Job) -> Job:
    """TensorFlow is imported only if it has to write the file."""
    if not job.workload.path().exists():
        from benchmarks.with_tensorflow import file_of

        file_of(job.workload)
    cached_afresh(job.workload.path())
    return job


def beside_tensorflow(jobs: dict[str, Job], threads: int | None) -> None:
    from benchmarks import with_tensorflow as peer

    def row(name: str, job: Job) -> list[str]:
        workload, ours = job.workload, job.loader(threads)
        theirs = peer.best_pipeline([peer.file_of(workload)], job.features(), workload.batch_size)
        peer.assert_equal(ours(), theirs())
        seconds = race({"theirs": lambda: drain(theirs()), "ours": lambda: drain(ours())}).values()
        rates = (rate(workload.count, each) for each in seconds)
        return [name, *rates, times(*seconds, job.floor), f"{job.floor}x", f"{job.goal}x"]

    describe_machine(peer.VERSION)
    header = ["Job", "TensorFlow", "recordio", "Ratio", "Floor", "Goal"]
    table("Whole jobs", header, map(row, jobs, jobs.values()))


def alone(jobs: dict[str, Job], threads: int | None) -> None:
    def rows() -> Iterator[list[str]]:
        for name, job in jobs.items():
            ours = job.loader(threads)
            seconds = race({name: lambda ours=ours: drain(ours())})[name]
            yield [name, rate(job.workload.count, seconds), f"{1000 * seconds:.1f} ms"]

    describe_machine()
    table("Whole jobs", ["Job", "recordio", "An epoch"], rows())


def serial_shares(jobs: dict[str, Job], threads: int | None) -> None:
    def row(name: str, job: Job) -> list[str]:
        share = serial_share.serial_share(job.loader(threads))
        return [name, f"{share.gil:.1%}", f"{share.lock:.1%}", str(share)]

    serial_share.check()
    header = ["Job", "Under the GIL", "Under the planning lock alone", "Serial share"]
    table("Serial shares", header, map(row, jobs, jobs.values()))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", default="", help="a regular expression for the jobs' names")
    arguments.add_argument("--alone", action="store_true", help="do not time TensorFlow")
    arguments.add_argument("--serial", action="store_true", help="only measure serial shares")
    arguments.add_argument("--threads", type=int, help="the loader's argument")
    options = arguments.parse_args()

    def chosen(jobs: dict[str, Job]) -> dict[str, Job]:
        return {name: _ready(job) for name, job in jobs.items() if re.search(options.only, name)}

    if not options.serial:
        (alone if options.alone else beside_tensorflow)(chosen(JOBS), options.threads)
    if options.serial or (sys.platform == "linux" and not options.alone):
        older = {name: Job(workload) for name, workload in WORKLOADS.items()}
        serial_shares(chosen(older | JOBS), options.threads)


if __name__ == "__main__":
    main()
