"""The MindRecord header, pages and rows. `FileReader`, `Loader` and `Dataset` must agree.

The first option says what the parts are: a schema, and then each row's raw and blob record, around
which a sound file is built; a header and the pages; or a whole file. The second turns skipping on.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from fuzz._inputs import as_file, drain, joined, split
from recordio import Dataset, Loader, ParseError, SchemaError
from recordio.mindrecord import FileReader
from recordio.mindrecord._fields import Layout, parse_fields
from recordio.mindrecord._header import PREFIX, Group, Header
from recordio.mindrecord._header_file import looks_like_mindrecord, read_header
from recordio.storage._local_file import LocalFile
from recordio.storage._location import HEAD_SIZE
from tests.support.mindrecord import as_declared, exact, rows_of, unpack_case

IS_PROTOBUF = False
MAX_SIZE = 5000

_HEADER_SIZE = 2048
_ROWS_IN_GROUP = 2
_CASES = ["arrays", "float_edges", "int32_blob", "int64_blob", "no_blob", "only_blob", "scalars"]
_CASES += ["several_blobs", "unicode"]


def seeds():
    for case in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            unpack_case(case, Path(folder))
            path = Path(folder, "data.mindrecord")
            header, content = read_header(LocalFile(str(path))), path.read_bytes()
        group = header.groups[0]
        raws = _records(content, header.raw_start(group), group.rows)
        blobs = _records(content, header.blob_start(group), group.rows)
        rows = sorted(zip(raws, blobs, strict=True), key=lambda row: len(b"".join(row)))[:3]
        schema = json.dumps(header.layout.as_json(), separators=(",", ":")).encode()
        parts = [schema, *(record for row in rows for record in row)]
        text, pages = _built(parts, "3.0")
        yield joined([0, 0], parts)[:MAX_SIZE]
        yield joined([0, 1], parts)[:MAX_SIZE]
        yield joined([1, 1], parts)[:MAX_SIZE]
        yield joined([2, 1], [text, pages])[:MAX_SIZE]
        yield joined([3, 0], [_file(text, pages)])[:MAX_SIZE]


def _records(content, at, count):
    for _ in range(count):
        start = at + PREFIX
        at = start + int.from_bytes(content[at:start], "little")
        yield content[start:at]


def _prefixed(data):
    return len(data).to_bytes(PREFIX, "little") + data


def _built(parts, version):
    """The header and the pages for a schema and its records."""
    layout = Layout.of(parse_fields(json.loads(parts[0])))
    rows = list(zip(parts[1::2], parts[2::2], strict=False))
    pages, groups = [], []
    for first in range(0, len(rows), _ROWS_IN_GROUP):
        members = rows[first : first + _ROWS_IN_GROUP]
        raw, blob = (b"".join(map(_prefixed, side)) for side in zip(*members, strict=True))
        groups.append(
            Group(first, len(members), len(pages), len(blob), len(pages) + 1, 0, len(raw))
        )
        pages += [blob, raw]
    size = max(map(len, pages), default=PREFIX)
    header = Header(
        *(layout, layout.scalars[:1], _HEADER_SIZE, size, ("input",), 0),
        version=version,
        groups=tuple(groups),
        page_count=len(pages),
    )
    return header.serialize(), b"".join([*(p.ljust(size, b"\0") for p in pages[:-1]), *pages[-1:]])


def _file(text, pages):
    return _prefixed(text).ljust(_HEADER_SIZE, b"\0") + pages


def run(data):
    (form, skips), parts = split(data, 2)
    if not parts or form % 4 == 3:
        content = b"".join(parts)
    elif form % 4 == 2:
        content = _file(parts[0], b"".join(parts[1:]))
    else:
        try:
            content = _file(*_built(parts, "2.0" if form % 4 else "3.0"))
        except (ValueError, RecursionError, SchemaError):
            return
    _check(as_file(content), looks_like_mindrecord(content[:HEAD_SIZE]), skips % 2)


def _check(path, is_recognised, skips):
    schema = {}

    def read_rows():
        with FileReader([path]) as reader:
            schema.update(reader.schema())
            yield from reader

    def load(on_corrupt):
        with Loader([path], None, 2, threads=0, on_corrupt=on_corrupt) as loader:
            for batch in loader:
                yield from rows_of([batch], schema)

    def fetch():
        with Dataset([path], on_corrupt="skip") as dataset:
            yield from rows_of([dataset[:]], schema)

    rows, error = drain(read_rows)
    assert error is None or path in str(error)
    if not is_recognised:
        return
    loaded, failure = drain(lambda: load("skip" if skips else "raise"))
    assert failure is None or path in str(failure)
    if error is None and _overflows(rows, schema):
        return
    with np.errstate(over="ignore"):
        expected = exact(as_declared(rows, schema))
    if error is None:
        assert (exact(loaded), failure) == (expected, None)
    elif not skips:
        assert failure and exact(loaded) == expected[: len(loaded)]
    elif failure is None:
        assert exact(loaded)[: len(expected)] == expected
    if skips and not isinstance(failure, ParseError):
        fetched, last = drain(fetch)
        assert (exact(fetched), type(last)) == (exact(loaded), type(failure))


def _overflows(rows, schema):
    """Whether a scalar does not fit its declared type. `FileReader` gives it as it is stored."""
    limits = {"int32": 2**31, "int64": 2**63, "float32": float(np.finfo(np.float32).max)}
    return any(
        not -limits[entry["type"]] <= row[key] < limits[entry["type"]] and np.isfinite(row[key])
        for key, entry in schema.items()
        if "shape" not in entry and entry["type"] in limits
        for row in rows
    )
