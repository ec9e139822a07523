"""`windows`."""

import collections
import itertools
import re

import numpy as np
import pytest

import recordio as rio
from recordio.example.codecs._image import ImageCodec
from recordio.integrations import tfds
from recordio.sources._files import Files
from tests.integrations.tfds.test_tfds import KINDS
from tests.support.images import file_of, scene
from tests.support.resources import ROOT, run_script
from tests.support.results import plain

CONTEXT = {"episode": rio.FixedLenFeature((), "int64")}
STEPS = {
    "camera": rio.ImageFeature((4, 4, 3)),
    "action": rio.FixedLenSequenceFeature([2], "float32"),
    "step": rio.FixedLenSequenceFeature((), "int64"),
}
OFFSETS = {"camera": [-1, 0], "action": range(3)}


def grey(episode, step):
    return file_of(np.full((4, 4, 3), (episode, step, 0), np.uint8), "PNG")


def episodes(path, sizes, frame=grey, steps=STEPS, compression=None):
    with rio.TFRecordWriter(path, compression=compression) as writer:
        for episode, size in enumerate(sizes):
            lists = {
                "camera": [[frame(episode, step)] for step in range(size)],
                "action": [[float(episode), float(step)] for step in range(size)],
                "step": [[step] for step in range(size)],
            }
            writer.write(rio.encode_sequence_example({"episode": episode}, lists))
    return rio.Dataset(path, rio.Schema(CONTEXT, steps))


@pytest.fixture
def decoded(monkeypatch):
    counts, decode = [], ImageCodec.decode

    def counting(self, values, seeds=None):
        counts.append(len(values))
        return decode(self, values, seeds)

    monkeypatch.setattr(ImageCodec, "decode", counting)
    return counts


def test_a_row_for_each_step_decodes_only_its_own_frames(tmp_path, decoded):
    view = episodes(tmp_path / "data", [3, 1, 30]).windows(OFFSETS)
    assert len(view) == 34 and sum(decoded) == 0
    batch = view[[0, 2, 3, 20]]
    assert sum(decoded) == 8
    assert batch["episode"].tolist() == [0, 0, 1, 2] and batch["step"].tolist() == [0, 2, 0, 16]
    assert batch["camera"].shape == (4, 2, 4, 4, 3)
    assert batch["camera"][:, :, 0, 0, 1].tolist() == [[0, 0], [1, 2], [0, 0], [15, 16]]
    assert batch["camera_mask"].tolist() == [[False, True], [True, True]] * 2
    assert batch["action"][..., 1].tolist() == [[0, 1, 2], [2, 2, 2], [0, 0, 0], [16, 17, 18]]
    assert batch["action_mask"].sum(axis=1).tolist() == [3, 1, 1, 3]
    for keys in (["step"], ["step", "action_mask"]):
        assert len(view.filter(lambda batch: batch["step"] == 0, keys)) == 3
    assert sum(decoded) == 8


def test_steps_that_a_function_takes_out_of_their_folder():
    dataset = tfds.load(KINDS, "train", ["steps/pose", "steps/exact"])
    flat = dataset.map(lambda batch: dict(batch["steps"])).windows({"exact": [0]})
    assert plain(flat[:]["pose"]) == plain(
        dataset.windows({"steps/exact": [0]})[:]["steps"]["pose"]
    )


def test_a_tfds_folder(decoded):
    dataset = tfds.load(KINDS, "train")
    view = dataset.windows({"steps/seen": [-1, 0], "steps/exact": [1], "video": [0, 5]})
    view[[5]]
    assert sum(decoded) == 2 + 2 + 1  # The camera, the video and the episode's mask.
    poses = view[:]["steps"]["pose"][:, 0, 0]
    chosen = view.filter(lambda batch: batch["steps"]["pose"][:, 0, 0] > poses[0], ["steps/pose"])
    assert plain(chosen[:]["steps"]["pose"][:, 0, 0]) == plain(poses[poses > poses[0]])
    rows = iter(view)
    for episode in dataset:
        steps, last = episode["steps"], len(episode["video"]) - 1
        for step in range(last + 1):
            row, before = next(rows), [max(step - 1, 0), step]
            assert plain(row.pop("video")) == plain(episode["video"][[step, last]])
            assert row.pop("video_mask").tolist() == [True, False]
            assert plain(row.pop("steps")) == plain(
                {
                    "exact": steps["exact"][[min(step + 1, last)]],
                    "grid": steps["grid"][step],
                    "pose": steps["pose"][step],
                    "seen": {key: value[before] for key, value in steps["seen"].items()},
                    "seen_mask": np.array([step > 0, True]),
                    "exact_mask": np.array([step < last]),
                }
            )
            assert plain(row) == plain({key: episode[key] for key in row})
    assert next(rows, None) is None


def test_the_frames_of_a_row_share_a_crop_which_survives_other_batches(tmp_path):
    crop = rio.ImageFeature((6, 6, 3), fit=rio.RandomResizedCrop())
    steps = {
        "camera": crop,
        "same": rio.ImageFeature((6, 6, 3), None, None, "camera", follows="camera"),
    }
    still = file_of(scene(40, 40), "PNG")
    dataset = episodes(tmp_path / "data", [4, 4], lambda *_: still, steps)
    view = dataset.windows({"camera": [-1, 0]})
    (batch,) = rio.Loader(view)
    assert np.array_equal(batch["camera"][:, 0], batch["camera"][:, 1])
    assert np.array_equal(batch["camera"][:, 0], batch["same"])
    assert len({row.tobytes() for row in batch["same"]}) == 8
    small = np.concatenate([each["same"] for each in rio.Loader(view, batch_size=3)])
    assert np.array_equal(small, batch["same"])


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("buffer", [1, 8, 20])
def test_a_buffer_holds_so_many_episodes_and_reads_each_once(
    tmp_path, monkeypatch, compression, buffer
):
    dataset = episodes(
        tmp_path / "data", [16] * 60, lambda *_: bytes(2000), compression=compression
    )
    view, read, stream_range = dataset.windows(OFFSETS), [], Files.stream_range

    def counting(*arguments):
        for block in stream_range(*arguments):
            read.extend(block.origins()[1].tolist())
            yield block

    monkeypatch.setattr(Files, "stream_range", counting)
    loader = rio.Loader(view, ["episode", "step"], 64, shuffle=True, shuffle_buffer=buffer)
    order = np.concatenate([batch.index for batch in loader])
    assert read == list(range(60)) and sorted(order) == list(range(960)) != order.tolist()
    left, most = collections.Counter(), 0
    for episode in (order // 16).tolist():
        left[episode] += 1
        most = max(most, sum(count < 16 for count in left.values()))
    assert buffer * 0.75 <= most <= buffer
    assert not np.array_equal(order, np.concatenate([batch.index for batch in loader]))


def test_a_bad_frame_is_named_and_costs_only_the_rows_that_show_it(tmp_path):
    def frame(episode, step):
        return grey(episode, step)[: 40 if (episode, step) == (1, 2) else None]

    view = episodes(tmp_path / "data", [2, 5], frame).select([1, 0]).windows(OFFSETS)
    with pytest.raises(rio.ParseError, match=r"data, record 1 at .*'camera': step 2:"):
        view[3]
    loader = rio.Loader(view, on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning):
        assert list(itertools.chain(*(batch.index for batch in loader))) == [0, 1, 4, 5, 6]
    assert len(loader.skipped) == 1


def test_sequences_must_have_the_same_steps(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write(rio.encode_sequence_example({}, {"action": [[1.0, 2.0]] * 3, "step": [[0]]}))
    dataset = rio.Dataset(
        tmp_path / "data", rio.Schema({}, {k: STEPS[k] for k in ("action", "step")})
    )
    with pytest.raises(rio.ParseError, match=r"data, record 0.*'step': expected 3 steps"):
        dataset.windows({"action": [0]})[0]


@pytest.mark.parametrize(
    ("offsets", "error", "cause"),
    [
        ({}, ValueError, "at least one"),
        ([0], TypeError, "a dict"),
        ({"step": 3}, TypeError, "list of integers"),
        ({"step": [0.5]}, TypeError, "an integer"),
        ({"step": []}, ValueError, "from 1 to"),
        ({"step": range(10**12)}, ValueError, "from 1 to"),
        ({"steps": [0]}, rio.SchemaError, "'steps': the rows have only"),
        ({"episode": [0]}, rio.SchemaError, "'episode'.*needs a sequence"),
    ],
)
def test_bad_offsets_are_refused_at_once(tmp_path, offsets, error, cause):
    with pytest.raises(error, match=cause):
        episodes(tmp_path / "data", [2]).windows(offsets)


def test_the_example_learns_from_two_mixed_folders(tmp_path):
    output = run_script(tmp_path, (ROOT / "examples" / "robot_windows.py").read_text())
    figures = re.findall(r"loss (\S+), rows (\d+) and (\d+)", output)
    (first, *_), *_, (last, ours, theirs) = (map(float, each) for each in figures)
    assert last < first / 10 and abs(ours - 3 * theirs) <= 8


def test_padding_is_no_step_after_a_function(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"a": [[1], [], [2, 3]], "b": [[4], [], [5, 6]]})
    padded = rio.FixedLenSequenceFeature((), "int64", True, -1)
    dataset = rio.Dataset(tmp_path / "data", {"a": padded, "b": padded})
    ragged = rio.Dataset(tmp_path / "data", {"a": rio.RaggedFeature("int64")})
    for view in (
        dataset.map(lambda batch: {"new": batch["a"]}),
        ragged.map(lambda batch: {"new": batch["a"].to_dense()}),
    ):
        assert view.lengths("new").tolist() == [1, 0, 2]
        assert view.windows({"new": [0, 1]})[:]["new"].tolist() == [[1, 1], [2, 3], [3, 3]]
    assert dataset.map(dict).windows({"a": [0]})[:]["b"].tolist() == [4, 5, 6]


def test_a_ragged_sequence_gives_its_own_step_after_a_function(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write(rio.encode_sequence_example({}, {"a": [[1], [2]], "b": [[3], [4, 5]]}))
    steps = {"a": rio.FixedLenSequenceFeature((), "int64"), "b": rio.RaggedFeature("int64")}
    view = rio.Dataset(tmp_path / "data", rio.Schema({}, steps)).map(dict).windows({"a": [0]})
    assert view[:]["b"].to_list() == [[3], [4, 5]]


def test_episodes_of_a_fixed_shape(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"pose": (poses := np.arange(12).reshape(2, 3, 2))})
    dataset = rio.Dataset(tmp_path / "data", {"pose": rio.FixedLenFeature([3, 2], "int64")})
    for view in dataset, dataset.map(dict):
        assert view.windows({"pose": [0]})[:]["pose"].tolist() == poses.reshape(6, 1, 2).tolist()


def test_a_state_is_refused_by_windows_of_other_steps(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"a": [[1], [2, 3]], "b": [[4, 5], [6]]})
    specs = ({"t": rio.RaggedFeature("int64", key)} for key in "ab")
    first, second = (rio.Dataset(tmp_path / "data", each).windows({"t": [0]}) for each in specs)
    with pytest.raises(rio.LoaderStateError, match="other data"):
        rio.Loader(second).load_state_dict(rio.Loader(first).state_dict())
