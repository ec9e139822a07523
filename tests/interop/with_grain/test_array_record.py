"""Files go both ways between recordio and the array-record package and Grain."""

import io
import random
import struct

import grain
import numpy as np
import pytest
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

import recordio as rio
from recordio.arrayrecord import Writer
from tests.support.chunks import varint
from tests.support.command import run


def overlong(number, rng):
    """Now and then a varint has a byte more than it needs."""
    spelled = varint(number)
    return spelled[:-1] + bytes([spelled[-1] | 0x80, 0]) if rng.random() < 0.02 else spelled


def odd_message(rng, depth=0):
    fields = []
    for _ in range(rng.randrange(6)):
        tag = rng.choice([1, 2, 3, 15, 16, rng.randrange(1, 300), 2**29 - 1]) << 3
        inner = odd_message(rng, depth + 1) if depth < 3 and rng.random() < 0.6 else b""
        text = inner or rng.randbytes(rng.choice([0, 1, 5, 200]))
        number = overlong(rng.getrandbits(rng.randrange(1, 65)), rng)
        choices = [
            varint(tag) + number,
            varint(tag | 1) + rng.randbytes(8),
            varint(tag | 2) + overlong(len(text), rng) + text,
            varint(tag | 3) + inner + varint(tag | 4),
            varint(tag | 5) + rng.randbytes(4),
        ]
        fields.append(rng.choice(choices))
    return b"".join(fields)


def nested(depth):
    message = b"\x08\x01"
    for _ in range(depth):
        message = b"\x0a" + varint(len(message)) + message
    return message


def like_a_footer(number):
    return b"\x0a\x06\x08\x01\x10" + bytes([number, 0x18, number])


RECORDS = {
    "examples": lambda rng: [
        rio.encode_example({"id": i, "x": [rng.random()] * (i % 7), "s": "word" * (i % 5)})
        for i in range(700)
    ],
    "odd": lambda rng: [odd_message(rng) for _ in range(500)] + [b"\xff", b"", nested(150)],
    "empty": lambda rng: [b""] * 1500,
    "none": lambda rng: [],
    "like footers": lambda rng: [like_a_footer(0)] * 3,
    "large": lambda rng: [
        rng.choice([rng.randbytes, bytes])(rng.choice([0, 9, 65_400, 65_536, 300_000]))
        for _ in range(24)
    ],
}
CODECS = ["uncompressed", "zstd", "zstd:9,window_log:10", "brotli:2", "snappy"]


def write_theirs(path, records, options):
    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return path


def read_theirs(path):
    reader = ArrayRecordReader(str(path))
    assert reader.ok()
    records = reader.read_all()
    assert reader.num_records() == len(records)
    backwards = list(range(len(records)))[::-7]
    assert not records or reader.read(backwards) == records[::-7]
    reader.close()
    return records


def assert_we_read(path, records):
    for source in (path, io.BufferedReader(io.BytesIO(path.read_bytes()))):
        assert [r for batch in rio.Loader(source, bytes, 100) for r in batch["record"]] == records
    order = np.random.default_rng(0).permutation(len(records))
    for on_corrupt in ("raise", "skip"):
        with rio.Dataset(path, bytes, on_corrupt=on_corrupt) as dataset:
            assert len(dataset) == len(records) and not dataset.skipped
            for _ in range(2):  # The second time, large groups are at hand.
                assert dataset[order]["record"].tolist() == [records[i] for i in order]


@pytest.mark.parametrize("kind", RECORDS)
@pytest.mark.parametrize("transpose", ["false", "true"])
@pytest.mark.parametrize("codec", CODECS)
def test_we_read_their_files(tmp_path, kind, codec, transpose):
    records = RECORDS[kind](random.Random(codec))
    for group_size in (1, 7, 65536):
        options = f"group_size:{group_size},{codec},transpose:{transpose}"
        assert_we_read(write_theirs(tmp_path / str(group_size), records, options), records)


@pytest.mark.parametrize(
    "options",
    [
        "group_size:9,zstd:19",
        "group_size:9,zstd:-5",
        "group_size:9,zstd:1,window_log:30",
        "group_size:9,brotli:1,window_log:10",
        "group_size:9,brotli:3,window_log:30",
        "group_size:5,snappy,pad_to_block_boundary:true",
        "group_size:1,pad_to_block_boundary:true",
        "group_size:50,transpose:true,transpose_bucket_size:1",
        "group_size:50,transpose:true,transpose_bucket_size:100000,uncompressed",
    ],
)
def test_we_read_their_rarer_options(tmp_path, options):
    rng = random.Random(options)
    records = RECORDS["large"](rng) + RECORDS["odd"](rng)[:60]
    assert_we_read(write_theirs(tmp_path / "data", records, options), records)


def test_we_read_many_states_and_a_huge_record(tmp_path):
    rng = random.Random(0)
    records = [varint(rng.randrange(1, 9000) << 3) + b"\1" for _ in range(30_000)]
    assert_we_read(write_theirs(tmp_path / "a", records, "group_size:65536,transpose"), records)
    records = [b"a", rng.randbytes(1 << 20) * 40, b"b"]
    assert_we_read(write_theirs(tmp_path / "b", records, "group_size:2,zstd:1"), records)


@pytest.mark.parametrize("group_size", [1, 3])
def test_uncompressed_files_are_the_same_wherever_a_block_ends(tmp_path, group_size):
    """The first record moves the next chunks, the footer and the padding across a boundary."""
    for size in [*range(65_130, 65_440, 3), *range(65_400, 65_440)]:
        records = [struct.pack("<I", size).ljust(size), b"", b"abc"]
        theirs = write_theirs(tmp_path / "a", records, f"group_size:{group_size},uncompressed")
        with Writer(ours := io.BytesIO(), compression=None, group_size=group_size) as writer:
            for record in records:
                writer.write(record)
        assert ours.getvalue() == theirs.read_bytes()
        assert rio.Dataset(io.BytesIO(ours.getvalue()), bytes)[:]["record"].tolist() == records
        assert [r for batch in rio.Loader(theirs, bytes, 3) for r in batch["record"]] == records


@pytest.mark.parametrize("kind", RECORDS)
@pytest.mark.parametrize("compression", ["zstd", "brotli", "snappy", None])
def test_they_read_our_files(tmp_path, kind, compression):
    records = RECORDS[kind](random.Random(compression))
    for group_size in (1, 7, 65536):
        with Writer(tmp_path / "data", compression=compression, group_size=group_size) as writer:
            for record in records:
                writer.write(record)
        assert read_theirs(tmp_path / "data") == records


def test_they_read_a_chunk_that_is_padded_across_blocks(tmp_path):
    for count in (65_471, 65_472, 65_473, 65_490, 200_000):
        with Writer(tmp_path / "data", group_size=count) as writer:
            for _ in range(count + 1):
                writer.write(b"")
        assert read_theirs(tmp_path / "data") == [b""] * (count + 1)
        theirs = write_theirs(tmp_path / "theirs", [b""] * (count + 1), f"group_size:{count}")
        assert (
            sum(len(batch["record"]) for batch in rio.Loader(theirs, bytes, 1 << 16)) == count + 1
        )


def ids_by_grain(paths):
    source = grain.sources.ArrayRecordDataSource([str(path) for path in paths])
    examples = grain.MapDataset.source(source).shuffle(seed=1).map(rio.Example.FromString)
    return sorted(each.features.feature["id"].int64_list.value[0] for each in examples)


@pytest.mark.parametrize("size", [{"shards": 3}, {"max_bytes": 9000}])
def test_grain_reads_our_shards(tmp_path, size):
    with rio.ShardedWriter(tmp_path / "train", suffix=".array_record", **size) as writer:
        writer.write({"id": 0})
        writer.write_batch({"id": np.arange(1, 500)})
    assert len(writer.paths) > 2 and ids_by_grain(writer.paths) == list(range(500))


def test_grain_reads_what_was_converted_and_repaired(tmp_path):
    (tmp_path / "a.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(300)))
    converted, cut, repaired = (tmp_path / f"{name}.array_record" for name in "abc")
    assert run("convert", tmp_path / "a.csv", converted).status == 0
    assert ids_by_grain([converted]) == list(range(300))
    cut.write_bytes(converted.read_bytes()[:65536])
    assert run("repair", cut, repaired).status == 0
    assert ids_by_grain([repaired]) == list(range(300))
