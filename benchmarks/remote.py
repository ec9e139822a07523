"""Training from a store with 30 ms of latency: HTTP, S3, and a stand-in for the Hub.

Each run is a new process, whose clock starts after its imports and before it opens the data.
Times are medians of three rounds, or of nine from the cache, or beside litdata the better of two.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import recordio as rio
from benchmarks.harness import KEPT, ROOT, describe_machine, drain, rate, scratch, table
from benchmarks.loopback import Server, http_server, moto_server, seaweed_server

SHARDS = 32
# moto reads a whole object for each range, and answers some 100 requests a second.
MEGABYTES, MEGABYTES_ON_MOTO = 1000, 32
# A local epoch over 1,000 MB of long records is over about as soon as a store has been opened.
LARGER = 8
LITDATA_CHUNK_BYTES = 8_000_000
SIZES = {"1kB": 1000, "100kB": 100_000}
BATCH = {"1kB": 256, "100kB": 32}
SPECS = {"label": rio.FixedLenFeature((), "int64"), "data": rio.FixedLenFeature((), "bytes")}

_ROUNDS = 3
_TIMED = """
first, rows, seconds, epochs = 0, 0, [], options.pop("epochs", 1)
start = time.perf_counter()
loader = open_data()
for _ in range(epochs):
    for batch in loader:
        first, rows = first or time.perf_counter() - start, rows + len(batch["label"])
    seconds.append(time.perf_counter() - start - sum(seconds))
print(first, seconds[0], seconds[-1], rows / epochs)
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
    """The seconds to the first batch and through the first epoch, and those of the last epoch."""

    first: float
    seconds: float
    last: float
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
        first, seconds, last, rows = zip(
            *(map(float, process.communicate()[0].split()[-4:]) for process in processes),
            strict=True,
        )
        fetched = self._server.sent.value - before
        return Run(max(first), max(seconds), max(last), int(sum(rows)), fetched)


def medians(count: int = _ROUNDS, /, **contenders: Callable[[], Run]) -> dict[str, Run]:
    """They take turns, in this order. Of two rounds, the better one counts."""
    rounds = [[run() for run in contenders.values()] for _ in range(count)]
    return {
        name: Run(*map(statistics.median_low, zip(*runs, strict=True)))
        for name, runs in zip(contenders, zip(*rounds, strict=True), strict=True)
    }


def at_most(title: str, figure: float, limit: float, note: str = "") -> list[str]:
    return [title, f"{figure:.3g}", f"at most {limit}", "yes" if figure <= limit else "NO", note]


def at_least(title: str, figure: float, limit: float, note: str = "") -> list[str]:
    return [title, f"{figure:.3g}", f"at least {limit}", "yes" if figure >= limit else "NO", note]


class Stored:
    """A data set on a server, once as it was written and once with its indexes."""

    def __init__(self, bench: Bench, name: str, megabytes: int) -> None:
        self.bench, self.name, self.folder = bench, name, data_set(name, megabytes)
        shards = sorted(path for path in self.folder.iterdir() if path.suffix != ".rioidx")
        self.size = sum(path.stat().st_size for path in shards)
        self.count = len(rio.Dataset(self.folder, SPECS))
        self.url = bench.put(self.folder.name, shards)

    @functools.cached_property
    def indexed(self) -> str:
        return self.bench.put(f"{self.folder.name}-indexed", sorted(self.folder.iterdir()))

    def run(self, url: str, cold: bool = True, peer: str | None = None, **options: Any) -> Run:
        run = self.bench.run(url, {"batch_size": BATCH[self.name], **options}, cold=cold, peer=peer)
        assert run.rows == self.count, (options, run)
        return run


def from_the_cache(data: Stored) -> Iterator[list[str]]:
    again = functools.partial(data.run, cold=False, shuffle=True, infer=True)
    for path in data.folder.iterdir():  # Or a cold disk would flatter the cache.
        path.read_bytes()
    warm, local = medians(
        3 * _ROUNDS, warm=lambda: again(data.url), local=lambda: again(str(data.folder))
    ).values()
    yield at_most("Again in a new process: fetched / set", warm.fetched / data.size, 0.02)
    note = f"{warm.seconds:.2f} s and {local.seconds:.2f} s"
    yield at_least("Its rate / the local rate", local.seconds / warm.seconds, 0.8, note)
    steady = (local.seconds - local.first) / (warm.seconds - warm.first)
    note = f"which comes {warm.first - local.first:.2f} s later than from local files"
    yield at_least("The same from the first batch on", steady, 0.8, note)


def with_a_cache(data: Stored) -> Iterator[list[str]]:
    plain, cold = medians(
        plain=lambda: data.run(data.url), cold=lambda: data.run(data.url, shuffle=True, infer=True)
    ).values()
    yield at_most("Cold, shuffled, no specs: fetched / set", cold.fetched / data.size, 1.2)
    note = f"{cold.seconds:.2f} s and {plain.seconds:.2f} s; first batch after {cold.first:.2f} s"
    yield at_most("Its time / a plain pass's", cold.seconds / plain.seconds, 2, note)
    yield from from_the_cache(data)
    options = {"batch_size": BATCH[data.name], "shuffle": True, "infer": True, "world_size": 4}
    run = data.bench.run(data.url, *(options | {"rank": rank} for rank in range(4)))
    assert run.rows == data.count, run
    yield at_most("Four ranks with one cache: fetched / set", run.fetched / data.size, 1.3)


def without_a_cache(data: Stored) -> Iterator[list[str]]:
    """Each record of a shuffle is a request now, so these take a part of the set."""

    def row(title: str, url: str, limit: float, **options: Any) -> list[str]:
        run = data.bench.run(url, options, limit="0")
        share = run.fetched / (data.size * run.rows / data.count)
        return at_most(f"No cache, shipped index, {title}", share, limit, f"{run.rows:,} records")

    part, size = f"{data.indexed}train-0000[0-3]-of-{SHARDS:05}", BATCH[data.name]
    yield row("a rank in order: fetched / share", part, 1.3, batch_size=size, rank=1, world_size=4)
    with scratch() as few:
        with rio.ShardedWriter(few / "train", shards=1, index=True) as writer:
            writer.write_batch(rio.Dataset(data.folder, SPECS)[: min(data.count // 8, 1000)])
        part = data.bench.put(f"{data.name}-few", sorted(few.iterdir()))
        yield row("shuffled: fetched / set", part, 2, batch_size=32, shuffle=True, prefetch=4)


def beside_litdata(data: Stored, python: str) -> Iterator[list[str]]:
    """Two epochs in one process, from an empty cache.

    litdata reads a copy in its own format, with an index, and shuffles its chunks and then the rows
    of each. Ours is most like that with a shuffle buffer. Its figures are the better of two setups.
    """
    if not (chunks := data.folder.with_name(f"{data.folder.name}-litdata")).exists():
        arguments = map(str, (chunks, data.count, SIZES[data.name], LITDATA_CHUNK_BYTES))
        subprocess.run([python, "-c", _LITDATA_WRITER, *arguments], check=True)
    url = data.bench.put(chunks.name, sorted(each for each in chunks.iterdir() if each.is_file()))
    ours = functools.partial(data.run, epochs=2, shuffle=True)
    theirs = functools.partial(data.run, url, peer=python, epochs=2)
    alone, buffered, shipped = medians(
        2,
        alone=lambda: theirs(num_workers=0),
        buffered=lambda: ours(data.url, shuffle_buffer=10**7 // SIZES[data.name]),
        shipped=lambda: ours(data.indexed),
    ).values()
    workers = theirs(num_workers=2)
    best = Run(*map(min, alone, workers))
    for title, run in {
        "litdata": alone,
        "litdata, 2 workers, run once": workers,
        "A shuffle buffer of 10 MB, no index": buffered,
        "A full shuffle, shipped index": shipped,
        "A full shuffle, no index, run once": ours(data.url),
    }.items():
        figures = [f"{run.first:.2f}", rate(run.rows, run.seconds), rate(run.rows, run.last)]
        leads = (
            "yes" if mine < peers else "NO" for mine, peers in zip(run[:3], best, strict=False)
        )
        yield [title, *figures, "" if title.startswith("litdata") else ", ".join(leads)]


def small_files(bench: Bench, folder: Path) -> list[str]:
    paths = [folder / f"small-{number:03}" for number in range(200)]
    for path in paths:
        with rio.TFRecordWriter(path) as writer:
            writer.write_batch({"label": np.arange(12), "data": [os.urandom(1000)] * 12})
    url = bench.put("small", paths)
    (run,) = medians(run=lambda: bench.run(url, {})).values()
    assert run.rows == 2400
    return at_most(f"{bench.kind}: 200 files of 12 kB in order, seconds", run.seconds, 1.66)


def hub_calls(folder: Path) -> Iterator[list[str]]:
    from tests.support.hub import Hub
    from tests.support.web_server import WebServer

    with rio.TFRecordWriter(folder / "shard") as writer:
        writer.write_batch({"label": np.arange(12), "data": [os.urandom(1000)] * 12})
    with WebServer() as network, Hub(network) as hub:
        os.environ.update(HF_ENDPOINT=hub.url, HF_HOME=str(folder), RECORDIO_CACHE=str(folder))
        hub.files = {f"d/train-{at:05}": (folder / "shard").read_bytes() for at in range(256)}
        loader = rio.Loader("hf://datasets/o/d/d/train-*", SPECS, shuffle=True)
        for step in ("opening", "the first epoch", "the second epoch"):
            if step != "opening":
                drain(loader)
            title = f"hf://, 256 shards: API calls of {step}"
            yield at_most(title, hub.api_calls, 9, f"{hub.downloads} downloads")
            hub.api_calls = hub.downloads = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litdata", metavar="PYTHON", help="An interpreter that has litdata.")
    parser.add_argument("--weed", default=shutil.which("weed"), help="SeaweedFS; or else moto.")
    parser.add_argument("--servers", nargs="*", choices=["HTTP", "S3"], default=["HTTP", "S3"])
    parser.add_argument("--sets", nargs="*", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--megabytes", type=int, help="The size of each set.")
    arguments = parser.parse_args()
    isolate()
    describe_machine()
    header = ["", "Measured", "Limit", "Holds", ""]
    many_files = []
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
            megabytes = arguments.megabytes or megabytes
            for name in arguments.sets:
                title = f"{program}: {megabytes:,} MB of {name} records in {SHARDS} shards"
                data = Stored(bench, name, megabytes)
                table(title, header, itertools.chain(with_a_cache(data), without_a_cache(data)))
                if arguments.litdata and kind == "S3":
                    columns = ["", "First batch, s", "First epoch", "Second epoch", "Ahead"]
                    table(
                        "The same beside litdata", columns, beside_litdata(data, arguments.litdata)
                    )
            many_files.append(small_files(bench, folder))
            if "100kB" in arguments.sets:
                data = Stored(bench, "100kB", LARGER * megabytes)
                data.run(data.url, shuffle=True)
                title = f"{program}: {LARGER * megabytes:,} MB of 100kB records"
                table(title, header, from_the_cache(data))
    with scratch() as folder:
        table("Many files", header, itertools.chain(many_files, hub_calls(folder)))


if __name__ == "__main__":
    main()
