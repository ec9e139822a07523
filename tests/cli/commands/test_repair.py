import gzip
import os
import random
import subprocess
import sys

import pytest

import recordio
from recordio import mxnet
from tests.support import rec_files
from tests.support.command import (
    FORMATS,
    break_record,
    labels_in,
    run,
    snapshot,
    spawn,
    write_rows,
)
from tests.support.framing import frame, framed, unframed

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")


@pytest.fixture
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.mark.parametrize("format", FORMATS)
def test_it_copies_the_intact_records_and_reports_the_rest(tmp_path, out, format):
    path = write_rows(tmp_path, format, 3000)
    for record in (700, 1900):
        break_record(path, record)
    before = snapshot(tmp_path)
    status, report, _ = run("repair", path, copy := out / path.name)
    intact = labels_in(path, on_corrupt="skip")
    assert labels_in(copy) == intact
    assert (status, report.splitlines()[:-1]) == (0, run("verify", path).out.splitlines()[:-1])
    assert f"Copied {len(intact):,} records" in report
    assert "left out 2 damaged ranges" in report
    assert run("verify", copy).status == 0
    assert snapshot(tmp_path) == before
    assert snapshot(out).keys() == before.keys()


@pytest.mark.parametrize("format", FORMATS)
def test_no_damage_upsets_any_command(tmp_path, out, format):
    path = write_rows(tmp_path, format, 6, 3)
    sound, rng = path.read_bytes(), random.Random(7)
    places = [at for at in range(len(sound)) if sound[at] or sound[at - 1]]
    for attempt in range(25):
        data = bytearray(sound)
        data[rng.choice(places)] = rng.randrange(256)
        path.write_bytes(data[: rng.choice([None, None, rng.choice(places)])])
        for command in ("inspect", "head", "count"):
            assert run(command, path).status in (0, 1)
        intact = run("verify", path, "--frames-only", "--json").json()["records"]
        run("repair", path, copy := out / f"copy{attempt}")
        if intact:
            report = run("verify", copy, "--frames-only", "--json").json()
            assert (report["records"], report["faults"]) == (intact, [])


@pytest.mark.parametrize("format", FORMATS)
def test_the_source_is_never_the_target(tmp_path, format):
    path = write_rows(tmp_path, format)
    (tmp_path / "soft").symlink_to(path)
    os.link(path, tmp_path / "hard")
    (tmp_path / "folder").symlink_to(tmp_path)
    before = snapshot(tmp_path)
    indexes = [name for name in before if name.endswith((".idx", ".db"))]
    for name in (path.name, "soft", "hard", f"folder/{path.name}", *indexes):
        assert run("repair", path, tmp_path / name, "--force").status == 2
    assert run("repair", tmp_path / "soft", f"file://{path}", "--force").status == 2
    with open(path, "rb") as source:
        assert spawn("repair", "-", path, "--force", stdin=source).status == 2
    assert snapshot(tmp_path) == before


def test_the_copy_s_idx_is_never_the_source_s(tmp_path):
    path = write_rows(tmp_path, "rec")
    assert run("repair", path, tmp_path / "data", "--force").status == 2
    (tmp_path / "data.idx").unlink()
    assert run("repair", path, tmp_path / "data", "--force").status == 2


@pytest.mark.parametrize(
    ("format", "taken"),
    [("tfrecord", "copy"), ("rec", "copy.idx"), ("mindrecord", "copy"), ("mindrecord", "copy.db")],
)
def test_it_replaces_a_file_only_by_force(tmp_path, out, format, taken):
    path = write_rows(tmp_path, format)
    (out / taken).write_bytes(b"older")
    status, _, err = run("repair", path, out / "copy")
    assert (status, "--force" in err, snapshot(out)) == (2, True, {taken: b"older"})
    assert run("repair", path, out / "copy", "--force").status == 0
    assert run("verify", out / "copy").status == 0


@pytest.mark.parametrize("name", ["data", "data.gz"])
def test_it_takes_what_a_killed_writer_left(tmp_path, out, name):
    script = (
        "import os, sys, recordio\n"
        "writer = recordio.TFRecordWriter(sys.argv[1])\n"
        "for label in range(4000): writer.write({'label': label, 'data': os.urandom(4000)})\n"
        "os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / name], timeout=120)
    [partial] = tmp_path.iterdir()
    assert partial.name in run("count", tmp_path / name).err
    assert run("repair", partial, tmp_path / name).status == 0
    labels = labels_in(tmp_path / name)
    assert labels == list(range(len(labels))) != []


@pytest.mark.parametrize(
    ("source", "target", "is_gzip"),
    [("a.gz", "b.gz", True), ("a.gz", "b", False), ("a", "b", True)],
)
def test_the_copy_s_compression(tmp_path, source, target, is_gzip):
    (tmp_path / source).write_bytes(framed([b"one", b"two"], "gzip")[:-4])
    assert run("repair", tmp_path / source, tmp_path / target).status == 0
    data = (tmp_path / target).read_bytes()
    assert unframed(gzip.decompress(data) if is_gzip else data) == [b"one", b"two"]


def test_nothing_is_written_if_nothing_is_intact(tmp_path, out):
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(5000))
    status, _, err = run("repair", tmp_path / "noise", out / "copy")
    assert (status, "no intact record" in err, snapshot(out)) == (1, True, {})


@pytest.mark.parametrize("build", [framed, rec_files.rec_bytes])
@pytest.mark.parametrize("tears", [2, 40])
def test_records_between_tears_are_kept_and_the_doubt_shows(tmp_path, out, build, tears):
    records = [b"record %d" % number for number in range(123)]
    torn = [build([b"?" * (900_000 - 9_000 * tear)])[:101] for tear in range(tears)]
    (tmp_path / "data").write_bytes(build([b"first"]) + build(records).join(torn))
    status, report, err = run("repair", tmp_path / "data", out / "copy")
    assert (out / "copy").read_bytes() == build([b"first", *records * (tears - 1)])
    assert status == 1 and "may be part of its payload" in report and "do not prove" in err


@pytest.mark.parametrize("wrap", [bytes, lambda inner: recordio.encode_example({"file": inner})])
def test_frames_in_a_cut_payload_are_left_out_and_the_doubt_shows(tmp_path, out, wrap):
    outer = frame(wrap(framed([b"inner"] * 9)))
    (tmp_path / "data").write_bytes(frame(b"first") + outer[:-10])
    status, report, _ = run("repair", tmp_path / "data", out / "copy")
    assert unframed((out / "copy").read_bytes()) == [b"first"]
    assert status == 1 and "may be sound records" in report


def test_a_record_whose_length_was_lowered_is_left_out(tmp_path, out):
    cut = rec_files.part(b"b" * 64, length=56)
    (tmp_path / "a.rec").write_bytes(rec_files.part(b"a") + cut + rec_files.part(b"c"))
    assert run("repair", tmp_path / "a.rec", out / "b.rec").status == 1
    assert (out / "b.rec").read_bytes() == rec_files.rec_bytes([b"a", b"c"])


def test_count_reads_no_further_than_the_first_damage():
    with rec_files.piped(gzip.compress(bytes(1 << 24)) * 200) as pipe:
        status, _, err = spawn("count", "-", stdin=pipe)
        assert status == 1 and b"at byte 0" in err
        assert len(pipe.read()) > 1 << 21


def test_a_sound_frame_is_dropped_only_on_request(tmp_path, out):
    example = recordio.encode_example({"a": 1})
    (path := tmp_path / "data").write_bytes(framed([example, example[:-1], example]))
    assert "--drop-malformed" in run("repair", path, out / "all").err
    assert (out / "all").read_bytes() == path.read_bytes()
    assert "record 1" in run("repair", path, out / "some", "--drop-malformed").out
    assert unframed((out / "some").read_bytes()) == [example] * 2


@pytest.mark.parametrize("format", ["tfrecord", "rec"])
def test_from_stdin_to_stdout(tmp_path, format):
    data = write_rows(tmp_path, format).read_bytes()
    status, copy, err = spawn("repair", "-", "-", input=data + data[:30])
    assert (status, copy, b"Copied 20 records" in err) == (0, data, True)


def test_a_rec_keeps_its_keys(tmp_path, out):
    writer = mxnet.MXIndexedRecordIO(str(tmp_path / "a.idx"), str(tmp_path / "a.rec"), "w", str)
    for number, key in enumerate(["cat", "dog", "émeu"]):
        writer.write_idx(key, b"x" * 24 + b"row %05d " % number)
    writer.close()
    break_record(tmp_path / "a.rec", 1)
    assert run("repair", tmp_path / "a.rec", out / "b.rec").status == 0
    reader = mxnet.MXIndexedRecordIO(str(out / "b.idx"), str(out / "b.rec"), "r", str)
    assert (reader.keys, reader.read_idx("émeu")[24:]) == (["cat", "émeu"], b"row 00002 ")
    reader.close()


def test_a_set_of_faces_keeps_the_records_that_are_no_images(pytestconfig, out):
    folder = pytestconfig.rootpath / "tests" / "data" / "mxnet" / "insightface"
    assert run("repair", folder / "train.rec", out / "train.rec").status == 0
    assert snapshot(out).items() <= snapshot(folder).items()


def test_a_set_of_shards_becomes_one_file(tmp_path, out):
    first = write_rows(tmp_path, "mindrecord", 30, shards=3)
    os.truncate(tmp_path / "data.mindrecord1", 100)
    assert "20 records from 3 files" in run("repair", first, out / "all").out
    assert labels_in(out / "all") == [*range(10), *range(20, 30)]
    (tmp_path / "data.mindrecord1").unlink()
    assert "only part of the set" in run("repair", first, out / "one").err
    assert labels_in(out / "one") == [*range(10)]


def test_urls_as_source_and_target(tmp_path):
    url = f"memory://{tmp_path.name}/data"
    assert run("repair", write_rows(tmp_path, "tfrecord"), url).status == 0
    assert (run("count", url).out, run("verify", url).status) == ("20\n", 0)
    assert run("inspect", url, "--json").json()["records"] == 20
    assert "--force" in run("repair", tmp_path / "data.tfrecord", url).err
    assert "is the input" in run("repair", url, url, "--force").err
    assert run("index", url).status == 2


@pytest.mark.parametrize(
    ("format", "name", "words"),
    [
        ("tfrecord", "a.rec", "end the name in .tfrecord"),
        ("tfrecord", "a.CSV.gz", "end the name in .tfrecord"),
        ("rec", "a.tfrecord-00000-of-00001", "end the name in .rec"),
        ("mindrecord", "a.parquet", "end the name in .mindrecord"),
        ("rec", "a.rec.gz", "cannot be compressed"),
        ("mindrecord", "a.zz", "cannot be compressed"),
    ],
)
def test_a_name_that_promises_other_content_is_refused(tmp_path, out, format, name, words):
    status, _, err = run("repair", write_rows(tmp_path, format), out / name)
    assert (status, words in err, snapshot(out)) == (2, True, {})


def test_a_copy_may_be_misnamed_as_its_source_is(tmp_path, out):
    source = write_rows(tmp_path, "tfrecord").rename(tmp_path / "a.rec")
    assert run("repair", source, out / "b.rec").status == 0
    assert snapshot(out) == {"b.rec": source.read_bytes()}
