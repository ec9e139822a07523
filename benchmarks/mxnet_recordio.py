"""Reading and writing .rec files, beside MXNet."""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import mxnet

import recordio as rio
import recordio.mxnet as ours
from benchmarks.harness import describe_machine, drain, race, rate, scratch, table, times

theirs = mxnet.recordio

# The bytes of a record's content, the number of records, the batch size, and the loader's floor.
WORKLOADS = {"100 B": (76, 100_000, 256, 10), "100 KB": (100_000, 1_500, 32, 1)}


def _write(module: ModuleType, stem: Path, contents: list[bytes]) -> None:
    writer = module.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w")
    for key, content in enumerate(contents):
        writer.write_idx(key, module.pack(module.IRHeader(0, key % 1000, key, 0), content))
    writer.close()


def _records(module: ModuleType, stem: Path) -> Iterator[bytes]:
    return iter(module.MXRecordIO(f"{stem}.rec", "r").read, None)


def _check(stem: Path, batch_size: int) -> None:
    """Both sides must give the same rows before their speed means anything."""
    rows = [(data, h.label, h.id) for h, data in map(theirs.unpack, _records(theirs, stem))]
    batches = rio.Loader(f"{stem}.rec", None, batch_size)
    assert [row for batch in batches for row in zip(*batch.values(), strict=True)] == rows
    assert list(_records(ours, stem)) == list(_records(theirs, stem))


def compare(
    folder: Path, size: int, count: int, batch_size: int, floor: int
) -> Iterator[list[str]]:
    rng, stem = random.Random(0), folder / "data"
    contents = [rng.randbytes(size) for _ in range(count)]
    _write(theirs, stem, contents)
    _check(stem, batch_size)
    order = rng.sample(range(count), count)
    indexed = {m: m.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r") for m in (theirs, ours)}
    shuffled = rio.Loader(f"{stem}.rec", None, batch_size, shuffle=True)
    cases = {
        "`Loader`, against `read` and `unpack`": (
            lambda: drain(map(theirs.unpack, _records(theirs, stem))),
            lambda: drain(rio.Loader(f"{stem}.rec", None, batch_size)),
            floor,
        ),
        "Shuffled `Loader`, against `read_idx` and `unpack`": (
            lambda: drain(map(theirs.unpack, map(indexed[theirs].read_idx, order))),
            lambda: drain(shuffled),
            None,
        ),
        "`read`": (lambda: drain(_records(theirs, stem)), lambda: drain(_records(ours, stem)), 1),
        "`read_idx` in random order": (
            lambda: drain(map(indexed[theirs].read_idx, order)),
            lambda: drain(map(indexed[ours].read_idx, order)),
            None,
        ),
        "`pack` and `write_idx`": (
            lambda: _write(theirs, folder / "copy", contents),
            lambda: _write(ours, folder / "copy", contents),
            None,
        ),
    }

    def remove_copy() -> None:
        for path in folder.glob("copy.*"):
            path.unlink()

    for name, (their_run, our_run, least) in cases.items():
        peer, own = race({"theirs": their_run, "ours": our_run}, before=remove_copy).values()
        yield [name, rate(count, peer), rate(count, own), times(peer, own, least)]


def main() -> None:
    describe_machine(f"MXNet {mxnet.__version__}")
    for name, workload in WORKLOADS.items():
        with scratch() as folder:
            header = ["Task", "MXNet", "recordio", "Ratio"]
            table(f"MXNet RecordIO, records of {name}", header, compare(folder, *workload))


if __name__ == "__main__":
    main()
