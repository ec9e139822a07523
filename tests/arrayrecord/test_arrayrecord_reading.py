import hashlib
import json
import os
import pickle
import shutil
import sys
import threading

import numpy as np
import pytest

import recordio as rio
from fuzz._inputs import Trickle
from recordio.arrayrecord import _codecs, _fetching, _libraries, _shelf, _stream
from recordio.arrayrecord._codecs import hash_of
from recordio.integrations import tfds
from recordio.sources._files import open_files
from recordio.sources._shares import plan_shares
from tests.support.chunks import SAMPLES, by_number, file_of, in_order, simple, write_records
from tests.support.command import run
from tests.support.resources import run_script

CASES = sorted(path.name for path in SAMPLES.iterdir())
RECORDS = [b"%06d" % number * (number % 9) for number in range(6000)]


def expected_of(case):
    expected = json.loads((SAMPLES / case / "expected.json").read_text())
    return [SAMPLES / case / file["name"] for file in expected["files"]], expected


def digests(records):
    return [hashlib.sha256(record).hexdigest() for record in records]


@pytest.mark.parametrize("case", CASES)
def test_the_real_packages_files_read_right(case):
    paths, expected = expected_of(case)
    pipes = [Trickle(path.read_bytes(), 1) for path in paths]
    for records in (in_order(paths), in_order(pipes), by_number(paths)):
        assert digests(records) == expected["sha256"]
    assert run("count", *paths).out == f"{expected['count']}\n"
    assert run("verify", "--frames-only", *paths).status == 0


def test_both_hashes_give_the_known_values(tmp_path):
    known = {0: 0x72C3B1E9C0139FE1, 3: 0x3BBB8DA470C80319, 31: 0x4D262A709C34AE7D}
    assert {size: hash_of(bytes(range(size))) for size in known} == known
    code = """
        from recordio.arrayrecord._codecs import hash_of
        print([hash_of(bytes(range(size))) for size in range(200)])
    """
    portable = run_script(tmp_path, code, env={"RECORDIO_PORTABLE": "1"})
    assert json.loads(portable) == [hash_of(bytes(range(size))) for size in range(200)]


def test_a_tfds_folder_loads_and_is_held_to_its_catalogue(tmp_path):
    rows = expected_of("tfds")[1]["tfds"]["train"]
    assert [int(row["label"]) for row in tfds.load(SAMPLES / "tfds", "train")] == [
        row["label"]["values"][0] for row in rows
    ]
    folder = shutil.copytree(SAMPLES / "tfds", tmp_path / "pets")
    shard = folder / "pets-train.array_record-00001-of-00002"
    write_records(shard, in_order(shard)[:-1])
    for read in (in_order, by_number):
        with pytest.raises(rio.TruncatedFileError, match="dataset_info"):
            read(str(folder / "pets-train*"))


@pytest.mark.parametrize("compression", ["zstd", "brotli"])
def test_codecs_that_export_no_functions_are_called_through_python(
    tmp_path, monkeypatch, compression
):
    linked = write_records(tmp_path / "a", RECORDS[:99], compression=compression, group_size=9)
    assert _libraries.functions(_libraries.KINDS[compression])
    monkeypatch.setattr(_libraries, "functions", lambda kind: ())
    monkeypatch.setattr(_codecs, "_kept", threading.local())
    plain = write_records(tmp_path / "b", RECORDS[:99], compression=compression, group_size=9)
    assert in_order([linked, plain]) == RECORDS[:99] * 2


def test_only_compressed_files_need_the_extra(tmp_path, monkeypatch):
    for name in ("backports.zstd", "compression.zstd", "cramjam"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(_libraries, "functions", _libraries.functions.__wrapped__)
    monkeypatch.setattr(_codecs, "_kept", threading.local())
    assert in_order(write_records(tmp_path / "a", [b"a"], compression=None)) == [b"a"]
    for case in ("default_options", "brotli_groups", "snappy_padded"):
        with pytest.raises(ModuleNotFoundError, match=r"\[arrayrecord\]"):
            in_order(expected_of(case)[0], on_corrupt="skip")
    with pytest.raises(ModuleNotFoundError, match=r"\[arrayrecord\]"):
        rio.arrayrecord.Writer(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_counting_reads_only_the_footer(tmp_path, monkeypatch):
    (padded := tmp_path / "padded").write_bytes(file_of([simple([b"a"])], short_of=0))
    path = write_records(tmp_path / "data", RECORDS)
    monkeypatch.setattr(_stream, "Walker", None)
    assert run("count", path).out == "6000\n"
    assert by_number(padded) == [b"a"]
    assert sorted(in_order(path, shuffle=True)) == sorted(RECORDS)


@pytest.mark.parametrize("size", [1000, 70_000])
def test_shares_of_a_file_have_each_record_once(tmp_path, size):
    whole = write_records(tmp_path / "data", RECORDS, group_size=7, compression=None)
    (joined := tmp_path / "joined").write_bytes(whole.read_bytes() * 2)
    shares = plan_shares(open_files([whole, joined], "auto", False), False, size)
    blocks = [block for share in shares for block in share.scan(None, False)]
    assert len(shares) > 4 and [record for block in blocks for record in block] == RECORDS * 3


@pytest.fixture
def inflated(monkeypatch):
    """The offset of each group that is inflated for reading by number."""
    offsets, decode = [], _fetching.decode

    def counting(raw, table, most):
        offsets.extend(table[:, 2].tolist())
        return decode(raw, table, most)

    monkeypatch.setattr(_fetching, "decode", counting)
    return offsets


@pytest.fixture
def groups(tmp_path):
    """Twelve of 16 kB."""
    return write_records(tmp_path / "data", RECORDS, group_size=500)


@pytest.mark.parametrize("threads", [0, 3])
@pytest.mark.parametrize(("memory", "most"), [(1 << 28, 12), (40_000, 36)])
def test_a_shuffle_inflates_each_group_a_few_times(
    groups, inflated, monkeypatch, threads, memory, most
):
    monkeypatch.setattr(_shelf, "MEMORY_BYTES", memory)
    monkeypatch.setattr("recordio.loading.order._planning.task_bytes", lambda threads: 4000)
    with rio.Loader(groups, bytes, 20, shuffle=True, threads=threads) as loader:
        for _ in range(2):
            for batch in loader:
                assert batch["record"].tolist() == [RECORDS[row] for row in batch.index]
    assert 12 <= len(inflated) <= most


@pytest.mark.parametrize("options", [{"processes": 2}, {"shuffle_buffer": 900}, {"world_size": 2}])
def test_a_shuffle_of_large_groups_resumes(groups, options):
    first, second = (rio.Loader(groups, bytes, 500, shuffle=True, **options) for _ in range(2))
    with first, second:
        batches = iter(first)
        next(batches)
        second.load_state_dict(first.state_dict())
        for batch, again in zip(batches, second, strict=True):
            expected = [RECORDS[row] for row in again.index]
            assert batch["record"].tolist() == again["record"].tolist() == expected


def test_reading_in_order_by_number_writes_nothing(groups, inflated, monkeypatch):
    monkeypatch.setattr(_shelf, "MEMORY_BYTES", 40_000)
    monkeypatch.setattr(_shelf.Shelf, "_write", None)
    with rio.Dataset(groups, bytes) as dataset:
        for start in [*range(0, 6000, 50)] * 2:
            assert dataset[start : start + 50]["record"].tolist() == RECORDS[start : start + 50]
        assert pickle.loads(pickle.dumps(dataset))[5999]["record"] == RECORDS[-1]
    assert len(inflated) == 25


def test_without_a_disk_there_is_one_warning_and_no_wrong_record(groups, tmp_path, monkeypatch):
    monkeypatch.setattr(_shelf, "MEMORY_BYTES", 40_000)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=0))
    dataset, rows = rio.Dataset(groups, bytes), np.random.default_rng(0).permutation(6000)[:60]
    with pytest.warns(UserWarning, match="shuffle_buffer") as caught:
        assert [dataset[row]["record"] for row in rows] == [RECORDS[row] for row in rows]
    assert len(caught) == 1


def test_the_temporary_file_leaves_half_of_the_free_disk(groups, tmp_path, monkeypatch):
    monkeypatch.setattr(_shelf, "MEMORY_BYTES", 40_000)
    monkeypatch.setattr(_shelf, "LEAST_FREE_BYTES", 0)
    usage, written, pwrite = shutil.disk_usage(tmp_path), [], os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *given: written.append(pwrite(*given)) or written[-1])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=120_000 - sum(written)))
    dataset, rows = rio.Dataset(groups, bytes), np.random.default_rng(0).permutation(6000)[:60]
    with pytest.warns(UserWarning, match="too little of its disk"):
        assert [dataset[row]["record"] for row in rows] == [RECORDS[row] for row in rows]
    assert 40_000 < sum(written) <= 60_000


@pytest.mark.threaded
def test_threads_that_decode_ahead_keep_the_order(tmp_path):
    records = [b"%d" % number * 3000 for number in range(900)]
    path = write_records(tmp_path / "data", records, group_size=70)
    assert in_order(path, threads=3) == records
