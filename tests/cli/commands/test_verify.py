import contextlib
import os
import random
import sqlite3
from pathlib import Path

import pytest

import recordio
from recordio import mxnet
from recordio.cli import _reading
from tests.support.command import FORMATS, break_record, overwrite, run, snapshot, write_rows
from tests.support.framing import frame, framed
from tests.support.mindrecord import CASES, unpack_case

PLAIN_CASES = sorted({path.name.split(".")[0] for path in CASES.glob("*.tar.xz")} - {"encrypted"})


def faults_of(*arguments):
    outcome = run("verify", *arguments, "--json")
    faults = outcome.json()["faults"]
    assert outcome.status == bool(faults)
    return faults


@pytest.mark.parametrize("format", FORMATS)
def test_a_sound_file(tmp_path, format):
    status, out, err = run("verify", write_rows(tmp_path, format))
    assert (status, out.startswith("OK: 20 records in 1 ")) == (0, True)
    assert ("no checksums" in err) == (format in ("mindrecord", "rec"))


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize(("count", "size"), [(3000, 1000), (150, 40_000)])
def test_it_lists_what_a_loader_skips(tmp_path, monkeypatch, format, cores, count, size):
    monkeypatch.setattr(_reading, "usable_cores", lambda: cores)
    path = write_rows(tmp_path, format, count, size)
    for record in (count // 2, count * 3 // 4):
        break_record(path, record)
    os.truncate(path, path.read_bytes().index(b"row %05d" % (count - 1)))
    with recordio.Loader(path, on_corrupt="skip") as loader:
        intact = sum(len(batch["label"]) for batch in loader)
    report = run("verify", path, "--json").json()
    assert report["records"] == intact
    found = [(fault["offset"], fault["size"]) for fault in report["faults"]]
    assert found == [(loss.offset, loss.size) for loss in loader.skipped]
    status, out, _ = run("verify", path)
    assert (status, len(out.splitlines())) == (1, len(found) + 1)
    assert len(found) >= 2


def test_every_file_is_checked_whatever_the_others_are(tmp_path):
    sound = framed([b"abc"] * 3)
    files = [b"PK\x03\x04 an archive", sound, framed([b"abc"], "gzip")[:-3], sound[:-1]]
    for name, data in enumerate(files):
        (tmp_path / str(name)).write_bytes(data)
    assert [Path(fault["path"]).name for fault in faults_of(tmp_path)] == ["0", "2", "3"]


def test_a_malformed_example_is_a_fault_only_among_examples(tmp_path):
    example = recordio.encode_example({"a": [1, 2]})
    (path := tmp_path / "data").write_bytes(framed([example] * 400 + [example[:-1], example] * 2))
    faults = faults_of(path)
    assert [fault["record"] for fault in faults] == [400, 402]
    assert (faults[0]["offset"], faults[0]["size"]) == (
        400 * len(frame(example)),
        len(example) + 15,
    )
    assert not faults_of(path, "--frames-only")
    path.write_bytes(framed([b"", b"text", example, b"\xff"]))
    assert not faults_of(path)


def test_a_malformed_header_is_a_fault_only_among_headers(tmp_path):
    path = write_rows(tmp_path, "rec")
    overwrite(path, path.read_bytes().index(b"row 00007") - 24, b"\xff\xff")
    assert [fault["record"] for fault in faults_of(path)] == [7]
    writer = mxnet.MXRecordIO(str(path := tmp_path / "zeros.rec"), "w")
    for size in range(100):
        writer.write(bytes(size))
    writer.close()
    assert not faults_of(path)


def test_a_malformed_mindrecord_row(tmp_path):
    path = write_rows(tmp_path, "mindrecord")
    overwrite(path, path.read_bytes().rindex(b"\xa5label"), b"\xc1")
    assert [fault["record"] for fault in faults_of(path, "--frames-only")] == [19]


@pytest.mark.parametrize("case", PLAIN_CASES)
def test_what_mindspore_wrote_is_sound_and_can_be_copied(tmp_path, case):
    (folder := tmp_path / "case").mkdir()
    opened, expected = unpack_case(case, folder)
    paths = [opened] if isinstance(opened, str) else opened
    assert not faults_of(*paths)
    assert run("inspect", *paths, "--json").json()["records"] == len(expected["rows"])
    assert run("repair", paths[0], tmp_path / "copy").status == 0
    assert not faults_of(tmp_path / "copy")
    original, copy = (
        run("head", path, "--json", "-n", 10**6) for path in (paths[0], tmp_path / "copy")
    )
    assert copy == original


def test_an_encrypted_file_is_named(tmp_path):
    [fault] = faults_of(unpack_case("encrypted", tmp_path)[0])
    assert "is encrypted" in fault["reason"]


def change_database(statement):
    def change(index):
        with contextlib.closing(sqlite3.connect(index)) as database, database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("format", "name", "spoil", "reason"),
    [
        ("rec", "data.idx", lambda idx: idx.write_text("0\t0\n"), "leaves out 19 of 20"),
        ("rec", "data.idx", lambda idx: idx.write_text("0\t4\n"), "no record starts"),
        ("rec", "data.idx", lambda idx: idx.write_text("0 0\n"), "line 1"),
        ("mindrecord", "data.mindrecord.db", Path.unlink, "missing"),
        ("mindrecord", "data.mindrecord.db", lambda db: db.write_bytes(b"x" * 999), "be read"),
        ("mindrecord", "data.mindrecord.db", change_database("DROP TABLE SHARD_NAME"), "lacks"),
        (
            *("mindrecord", "data.mindrecord.db"),
            *(change_database("DELETE FROM INDEXES WHERE ROW_ID = 3"), "found 19"),
        ),
        (
            *("mindrecord", "data.mindrecord.db"),
            change_database("UPDATE INDEXES SET PAGE_OFFSET_BLOB = 1 WHERE ROW_ID = 3"),
            "PAGE_OFFSET_BLOB of row 3",
        ),
        ("tfrecord", "data.tfrecord.rioidx", lambda idx: overwrite(idx, 30, b"x"), "not agree"),
        ("tfrecord", "data.tfrecord.rioidx", lambda idx: idx.write_bytes(b""), "damaged"),
    ],
)
def test_a_wrong_index_is_found_and_index_mends_it(tmp_path, format, name, spoil, reason):
    path = write_rows(tmp_path, format)
    assert run("index", path).status == 0
    spoil(tmp_path / name)
    before = snapshot(tmp_path)
    [fault] = faults_of(tmp_path)
    assert (fault["path"], reason in fault["reason"]) == (str(tmp_path / name), True)
    assert snapshot(tmp_path) == before
    assert run("index", path).status == 0
    assert not faults_of(tmp_path)


def test_a_text_index_is_compared_unless_it_is_another_file_s(tmp_path):
    path = write_rows(tmp_path, "tfrecord")
    write_rows(tmp_path, "rec")
    run("index", path, "-o", index := tmp_path / "data.tfindex")
    assert not faults_of(path)
    index.write_text("".join(index.read_text().splitlines(keepends=True)[:-1]))
    assert "record 19, found no line" in faults_of(path)[0]["reason"]


def test_missing_shards(tmp_path):
    first = write_rows(tmp_path, "mindrecord", shards=3)
    (tmp_path / "data.mindrecord1").unlink()
    assert [fault["path"] for fault in faults_of(first)] == [str(tmp_path / "data.mindrecord1")]
    assert [fault["path"] for fault in faults_of(tmp_path)] == [str(tmp_path / "data.mindrecord1")]
    (tmp_path / "x-00001-of-00002").write_bytes(b"")
    status, out, _ = run("verify", tmp_path / "x-*")
    assert (status, "x-00000-of-00002: This shard of a set of 2 is missing" in out) == (1, True)


@pytest.mark.parametrize("format", FORMATS)
def test_the_findings_do_not_depend_on_the_cores(tmp_path, monkeypatch, format):
    monkeypatch.setattr(_reading, "_LEAST_SHARED_BYTES", 0)
    path = write_rows(tmp_path, format, 12, 2)
    sound, rng = path.read_bytes(), random.Random(3)
    starts = [sound.index(b"row %05d" % row) for row in range(1, 12)]
    for _ in range(int(os.environ.get("RECORDIO_EXAMPLES", "40"))):
        path.write_bytes(sound)
        # Small numbers make lengths that end on a later record.
        overwrite(
            path, rng.choice(starts) - rng.randrange(0, 33, 4), bytes([4 * rng.randrange(64)])
        )
        outcomes = []
        for cores in (1, 3):
            monkeypatch.setattr(_reading, "usable_cores", lambda cores=cores: cores)
            outcomes.append(run("verify", path))
        assert outcomes[0] == outcomes[1]
