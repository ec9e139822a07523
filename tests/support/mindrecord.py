"""The MindRecord cases that MindSpore wrote, and rows in a form that compares exactly."""

import base64
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np

CASES = Path(__file__).parents[1] / "data" / "mindrecord"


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
