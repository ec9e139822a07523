"""ArrayRecord files from any chunks, with sound hashes whatever those hold."""

import struct
from pathlib import Path
from typing import NamedTuple

import recordio as rio
from recordio.arrayrecord._codecs import hash_of
from recordio.arrayrecord._libraries import KINDS, deflate

SAMPLES = Path(__file__).parents[1] / "data" / "arrayrecord"
BLOCK = 1 << 16


class Chunk(NamedTuple):
    data: bytes
    count: int = 0
    decoded: int = 0
    type: str = "r"


def varint(number):
    septets = [number >> at & 0x7F for at in range(0, max(number.bit_length(), 1), 7)]
    return bytes(each | 0x80 for each in septets[:-1]) + bytes(septets[-1:])


def message(*numbers):
    """Fields from 1 on, without those that are None."""
    fields = enumerate(numbers, 1)
    return b"".join(bytes([at << 3]) + varint(each) for at, each in fields if each is not None)


def section(plain, codec="none"):
    if codec == "none":
        return plain
    return varint(len(plain)) + deflate(KINDS[codec], 1, memoryview(plain))


def two_sections(first, rest, codec="none"):
    return bytes([KINDS[codec]]) + varint(len(first)) + first + rest


def simple(records, codec="none"):
    sizes = section(b"".join(varint(len(record)) for record in records), codec)
    data = two_sections(sizes, section(b"".join(records), codec), codec)
    return Chunk(data, len(records), sum(map(len, records)))


def _hashed(data):
    return struct.pack("<Q", hash_of(data)) + data


def append(file, chunk):
    """Add a chunk to a bytearray, and return its offset."""
    start, kind = len(file), ord(chunk.type) | chunk.count << 8
    fields = struct.pack("<4Q", len(chunk.data), hash_of(chunk.data), kind, chunk.decoded)
    rest, boundaries = _hashed(fields) + chunk.data, []
    while rest or len(file) < start + chunk.count:
        if not len(file) % BLOCK:
            boundaries.append(len(file))
            file += bytes(24)
        size = min(BLOCK - len(file) % BLOCK, max(len(rest), start + chunk.count - len(file), 1))
        file += rest[:size].ljust(size, b"\0")
        rest = rest[size:]
    for at in boundaries:
        file[at : at + 24] = _hashed(struct.pack("<2Q", at - start, len(file) - at))
    return start


def pad(file, short_of=0):
    if size := -(len(file) + short_of) % BLOCK:
        append(file, Chunk(bytes(size - 40 if size >= 40 else size + BLOCK - 64), type="p"))


def footer_records(entries, version=1, chunks=None, records=None):
    total = sum(entry[2] for entry in entries) if records is None else records
    summary = message(version, len(entries) if chunks is None else chunks, total)
    summary += b"\x22\x0dgroup_size:1,"
    return [b"\x0a" + varint(len(summary)) + summary, *(message(*entry) for entry in entries)]


def file_of(chunks, footer=footer_records, short_of=None):
    """`footer` makes records of the entries. The chunks start `short_of` a block's end."""
    file, entries = bytearray(), []
    append(file, Chunk(b"", type="s"))
    if short_of is not None:
        pad(file, short_of)
    for chunk in chunks:
        offset = append(file, chunk)
        entries += [(offset, chunk.decoded, chunk.count)] if chunk.type in "rt" else []
    offset = append(file, simple(footer(entries)))
    pad(file)
    append(file, simple([message(offset, 0x71930E704FDAE05E)] * 3))
    pad(file)
    return bytes(file)


def write_records(path, records, **options):
    with rio.arrayrecord.Writer(path, **options) as writer:
        for record in records:
            writer.write(record)
    return path


def in_order(source, **options):
    with rio.Loader(source, bytes, 64, **options) as loader:
        return [record for batch in loader for record in batch["record"]]


def by_number(source, **options):
    with rio.Dataset(source, bytes, **options) as dataset:
        return dataset[::-1]["record"].tolist()[::-1]
