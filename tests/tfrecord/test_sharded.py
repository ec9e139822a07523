import io
import os
import resource

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio


def read(path):
    return list(rio.TFRecordReader(path))


def fill(writer, groups):
    """Write lone values as records and lists as batches, and give the payloads."""
    for group in groups:
        if isinstance(group, list):
            writer.write_batch({"x": [bytes(size) for size in group]})
        else:
            writer.write({"x": bytes(group)})
    sizes = [size for group in groups for size in (group if isinstance(group, list) else [group])]
    return [rio.encode_example({"x": bytes(size)}) for size in sizes]


sizes = st.integers(0, 200)
groups = st.lists(sizes | st.lists(sizes, max_size=12), max_size=8)


@given(groups, st.integers(1, 5), st.sampled_from(["", ".tfrecord.gz"]))
def test_records_are_dealt_in_turn(tmp_path_factory, groups, shards, suffix):
    folder = tmp_path_factory.mktemp("shards")
    with rio.ShardedWriter(folder / "a", shards=shards, suffix=suffix) as writer:
        records = fill(writer, groups)
    assert writer.paths == [f"{folder}/a-{n:05}-of-{shards:05}{suffix}" for n in range(shards)]
    assert sorted(map(str, folder.iterdir())) == writer.paths
    assert list(map(read, writer.paths)) == [records[n::shards] for n in range(shards)]


@given(groups, st.integers(1, 700))
def test_files_are_filled_in_order(tmp_path_factory, groups, limit):
    folder = tmp_path_factory.mktemp("shards")
    with rio.ShardedWriter(folder / "a", max_bytes=limit) as writer:
        records = fill(writer, groups)
    expected = [[]]
    for record in records:
        if expected[-1] and sum(len(item) + 16 for item in [*expected[-1], record]) > limit:
            expected.append([])
        expected[-1].append(record)
    assert sorted(map(str, folder.iterdir())) == writer.paths
    assert writer.paths[0].endswith(f"a-00000-of-{len(expected):05}")
    assert list(map(read, writer.paths)) == expected


@pytest.mark.parametrize("options", [{"shards": 2}, {"max_bytes": 20}])
def test_nothing_appears_before_close_or_after_a_failure(tmp_path, options):
    with pytest.raises(KeyError), rio.ShardedWriter(tmp_path / "a", **options) as writer:
        writer.write(b"a")
        writer.write(b"b")
        writer.flush()
        assert [read(path) for path in sorted(tmp_path.glob(".a*"))] == [[b"a"], [b"b"]]
        raise KeyError
    assert not list(tmp_path.glob("a*"))


def test_options_reach_every_shard(tmp_path):
    features = {"x": rio.FixedLenFeature([], "float32")}
    options = {"compression": "zlib", "level": 0, "features": features, "fsync": True}
    with rio.ShardedWriter(tmp_path / "a", max_bytes=1e2, **options) as writer:
        writer.write_batch({"x": np.arange(7)})
    assert len(writer.paths) == 3
    records = list(rio.TFRecordReader(writer.paths, "zlib"))
    assert rio.parse_example(records, features)["x"].tolist() == list(range(7))


def test_a_set_of_another_count_is_refused(tmp_path):
    for prefix in ("a", "a", "a-b"):
        rio.ShardedWriter(tmp_path / prefix, shards=2).close()
    with pytest.raises(FileExistsError, match="a set of 2"):
        rio.ShardedWriter(tmp_path / "a", shards=3, suffix=".gz")
    assert len(os.listdir(tmp_path)) == 4
    writer = rio.ShardedWriter(tmp_path / "a", max_bytes=100)
    writer.write(b"new")
    with pytest.raises(FileExistsError, match=r"call close\(\) again"):
        writer.close()
    for path in tmp_path.glob("a-0*-of-00002"):
        path.unlink()
    writer.close()
    assert read(f"{tmp_path}/a-0*") == [b"new"]


def test_more_shards_than_descriptors(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        with rio.ShardedWriter(tmp_path / "a", shards=300) as writer:
            records = fill(writer, [[30_000] * 600])
            writer.flush()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert read(writer.paths[299]) == records[:2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shards": 2, "max_bytes": 2},
        {"shards": 0},
        {"shards": 100_000},
        {"shards": True},
        {"max_bytes": 0.5},
        {"shards": 2, "append": True},
        {"shards": 2, "suffix": "/x"},
    ],
)
def test_bad_options_create_nothing(tmp_path, options):
    with pytest.raises(ValueError, match=r"shards|max_bytes|suffix"):
        rio.ShardedWriter(tmp_path / "a", **options)
    assert not os.listdir(tmp_path)


def test_a_prefix_that_starts_no_name_is_refused(tmp_path):
    with pytest.raises(ValueError, match="prefix must end in the start of a file's name"):
        rio.ShardedWriter(f"{tmp_path}/", shards=2)
    with pytest.raises(TypeError, match="prefix must be a path, found BytesIO"):
        rio.ShardedWriter(io.BytesIO(), shards=2)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("suffix", "compression"), [("", "gzip"), (".zz", "zlib"), (".x", None)])
def test_without_a_suffix_the_prefix_tells_the_compression(tmp_path, suffix, compression):
    with rio.ShardedWriter(tmp_path / "a.tfrecord.gz", shards=1, suffix=suffix) as writer:
        writer.write(b"one")
    assert list(rio.TFRecordReader(writer.paths, compression)) == [b"one"]
