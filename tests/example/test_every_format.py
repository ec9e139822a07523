"""A spec means the same in every format, and a codec needs no code outside its own."""

import pickle

import numpy as np
import pytest

import recordio as rio
from recordio import mindrecord, mxnet
from recordio.example._decoding import example_decoder
from recordio.example._spec_bases import Codec, EncodedSpec, Output
from recordio.example.wire._block import Block
from recordio.mxnet._decoder import decoder_for

FORMATS = ["tfrecord", "mindrecord", "rec", "array_record"]
WHOLE = [[1.0, 2.0], [3.0, 4.0, 5.0, 6.0], [-7.0, 2.0**40]]
PAIRS = [[0.0, 1.0], [1.0, 1.0], [0.0, 0.0]]
HALF = [[1.0, 2.0], [3.0, 4.5], [0.5, 6.0]]


def write(folder, format, labels=WHOLE, data=(b"a", b"bc", b"")):
    path = str(folder / f"rows.{format}")
    rows = [
        {"data": content, "label": np.array(label, np.float32), "id": id}
        for id, (content, label) in enumerate(zip(data, labels, strict=True))
    ]
    if format in ("tfrecord", "array_record"):
        kind = rio.TFRecordWriter if format == "tfrecord" else rio.arrayrecord.Writer
        with kind(path, compression=None) as writer:
            for row in rows:
                writer.write(row)
    elif format == "mindrecord":
        writer = mindrecord.FileWriter(path)
        label = {"type": "float32", "shape": [-1]}
        writer.add_schema({"data": {"type": "bytes"}, "label": label, "id": {"type": "int64"}})
        writer.write_raw_data(rows)
        writer.commit()
    else:
        writer = mxnet.MXRecordIO(path, "w")
        for row in rows:
            writer.write(mxnet.pack((0, row["label"], row["id"], 0), row["data"]))
        writer.close()
    return path


def listed(result):
    if isinstance(result, rio.SparseArray):
        return result.indices.tolist(), result.values.tolist(), result.dense_shape.tolist()
    return result.to_list() if isinstance(result, rio.RaggedArray) else result.tolist()


Fixed, Optional, Padded = rio.FixedLenFeature, rio.OptionalFeature, rio.FixedLenSequenceFeature
Ragged, SAME = rio.RaggedFeature, ...
WORDS = rio.Vocabulary(["bc", "a", "2"])
STEPS = [[[1, 2]], [[3, 4], [5, 6]], [[-7, 2**40]]]
# The stored labels, a key and its spec, the batch, and the column of a table.
READINGS = [
    (WHOLE, "no", Fixed([2], "int32", [7, 8]), [[7, 8]] * 3, SAME),
    (WHOLE, "no", Fixed([], str, "x"), ["x"] * 3, SAME),
    (WHOLE, "no", Optional([], "float32"), [None] * 3, SAME),
    (WHOLE, "no", Optional([], str), [None] * 3, SAME),
    (WHOLE, "no", Optional([2], bytes), [[None, None]] * 3, [None] * 3),
    (WHOLE, "no", Ragged(bytes), [[]] * 3, [None] * 3),
    (WHOLE, "no", rio.VarLenFeature("int64"), ([], [], [3, 0]), [None] * 3),
    (WHOLE, "no", Padded([2], "int64", True), [[]] * 3, [None] * 3),
    (WHOLE, "id", Optional([], "uint8"), [0, 1, 2], SAME),
    (WHOLE, "id", Padded([], "int64"), [[0], [1], [2]], SAME),
    (WHOLE, "data", Optional([], str), ["a", "bc", ""], SAME),
    (WHOLE, "data", Padded([], bytes), [[b"a"], [b"bc"], [b""]], SAME),
    (WHOLE, "other", Ragged(str, "data"), [["a"], ["bc"], [""]], SAME),
    (WHOLE, "label", Ragged("int64"), WHOLE, SAME),
    (WHOLE, "label", Ragged("int64", partitions=[Ragged.UniformRowLength(2)]), STEPS, SAME),
    (
        *(WHOLE, "label", Padded([2], "float32", default_value=9)),
        *([[[1, 2], [9, 9]], [[3, 4], [5, 6]], [[-7, 2**40], [9, 9]]], STEPS),
    ),
    (PAIRS, "label", Fixed([2], "int64"), PAIRS, SAME),
    (PAIRS, "label", Fixed([2], "bool"), PAIRS, SAME),
    (PAIRS, "label", Optional([2], "uint8"), PAIRS, SAME),
    (PAIRS, "label", Padded([], "int16"), PAIRS, SAME),
    (HALF, "label", Fixed([2], "float64"), HALF, SAME),
    (PAIRS, "label", Fixed([-1], "int64"), PAIRS, SAME),
    (PAIRS, "label", Fixed([1, -1], "int64"), [[pair] for pair in PAIRS], SAME),
    (WHOLE, "data", Fixed([-1], str), [["a"], ["bc"], [""]], SAME),
    (WHOLE, "no", Fixed([-1], "int64", [7, 8]), [[7, 8]] * 3, SAME),
    (WHOLE, "data", Fixed([], WORDS), [2, 1, 0], SAME),
    (WHOLE, "data", Optional([1], WORDS), [[2], [1], [0]], SAME),
    (WHOLE, "data", Padded([], WORDS), [[2], [1], [0]], SAME),
    (WHOLE, "other", Ragged(WORDS, "data"), [[2], [1], [0]], SAME),
    (WHOLE, "id", Fixed([], WORDS), [0, 0, 3], SAME),
    (
        WHOLE,
        "id",
        rio.VarLenFeature(WORDS),
        ([[0, 0], [1, 0], [2, 0]], [0, 0, 3], [3, 1]),
        [[0], [0], [3]],
    ),
    (WHOLE, "no", Fixed([], WORDS, "a"), [2] * 3, SAME),
    (WHOLE, "no", Optional([], WORDS), [None] * 3, SAME),
    (WHOLE, "no", Ragged(WORDS), [[]] * 3, [None] * 3),
]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("labels", "key", "spec", "batch", "column"), READINGS, ids=str)
def test_a_spec_gives_the_same_in_every_format(tmp_path, format, labels, key, spec, batch, column):
    path = write(tmp_path, format, labels)
    result = pickle.loads(pickle.dumps(rio.Dataset(path, {key: spec})))[:][key]
    assert listed(result) == batch
    values = getattr(result, "flat_values", getattr(result, "values", result))
    dtype = np.dtype(np.int64) if spec.dtype is WORDS else spec.dtype
    assert values.dtype == (dtype if isinstance(dtype, np.dtype) else object)
    arrow = pytest.importorskip("recordio.integrations.arrow")
    table = arrow.read_table(path, {key: spec})
    assert table[key].to_pylist() == (batch if column is SAME else column)


# The last is the first faulty record, or None if no record could fit.
REFUSALS = [
    (WHOLE, "no", Fixed([], "int64"), None),
    (WHOLE, "no", Padded([], "int64"), None),
    (WHOLE, "no", rio.RawFeature([], "uint8"), None),
    (WHOLE, "id", Fixed([], "float32"), None),
    (WHOLE, "id", Optional([2], "int64"), None),
    (WHOLE, "data", Ragged("int64"), None),
    (WHOLE, "label", Ragged(bytes), None),
    (WHOLE, "label", Fixed([2], "int64"), 1),
    (WHOLE, "label", Optional([2], "float32"), 1),
    (WHOLE, "label", Padded([4], "float32"), 0),
    (WHOLE, "label", Ragged("int32"), 2),
    (WHOLE, "label", Ragged("float32", partitions=[Ragged.RowLengths("id")]), 0),
    (WHOLE, "label", Ragged("uint64"), 2),
    (WHOLE, "label", Fixed([-1], "float32"), 1),
    (WHOLE, "label", Fixed([-1, 4], "float32"), 0),
    (WHOLE, "no", Fixed([-1], "int64"), None),
    (WHOLE, "label", Ragged(rio.Hashed(9)), None),
    (WHOLE, "data", Fixed([], rio.Vocabulary(["a", "bc"], oov=0)), 2),
    (WHOLE, "id", Ragged(rio.Vocabulary(["0", "2"], oov=0)), 1),
    (HALF, "label", Fixed([2], "int64"), 1),
    (HALF, "label", Ragged("int64"), 1),
    *(([[1], [bad], [1]], "label", Fixed([], "int64"), 1) for bad in (np.nan, np.inf, 2.0**63)),
]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("labels", "key", "spec", "record"), REFUSALS, ids=str)
def test_a_spec_is_refused_alike_in_every_format(tmp_path, format, labels, key, spec, record):
    path = write(tmp_path, format, labels)
    is_known_at_once = record is None and format in ("mindrecord", "rec")
    with pytest.raises(rio.SchemaError if is_known_at_once else rio.ParseError) as caught:
        rio.Dataset(path, {key: spec})[:]
    assert caught.value.key == key
    if not is_known_at_once:
        assert (caught.value.path, caught.value.record) == (path, record or 0)


@pytest.mark.parametrize("format", FORMATS)
def test_specs_over_one_key_give_views_of_it(tmp_path, format):
    path = write(tmp_path, format, data=[b"a\0", b"bc"], labels=PAIRS[:2])
    views = {
        "bytes": (rio.RawFeature([2], "uint8", "data"), [[97, 0], [98, 99]]),
        "again": (rio.RawFeature([2], "uint8", "data"), [[97, 0], [98, 99]]),
        "number": (rio.RawFeature([], ">u2", "data"), [0x6100, 0x6263]),
        "ids": (Ragged(WORDS, "data"), [[0], [1]]),
        "data": (Fixed([], bytes), [b"a\0", b"bc"]),
    }
    features = {key: spec for key, (spec, _) in views.items()}
    expected = {key: values for key, (_, values) in views.items()}
    batch = rio.Dataset(path, features)[:]
    assert {key: listed(batch[key]) for key in batch} == expected
    assert not np.shares_memory(batch["bytes"], batch["again"])
    arrow = pytest.importorskip("recordio.integrations.arrow")
    assert arrow.read_table(path, features).to_pydict() == expected


def test_whole_floats_and_integers_mix_in_features_and_in_steps(tmp_path):
    path = tmp_path / "mixed.tfrecord"
    with rio.TFRecordWriter(path) as writer:
        for values in ([1, 2], [3.0, 4.0], [5, 6]):
            writer.write(rio.encode_sequence_example({"x": values}, {"y": [values, values[:1]]}))
    batch = rio.Dataset(path, rio.Schema({"x": Ragged("int64")}, {"y": Ragged("int8")}))[:]
    assert batch["x"].to_list() == [[1, 2], [3, 4], [5, 6]]
    assert batch["y"].to_list() == [[[1, 2], [1]], [[3, 4], [3]], [[5, 6], [5]]]


class Digits(Codec):
    """Two numbers as text. With seeds, each row's is added."""

    output = Output((2,), np.dtype(np.int64))

    def __init__(self, wants_seeds):
        self.wants_seeds = wants_seeds

    def decode(self, values, seeds=None):
        batch = np.empty((len(values), 2), np.int64)
        for row, text in enumerate(values):
            if text.count(b",") != 1:
                raise rio.ParseError("expected two numbers", record=row)
            batch[row] = [int(number) for number in text.split(b",")]
        return batch if seeds is None else batch + seeds.astype(np.int64)[:, np.newaxis]

    def encode(self, value):
        if len(value) != 2:
            raise rio.SchemaError("expected two numbers")
        return b"%d,%d" % tuple(value)


class DigitsFeature(EncodedSpec):
    _required = ("random",)

    def __init__(self, random=False, value_key=None):
        super().__init__(Digits(random), value_key)
        self._set(random=random)


NUMBERS = [[1, 2], [30, 4], [5, 600]]
TEXTS = [DigitsFeature()._codec.encode(pair) for pair in NUMBERS]


@pytest.mark.parametrize("format", FORMATS)
def test_a_new_codec_is_stored_and_read_in_every_format(tmp_path, format):
    features, path = {"data": DigitsFeature()}, write(tmp_path, format, data=TEXTS)
    assert pickle.loads(pickle.dumps(rio.Dataset(path, features)))[:]["data"].tolist() == NUMBERS
    (tmp_path / "bad").mkdir()
    bad = write(tmp_path / "bad", format, data=[b"1,2", b"3", b"4"])
    with pytest.raises(rio.ParseError, match=r"record 1 .*'data': expected two numbers"):
        rio.Dataset(bad, features)[:]
    arrow = pytest.importorskip("recordio.integrations.arrow")
    assert arrow.read_table(path, features)["data"].to_pylist() == NUMBERS


def test_a_new_codec_is_written_by_its_spec(tmp_path):
    path = tmp_path / "a.tfrecord"
    with rio.TFRecordWriter(path, features={"data": DigitsFeature()}) as writer:
        writer.write({"data": NUMBERS[0]})
        writer.write_batch({"data": np.array(NUMBERS[1:])})
        with pytest.raises(rio.SchemaError, match=r"'data'.*expected two numbers"):
            writer.write({"data": [1]})
    assert rio.Dataset(path)[:]["data"].tolist() == TEXTS == [b"1,2", b"30,4", b"5,600"]


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("mode", ["arrays", "nulls"])
@pytest.mark.parametrize("is_example", [False, True])
def test_a_codec_gets_each_rows_seed_only_if_it_asks(is_example, mode, random):
    features, calls = {"data": DigitsFeature(random)}, []
    decoder = example_decoder(features) if is_example else decoder_for(features, tuple)
    block = Block.of(
        rio.encode_example({"data": text}) if is_example else mxnet.pack((0, 0, 0, 0), text)
        for text in TEXTS
    )

    def seeds():
        calls.append(1)
        return np.array([1000, 2000, 3000], np.uint64)

    batches = decoder.decode(block, [1, 0, 2], seeds, mode)
    found = np.concatenate([batch["data"] for batch in batches]) - NUMBERS
    assert len(calls) == random
    if not random:
        assert not found.any()
        return
    # The key is mixed in, so each row gets what its seed gives to any record that is alone.
    for seed, added in zip(seeds(), found, strict=True):
        (alone,) = decoder.decode(block.cut(0, 1), [1], np.array([seed]).copy, mode)
        assert (alone["data"][0] - NUMBERS[0]).tolist() == added.tolist()
    assert len(set(found[:, 0].tolist())) == 3


@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 9}])
def test_a_loaders_seeds_follow_the_seed_the_epoch_and_the_place(tmp_path, order):
    with rio.TFRecordWriter(path := tmp_path / "a") as writer:
        writer.write_batch({"data": [b"0,0"] * 60})

    def loader(size=10, **options):
        return rio.Loader(path, {"data": DigitsFeature(True)}, size, **order, **options)

    def seeds(batches):
        return [seed for batch in batches for seed in batch["data"][:, 0].tolist()]

    ours = loader()
    first, second = seeds(ours), seeds(ours)
    assert len({*first, *second, *seeds(loader(seed=1))}) == 180
    assert seeds(loader(4, threads=0)) == first
    assert {seed for rank in range(3) for seed in seeds(loader(5, rank=rank, world_size=3))} == {
        *first
    }
    resumed = loader()
    resumed.load_state_dict(resumed.state_dict() | {"step": 2})
    assert seeds(resumed) == first[20:]


def test_a_skipped_row_leaves_the_others_their_seeds(tmp_path):
    def seeds(payloads):
        with rio.TFRecordWriter(tmp_path / "a") as writer:
            for payload in payloads:
                writer.write(payload)
        loader = rio.Loader(tmp_path / "a", {"data": DigitsFeature(True)}, on_corrupt="skip")
        return loader.peek()["data"][:, 0].tolist()

    sound = {"data": b"0,0"}
    assert seeds([sound, b"\xff", sound]) == seeds([sound] * 3)[::2]
