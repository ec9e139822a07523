import base64
import json
import pickle
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import recordio as rio
from recordio.integrations import tfds
from recordio.integrations.tfds._folder import describe_folder
from tests.support.framing import framed, unframed

DATA = Path(__file__).parents[2] / "data"
MIXED, KINDS = DATA / "tfds", DATA / "tfds_kinds"
SPLITS = [(MIXED, "train"), (MIXED, "test"), (KINDS, "train")]


def expected_rows(folder, split):
    def unpacked(item):
        return base64.b64decode(item["b64"]) if "b64" in item else item

    return json.loads((folder / "expected.json").read_text(), object_hook=unpacked)[split]


def recorded(value):
    """A row in the form of expected.json."""
    if isinstance(value, dict):
        return {key: recorded(item) for key, item in value.items()}
    if not isinstance(value, rio.RaggedArray):
        value = np.array(value, object) if isinstance(value, bytes) else np.ma.filled(value)
    dtype = "string" if value.dtype == object else value.dtype.name
    if isinstance(value, rio.RaggedArray):
        return {"dtype": dtype, "ragged": value.to_list()}
    return {"dtype": dtype, "shape": list(value.shape), "values": value.reshape(-1).tolist()}


def row_of(batch, row):
    return {k: row_of(v, row) if isinstance(v, dict) else v[row] for k, v in batch.items()}


def ids(batches):
    return [number for batch in batches for number in batch["meta"]["id"].tolist()]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(MIXED, tmp_path / "mixed" / "1.0.0")


def edit(path, change):
    tree = json.loads(path.read_text())
    path.write_text(json.dumps(change(tree) or tree))


def rewrite(shard, row, **values):
    payloads = unframed(shard.read_bytes())
    payloads[row] = rio.encode_example(rio.decode_example(payloads[row]) | values)
    shard.write_bytes(framed(payloads))


@pytest.mark.parametrize(("folder", "split"), SPLITS)
def test_rows_are_what_tfds_reads(folder, split):
    dataset, expected = tfds.load(folder, split), expected_rows(folder, split)
    assert [recorded(row) for row in dataset] == expected
    assert [recorded(dataset[i]) for i in range(len(dataset))] == expected
    assert recorded(pickle.loads(pickle.dumps(dataset))[-1]) == expected[-1]


@pytest.mark.parametrize(("folder", "split"), SPLITS)
def test_a_batch_holds_the_same_rows(folder, split):
    def values(item):
        if isinstance(item, dict):
            return {key: values(each) for key, each in item.items()}
        if isinstance(item, rio.RaggedArray) or np.ndim(item):
            return [values(each) for each in item]
        return None if np.ma.is_masked(item) else np.asarray(item, object).item()

    dataset = tfds.load(folder, split)
    (batch,) = rio.Loader(dataset)
    assert [values(row_of(batch, i)) for i in range(len(dataset))] == list(map(values, dataset))
    assert dataset[[]].keys() == batch.keys()


def test_sequences_are_ragged_in_a_batch_and_a_missing_value_is_masked():
    batch = tfds.load(KINDS, "train")[:]
    assert batch["steps"]["pose"].row_lengths().tolist() == [1, 2, 3]
    assert batch["steps"]["seen"]["camera"].values.shape == (6, 2, 3, 3)
    assert batch["maybe"].tolist() == [0, None, 2]


def older(node, form):
    """A node as earlier releases wrote it."""
    name = node["pythonClassName"]
    ((field, content),) = ((k, v) for k, v in node.items() if isinstance(v, dict))
    if field == "jsonFeature":
        return {"type": name, "content": json.loads(content["json"])}
    if form in ("message", "text"):
        content = json.dumps(content) if form == "text" else content
        return {"type": name, "content": content, "proto_cls": f"tensorflow_datasets.{field}"}
    plain = {
        "".join(f"_{c.lower()}" if c.isupper() else c for c in k): v for k, v in content.items()
    }
    if field == "featuresDict":
        plain = {key: older(child, form) for key, child in content["features"].items()}
    elif field == "sequence":
        length = None if content["length"] == "-1" else int(content["length"])
        plain = {"feature": older(content["feature"], form), "length": length}
    elif field == "translation":
        plain = {"languages": content["languages"]}
    elif "shape" in content:
        sizes = content["shape"].get("dimensions", [])
        plain["shape"] = [None if size == "-1" else int(size) for size in sizes]
    if form == "jsonFeature":
        return {"pythonClassName": name, "jsonFeature": {"json": json.dumps(plain)}}
    return {"type": name, "content": plain}


@pytest.mark.parametrize("form", ["plain", "message", "text", "jsonFeature"])
@pytest.mark.parametrize("folder", [MIXED, KINDS])
def test_older_forms_of_the_features(tmp_path, folder, form):
    copy = shutil.copytree(folder, tmp_path / "copy")
    edit(copy / "features.json", lambda tree: older(tree, form))
    assert [recorded(row) for row in tfds.load(copy, "train")] == expected_rows(folder, "train")


def test_features_describe_the_leaves_and_name_the_classes():
    features = tfds.load(KINDS, "train").features
    assert features["steps"]["seen"]["a/b"].names == ("left", "right")
    assert features["mask"].names == ("sky", "sea")
    assert features["audio"].sample_rate == 8000
    pose = features["steps"]["pose"]
    assert (pose.dtype, pose.shape, pose.sequences) == (np.float32, (2, 3), (None,))


def test_only_what_is_asked_for_is_decoded(copy):
    rewrite(copy / "mixed-test.tfrecord-00000", 0, image=b"no image")
    dataset = tfds.load(copy, "test", ["objects/name", "meta"])
    assert {k: list(v) for k, v in dataset[0].items()} == {"meta": ["id"], "objects": ["name"]}
    assert list(rio.Loader(dataset, ["label"]).peek()) == ["label"]
    assert rio.decode_example(dataset.record(0))["image"] == [b"no image"]
    for features in (["object"], ["meta/id/x"], [], "label", [3]):
        with pytest.raises(rio.SchemaError):
            tfds.load(copy, "test", features)


def test_images_can_stay_encoded():
    decoded, encoded = (tfds.load(KINDS, "train", decode=decode)[1] for decode in (True, False))
    frames = [rio.decode_image(frame) for frame in encoded["video"]]
    np.testing.assert_array_equal(frames, decoded["video"])
    assert encoded["deep"].startswith(b"\x89PNG")
    np.testing.assert_array_equal(encoded["squeezed"], decoded["squeezed"])


TRAIN, TEST = ([row["meta"]["id"]["values"][0] for row in expected_rows(*s)] for s in SPLITS[:2])


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[:80%]", TRAIN[:8]),
        ("train[25%:35%]", TRAIN[2:4]),
        ("train[-12.5%:]", TRAIN[-1:]),
        ("train[10:50%]", TRAIN[1:5]),
        ("train[3:9]", TRAIN[3:9]),
        ("train[:-1]", TRAIN[:-1]),
        ("train[5:5]", []),
        ("train[7:2]", []),
        ("train[1shard]", TRAIN[4:8]),
        ("train[-1shard]", TRAIN[8:]),
        ("train[1shard:]", TRAIN[4:]),
        ("test + train[1:3]+train[2:6]", TEST + TRAIN[1:3] + TRAIN[2:6]),
        ("all", TRAIN + TEST),
    ],
)
def test_splits(split, expected):
    dataset = tfds.load(MIXED, split, ["meta"])
    assert len(dataset) == len(expected)
    assert [dataset[i]["meta"]["id"] for i in range(len(dataset))] == expected
    assert ids(rio.Loader(dataset, batch_size=3)) == ids([dataset[:]]) == expected
    for options in ({}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 3}):
        for ranks in (1, 2):
            loaders = [
                rio.Loader(dataset, rank=r, world_size=ranks, **options) for r in range(ranks)
            ]
            assert sorted(number for each in loaders for number in ids(each)) == sorted(expected)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("val", "the splits are 'train', 'test'"),
        ("all[:1]", "no split 'all'"),
        *((f"train[{each}]", "out of range") for each in (":11", "-11:", ":101%", "3shard")),
        *((each, "expected a split") for each in ("", "train+", "train[", "train[]", "train[3]")),
        *((f"train[{each}]", "expected a split") for each in ("::2", "1.5:", "1%:1shard", "nan%:")),
    ],
)
def test_bad_splits(split, message):
    with pytest.raises(ValueError, match=message):
        tfds.load(MIXED, split)


def test_a_loader_resumes_in_processes_and_knows_its_split():
    def loader(split="train[1:]+test", **options):
        return rio.Loader(tfds.load(MIXED, split), batch_size=2, shuffle=True, **options)

    first, resumed = loader(), loader(processes=1)
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(first.state_dict())
    assert ids(resumed) == ids(batches)
    with pytest.raises(rio.LoaderStateError):
        loader("train[:-1]+test").load_state_dict(first.state_dict())


def test_a_record_by_number_needs_only_its_own_shard(copy):
    (copy / "mixed-train.tfrecord-00000").write_bytes(framed([b"x"])[:-1])
    dataset = tfds.load(copy, "train")
    assert (len(dataset), dataset[9]["meta"]["id"]) == (10, TRAIN[9])
    for which in (0, [0, 9]):
        with pytest.raises(rio.TruncatedFileError):
            dataset[which]
    assert dataset[4]["meta"]["id"] == TRAIN[4]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_shard_that_was_cut_between_records_is_noticed(copy, shuffle):
    shard = copy / "mixed-train.tfrecord-00001"
    shard.write_bytes(framed(unframed(shard.read_bytes())[:3]))
    with pytest.raises(rio.TruncatedFileError, match=r"expected the 4 records.*found 3"):
        ids(rio.Loader(tfds.load(copy, "train"), shuffle=shuffle))
    with pytest.raises(rio.TruncatedFileError):
        tfds.load(copy, "train")[4]
    skipping = tfds.load(copy, "train", on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning):
        assert sorted(ids(rio.Loader(skipping, shuffle=shuffle))) == TRAIN[:7] + TRAIN[8:]
        assert skipping[7]["meta"]["id"] == TRAIN[8]


def test_a_missing_shard_matters_only_where_it_is_needed(copy):
    (copy / "mixed-train.tfrecord-00002").unlink()
    assert len(tfds.load(copy, "train[:8]")[:]["label"]) == 8
    with pytest.raises(FileNotFoundError, match="00002"):
        tfds.load(copy, "train")


@pytest.mark.parametrize(
    ("values", "key", "message"),
    [
        ({"image": b"no image"}, "image", "PNG"),
        ({"packed/value": b"no stream"}, "packed", "zlib stream is damaged"),
        ({"packed/value": zlib.compress(bytes(10**6))}, "packed", "at most"),
        ({"packed/shape": [2**62, 0]}, "packed", "expected a shape"),
        ({"packed/shape": [-1, -4]}, "packed", "expected a shape"),
        ({"packed/shape": [9, 9]}, "packed", "expected 162 bytes"),
        ({"points": [1.0] * 3}, "points", "rows of 2"),
        ({"objects/name": [b"x"] * 9}, "objects/name", "as in 'objects/box', found 9"),
        ({"nested/ragged_row_lengths_0": [99]}, "nested", "ragged_row_lengths_0"),
    ],
)
def test_a_record_that_does_not_fit_is_named(copy, values, key, message):
    shard = copy / "mixed-train.tfrecord-00001"
    rewrite(shard, 2, **values)
    dataset = tfds.load(copy, "train[1:]")
    for read in (lambda: dataset[5], lambda: ids(rio.Loader(dataset, batch_size=2))):
        with pytest.raises(rio.ParseError, match=message) as caught:
            read()
        assert (caught.value.path, caught.value.record, caught.value.key) == (str(shard), 2, key)


def test_a_bad_frame_names_its_step_and_can_be_skipped(tmp_path):
    copy = shutil.copytree(KINDS, tmp_path / "copy")
    (shard,) = copy.glob("*.tfrecord*")
    frames = list(tfds.load(copy, "train", decode=False)[1]["video"])
    rewrite(shard, 1, video=[frames[0], frames[1][:40]])
    with pytest.raises(rio.ParseError, match=r"record 1 .*'video': element 1"):
        tfds.load(copy, "train")[:]
    with pytest.warns(rio.SkippedDataWarning):
        assert tfds.load(copy, "train", on_corrupt="skip")[:]["maybe"].tolist() == [0, 2]


def test_optional_encoded_tensors_and_lazy_audio(copy):
    def change(tree):
        features = tree["featuresDict"]["features"]
        features["exact"]["tensor"]["optional"] = features["packed"]["tensor"]["optional"] = True
        features["text"] = {"audio": {"dtype": "int64", "lazyDecode": True}}

    edit(copy / "features.json", change)
    missing = dict.fromkeys(["exact", "packed/value", "packed/shape"])
    rewrite(copy / "mixed-test.tfrecord-00000", 1, **missing)
    batch, whole = tfds.load(copy, "test")[:], tfds.load(MIXED, "test")[:]
    assert batch["exact"].tolist()[1:] == [[None] * 3, whole["exact"][2].tolist()]
    assert batch["packed"][1] is None
    np.testing.assert_array_equal(batch["packed"][2], whole["packed"][2])
    assert batch["text"].tolist() == whole["text"].tolist()


def test_a_custom_class_stops_only_those_who_ask_for_it(copy):
    custom = {"pythonClassName": "lab.Cloud", "jsonFeature": {"json": "{}"}}
    edit(copy / "features.json", lambda tree: tree["featuresDict"]["features"].update(x=custom))
    assert len(tfds.load(copy, "test", ["label"])[:]["label"]) == 3
    with pytest.raises(rio.SchemaError, match="'x': it is of a custom class"):
        tfds.load(copy, "test")


@pytest.mark.parametrize("name", ["features.json", "dataset_info.json"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"splits": [{"shardLengths": ["-1"]}], "featuresDict": {"features": {"x": {}}}}',
        '{"splits": 3, "featuresDict": {"features": {"x": {"tensor": {"dtype": "what"}}}}}',
    ],
    ids=range(5),
)
def test_a_malformed_description_is_named(copy, name, text):
    (copy / name).write_text(text)
    with pytest.raises(rio.SchemaError, match=name):
        tfds.load(copy, "train")


def test_other_file_formats_and_other_folders_are_refused(copy, tmp_path):
    edit(copy / "dataset_info.json", lambda info: info.update(fileFormat="parquet"))
    with pytest.raises(rio.SchemaError, match="parquet"):
        tfds.load(copy, "train")
    with pytest.raises(FileNotFoundError, match="expected a TFDS folder"):
        tfds.load(tmp_path / "absent", "train")


def test_a_folder_is_described_and_found_from_above(copy):
    folder = describe_folder(copy.parent)
    assert (folder.path, folder.name, folder.version) == (str(copy), "mixed", "1.0.0")
    assert folder.splits["test"] == ((str(copy / "mixed-test.tfrecord-00000"),), (3,))
    assert describe_folder(copy / "features.json") is describe_folder(DATA / "tf") is None
    shutil.copytree(copy, copy.with_name("2.0.0"))
    with pytest.raises(rio.SchemaError, match="several TFDS folders"):
        describe_folder(copy.parent)


@pytest.mark.parametrize("opener", [rio.Dataset, rio.Loader, rio.infer_schema])
def test_the_plain_readers_point_here(opener, copy):
    for folder in (copy, copy.parent, copy.parents[1]):
        with pytest.raises(rio.CorruptRecordError, match=r"tfds\.load"):
            opener(folder)
    assert opener(MIXED / "*.tfrecord-*")


def test_records_are_fetched_after_a_change_of_the_working_folder(copy, monkeypatch):
    monkeypatch.chdir(copy.parent)
    dataset = tfds.load(copy.name, "train")
    monkeypatch.chdir(DATA)
    assert [dataset[number]["meta"]["id"] for number in (9, 0, 5)] == [9, 0, 5]


@pytest.mark.parametrize(
    "node",
    [
        {"pythonClassName": "tfds.Audio", "audio": {"sampleRate": "8000"}},
        {
            "type": "theirs.Waveform",
            "proto_cls": "tensorflow_datasets.TensorFeature",
            "content": {"dtype": "int64", "shape": {"dimensions": ["-1"]}},
        },
    ],
)
def test_defaults_and_message_names_settle_a_layout(copy, node):
    edit(copy / "features.json", lambda tree: tree["featuresDict"]["features"].update(label=node))
    expected = tfds.load(MIXED, "train")[1]["label"]
    assert tfds.load(copy, "train")[1]["label"].tolist() == [expected]
