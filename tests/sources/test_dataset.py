import io
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import recordio as rio
from tests.support.framing import framed
from tests.support.numbered import ID, POSITIONAL, example, write_numbered
from tests.support.resources import open_files, run_script


@pytest.fixture(params=POSITIONAL)
def dataset(request, tmp_path):
    return rio.Dataset(write_numbered(tmp_path, [0, 3, 1, 0, 6, 0], request.param), ID)


def test_one_position_gives_a_dict(dataset):
    assert len(dataset) == 10 and dict(dataset.features) == ID
    assert [dataset[n]["id"] for n in range(-10, 10)] == list(range(10)) * 2
    assert type(dataset[np.int32(3)]) is dict and dataset[3]["id"].shape == ()
    assert [row["id"] for row in dataset] == list(range(10))


@pytest.mark.parametrize(
    "which",
    [
        [9, 0, 3, 3, -1],
        [],
        range(2, 5),
        np.array([4, 1], np.uint8),
        np.arange(10) % 3 == 0,
        slice(2, 8),
        slice(None, None, -3),
        slice(7, 99),
        slice(5, 2),
    ],
    ids=str,
)
def test_several_positions_give_a_batch(dataset, which):
    batch = dataset[which]
    assert type(batch) is rio.Batch and batch["id"].tolist() == np.arange(10)[which].tolist()


def test_bad_positions(dataset):
    for which in (10, -11, 2**70, [0, 10], [2**70], np.array([2**64 - 1], np.uint64)):
        with pytest.raises(IndexError, match="out of range for 10 records"):
            dataset[which]
    for which in ("id", 1.0, None, [1.5], [[0]], [True]):
        with pytest.raises(TypeError):
            dataset[which]


def test_a_row_is_what_parse_single_example_gives():
    features = {
        "fixed": rio.FixedLenFeature([2], "float32"),
        "name": rio.FixedLenFeature((), bytes),
        "sparse": rio.VarLenFeature("int64"),
        "ragged": rio.RaggedFeature("int64"),
        "padded": rio.FixedLenSequenceFeature((), "int64", allow_missing=True),
        "maybe": rio.OptionalFeature((), "int64"),
        "raw": rio.RawFeature([None], "uint8"),
    }
    records = [
        rio.encode_example(
            {"fixed": [n, 0.5], "name": b"x\0", "raw": bytes(n + 1), "maybe": n or None}
            | {key: np.arange(n + 1) for key in ("sparse", "ragged", "padded")}
        )
        for n in range(3)
    ]
    dataset = rio.Dataset(io.BytesIO(framed(records)), features)
    expected = [repr(rio.parse_single_example(record, features)) for record in records]
    for rows in ([dataset[n] for n in range(3)], dataset.__getitems__([0, 1, 2]), dataset):
        assert [repr(row) for row in rows] == expected
    assert [dataset.record(n) for n in range(3)] == records


def test_compressed_files_count_and_iterate_but_refuse_positions(tmp_path):
    dataset = rio.Dataset(write_numbered(tmp_path, [2, 3], "gzip"), ID)
    assert len(dataset) == 5 and [row["id"] for row in dataset] == list(range(5))
    for use in (lambda: dataset[0], lambda: dataset[:2], lambda: dataset.record(0)):
        with pytest.raises(rio.NotSeekableError, match=r"part-00000.*decompress.*Loader"):
            use()


@pytest.mark.threaded
def test_it_pickles_small_and_works_on_threads_and_after_a_fork(dataset):
    def everything(source=dataset):
        return [int(source[n]["id"]) for n in range(10)]

    assert everything() == everything(pickle.loads(pickle.dumps(dataset))) == list(range(10))
    with ThreadPoolExecutor(4) as threads:
        assert all(rows == list(range(10)) for rows in threads.map(everything, [dataset] * 50))
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(everything()))
    child.start()
    assert results.get() == everything()
    child.join()
    results.close()


def test_closing_lets_go_of_the_files(tmp_path):
    paths = write_numbered(tmp_path, [1, 1])
    before = open_files()
    with rio.Dataset(paths, ID) as dataset:
        dataset[:]
        assert open_files() == before + 2
    assert open_files() == before and dataset.record(1) == example(1)


def test_5000_shards_under_a_limit_of_256_open_files(tmp_path):
    (folder := tmp_path / "shards").mkdir()
    write_numbered(folder, [1, 0, 2, 1] * 1250)
    code = """
        import resource, sys, recordio as rio
        from recordio.containers import _index
        from tests.support.numbered import ID, flat, ids
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        everything = list(range(5000))
        datasets = [rio.Dataset(sys.argv[1], ID) for _ in range(2)]
        assert datasets[0][::-1]["id"].tolist() == everything[::-1]
        _index.RESIDENT_BYTES = 0
        for options in ({}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 50}):
            assert sorted(flat(ids(rio.Loader(datasets[1], None, 2000, **options)))) == everything
        print("done")
    """
    assert run_script(tmp_path, code, folder) == "done\n"


@pytest.mark.parametrize("kind", POSITIONAL)
def test_one_batch_may_span_more_files_of_long_records_than_can_be_open(tmp_path, kind):
    (folder := tmp_path / "shards").mkdir()
    write_numbered(folder, [1] * 80, kind, ballast=600_000)
    code = """
        import resource, sys, recordio as rio
        from tests.support.numbered import ID, ids
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        print(ids(rio.Loader(sys.argv[1], ID)) == [list(range(80))])
    """
    assert run_script(tmp_path, code, folder) == "True\n"
