"""ArrayRecord's chunks and footer, behind sound hashes, beside a plain decoder.

Each part is a chunk: a byte for its form, its count, two for its decoded size, and its content.
The options choose between chunks alone and a file, its footer, the place of the block header,
and damage to the finished file.
"""

import contextlib
import io
import itertools

import numpy as np

from fuzz._inputs import Trickle, joined, split
from recordio import CorruptRecordError
from recordio.arrayrecord._chunks import decode
from recordio.arrayrecord._format import ArrayRecordFiles
from recordio.arrayrecord._libraries import KINDS, inflate
from recordio.arrayrecord._tables import PADDING
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import location_of_object
from tests.support.chunks import (
    SAMPLES,
    Chunk,
    append,
    file_of,
    footer_records,
    section,
    simple,
    two_sections,
    varint,
)

IS_PROTOBUF = False
MAX_SIZE = 3000

_CODECS = list(KINDS)
_MOST = 1 << 14
_CUT = b"\xf6|"
_RECORDS, _SIMPLE, _TRANSPOSED, _SECTIONS = range(4)
_MACHINE = bytes.fromhex("04 08080301 06060005 0b01 0001 03")


def _part(form, count, decoded, content, codec=0):
    return bytes([form | codec << 2, count]) + decoded.to_bytes(2, "little") + content


def seeds():
    records = [b"abc", b"", b"de" * 40]
    pieces = [b"\3\2\1\1" + _MACHINE, b"\x2c\2\xff\1", b"\0"]
    for codec, way in itertools.product(range(4), range(3)):
        parts = [
            _part(_RECORDS, 0, 0, _CUT.join(records), codec),
            _part(_SIMPLE, 3, 83, simple(records, _CODECS[codec]).data),
            _part(_SECTIONS, 3, 6, _CUT.join(pieces), codec),
        ]
        for part in parts:
            yield joined([0, 30 * way, 0, 0, 0], [part] * (1 + way // 2))
        if way != codec % 3:
            continue
        yield joined([2, 30 * way, 0, 0, 0], parts)
        yield joined([2, 0, way + 1, 70 + 8 * codec, 1], parts)
        yield joined([1, 0, 0, 0, 0], [parts[0], _CUT.join(footer_records([(64, 83, 3)]))])
    for case in ("transposed_mixed", "transposed_examples"):
        chunk = (SAMPLES / case / "data.array_record").read_bytes()[64:]
        size, _, kind, decoded = np.frombuffer(chunk, "<u8", 4, 8).tolist()
        yield joined([0] * 5, [_part(_TRANSPOSED, kind >> 8, decoded, chunk[40 : 40 + size])])


def _chunk_of(part):
    part = part.ljust(4, b"\0")
    form, codec, content = part[0] & 3, _CODECS[part[0] >> 2 & 3], part[4:]
    count, decoded = part[1], int.from_bytes(part[2:4], "little") << (part[0] >> 7) * 47
    if form == _RECORDS:
        return simple(content.split(_CUT), codec)
    if form == _SECTIONS:  # One bucket, whose length the header needs.
        header, bucket, steps = [*content.split(_CUT, 2), b"", b""][:3]
        bucket = section(bucket, codec)
        header = section(b"\1" + header[:1] + varint(len(bucket)) + header[1:], codec)
        content = two_sections(header, bucket + section(steps, codec), codec)
    return Chunk(content, count, decoded, "r" if form == _SIMPLE else "t")


def run(data):
    (form, short_of, damage, place, flip), parts = split(data, 5)
    if form % 16 not in (1, 2):  # A whole file costs many times what its chunks do.
        return _check_chunks(list(map(_chunk_of, parts)), 65536 - short_of)
    footer = parts.pop().split(_CUT) if form & 1 and parts else None
    chunks = list(map(_chunk_of, parts))
    placed = {}

    def make_footer(entries):
        placed.update(zip((entry[0] for entry in entries), chunks, strict=True))
        return footer or footer_records(entries)

    content = bytearray(file_of(chunks, make_footer, short_of or None))
    at = (65536 - short_of if short_of else 0) + place
    if damage & 1:
        content[at] ^= flip
    if damage & 2:
        del content[at + 4 * flip + 24 :]
    is_honest = not footer and not damage & 3
    with contextlib.suppress(CorruptRecordError):  # The damage may spell another kind of file.
        _check(bytes(content), placed, is_honest)
        return
    assert damage & 1 and at < 512


def _check_chunks(chunks, start):
    file = bytearray(start)
    offsets = [*(append(file, chunk) for chunk in chunks), len(file)]
    rows = [
        (0, 0, offset, end - offset, chunk.decoded, chunk.count, 0)
        for chunk, (offset, end) in zip(chunks, itertools.pairwise(offsets), strict=True)
    ]
    if not rows:
        return
    raw = np.frombuffer(file[start:] + bytes(PADDING), np.uint8)
    block, faults = decode(raw, np.array(rows, np.int64), _MOST)
    records = iter(block)
    for chunk, fault in zip(chunks, faults, strict=True):
        found = list(itertools.islice(records, chunk.count))
        if found and not fault:
            with contextlib.suppress(_Unknown):
                assert found == _decoded(chunk)


def _container(file, trusts_listing=False):
    container = ArrayRecordFiles([location_of_object(file)], "auto")
    container.limit_records(_MOST)
    container.trusts_listing = trusts_listing
    return container


def _records_of(items):
    return [record for item in items if not isinstance(item, Damage) for record in item]


def _fetched(container):
    rows = [each for each in container.locate(0) if not isinstance(each, Damage)]
    rows = np.concatenate([np.empty((0, 5), np.int64), *rows])[::-1]
    wanted = np.column_stack([np.zeros(len(rows), np.int64), np.arange(len(rows))[::-1], rows])
    files = OpenFiles(container.locations)
    first, (block, damage) = container.fetch(files, wanted), container.fetch(files, wanted)
    assert list(first[0]) == list(block)
    lost = {row for row, _ in damage}
    return [record for row, record in enumerate(block) if row not in lost][::-1]


def _check(content, placed, is_honest):
    container = _container(io.BytesIO(content))
    items = list(container.stream(0, True, False))
    records = _records_of(items)
    assert _fetched(container) == records
    listed = _fetched(_container(io.BytesIO(content), trusts_listing=True))
    halves = [container.stream_split(0, *ends, True) for ends in ((0, 99), (99, len(content)))]
    assert _records_of(itertools.chain(*halves)) == listed
    piped = list(_container(Trickle(content, 1)).stream(0, True, False))
    if not any(isinstance(item, Damage) for item in [*items, *piped]):
        assert records == listed == _records_of(piped)
    if is_honest:
        assert listed == records
        lost = {item.error.offset for item in items if isinstance(item, Damage)}
        kept = [chunk for offset, chunk in placed.items() if chunk.count and offset not in lost]
        with contextlib.suppress(_Unknown):
            assert records == [record for chunk in kept for record in _decoded(chunk)]


def _varint(stream):
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := stream.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            return number % 2**64
    raise AssertionError("a long varint passed")


def _taken(stream, size):
    data = stream.read(size)
    assert len(data) == size
    return data


def _inflated(kind, stored):
    if not kind:
        return stored
    plain = bytearray(_varint(stream := io.BytesIO(stored)))
    if not inflate(kind, memoryview(stream.read()), memoryview(plain)):
        assert kind != KINDS["snappy"]  # C's calls allow more after a stream's end than Python's.
        raise _Unknown
    return bytes(plain)


class _Unknown(Exception):
    """The plain decoder cannot say."""


def _decoded(chunk):
    """The records of a chunk that the library has accepted."""
    data = io.BytesIO(chunk.data)
    kind, first = data.read(1)[0], _taken(data, _varint(data))
    if chunk.type == "t":
        records = _untransposed(kind, io.BytesIO(_inflated(kind, first)), data)
    elif chunk.count == 1:
        records = [_inflated(kind, data.read())]
    else:
        sizes, values = (io.BytesIO(_inflated(kind, each)) for each in (first, data.read()))
        records = [_taken(values, _varint(sizes)) for _ in range(chunk.count)]
    assert (len(records), sum(map(len, records))) == (chunk.count, chunk.decoded)
    return records


def _untransposed(kind, header, data):
    def numbers(count):
        return [_varint(header) for _ in range(count)]

    buckets, buffers = map(numbers, numbers(2))
    plain = io.BytesIO(b"".join(_inflated(kind, _taken(data, size)) for size in buckets))
    buffers = [io.BytesIO(_taken(plain, size)) for size in buffers]
    steps = (each for b in _inflated(kind, data.read()) for each in [b >> 2, *[0] * (b & 3)])
    tags = numbers(count := _varint(header))
    nexts = numbers(count)
    subtypes = [header.read(1)[0] if tag >= 8 and not tag & 7 else 0 for tag in tags]
    reads = [
        tag == 1 or (tag >= 8 and tag & 7 in (0, 1, 2, 5) and subtype < 10)
        for tag, subtype in zip(tags, subtypes, strict=True)
    ]
    sources = [buffers[_varint(header)] if each else None for each in reads]
    at, records, record, marks = _varint(header), [], b"", []
    while at is not None:
        tag, source = tags[at], sources[at]
        if tag in (1, 3):
            whole = _taken(source, _varint(buffers[-1])) if tag == 1 else b""
            records, record = [whole + record, *records], b""
        elif tag == 2:
            opened, size = marks.pop()
            record = varint(opened) + varint(len(record) - size) + record
        elif tag & 7 == 6:
            marks.append((tag - 4, len(record)))
        elif tag:
            record = varint(tag) + _value(tag & 7, subtypes[at], source) + record
        if (at := nexts[at]) >= count:
            at -= count
        else:
            at = None if (step := next(steps, None)) is None else at + step
    return records


def _value(wire_type, subtype, source):
    if wire_type == 0:
        septets = _taken(source, subtype + 1) if source else bytes([subtype - 10])
        return bytes(each | 0x80 for each in septets[:-1]) + septets[-1:]
    if wire_type == 2:
        start, size = source.tell(), _varint(source)
        size += source.tell() - start
        source.seek(start)
        return _taken(source, size)
    return _taken(source, 8 if wire_type == 1 else 4) if source else b""
