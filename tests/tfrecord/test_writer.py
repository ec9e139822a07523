import gzip
import io
import os
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import recordio as rio
from recordio.containers._destination import BUFFER_SIZE
from tests.support.framing import framed, unframed

INFLATE = {"": bytes, ".gz": gzip.decompress, ".zz": zlib.decompress}


def write(path, records, **options):
    with rio.TFRecordWriter(path, **options) as writer:
        for record in records:
            writer.write(record)


def read(path):
    return list(rio.TFRecordReader(path))


@pytest.mark.parametrize("suffix", INFLATE)
def test_records_of_every_size_around_the_buffers(tmp_path, suffix):
    sizes = [0, 1, *range(BUFFER_SIZE - 17, BUFFER_SIZE - 10), 7, 2 * BUFFER_SIZE - 13]
    records = [bytes([size % 251]) * size for size in sizes]
    path = tmp_path / f"data{suffix}"
    write(path, records)
    assert INFLATE[suffix](path.read_bytes()) == framed(records)
    with rio.TFRecordWriter(path) as writer:
        writer.write_batch({"x": records})
    assert read(path) == [rio.encode_example({"x": record}) for record in records]
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize(("suffix", "size"), [("", 0), (".gz", 20), (".ZZ", 8)])
def test_no_records(tmp_path, suffix, size):
    write(tmp_path / f"data{suffix}", [])
    assert (tmp_path / f"data{suffix}").stat().st_size == size


def test_a_named_compression_beats_the_suffix(tmp_path):
    path = tmp_path / "data.gz"
    for compression, inflate in ((None, bytes), ("", bytes), ("ZLIB", zlib.decompress)):
        write(path, [b"a"], compression=compression)
        assert inflate(path.read_bytes()) == framed([b"a"])


@pytest.mark.parametrize("options", [{"compression": "zstd"}, {"level": 12}, {"features": [1]}])
def test_bad_options_create_nothing(tmp_path, options):
    with pytest.raises(ValueError, match="must"):
        rio.TFRecordWriter(tmp_path / "data", **options)
    assert not os.listdir(tmp_path)


def test_appending_to_a_url_is_refused():
    with pytest.raises(ValueError, match="URL"):
        rio.TFRecordWriter("memory://bucket/data", append=True)


def test_kinds_of_record(tmp_path):
    message = rio.Example.FromString(rio.encode_example({"x": 1}))
    grid = np.arange(BUFFER_SIZE, dtype=np.uint16).reshape(2, -1)
    write(tmp_path / "data", [bytearray(b"a"), memoryview(b"abc")[::2], grid, grid.T, message])
    expected = [b"a", b"ac", grid.tobytes(), grid.T.tobytes(), message.SerializeToString()]
    assert read(tmp_path / "data") == expected


def test_a_bad_record_or_batch_writes_nothing(tmp_path):
    late = np.zeros(400_000, np.uint64)
    late[-1] = 2**63
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for record in ("text", 3, None, [b"a"], np.array([b"a"], object), rio.Example):
            with pytest.raises(TypeError, match="a record is bytes"):
                writer.write(record)
        with pytest.raises(rio.SchemaError):
            writer.write({"a": 0.5, "b": object()})
        with pytest.raises(rio.SchemaError, match="row 399999"):
            writer.write_batch({"a": late.astype(float), "b": late})
        writer.write({"a": 1})
    assert read(tmp_path / "data") == [rio.encode_example({"a": 1})]


def test_a_closed_writer(tmp_path):
    writer = rio.TFRecordWriter(tmp_path / "data")
    writer.close()
    writer.close()
    for call in (lambda: writer.write(b""), lambda: writer.write_batch({"x": [1]}), writer.flush):
        with pytest.raises(ValueError, match="is closed"):
            call()


@pytest.mark.parametrize("suffix", INFLATE)
def test_a_failed_block_keeps_the_older_file_and_the_hidden_one(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    write(path, [b"old"])
    with pytest.raises(KeyError), rio.TFRecordWriter(path) as writer:
        writer.write(b"new")
        raise KeyError
    writer.close()
    (hidden,) = tmp_path.glob(".data*.partial")
    assert (read(path), read(hidden)) == ([b"old"], [b"new"])


@pytest.mark.parametrize("suffix", [".gz", ".zz"])
@pytest.mark.parametrize("records", [[], [b"a", b"b"]])
def test_a_flushed_stream_shows_that_it_is_unfinished(tmp_path, suffix, records):
    path, seen = tmp_path / f"data{suffix}", []
    with rio.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
        assert not path.exists()
        writer.flush()
        with pytest.raises(rio.TruncatedFileError):
            seen.extend(rio.TFRecordReader(path))
        assert seen == records
        writer.write(b"c")
    assert read(path) == [*records, b"c"]


def test_fsync_reaches_the_file_before_its_name(tmp_path, monkeypatch):
    path, calls = tmp_path / "data", []

    def record(descriptor):
        calls.append((os.path.samestat(os.fstat(descriptor), tmp_path.stat()), path.exists()))

    monkeypatch.setattr("recordio.storage.publish._atomic.sync", record)
    write(tmp_path / "other", [b"a"])
    assert not calls
    write(path, [b"a"], fsync=True)
    assert calls == [(False, False), (True, True)]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_append(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    write(path, [], append=True)
    write(path, [b"a"], append=True, fsync=True)
    before = path.read_bytes()
    with rio.TFRecordWriter(path, append=True) as writer:
        writer.flush()
    assert path.read_bytes() == before
    write(path.rename(tmp_path / "renamed"), [b"b"], append=True)
    assert INFLATE[suffix]((tmp_path / "renamed").read_bytes()) == framed([b"a", b"b"])


def test_append_replaces_a_lone_empty_member(tmp_path):
    write(tmp_path / "data.gz", [])
    write(tmp_path / "data.gz", [b"a"], append=True)
    write(tmp_path / "fresh.gz", [b"a"])
    assert (tmp_path / "data.gz").read_bytes() == (tmp_path / "fresh.gz").read_bytes()


@pytest.mark.parametrize(
    ("content", "options", "error"),
    [
        (framed([b"a", b"b"])[:-1], {}, rio.TruncatedFileError),
        (framed([b"a"]) + b"\1", {}, rio.TruncatedFileError),
        (framed([b"a"], "gzip")[:-1], {}, rio.TruncatedFileError),
        (b"these are no records at all", {}, rio.CorruptRecordError),
        (framed([b"a"], "zlib"), {}, ValueError),
        (framed([b"a"]), {"compression": "gzip"}, ValueError),
        (framed([b"a"], "gzip"), {"compression": None}, ValueError),
    ],
)
def test_append_refuses(tmp_path, content, options, error):
    path = tmp_path / "data"
    path.write_bytes(content)
    for _ in range(2):  # A refusal gives up the lock.
        with pytest.raises(error):
            rio.TFRecordWriter(path, append=True, **options)
    assert path.read_bytes() == content


def test_append_refuses_a_new_zlib_file_and_a_file_object(tmp_path):
    for target in (tmp_path / "data.zz", io.BytesIO()):
        with pytest.raises(ValueError, match="append"):
            rio.TFRecordWriter(target, append=True)
    assert not os.listdir(tmp_path)


def test_one_appender_at_a_time(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data", append=True), pytest.raises(BlockingIOError):
        rio.TFRecordWriter(tmp_path / "data", append=True)


def test_file_objects(tmp_path):
    class Sipping(io.RawIOBase):
        data = b""

        def writable(self):
            return True

        def write(self, data):
            self.data += data[:5]
            return len(data[:5])

    class Keeping(list):
        write = list.append

    records = [b"abc", bytes(40)]
    sipping, keeping, memory = Sipping(), Keeping(), io.BytesIO()
    for file in (sipping, keeping, memory):
        write(file, records, fsync=True)
    assert sipping.data == b"".join(keeping) == memory.getvalue() == framed(records)
    with gzip.open(tmp_path / "data.gz", "wb") as file:  # Its name must not compress it twice.
        write(file, records)
    assert read(tmp_path / "data.gz") == records
    with pytest.raises(TypeError, match="text mode"):
        rio.TFRecordWriter(io.StringIO())


def test_a_named_pipe(tmp_path):
    path, records = tmp_path / "pipe", [bytes(100_000)] * 5
    os.mkfifo(path)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(path.read_bytes)
        write(path, records, fsync=True)
    assert received.result() == framed(records)
    assert path.is_fifo()


def test_a_descriptors_path_writes_where_the_descriptor_stands(tmp_path):
    write(tmp_path / "data", [b"a"])
    with open(tmp_path / "data", "ab") as file:
        write(f"/dev/fd/{file.fileno()}", [b"b"])
    assert read(tmp_path / "data") == [b"a", b"b"]


def test_a_call_from_inside_a_write_is_refused():
    class Meddling(io.BytesIO):
        def write(self, data):
            for call in (lambda: writer.write(b"b"), writer.close):
                with pytest.raises(RuntimeError, match="inside one of its calls"):
                    call()
            return super().write(data)

    file = Meddling()
    with rio.TFRecordWriter(file) as writer:
        writer.write(b"a")
    assert unframed(file.getvalue()) == [b"a"]


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.threaded
def test_threads_share_a_writer(tmp_path, suffix):
    path, barrier = tmp_path / f"data{suffix}", threading.Barrier(4)

    def work(thread):
        barrier.wait()
        for start in range(0, 3000, 500):
            writer.write({"thread": thread, "n": start, "pad": bytes(BUFFER_SIZE + thread)})
            for n in range(start + 1, start + 100):
                writer.write({"n": np.array(n, object), "thread": thread})
            writer.write_batch({"thread": [thread] * 400, "n": range(start + 100, start + 500)})
            writer.flush()

    with rio.TFRecordWriter(path) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    spec = rio.FixedLenFeature([], "int64")
    found = rio.parse_example(read(path), {"thread": spec, "n": spec})
    for thread in range(4):
        assert found["n"][found["thread"] == thread].tolist() == list(range(3000))


def test_a_loaders_batches_can_be_written_back(tmp_path):
    schema = rio.Schema(
        {"id": rio.OptionalFeature([], "int32")},
        {"steps": rio.FixedLenSequenceFeature([2], "float32"), "words": rio.RaggedFeature(str)},
    )
    rows = [{"id": n or None, "steps": np.ones((n, 2)), "words": [["a"] * n]} for n in range(5)]
    write(tmp_path / "first", rows, features=schema)
    with rio.TFRecordWriter(tmp_path / "second", features=schema) as writer:
        writer.write_batch(rio.Parser(schema)(read(tmp_path / "first")))
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_a_row_of_a_structured_array_is_written_as_its_values(tmp_path):
    table = np.array([(1, "a"), (2, "b")], [("id", "i2"), ("name", "O")])
    write(tmp_path / "rows", table)
    with rio.TFRecordWriter(tmp_path / "batch") as writer:
        writer.write_batch(table)
    assert read(tmp_path / "rows") == read(tmp_path / "batch")
    assert read(tmp_path / "rows")[1] == rio.encode_example({"id": 2, "name": "b"})


@pytest.mark.parametrize(
    "record", [np.zeros(1, [("a", "O")]), np.array("text"), np.str_("a"), np.datetime64("2020")]
)
def test_addresses_text_and_dates_are_not_bytes(record):
    with rio.TFRecordWriter(io.BytesIO()) as writer, pytest.raises(TypeError, match="is bytes"):
        writer.write(record)
    with pytest.raises(TypeError, match="record 0: expected bytes"):
        rio.parse_example([record], {"x": rio.RaggedFeature("int64")})


def test_a_scalar_array_is_the_record_that_it_holds(tmp_path):
    record = rio.encode_example({"x": 0})
    scalar = np.array(record, object)
    write(tmp_path / "data", [scalar])
    assert read(tmp_path / "data") == [record]
    assert rio.decode_example(scalar)["x"].tolist() == [0]
    assert rio.parse_example([scalar], {"x": rio.RaggedFeature("int64")})["x"].to_list() == [[0]]
