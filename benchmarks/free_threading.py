"""A pure-Python transform on threads and on processes, to be run on free-threaded Python."""

from __future__ import annotations

import functools
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import recordio as rio
from benchmarks.harness import describe_machine, drain, race, rate, scratch, table, times
from recordio._runtime._sharing import has_gil

FEATURES = {"text": rio.FixedLenFeature((), str), "pixels": rio.RawFeature((4096,), "uint8")}
DOCUMENTS, WORDS, BATCH_SIZE = 16_000, 100, 64
STAFF: dict[str, dict[str, Any]] = {
    "One thread": {"threads": 1},
    "Two threads": {"threads": 2},
    "The default": {},
    "Two processes": {"processes": 2},
}


def tokenize(batch: rio.Batch) -> rio.Batch:
    ids = [[zlib.crc32(word.encode()) % 50_000 for word in text.split()] for text in batch["text"]]
    batch["text"] = np.array(ids)
    return batch


def write_documents(path: Path) -> Path:
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, (DOCUMENTS, WORDS)).tolist()
    pixels = rng.integers(0, 256, (DOCUMENTS, 4096), np.uint8)
    with rio.TFRecordWriter(path, features=FEATURES) as writer:
        writer.write_batch({"text": [" ".join(map(hex, row)) for row in words], "pixels": pixels})
    return path


def main() -> None:
    with scratch() as folder:
        path = write_documents(folder / "documents")
        loaders = {
            name: rio.Loader(path, FEATURES, BATCH_SIZE, transform=tokenize, **staff)
            for name, staff in STAFF.items()
        }
        assert len({sum(batch["text"].sum() for batch in each) for each in loaders.values()}) == 1
        # `repeat` keeps its processes, so their start is not timed.
        endless = {name: loader.repeat() for name, loader in loaders.items()}
        steps = range(DOCUMENTS // BATCH_SIZE)

        def epoch(name: str) -> None:
            drain(zip(steps, endless[name], strict=False))

        seconds = race({name: functools.partial(epoch, name) for name in STAFF})
        for loader in loaders.values():
            loader.close()
    describe_machine("with the GIL" if has_gil() else "without the GIL")
    rows = (
        [name, rate(DOCUMENTS, value), times(seconds["One thread"], value)]
        for name, value in seconds.items()
    )
    table(f"Hashing {WORDS} words of each record in Python", ["Workers", "Rate", "Ratio"], rows)


if __name__ == "__main__":
    main()
