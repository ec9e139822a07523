"""Views beside a plain shuffled read of the same file, and the memory that they take."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image

import recordio as rio
from benchmarks.harness import (
    ROUNDS,
    describe_machine,
    drain,
    in_new_process,
    race,
    rate,
    scratch,
    table,
)
from benchmarks.workloads import WORKLOADS
from recordio.example.codecs._image import ImageCodec

TOKENS = {"ids": rio.RaggedFeature("int64")}
LENGTH = 2048
LENGTHS = (512, 1024, 2048, 4096)
MEANS, LONG_MEANS = (64, 256, 512, 1024), (2048, 16_384, 262_144)
BATCH = 32 * LENGTH  # Tokens, for all alike.
# An epoch over less data takes 10 ms, stays in the processor's cache, and is mostly noise.
TOKENS_IN_ALL = 48_000_000
TURNS = 2 * ROUNDS + 1
PEAK = """
import sys, tracemalloc, recordio as rio
dataset, other = (rio.Dataset(sys.argv[1], {"ids": rio.RaggedFeature("int64")}) for _ in "ab")
len(dataset), dataset[0], other.lengths("ids"), other.select([0]).pack(1)  # These are not counted.
tracemalloc.start()
view = eval(sys.argv[2])
len(view)
print(*tracemalloc.get_traced_memory())
"""


def written(path: Path, columns: dict[str, Any]) -> Path:
    with rio.TFRecordWriter(path) as writer:
        writer.write_batch(columns)
    return path


def epoch(dataset: rio.Dataset, batch_size: int, **options: Any) -> Any:
    return functools.partial(drain, rio.Loader(dataset, None, batch_size, shuffle=True, **options))


def share(ratio: float, floor: float) -> str:
    return f"{ratio:.0%}" if ratio >= floor else f"{ratio:.0%} (UNDER {floor:.0%})"


def selections(name: str, folder: Path) -> list[str]:
    workload = WORKLOADS[name]
    columns = workload._replace(count=4 * workload.count).columns()
    dataset = rio.Dataset(written(folder / name, columns), workload.features)
    views = {
        "plain": dataset,
        "split": dataset.split(0.9, 0.1)[0],
        "filter": dataset.filter(lambda batch: batch["label"] < 500, ["label"]),
        "concat": rio.concat(dataset.split(0.5, 0.3, 0.2)),
    }
    seconds = race({key: epoch(view, workload.batch_size) for key, view in views.items()}, TURNS)
    floors = 0.85, 0.85, 0.7  # Joined parts are read as a mix is.
    plain, *others = (len(view) / seconds[key] for key, view in views.items())
    return [name, rate(plain, 1), *map(share, (each / plain for each in others), floors)]


def documents(mean: int, folder: Path) -> tuple[rio.Dataset, rio.RaggedArray]:
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(np.log(mean) - 0.25, 0.7, TOKENS_IN_ALL // mean).astype(np.int64) + 1
    ids = np.exp(rng.uniform(0, np.log(50_000), sizes.sum())).astype(np.int64)
    ragged = rio.RaggedArray(ids, np.append(0, sizes.cumsum()))
    return rio.Dataset(written(folder / f"{mean}", {"ids": ragged}), TOKENS), ragged


def packing(mean: int, folder: Path) -> list[str]:
    dataset, ragged = documents(mean, folder)
    sizes, tokens = ragged.row_lengths(), len(ragged.values)
    runs = {"plain": epoch(dataset, BATCH // mean)}
    runs |= {f"{length}": epoch(dataset.pack(length), BATCH // length) for length in LENGTHS}
    whole = dataset.select(sizes <= LENGTH).pack(LENGTH, split=False)
    seconds = race(runs | {"whole": epoch(whole, BATCH // LENGTH)}, TURNS)
    dataset.close()
    plain, kept = seconds["plain"], int(sizes[sizes <= LENGTH].sum())
    return [
        *(f"{mean:,}", rate(tokens, plain)),
        *(share(plain / seconds[f"{length}"], 0.5) for length in LENGTHS),
        share(kept / seconds["whole"] / (tokens / plain), 0.5),
        f"{kept / (len(whole) * LENGTH):.1%}",
    ]


def packing_long(mean: int, folder: Path) -> list[str]:
    """A shuffle of whole documents is far coarser than one of rows, so it has a second peer."""
    dataset, ragged = documents(mean, folder)
    cells, ids = [f"{mean:,}"], ragged.values
    for length in LENGTHS:
        rows = rio.RaggedArray(ids, np.append(np.arange(0, len(ids), length), len(ids)))
        with rio.Dataset(written(folder / "rows", {"ids": rows}), TOKENS) as cut:
            runs = {
                "documents": epoch(dataset, max(BATCH // mean, 1)),
                "rows": epoch(cut, BATCH // length),
                "packed": epoch(dataset.pack(length), BATCH // length),
            }
            whole, stored, packed = race(runs, TURNS).values()
        cells.append(f"{share(whole / packed, 0.5)}; {share(stored / packed, 0.5)}")
    dataset.close()
    return cells


def windows(folder: Path) -> Iterator[list[str]]:
    rng, frames = np.random.default_rng(0), []
    for _ in range(40):
        image = Image.fromarray(rng.integers(0, 256, (28, 28, 3), np.uint8)).resize((224, 224))
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        frames.append([file.getvalue()])
    with rio.TFRecordWriter(folder / "episodes") as writer:
        for _ in range(32):
            writer.write(rio.encode_sequence_example({}, {"camera": frames}))
    schema = rio.Schema({}, {"camera": rio.ImageFeature((224, 224, 3))})
    dataset = rio.Dataset(folder / "episodes", schema)
    view = dataset.windows({"camera": [-1, 0]})
    runs = {
        "Whole episodes": (epoch(dataset, 2), len(dataset)),
        "Windows of two, fully shuffled": (epoch(view, 32), len(view)),
        "Windows of two, a buffer of 16 episodes": (epoch(view, 32, shuffle_buffer=16), len(view)),
    }
    seconds = race({name: run for name, (run, _) in runs.items()}, rounds=3)
    for name, (run, rows) in runs.items():
        with mock.patch.object(
            ImageCodec, "decode", autospec=True, side_effect=ImageCodec.decode
        ) as spy:
            run()
        decoded = sum(len(call.args[1]) for call in spy.call_args_list)
        yield [name, f"{decoded / rows:g}", rate(rows, seconds[name]), rate(decoded, seconds[name])]


def memory(folder: Path) -> Iterator[list[str]]:
    paths = {}
    for count in (10**6, 10**7):
        splits = np.append(0, np.random.default_rng(0).integers(1, 4, count).cumsum())
        ragged = rio.RaggedArray(np.ones(splits[-1], np.int64), splits)
        paths[count] = written(folder / f"many-{count}", {"ids": ragged})
    for view in (
        "dataset.split(0.9, 0.1)[0]",
        "dataset.lengths('ids')",
        "dataset.pack(64)",
        "dataset.pack(64, split=False)",
    ):
        cells = [f"`{view}`"]
        for path in paths.values():
            kept, peak, _ = in_new_process(PEAK, path, view)
            cells.append(f"{kept / 1e6:.2f} MB")
        yield [*cells, f"{kept / max(paths):.1f}", f"{peak / max(paths):.1f}"]


def main() -> None:
    describe_machine()
    with scratch() as folder:
        table(
            "Rows a second of a shuffled view, beside the whole file",
            ["Workload", "Plain", "A split of 90%", "A filter of 50%", "Three parts joined"],
            (selections(name, folder) for name in ("tabular", "tokens", "floats", "varlen")),
        )
        table(
            "Tokens a second in shuffled packed rows, beside shuffled documents",
            [
                *("Mean document", "Plain"),
                *(f"Rows of {length:,}" for length in LENGTHS),
                *(f"Whole in {LENGTH:,}", "Fill"),
            ],
            (packing(mean, folder) for mean in MEANS),
        )
        table(
            "The same for long documents: beside whole documents; beside rows stored as records",
            ["Mean document", *(f"Rows of {length:,}" for length in LENGTHS)],
            (packing_long(mean, folder) for mean in LONG_MEANS),
        )
        table(
            "Episodes of 40 JPEGs of 224 by 224",
            ["Rows", "Frames decoded for each", "Rows a second", "Frames a second"],
            windows(folder),
        )
        table(
            "Memory of a view",
            ["View", "1M records", "10M records", "Bytes a record", "At the peak"],
            memory(folder),
        )


if __name__ == "__main__":
    main()
