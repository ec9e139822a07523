"""MindRecord beside MindSpore's own classes, on small and on large rows."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import mindspore
import mindspore.dataset
import mindspore.mindrecord
import numpy as np

import recordio
import recordio.mindrecord
from benchmarks import harness

SCHEMA = {"name": {"type": "string"}, "label": {"type": "int32"}, "data": {"type": "bytes"}}


class Workload(NamedTuple):
    name: str
    rows: int
    data_size: int
    batch_size: int
    rows_per_call: int
    floor: int


WORKLOADS = [
    Workload("100 B", 100_000, 64, 256, 10_000, floor=10),
    Workload("100 KB", 2_000, 100_000, 32, 100, floor=1),
]


def make_rows(workload: Workload) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    return [
        {"name": f"{row:08}.jpg", "label": row % 1000, "data": rng.bytes(workload.data_size)}
        for row in range(workload.rows)
    ]


def write(library: ModuleType, path: Path, rows: list[dict[str, Any]], per_call: int) -> None:
    writer = library.FileWriter(str(path))
    writer.add_schema(SCHEMA)
    for start in range(0, len(rows), per_call):
        writer.write_raw_data(rows[start : start + per_call])
    writer.commit()


def read_rows(library: ModuleType, path: Path) -> int:
    reader = library.FileReader(str(path))
    count = sum(1 for _ in reader.get_next())
    reader.close()
    return count


def read_mind_dataset(path: Path, batch_size: int) -> int:
    dataset = mindspore.dataset.MindDataset(str(path), shuffle=False).batch(batch_size)
    batches = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    return sum(len(batch["label"]) for batch in batches)


def read_loader(path: Path, batch_size: int) -> int:
    with recordio.Loader(path, batch_size=batch_size) as loader:
        return sum(len(batch["label"]) for batch in loader)


def reading(workload: Workload) -> list[str]:
    with harness.scratch() as folder:
        path = folder / "data.mindrecord"
        write(mindspore.mindrecord, path, make_rows(workload), workload.rows_per_call)
        contenders = {
            "their rows": lambda: read_rows(mindspore.mindrecord, path),
            "their batches": lambda: read_mind_dataset(path, workload.batch_size),
            "our rows": lambda: read_rows(recordio.mindrecord, path),
            "our batches": lambda: read_loader(path, workload.batch_size),
        }
        for name, contender in contenders.items():
            if (count := contender()) != workload.rows:
                raise RuntimeError(f"{name}: expected {workload.rows} rows, found {count}")
        seconds = harness.race(contenders)
    best = min(seconds["their rows"], seconds["their batches"])
    return [
        workload.name,
        *(harness.rate(workload.rows, seconds[name]) for name in contenders),
        harness.times(seconds["their rows"], seconds["our rows"], 1),
        harness.times(best, seconds["our batches"], workload.floor),
    ]


def writing(workload: Workload) -> list[str]:
    rows, per_call = make_rows(workload), workload.rows_per_call
    with harness.scratch() as folder:
        path = folder / "data.mindrecord"

        def clear() -> None:
            for file in folder.iterdir():
                file.unlink()

        contenders = {
            "theirs": lambda: write(mindspore.mindrecord, path, rows, per_call),
            "ours": lambda: write(recordio.mindrecord, path, rows, per_call),
        }
        seconds = harness.race(contenders, before=clear)
    return [
        workload.name,
        *(harness.rate(workload.rows, seconds[name]) for name in contenders),
        harness.times(seconds["theirs"], seconds["ours"], workload.floor),
    ]


def main() -> None:
    harness.describe_machine(f"MindSpore {mindspore.__version__}")
    theirs = ["MindSpore FileReader", "MindDataset"]
    harness.table(
        "Reading MindRecord files",
        ["Row", *theirs, "FileReader", "Loader", "FileReader / theirs", "Loader / their better"],
        map(reading, WORKLOADS),
    )
    harness.table(
        "Writing MindRecord files: write_raw_data and commit",
        ["Row", "MindSpore", "recordio", "Ratio"],
        map(writing, WORKLOADS),
    )


if __name__ == "__main__":
    main()
