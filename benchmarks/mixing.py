"""Mixes and buckets beside a plain shuffled read, and a mix of packed corpora beside Grain."""

from __future__ import annotations

import functools
import importlib.metadata
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import recordio as rio
from benchmarks.harness import (
    cached_afresh,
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

WEIGHTS = {"web": 6, "code": 3, "books": 1}
TOKENS = {"tokens": rio.RaggedFeature("int64")}
DOCUMENTS, LENGTH, BATCH_SIZE = 20_000, 2048, 16

_RESUME = """
import os, sys
import recordio as rio

os.environ["RECORDIO_MAP_SIZE"] = "0"  # Mapped pages would count, though they are the cache's.

def job(size, world):
    data = [f"{sys.argv[1]}/{name}" for name in ("a", "bb", "ccc")]
    if sys.argv[2] == "mix":
        data = rio.Mix({path: (rio.Dataset(path), len(path)) for path in data})
    return rio.Loader(data, None, size, shuffle=True, world_size=world)

with job(192, 2) as first:
    for _ in zip(range(500), first): pass
    state = first.state_dict()
del first
second = job(128, 3)
second.load_state_dict(state)
for _ in zip(range(500), second): pass
"""


def write_three(folder: Path, columns: dict[str, Any], count: int) -> dict[str, Path]:
    """Files whose sizes are as the weights, so that an epoch of their mix has every row once."""
    stops = [count * total // 10 for total in itertools.accumulate(WEIGHTS.values(), initial=0)]
    for name, (start, stop) in zip(WEIGHTS, itertools.pairwise(stops), strict=True):
        with rio.TFRecordWriter(folder / name) as writer:
            writer.write_batch({key: column[start:stop] for key, column in columns.items()})
    return {name: cached_afresh(folder / name) for name in WEIGHTS}


def mix_of(sources: dict[str, rio.Dataset], rows: int | None = None) -> rio.Mix:
    return rio.Mix({name: (sources[name], weight) for name, weight in WEIGHTS.items()}, rows)


def beside_plain(name: str, folder: Path) -> list[str]:
    workload = WORKLOADS[name]
    paths = write_three(folder, workload.columns(), workload.count)
    features, size = workload.features, workload.batch_size
    mix = mix_of({key: rio.Dataset(path, features) for key, path in paths.items()})
    loaders = {
        "plain": rio.Loader(list(paths.values()), features, size, shuffle=True),
        "mix": rio.Loader(mix, None, size, shuffle=True),
    }
    labels = [np.sort(np.concatenate([b["label"] for b in each])) for each in loaders.values()]
    assert np.array_equal(*labels)
    plain, mixed = race({k: functools.partial(drain, each) for k, each in loaders.items()}).values()
    return [
        name,
        rate(workload.count, plain),
        rate(workload.count, mixed),
        times(plain, mixed, 0.7),
    ]


def write_corpora(folder: Path) -> dict[str, Path]:
    """Log-normal lengths of about 500 tokens, and log-uniform ids below 50,000."""
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(5.7, 1, DOCUMENTS).astype(np.int64), 1, 8192)
    ids = np.exp(rng.uniform(0, np.log(50_000), lengths.sum())).astype(np.int64)
    return write_three(
        folder, {"tokens": rio.RaggedArray(ids, np.cumsum([0, *lengths]))}, DOCUMENTS
    )


def _parsed(record: bytes) -> dict[str, Any]:
    values = rio.Example.FromString(record).features.feature["tokens"].int64_list.value
    return {"tokens": np.array(values, np.int64)}


def grain_batches(paths: dict[str, Path]) -> Any:
    """It reads TFRecords only in order and checks no CRC, so it is spared both."""
    import grain

    packed = [
        grain.experimental.ConcatThenSplitIterDataset(
            grain.experimental.TFRecordIterDataset(str(path)).map(_parsed),
            length_struct={"tokens": LENGTH},
        )
        for path in paths.values()
    ]
    return grain.IterDataset.mix(packed, list(WEIGHTS.values())).batch(BATCH_SIZE)


def beside_grain(paths: dict[str, Path]) -> Iterator[list[str]]:
    import grain

    def ours(seed: int | None, **options: Any) -> rio.Loader:
        packed = {k: rio.Dataset(path, TOKENS).pack(LENGTH, seed=seed) for k, path in paths.items()}
        return rio.Loader(mix_of(packed, steps * BATCH_SIZE), None, BATCH_SIZE, **options)

    steps, theirs = 100, grain_batches(paths)
    their_first, our_first = next(iter(theirs)), ours(None).peek()
    assert their_first.keys() == our_first.keys()
    for key, rows in our_first.items():  # They agree on the first rows of the largest source.
        assert all(
            (their_first[key] == row).all(1).any() for row in rows[our_first.source == 0][:4]
        )
    ahead = grain.experimental.ThreadPrefetchIterDataset(theirs, prefetch_buffer_size=8)
    seconds = race(
        {
            "Grain": lambda: drain(itertools.islice(theirs, steps)),
            "Grain, with a prefetching thread": lambda: drain(itertools.islice(ahead, steps)),
            "recordio, shuffled": functools.partial(drain, ours(0, shuffle=True)),
            "recordio, shuffled, one thread": functools.partial(
                drain, ours(0, shuffle=True, threads=0)
            ),
        }
    )
    best = min(value for name, value in seconds.items() if name.startswith("Grain"))
    for name, value in seconds.items():
        floor = 10 if name == "recordio, shuffled" else None
        yield [name, rate(steps * BATCH_SIZE * LENGTH, value), times(best, value, floor)]


def buckets(paths: dict[str, Path]) -> Iterator[list[str]]:
    loaders = {
        str(key): rio.Loader(list(paths.values()), TOKENS, 64, shuffle=True, bucket=key)
        for key in (None, "tokens")
    }
    seconds = race({name: functools.partial(drain, each) for name, each in loaders.items()})
    for name, loader in loaders.items():
        lengths = [batch["tokens"].row_lengths() for batch in loader]
        used = sum(each.sum() for each in lengths) / sum(each.max() * len(each) for each in lengths)
        yield [name, rate(DOCUMENTS, seconds[name]), f"{1 - used:.0%}"]


def memory(count: int, folder: Path) -> list[str]:
    for name in ("a", "bb", "ccc"):
        with rio.TFRecordWriter(folder / name, index=True) as writer:
            writer.write_batch({"n": range(count // 3)})
    peaks = (in_new_process(_RESUME, folder, kind)[-1] for kind in ("plain", "mix"))
    return [f"{count:,}", *(f"{peak:.0f}" for peak in peaks)]


def main() -> None:
    describe_machine(f"Grain {importlib.metadata.version('grain')}")
    with scratch() as folder:
        rows = (beside_plain(name, folder) for name in ("tabular", "tokens", "floats", "varlen"))
        table("A shuffled mix of three files", ["Workload", "Plain", "Mix", "Ratio"], rows)
        paths = write_corpora(folder)
        title = f"Three corpora, packed to {LENGTH} and mixed"
        table(title, ["Pipeline", "Tokens a second", "Ratio"], beside_grain(paths))
        table("Batches of 64 documents", ["bucket", "Rate", "Padding"], buckets(paths))
        header = ["Records", "Plain shuffle", "Mix"]
        rows = (memory(count, folder) for count in (10**6, 10**7))
        table("Peak MB of a job that resumes on other ranks", header, rows)


if __name__ == "__main__":
    main()
