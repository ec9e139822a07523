"""The six kinds of data that the benchmarks use, as columns and specs."""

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
    features: dict[str, Any]
    make: Callable[[np.random.Generator, int], Columns]
    batch_size: int = 256
    shuffles_keys: bool = False

    def path(self, compression: str = "") -> Path:
        """Where `with_tensorflow.file_of` keeps the workload's file."""
        return KEPT / f"{self.name.replace(' ', '-')}.tfrecord{'.gz' if compression else ''}"

    def columns(self) -> Columns:
        """The same values every time, as `write_batch` takes them."""
        rng = np.random.default_rng(0)
        return {**self.make(rng, self.count), "label": rng.integers(0, 1000, self.count)}

    def rows(self) -> Iterator[dict[str, Any]]:
        """One dict of numpy scalars, arrays and bytes for each record."""
        columns = self.columns()
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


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
