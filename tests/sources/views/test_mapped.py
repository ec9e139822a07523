"""A function among other views: its errors, its random numbers and its dtypes."""

import numpy as np
import pytest

import recordio as rio
from tests.support.images import file_of, scene

ID = rio.FixedLenFeature([], "int64")
TOKENS = rio.RaggedFeature("int64")


def dataset(path, columns, features=None, **options):
    with rio.TFRecordWriter(path) as writer:
        writer.write_batch(columns)
    return rio.Dataset(path, features, **options)


@pytest.fixture
def photographs(tmp_path):
    png = file_of(scene(4, 4), "PNG")
    columns = {"id": range(40), "x": [png[:40] if i % 10 == 3 else png for i in range(40)]}
    features = {"id": ID, "x": rio.FixedLenFeature([], bytes)}
    return lambda **options: dataset(tmp_path / "data", columns, features, **options)


def decoded(batch):
    return {"id": batch["id"], "image": [rio.decode_image(data) for data in batch["x"]]}


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_each_record_that_a_function_cannot_decode_is_listed(photographs, tmp_path):
    loader = rio.Loader(photographs(on_corrupt="skip").map(decoded), batch_size=16)
    assert [i for batch in loader for i in batch["id"]] == [i for i in range(40) if i % 10 != 3]
    by_spec = rio.Loader(tmp_path / "data", {"x": rio.ImageFeature([4, 4, 3])}, on_corrupt="skip")
    list(by_spec)
    assert len(loader.skipped) == 4
    assert [loss[:3] for loss in loader.skipped] == [loss[:3] for loss in by_spec.skipped]


def test_a_functions_error_names_the_file_and_record(photographs, tmp_path):
    with pytest.raises(rio.ParseError, match=r"map decoded failed on row 3: .*truncated") as caught:
        photographs().select(slice(10, None)).map(decoded)[:]
    assert (caught.value.path, caught.value.record) == (str(tmp_path / "data"), 13)


def test_the_row_of_a_functions_own_batch_is_not_taken_for_the_record(tmp_path):
    inner = [rio.encode_example({"other" if i == 7 else "k": i}) for i in range(10)]
    data = dataset(tmp_path / "data", {"x": inner}, {"x": rio.FixedLenFeature([], bytes)})
    with pytest.raises(rio.ParseError) as caught:
        data.map(lambda batch: rio.parse_example(list(batch["x"][::-1]), {"k": ID}))[5:]
    assert (caught.value.record, caught.value.key) == (7, "k")


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_packed_rows_that_a_function_fails_on_are_each_listed(tmp_path):
    def refuse_odd(batch):
        if (batch["t"] % 2).any():
            rio.decode_image(b"no image")
        return batch

    data = dataset(tmp_path / "data", {"t": [list(range(6))]}, {"t": TOKENS}, on_corrupt="skip")
    loader = rio.Loader(data.pack(1).map(refuse_odd))
    assert next(iter(loader))["t"].ravel().tolist() == [0, 2, 4]
    assert [loss[:3] for loss in loader.skipped] == [(str(tmp_path / "data"), 0, 0)] * 3


def test_the_maps_of_a_chain_draw_different_numbers(tmp_path):
    def drawing(key):
        return lambda batch: {**batch, key: batch.rng.random(len(batch["id"]))}

    data = dataset(tmp_path / "data", {"id": range(50)})
    batch = rio.Loader(data.map(drawing("a")).select(range(9)).map(drawing("b"))).peek()
    assert not set(batch["a"]) & set(batch["b"])


@pytest.mark.parametrize("regroup", [lambda d: d.windows({"t": [0]}), lambda d: d.pack(5)])
def test_draws_below_windows_and_packing_follow_the_seed_and_epoch(tmp_path, regroup):
    def noise(batch):
        return {
            "t": rio.RaggedArray(batch.rng.random(batch["t"].values.size), batch["t"].row_splits)
        }

    view = regroup(dataset(tmp_path / "data", {"t": [[0] * 3, [0] * 2]}, {"t": TOKENS}).map(noise))

    def draws(seed):
        return [batch["t"].tobytes() for batch in rio.Loader(view, seed=seed).repeat(2)]

    assert len({*draws(0), *draws(1)}) == 4 and draws(0) == draws(0)


def test_a_mapped_and_a_plain_part_agree_when_only_some_keys_are_read(tmp_path):
    data = dataset(tmp_path / "data", {"id": [0, 1], "t": [[1], [2, 3]]}, {"id": ID, "t": TOKENS})
    joined = rio.concat([data.map(dict), data])
    assert joined.filter(lambda batch: batch["id"] > 0, ["id"])[:]["t"].to_list() == [[2, 3]] * 2
    assert joined.windows({"t": [0]}).lengths("t").tolist() == [1] * 6


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([np.array([2**60 + 1]), np.array([1], np.uint64)], "one dtype"),
        ([np.array([2**60 + 1]), np.array([0.5])], "one dtype"),
        ([[2**63 + 1, 5], [1]], "one dtype"),
        ([[np.uint64(1), 0], [1]], "one dtype"),
        ([np.array([1]), np.array(["a"])], "one dtype"),
        ([[1, "a"], ["b"]], "one dtype"),
        ([np.ma.masked_equal([1, 2], 2), [1]], "masked"),
        ([[[1, 2], [3]], [1]], "flat list"),
    ],
)
def test_packing_changes_no_value_of_a_function(tmp_path, rows, cause):
    data = dataset(tmp_path / "data", {"id": [0, 1]})
    with pytest.raises(rio.SchemaError, match=cause):
        data.map(lambda batch: {"t": [rows[i] for i in batch["id"]]}).pack(4)[:]


@pytest.mark.parametrize(
    "tokenize",
    [
        lambda rows: [np.append(row, 9) for row in rows],
        lambda rows: np.array([[*row, 9] for row in rows], dtype=object),
        lambda rows: [(*row, 9) for row in rows],
    ],
)
def test_every_packed_batch_has_the_dtype_of_the_first(tmp_path, tokenize):
    documents, data = [[1], [], [], [2, 3]], dataset(tmp_path / "data", {"id": range(4)})
    view = data.map(lambda batch: {"t": tokenize([documents[i] for i in batch["id"]])})
    rows = [row["t"] for row in view.pack(2, seed=None)]
    assert [row.tolist() for row in rows] == [[1, 9], [9, 9], [2, 3], [9, 0]]
    assert {row.dtype for row in rows} == {np.dtype(np.int64)}


def test_packing_takes_its_dtype_from_the_first_row_with_values(tmp_path):
    def packed(rows):
        data = dataset(tmp_path / "data", {"id": range(len(rows))})
        view = data.map(lambda batch: {"t": [rows[i] for i in batch["id"]]})
        return [row["t"].tolist() for row in view.pack(1, seed=None)]

    assert packed([[], [0.5], [1]]) == [[0.5], [1]]
    with pytest.raises(rio.SchemaError, match="its first row is int64"):
        packed([[1], [0.5]])


def test_small_integers_are_packed_among_floats(tmp_path):
    data = dataset(tmp_path / "data", {"id": [1, 2]})
    packed = data.map(lambda batch: {"t": [[i, 0.5] for i in batch["id"]]}).pack(4, seed=None)
    assert packed[0]["t"].tolist() == [1, 0.5, 2, 0.5]


def test_text_and_bytes_are_not_joined(tmp_path):
    def both(rows):
        specs = map(rio.RaggedFeature, (str, bytes))
        return [dataset(tmp_path / f"{at}", {"x": rows}, {"x": s}) for at, s in enumerate(specs)]

    text, raw = both([["a"]])
    with pytest.raises(rio.SchemaError, match="str in the source 'a', but bytes in the source 'b'"):
        rio.Mix({"a": (text.map(dict), 1), "b": (raw, 1)})
    text, raw = both([[], ["a"]])
    with pytest.raises(rio.SchemaError, match="str in data set 0, but bytes in data set 1"):
        rio.concat([text, raw])
    with pytest.raises(rio.SchemaError, match="str in data set 0, but bytes in data set 1"):
        rio.concat([text.map(dict), raw])[:]


@pytest.mark.parametrize("spec", [rio.FixedLenSequenceFeature([], "int64"), TOKENS])
def test_a_renamed_sequence_still_gives_each_row_its_step(tmp_path, spec):
    schema, steps = rio.Schema({}, {"a": spec, "r": spec}), [[1, 2], [3, 4, 5]]
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for each in steps:
            writer.write(rio.encode_sequence_example({}, {"a": each, "r": each}))
    renamed = (
        rio.Dataset(tmp_path / "data", schema)
        .map(lambda batch: {"a": batch["a"], "reward": batch["r"]})
        .map(lambda batch: {"a": batch["a"], "gain": batch["reward"]})
    )
    gains = renamed.windows({"a": [0]})[:]["gain"]
    assert [np.ravel(gain).tolist() for gain in gains] == [[1], [2], [3], [4], [5]]


def test_a_random_fit_below_a_function_can_be_bucketed(tmp_path):
    columns = {"image": [file_of(scene(9, 9), "PNG")] * 2, "t": [[1, 2], [3]]}
    features = {"image": rio.ImageFeature([4, 4, 3], fit=rio.RandomResizedCrop()), "t": TOKENS}
    view = dataset(tmp_path / "data", columns, features).map(dict)
    assert rio.Loader(view, batch_size=2, bucket="t").peek()["t"].to_list() == [[3], [1, 2]]


def test_a_masked_verdict_chooses_no_row(tmp_path):
    data = dataset(tmp_path / "data", {"n": [0, None, 1]}, {"n": rio.OptionalFeature([], "int64")})
    assert data[data[:]["n"] < 1].index.tolist() == [0]
    with pytest.raises(ValueError, match="masked"):
        data[data[:]["n"]]
