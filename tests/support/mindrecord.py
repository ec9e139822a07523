"""The MindRecord cases that MindSpore wrote, and rows in a form that compares exactly."""

import base64
import contextlib
import json
import shutil
import sqlite3
import tarfile
from pathlib import Path

import numpy as np

from recordio.mindrecord import FileReader, FileWriter

CASES = Path(__file__).parents[1] / "data" / "mindrecord"
NUMBER_TYPES = ["int32", "int64", "float32", "float64"]
SHAPES = [[-1], [1], [5], [2, 3], [-1, 2], [2, -1], [2, -1, 3]]


def unpack_case(name, folder):
    """Return what MindSpore was given to open, and what it recorded about the files."""
    with tarfile.open(CASES / f"{name}.tar.xz") as archive:
        options = {"filter": "data"} if hasattr(tarfile, "data_filter") else {}
        archive.extractall(folder, **options)
    return describe_case(folder)


def copy_case(source, folder):
    shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return describe_case(folder)


def describe_case(folder):
    case = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    case["rows"] = [
        {key: _value(value, case["schema"][key]["type"]) for key, value in row.items()}
        for row in case.get("stored_rows", case["rows"])
    ]
    names = case["open"]
    opened = str(folder / names) if isinstance(names, str) else [str(folder / n) for n in names]
    return opened, case


def _value(value, kind):
    if not isinstance(value, dict):
        return float(value) if kind.startswith("float") else value
    if "b64" in value:
        return base64.b64decode(value["b64"])
    return np.array(value["values"], value["dtype"]).reshape(value["shape"])


def exact(rows):
    """Rows with their types spelt out, so that NaN equals NaN and 2 differs from 2.0."""
    return [{key: _exact(value) for key, value in row.items()} for row in rows]


def _exact(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    return repr(value) if isinstance(value, (int, float)) else value


def rows_of(batches, schema):
    """The rows in a loader's batches, as `FileReader` gives them."""
    rows = []
    for batch in batches:
        columns = {
            key: [np.asarray(row) for row in column] if "shape" in schema[key] else column.tolist()
            for key, column in batch.items()
        }
        rows += [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    return rows


def as_declared(rows, schema):
    """Round the scalar float32 fields, which a file may hold with more bits."""
    narrow = {key for key, entry in schema.items() if entry == {"type": "float32"}}
    return [
        {key: float(np.float32(value)) if key in narrow else value for key, value in row.items()}
        for row in rows
    ]


def random_schema(rng):
    """One to twenty fields of any type, and always an index field `key` with few values."""
    schema = {"key": {"type": "int32"}}
    for number in range(rng.choice([0, 1, 3, 6, 19])):
        entry = {"type": str(rng.choice([*NUMBER_TYPES, "string", "bytes"]))}
        if entry["type"] in NUMBER_TYPES and rng.random() < 0.4:
            entry["shape"] = SHAPES[rng.integers(len(SHAPES))]
        schema[f"{rng.choice(list('aZ_m'))}{number}"] = entry
    return schema


def random_rows(rng, schema, count, least=0):
    """Rows of up to a few kilobytes, in which what varies has at least the size `least`."""
    return [
        {key: _random_value(rng, entry, least) for key, entry in schema.items()}
        | {"key": int(rng.integers(5))}
        for _ in range(count)
    ]


def _random_value(rng, entry, least):
    kind = entry["type"]
    size = int(rng.integers(least, rng.choice([4, 40, 1200])))
    if kind == "bytes":
        return rng.bytes(size)
    if kind == "string":
        return "".join(rng.choice(list("ab'\" é漢"), size // 4).tolist())
    shape = [size // 20 + least if each < 0 else each for each in entry.get("shape", ())]
    if kind.startswith("float"):
        # MindSpore misreads a scalar that is nearly whole.
        values = np.asarray(rng.integers(-999, 999, shape) + rng.uniform(0.1, 0.9, shape), kind)
    else:
        limits = np.iinfo(kind)
        values = rng.integers(limits.min, limits.max, shape, kind, endpoint=True)
        values = np.asarray(values >> rng.integers(0, limits.bits, shape, kind))
    return values if "shape" in entry else values.item()


def write_dataset(path, schema, *calls, shards=1, index=None, writer_class=FileWriter, **options):
    """Write with small pages, one call for each list of rows. Return the first shard's path."""
    writer = writer_class(str(path), shards)
    writer.set_header_size(1 << 16)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema, "é")
    if index:
        writer.add_index(index)
    for rows in calls:
        writer.write_raw_data(list(rows), **options)
    writer.commit()
    return f"{path}{'0' * len(str(shards - 1)) if shards > 1 else ''}"


def read_rows(opened, reader_class=FileReader, **options):
    reader = reader_class(opened, **options)
    try:
        return list(reader.get_next())
    finally:
        reader.close()


def unordered(rows):
    return sorted(repr(sorted(row.items())) for row in exact(rows))


def index_rows(path):
    with contextlib.closing(sqlite3.connect(f"{path}.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        columns = [row[1:] for row in database.execute("PRAGMA table_info(INDEXES)")]
        return columns, database.execute("SELECT * FROM INDEXES ORDER BY ROW_ID").fetchall()


def header_of(path):
    with open(path, "rb") as file:
        return json.loads(file.read(int.from_bytes(file.read(8), "little")))


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def put_header(path, header):
    text = json.dumps(header).encode()
    overwrite(path, 0, len(text).to_bytes(8, "little") + text)
