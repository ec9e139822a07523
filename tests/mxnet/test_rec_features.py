"""What Dataset and Loader make of packed records."""

import io
import pickle

import numpy as np
import pytest

import recordio as rio
from recordio.mxnet import pack_img
from tests.support.rec_files import MAGIC, packed, piped, rec_bytes

UNEVEN = [packed([1, 2], 0, b"a"), packed([3, 4, 5, 6], 1, b""), packed([7, 8], 2, b"c")]


def file_of(records):
    return io.BytesIO(rec_bytes(records))


def batch_of(records, features=None):
    (batch,) = rio.Loader(file_of(records), features)
    return batch


@pytest.mark.parametrize("label", [2.5, [2.5], [1.0, 2.0, 3.0]])
def test_defaults_and_the_schema_that_repeats_them(label):
    records = [packed(label, 2**64 - 1 - i, MAGIC * i + b"\0") for i in range(5)]
    schema = rio.Dataset(file_of(records)).features
    assert isinstance(schema, rio.Schema)
    for batch in (batch_of(records), batch_of(records, schema)):
        assert list(batch) == ["data", "label", "id"]
        assert batch["data"].tolist() == [MAGIC * i + b"\0" for i in range(5)]
        assert (batch["label"].dtype, batch["label"].tolist()) == (np.float32, [label] * 5)
        assert batch["id"].tolist() == [2**64 - 1 - i for i in range(5)]


def test_a_list_selects_keys():
    batch = batch_of([packed(1, 2, b"x", 3), packed([1, 2], 4, b"y", 5)], ["id2", "data"])
    assert {key: value.tolist() for key, value in batch.items()} == {
        "id2": [3, 5],
        "data": [b"x", b"y"],
    }


def test_batches_are_writable_and_share_no_memory():
    first, second = rio.Loader(file_of([packed([i, i], i) for i in range(4)]), None, 2)
    for key in first:
        assert first[key].flags.writeable and first[key].flags.c_contiguous
        assert not np.shares_memory(first[key], second[key])


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_a_label_of_another_size_is_an_error_with_a_remedy(on_corrupt):
    with pytest.raises(rio.ParseError, match="expected 2 values, found 4; use Ragged") as caught:
        list(rio.Loader(file_of(UNEVEN), on_corrupt=on_corrupt))
    assert (caught.value.record, caught.value.offset, caught.value.key) == (1, 44, "label")


def test_labels_of_varying_size():
    pairs = [rio.RaggedFeature.UniformRowLength(2)]
    ragged = batch_of(UNEVEN, {"boxes": rio.RaggedFeature("int32", "label", pairs)})["boxes"]
    assert ragged.to_list() == [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]]
    sparse = batch_of(UNEVEN, {"label": rio.VarLenFeature("float64")})["label"]
    assert sparse.to_dense(0).tolist() == [[1, 2, 0, 0], [3, 4, 5, 6], [7, 8, 0, 0]]
    steps = batch_of(UNEVEN, {"label": rio.FixedLenSequenceFeature([2], "float32", True, -1.0)})
    assert steps["label"].tolist() == [[[1, 2], [-1, -1]], [[3, 4], [5, 6]], [[7, 8], [-1, -1]]]


def test_specs_convert():
    features = {
        "label": rio.FixedLenFeature([2, 1], "int64"),
        "id": rio.OptionalFeature((), "uint8"),
        "data": rio.FixedLenFeature((), str),
    }
    batch = batch_of([packed([-(2**63), 7], 255, "é".encode())], features)
    assert (batch["label"].dtype, batch["label"].tolist()) == (np.int64, [[[-(2**63)], [7]]])
    assert (batch["id"].dtype, batch["id"].tolist()) == (np.uint8, [255])
    assert batch["data"].tolist() == ["é"]


@pytest.mark.parametrize(
    ("record", "key", "dtype"),
    [
        (packed(0.5), "label", "int64"),
        (packed(2**63), "label", "int64"),
        (packed(-1), "label", "uint8"),
        (packed(2), "label", "bool"),
        (packed(float("nan")), "label", "int32"),
        (packed(1e6), "label", "float16"),
        (packed(0, 2**63), "id", "int64"),
        (packed(0, 0, b"\xff"), "data", str),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(record, key, dtype):
    with pytest.raises(rio.ParseError) as caught:
        batch_of([packed(0), record], {key: rio.FixedLenFeature((), dtype)})
    assert (caught.value.record, caught.value.key) == (1, key)


def test_the_earliest_fault_is_named():
    records = [packed(0), packed(0.5), packed([1, 2]), packed(0, 300), b"short"]
    features = {"id": rio.FixedLenFeature((), "uint8"), "label": rio.FixedLenFeature((), "int8")}
    with pytest.raises(rio.ParseError, match=r"0\.5 does not fit int8"):
        batch_of(records, features)


@pytest.mark.parametrize(
    "features",
    [
        ["image"],
        [],
        "data",
        {"image": rio.ImageFeature()},
        {"label": rio.RawFeature((), "float32")},
        {"label": rio.FixedLenFeature((), bytes)},
        {"data": rio.FixedLenFeature((), "uint8")},
        {"id": rio.FixedLenFeature([2], "int64")},
        rio.Schema({}, {"label": rio.FixedLenSequenceFeature((), "float32")}),
    ],
    ids=repr,
)
def test_features_that_the_format_lacks_are_refused(features):
    with pytest.raises(rio.SchemaError):
        batch_of([packed(0)], features)


def test_arrays_in_the_content():
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    for record, spec in [
        (packed(0, 0, pixels.tobytes()), rio.RawFeature([2, 3, 3], "uint8")),
        (packed([1, 2], 0, rio.serialize_tensor(pixels)), rio.TensorFeature([2, 3, 3], "uint8")),
        (pack_img((0, 0, 0, 0), pixels[..., ::-1], img_fmt=".png"), rio.ImageFeature([2, 3, 3])),
    ]:
        assert batch_of([record] * 2, {"data": spec})["data"].tolist() == [pixels.tolist()] * 2


def test_records_without_a_header_raise_or_are_skipped():
    records = [b"", packed([1, 2], 1), b"\xff" * 24, packed([3, 4], 3), packed([5, 6])[:-1]]
    with pytest.raises(rio.ParseError, match="features=bytes"):
        batch_of(records)
    loader = rio.Loader(file_of(records), on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning):
        assert [row for batch in loader for row in batch["label"].tolist()] == [[1, 2], [3, 4]]
    assert [loss.offset for loss in loader.skipped] == [0, 48, 120]


def test_an_undecodable_image_is_skipped():
    good = pack_img((0, 0, 1, 0), np.zeros((2, 2), np.uint8))
    features = {"data": rio.ImageFeature(), "id": rio.FixedLenFeature((), "int64")}
    loader = rio.Loader(file_of([packed(0, 0, b"junk"), good]), features, on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning):
        assert [row for batch in loader for row in batch["id"].tolist()] == [1]


def test_a_pipe_gives_its_first_record_to_the_schema_and_to_the_batch():
    with piped(rec_bytes(packed([0.5] * 300, i) for i in range(900)), 1000) as pipe:
        loader = rio.Loader(pipe)
        assert [row for batch in loader for row in batch["id"].tolist()] == list(range(900))


def test_a_wrong_idx_does_not_matter_and_a_dataset_pickles(tmp_path):
    (tmp_path / "a.rec").write_bytes(b"")
    (tmp_path / "b.rec").write_bytes(rec_bytes(packed([i, 0], 9 - i) for i in range(3)))
    (tmp_path / "b.idx").write_text("0\t4\n")
    dataset = rio.Dataset(tmp_path)
    assert dataset[1]["label"].tolist() == [1, 0]
    assert pickle.loads(pickle.dumps(dataset))[:]["id"].tolist() == [9, 8, 7]
    with rio.Loader(dataset, batch_size=2, processes=1) as loader:
        assert [batch["id"].tolist() for batch in loader] == [[9, 8], [7]]
