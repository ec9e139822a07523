"""Killed, dropped and forked writers, full disks, and memory."""

import errno
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import recordio as rio
from tests.support.framing import framed

SUFFIXES = ["", ".gz"]
NOISE = np.random.default_rng(0).bytes(100_000)


def run(folder, code):
    prelude = "import os, sys, signal, resource, numpy as np, recordio as rio\n"
    return subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(Path(rio.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=200,
    )


def read(path):
    return list(rio.TFRecordReader(path))


def older(folder, suffix=""):
    path = folder / f"data{suffix}"
    path.write_bytes(framed([b"old"], "gzip" if suffix else None))
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("append", "flush", "expected"),
    [(False, False, [b"old"]), (False, True, [b"new"]), (True, True, [b"old", b"new"])],
)
def test_a_killed_writer(tmp_path, suffix, append, flush, expected):
    path = older(tmp_path, suffix)
    code = f"""
        writer = rio.TFRecordWriter({path.name!r}, append={append})
        writer.write(b"new")
        writer.flush() if {flush} else writer.write(os.urandom(3_000_000))
        writer.write(b"buffered")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert run(tmp_path, code).returncode == -signal.SIGKILL
    seen = []
    if suffix and flush:
        with pytest.raises(rio.TruncatedFileError):
            seen.extend(rio.TFRecordReader(path))
    assert (seen or read(path)) == expected
    assert len(list(tmp_path.glob(".data*"))) == (not flush)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("call", ["write", "write_batch", "flush", "close"])
def test_a_full_device_raises_and_goes_on_raising(compression, call):
    writer = rio.TFRecordWriter("/dev/full", compression)
    writer.write(b"a")
    arguments = {"write": [NOISE * 400], "write_batch": [{"x": [NOISE] * 400}]}.get(call, [])
    with pytest.raises(OSError, match="/dev/full") as caught:
        getattr(writer, call)(*arguments)
    assert caught.value.errno == errno.ENOSPC
    if call != "close":
        for later in (lambda: writer.write(b""), writer.flush, writer.close):
            with pytest.raises(OSError, match="earlier write failed") as caught:
                later()
            assert caught.value.errno == errno.ENOSPC
    writer.close()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_never_publishes_or_tears_a_file(tmp_path, suffix):
    path = older(tmp_path, suffix)
    before = path.read_bytes()
    code = f"""
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        for append in (False, True):
            for size in (6000, 6_000_000):
                writer = rio.TFRecordWriter({path.name!r}, append=append)
                try:
                    writer.write(os.urandom(size))
                except OSError:
                    pass
                try:
                    writer.close()
                except OSError as error:
                    print(error.errno)
                writer.close()
        writer = rio.TFRecordWriter("dropped{suffix}")
        writer.write(os.urandom(6000))
    """
    result = run(tmp_path, code)
    assert result.stdout.split() == [str(errno.EFBIG)] * 4
    assert "never closed, and is incomplete" in result.stderr
    assert path.read_bytes() == before
    assert [file.name for file in tmp_path.glob("[!.]*")] == [path.name]


def test_a_full_disk_keeps_what_an_appender_flushed(tmp_path):
    paths = [older(tmp_path, suffix) for suffix in SUFFIXES]
    code = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        for name in ("data", "data.gz"):
            try:
                with rio.TFRecordWriter(name, append=True) as writer:
                    writer.write(b"flushed")
                    writer.flush()
                    writer.write(os.urandom(6000))
            except OSError:
                print("raised")
    """
    assert run(tmp_path, code).stdout.split() == ["raised"] * 2
    assert read(paths[0]) == [b"old", b"flushed"]
    seen = []
    with pytest.raises(rio.TruncatedFileError):
        seen.extend(rio.TFRecordReader(paths[1]))
    assert seen == [b"old", b"flushed"]


def test_an_interrupted_batch_is_never_published(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    writer = rio.TFRecordWriter(tmp_path / "data")
    writer.write(NOISE * 3)
    monkeypatch.setattr(os, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        writer.write_batch({"x": [NOISE] * 100})
    monkeypatch.undo()
    with pytest.raises(OSError, match=r"KeyboardInterrupt.*remains in .*partial"):
        writer.close()
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_dropped_appender_keeps_its_records(tmp_path, suffix):
    with rio.TFRecordWriter(path := tmp_path / f"data{suffix}") as writer:
        writer.write(b"first")
    with pytest.warns(RuntimeWarning, match="was never closed$"):
        rio.TFRecordWriter(path, append=True).write(b"second")
    assert read(path) == [b"first", b"second"]


@pytest.mark.parametrize(
    "ending",
    [
        "kept = fill()",
        "kept = fill(); 1 / 0",
        "kept = fill(); sys.exit(1)",
        "kept = fill(); signal.signal(15, lambda *_: sys.exit()); os.kill(os.getpid(), 15)",
        "fill(ZeroDivisionError)",
        "fill(KeyboardInterrupt)",
        "context.Process(target=fill).start()",
        "context.Process(target=fill, args=[KeyError]).start()",
        "pool = context.Pool(1); pool.apply_async(fill, [KeyError]); pool.close(); pool.join()",
    ],
)
def test_a_writer_that_is_open_at_exit(tmp_path, ending):
    code = f"""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        def fill(error=None):
            writer = rio.TFRecordWriter("data.gz")
            for _ in range(7):
                writer.write(bytes(100_000))
            if error:
                raise error
            return writer
        {ending}
    """
    assert "was never closed" in run(tmp_path, code).stderr
    (path,) = tmp_path.iterdir()
    assert path.name.endswith(".partial")
    assert read(path) == [bytes(100_000)] * 7


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.forks_beside_threads
def test_a_forked_child_leaves_the_file_to_its_parent(tmp_path, append):
    code = f"""
        with rio.TFRecordWriter("data.gz", append={append}) as writer:
            writer.write(bytes(600_000))
            writer.write(b"buffered")
            if not os.fork():
                try:
                    writer.write(b"child")
                except RuntimeError as error:
                    print(error)
                with rio.TFRecordWriter("own.gz") as own:
                    own.write(bytes(600_000))
                writer.close()
                sys.exit()
            os.wait()
            assert os.path.exists("data.gz") == {append}
            writer.write(b"parent")
    """
    result = run(tmp_path, code)
    assert "belongs to the process that opened it" in result.stdout
    assert (result.returncode, "never closed" in result.stderr) == (0, False)
    assert read(tmp_path / "data.gz") == [bytes(600_000), b"buffered", b"parent"]
    assert read(tmp_path / "own.gz") == [bytes(600_000)]


def test_writing_while_the_interpreter_exits(tmp_path):
    code = """
        import atexit
        @atexit.register
        def save():
            with rio.TFRecordWriter("data.gz") as writer:
                writer.write_batch({"x": np.zeros((2000, 1000), np.float32)})
    """
    assert not run(tmp_path, code).stderr
    assert len(read(tmp_path / "data.gz")) == 2000


def test_standard_output(tmp_path):
    code = """
        os.dup2(os.open("data", os.O_WRONLY | os.O_APPEND), 1)
        with rio.TFRecordWriter("/dev/stdout") as writer:
            writer.write(b"new")
    """
    path = older(tmp_path)
    assert run(tmp_path, code).returncode == 0
    assert read(path) == [b"old", b"new"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="freed memory is held")
@pytest.mark.measures_memory
@pytest.mark.parametrize(
    ("columns", "compression"),
    [
        ("{'x': table}", None),
        ("{'x': table}", "gzip"),
        ("{'x': table.view('>u8')[::-1, ::2], 'y': table[:, 3]}", None),
        ("{'x': rio.RaggedArray(table.reshape(-1), np.arange(rows + 1) * 1024)}", None),
    ],
)
def test_ten_times_the_mapped_rows_need_no_more_memory(tmp_path, columns, compression):
    code = f"""
        for rows in (4000, 40_000):
            with open("table", "wb") as file:
                file.truncate(rows * 4096)
            table = np.memmap("table", np.float32, "r", shape=(rows, 1024))
            with rio.TFRecordWriter(os.devnull, {compression!r}) as writer:
                writer.write_batch({columns})
            del table
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    small, large = map(int, run(tmp_path, code).stdout.split())
    assert large - small < 12_000  # In KiB. The second table has 160,000.


def test_changes_to_a_mapped_array_are_kept(tmp_path):
    np.zeros((1000, 1024), np.float32).tofile(tmp_path / "table")
    for mode in ("c", "r+"):
        table = np.memmap(tmp_path / "table", np.float32, mode, shape=(1000, 1024))
        table += 1
        with rio.TFRecordWriter(tmp_path / "data") as writer:
            writer.write_batch({"x": table})
        assert (table == 1).all()
        assert set(read(tmp_path / "data")) == {rio.encode_example({"x": np.ones(1024)})}
