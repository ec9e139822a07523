"""Names and files beside the data that know better than a folder or glob."""

import gzip
import json
import os
import shutil
import uuid

import fsspec
import pytest

import recordio as rio
from recordio.integrations.arrow import read_table
from recordio.mxnet import MXIndexedRecordIO, MXRecordIO
from tests.support.command import run, write_rows
from tests.support.framing import framed
from tests.support.numbered import example

SHARD = "train-00003-of-00008"
READERS = [
    lambda paths: len(list(rio.TFRecordReader(paths))),
    lambda paths: sum(len(batch["id"]) for batch in rio.Loader(paths)),
    lambda paths: sum(
        len(batch["id"]) for batch in rio.Loader(paths, shuffle=True, shuffle_buffer=9)
    ),
    lambda paths: len(rio.Dataset(paths)),
    lambda paths: read_table(paths).num_rows,
]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "data").mkdir()
    with rio.ShardedWriter(folder / "train", shards=8) as writer:
        writer.write_batch({"id": list(range(80))})
    return folder


def assert_reads(paths, count=80):
    assert [read(paths) for read in READERS] == [count] * len(READERS)
    if not isinstance(paths, list):
        assert run("count", paths) == (0, f"{count}\n", "")


def assert_refused(paths, match, scratch):
    for read in READERS:
        with pytest.raises(rio.RecordIOError, match=match):
            read(paths)
    for command in (["count"], ["inspect"], ["verify"], ["convert", scratch / "out.jsonl"]):
        outcome = run(command[0], paths, *command[1:])
        assert outcome.status == 1 and match in outcome.out + outcome.err, command
    assert not (scratch / "out.jsonl").exists()


def uploaded(folder):
    root = f"memory://{uuid.uuid4().hex}"
    for path in filter(os.path.isfile, folder.rglob("*")):
        fsspec.filesystem("memory").pipe(f"{root}/{path.relative_to(folder)}", path.read_bytes())
    return root


@pytest.fixture(params=[str, uploaded], ids=["local", "remote"])
def place(request):
    return request.param


@pytest.mark.parametrize("number", [0, 3, 7])
@pytest.mark.parametrize("pattern", ["", "/train-*", "/**", "/train@8"])
def test_a_missing_shard_is_named(folder, tmp_path, place, pattern, number):
    (folder / f"train-0000{number}-of-00008").unlink()
    assert_refused(place(folder) + pattern, f"train-0000{number}-of-00008", tmp_path)


def test_chosen_shards_are_read(folder, place):
    (folder / SHARD).unlink()
    root = place(folder)
    assert_reads(f"{root}/train-0000[0-2]*", 30)
    assert_reads([f"{root}/{path.name}" for path in folder.iterdir()], 70)
    with pytest.raises(FileNotFoundError, match="pass a list"):
        rio.Loader(root, on_corrupt="skip")


@pytest.mark.parametrize(
    "name",
    [
        "train-{one:05}-of-00008",
        "train-{n}-of-8.tfrecord",
        "train-{n:05}-of-00008-{n:016x}",
        "worker{n}/train-{n:05}-of-00008",
    ],
)
def test_other_ways_to_number_a_set(folder, name):
    for n, path in enumerate(sorted(folder.iterdir())):
        os.renames(path, target := folder.parent / "other" / name.format(n=n, one=n + 1))
        if n == 3:
            fourth = target
    assert_reads(f"{folder.parent}/**")
    fourth.unlink()
    with pytest.raises(FileNotFoundError, match="set of 8"):
        rio.Dataset(f"{folder.parent}/**")


def test_two_sets_in_one_folder_are_checked_apart(folder):
    for path in sorted(folder.iterdir()):
        path.with_name(f"{path.name}.test").write_bytes(framed([example(-1)] * 10))
        path.rename(f"{path}.train")
    assert_reads(folder, 160)
    (folder / f"{SHARD}.test").unlink()
    with pytest.raises(FileNotFoundError, match=f"{SHARD}.test"):
        rio.Dataset(folder)


def test_a_missing_mindrecord_shard_is_named(tmp_path):
    write_rows(tmp_path, "mindrecord", shards=4)
    (gone,) = tmp_path.glob("*2")
    gone.unlink()
    with pytest.raises(FileNotFoundError, match=gone.name):
        rio.Loader(tmp_path)
    assert [run(command, tmp_path).status for command in ("count", "inspect", "verify")] == [1] * 3
    assert len(rio.Dataset(f"{tmp_path}/*[01]")) == 10


@pytest.mark.parametrize(
    "copy",
    [
        "{}.bak",
        "{} (1)",
        "{}_.gstmp",
        "{}.gz",
        "{}.1",
        "Copy of {}",
        "{}~",
        "{}_old",
        "{} 2",
        "{}.~1~",
        "{}.partial",
    ],
)
@pytest.mark.parametrize("is_numbered", [True, False])
def test_a_second_copy_is_named(folder, tmp_path, copy, is_numbered):
    if not is_numbered:
        for number, path in enumerate(sorted(folder.iterdir())):
            path.rename(folder / f"part{number}")
    name = SHARD if is_numbered else "part3"
    data = (folder / name).read_bytes()
    (folder / copy.format(name)).write_bytes(gzip.compress(data) if ".gz" in copy else data)
    assert_refused(folder, name, tmp_path)


def test_a_whole_set_of_unfinished_downloads_is_refused(folder, tmp_path):
    for path in list(folder.iterdir()):
        path.rename(f"{path}.part")
    assert_refused(folder, "has not finished", tmp_path)


def test_different_files_may_be_numbered_like_copies(tmp_path):
    for number, name in enumerate(["a.tfrecord", "a (1).tfrecord", "a.tfrecord.1"]):
        (tmp_path / name).write_bytes(framed([example(number)]))
    assert_reads(tmp_path, 3)


@pytest.mark.parametrize("names", [[f"train-0000{n}-of-00004" for n in range(4)], ["train"]])
def test_two_writings_of_one_name_are_refused(folder, tmp_path, names):
    for name in names:
        (folder / name).write_bytes(framed([example(0)]))
    assert_refused(folder, "two writings", tmp_path)
    assert_reads(f"{folder}/*-of-00008")


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_an_empty_shard_of_a_gzip_set_is_refused(tmp_path, suffix):
    (folder := tmp_path / "data").mkdir()
    with rio.ShardedWriter(folder / "train", shards=8, suffix=suffix, compression="gzip") as writer:
        writer.write_batch({"id": list(range(80))})
    (folder / f"{SHARD}{suffix}").write_bytes(b"")
    assert_refused(folder, "the file is empty", tmp_path)


def cut(path, records):
    path.write_bytes(framed(list(rio.TFRecordReader(path))[:records]))


@pytest.mark.parametrize("records", [0, 6])
@pytest.mark.parametrize("index", [".rioidx", ".idx"])
def test_a_cut_between_records_beside_an_index(folder, tmp_path, place, index, records):
    run("index", folder / SHARD, *(["-o", folder / f"{SHARD}.idx"] if index == ".idx" else []))
    evidence = (folder / f"{SHARD}{index}").read_bytes()
    cut(folder / SHARD, records)
    assert_refused(place(folder), f"{SHARD}{index}", tmp_path)
    assert run("index", folder / SHARD).status == 1
    assert (folder / f"{SHARD}{index}").read_bytes() == evidence
    with pytest.warns(rio.SkippedDataWarning, match="lists more records"):
        assert len(rio.Dataset(folder / SHARD, bytes, on_corrupt="skip")) == records
    (folder / f"{SHARD}{index}").unlink()
    assert_reads(folder, 70 + records)


def test_a_cut_rec_beside_its_idx(tmp_path):
    rec, idx = tmp_path / "a.rec", tmp_path / "a.idx"
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        for key in range(10):
            writer.write_idx(key, b"12345678")
    os.truncate(rec, 6 * 16)
    for read in (lambda: rio.Loader(rec, bytes), lambda: MXRecordIO(rec, "r")):
        with pytest.raises(rio.TruncatedFileError, match="lists more records"):
            list(read())
    assert [run(command, rec).status for command in ("count", "verify", "index")] == [1] * 3
    with pytest.raises(rio.TruncatedFileError, match="lists more records"):
        list(MXIndexedRecordIO(idx.rename(tmp_path / "keys"), rec, "r"))


def test_an_old_tfds_folder_is_read_and_held_to_its_counts(folder, tmp_path, place):
    for path in folder.iterdir():
        path.rename(folder / path.name.replace("train", "old-train.tfrecord"))
    info = {"name": "old", "splits": [{"name": "train", "shardLengths": ["10"] * 8}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    assert_reads(place(folder))
    cut(folder / "old-train.tfrecord-00003-of-00008", 6)
    assert_refused(f"{place(folder)}/*.tfrecord-*", "expected the 10 records", tmp_path)


def test_unfinished_and_overwritten_output_of_spark_is_left_out(folder, place):
    (attempt := folder / "_temporary/0/task").mkdir(parents=True)
    for name in (attempt / "part-0", folder / "part-0-tid-1-a", folder / "part-0-tid-2-a"):
        shutil.copy(folder / SHARD, name)
    for name in ("_started_1", "_started_2", "_started_3"):
        (folder / name).touch()
    (folder / "_committed_2").write_text('{"added": ["part-0-tid-2-a"], "removed": []}')
    (folder / "_committed_3").write_text('{"added": [], "removed": ["part-0-tid-2-a"]}')
    assert_reads(f"{place(folder)}/**")
    assert_reads(f"{place(folder)}/_temporary/**", 10)


def test_notes_beside_the_shards_are_left_out(folder, tmp_path, place):
    names = "labels.txt stats.json label_map.pbtxt MD5SUMS desktop.ini __MACOSX/x"
    names += " labels meta.xml slurm-1.out"
    (folder / "__MACOSX").mkdir()
    for name in [*names.split(), f"{SHARD}:Zone.Identifier", f"{SHARD}.crc"]:
        (folder / name).write_text("some text\n")
    assert_reads(place(folder))
    assert_reads(f"{place(folder)}/**")
    (folder / SHARD).write_text("Access denied\n")
    assert_refused(place(folder), f"{SHARD}", tmp_path)


def test_convert_leaves_out_no_table(folder, tmp_path):
    (folder / "more.csv").write_text("id\n1\n")
    assert_reads(folder)
    assert "more.csv" in run("convert", folder, tmp_path / "out.jsonl").err


def test_brackets_in_the_name_of_a_folder(folder, tmp_path, place):
    (tmp_path / "run1").mkdir()
    (tmp_path / "run1/train-x").write_bytes(framed([example(0)]))
    folder.rename(tmp_path / "run[1]")
    assert_reads(f"{place(tmp_path)}/run[1]/train@8")
    assert_reads(f"{place(tmp_path)}/run[1]/train-*")


def test_a_set_named_by_its_count(folder, place):
    for path in folder.iterdir():
        path.rename(f"{path}.tfrecord")
    assert_reads(f"{place(folder)}/train@8.tfrecord")
    (folder / "train@8.tfrecord").write_bytes(framed([example(0)]))
    assert_reads(f"{place(folder)}/train@8.tfrecord", 1)


@pytest.mark.parametrize("garble", [lambda url: " " + url, lambda url: os.path.normpath(url)])
@pytest.mark.parametrize("use", [rio.Loader, rio.TFRecordReader, rio.TFRecordWriter])
def test_a_garbled_url_keeps_its_secrets(garble, use):
    url = garble("http://bob:SECRET@127.0.0.1/a?sig=SECRET")
    with pytest.raises(FileNotFoundError, match="a URL must be a str") as caught:
        use(url)
    assert "SECRET" not in str(caught.value) + repr(caught.value) + run("count", url).err


@pytest.mark.parametrize("names", [("train", "val"), ("a/train", "b/train")])
def test_two_incomplete_sets_do_not_make_a_whole_one(tmp_path, names):
    for number, name in enumerate(names):
        (path := tmp_path / f"{name}-0000{number}-of-00002").parent.mkdir(exist_ok=True)
        path.write_bytes(framed([example(number)]))
    with pytest.raises(FileNotFoundError, match="set of 2"):
        rio.Dataset(f"{tmp_path}/**")


@pytest.mark.parametrize("ending", ["_old.tfrecord", " 2.tfrecord", ".tfrecord_old"])
def test_a_second_copy_of_a_whole_set(folder, tmp_path, ending):
    for path in sorted(folder.iterdir()):
        shutil.copy(path, f"{path}{ending}")
        path.rename(f"{path}.tfrecord")
    assert_refused(folder, "second copy", tmp_path)


def test_equal_files_with_numbers_of_their_own_are_read(tmp_path):
    for name in ("part1", "part10", "part2"):
        (tmp_path / name).write_bytes(framed([example(0)]))
    assert_reads(tmp_path, 3)


def test_an_index_whose_file_is_gone(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for number in range(3):
        (folder / f"p{number}.tfrec").write_bytes(framed([example(number)] * 2))
    run("index", folder)
    (folder / "p1.tfrec").unlink()
    assert_refused(folder, "p1.tfrec", tmp_path)
    assert_reads(f"{folder}/p[02].tfrec", 4)
    run("index", folder / "p0.tfrec", "-o", folder / "p0.idx")
    (folder / "p0.tfrec.rioidx").unlink()
    cut(folder / "p0.tfrec", 1)
    assert_refused(folder / "p0.tfrec", "p0.idx", tmp_path)
