"""Writers that fail, are dropped, or meet, in every format."""

import errno
import gc
import os
import re
import shlex
import signal
import stat
import subprocess
import time

import pytest

import recordio as rio
from recordio.mindrecord import FileWriter
from recordio.mxnet import IRHeader, MXIndexedRecordIO, pack
from tests.support.command import COMMAND, run
from tests.support.framing import framed
from tests.support.numbered import example


def start(kind, folder, numbers):
    """An open writer that has these records."""
    if kind == "mindrecord":
        writer = FileWriter(folder / "a", 2, overwrite=True)
        writer.add_schema({"id": {"type": "int64"}})
        writer.write_raw_data([{"id": number} for number in numbers])
        writer.close = writer.commit
        return writer
    if kind == "rec":
        writer = MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w")
        for number in numbers:
            writer.write_idx(number + 100, pack(IRHeader(0, 0, number, 0), b""))
        return writer
    options = {"shards": {"shards": 3}, "sizes": {"max_bytes": 70}}.get(kind)
    if kind == "array_record":
        writer = rio.arrayrecord.Writer(folder / "a", compression=None)
    elif options:
        writer = rio.ShardedWriter(folder / "a", **options)
    else:
        writer = rio.TFRecordWriter(folder / "a")
    for number in numbers:
        writer.write({"id": number})
    return writer


def read(paths):
    return sorted(rio.Dataset(paths, ["id"])[:]["id"].tolist())


def hidden(folder):
    return sorted(path.name for path in folder.iterdir() if path.name.startswith("."))


STREAMED = ["tfrecord", "shards", "sizes", "rec", "array_record"]
KINDS = [*STREAMED, "mindrecord"]
OLD, NEW = list(range(6)), list(range(10, 16))


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("kind", STREAMED)
def test_a_dropped_writer_names_the_command_that_finishes_it(tmp_path, kind, replaces):
    if replaces:
        start(kind, tmp_path, OLD).close()
    with pytest.warns(RuntimeWarning, match="never closed") as caught:
        start(kind, tmp_path, NEW)
        gc.collect()
    assert read(tmp_path) == OLD if replaces else not list(tmp_path.glob("a*"))
    for command in re.search("`(.*)`", str(caught[0].message))[1].split(" && "):
        program, *arguments = shlex.split(command)
        assert not (subprocess.call(command, shell=True) if program == "mv" else run(*arguments)[0])
    assert read(tmp_path) == NEW
    if kind == "rec":
        keys = MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r").keys
        assert keys == [number + 100 for number in NEW]


def test_an_error_in_a_with_block_names_the_hidden_file(tmp_path):
    with pytest.raises(KeyError) as caught, start("tfrecord", tmp_path, NEW):
        raise KeyError
    assert hidden(tmp_path)[0] in caught.value.__notes__[0]


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_of_two_writers_on_one_name_the_later_raises(tmp_path, kind, replaces):
    if replaces:
        start(kind, tmp_path, range(20, 26)).close()
    first, second = start(kind, tmp_path, OLD), start(kind, tmp_path, NEW)
    first.close()
    with pytest.raises(FileExistsError, match="Another writer"):
        second.close()
    assert read(tmp_path) == OLD


@pytest.mark.parametrize("append", [False, True])
def test_a_writer_whose_visible_file_was_replaced_raises(tmp_path, append):
    early = rio.TFRecordWriter(tmp_path / "a", append=append)
    early.write({"id": 0})
    early.flush()
    start("tfrecord", tmp_path, NEW).close()
    with pytest.raises(OSError, match=r"Another writer|replaced or deleted"):
        early.close()


@pytest.mark.filterwarnings("ignore:.*never closed")
@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("kind", ["tfrecord", "shards", "rec"])
def test_a_notebook_cell_may_run_again(tmp_path, kind, flushes):
    writer = start(kind, tmp_path, OLD)
    if flushes:
        writer.flush()
        writer.write(example(99))
    writer = start(kind, tmp_path, NEW)
    gc.collect()
    writer.close()
    assert read(tmp_path) == NEW


def failing_renames(monkeypatch, fails):
    replace, calls = os.replace, []

    def flaky(source, target):
        calls.append(target)
        if fails(len(calls)):
            raise OSError(errno.EIO, "Input/output error", target)
        replace(source, target)

    monkeypatch.setattr(os, "replace", flaky)


@pytest.mark.parametrize("kind", ["shards", "sizes", "rec"])
def test_a_failed_rename_leaves_the_older_set_and_close_may_be_tried_again(
    tmp_path, monkeypatch, kind
):
    start(kind, tmp_path, OLD).close()
    writer = start(kind, tmp_path, NEW)
    failing_renames(monkeypatch, lambda call: call == 2)
    with pytest.raises(OSError, match=r"Input/output.*remains in"):
        writer.close()
    assert read(tmp_path) == OLD
    writer.close()
    assert read(tmp_path) == NEW and not hidden(tmp_path)


@pytest.mark.parametrize("by_command", [False, True])
def test_a_set_that_cannot_be_put_back_is_refused(tmp_path, monkeypatch, by_command):
    (folder := tmp_path / "set").mkdir()
    start("shards", folder, OLD).close()
    start("tfrecord", tmp_path, NEW).close()
    failing_renames(monkeypatch, lambda call: call >= 2)
    if by_command:
        assert run("convert", tmp_path / "a", folder / "a", "--shards", 3, "--force").status == 1
    else:
        with pytest.raises(OSError, match="Input/output"):
            start("shards", folder, NEW).close()
    monkeypatch.undo()
    for paths in (folder, folder / "a-*", sorted(folder.glob("a-*"))):
        with pytest.raises(rio.CorruptRecordError, match="commit of its set has not finished"):
            read(paths)
    start("shards", folder, NEW).close()
    assert read(folder) == NEW


def test_retries_on_a_full_disk_leave_one_hidden_file_and_name_it(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for _ in range(3):
        with (
            pytest.raises(OSError, match="No space") as caught,
            start("tfrecord", tmp_path, []) as w,
        ):
            w.write(bytes(1 << 20))
            monkeypatch.setattr(os, "write", full)
            w.write(bytes(1 << 20))
        monkeypatch.undo()
        (name,) = hidden(tmp_path)
        assert name in str(caught.value) and caught.value.errno == errno.ENOSPC


def test_a_terminated_conversion_leaves_nothing(tmp_path):
    command = [*COMMAND, "convert", "-", tmp_path / "a.tfrecord"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(framed([example(0)] * 1000))
        process.stdin.flush()
        while not hidden(tmp_path) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "repair a out/b",
        "convert a out/b.csv",
        "convert a out/b.mindrecord --shards 2",
        "convert a out/old.jsonl --force",
        "head a --html out/b.html",
        "index a -o out/b.idx",
    ],
)
def test_a_copy_of_a_private_file_is_private(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    start("tfrecord", tmp_path, OLD).close()
    os.chmod("a", 0o600)
    os.mkdir("out")
    if "--force" in command:
        (tmp_path / "out/old.jsonl").touch(0o644)
    assert run(*command.split()).status == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out/*")} == {0o600}


def test_the_cache_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("RECORDIO_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "recordio").mkdir(0o755)
    start("tfrecord", tmp_path, OLD).close()
    assert read(tmp_path / "a") == OLD
    assert stat.S_IMODE((tmp_path / "recordio").stat().st_mode) == 0o700


def test_rewriting_a_file_removes_its_outdated_indexes(tmp_path):
    def write(sizes):
        with rio.TFRecordWriter(tmp_path / "a") as writer:
            for size in [*[100] * 100, *sizes, *[100] * 1000]:
                writer.write(bytes(size))

    write([84, 100])
    assert not run("index", tmp_path / "a").status
    assert not run("index", tmp_path / "a", "-o", tmp_path / "a.idx").status
    (tmp_path / "a.index").write_text("notes")
    write([200])  # The same size and samples.
    assert len(rio.Dataset(tmp_path / "a", bytes)) == 1101
    write([])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.index"]


def test_convert_does_not_put_one_file_beside_older_shards(tmp_path):
    start("tfrecord", tmp_path, NEW).close()
    target = tmp_path / "b.tfrecord"
    assert not run("convert", tmp_path / "a", target, "--shards", 8).status
    refused = run("convert", tmp_path / "a", target, "--force")
    assert refused.status == 2 and "b-00000-of-00008" in refused.err and not target.exists()
    assert not run("convert", tmp_path / "b-*", target).status
    assert read(target) == NEW


@pytest.mark.parametrize("append", [False, True])
def test_a_writer_whose_visible_file_was_written_over_raises(tmp_path, append):
    writer = rio.TFRecordWriter(tmp_path / "a", append=append)
    writer.write({"id": 0})
    writer.flush()
    (tmp_path / "a").write_bytes(framed(map(example, NEW)))
    writer.write({"id": 1})
    with pytest.raises(OSError, match=r"Another writer|was changed"):
        writer.close()
    assert set(read(tmp_path / "a")) >= set(NEW)
