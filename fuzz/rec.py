"""MXNet's .rec framing and decoder, beside a plain reader.

Each part is a payload or any other bytes. The options say which parts get a frame around them,
where the file is cut, how it reaches the library, and what is asked of it.
"""

import io
import struct

import numpy as np

from fuzz._inputs import Trickle, as_file, drain, joined, split
from recordio import (
    CorruptRecordError,
    Dataset,
    FixedLenFeature,
    Loader,
    ParseError,
    RaggedFeature,
    VarLenFeature,
)
from recordio.mxnet import MXRecordIO
from recordio.mxnet._stream import stream_file
from recordio.storage._damage import Damage
from recordio.storage._location import location_of_object
from tests.support.rec_files import MAGIC, SAMPLES, framed, packed, part

IS_PROTOBUF = False
MAX_SIZE = 1500

_HEADER = struct.Struct("<IfQQ")
_FRAMINGS = [framed, lambda data: data, part, lambda data: part(data[1:], sum(data[:1]) % 8)]
_EVERYTHING = {
    "data": FixedLenFeature((), bytes),
    "label": RaggedFeature("float32"),
    "id": FixedLenFeature((), "uint64"),
    "id2": FixedLenFeature((), "uint64"),
}
_FEATURES = [
    None,
    {"label": VarLenFeature("int8"), "id": FixedLenFeature((), "int32")},
    {"label": FixedLenFeature((2,), "float16"), "data": FixedLenFeature((), str)},
]


def seeds():
    ordinary = [packed(1, 0, b"abc"), packed([1, 2], 1, MAGIC + b"x"), packed(2, 2, bytes(300))]
    faces = [packed([3, 5]), packed(0, 1, b"a"), packed(1, 2, b"b"), packed([1, 2]), packed([2, 3])]
    for way in range(18):
        yield joined([0, 0, way, 5], ordinary)
        yield joined([0, 0, way, 5], faces)
        yield joined([0b01010101, 0, way, 60], map(framed, ordinary))
    for path in sorted(SAMPLES.glob("*/*.rec")):
        yield joined([1, 0, 0, 0], [path.read_bytes()])[:MAX_SIZE]


def run(data):
    (framings, cut, way, piece), parts = split(data, 4)
    content = b"".join(_FRAMINGS[framings >> at % 4 * 2 & 3](each) for at, each in enumerate(parts))
    content = content[: len(content) - cut] if cut < 64 else content
    path = as_file(content) if way % 3 == 0 else None

    def source():
        return path or (io.BytesIO(content) if way % 3 == 1 else Trickle(content, piece + 1))

    with MXRecordIO(source(), "r") as reader:
        records, error = drain(lambda: reader)
    _judge_raising(content, records, error)
    if not content.startswith(MAGIC):
        return
    try:
        salvaged = _salvaged(content, piece + 1, bold=False)
        _salvaged(content, piece + 1, bold=True)
    except CorruptRecordError as refusal:
        assert "SageMaker" in refusal.reason and error
        return
    assert error or salvaged == records
    # A loader costs many times what the framing does, so an input gets at most one of these.
    choice = way // 3 % 8
    if choice == 0:
        _check_loading(source, way % 3 != 2, salvaged, error)
    elif choice == 1:
        _check_decoding(source)
    elif choice - 2 < len(_FEATURES):
        error = drain(lambda: _batches(source, _FEATURES[choice - 2], "skip"))[1]
        assert error is None or (isinstance(error, ParseError) and error.path and error.key)


def _header_at(content, at):
    return divmod(int.from_bytes(content[at + 4 : at + 8], "little"), 2**29)


def _record_at(content, at):
    """The record that may be delivered from here, its end, and whether it is in doubt. Or None."""
    pieces = []
    while content.startswith(MAGIC, at) and at + 8 <= len(content):
        flag, length = _header_at(content, at)
        is_last = flag in (0, 3)
        if flag not in ((2, 3) if pieces else (0, 1)) or (length % 4 and not is_last):
            break
        pieces.append(content[at + 8 : at + 8 + length])
        at += 8 + length + -length % 4
        if is_last:
            if at > len(content) or any(content[at - -length % 4 : at]):
                break
            if not _could_be_header(content[at:]):
                break
            hides = any(p.startswith(MAGIC, i) for p in pieces for i in range(0, len(p), 4))
            is_plain = MAGIC.startswith(content[at : at + 4]) and _header_at(content, at)[0] < 2
            return MAGIC.join(pieces), at, hides or not is_plain
    return None


def _could_be_header(rest):
    """Most of a magic, one that a tear has cut, or a length that leads to the next magic."""
    if sum(map(int.__eq__, rest, MAGIC)) >= min(len(rest), 3):
        return True
    if rest.startswith((MAGIC[:1] + MAGIC, MAGIC[:2] + MAGIC)):
        return True
    length = _header_at(rest, 0)[1]
    end = 8 + length + -length % 4
    return length > 0 and (end == len(rest) or rest.startswith(MAGIC, end))


def _judge_raising(content, records, error):
    at = 0
    for record in records:
        payload, at, _ = _record_at(content, at)
        assert record == payload
    assert (error is None) == (at == len(content))
    if error:
        assert error.path and (error.record, error.offset) == (len(records), at)
        _require_doubt(content, at)


def _require_doubt(content, at):
    """A record may be refused only if it hides the magic, or no sound header follows it."""
    found = _record_at(content, at)
    assert found is None or found[2]


def _salvaged(content, piece, bold):
    """The records that skipping gives. With the losses, they must tile the file."""
    location = location_of_object(Trickle(content, piece))
    records, at = [], 0
    for item in stream_file(location, location.open(), salvage=True, bold=bold):
        if isinstance(item, Damage):
            assert item.error.offset == at and item.size > 0
            at += item.size
            continue
        for record in item:
            payload, at, _ = _record_at(content, at)
            assert record == payload
            records.append(record)
    assert at == len(content)
    return records


def _batches(source, features, on_corrupt):
    with Loader(source(), features, 8, threads=0, on_corrupt=on_corrupt) as loader:
        yield from loader


def _images(source):
    return [row for batch in _batches(source, bytes, "skip") for row in batch["record"]]


def _check_loading(source, is_seekable, salvaged, error):
    """Only the records that could describe a data set of faces may be left out."""
    images = _images(source)
    rest = iter(salvaged)
    assert all(image in rest for image in images)
    assert [r for r in images if len(r) != 32] == [r for r in salvaged if len(r) != 32]
    assert type(drain(lambda: _batches(source, bytes, "raise"))[1]) is type(error)
    if is_seekable:
        with Dataset(source(), bytes, on_corrupt="skip") as dataset:
            assert dataset[::-1]["record"].tolist() == images[::-1]


def _unpacked(record):
    if len(record) < _HEADER.size:
        return None
    flag, _, id, id2 = _HEADER.unpack_from(record)
    end = _HEADER.size + 4 * flag
    labels = record[_HEADER.size : end] if flag else record[4:8]
    return (record[end:], labels, id, id2) if end <= len(record) else None


def _check_decoding(source):
    expected = list(filter(None, map(_unpacked, _images(source))))
    found = []
    for batch in _batches(source, _EVERYTHING, "skip"):
        labels = [np.asarray(row).tobytes() for row in batch["label"]]
        found += zip(
            batch["data"], labels, batch["id"].tolist(), batch["id2"].tolist(), strict=True
        )
    assert found == expected
