"""Threads that share an object get each record once. Free-threaded Python tests that hardest."""

import contextlib
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import recordio as rio
from recordio import arrayrecord, mindrecord, mxnet
from recordio.errors import Skipped
from recordio.storage._damage import DamageLog
from tests.support.framing import framed
from tests.support.numbered import ID, POSITIONAL, flat, ids, write_numbered
from tests.support.rec_files import rec_bytes
from tests.support.resources import run_script

pytestmark = pytest.mark.threaded

THREADS = 4
# Sizes vary, so that reads end inside records, and the whole fills several blocks.
PAYLOADS = [b"%05d" % number * (1 + number % 97) for number in range(6000)]


@pytest.fixture(autouse=True)
def _eager_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(work):
    """What `work(thread)` gives on each of several threads that start at once."""
    start = threading.Barrier(THREADS)

    def run(thread):
        start.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def shared_out(iterator):
    return flat(together(lambda _: list(iterator)))


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    (path := tmp_path_factory.mktemp("shared") / "frames").write_bytes(framed(PAYLOADS))
    return path


def test_a_readers_payloads_are_shared_out(frames):
    assert sorted(shared_out(iter(rio.TFRecordReader(frames)))) == PAYLOADS
    reader = rio.TFRecordReader(frames)
    assert sorted(flat(together(lambda _: list(iter(reader.__next__, None))))) == PAYLOADS


def test_each_threads_own_loop_over_a_reader_is_whole(frames):
    reader = rio.TFRecordReader(frames)
    assert together(lambda _: list(reader)) == [PAYLOADS] * THREADS


@pytest.mark.parametrize("threads", [0, 2])
def test_a_loaders_batches_are_shared_out_and_counted(frames, threads):
    loader = rio.Loader(frames, bytes, 3, threads=threads)
    assert sorted(flat(batch["record"] for batch in shared_out(iter(loader)))) == PAYLOADS
    assert loader.state_dict()["step"] == 2000


@pytest.mark.parametrize("source", ["repeat", "dataset", "view"])
def test_a_shared_generator_loses_nothing(frames, source):
    data = rio.Dataset(frames, bytes)
    rows = {
        "repeat": lambda: rio.Loader(data, None, 5).repeat(1),
        "dataset": lambda: iter(data),
        "view": lambda: iter(data.select(slice(None))),
    }[source]()

    def take(_):
        found = []
        while True:
            try:
                record = next(rows)["record"]
            except StopIteration:
                return found
            except ValueError as error:
                assert "already executing" in str(error)
            else:
                found += [record] if isinstance(record, bytes) else list(record)

    assert sorted(flat(together(take))) == PAYLOADS


@pytest.mark.parametrize("kind", ["reader", "loader", "mindrecord"])
def test_a_pass_that_another_thread_closes_never_looks_complete(tmp_path, frames, kind):
    (rows,) = write_numbered(tmp_path, [len(PAYLOADS)], "mindrecord")
    for delay in range(0, 6000, 1200):
        owner = {
            "reader": lambda: rio.TFRecordReader(frames),
            "loader": lambda: rio.Loader(frames, bytes, 1, threads=2),
            "mindrecord": lambda: mindrecord.FileReader(rows),
        }[kind]()
        items, count, due = iter(owner), 0, threading.Event()

        def close(owner=owner, due=due):
            due.wait()
            with contextlib.suppress(ValueError):  # A reader refuses in the middle of a read.
                owner.close()

        (closer := threading.Thread(target=close)).start()
        try:
            for count, _ in enumerate(items, 1):
                if count > delay:
                    due.set()
        except (ValueError, rio.LoaderStateError) as error:
            assert "close" in str(error) or "already executing" in str(error)
        else:
            assert count == len(PAYLOADS)
        finally:
            due.set()
            closer.join()


def test_a_mindrecord_reader_gives_each_row_once_or_says_that_it_is_in_use(tmp_path):
    (path,) = write_numbered(tmp_path, [5000], "mindrecord", ballast=50)
    rows = mindrecord.FileReader(path).get_next()

    def take(_):
        found = []
        while True:
            try:
                found.append(next(rows)["id"])
            except StopIteration:
                return found
            except ValueError as error:
                assert "in use in another thread" in str(error)

    assert sorted(flat(together(take))) == list(range(5000))


class Unseekable(io.RawIOBase):
    def __init__(self, content):
        self.readinto = io.BytesIO(content).readinto

    def readable(self):
        return True


@pytest.mark.parametrize("is_pipe", [False, True])
def test_the_records_of_a_rec_file_are_shared_out(tmp_path, is_pipe):
    (path := tmp_path / "data.rec").write_bytes(content := rec_bytes(PAYLOADS))
    with mxnet.MXRecordIO(Unseekable(content) if is_pipe else path, "r") as reader:
        assert sorted(shared_out(iter(reader))) == PAYLOADS


def test_threads_write_and_read_a_rec_file_by_key(tmp_path):
    paths = tmp_path / "data.idx", tmp_path / "data.rec"
    keys = [range(thread, len(PAYLOADS), THREADS) for thread in range(THREADS)]
    with mxnet.MXIndexedRecordIO(*paths, "w") as writer:
        together(lambda thread: [writer.write_idx(key, PAYLOADS[key]) for key in keys[thread]])
    with mxnet.MXIndexedRecordIO(*paths, "r") as reader:
        found = together(lambda thread: [reader.read_idx(key) for key in keys[thread]])
    assert found == [PAYLOADS[thread::THREADS] for thread in range(THREADS)]


def test_threads_write_dicts_and_batches_to_one_set_of_shards(tmp_path):
    def write(thread):
        for number in range(thread, 4000, THREADS):
            if number % 50:
                writer.write({f"own{thread}": [0.5] * thread, "id": number, "text": str(number)})
            else:
                writer.write_batch({"id": [number], "text": [str(number)]})

    with rio.ShardedWriter(tmp_path / "set", shards=3, suffix=".gz") as writer:
        together(write)
    (batch,) = rio.Loader(writer.paths, {**ID, "text": rio.FixedLenFeature((), str)}, 4000)
    assert sorted(batch["id"]) == list(range(4000))
    assert batch["text"].tolist() == list(map(str, batch["id"]))


def test_threads_cannot_give_one_key_two_kinds(tmp_path):
    def write(thread):
        value = [1, 0.5][thread % 2]
        for key in map(str, range(500)):
            with contextlib.suppress(rio.SchemaError):
                writer.write({key: value}) if thread < 2 else writer.write_batch({key: [value]})

    with rio.TFRecordWriter(tmp_path / "data") as writer:
        together(write)
    rows = list(map(rio.decode_example, rio.TFRecordReader(tmp_path / "data")))
    assert len(rows) == 1000
    assert len({(key, value.dtype) for row in rows for key, value in row.items()}) == 500


def test_threads_write_rows_to_one_mindrecord_file(tmp_path):
    with mindrecord.FileWriter(tmp_path / "data") as writer:
        writer.add_schema({"id": {"type": "int64"}})
        rows = [{"id": number} for number in range(400)]
        together(lambda at: [writer.write_raw_data(rows[at::4][n::10]) for n in range(10)])
    assert sorted(flat(ids(rio.Loader(tmp_path / "data")))) == list(range(400))


def test_strings_are_made_on_one_thread_and_dropped_on_another():
    words = [b"%03d" % (number % 40) * (1 + 60 * (number > 600)) for number in range(1200)]
    vocabulary = rio.Vocabulary(sorted(set(words)))
    parser = rio.Parser({"text": rio.RaggedFeature(bytes), "ids": rio.RaggedFeature(vocabulary)})
    record = rio.encode_example({"text": words, "ids": words})
    expected = parser([record])["ids"].values
    passed_on = [parser([record])]

    def parse(_):
        for _ in range(100):
            passed_on.append(parser([record]))
            batch = passed_on.pop(0)
            assert batch["text"].values.tolist() == words
            assert np.array_equal(batch["ids"].values, expected)

    together(parse)


@pytest.mark.parametrize("kind", POSITIONAL)
def test_threads_index_read_and_close_one_data_set(tmp_path, kind):
    data = rio.Dataset(write_numbered(tmp_path, [100] * 3, kind), ["id"])

    def read(thread):
        for rows in np.random.default_rng(thread).integers(0, 300, (40, 20)):
            assert data[rows]["id"].tolist() == rows.tolist()
            if not thread:
                data.close()

    together(read)


def test_threads_share_an_arrayrecord_writer_and_its_inflated_groups(tmp_path):
    with arrayrecord.Writer(tmp_path / "data", group_size=100) as writer:
        together(lambda thread: list(map(writer.write, PAYLOADS[thread::THREADS])))
    data = rio.Dataset(tmp_path / "data", bytes)
    order = np.random.default_rng(0).permutation(len(PAYLOADS)).reshape(THREADS, -1, 100)
    found = together(lambda thread: flat(data[rows]["record"] for rows in order[thread]))
    assert sorted(flat(found)) == PAYLOADS


def test_a_loss_that_several_threads_meet_is_listed_once():
    log, losses = DamageLog("skip"), [Skipped("file", at, 1, "torn") for at in range(3000)]
    log.skipped += losses[:20]  # Later ones do not warn.
    together(lambda _: list(map(log.note, losses[20:])))
    assert sorted(log.skipped) == losses


_EVERYTHING = """
    import importlib, sys, threading
    import numpy as np
    import recordio as rio
    from recordio import arrayrecord

    def job(name):
        features = {"image": rio.ImageFeature((8, 8, 3)), "id": rio.FixedLenFeature((), "int64")}
        with rio.TFRecordWriter(name, features=features) as writer:
            writer.write({"image": np.ones((8, 8, 3), np.uint8), "id": 7})
        (batch,) = rio.Loader(name, features, shuffle=name == "plain")
        (record,) = rio.TFRecordReader(name)
        found.append(batch["image"].sum() + rio.Example.FromString(record).ByteSize() - len(record))

    found = []
    threads = [threading.Thread(target=job, args=[name]) for name in ("plain", "a.gz", "b.zz")]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == [192] * 3, found
    for compression in ("zstd", "snappy"):
        with arrayrecord.Writer(compression, compression=compression) as writer:
            writer.write(bytes(99))
    for module in sys.argv[1:]:
        importlib.import_module(module)
    print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""


@pytest.mark.parametrize("portable", ["0", "1"])  # Only the second needs the crc32c package.
def test_threads_may_be_the_first_to_import_and_the_gil_stays_as_it_was(tmp_path, portable):
    package = Path(rio.__file__).parent
    extensions = [
        ".".join(["recordio", *path.relative_to(package).with_suffix("").parts])
        for path in package.rglob("*.pyx")
    ]
    modules = [*extensions, "recordio.cli._app", "recordio.mindrecord", "recordio.mxnet"]
    env = {"RECORDIO_PORTABLE": portable, "PYTHON_GIL": ""}
    output = run_script(tmp_path, _EVERYTHING, *modules, cwd=tmp_path, env=env)
    assert extensions and output == f"{'t' not in sys.abiflags}\n"
