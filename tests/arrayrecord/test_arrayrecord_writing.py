import os

import numpy as np
import pytest

import recordio as rio
from recordio.arrayrecord import Writer
from tests.support.chunks import SAMPLES, by_number, in_order, write_records
from tests.support.command import run
from tests.support.numbered import example


def test_an_uncompressed_file_is_the_real_packages_byte_for_byte(tmp_path):
    theirs = SAMPLES / "uncompressed_blocks" / "data.array_record"
    ours = write_records(tmp_path / "data", in_order(theirs), compression=None)
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("group_size", [1, 7, 1000])
@pytest.mark.parametrize("compression", ["zstd", "snappy", None])
def test_records_and_batches_keep_their_order_and_equal_groups(tmp_path, compression, group_size):
    ballast = bytearray(300_000)
    with Writer(path := tmp_path / "data", compression=compression, group_size=group_size) as out:
        for start in range(0, 3000, 1000):
            out.write({"id": start})
            out.write_batch({"id": np.arange(start + 1, start + 999)})
            out.flush()
            out.write(example(start + 999, 100_000))
        out.write(memoryview(ballast))
        ballast[0] = 1
        assert not path.exists()
    records = in_order(path)
    assert records == by_number(path) and records.pop() == bytes(300_000)
    assert rio.parse_example(records, {"id": rio.FixedLenFeature((), "int64")})[
        "id"
    ].tolist() == list(range(3000))
    (rows,) = rio.Dataset(path, bytes)._feed.source.container.locate(0)
    assert set(rows[:-1000, 3]) == {group_size}


@pytest.mark.parametrize(
    "options", [{"compression": "gzip"}, {"compression": 3}, {"group_size": 0}, {"group_size": "1"}]
)
def test_bad_options_are_refused_before_a_file_is_made(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Writer(tmp_path / "data", **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("size", [{"shards": 3}, {"max_bytes": 5000}])
@pytest.mark.parametrize(("prefix", "suffix"), [("a", ".array_record"), ("a.array_record", "")])
def test_shards_take_the_format_from_their_name(tmp_path, prefix, suffix, size):
    with rio.ShardedWriter(tmp_path / prefix, suffix=suffix, index=True, level=9, **size) as writer:
        writer.write({"id": 0})
        writer.write_batch({"id": np.arange(1, 200)})
    ids = rio.Dataset(tmp_path)[:]["id"].tolist()
    assert (ids if "max_bytes" in size else sorted(ids)) == list(range(200))
    assert "200 records in 3 ArrayRecord files" in run("verify", tmp_path).out
    assert "zstd" in run("inspect", writer.paths[0]).out
    assert len(rio.Dataset(tmp_path, on_corrupt="skip")) == 200
