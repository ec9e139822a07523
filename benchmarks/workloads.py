"""The kinds of data that the benchmarks use, as columns and specs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import recordio as rio
from benchmarks.harness import KEPT

Columns = dict[str, Any]


class Workload(NamedTuple):
    name: str
    count: int
    features: Any
    make: Callable[[np.random.Generator, int], Columns]
    batch_size: int = 256
    shuffles_keys: bool = False

    def path(self, compression: str = "") -> Path:
        """Where `with_tensorflow.file_of` keeps the workload's file."""
        return KEPT / f"{self.name.replace(' ', '-')}.tfrecord{'.gz' if compression else ''}"

    def columns(self) -> Columns:
        """The same values every time. Those of `WORKLOADS` are as `write_batch` takes them."""
        rng = np.random.default_rng(0)
        return {**self.make(rng, self.count), "label": rng.integers(0, 1000, self.count)}

    def rows(self) -> Iterator[dict[str, Any]]:
        """A dict of numpy scalars, arrays and bytes for each record. None is a missing key."""
        columns = self.columns()
        for values in zip(*columns.values(), strict=True):
            pairs = zip(columns, values, strict=True)
            yield {key: value for key, value in pairs if value is not None}


def _scalar(dtype: Any) -> rio.FixedLenFeature:
    return rio.FixedLenFeature((), dtype)


def _tabular(rng: np.random.Generator, count: int) -> Columns:
    floats = {f"f{i}": rng.standard_normal(count, np.float32) for i in range(13)}
    return floats | {f"c{i}": rng.integers(0, 10 ** (1 + i % 7), count) for i in range(26)}


def _tokens(rng: np.random.Generator, count: int) -> Columns:
    mask = (np.arange(512) < rng.integers(256, 513, (count, 1))).astype(np.int64)
    ids = np.exp(rng.uniform(0, np.log(50_000), (count, 512))).astype(np.int64)
    return {"ids": ids * mask, "mask": mask}


def _floats(rng: np.random.Generator, count: int) -> Columns:
    return {"values": rng.standard_normal((count, 1024), np.float32)}


def _images(rng: np.random.Generator, count: int) -> Columns:
    images = [rng.bytes(size) for size in rng.integers(60_000, 160_001, count)]
    return {"image": images, "name": [b"image_%06d.jpg" % number for number in range(count)]}


def _varlen(rng: np.random.Generator, count: int) -> Columns:
    splits = np.concatenate([[0], np.cumsum(rng.integers(0, 100, count))])
    return {
        "ids": rio.RaggedArray(rng.integers(0, 10**6, splits[-1]), splits),
        "weights": rio.RaggedArray(rng.random(splits[-1], np.float32), splits),
    }


def _sparse_use(rng: np.random.Generator, count: int) -> Columns:
    return {f"column_{i}": rng.integers(0, 10 ** (1 + i % 7), count) for i in range(399)}


def _zipf(rng: np.random.Generator, distinct: int, count: int) -> Any:
    """Numbers below `distinct`, of which the nth comes about 1/n times as often as the first."""
    return np.exp(rng.uniform(0, np.log(distinct + 1), count)).astype(np.int64) - 1


def _rows_of(values: Any, lengths: Any) -> list[Any]:
    return np.split(values, np.cumsum(lengths)[:-1])


def _words(rng: np.random.Generator, count: int) -> Columns:
    # As in English, the commonest words have two or three letters, and rare ones about eight.
    sizes = 1 + rng.poisson(1 + np.log(np.arange(1, 200_001)) / 2)
    letters = _rows_of(rng.integers(ord("a"), ord("z") + 1, sizes.sum(), np.uint8), sizes)
    words = np.array([word.tobytes() for word in letters], object)
    lengths = rng.integers(20, 201, count)
    return {"words": _rows_of(words[_zipf(rng, len(words), lengths.sum())], lengths)}


def _clicks(rng: np.random.Generator, count: int) -> Columns:
    # As in Criteo's logs: counts with long tails, and categories of ten to ten million values.
    columns = {f"i{i}": list(_zipf(rng, 10 ** (1 + i % 5), count)) for i in range(13)}
    for i in range(26):
        codes = (_zipf(rng, 10 ** (1 + i % 7), count) + (i << 24)) * 2654435761 % 2**32
        columns[f"c{i}"] = [b"%08x" % code for code in codes.tolist()]
    for values in columns.values():
        for row in np.flatnonzero(rng.random(count) < 0.2):
            values[row] = None
    return columns


def _frames(rng: np.random.Generator, count: int) -> Columns:
    # As in YouTube-8M: quantised embeddings of each second of a video.
    lengths = rng.integers(120, 301, count)
    return {
        key: [[rng.bytes(size) for _ in range(length)] for length in lengths]
        for key, size in (("rgb", 1024), ("audio", 128))
    }


def _steps(rng: np.random.Generator, count: int) -> Columns:
    lengths = rng.integers(1, 61, count)
    return {
        "item": _rows_of(_zipf(rng, 10**6, lengths.sum()), lengths),
        "action": _rows_of(rng.integers(0, 18, lengths.sum()), lengths),
        "reward": _rows_of(rng.random(lengths.sum(), np.float32), lengths),
    }


def _lists(rng: np.random.Generator, count: int) -> Columns:
    # As in logs of driving, -1 marks what was not seen: here and there, or all of a list's end.
    lengths = rng.integers(6_000, 18_001, count)
    total = lengths.sum()
    is_seen = rng.random(total) < 0.6
    is_early = np.concatenate([np.arange(size) < rng.uniform(0.2, 1) * size for size in lengths])
    columns = {
        "x": np.where(is_seen, rng.standard_normal(total, np.float32), np.float32(-1)),
        "y": np.where(is_early, rng.standard_normal(total, np.float32), np.float32(-1)),
        "kind": np.where(is_seen, rng.integers(0, 20, total), -1),
        "id": np.where(is_early, _zipf(rng, 10**5, total), -1),
    }
    return {key: _rows_of(values, lengths) for key, values in columns.items()}


_LABEL = {"label": _scalar("int64")}
_TABULAR = (
    {f"f{i}": _scalar("float32") for i in range(13)}
    | {f"c{i}": _scalar("int64") for i in range(26)}
    | _LABEL
)
_TOKENS = {key: rio.FixedLenFeature([512], "int64") for key in ("ids", "mask")} | _LABEL
_FLOATS = {"values": rio.FixedLenFeature([1024], "float32")} | _LABEL
_IMAGES = {"image": _scalar(bytes), "name": _scalar(bytes)} | _LABEL
_VARLEN = {"ids": rio.RaggedFeature("int64"), "weights": rio.RaggedFeature("float32")} | _LABEL

WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tabular", 60_000, _TABULAR, _tabular),
        Workload("shuffled", 60_000, _TABULAR, _tabular, shuffles_keys=True),
        Workload("tokens", 20_000, _TOKENS, _tokens),
        Workload("floats", 20_000, _FLOATS, _floats),
        Workload("images", 1_500, _IMAGES, _images, batch_size=32),
        Workload("varlen", 60_000, _VARLEN, _varlen),
    )
}

WIDE = Workload(
    "3 of 400 features",
    5_000,
    {"column_7": _scalar("int64"), "column_250": _scalar("int64")} | _LABEL,
    _sparse_use,
)

_CLICKS = (
    {f"i{i}": rio.FixedLenFeature((), "int64", -1) for i in range(13)}
    | {f"c{i}": rio.FixedLenFeature((), bytes, b"") for i in range(26)}
    | _LABEL
)
_LISTS = (
    dict.fromkeys(("x", "y"), rio.RaggedFeature("float32"))
    | dict.fromkeys(("kind", "id"), rio.RaggedFeature("int64"))
    | _LABEL
)


def _sequences(**dtypes: Any) -> rio.Schema:
    lists = {key: rio.FixedLenSequenceFeature((), dtype) for key, dtype in dtypes.items()}
    return rio.Schema(_LABEL, lists)


WORDS = Workload("words", 20_000, {"words": rio.RaggedFeature(bytes)} | _LABEL, _words)
CLICKS = Workload("clicks", 60_000, _CLICKS, _clicks)
FRAMES = Workload("frames", 640, _sequences(rgb=bytes, audio=bytes), _frames, batch_size=32)
STEPS = Workload(
    "steps", 30_000, _sequences(item="int64", action="int64", reward="float32"), _steps
)
LISTS = Workload("long lists", 640, _LISTS, _lists, batch_size=32)
