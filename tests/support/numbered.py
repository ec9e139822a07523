"""Data sets of every format in which each record holds its own number, under the key "id"."""

import itertools
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import recordio as rio
from recordio.mindrecord import FileWriter
from tests.support.framing import framed
from tests.support.rec_files import MAGIC, packed, rec_bytes

ID = {"id": rio.FixedLenFeature((), "int64")}


def example(number, ballast=0):
    message = rio.Example()
    message.features.feature["id"].int64_list.value.append(number)
    if ballast:
        message.features.feature["ballast"].bytes_list.value.append(bytes(ballast))
    return message.SerializeToString(deterministic=True)


def _write_tfrecord(path, numbers, compression=None, ballast=0):
    path.write_bytes(framed([example(number, ballast) for number in numbers], compression))


def _write_rec(path, numbers, ballast=0):
    # The magic in every third record cuts it into parts.
    contents = (MAGIC * (number % 3 == 0) + bytes(ballast) for number in numbers)
    path.write_bytes(rec_bytes(map(packed, numbers, numbers, contents)))


def _write_mindrecord(path, numbers, ballast=0):
    with FileWriter(path, overwrite=True) as writer:
        writer.set_header_size(1 << 16)
        writer.set_page_size(1 << 15 if ballast < 1 << 14 else 1 << 25)
        writer.add_schema({"id": {"type": "int64"}, "ballast": {"type": "bytes"}})
        writer.write_batch({"id": list(numbers), "ballast": [bytes(ballast)] * len(numbers)})


def _write_array_record(path, numbers, ballast=0):
    with rio.arrayrecord.Writer(path, compression=None, group_size=3) as writer:
        for number in numbers:
            writer.write(example(number, ballast))


WRITERS = {
    "array_record": _write_array_record,
    "mindrecord": _write_mindrecord,
    "rec": _write_rec,
    "tfrecord": _write_tfrecord,
    "gzip": lambda path, numbers, **options: _write_tfrecord(path, numbers, "gzip", **options),
}
POSITIONAL = [kind for kind in WRITERS if kind != "gzip"]


def write_numbered(folder, counts, kind="tfrecord", **options):
    """Write one file for each count, and return their paths."""
    paths = [Path(folder) / f"part-{file:05}" for file in range(len(counts))]
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    for path, (start, stop) in zip(paths, bounds, strict=True):
        WRITERS[kind](path, range(start, stop), **options)
    return paths


@contextmanager
def numbered(counts, kind="tfrecord"):
    with tempfile.TemporaryDirectory() as folder:
        yield write_numbered(folder, counts, kind)


class NumberedRows:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        assert type(number) is int and 0 <= number < self.count
        return {"id": np.int64(number)}


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(rows):
    return list(itertools.chain.from_iterable(rows))
