import glob
import itertools
import os
import random
from pathlib import Path

import pytest

import recordio
from recordio import mxnet
from recordio.cli.convert import _shuffle, _target
from tests.support.command import FORMATS, break_record, labels_in, run, snapshot, spawn, write_rows
from tests.support.converting import convert, refused, rows_of
from tests.support.resources import run_script

TARGETS = [*FORMATS, "jsonl", "csv", "parquet"]
PNG = b"\x89PNG\r\n\x1a\n"


def labels(source):
    convert(source, "labels.parquet", "--force")
    return [row["label"] for row in rows_of("labels.parquet")]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("count", [2, 20])
def test_shards_keep_the_order(tmp_path, target, count):
    os.mkdir("out")
    convert(write_rows(tmp_path, "tfrecord", count), f"out/a.{target}", "--shards", 3)
    names = sorted(name for name in glob.glob("out/*") if not name.endswith((".idx", ".db")))
    numbered = (
        "out/a.mindrecord{}" if target == "mindrecord" else f"out/a-0000{{}}-of-00003.{target}"
    )
    assert names == [numbered.format(shard) for shard in range(3)]
    assert labels(names[0] if target == "mindrecord" else "out") == list(range(count))
    if target in FORMATS:
        assert [len(recordio.Dataset([name], ["label"])) for name in names] == (
            [1, 1, 0] if count == 2 else [7, 7, 6]
        )
        assert run("verify", "out").status == 0


def test_shards_of_another_count_are_refused(tmp_path):
    source = write_rows(tmp_path, "tfrecord")
    convert(source, "a.tfrecord.gz", "--shards", 2)
    assert "a-00000-of-00002.tfrecord.gz" in refused(
        2, source, "a.tfrecord.gz", "--shards", 3, "-f"
    )


@pytest.mark.parametrize("options", [[], ["--shuffle"], ["--shards", 1], ["--compression", "zlib"]])
def test_payloads_are_copied_untouched(options):
    unsorted = recordio.encode_example({"b": 1}) + recordio.encode_example({"a": 1})
    payloads = [unsorted, b"", b"\xff not an Example", recordio.encode_example({"a": "kind"})]
    with recordio.TFRecordWriter("a.gz") as writer:
        for payload in payloads:
            writer.write(payload)
    convert("a.gz", "b", *options)
    found = list(recordio.TFRecordReader("b*", "zlib" if "zlib" in options else None))
    assert sorted(found) == sorted(payloads) if "--shuffle" in options else found == payloads


@pytest.mark.parametrize(
    ("target", "options"),
    [("a.csv.gz", []), ("a.jsonl", ["--compression", "GZIP"]), ("a.tfrecord.gz", [])],
)
def test_gzip(tmp_path, target, options):
    convert(write_rows(tmp_path, "mindrecord"), target, *options)
    assert Path(target).read_bytes()[:2] == b"\x1f\x8b"
    assert labels(target) == list(range(20))


def test_a_shuffle_depends_on_the_seed_alone(tmp_path, monkeypatch):
    source = write_rows(tmp_path, "tfrecord", 3000, size=2000)
    convert(source, "a.tfrecord", "--shuffle")
    convert(source, "b.tfrecord", "--shuffle", "--seed", 1)
    order = labels_in("a.tfrecord")
    assert sorted(order) == list(range(3000)) and order != labels_in("b.tfrecord")
    assert 1300 < sum(order[:300]) / 300 < 1700
    monkeypatch.setattr(_shuffle, "MEMORY", 20_000)  # Piles are dealt out again.
    convert(source, "c.parquet", "--shuffle")
    assert [row["label"] for row in rows_of("c.parquet")] == order


def test_a_shuffle_keeps_rows_together(monkeypatch):
    monkeypatch.setattr(_shuffle, "MEMORY", 20_000)
    rng = random.Random(0)
    with recordio.TFRecordWriter("a.tfrecord") as writer:
        for n in range(3000):
            some = {"v": [n] * rng.randrange(1, 4), "s": str(n)} if n > 2500 and n % 2 else {}
            writer.write({"n": n, "pad": bytes(2000), **some})
    convert("a.tfrecord", "b.jsonl", "--shuffle")
    convert("b.jsonl", "c.tfrecord")
    assert sorted(rows_of("c.tfrecord"), key=lambda row: row["n"]) == rows_of("a.tfrecord")


@pytest.mark.parametrize("format", FORMATS)
def test_the_source_is_never_overwritten(tmp_path, format):
    source = write_rows(tmp_path, format)
    os.symlink(source, f"link.{format}")
    os.link(source, "hard.csv")
    before = snapshot(tmp_path)
    for target in (source, f"link.{format}", "hard.csv"):
        assert "is the input" in refused(2, source, target, "--force")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("existing", ["a.rec", "a.idx"])
def test_only_force_replaces(tmp_path, existing):
    source = write_rows(tmp_path, "tfrecord")
    Path(existing).write_text("old")
    assert "--force" in refused(2, source, "a.rec")
    assert Path(existing).read_text() == "old"
    convert(source, "a.rec", "--force")
    assert labels_in("a.rec") == list(range(20))


@pytest.mark.parametrize("target", TARGETS)
def test_damage_leaves_nothing_behind(tmp_path, target):
    source = write_rows(tmp_path, "tfrecord", 2000, size=1000)
    break_record(source, 1900)
    Path(f"a.{target}").write_text("old")
    before = snapshot(tmp_path)
    assert "record 1900" in refused(1, source, f"a.{target}", "--force")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("target", TARGETS)
def test_an_interrupt_leaves_nothing_behind(tmp_path, monkeypatch, target):
    source, write = write_rows(tmp_path, "mindrecord"), _target._write_rows

    calls = itertools.count()

    def interrupted(*arguments):
        write(*arguments)
        if next(calls):
            raise KeyboardInterrupt

    monkeypatch.setattr(_target, "_write_rows", interrupted)
    before = sorted(os.listdir())
    refused(130, source, f"a.{target}", "--shards", 3)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.xyz"], "--to"),
        (["a", "--to", "xml"], "'xml'"),
        (["a.rec.gz"], "compression"),
        (["a.csv", "--compression", "zstd"], "'none' or 'gzip'"),
        (["a.csv", "--seed", 1], "--shuffle"),
        (["a.csv", "--shards", 0], "--shards"),
        (["a.mindrecord", "--shards", 5000], "shards"),
        (["a.csv", "--drop", "lable"], "did you mean 'label'"),
        (["a.csv", "--keep", "nope"], "'data', 'label'"),
        (["a.csv", "--rename", "label"], "OLD=NEW"),
        (["a.csv", "--rename", "label=data"], "same name"),
        (["a.csv", "--encoding", "hex"], "no known encoding"),
        (["a.csv", "--keep", "data,label"], "repeat --keep"),
        (["a.csv", "--delimiter", ";"], "--delimiter is for reading CSV"),
        (["a.csv", "--decimal", ","], "--decimal is for reading CSV"),
        (["a.csv", "--header-line", 0], "--header-line is for reading CSV"),
        (["a.csv", "--encoding", "utf-16"], "--encoding is for reading text"),
        (["a.csv", "--index"], "needs none"),
        (["a.mindrecord", "--index"], "needs none"),
        (["-", "--to", "tfrecord", "--index"], "needs a local file"),
        (["."], "folder"),
        (["-", "--to", "mindrecord"], "regular local file"),
    ],
)
def test_wrong_usage(tmp_path, arguments, words):
    assert words in refused(2, write_rows(tmp_path, "tfrecord"), *arguments)


def test_damaged_parquet(tmp_path):
    convert(write_rows(tmp_path, "tfrecord"), "a.parquet", "--compression", "none")
    whole = Path("a.parquet").read_bytes()
    for content in (whole[:-9], b"", whole.replace(b"row 00007", b"row 99999")):
        Path("b.parquet").write_bytes(content)
        assert "no sound Parquet file" in refused(1, "b.parquet", "b.csv")


def test_pipes():
    packed = spawn("convert", "-", "-", "--to", "tfrecord", input=b"a;b\n1;x\n")
    copied = spawn("convert", "-", "-", "--compression", "gzip", input=packed.out)
    assert (
        spawn("convert", "-", "-", "--to", "jsonl", input=copied.out).out == b'{"a": 1, "b": "x"}\n'
    )


def test_text_needs_no_pyarrow(tmp_path):
    Path("a.csv").write_text("a\n1\n")
    code = """
        import sys
        from recordio.cli._main import main
        sys.modules["pyarrow"] = None
        sys.stderr = sys.stdout
        for pair in (("a.csv", "a.tfrecord"), ("a.tfrecord", "a.jsonl"), ("a.csv", "a.parquet")):
            print(main(["convert", *pair]), end=";")
    """
    output = run_script(tmp_path, code)
    assert output.count("0;") == 2 and output.endswith("2;") and "'arrow' extra" in output


@pytest.fixture
def pictures():
    for name in ("dog/b.PNG", "cat/z.png", "cat/deep/a.png", "cat/notes.txt", "cat/.hidden.png"):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Path("pets", name).write_bytes(PNG + name.encode() * 9)
    return ["cat/deep/a.png", "cat/z.png", "dog/b.PNG"]


def test_a_folder_of_images(pictures):
    notes = convert("pets", "a.tfrecord").err
    assert "'cat', 'dog'" in notes and "left out 1 file, such as 'pets/cat/notes.txt'" in notes
    assert rows_of("a.tfrecord") == [
        {
            "image": Path("pets", name).read_bytes(),
            "label": int(name.startswith("dog")),
            "class_name": name[:3].encode(),
            "file_name": name.encode(),
        }
        for name in pictures
    ]
    assert "left out: 'class_name', 'file_name'" in convert("pets", "a.rec").err
    assert [row["data"] for row in rows_of("a.rec")] == [
        row["image"] for row in rows_of("a.tfrecord")
    ]
    assert labels_in("a.rec") == [0, 0, 1]


def test_faults_in_a_folder_of_images(pictures):
    assert "among the source's images" in refused(2, "pets", "pets/cat/z.png", "--to", "rec", "-f")
    assert "one subfolder of images for each class" in refused(1, "pets/dog", "a.rec")
    Path("pets/dog/c.jpg").write_text("<html>")
    assert "c.jpg: expected an image" in refused(1, "pets", "a.rec")
    os.symlink("..", "pets/cat/deep/loop")
    assert "leads to a folder that holds it" in refused(1, "pets", "a.rec")


PEAKS = """
    import resource, sys
    import numpy as np
    import recordio
    from recordio.cli.convert import _parquet
    from recordio.cli.convert import _shuffle
    from recordio.cli._main import main

    _shuffle.MEMORY = _parquet._ROW_GROUP_BYTES = 1 << 22
    rng = np.random.default_rng(0)
    with recordio.TFRecordWriter("0.tfrecord") as writer:
        for label in range(int(sys.argv[1])):
            writer.write({"data": rng.bytes(2000).hex(), "label": label})
    names = ["0.tfrecord", "1.tfrecord", "a.csv", "a.parquet", "a.jsonl", "a.mindrecord", "a.rec"]
    for source, target in zip(names, [*names[1:], "2.tfrecord"]):
        assert main(["convert", source, target, "--shuffle", "--force"]) == 0
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(peak >> (20 if sys.platform == "darwin" else 10))
"""


@pytest.mark.measures_memory
def test_memory_does_not_grow_with_the_input(tmp_path):
    small, large = (int(run_script(tmp_path, PEAKS, rows).split()[-1]) for rows in (4_000, 20_000))
    assert large - small < 32  # Megabytes. The input grows by 64.


@pytest.mark.parametrize("target", ["b.tfrecord", "b.jsonl"])
@pytest.mark.parametrize(
    ("keys", "is_lost"), [("012", False), ("123", True), ("021", True), ("abc", True)]
)
def test_keys_that_are_lost_are_mentioned(tmp_path, target, keys, is_lost):
    convert(write_rows(tmp_path, "tfrecord", 3), "a.rec")
    offsets = Path("a.idx").read_text().split()[1::2]
    lines = (f"{key}\t{at}\n" for key, at in zip(keys, offsets, strict=True))
    Path("a.idx").write_text("".join(sorted(lines)))
    assert ("'a.idx' were not carried over" in convert("a.rec", target).err) == is_lost
    os.remove("a.idx")
    assert "carried over" not in convert("a.rec", target, "--force").err


def write_keyed(name, keys):
    with mxnet.MXIndexedRecordIO(f"{name}.idx", f"{name}.rec", "w", str) as writer:
        for key in keys:
            writer.write_idx(key, mxnet.pack((0, 1.0, 7, 0), f"of {key}".encode()))


def keyed_contents(pattern):
    found = []
    for path in sorted(glob.glob(pattern)):
        with mxnet.MXIndexedRecordIO(path[:-3] + "idx", path, "r", str) as reader:
            found += [(key, mxnet.unpack(reader.read_idx(key))[1].decode()) for key in reader.keys]
    return found


@pytest.mark.parametrize(
    "options", [[], ["--shards", 3], ["--shuffle"], ["--shuffle", "--shards", 2]]
)
def test_keys_stay_with_their_records_from_rec_to_rec(options):
    keys = ["0", "1", "2", "cat", "émeu", "70", "9", "8"]
    write_keyed("a1", keys[:3])
    write_keyed("a2", keys[3:])
    assert convert("a?.rec", "b.rec", *options).err == ""
    found, expected = keyed_contents("b*.rec"), [(key, f"of {key}") for key in keys]
    assert sorted(found) == sorted(expected)
    assert (found == expected) == ("--shuffle" not in options)


@pytest.mark.parametrize("obstacle", ["shared", "keyless", "aliased", "no index", "columns"])
def test_keys_that_cannot_all_be_carried_over_are_counted_anew(obstacle):
    write_keyed("a1", "xy")
    write_keyed("a2", "yz" if obstacle == "shared" else "vw")
    lines = Path("a2.idx").read_text().splitlines(keepends=True)
    changed = {"keyless": lines[:1], "aliased": [*lines, "u\t0\n"]}
    Path("a2.idx").write_text("".join(changed.get(obstacle, lines)))
    if obstacle == "no index":
        os.remove("a2.idx")
    options = ["--drop", "id"] if obstacle == "columns" else []
    assert "were not carried over" in convert("a?.rec", "b.rec", *options).err
    assert [key for key, _ in keyed_contents("b.rec")] == ["0", "1", "2", "3"]


def test_a_source_is_not_deleted_with_the_set_that_is_replaced(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n3\n4\n")
    convert("a.csv", "b.mr", "--shards", 4)
    before = snapshot(tmp_path)
    assert "'b.mr2' is the input" in refused(2, "b.mr2", "b.mr3", "b.mr", "--shards", 2, "--force")
    assert snapshot(tmp_path) == before
    convert("a.csv", "b.mr", "--shards", 2, "--force")
    assert sorted(path.name for path in tmp_path.glob("b.mr?")) == ["b.mr0", "b.mr1"]
