"""Runs the `recordio` command, and writes the same rows in each format for it."""

import contextlib
import functools
import io
import json
import subprocess
import sys
from typing import NamedTuple

import numpy as np

import recordio
from recordio import mindrecord, mxnet
from recordio.cli._main import main

COMMAND = [sys.executable, "-m", "recordio"]
FORMATS = ["tfrecord", "mindrecord", "rec", "array_record"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return strict_json(self.out)

    def json_lines(self):
        return [strict_json(line) for line in self.out.splitlines()]


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def run(*arguments):
    """In this process, which is quick."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    assert "RECORDIO_TRACEBACK" not in err.getvalue(), err.getvalue()
    return Outcome(status, out.getvalue(), err.getvalue())


def spawn(*arguments, **options):
    """In a process of its own, for what depends on real descriptors. The output is bytes."""
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=120, **options)
    assert b"Traceback" not in done.stderr, done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr)


def pasted(report):
    """Run the end of what `inspect` printed, as someone would who pastes it."""
    names = {}
    exec(report[report.index("\n# For recordio.") :], names)
    return names


def pasted_schema(report):
    return pasted(report)["features"]


def content(number, size=40):
    return b"row %05d " % number + b"x" * size


def write_rows(folder, format, count=20, size=40, shards=1):
    """Rows with `data` from `content` and a `label` that counts them. Return the path to open."""
    path = folder / f"data.{format}"
    rows = [{"data": content(number, size), "label": float(number)} for number in range(count)]
    if format == "mindrecord":
        with mindrecord.FileWriter(path, shards) as writer:
            writer.set_header_size(1 << 16)
            writer.set_page_size(1 << 15 if count * size < 1 << 21 else 1 << 20)
            writer.add_schema({"data": {"type": "bytes"}, "label": {"type": "float32"}})
            if rows:
                writer.write_raw_data(rows)
        return path if shards == 1 else folder / f"{path.name}0"
    if format == "rec":
        writer = mxnet.MXIndexedRecordIO(str(folder / "data.idx"), str(path), "w")
        for number, row in enumerate(rows):
            writer.write_idx(number, mxnet.pack((0, row["label"], number, 0), row["data"]))
        writer.close()
        return path
    kind = recordio.TFRecordWriter
    if format == "array_record":
        kind = functools.partial(recordio.arrayrecord.Writer, compression=None)
    with kind(path) as writer:
        for row in rows:
            writer.write(row)
    return path


def labels_in(path, **options):
    with recordio.Loader(path, ["label"], **options) as loader:
        return [int(label) for batch in loader for label in np.ravel(batch["label"])]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def break_record(path, number):
    """Damage what frames a row of `write_rows`, in a way that its format can notice."""
    at = path.read_bytes().index(b"row %05d " % number)
    before = {".mindrecord": 8, ".rec": 32}.get(path.suffix.rstrip("0123456789"), 0)
    overwrite(path, at - before, b"\xff\xff")


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
