import gzip
import io
import itertools
import os
import pickle
import random
import tarfile
import threading
import zipfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from tests.support.digests import assert_files_read_as_recorded
from tests.support.framing import frame, framed, header
from tests.support.resources import open_files, run_script

COMPRESSIONS = [None, "gzip", "zlib"]
RECORDS = [b"", b"a", b"\0" * 20, b"record" * 100]


def read(data, **options):
    return list(rio.TFRecordReader(io.BytesIO(data), **options))


def test_tensorflows_files_read_with_their_recorded_digests():
    assert_files_read_as_recorded(Path(__file__).parents[1] / "data" / "tf" / "files")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_records_of_every_size_around_the_read_size(tmp_path, compression):
    rng = random.Random(0)
    sizes = [
        2**19 - 16 - 5,
        0,
        600_000,
        9,
        2**19 - 16,
        2**19,
        3,
        40_000,
        40_000,
        7,
        17_000_000,
        40_000,
        40_000,
    ]
    records = [rng.randbytes(size % 1000) + bytes(size - size % 1000) for size in sizes]
    (path := tmp_path / "data").write_bytes(framed(records, compression))
    assert list(rio.tf_record_iterator(path)) == records
    for size in (1, 3, 100):
        assert [
            each for batch in rio.Loader(path, bytes, size) for each in batch["record"]
        ] == records


class Dribble(io.RawIOBase):
    """A stream that cannot seek, and gives a few bytes at a time."""

    def __init__(self, data, steps):
        self.rest, self.steps = data, iter(steps * (len(data) + 1))

    def read(self, size):
        size = min(size, next(self.steps))
        part, self.rest = self.rest[:size], self.rest[size:]
        return part


@given(
    st.lists(st.binary(max_size=40), max_size=8),
    st.sampled_from(COMPRESSIONS),
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
)
def test_a_stream_may_arrive_in_any_pieces(records, compression, steps):
    assert list(rio.TFRecordReader(Dribble(framed(records, compression), steps))) == records


def test_a_first_length_that_spells_a_compression_header_stays_plain():
    zlib_headers = [
        n for n in range(2**16) if n & 0x8F == 8 and ((n & 255) * 256 + (n >> 8)) % 31 == 0
    ]
    for size in [35_615, 0x088B1F, *zlib_headers]:
        assert read(frame(bytes(size))) == [bytes(size)]
        damaged = bytearray(framed([bytes(size), b"next"]))
        damaged[9] ^= 1
        if size != 0x088B1F:
            with pytest.warns(rio.SkippedDataWarning):
                assert read(damaged, on_corrupt="skip") == [b"next"]


def test_gzip_members_may_be_empty_or_split_a_record():
    data = framed(RECORDS)
    members = [b"", data[:21], b"", b"", data[21:], b""]
    assert read(b"".join(map(gzip.compress, members))) == RECORDS


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@pytest.mark.parametrize("tail", [b"\0", b"\0" * 600, b"junk", zlib.compress(frame(b"more"))])
def test_anything_after_a_compressed_stream_is_an_error(compression, tail):
    reader = rio.TFRecordReader(io.BytesIO(framed(RECORDS, compression) + tail))
    assert [next(reader) for _ in RECORDS] == RECORDS
    with pytest.raises(rio.CorruptRecordError, match="other data follows"):
        next(reader)


@pytest.mark.parametrize("actual", COMPRESSIONS)
@pytest.mark.parametrize("claimed", [None, "", "GZIP", "Zlib"])
def test_a_compression_that_is_given_must_be_the_files(actual, claimed):
    assert read(b"", compression=claimed) == []
    if (claimed or "").lower() == (actual or ""):
        assert read(framed(RECORDS, actual), compression=claimed) == RECORDS
    else:
        with pytest.raises(rio.CorruptRecordError, match="compression='auto' detects it"):
            read(framed(RECORDS, actual), compression=claimed, on_corrupt="skip")


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd"},
        {"on_corrupt": "ignore"},
        {"max_record_size": -1},
        {"max_record_size": None},
        {"max_record_size": 0.5},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(b"", **options)


def zipped():
    with zipfile.ZipFile(memory := io.BytesIO(), "w") as archive:
        archive.writestr("train.tfrecord", framed(RECORDS))
    return memory.getvalue()


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS.*git lfs pull"),
        (b"\n<!DOCTYPE html><html><body>404", "HTML"),
        (b"<html>", "HTML"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied', "XML"),
        (b"PAR1\x15\x04" + bytes(30), "Parquet"),
        (zipped(), "ZIP"),
        (b"\x28\xb5\x2f\xfd\x04\x58" + bytes(30), "zstd"),
        (b"name,label\ncat,1\n", "text"),
        (gzip.compress(b"name,label\ncat,1\n"), "text file inside gzip"),
        (gzip.compress(framed(RECORDS, "gzip")), "gzip file inside gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_files_of_other_kinds_are_named(tmp_path, data, name, on_corrupt):
    (path := tmp_path / "train.tfrecord").write_bytes(data)
    for opened in (rio.TFRecordReader, lambda *a, **k: rio.Loader(*a, bytes, **k)):
        with pytest.raises(rio.CorruptRecordError, match=name) as caught:
            list(iter(opened(path, on_corrupt=on_corrupt)))
        assert (caught.value.path, caught.value.record, caught.value.offset) == (str(path), 0, 0)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("length", [2**31, 2**31 + 1, 2**40, 2**63, 2**64 - 16, 2**64 - 1])
def test_a_huge_length_is_refused(tmp_path, compression, length):
    data = frame(b"first") + header(length) + bytes(100)
    compress = {None: bytes, "gzip": gzip.compress, "zlib": zlib.compress}[compression]
    (path := tmp_path / "data").write_bytes(compress(data))
    for limit in (2**31, 2**70):
        with pytest.raises(rio.CorruptRecordError) as caught:
            list(rio.TFRecordReader(path, max_record_size=limit))
        assert (caught.value.record, caught.value.offset) == (1, 21)
        if length <= min(limit, 2**48):
            assert type(caught.value) is rio.TruncatedFileError
        else:
            assert "max_record_size" in str(caught.value)


def test_max_record_size_is_inclusive_and_skipping_passes_a_longer_record_whole():
    records = [b"12345", framed([b"x"]), b"last"]
    for limit in (17, 17.0, 1e30):
        assert read(framed(records), max_record_size=limit) == records
    with pytest.warns(rio.SkippedDataWarning, match="skipped 33 bytes.*max_record_size"):
        assert read(framed(records), max_record_size=16, on_corrupt="skip") == [b"12345", b"last"]


def test_an_error_says_where_and_survives_pickling(tmp_path):
    data = bytearray(framed([b"one", b"two"]))
    data[19 + 13] ^= 4
    (path := tmp_path / "data").write_bytes(data)
    with pytest.raises(rio.CorruptRecordError) as caught:
        list(rio.TFRecordReader(path))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.path, error.record, error.offset) == (str(path), 1, 19)
        assert str(error) == f"{path}, record 1 at byte 19: the payload's checksum does not match"


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("size", [1008, 100_000])
@pytest.mark.parametrize("use", ["reader", "object", "loader"])
def test_a_file_that_shrinks_raises_even_when_cut_between_records(tmp_path, compression, size, use):
    count = 20_000_000 // size
    record = random.Random(0).randbytes(size)
    member = frame(record) if compression is None else framed([record], "gzip")
    (path := tmp_path / "data").write_bytes(member * count)
    with open(path, "rb") as file:
        records = iter(
            rio.Loader(path, bytes, 1, threads=0)
            if use == "loader"
            else rio.TFRecordReader(file if use == "object" else path)
        )
        next(records)
        os.truncate(path, len(member) * (count * 3 // 4))
        with pytest.raises(rio.TruncatedFileError, match="shrank"):
            list(records)


def test_a_file_that_grows_is_read_to_where_it_ended_when_opened(tmp_path):
    (path := tmp_path / "data").write_bytes(frame(bytes(1000)) * 2000)
    with open(path, "ab", buffering=0) as file:
        assert sum(1 for record in rio.TFRecordReader(path) if file.write(frame(record))) == 2000


def test_loops_start_again_and_next_steps():
    reader = rio.TFRecordReader(io.BytesIO(framed(RECORDS)))
    assert list(reader) == list(reader) == RECORDS
    stepped = rio.TFRecordReader(io.BytesIO(framed(RECORDS)))
    assert [next(stepped), *itertools.islice(stepped, 1), next(stepped), *stepped] == RECORDS
    assert next(stepped, None) is None
    assert [(record, next(reader)) for record in reader] == [tuple(RECORDS[:2]), tuple(RECORDS[2:])]


def test_other_libraries_file_objects():
    data = framed(RECORDS * 500)
    with tarfile.open(fileobj=(memory := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("train")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    with tarfile.open(fileobj=io.BytesIO(memory.getvalue()), mode="r|") as archive:
        assert list(rio.TFRecordReader(archive.extractfile(archive.next()))) == RECORDS * 500
    with gzip.open(io.BytesIO(gzip.compress(data)[:-4])) as cut:
        reader = rio.TFRecordReader(cut)
        assert list(itertools.islice(reader, 2000)) == RECORDS * 500
        with pytest.raises(rio.TruncatedFileError):
            next(reader)


def test_losses_in_nameless_objects_are_told_apart():
    reader = rio.TFRecordReader([io.BytesIO(frame(b"x")[:-1]) for _ in "ab"], on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning):
        assert list(reader) == []
    assert [loss.path for loss in reader.skipped] == ["<BytesIO 0>", "<BytesIO 1>"]


def test_a_signal_interrupts_a_search_through_damage(tmp_path):
    with open(path := tmp_path / "preallocated", "wb") as file:
        file.truncate(2**40)
    code = """
        import signal, sys, threading, recordio as rio
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        reader = rio.TFRecordReader(sys.argv[1], on_corrupt="skip")
        for work in (reader.__next__, rio.Dataset(sys.argv[1], bytes).__len__):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            try:
                work()
            except KeyboardInterrupt:
                for thread in set(threading.enumerate()) - {threading.main_thread()}:
                    thread.join()
                print("stopped")
    """
    assert run_script(tmp_path, code, path) == "stopped\nstopped\n"
    path.unlink()


def test_a_file_object_is_read_from_its_position_and_left_open(tmp_path):
    (path := tmp_path / "data").write_bytes(b"skip" + framed(RECORDS, "gzip"))
    with open(path, "rb") as file:
        file.read(4)
        with rio.TFRecordReader(file) as reader:
            assert list(reader) == RECORDS
        assert not file.closed
    with gzip.open(io.BytesIO(framed(RECORDS, "gzip"))) as inflating:
        assert list(rio.TFRecordReader(inflating)) == RECORDS
    with open(path) as text, pytest.raises(TypeError, match="'rb'"):
        rio.TFRecordReader(text)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_named_pipe_is_opened_on_first_use_and_read_once(tmp_path, compression):
    os.mkfifo(path := tmp_path / "pipe")
    reader = rio.TFRecordReader(path)
    records = RECORDS * 500
    feeder = threading.Thread(target=path.write_bytes, args=[framed(records, compression)])
    feeder.start()
    assert list(reader) == records
    feeder.join()
    with pytest.raises(OSError, match="only once"):
        list(reader)


def test_records_from_a_live_pipe_are_delivered_as_they_arrive():
    readable, writable = os.pipe()
    with open(readable, "rb") as source, open(writable, "wb", buffering=0) as sink:
        reader = rio.TFRecordReader(source)
        for record in RECORDS:
            sink.write(frame(record))
            assert next(reader) == record


def test_closing_lets_go_of_the_file_and_a_cut_pass_does_not_look_complete(tmp_path):
    (path := tmp_path / "data").write_bytes(frame(bytes(1000)) * 2000)
    before = open_files()
    with rio.TFRecordReader(path) as reader:
        records = iter(reader)
        next(records)
        assert open_files() == before + 1
    assert open_files() == before
    with pytest.raises(ValueError, match="closed"):
        list(records)


def test_the_reader_names_an_arrayrecord_file(tmp_path):
    rio.arrayrecord.Writer(tmp_path / "data", compression=None).close()
    with pytest.raises(rio.CorruptRecordError, match="found an ArrayRecord"):
        list(rio.TFRecordReader(tmp_path / "data"))
