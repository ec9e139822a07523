"""Training from a store with 30 ms of latency: HTTP, S3, and a stand-in for the Hub.

Each run is a new process, whose clock starts after its imports and before it opens the data.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import recordio as rio
from benchmarks.harness import KEPT, ROOT, describe_machine, drain, rate, scratch, table
from benchmarks.loopback import Server, http_server, moto_server, seaweed_server

SHARDS = 32
# moto reads a whole object for each range, and answers some 100 requests a second.
MEGABYTES, MEGABYTES_ON_MOTO = 256, 32
SIZES = {"1kB": 1000, "100kB": 100_000}
BATCH = {"1kB": 256, "100kB": 32}
SPECS = {"label": rio.FixedLenFeature((), "int64"), "data": rio.FixedLenFeature((), "bytes")}

_TURNS = 2
_TIMED = """
first, rows = 0, 0
start = time.perf_counter()
for batch in open_data():
    first, rows = first or time.perf_counter() - start, rows + len(batch["label"])
print(first, time.perf_counter() - start, rows)
"""
_OURS = """
import json, sys, time, fsspec, recordio as rio
import recordio.example.infer._infer, recordio.storage.remote._listing
url, options = sys.argv[1], json.loads(sys.argv[2])
fsspec.get_filesystem_class(url.partition("://")[0] if "://" in url else "file")
specs = {"label": rio.FixedLenFeature((), "int64"), "data": rio.FixedLenFeature((), "bytes")}
Loader = rio.Loader
def open_data():
    given = {key: value for key, value in options.items() if key != "infer"}
    return Loader(url, None if options.get("infer") else specs, **given)
"""
_LITDATA = """
import json, os, sys, time, litdata
url, options = sys.argv[1], json.loads(sys.argv[2])
def open_data():
    data = litdata.StreamingDataset(
        url, cache_dir=os.environ["RECORDIO_CACHE"], shuffle=True,
        storage_options={"endpoint_url": os.environ["AWS_ENDPOINT_URL"]},
    )
    return litdata.StreamingDataLoader(data, **options)
"""
_LITDATA_WRITER = """
import os, sys
from litdata.streaming import Cache
folder, count, size, chunk_bytes = sys.argv[1], *map(int, sys.argv[2:])
cache = Cache(folder, chunk_bytes=chunk_bytes)
for label in range(count):
    cache[label] = {"label": label, "data": os.urandom(size)}
cache.done()
cache.merge()
"""


class Run(NamedTuple):
    first: float
    seconds: float
    rows: int
    fetched: int


def isolate() -> None:
    """No client may find real credentials, or reach any other host than the one it is given."""
    for name in list(os.environ):
        if re.match(r"(?i)AWS_|FSSPEC_|HF_|LIGHTNING_|RECORDIO_CACHE|.*_proxy$", name):
            del os.environ[name]
    os.environ.update(
        dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN"], "dummy"),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
        **dict.fromkeys(["HF_HUB_DISABLE_TELEMETRY", "LITDATA_DISABLE_VERSION_CHECK"], "1"),
        AWS_EC2_METADATA_DISABLED="true",
        AWS_DEFAULT_REGION="us-east-1",
        NO_PROXY="*",
    )


def data_set(name: str, megabytes: int) -> Path:
    """Shards, with their indexes."""
    folder, size = KEPT / "remote" / f"{name}-{megabytes}", SIZES[name]
    if not folder.exists():
        count, rng = megabytes * 10**6 // size // SHARDS, np.random.default_rng(0)
        with rio.ShardedWriter(folder / "train", shards=SHARDS, index=True) as writer:
            for start in range(0, count * SHARDS, count):
                data = [rng.bytes(size) for _ in range(count)]
                writer.write_batch({"label": np.arange(start, start + count), "data": data})
    return folder


class Bench:
    """One server, and the cache of the processes that read from it."""

    def __init__(self, kind: str, server: Server, served: Path, cache: Path) -> None:
        self.kind, self._server, self._served, self._cache = kind, server, served, cache
        if kind == "S3":
            import fsspec

            os.environ["AWS_ENDPOINT_URL"] = os.environ["FSSPEC_S3_ENDPOINT_URL"] = server.url
            self._s3 = fsspec.filesystem("s3", endpoint_url=server.url)
            self._s3.mkdir("bucket")

    def put(self, name: str, files: list[Path]) -> str:
        """Add files to a folder, and give its URL."""
        for file in files:
            if self.kind == "S3":
                self._s3.pipe_file(f"bucket/{name}/{file.name}", file.read_bytes())
            else:
                (self._served / name).mkdir(exist_ok=True)
                (self._served / name / file.name).symlink_to(file)
        return f"s3://bucket/{name}/" if self.kind == "S3" else f"{self._server.url}/{name}/"

    def run(
        self,
        url: str,
        *each_process: dict[str, Any],
        cold: bool = True,
        limit: str = "10GB",
        peer: str | None = None,
    ) -> Run:
        if cold:
            shutil.rmtree(self._cache, ignore_errors=True)
        environment = os.environ | {
            "RECORDIO_CACHE": str(self._cache),
            "RECORDIO_CACHE_SIZE": limit,
        }
        command = [peer or sys.executable, "-c", (_LITDATA if peer else _OURS) + _TIMED, url]
        before = self._server.sent.value
        processes = [
            subprocess.Popen(
                [*command, json.dumps(options)], stdout=subprocess.PIPE, env=environment, cwd=ROOT
            )
            for options in each_process
        ]
        first, seconds, rows = zip(
            *(map(float, process.communicate()[0].split()[-3:]) for process in processes),
            strict=True,
        )
        return Run(max(first), max(seconds), int(sum(rows)), self._server.sent.value - before)


def _timing(run: Run) -> list[str]:
    return [f"{run.first:.2f}", f"{run.seconds:.2f}", rate(run.rows, run.seconds)]


def _median(runs: list[Run]) -> Run:
    return Run(*(statistics.median_low(values) for values in zip(*runs, strict=True)))


def epochs(bench: Bench, name: str, megabytes: int, litdata: str | None) -> Iterator[list[str]]:
    folder, count = data_set(name, megabytes), megabytes * 10**6 // SIZES[name]
    shards = sorted(path for path in folder.iterdir() if path.suffix != ".rioidx")
    size, url = sum(path.stat().st_size for path in shards), bench.put(name, shards)
    plain = {"batch_size": BATCH[name]}
    shuffled = plain | {"shuffle": True, "infer": True}

    def row(title: str, run: Run, note: str = "", rows: int = count) -> list[str]:
        assert run.rows == rows, (title, run)
        return [title, *_timing(run), f"{run.fetched / (size * rows / count):.3f}", note]

    in_order = bench.run(url, plain)
    yield row("A plain pass", in_order)
    cold = bench.run(url, shuffled)
    yield row("Shuffled, cold", cold, f"{cold.seconds / in_order.seconds:.2f} of the plain time")
    turns = [
        [bench.run(at, shuffled, cold=False) for at in (url, str(folder))] for _ in range(_TURNS)
    ]
    warm, local = (_median(list(runs)) for runs in zip(*turns, strict=True))
    steady = (local.seconds - local.first) / (warm.seconds - warm.first)
    shares = f"{steady:.0%} of the local rate, or {local.seconds / warm.seconds:.0%} with opening"
    yield row("Shuffled, again in a new process", warm, shares)
    yield row("Shuffled, local files", local)
    ranks = [shuffled | {"rank": rank, "world_size": 4} for rank in range(4)]
    yield row("Four ranks with one cache, cold", bench.run(url, *ranks))

    buffered = plain | {"shuffle": True, "shuffle_buffer": 10**7 // SIZES[name]}
    yield row("Specs, a shuffle buffer of 10 MB: cold", bench.run(url, buffered))
    yield row("The same, again", bench.run(url, buffered, cold=False))

    bench.put(name, sorted(folder.glob("*.rioidx")))
    yield row("Shipped index, specs: shuffled, cold", bench.run(url, plain | {"shuffle": True}))
    yield row("The same, again", bench.run(url, plain | {"shuffle": True}, cold=False))
    part, rows = f"{url}train-0000[0-3]-of-{SHARDS:05}", count * 4 // SHARDS
    run = bench.run(part, plain | {"rank": 1, "world_size": 4}, limit="0")
    yield row("No cache, shipped index: a rank in order", run, f"Of {rows:,} records", run.rows)
    # Each record is a request now, so a whole epoch takes a smaller set.
    few, rows = folder.with_name(f"{folder.name}-few"), min(rows, 1000)
    shutil.rmtree(few, ignore_errors=True)
    with rio.ShardedWriter(few / "train", shards=1, index=True) as writer:
        writer.write_batch(rio.Dataset(folder, SPECS)[:rows])
    part = bench.put(few.name, sorted(few.iterdir()))
    run = bench.run(part, {"batch_size": 32, "shuffle": True, "prefetch": 4}, limit="0")
    yield row("No cache, shipped index: shuffled", run, f"Of {rows:,} records", rows)

    if litdata and bench.kind == "S3":
        if not (chunks := folder.with_name(f"{folder.name}-litdata")).exists():
            arguments = map(str, (chunks, count, SIZES[name], megabytes * 10**6 // SHARDS))
            subprocess.run([litdata, "-c", _LITDATA_WRITER, *arguments], check=True)
        url = bench.put(chunks.name, sorted(each for each in chunks.iterdir() if each.is_file()))
        for workers in (0, 2):
            for title, is_cold in (("cold", True), ("again", False)):
                run = bench.run(url, plain | {"num_workers": workers}, cold=is_cold, peer=litdata)
                yield row(f"litdata, {workers} workers: shuffled, {title}", run)


def small_files(bench: Bench, folder: Path) -> list[str]:
    paths = [folder / f"small-{number:03}" for number in range(200)]
    for path in paths:
        with rio.TFRecordWriter(path) as writer:
            writer.write_batch({"label": np.arange(12), "data": [os.urandom(1000)] * 12})
    run = bench.run(bench.put("small", paths), {})
    assert run.rows == 2400
    return [bench.kind, f"{run.seconds:.2f}"]


def hub_calls(folder: Path) -> Iterator[list[object]]:
    from tests.support.hub import Hub
    from tests.support.web_server import WebServer

    with rio.TFRecordWriter(folder / "shard") as writer:
        writer.write_batch({"label": np.arange(12), "data": [os.urandom(1000)] * 12})
    with WebServer() as network, Hub(network) as hub:
        os.environ.update(HF_ENDPOINT=hub.url, HF_HOME=str(folder), RECORDIO_CACHE=str(folder))
        hub.files = {f"d/train-{at:05}": (folder / "shard").read_bytes() for at in range(256)}
        loader = rio.Loader("hf://datasets/o/d/d/train-*", SPECS, shuffle=True)
        for step in ("Opening", "The first epoch", "The second epoch"):
            if step != "Opening":
                drain(loader)
            yield [step, hub.api_calls, hub.downloads]
            hub.api_calls = hub.downloads = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litdata", metavar="PYTHON", help="An interpreter that has litdata.")
    parser.add_argument("--weed", default=shutil.which("weed"), help="SeaweedFS; or else moto.")
    parser.add_argument("--servers", nargs="*", choices=["HTTP", "S3"], default=["HTTP", "S3"])
    parser.add_argument("--sets", nargs="*", choices=list(SIZES), default=list(SIZES))
    arguments = parser.parse_args()
    isolate()
    describe_machine()
    header = ["", "First batch, s", "Epoch, s", "Rate", "Fetched / wanted", ""]
    small = []
    for kind in arguments.servers:
        with contextlib.ExitStack() as stack:
            folder, megabytes = stack.enter_context(scratch()), MEGABYTES
            if kind == "HTTP":
                program, server = kind, http_server(folder)
            elif arguments.weed:
                program, server = "SeaweedFS", seaweed_server(arguments.weed, folder)
            else:
                program, server, megabytes = "moto", moto_server(), MEGABYTES_ON_MOTO
            bench = Bench(kind, stack.enter_context(server), folder, folder / "cache")
            for name in arguments.sets:
                title = f"{program}: {megabytes} MB of {name} records in {SHARDS} shards"
                table(title, header, epochs(bench, name, megabytes, arguments.litdata))
            small.append(small_files(bench, folder))
    table("200 files of 12 kB in order", ["Server", "Seconds"], small)
    with scratch() as folder:
        table("256 shards on hf://", ["", "API calls", "Downloads"], hub_calls(folder))


if __name__ == "__main__":
    main()
