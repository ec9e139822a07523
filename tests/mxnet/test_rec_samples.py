"""Files that MXNet 1.9.1 wrote, and what it read from them."""

import numpy as np
import pytest

import recordio
from recordio.mxnet import MXIndexedRecordIO, MXRecordIO, pack, unpack, unpack_img
from tests.support.rec_files import CASES, SAMPLES, expected

KEY_TYPES = {"int": int, "str": str}
INDEXED = [case for case in CASES if expected(case)["idx"]]
PACKED = [case for case in CASES if any("header" in r for r in expected(case)["records"])]
IMAGES = [case for case in CASES if any("image" in r for r in expected(case)["records"])]


def rows_of(case):
    sample = expected(case)
    return [r for r in sample["records"] if "insightface" not in sample or "image" in r]


@pytest.mark.parametrize("case", CASES)
def test_reads_and_rewrites_byte_for_byte(case, tmp_path):
    sample = expected(case)
    with MXRecordIO(sample["rec"], "r") as reader, MXRecordIO(tmp_path / "a.rec", "w") as writer:
        for record in sample["records"]:
            assert reader.tell() == writer.tell() == record["offset"]
            assert reader.read() == record["data"]
            writer.write(record["data"])
        assert reader.read() is None
    assert (tmp_path / "a.rec").read_bytes() == sample["rec"].read_bytes()


@pytest.mark.parametrize("case", INDEXED)
def test_reads_and_rewrites_by_key(case, tmp_path):
    sample = expected(case)
    key_type = KEY_TYPES[sample["key_type"]]
    with MXIndexedRecordIO(sample["idx"], sample["rec"], "r", key_type) as reader:
        assert reader.keys == [entry["key"] for entry in sample["index"]]
        for entry in sample["index"][::-1]:
            assert reader.idx[entry["key"]] == entry["offset"]
            assert reader.read_idx(entry["key"]) == sample["records"][entry["record"]]["data"]
    with MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w", key_type) as writer:
        for key, record in zip(reader.keys, sample["records"], strict=True):
            writer.write_idx(key, record["data"])
    assert (writer.keys, writer.idx) == (reader.keys, reader.idx)
    assert (tmp_path / "a.rec").read_bytes() == sample["rec"].read_bytes()
    assert (tmp_path / "a.idx").read_bytes() == sample["idx"].read_bytes().replace(b"\r", b"")


@pytest.mark.parametrize("case", PACKED)
def test_unpacks_and_packs(case):
    for record in expected(case)["records"]:
        header, content = unpack(record["data"])
        assert {**header._asdict(), "label": np.array(header.label).tolist()} == record["header"]
        assert content == record["payload"]
        assert pack(header, content) == record["data"]


@pytest.mark.parametrize("case", IMAGES)
def test_decodes_images(case):
    for record in rows_of(case):
        image, found = record["image"], unpack_img(record["data"])[1]
        pixels = np.frombuffer(image["pixels"], image["dtype"]).reshape(image["shape"])
        assert (found.shape, found.dtype) == (pixels.shape, pixels.dtype)
        assert np.abs(found.astype(int) - pixels).max() <= (image["format"] == "jpeg") * 2


@pytest.mark.parametrize("case", CASES)
def test_whole_payloads_by_position_and_in_a_pass(case):
    records = [record["data"] for record in rows_of(case)]
    with recordio.Dataset(expected(case)["rec"], bytes) as dataset:
        assert [dataset.record(i) for i in range(len(dataset))] == records
    with recordio.Loader(expected(case)["rec"], bytes, 4) as loader:
        assert [record for batch in loader for record in batch["record"]] == records


@pytest.mark.parametrize("case", PACKED)
def test_fields_of_a_dataset(case):
    keys = recordio.Dataset(expected(case)["rec"], ["data", "id", "id2"]).features
    dataset = recordio.Dataset(
        expected(case)["rec"], {**keys, "label": recordio.RaggedFeature("float32")}
    )
    for row, record in zip(dataset, rows_of(case), strict=True):
        header = record["header"]
        assert row["data"] == record["payload"]
        assert (int(row["id"]), int(row["id2"])) == (header["id"], header["id2"])
        assert row["label"].tolist() == np.ravel(header["label"]).tolist()


@pytest.mark.parametrize(("case", "count"), [("insightface", 9), ("im2rec_lst", 4)])
def test_a_folder_leaves_out_the_side_files(case, count, tmp_path):
    for path in (SAMPLES / case).iterdir():
        if path.name != "expected.json":
            (tmp_path / path.name).write_bytes(path.read_bytes())
    assert len(recordio.Dataset(tmp_path)) == count


@pytest.mark.parametrize("features", [None, ["data"], {"data": recordio.ImageFeature()}], ids=repr)
def test_an_empty_file_has_no_batches(features):
    path = expected("empty_file")["rec"]
    assert list(recordio.Loader(path, features)) == []
    assert len(recordio.Dataset(path, features)) == 0
