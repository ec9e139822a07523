from pathlib import Path

import numpy as np
import pytest

import recordio
from recordio import mindrecord, mxnet
from tests.support.command import FORMATS, break_record, pasted_schema, run, write_rows
from tests.support.framing import framed

SAMPLES = Path(__file__).parents[2] / "data" / "mxnet"


def write(path, rows, compression=None):
    payloads = [row if isinstance(row, bytes) else recordio.encode_example(row) for row in rows]
    path.write_bytes(framed(payloads, compression))
    return path


def loaded_with_printed_schema(path):
    features = pasted_schema(run("inspect", path).out)
    with recordio.Loader(path, features) as loader:
        return sum(len(next(iter(batch.values()))) for batch in loader)


@pytest.mark.parametrize(
    ("format", "name", "payload"),
    [
        ("tfrecord", "tfrecord", "Example"),
        ("mindrecord", "mindrecord", "row"),
        ("rec", "mxnet", "IRHeader"),
    ],
)
@pytest.mark.parametrize(("count", "size"), [(20, 40), (600, 9000)])
def test_every_format_gives_the_same_facts(tmp_path, format, name, payload, count, size):
    path = write_rows(tmp_path, format, count, size)
    report = run("inspect", path, "--json").json()
    overview = [report[key] for key in ("format", "compression", "records", "payload", "sampled")]
    assert overview == [name, "none", count, payload, False]
    data, label = report["features"]["data"], report["features"]["label"]
    assert (data["type"], data["content"]) == ("bytes", {"text": count})
    assert data["value_bytes"] == [size + 10, size + 10]
    assert (label["type"], label["length"]) == ("float32", [1, 1])
    assert (label["present"], label["range"]) == (count, [0, count - 1])
    assert loaded_with_printed_schema(path) == count


def test_presence_lengths_and_ranges(tmp_path):
    rows = [{"id": 2**63 - 1 - row, "tags": [1] * (row % 3 + 1), "x": 0.1} for row in range(3000)]
    rows[-1] |= {"late": "only here", "x": np.nan}
    rows[5]["x"] = -np.inf
    path = write(tmp_path / "data", rows, "zlib")
    report = run("inspect", path, "--json").json()
    features = report["features"]
    assert report["compression"] == "zlib"
    assert features["id"]["range"] == [2**63 - 3000, 2**63 - 1]
    assert features["tags"]["length"] == [1, 3]
    assert features["late"]["present"] == 1
    assert (features["x"]["range"][0], features["x"]["nans"]) == ({"float": "-inf"}, 1)
    text = run("inspect", path).out
    assert "-inf to 0.1, 1 NaN" in text
    assert "0.1%" in text
    assert report["schema"] in text
    assert loaded_with_printed_schema(path) == 3000


def test_images_and_tensors_are_recognised(tmp_path):
    specs = {"image": recordio.ImageFeature(), "tensor": recordio.TensorFeature((None, 2), "int16")}
    with recordio.TFRecordWriter(path := tmp_path / "data", features=specs) as writer:
        for row in (1, 2):
            writer.write({"image": np.zeros((4, 4, 3), "u1"), "tensor": np.ones((row, 2), "i2")})
    text = run("inspect", path).out
    assert "PNG" in text
    assert "TensorProto int16 (None, 2)" in text
    assert "# TensorFeature((None, 2), 'int16') decodes it" in text


def test_steps_of_one_size_get_a_hint_that_reads_them(tmp_path):
    steps = {"frames": [b"\0\1\2", b"abc"], "uneven": [b"\0", b"\0\1"], "words": ["ab", "cd"]}
    path = write(tmp_path / "data", [recordio.encode_sequence_example({"id": b"\0"}, steps)])
    (line,) = [line for line in run("inspect", path).out.splitlines() if "decodes it" in line]
    assert line.endswith("  # RawFeature((3,), 'uint8') decodes it") and "'frames'" in line


def test_sequences_and_awkward_keys(tmp_path):
    key = 'it\'s "a"\n\\ 名\x1b'
    rows = [recordio.encode_sequence_example({key: 1}, {key: [[1.0]] * n}) for n in (1, 4)]
    path = write(tmp_path / "data", rows)
    report = run("inspect", path, "--json").json()
    assert report["payload"] == "SequenceExample"
    assert report["features"][key + "_list"]["steps"] == [1, 4]
    assert loaded_with_printed_schema(path) == 2


def test_a_key_that_changes_kind_is_named_and_left_out(tmp_path):
    path = write(tmp_path / "data", [{"a": 1, "b": 1}, {"a": 2, "b": "x"}])
    text = run("inspect", path).out
    assert "No spec reads 'b', which is int64 or bytes" in text
    assert list(pasted_schema(text)) == ["a"]


def test_other_payloads(tmp_path):
    path = write(tmp_path / "data", [b"plain text", b"\xff" * 5])
    outcome = run("inspect", path, "--json")
    assert (outcome.status, outcome.json()["payload"], outcome.json()["features"]) == (
        0,
        "other",
        {},
    )
    assert loaded_with_printed_schema(path) == 2


def test_a_stranger_among_examples_is_a_fault(tmp_path):
    outcome = run("inspect", write(tmp_path / "data", [{"a": 1}, b"\xff", {"a": 2}]), "--json")
    assert (outcome.status, outcome.json()["other_payloads"]) == (1, 1)
    assert "no valid Example in 1 of the records" in outcome.err


@pytest.mark.parametrize("format", FORMATS)
def test_damage_is_reported_beside_the_facts(tmp_path, format):
    break_record(path := write_rows(tmp_path, format, 2000), 3)
    outcome = run("inspect", path, "--json")
    assert (outcome.status, outcome.json()["damaged_ranges"]) == (1, 1)
    assert outcome.json()["features"]["label"]["range"][1] == 1999
    assert str(path) in outcome.err


def test_a_sample_is_spread_over_the_files(tmp_path):
    for file in range(3):
        write(tmp_path / f"{file}", [{"file": file}] * 50, "gzip" if file else None)
    report = run("inspect", tmp_path, "--sample", 10, "--json").json()
    assert (report["records"], report["sampled"], report["compression"]) == (10, True, "mixed")
    assert report["features"]["file"]["range"] == [0, 2]
    assert run("inspect", tmp_path, "--sample", 1, "--json").json()["records"] == 1
    assert not run("inspect", tmp_path, "--sample", 1000, "--json").json()["sampled"]


def test_mindrecord_arrays_keep_their_types(tmp_path):
    schema = {
        "rows": {"type": "int32", "shape": [-1, 2]},
        "columns": {"type": "float64", "shape": [2, -1]},
        "name": {"type": "string"},
    }
    with mindrecord.FileWriter(path := tmp_path / "data") as writer:
        writer.add_schema(schema)
        writer.write_raw_data(
            [
                {"rows": np.full((n, 2), -n, "i4"), "columns": np.full((2, n), 1e300), "name": "é"}
                for n in (1, 3)
            ]
        )
    features = run("inspect", path, "--json").json()["features"]
    assert {
        key: (each["type"], each["length"], each["range"]) for key, each in features.items()
    } == {
        "rows": ("int32", [2, 6], [-3, -1]),
        "columns": ("float64", [2, 6], [1e300, 1e300]),
        "name": ("str", [1, 1], None),
    }
    assert loaded_with_printed_schema(path) == 2


def test_rec_labels_that_vary_and_a_second_id_reach_the_schema(tmp_path):
    writer = mxnet.MXRecordIO(str(path := tmp_path / "data.rec"), "w")
    for row in range(1, 4):
        writer.write(mxnet.pack((0, [1.0] * row, 2**64 - row, row), b"x"))
    writer.close()
    features = pasted_schema(run("inspect", path).out)
    assert (features["label"], "id2" in features) == (recordio.RaggedFeature("float32"), True)
    assert run("inspect", path, "--json").json()["features"]["id"]["range"][1] == 2**64 - 1
    assert loaded_with_printed_schema(path) == 3


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.rec")), ids=lambda path: path.parent.name)
def test_files_that_mxnet_wrote(path):
    assert run("verify", path).status == run("head", path, "-n", 99).status == 0
    if records := int(run("count", path).out):
        assert loaded_with_printed_schema(path) == records
