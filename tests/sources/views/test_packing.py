"""`lengths` and `pack`."""

import itertools
import os

import numpy as np
import pytest

import recordio as rio
from recordio.integrations import tfds
from recordio.sources.views import _lengths, _packing
from tests.integrations.tfds.test_tfds import KINDS
from tests.sources.views.test_against_a_model import TOKENS, packed_model, rows_of, written
from tests.support.framing import framed

PAIRS = {key: rio.RaggedFeature("int32") for key in ("a", "b")}


def documents_in(batch, key="t"):
    for values, segments in zip(batch[key], batch[f"{key}_segment_ids"], strict=True):
        yield from (values[segments == at].tolist() for at in np.unique(segments[segments > 0]))


def stored(path, rows, features, **options):
    with rio.TFRecordWriter(path) as writer:
        for row in rows:
            writer.write(row)
    return rio.Dataset(path, features, **options)


def test_lengths_of_every_kind_of_feature(tmp_path):
    features = {
        "ragged": rio.RaggedFeature("int64"),
        "sparse": rio.VarLenFeature("int64"),
        "padded": rio.FixedLenSequenceFeature((), "int64", True),
        "text": rio.FixedLenFeature((), str),
        "image": rio.ImageFeature((8, 8, 3), fit=rio.RandomResizedCrop()),
        "raw": rio.RawFeature([None], "uint16"),
    }
    sizes = [2, 0, 4]
    rows = [
        dict.fromkeys(["ragged", "sparse", "padded", "unread"], np.zeros(n, int))
        | {"text": "é" * (n // 2), "image": bytes(n), "raw": bytes(2 * n)}
        for n in sizes
    ]
    dataset = stored(tmp_path / "data", rows, features)
    for key in [*features, "unread"]:
        assert dataset.lengths(key).tolist() == sizes, key
    episodes = tfds.load(KINDS, "train")
    for key in ("steps", "steps/seen/camera", "video"):
        assert episodes.lengths(key).tolist() == [1, 2, 3]


def test_lengths_are_cached_until_the_file_or_the_cache_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE", str(cache := tmp_path / "cache"))
    passes, read = [], _lengths.watched_batches
    monkeypatch.setattr(_lengths, "watched_batches", lambda *a: passes.append(1) or read(*a))
    dataset = stored(path := tmp_path / "data", [{"t": [1, 2]}, {"t": [3]}], TOKENS)
    len(dataset)
    (index,) = cache.iterdir()
    dataset.lengths("t")[:] = 7
    assert dataset.lengths("t").tolist() == [2, 1]
    assert rio.Dataset(path, TOKENS).select([1, 0, 1]).lengths("t").tolist() == [1, 2, 1]
    assert len(passes) == 1
    (entry,) = set(cache.iterdir()) - {index}
    entry.write_bytes(b"\x05" + entry.read_bytes()[1:])
    assert rio.Dataset(path, TOKENS).lengths("t").tolist() == [2, 1] and len(passes) == 2
    os.unlink(path)
    assert stored(path, [{"t": [1]}, {"t": [2, 3]}], TOKENS).lengths("t").tolist() == [1, 2]


def test_the_order_of_packing_is_the_same_in_every_release(tmp_path):
    dataset = written(tmp_path, "tfrecord", [[[n] * (n % 4 + 1) for n in range(1, 9)]])
    assert dataset.pack(7)[:]["t"].tolist() == [
        [4, 2, 2, 2, 3, 3, 3],
        [3, 1, 1, 7, 7, 7, 7],
        [5, 5, 6, 6, 6, 8, 0],
    ]
    assert dataset.pack(7, split=False, seed=3)[:]["t"].tolist() == [
        [7, 7, 7, 7, 2, 2, 2],
        [8, 5, 5, 4, 1, 1, 0],
        [3, 3, 3, 3, 6, 6, 6],
    ]


def test_a_shuffled_stream_is_cut_like_one_in_order(tmp_path):
    dataset = written(tmp_path, "tfrecord", [[[n] * (n % 23) for n in range(1, 200)]])
    batch = dataset.pack(8, seed=5)[:]
    order = [token for token, _ in itertools.groupby(batch["t"].ravel().tolist()) if token]
    assert sorted(order) == [n for n in range(200) if n % 23] != order
    assert rows_of(batch) == list(packed_model([{"t": [n] * (n % 23)} for n in order], 8))
    assert batch["t_segment_ids"].dtype == batch["t_positions"].dtype == np.int32


@pytest.mark.parametrize(("length", "longest"), [(32, 32), (1024, 12)])
@pytest.mark.parametrize("kind", ["tfrecord", "gzip"])
def test_whole_documents_fill_their_rows(tmp_path, kind, length, longest):
    sizes = np.random.default_rng(0).integers(1, longest + 1, 12_000)
    documents = [[n] * size for n, size in enumerate(sizes.tolist(), 1)]
    view = written(tmp_path, kind, [documents]).pack(
        length, split=False, seed=None if kind == "gzip" else 0
    )
    assert sizes.sum() / (len(view) * length) >= 0.98
    ranks = (rio.Loader(view, batch_size=16, rank=rank, world_size=3) for rank in range(3))
    assert sorted(d for rank in ranks for b in rank for d in documents_in(b)) == documents


def test_each_key_may_have_its_own_length(tmp_path):
    rows = [{"a": [n] * (n % 5 + 1), "b": [-n] * (n % 3 + 1)} for n in range(1, 30)]
    dataset = stored(tmp_path / "data", rows, PAIRS)
    batch = dataset.pack({"a": 8, "b": 4}, split=False)[:]
    assert (batch["a"].shape[1], batch["b_positions"].shape[1], batch["a"].dtype) == (8, 4, "int32")
    pairs = zip(documents_in(batch, "a"), documents_in(batch, "b"), strict=True)
    assert sorted(pairs) == [(row["a"], row["b"]) for row in rows]
    for options, error, cause in [
        (
            {"length": 8},
            rio.ParseError,
            "data, record 2: feature 'b': it has 1 values and 'a' has 4",
        ),
        ({"length": 4, "split": False}, rio.ParseError, "data, record 3: feature 'a': it has 5"),
        ({"length": {"a": 8, "b": 4}}, ValueError, "needs split=False"),
        ({"length": {"a": 8}, "split": False}, ValueError, "must have the keys"),
        ({"length": 0}, ValueError, "at least 1"),
        ({"length": 8, "split": 0.9}, TypeError, "True or False"),
    ]:
        with pytest.raises(error, match=cause):
            dataset.pack(**options)


def test_what_can_be_packed(tmp_path):
    rows = [{"t": [n] * n, "raw": np.full(n, n, "u2").tobytes(), "w": [b"w"] * n} for n in (1, 2)]
    path = tmp_path / "data"
    for key, spec, expected in [
        ("t", rio.VarLenFeature("int64"), [1, 2, 2, 0]),
        ("raw", rio.RawFeature([None], "uint16"), [1, 2, 2, 0]),
        ("w", rio.RaggedFeature(bytes), [b"w", b"w", b"w", b""]),
    ]:
        path.unlink(missing_ok=True)
        assert stored(path, rows, {key: spec}).pack(4, seed=None)[0][key].tolist() == expected
    text = rio.Dataset(path, {"raw": rio.FixedLenFeature((), bytes)})
    tokenized = text.map(lambda b: {"t": [np.frombuffer(each, "u2") for each in b["raw"]]})
    assert tokenized.pack(2, seed=None)[:]["t"].tolist() == [[1, 2], [2, 0]]
    with pytest.raises(rio.SchemaError, match=r"'raw'.*1-d and ragged"):
        text.pack(4)
    with pytest.raises(ValueError, match="a record for each row"):
        tokenized.pack(4).pack(4)
    assert len(rio.Dataset(path, TOKENS).select([]).pack(4)) == 0


def test_a_function_that_changes_its_mind_is_caught(tmp_path):
    sizes = [3]
    dataset = written(tmp_path, "tfrecord", [[[1], [2]]])
    view = dataset.map(lambda b: {"t": [np.ones(sizes[0], int) for _ in b.index]}).pack(4)
    sizes[0] = 4
    with pytest.raises(rio.ParseError, match=r"data, record . .*length has changed"):
        view[0]


def test_a_document_that_is_malformed_under_one_key_is_left_out_under_all(tmp_path):
    payloads = [rio.encode_example({"a": [n, n], "b": [n, 77]}) for n in (1, 2, 3)]
    payloads[1] = payloads[1].replace(bytes([2, 77]), bytes([2, 0x80]))
    (path := tmp_path / "data").write_bytes(framed(payloads))
    with pytest.warns(rio.SkippedDataWarning):
        view = rio.Dataset(path, PAIRS, on_corrupt="skip").pack(4, seed=None)
    assert view[0]["a"].tolist() == [1, 1, 3, 3]


def test_a_malformed_document_costs_no_other(tmp_path):
    payloads = [rio.encode_example({"t": [n] * 3}) if n != 1 else b"\xff" for n in range(1, 5)]
    (path := tmp_path / "data").write_bytes(framed(payloads))
    with pytest.raises(rio.ParseError, match="data, record 0"):
        rio.Dataset(path, TOKENS).pack(4)
    for _ in range(2):  # The second time too, the loss is reported.
        with pytest.warns(rio.SkippedDataWarning):
            view = rio.Dataset(path, TOKENS, on_corrupt="skip").pack(5, seed=None)
        assert view[:]["t"].tolist() == [[2, 2, 2, 3, 3], [3, 4, 4, 4, 0]]
        assert len(view.skipped) == 1


@pytest.fixture
def parsed(monkeypatch):
    """Grows whenever rows are made from the parser's batch, and not from the records."""
    calls, make = [], _packing.Packed._from_batch
    monkeypatch.setattr(_packing.Packed, "_from_batch", lambda *a: calls.append(1) or make(*a))
    return calls


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(("length", "split"), [(1, True), (61, True), (700, True), (9000, False)])
def test_integers_are_decoded_straight_into_their_rows(tmp_path, parsed, dtype, length, split):
    rng, limits = np.random.default_rng(length), np.iinfo(dtype)
    rows = []
    for size in [*rng.integers(0, min(3 * length, 900), 40), *[9000] * (length > 100)]:
        values = rng.integers(limits.min, limits.max, size, endpoint=True)
        values = (values if len(rows) % 2 else abs(values)) >> rng.integers(1, limits.bits, size)
        rows.append({"a": "text", "stored": values, "u": values[::-1], "z": [1.5]})
    features = {"t": rio.RaggedFeature(dtype, "stored"), "u": rio.VarLenFeature(dtype)}
    dataset = stored(tmp_path / "data", rows, features)
    view, mapped = (each.pack(length, split=split) for each in (dataset, dataset.map(dict)))
    numbers = rng.permutation(len(view))
    found = view[numbers]
    assert not parsed
    expected = mapped[numbers]
    assert parsed and list(found) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True)


@pytest.mark.parametrize(("length", "split"), [(7, True), (40, False)])
@pytest.mark.parametrize("dtype", ["u1", "<u2", "<f8", ">u2", "?"])
def test_raw_values_and_floats_are_copied_straight_into_rows(
    tmp_path, parsed, dtype, length, split
):
    values = [np.arange(size, 2 * size) for size in (5, 30, 0, 1, 14)]
    stores = [each.astype("u1" if dtype == "?" else dtype).tobytes() for each in values]
    rows = [{"r": raw, "w": each / 4} for raw, each in zip(stores, values, strict=True)]
    features = {"r": rio.RawFeature([None], dtype), "w": rio.RaggedFeature("float32")}
    dataset = stored(tmp_path / "data", rows, features)
    found = dataset.pack(length, split=split)[:]
    assert bool(parsed) == (dtype in (">u2", "?"))
    for key, array in dataset.map(dict).pack(length, split=split)[:].items():
        assert (found[key].dtype, found[key].tobytes()) == (array.dtype, array.tobytes())


def test_integers_that_are_laid_out_otherwise_are_packed_alike(tmp_path):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def entry(*features):
        return field(1, field(1, b"t") + b"".join(field(2, each) for each in features))

    def ints(*values):
        return field(3, field(1, bytes(values)))

    payloads = {
        "unpacked": field(1, entry(field(3, b"\x08\x01\x08\x02\x08\x03"))),
        "two runs": field(1, entry(field(3, field(1, b"\x01") + field(1, b"\x02\x03")))),
        "two pieces": field(1, entry(ints(1), ints(2, 3))),
        "two entries": field(1, entry(ints(7, 8, 9)) + entry(ints(1, 2, 3))),
        "two maps": field(1, entry(ints(7, 8, 9))) + field(1, entry(ints(1, 2, 3))),
        "floats": rio.encode_example({"t": [1.0, 2.0, 3.0]}),
    }
    for name, payload in payloads.items():
        (path := tmp_path / name).write_bytes(framed([payload]))
        dataset = rio.Dataset(path, TOKENS)
        assert dataset.pack(2)[:]["t"].tolist() == [[1, 2], [3, 0]], name
        assert dataset.pack(4, split=False)[:]["t"].tolist() == [[1, 2, 3, 0]], name


def test_rows_that_share_a_whole_record_parse_it_once(tmp_path, parsed):
    view = stored(tmp_path / "data", [{"t": np.arange(250)}], TOKENS).pack(10)
    assert view[17]["t"].tolist() == list(range(170, 180)) and not parsed
    assert view[:]["t"].ravel().tolist() == list(range(250)) and len(parsed) == 1


@pytest.mark.parametrize(
    ("measured", "length", "split"),
    [(5, 2, True), (7, 2, True), (5, 8, True), (7, 8, True), (5, 5, False)],
)
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_stored_document_of_another_length_is_caught(
    tmp_path, monkeypatch, dtype, measured, length, split
):
    monkeypatch.setattr(_packing, "measured", lambda *_: np.array([measured]))
    rows, features = [{"t": np.arange(300, 306, dtype=dtype)}], {"t": rio.RaggedFeature(dtype)}
    view = stored(tmp_path / "data", rows, features).pack(length, split=split)
    for row in range(len(view)):
        with pytest.raises(rio.ParseError, match=r"data, record 0.*length has changed"):
            view[row]


@pytest.mark.parametrize("row_of", [list, np.array])
@pytest.mark.parametrize("split", [True, False])
def test_a_tokenizers_rows_are_packed_and_empty_ones_keep_the_dtype(tmp_path, row_of, split):
    sizes = [{"n": n} for n in (0, 3, 0, 1)]
    dataset = stored(tmp_path / "data", sizes, {"n": rio.FixedLenFeature((), "int64")})
    tokens = dataset.map(
        lambda batch: {"t": [row_of([2**60 + n] * n) for n in batch["n"].tolist()]}
    )
    rows = tokens.pack(4, split=split, seed=None)[:]
    assert rows["t"].dtype == np.int64
    assert list(documents_in(rows)) == [[2**60 + 3] * 3, [2**60 + 1]]
