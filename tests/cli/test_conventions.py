"""What holds for every command."""

import contextlib
import gzip
import os
import pty
import signal
import subprocess
import sys

import pytest

import recordio
from recordio.cli.output._terminal import byte_size, printable
from tests.support.command import COMMAND, FORMATS, run, spawn, write_rows
from tests.support.framing import frame, framed

READERS = ["inspect", "head", "count", "verify", "index"]
HOSTILE = "\x1b]0;title\x07\x1b[31m\x9b2J\u202e[bold red]<b>\r\nend"


def test_version_and_help():
    assert run("--version") == (0, f"recordio {recordio.__version__}\n", "")
    assert all(name in run("--help").out for name in [*READERS, "repair"])
    assert run("head", "-h").status == 0
    assert run().status == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["nothing"],
        ["count"],
        ["count", "--wrong", "x"],
        ["count", "-", "-"],
        ["head", "x", "-n", "-1"],
        ["head", "x", "--json", "--html", "y"],
        ["inspect", "x", "--sample", "0"],
        ["repair", "x"],
    ],
)
def test_wrong_usage_is_one_line_and_status_2(arguments):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("name", ["absent", "*.none", "."])
def test_a_path_without_files_is_wrong_usage(tmp_path, command, name):
    status, out, err = run(command, tmp_path / name)
    assert (status, out) == (2, "")
    assert str(tmp_path) in err


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"<!DOCTYPE html><html>Not found</html>", "an HTML page"),
        (b"a,b\n1,2\n" * 10, "a text file; `recordio convert`"),
        (gzip.compress(b"a,b\n1,2\n" * 10, mtime=0), "a text file inside gzip"),
    ],
    ids=["html", "csv", "csv.gz"],
)
def test_a_file_of_another_kind_is_named(tmp_path, command, content, kind):
    (path := tmp_path / "data.tfrecord").write_bytes(content)
    status, out, err = run(command, path)
    assert status == 1
    assert kind in out + err
    assert "checksum" not in out + err
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_file_without_records_is_sound(tmp_path, command, format):
    assert run(command, write_rows(tmp_path, format, 0)).status == 0


@pytest.mark.parametrize("format", FORMATS)
def test_count_prints_the_number_alone(tmp_path, format):
    path = write_rows(tmp_path, format, 1234)
    for paths in ([path], [tmp_path], [tmp_path / "data*"], ["--", path]):
        assert run("count", *paths) == (0, "1234\n", "")
    assert run("count", path, path).out == "2468\n"
    os.truncate(path, path.read_bytes().index(b"row 01000"))
    status, out, err = run("count", path)
    assert (status, out) == (1, "")
    assert "the file ends" in err


def test_count_loads_neither_typer_nor_rich(tmp_path):
    script = (
        "import sys; before = set(sys.modules);"
        "import recordio; from recordio.cli._main import main; main(sys.argv[1:]);"
        "loaded = {name.partition('.')[0] for name in set(sys.modules) - before};"
        "print({'typer', 'rich', 'google', 'PIL'} & loaded)"
    )
    command = [sys.executable, "-c", script, "count", write_rows(tmp_path, "tfrecord")]
    assert subprocess.check_output(command, text=True) == "20\nset()\n"


@pytest.mark.parametrize("format", ["tfrecord", "rec"])
@pytest.mark.parametrize("command", [["count"], ["head", "--json"], ["verify"], ["inspect"]])
def test_stdin_gives_what_the_file_gives(tmp_path, format, command):
    path = write_rows(tmp_path, format)
    piped, named = spawn(*command, "-", input=path.read_bytes()), run(*command, path)
    assert piped.status == 0
    unlike = ("Files", "# For")
    assert [line for line in piped.out.decode().splitlines() if not line.startswith(unlike)] == [
        line for line in named.out.splitlines() if not line.startswith(unlike)
    ]


def test_mindrecord_on_stdin_must_be_a_file(tmp_path):
    path = write_rows(tmp_path, "mindrecord")
    with open(path, "rb") as file:
        assert spawn("count", "-", stdin=file).out == b"20\n"
    status, _, err = spawn("count", "-", input=path.read_bytes())
    assert status == 2
    assert b"save it first" in err


@pytest.mark.parametrize("arguments", [["head", "-n", "9999", "--json"], ["count"]])
def test_a_closed_pipe_is_quiet(tmp_path, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, *arguments, write_rows(tmp_path, "tfrecord", 2000)]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, timeout=120)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_a_failure(tmp_path):
    with open("/dev/full", "wb") as full:
        command = [*COMMAND, "count", write_rows(tmp_path, "tfrecord")]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (1, b"error: No space left on device\n")


@pytest.mark.parametrize("arguments", [["count", "-"], ["verify", "-"], ["repair", "-", "out"]])
def test_ctrl_c_is_quiet_and_leaves_no_file(tmp_path, arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as process:
        process.stdin.write(frame(b"x" * 1000) * 8000)  # It returns once the command is reading.
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
        assert process.stdout.read() + process.stderr.read() == b""
    assert os.listdir(tmp_path) == []


def test_progress_shows_on_a_terminal_and_stays_out_of_stdout():
    screen, device = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": device}
    with subprocess.Popen([*COMMAND, "count", "-"], env=environment, **pipes) as process:
        os.close(device)
        process.stdin.write(framed([b"x" * 1000] * 3))
        process.stdin.flush()
        drawn = b""
        while b"3 records" not in drawn:
            drawn += os.read(screen, 4096)
        process.stdin.close()
        with contextlib.suppress(OSError):  # How Linux ends a terminal.
            while chunk := os.read(screen, 4096):
                drawn += chunk
        assert process.stdout.read() == b"3\n"
    os.close(screen)
    assert b"Counting" in drawn
    assert drawn.endswith(b"\x1b[2K")


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("is_cut", [False, True])
def test_names_keys_and_values_stay_text(tmp_path, command, is_cut):
    data = framed([recordio.encode_example({HOSTILE: HOSTILE})] * 2)
    (tmp_path / HOSTILE).write_bytes(data[:-1] if is_cut else data)
    _, out, err = run(command, tmp_path / HOSTILE)
    assert all(
        line.isprintable() and not line.startswith("end") for line in (out + err).split("\n")
    )
    if command in ("head", "inspect"):
        assert printable(HOSTILE) in out


def test_an_extra_argument_stays_text():
    assert run("repair", "a", "b", HOSTILE).err.rstrip("\n").isprintable()


def test_an_ascii_locale_gets_escapes(tmp_path):
    (path := tmp_path / "data").write_bytes(framed([recordio.encode_example({"名": "é"})]))
    status, out, _ = spawn("head", path, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert status == 0
    assert rb"\u540d  '\xe9'" in out


def test_spelling():
    assert printable("a\udcff\t名 [b]") == "a\\xff\\t名 [b]"
    sizes = [byte_size(size) for size in (1, 999, 1000, 999_990, 5 * 10**18)]
    assert sizes == ["1 byte", "999 bytes", "1.0 kB", "1.0 MB", "5000.0 PB"]


@pytest.mark.parametrize(
    ("name", "cause"), [("", "is empty"), ("no-such-protocol://data", "no-such-protocol")]
)
def test_a_name_that_can_be_no_file_is_wrong_usage(tmp_path, name, cause):
    pytest.importorskip("fsspec")
    path = write_rows(tmp_path, "tfrecord")
    for arguments in (["count"], ["repair", path], ["head", path, "--html"], ["index", path, "-o"]):
        status, out, err = run(*arguments, name)
        assert (status, out) == (2, "")
        assert cause in err


def test_a_url_that_can_only_be_read_is_wrong_usage_as_a_target(tmp_path):
    status, _, err = run("repair", write_rows(tmp_path, "tfrecord"), "memory://out?a=b")
    assert status == 2
    assert "can only be read" in err
