"""MXRecordIO and MXIndexedRecordIO, and the writers for whole columns and indexes."""

import concurrent.futures
import gzip
import io
import mmap
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from recordio import (
    CorruptRecordError,
    Dataset,
    Loader,
    RaggedArray,
    SchemaError,
    TruncatedFileError,
)
from recordio.mxnet import MXIndexedRecordIO, MXRecordIO
from recordio.mxnet._batch_writer import packed_batch
from tests.support.command import run
from tests.support.rec_files import MAGIC, expected, packed, piped, rec_bytes

RECORDS = [b"%d" % number * (number % 50) for number in range(2000)]


@pytest.fixture
def rec(tmp_path):
    return tmp_path / "data.rec"


@pytest.fixture
def idx(tmp_path):
    return tmp_path / "data.idx"


@pytest.fixture
def reader(rec, idx):
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        for key, record in enumerate(RECORDS):
            writer.write_idx(np.int64(key), record)
    return MXIndexedRecordIO(idx, rec, "r")


def test_reading_goes_on_after_a_key_and_starts_again_at_reset(reader):
    assert [reader.read_idx(7), reader.read()] == RECORDS[7:9]
    reader.seek(1998)
    assert list(reader) == RECORDS[1998:]
    assert reader.read() is None
    reader.reset()
    assert reader.read() == RECORDS[0]
    with pytest.raises(KeyError):
        reader.read_idx("0")


def test_a_pickled_reader_keeps_its_place_and_its_file(reader, rec, monkeypatch):
    monkeypatch.chdir(rec.parent)
    relative = MXIndexedRecordIO("data.idx", "data.rec", "r")
    relative.read_idx(3)
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(relative))
    assert copy.read() == relative.read() == RECORDS[4]
    assert copy.read_idx(49) == RECORDS[49]


def test_a_forked_child_reads_without_moving_its_parent(reader):
    reader.read()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(list(reader) != RECORDS[1:]))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert list(reader) == RECORDS[1:]


@pytest.mark.threaded
def test_threads_share_a_reader(reader):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(list, [reader] * 4))
        assert sorted(record for share in shares for record in share) == sorted(RECORDS)
        assert list(pool.map(reader.read_idx, range(2000))) == RECORDS


def test_a_url():
    with MXRecordIO("memory://rec-classes/a.rec", "w") as writer:
        for record in RECORDS:
            writer.write(record)
    assert list(MXRecordIO("memory://rec-classes/a.rec", "r")) == RECORDS
    assert Dataset("memory://rec-classes/a.rec", bytes).record(7) == RECORDS[7]


def test_a_compressed_file_through_gzip_open(rec):
    rec.write_bytes(gzip.compress(rec_bytes(RECORDS)))
    with gzip.open(rec) as file:
        assert list(MXRecordIO(file, "r")) == RECORDS
    with gzip.open(rec) as file:
        assert [record for batch in Loader(file, bytes) for record in batch["record"]] == RECORDS


def test_misuse_is_refused(reader, rec):
    with pytest.raises(ValueError, match="flag"):
        MXRecordIO(rec, "a")
    with pytest.raises(FileNotFoundError):
        MXRecordIO(rec.with_name("absent"), "r")
    with pytest.raises(ValueError, match="two files"):
        MXIndexedRecordIO(rec, rec, "w")
    with pytest.raises(io.UnsupportedOperation):
        reader.write(b"")
    reader.close()
    with pytest.raises(ValueError, match="closed"):
        reader.read()
    assert sorted(path.name for path in rec.parent.iterdir()) == ["data.idx", "data.rec"]


def test_a_refused_record_or_key_leaves_the_writer_usable(rec, idx):
    with MXIndexedRecordIO(idx, rec, "w", str) as writer:
        for key in ("", " a", "a\tb", "a\n", "a\r", "a" * 70_000):
            with pytest.raises(SchemaError):
                writer.write_idx(key, b"x")
        for value in ("text", 3, None, np.float32(1), np.array([b"x"], object)):
            with pytest.raises(TypeError):
                writer.write_idx("a", value)
        with mmap.mmap(-1, 2**29) as huge, pytest.raises(SchemaError, match="at most"):
            writer.write(huge)
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(writer)
        writer.write_idx("é b", bytearray(b"kept"))
    assert (rec.read_bytes(), idx.read_bytes()) == (rec_bytes([b"kept"]), "é b\t0\n".encode())


def test_a_failed_block_leaves_the_older_files(reader, rec, idx):
    before = rec.read_bytes(), idx.read_bytes()
    with pytest.raises(KeyboardInterrupt), MXIndexedRecordIO(idx, rec, "w") as writer:
        writer.write_idx(0, bytes(1 << 20))
        raise KeyboardInterrupt
    assert (rec.read_bytes(), idx.read_bytes()) == before


@pytest.mark.parametrize("ending", ["del w", "", "1 / 0"])
def test_a_writer_that_is_never_closed_publishes_nothing(rec, ending):
    code = "import sys, recordio.mxnet as mx; w = mx.MXRecordIO(sys.argv[1], 'w'); w.write(b'new')"
    result = subprocess.run([sys.executable, "-c", f"{code}\n{ending}", rec], capture_output=True)
    assert not rec.exists() and b"never closed" in result.stderr


def test_a_reader_sees_what_this_process_has_flushed(reader, rec, idx):
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        writer.write_idx(5, b"new")
        with pytest.raises(ValueError, match=r"still being written.*flush"):
            MXRecordIO(rec, "r")
        writer.flush()
        early = MXIndexedRecordIO(idx, rec, "r")
        assert (early.keys, list(early)) == ([5], [b"new"])
        writer.write(b"more")
        writer.flush()
        assert early.read() == b"more"
        writer.reset()
        writer.write_idx(6, b"anew")
    assert (rec.read_bytes(), idx.read_text()) == (rec_bytes([b"anew"]), "6\t0\n")


def test_a_reader_misses_nothing_that_was_written_after_a_flush(rec, idx):
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        writer.write_idx(0, b"a")
        writer.flush()
        writer.write_idx(1, b"b")
        assert list(MXRecordIO(rec, "r")) == [b"a", b"b"]
        writer.write_idx(2, b"c")
        assert MXIndexedRecordIO(idx, rec, "r").keys == [0, 1, 2]


def test_a_forked_reader_leaves_the_records_of_its_parents_writer_alone(rec):
    with MXRecordIO(rec, "w") as writer:
        writer.write(b"a")
        writer.flush()
        writer.write(b"b")
        if not (child := os.fork()):
            try:
                os._exit(list(MXRecordIO(rec, "r")) != [b"a"])
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    assert list(MXRecordIO(rec, "r")) == [b"a", b"b"]


def test_damage_never_turns_into_the_end_of_the_file():
    data = rec_bytes([b"abcd"])[:-1]
    with piped(data) as pipe:
        for reader in (MXRecordIO(io.BytesIO(data), "r"), MXRecordIO(pipe, "r")):
            for _ in range(2):
                with pytest.raises(TruncatedFileError):
                    reader.read()


@pytest.mark.parametrize("text", ["1\t0\r-2\t12", " 01 \t 0\textra\r\n-2\t012\n"])
def test_the_variants_of_an_index_that_mxnet_reads(rec, idx, text):
    rec.write_bytes(rec_bytes([b"a", b"b"]))
    idx.write_bytes(text.encode())
    assert MXIndexedRecordIO(idx, rec, "r").idx == {1: 0, -2: 12}


@pytest.mark.parametrize(
    "line",
    [b"1 0", b"1", b"1.0\t0", b"1\t-4", b"1\t" + b"9" * 30, b"\xff\t0", bytes(10**6)],
    ids=lambda line: repr(line[:8]),
)
def test_a_bad_line_of_an_index_is_named(rec, idx, line):
    rec.write_bytes(b"")
    idx.write_bytes(b"0\t0\n" + line)
    with pytest.raises(CorruptRecordError, match=r"data\.idx: line 2") as caught:
        MXIndexedRecordIO(idx, rec, "r")
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)


@pytest.mark.parametrize("offset", [4, 9, 32, 40, 2**61])
def test_a_position_where_no_record_starts_is_an_error(rec, idx, offset):
    rec.write_bytes(rec_bytes([b"a" + MAGIC + bytes(11), MAGIC]))
    idx.write_text(f"0\t{offset}\n")
    reader = MXIndexedRecordIO(idx, rec, "r")
    for use in (reader.read_idx, reader.seek):
        with pytest.raises(CorruptRecordError, match=r"data\.rec"):
            use(0)


@pytest.mark.parametrize("case", ["insightface", "im2rec_lst", "images_png", "magic_aligned"])
def test_a_rebuilt_index_is_the_one_that_mxnet_wrote(case, rec, idx):
    sample = expected(case)
    rec.write_bytes(sample["rec"].read_bytes())
    assert run("index", rec).status == 0
    assert idx.read_bytes() == sample["idx"].read_bytes()


def test_rebuilding_counts_where_ids_repeat_and_refuses_damage(rec, idx):
    rec.write_bytes(rec_bytes([packed(0, 7)] * 2))
    assert run("index", rec).status == 0
    rec.write_bytes(rec.read_bytes()[:-1])
    status, out, _ = run("index", rec, "--force")
    assert status == 1 and "needs repair" in out
    assert idx.read_text() == "0\t0\n1\t32\n"


def test_batches_of_columns():
    columns = {"data": [b"a", MAGIC], "label": np.float32([1, 2.5])}
    columns["id"] = np.array([2**64 - 1, 3], np.uint64)
    assert list(packed_batch(columns, 0)) == [packed(1, 2**64 - 1, b"a"), packed(2.5, 3, MAGIC)]
    columns = {"data": ["é"], "label": np.ones((1, 2), np.float32), "id2": np.uint64([9])}
    assert list(packed_batch(columns, 2)) == [packed([1, 1], 2, "é".encode(), 9)]
    columns = {"data": [b"", b""], "label": RaggedArray([1, 2, 3], [0, 1, 3])}
    assert list(packed_batch(columns, 3)) == [packed([1], 3), packed([2, 3], 4)]
    for bad in (
        {"data": [1]},
        {"data": [b""], "label": np.float32([1, 2])},
        {"data": [b"", b""], "label": RaggedArray([1], [0, 1, 1])},
        {"data": [b""], "id": np.uint64([1, 2])},
    ):
        with pytest.raises(SchemaError):
            packed_batch(bad, 0)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ('"label": 1', "needs a column 'data'"),
        ('"data": 1', "one bytes or text value"),
        ('"data": "x", "other": 1', "only 'data', 'label'"),
        ('"data": "x", "label": "a"', "a number or a list of numbers"),
        ('"data": "x", "label": 16777217', "would round"),
        ('"data": "x", "label": 1e39', "does not fit float32"),
        ('"data": "x", "label": 1}\n{"data": "y"', "some records lack it"),
        ('"data": "x", "id": -1', "does not fit uint64"),
        ('"data": "x", "id": 0.5', "one integer"),
    ],
)
def test_columns_that_a_rec_cannot_hold_are_refused(tmp_path, row, reason):
    (source := tmp_path / "rows.jsonl").write_text(f"{{{row}}}\n")
    status, _, errors = run("convert", source, tmp_path / "rows.rec")
    assert status == 1 and reason in " ".join(errors.split())
    assert not (tmp_path / "rows.rec").exists()


def test_an_index_is_read_from_the_url_that_it_was_written_to(tmp_path):
    pytest.importorskip("fsspec")
    idx, rec = (f"memory://{tmp_path.name}/data.{suffix}" for suffix in ("idx", "rec"))
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        writer.write_idx(7, b"seven")
    assert MXIndexedRecordIO(idx, rec, "r").read_idx(7) == b"seven"
    with pytest.raises(FileNotFoundError) as caught:
        MXIndexedRecordIO("memory://user:secret@folder/data.idx?signature=secret", rec, "r")
    assert "secret" not in str(caught.value)


def test_no_cut_of_an_index_leads_to_another_record(rec, idx):
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        for key in range(12):
            writer.write_idx(key, b"%04d" % key)
    text, refused = idx.read_bytes(), []
    for size in range(len(text)):
        idx.write_bytes(text[:size])
        try:
            with MXIndexedRecordIO(idx, rec, "r") as reader:
                assert all(reader.read_idx(key) == b"%04d" % key for key in reader.keys)
        except CorruptRecordError:
            refused.append(text[:size].rpartition(b"\n")[2])
    assert b"10\t12" in refused and b"10\t120" not in refused


def test_a_folder_is_refused_when_it_is_opened(tmp_path):
    with pytest.raises(IsADirectoryError):
        MXRecordIO(tmp_path, "r")


def test_mxnet_s_dotted_spellings_need_only_another_import():
    import recordio.mxnet as mx

    assert mx.recordio.MXRecordIO is MXRecordIO
    assert mx.io.NDArrayIter is mx.NDArrayIter


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a folder under /dev")
def test_a_copy_in_a_folder_under_dev_keeps_its_keys(reader, rec):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert run("repair", rec, f"{folder}/copy.rec").status == 0
        assert MXIndexedRecordIO(f"{folder}/copy.idx", f"{folder}/copy.rec", "r").idx == reader.idx


def test_the_index_lists_every_record_across_the_writers_buffers(rec, idx):
    payloads = [b""] * 9000 + [bytes(300_000), b"x"] + [bytes(70)] * 5000
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        for key, payload in enumerate(payloads):
            writer.write_idx(key, payload)
    reader = MXIndexedRecordIO(idx, rec, "r")
    assert (reader.keys, reader.idx) == (writer.keys, writer.idx)
    assert list(map(reader.read_idx, range(len(payloads)))) == payloads
