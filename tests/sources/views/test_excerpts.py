"""Packed rows that read only their own part of long documents."""

import os
import pickle

import numpy as np
import pytest

import recordio as rio
from recordio.sources.views import _excerpts
from recordio.sources.views._stored import Stored
from tests.sources.views.test_against_a_model import TOKENS, packed_model, rows_of, written
from tests.sources.views.test_packing import stored
from tests.support.framing import framed
from tests.support.watched import Watched, bytes_read

# One ends with a row, and one is empty.
SIZES = [700, 3, 1297, 0, 100, 2500, 40, 900]
DOCUMENTS = [[(at * 977 + n) ** 3 % 70_001 for at in range(size)] for n, size in enumerate(SIZES)]
ROWS = list(packed_model([{"t": each} for each in DOCUMENTS], 100))


@pytest.fixture
def loaded(monkeypatch):
    """The numbers of the records that are read whole, by position."""
    numbers, load = [], Stored.load
    monkeypatch.setattr(Stored, "load", lambda s, n: numbers.extend(n.tolist()) or load(s, n))
    return numbers


def assert_same(found, expected):
    assert list(found) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True)


@pytest.mark.parametrize(
    "features",
    [
        {"t": rio.RaggedFeature("int64")},
        {"t": rio.VarLenFeature("int32"), "other": rio.RaggedFeature("int32", "renamed")},
        {"raw": rio.RawFeature([None], ">u2")},
        {"raw": rio.RawFeature([None], "u2"), "w": rio.RaggedFeature("float32"), **TOKENS},
    ],
)
def test_rows_read_no_whole_record(tmp_path, loaded, features):
    rows = [
        {"a": "text", "t": t, "renamed": -t, "raw": t.astype("u2").tobytes(), "w": t / 4}
        for t in (np.array(each, np.int64) for each in DOCUMENTS)
    ]
    first, second = (
        stored(tmp_path / name, rows[::s], features) for name, s in [("a", 1), ("b", -1)]
    )
    both = rio.Dataset([tmp_path / "b", tmp_path / "a"], features)
    dataset = rio.concat([first, both.select([13, 0, 13, 5]), second.split(0.5, 0.5)[0]])
    view = pickle.loads(pickle.dumps(dataset.pack(100)))
    numbers = np.random.default_rng(0).integers(0, len(view), 300)
    expected = dataset.map(dict).pack(100)[numbers]
    loaded.clear()
    assert_same(view[numbers], expected)
    assert not loaded


@pytest.mark.parametrize(
    "kinds",
    [["tfrecord"], ["gzip"], ["mindrecord"], ["tfrecord", "gzip"], ["arrayrecord", "tfrecord"]],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True, "shuffle_buffer": 9}, {"processes": 1}],
    ids=["in order", "buffered", "in a process"],
)
def test_every_format_gives_the_same_rows(tmp_path, kinds, options):
    shares = np.array_split(np.arange(len(DOCUMENTS)), len(kinds))
    members = [
        written(tmp_path, k, [DOCUMENTS[s[0] : s[-1] + 1]])
        for k, s in zip(kinds, shares, strict=True)
    ]
    view, found = rio.concat(members).pack(100, seed=None), {}
    for rank in range(2):
        for batch in rio.Loader(view, batch_size=7, rank=rank, world_size=2, **options):
            found.update(zip(batch.index.tolist(), rows_of(batch), strict=True))
    assert found == dict(enumerate(ROWS))


def test_a_stream_hands_on_only_the_bytes_of_each_row(tmp_path):
    view = written(tmp_path, "gzip", [[list(range(200, 16_200))]]).pack(100, seed=None)._feed
    runs = list(view.stream_range(0, 3, 160, False))
    sizes = [run.cut(at, at + 1).nbytes for run in runs for at in range(len(run))]
    assert len(sizes) == 157 and max(sizes) < 300


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_document_that_is_laid_out_otherwise_is_read_whole(tmp_path, loaded, compression):
    payloads = [rio.encode_example({"t": np.array(each, int)}) for each in DOCUMENTS]
    payloads[2] = rio.encode_example({"t": np.array(DOCUMENTS[2], "f4")})
    payloads[7] = rio.encode_example({"t": [5] * 900}) + payloads[7]  # The later one counts.
    with rio.TFRecordWriter(tmp_path / "data", compression=compression) as writer:
        for payload in payloads:
            writer.write(payload)
    view = rio.Dataset(tmp_path / "data", TOKENS).pack(100, seed=None)
    assert [row for batch in rio.Loader(view, batch_size=5) for row in rows_of(batch)] == ROWS
    if not compression:
        loaded.clear()
        assert rows_of(view[[30, 10, 0]]) == [ROWS[30], ROWS[10], ROWS[0]] and loaded == [2]


@pytest.mark.parametrize("size", range(16_360, 16_372))
def test_excerpts_on_both_sides_of_the_longest_short_length(tmp_path, loaded, size):
    values = np.arange(3 * size) % 127
    view = stored(tmp_path / "data", [{"t": values}], TOKENS).pack(size)
    loaded.clear()
    assert np.array_equal(view[:]["t"].ravel(), values) and not loaded


def test_a_remote_file_gives_only_the_bytes_of_a_row(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    payload = rio.encode_example({"t": np.arange(500_000)})
    Watched().pipe_file("/long/data", framed([payload]))
    view = rio.Dataset("watched://long/data", TOKENS).pack(100)
    Watched.reads.clear()
    assert view[2500]["t"].tolist() == list(range(250_000, 250_100))
    assert 0 < bytes_read() < 100_000


def flip_a_bit(path, at):
    """As a failing disk would, which leaves the file's time alone."""
    times = os.stat(path)
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.parametrize("is_early", [False, True])
def test_damage_is_named_and_never_read(tmp_path, is_early):
    documents = [np.arange(200, 16_200) for _ in range(9)]
    (path := tmp_path / "data").write_bytes(framed(rio.encode_example({"t": d}) for d in documents))
    strict, lenient = (rio.Dataset(path, TOKENS, on_corrupt=each) for each in ("raise", "skip"))
    for dataset in (strict, lenient):
        dataset.lengths("t") if is_early else dataset.pack(1000, seed=None)
    flip_a_bit(path, path.stat().st_size // 2 + 1000)
    with pytest.raises(rio.CorruptRecordError, match="data, record 4"):
        strict.pack(1000, seed=None)[72]
    loader = rio.Loader(lenient.pack(1000, seed=None), batch_size=50)
    with pytest.warns(rio.SkippedDataWarning):
        batches = list(loader)
    lost = set(range(144)).difference(*(batch.index.tolist() for batch in batches))
    assert lost == (set(range(64, 80)) if is_early else {72})
    for batch in batches:
        assert (batch["t"] == 200 + batch.index[:, None] % 16 * 1000 + np.arange(1000)).all()


def test_a_file_that_is_cut_short_is_noticed(tmp_path):
    view = stored(path := tmp_path / "data", [{"t": np.arange(9000)}], TOKENS).pack(100)
    os.truncate(path, 5000)
    with pytest.raises(rio.RecordIOError, match="data"):
        view[:]


def test_the_notes_are_cached_for_each_layout(tmp_path, monkeypatch, loaded):
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "cache"))
    stored(path := tmp_path / "data", [{"t": np.array(d, int)} for d in DOCUMENTS], TOKENS).pack(
        100
    )
    for length, seed, reads in [(100, 0, 0), (100, 1, 7), (99, 0, 7), (99, 0, 0), (9000, 0, 0)]:
        (dataset := rio.Dataset(path, TOKENS)).lengths("t")
        loaded.clear()
        view = dataset.pack(length, seed=seed)
        assert len(loaded) == reads
        assert_same(view[:], dataset.map(dict).pack(length, seed=seed)[:])


@pytest.mark.parametrize("measured", [5, 7])
def test_a_document_of_another_length_gets_no_excerpts(tmp_path, monkeypatch, measured):
    monkeypatch.setattr(_excerpts, "_SHORT", 0)
    monkeypatch.setattr("recordio.sources.views._packing.measured", lambda *_: np.array([measured]))
    view = stored(tmp_path / "data", [{"t": range(300, 306)}], TOKENS).pack(2)
    with pytest.raises(rio.ParseError, match=r"data, record 0.*length has changed"):
        view[0]
