"""This build beside another one, such as the last release, on the reading and writing jobs.

Each build runs in several processes, since two of one build can differ by 5%. All take turns.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import os
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import recordio as rio
import recordio.mindrecord as mr
import recordio.mxnet as mx
from benchmarks.harness import ROOT, ROUNDS, describe_machine, drain, race, scratch, table
from benchmarks.workloads import WIDE, WORKLOADS, Workload

Job = Callable[[], object]
"""What is timed. It is made on first use, by a function that prepares its input."""

_PROCESSES = max(ROUNDS // 3, 3)
_ROWS = {"100 B": (76, 100_000, 256), "100 KB": (100_000, 1_500, 32)}
_FIELDS = {"name": {"type": "string"}, "label": {"type": "int32"}, "data": {"type": "bytes"}}


def _write(path: str, items: Any, method: str = "write", **options: Any) -> None:
    with (rio.ShardedWriter if options else rio.TFRecordWriter)(path, **options) as writer:
        drain(map(getattr(writer, method), items))


def _file(workload: Workload, suffix: str = "") -> str:
    if not os.path.exists(path := workload.name + suffix):
        if workload.shuffles_keys:
            _write(path, (_in_random_key_order(row) for row in workload.rows()))
        else:
            _write(path, [workload.columns()], "write_batch")
    return path


def _in_random_key_order(row: dict[str, Any]) -> bytes:
    # Each of these Examples is a tag, one byte of length, and an entry.
    entries = b"".join(rio.encode_example({key: row[key]})[2:] for key in random.sample([*row], 40))
    return bytes([0x0A, len(entries) & 0x7F | 0x80, len(entries) >> 7]) + entries


def _epoch(paths: Any, *arguments: Any, **options: Any) -> Job:
    return lambda: drain(rio.Loader(paths, *arguments, **options))


def _tfrecord_jobs(name: str, workload: Workload) -> Iterator[tuple[str, Callable[[], Job]]]:
    features, size = workload.features, workload.batch_size

    def parsing() -> Job:
        records = list(rio.TFRecordReader(_file(workload)))
        lists = [records[at : at + 256] for at in range(0, len(records), 256)]
        return lambda: drain(rio.parse_example(each, features) for each in lists)

    def small_batches() -> Job:
        columns, starts = workload.columns(), range(0, workload.count, size)
        batches = [{key: each[at : at + size] for key, each in columns.items()} for at in starts]
        return functools.partial(_write, "out", batches, "write_batch")

    def writing(items: Callable[[], Any], *arguments: str, path: str = "out") -> Callable[[], Job]:
        return lambda: functools.partial(_write, path, list(items()), *arguments)

    def shuffled() -> Job:
        return functools.partial(drain, rio.Loader(_file(workload), features, size, shuffle=True))

    yield f"{name}: file to batches", lambda: _epoch(_file(workload), features, size)
    if workload is not WIDE and name != "images":
        yield f"{name}: parse_example", parsing
    if name in ("tabular", "floats", "images"):
        yield f"{name}: shuffled epoch", shuffled
    if name in ("tabular", "tokens"):
        yield f"{name}: gzip to batches", lambda: _epoch(_file(workload, ".gz"), features, size)
        yield (
            f"{name}: to gzip",
            writing(lambda: [workload.columns()], "write_batch", path="out.gz"),
        )
    if workload is not WIDE and not workload.shuffles_keys:
        yield f"{name}: write_batch", writing(lambda: [workload.columns()], "write_batch")
        yield f"{name}: write_batch in small batches", small_batches
        yield f"{name}: write of dicts", writing(lambda: itertools.islice(workload.rows(), 5000))
        yield f"{name}: write of bytes", writing(lambda: rio.TFRecordReader(_file(workload)))


def _other_shapes() -> Iterator[tuple[str, Callable[[], Job]]]:
    tabular = WORKLOADS["tabular"]

    def small_files(by_glob: bool) -> Job:
        if not os.path.exists("small-00000-of-01000"):
            _write("small", rio.TFRecordReader(_file(tabular)), shards=1000)
        paths = [f"small-{number:05}-of-01000" for number in range(1000)]
        return _epoch("small-*" if by_glob else paths, tabular.features)

    def by_position() -> Job:
        dataset = rio.Dataset(_file(tabular), ["label"])
        return lambda: drain(map(dataset.__getitem__, range(0, tabular.count, 30)))

    for size in (1, 32, 4096):
        yield f"batch size {size}", lambda size=size: _epoch(_file(tabular), tabular.features, size)
    yield "1,000 files in a list", functools.partial(small_files, False)
    yield "1,000 files by a glob", functools.partial(small_files, True)
    yield "single records by position", by_position


def _row_jobs(name: str, size: int, count: int, batch: int) -> Iterator[tuple[str, Any]]:
    @functools.cache
    def rows() -> list[dict[str, Any]]:
        data = random.Random(0).randbytes
        return [
            {"name": f"{n:08}.jpg", "label": n % 1000, "data": data(size)} for n in range(count)
        ]

    def write_mindrecord(path: str) -> None:
        with mr.FileWriter(path) as writer:
            writer.add_schema(_FIELDS)
            for start in range(0, count, count // 10):
                writer.write_raw_data(rows()[start : start + count // 10])

    def write_rec(path: str) -> None:
        with mx.MXIndexedRecordIO(f"{path}.idx", path, "w") as writer:
            for key, row in enumerate(rows()):
                writer.write_idx(key, mx.pack(mx.IRHeader(0, key % 1000, key, 0), row["data"]))

    def reading(write: Callable[[str], None], job: Callable[[str], Job]) -> Callable[[], Job]:
        path = f"{write.__name__}-{size}"
        return lambda: (os.path.exists(path) or write(path), job(path))[1]

    def by_key(path: str) -> Job:
        reader = mx.MXIndexedRecordIO(f"{path}.idx", path, "r")
        order = random.Random(0).sample(range(count), count)
        return lambda: drain(map(reader.read_idx, order))

    for kind, write in (("MindRecord", write_mindrecord), (".rec", write_rec)):
        yield f"{kind}, {name}: writing", lambda write=write: functools.partial(write, "out")
        yield f"{kind}, {name}: Loader", reading(write, lambda path: _epoch(path, None, batch))
    rows_of = reading(write_mindrecord, lambda path: lambda: drain(mr.FileReader(path)))
    yield f"MindRecord, {name}: FileReader", rows_of
    yield (
        f".rec, {name}: read",
        reading(write_rec, lambda path: lambda: drain(mx.MXRecordIO(path, "r"))),
    )
    yield f".rec, {name}: read_idx", reading(write_rec, by_key)
    shuffled = reading(write_rec, lambda path: _epoch(path, None, batch, shuffle=True))
    yield f".rec, {name}: shuffled Loader", shuffled


def jobs() -> dict[str, Callable[[], Job]]:
    groups = [_tfrecord_jobs(each.name, each) for each in (*WORKLOADS.values(), WIDE)]
    groups += [_other_shapes(), *(_row_jobs(name, *sizes) for name, sizes in _ROWS.items())]
    return dict(itertools.chain.from_iterable(groups))


def serve() -> None:
    """For each line that names a job, print the seconds of one turn."""
    makers = jobs()
    made = functools.lru_cache(1)(lambda name: makers[name]())

    def remove_output() -> None:
        for path in Path().glob("out*"):
            path.unlink()

    for line in sys.stdin:
        print(race({"": made(line.strip())}, 1, remove_output)[""], flush=True)


def compare(other: Path, names: list[str], folder: Path) -> Iterator[list[str]]:
    def start(root: Path) -> subprocess.Popen[str]:
        code = (
            f"import sys; sys.path.insert(0, {str(root)!r}); import recordio;"
            f"sys.path.insert(0, {str(ROOT)!r}); from benchmarks.two_builds import serve; serve()"
        )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = {**os.environ, "RECORDIO_CACHE": str(folder / "cache")}
        return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment, **pipes)

    def turn(process: subprocess.Popen[str], name: str) -> float:
        assert process.stdin and process.stdout
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    with contextlib.ExitStack() as stack:
        couples = [
            [stack.enter_context(start(root)) for root in (other.resolve(), ROOT)]
            for _ in range(_PROCESSES)
        ]
        for name in names:
            rounds = itertools.islice(itertools.cycle(couples), ROUNDS)
            pairs = [(turn(theirs, name), turn(ours, name)) for theirs, ours in rounds]
            times = (
                f"{1000 * statistics.median(each):.1f} ms" for each in zip(*pairs, strict=True)
            )
            yield [name, *times, f"{statistics.median(new / old for old, new in pairs):.2f}"]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("other", type=Path, help="a checkout whose extensions are built")
    arguments.add_argument("--only", default="", help="a regular expression for the jobs' names")
    options = arguments.parse_args()
    describe_machine()
    names = [name for name in jobs() if re.search(options.only, name)]
    with scratch() as folder:
        header = ["Job", "The other build", "This build", "Ratio of times"]
        table("Two builds", header, compare(options.other, names, folder))


if __name__ == "__main__":
    main()
