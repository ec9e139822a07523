"""ArrayRecord files beside the array-record package and Grain, each at its best of several ways."""

from __future__ import annotations

import functools
import importlib.metadata
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

import recordio as rio
from benchmarks.harness import (
    ROUNDS,
    cached_afresh,
    describe_machine,
    drain,
    race,
    rate,
    scratch,
    table,
    times,
)

Way = Callable[[], Iterable[Any]]

BATCH_SIZE = 256
FEATURES = {
    "id": rio.FixedLenFeature((), "int64"),
    "label": rio.FixedLenFeature((), "int64"),
    "values": rio.FixedLenFeature((14,), "float32"),
}
HEADER = ["Job", "group_size", "recordio", "array-record", "Its best way", "Ratio"]
_AT_RANDOM = "readahead_buffer_size:0"


def small_examples(count: int) -> list[bytes]:
    values = np.random.default_rng(0).random((count, 14), np.float32)
    rows = ({"id": i, "label": i % 1000, "values": row} for i, row in enumerate(values))
    return list(map(rio.encode_example, rows))


def large_examples(count: int) -> list[bytes]:
    """Like photographs, they cannot be compressed."""
    rng = np.random.default_rng(0)
    return [rio.encode_example({"id": i, "image": rng.bytes(100_000)}) for i in range(count)]


def write_all(writer: Any, records: list[bytes]) -> None:
    for record in records:
        writer.write(record)
    writer.close()


def ours(path: Path, shuffle: bool) -> Iterator[Any]:
    with rio.Loader(path, bytes, BATCH_SIZE, shuffle=shuffle) as loader:
        yield from (batch["record"] for batch in loader)


def theirs(path: Path, shuffle: bool, step: int, options: str) -> Iterator[list[bytes]]:
    """With no `step`, one record a call."""
    reader = ArrayRecordReader(str(path), options)
    count = reader.num_records()
    if shuffle:
        order = np.random.default_rng(0).permutation(count).tolist()
        yield from (reader.read(order[at : at + step]) for at in range(0, count, step))
    elif step:
        yield from (reader.read(at, min(at + step, count)) for at in range(0, count, step))
    else:
        read = reader.read
        yield from ([read() for _ in range(min(count - at, 256))] for at in range(0, count, 256))
    reader.close()


def against_best(own: Callable[[], object], peers: dict[str, Callable[[], object]]) -> Any:
    """One round picks the peer's two best ways. Give our seconds, and the best's with its name."""
    trial = race(peers, 1)
    finalists = {name: peers[name] for name in sorted(trial, key=trial.__getitem__)[:2]}
    seconds = race({"": own, **finalists}, ROUNDS)
    best = min(finalists, key=seconds.__getitem__)
    return seconds[""], seconds[best], best


def reading(
    path: Path, records: list[bytes], group_size: int, shuffle: bool, floor: float | None
) -> list[object]:
    count = len(records)
    steps = [step for step in (256, 4096, 65536) if group_size <= step < count] + [count]
    ways: dict[str, Way] = {
        f"{step:,} a call": functools.partial(theirs, path, shuffle, step, _AT_RANDOM * shuffle)
        for step in steps
    }
    if not shuffle:
        ways["one a call"] = functools.partial(theirs, path, False, 0, "")
    own = functools.partial(ours, path, shuffle)
    for way in (own, *ways.values()):
        found = [record for batch in way() for record in batch]
        assert sorted(found) == sorted(records) if shuffle else found == records
    peers = {name: lambda way=way: drain(way()) for name, way in ways.items()}
    mine, peer, best = against_best(lambda: drain(own()), peers)
    job = "Shuffled" if shuffle else "In order"
    return [job, group_size, rate(count, mine), rate(count, peer), best, times(peer, mine, floor)]


def writing(folder: Path, records: list[bytes], group_size: int, floor: float | None) -> list[Any]:
    path, other = folder / "ours", folder / "theirs"
    contenders = {
        "ours": lambda: write_all(rio.arrayrecord.Writer(path, group_size=group_size), records),
        "theirs": lambda: write_all(
            ArrayRecordWriter(str(other), f"group_size:{group_size}"), records
        ),
    }
    contenders["ours"]()
    assert ArrayRecordReader(str(path)).read_all() == records

    def remove() -> None:
        for each in (path, other):
            each.unlink(missing_ok=True)

    mine, peer = race(contenders, before=remove).values()
    rates = [rate(len(records), each) for each in (mine, peer)]
    return ["Writing", group_size, *rates, "one a call", times(peer, mine, floor)]


def rows(folder: Path, records: list[bytes], floors: dict[int, Any]) -> Iterator[list[object]]:
    for group_size, (in_order, shuffled, written) in floors.items():
        path = folder / f"{len(records)}-{group_size}.array_record"
        write_all(ArrayRecordWriter(str(path), f"group_size:{group_size}"), records)
        cached_afresh(path)
        yield reading(path, records, group_size, False, in_order)
        yield reading(path, records, group_size, True, shuffled)
        yield writing(folder, records, group_size, written)


def parsed(record: bytes) -> dict[str, Any]:
    features = rio.Example.FromString(record).features.feature
    return {
        "id": features["id"].int64_list.value[0],
        "label": features["label"].int64_list.value[0],
        "values": np.array(features["values"].float_list.value, np.float32),
    }


def by_grain(path: Path, threads: int) -> Iterable[dict[str, Any]]:
    source = grain.sources.ArrayRecordDataSource(str(path))
    batches = grain.MapDataset.source(source).shuffle(seed=0).map(parsed).batch(BATCH_SIZE)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return batches.to_iter_dataset(options)


def beside_grain(folder: Path, records: list[bytes]) -> list[str]:
    path = folder / "grain.array_record"
    write_all(ArrayRecordWriter(str(path), "group_size:1"), records)
    own = functools.partial(rio.Loader, path, FEATURES, BATCH_SIZE, shuffle=True)

    def columns(batches: Iterable[Any]) -> list[Any]:
        held = list(batches)
        joined = {key: np.concatenate([batch[key] for batch in held]) for key in FEATURES}
        return [column[joined["id"].argsort()] for column in joined.values()]

    assert all(map(np.array_equal, columns(own()), columns(by_grain(path, 0))))
    peers = {f"{n} threads": lambda n=n: drain(by_grain(path, n)) for n in (0, 2, 16)}
    mine, peer, best = against_best(lambda: drain(own()), peers)
    return [rate(len(records), mine), rate(len(records), peer), best, times(peer, mine, 15)]


def main() -> None:
    describe_machine(*(f"{n} {importlib.metadata.version(n)}" for n in ("array-record", "grain")))
    small = small_examples(1 << 19)
    with scratch() as folder:
        title = f"Examples of {sum(map(len, small)) // len(small)} bytes, with zstd, as bytes"
        alone = rows(folder, small[:100_000], {1: (2, 2.5, 2)})
        grouped = rows(folder, small, {65536: (1.5, None, None)})
        table(title, HEADER, itertools.chain(alone, grouped))
        floors = dict.fromkeys((1, 64), (None,) * 3)
        table("Examples of 100 kB", HEADER, rows(folder, large_examples(1000), floors))
        header = ["recordio", "Grain", "Its best way", "Ratio"]
        table("Shuffled batches of parsed arrays", header, [beside_grain(folder, small[:10_000])])


if __name__ == "__main__":
    main()
