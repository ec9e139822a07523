"""Tables and folders that can be read in two ways, and those that only seem so."""

import contextlib
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.support.command import COMMAND
from tests.support.converting import convert, refused, rows_of
from tests.support.images import random_png


def read(*arguments):
    convert(*arguments, "out.parquet", "--force")
    return [tuple(row.values()) for row in rows_of("out.parquet")]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("city", "encoding"),
    [("Москва", "cp1251"), ("北京", "gbk"), ("Łódź", "cp1250"), ("Köln", "cp1252")],
)
def test_other_encodings_must_be_named(name, city, encoding):
    start, row = ("city\n", "%s\n") if name == "a.csv" else ("\n", '{"city": "%s"}\n')
    Path(name).write_bytes((start + row % "Rome" * 5000 + row % city).encode(encoding))
    message = refused(1, name, "b.tfrecord")
    assert "line 5002" in message and "--encoding" in message
    assert read(name, "--encoding", encoding)[-1] == (city,)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_must_be_named(encoding):
    for name in ("a.csv", "a"):
        Path(name).write_bytes(b"a,b\nx,1\n".decode().encode(encoding))
        assert read(name, "--encoding", encoding) == [("x", 1)]
    assert "--encoding utf-16-le" in refused(1, "a.csv", "b.tfrecord")


@pytest.mark.parametrize(
    ("content", "line", "option", "rows"),
    [
        ('t\tn\n"Hi\t1\nso\t2\nbye"\t3\n', 2, "--no-quotes", [('"Hi', 1), ("so", 2), ('bye"', 3)]),
        ('t\tn\n"Hi\t1\nso\tbye"\n', 2, "--no-quotes", [('"Hi', "1"), ("so", 'bye"')]),
        ('n|t\n1|"Hi\n2|bye"\n', 2, "--no-quotes", [(1, '"Hi'), (2, 'bye"')]),
        ('n,t\n1,"Hi\n2,bye"\n', 2, "--no-quotes", [(1, '"Hi'), (2, 'bye"')]),
        ('n,t\n1,"Hi\n2,bye"\n', 2, "--quotes", [(1, "Hi\n2,bye")]),
        ('t\tn\n"Hi" he said\t1\n', 2, "--no-quotes", [('"Hi" he said', 1)]),
        ('t\tn\n"Hi\t1\n', 2, "--no-quotes", [('"Hi', 1)]),
        ('t\tn\n"Hi"\t1\n5" disk\t2\n', 2, "--no-quotes", [('"Hi"', 1), ('5" disk', 2)]),
        ("a.jpg,cat\nb.jpg,dog\n", 1, "--header-line 0", [("a.jpg", "cat"), ("b.jpg", "dog")]),
        ("x,cat\ny,dog\nz,cat\n", 1, "--header-line 0", [("x", "cat"), ("y", "dog"), ("z", "cat")]),
        ("good,1\nbad,0\n", 1, "--header-line 0", [("good", 1), ("bad", 0)]),
        ("u_1,Al\nu_2,Bo\n", 1, "--header-line 0", [("u_1", "Al"), ("u_2", "Bo")]),
        (
            "2024-01-31,x\n2024-02-01,y\n",
            1,
            "--header-line 0",
            [("2024-01-31", "x"), ("2024-02-01", "y")],
        ),
        ("word\nan\nword\n", 3, "--header-line 1", [("an",), ("word",)]),
        ("text\nOh, no\nSo, yes\n", 1, "--delimiter tab", [("Oh, no",), ("So, yes",)]),
        ("id,n\n1,5\n2,6\nTotal,11\n", 4, "--footer-rows 1", [(1, 5), (2, 6)]),
        ("id,n\nx,5\ny,6\nTOTAL,11\n", 4, "--footer-rows 0", [("x", 5), ("y", 6), ("TOTAL", 11)]),
        ("id;n\nx;5,5\ny;6\n;11,5\n", 4, "--footer-rows 1", [("x", 5.5), ("y", 6)]),
        ("id,n\n1,5\n2,6\nYhteensä,11\n", 4, "--footer-rows 1", [(1, 5), (2, 6)]),
        ("id,n\n1,5\n,\nSource: us,\n", 4, "--footer-rows 1", [(1, 5)]),
        ("id,n\n1,5\n2,6\n(2 rows)\n", 4, "--footer-rows 1", [(1, 5), (2, 6)]),
    ],
)
def test_a_doubt_is_an_error_that_an_option_settles(content, line, option, rows):
    Path("a.csv").write_text(content)
    message = refused(1, "a.csv", "b.tfrecord")
    assert f"line {line}:" in message and option.split()[0] in message
    assert read("a.csv", *option.split()) == rows


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('n,t\n1,"Dear Al\nthanks, Bo"\n', [(1, "Dear Al\nthanks, Bo")]),
        ('n\tt\n1\t"a ""b""\nc"\n', [(1, 'a "b"\nc')]),
        ('n\tt\n1\t5" disk\n', [(1, '5" disk')]),
        ("file,label\na.jpg,cat\nfile,label\nb.jpg,dog\n", [("a.jpg", "cat"), ("b.jpg", "dog")]),
        ("n\n1\nn\n2\n", [(1,), (2,)]),
        ("col1,col2\nval1,val2\n", [("val1", "val2")]),
        ("land,2020,2021\nPeru,5,6\n", [("Peru", 5, 6)]),
        ("id,0,1\nx,5,6\n", [("x", 5, 6)]),
        ("word,n\nword,9\nan,8\ntotal,5\n", [("word", 9), ("an", 8), ("total", 5)]),
        ("n,t\n1,x\n2,y\n3,\n", [(1, "x"), (2, "y"), (3, None)]),
        ('"t"\n"x"\n""\n', [("x",), ("",)]),
    ],
)
def test_what_leaves_no_doubt_is_read(content, rows):
    Path("a.csv").write_text(content)
    assert read("a.csv") == rows


@pytest.mark.parametrize("row", ["kg,cm", "Subtotal,2"])
def test_a_row_that_would_turn_numbers_into_text(row):
    Path("a.csv").write_text(f"a,b\n1,2\n{row}\n3,4\n5,6\n")
    message = refused(1, "a.csv", "b.tfrecord")
    assert "line 3" in message and "--text" in message
    assert read("a.csv", "--text", "a", "--text", "b")[1] == tuple(row.split(","))


def test_joined_files_whose_columns_differ_in_order():
    Path("a.csv").write_text("a,b\n1,2\nb,a\n3,4\n")
    assert "line 3: it repeats the header in another order" in refused(1, "a.csv", "b.tfrecord")


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@pytest.mark.parametrize(
    "rows",
    [
        [{"a": "x", "b": "y"}, {"a": "a", "b": "b"}],
        [{"a": "x", "n": 1}, {"a": "Total", "n": 1}],
        [{"a": "x\ny"}, {"a": "so, z"}],
    ],
)
def test_written_tables_leave_no_doubt(rows, suffix):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    convert("a.jsonl", f"a.{suffix}")
    assert read(f"a.{suffix}") == [tuple(row.values()) for row in rows]


def test_a_record_that_would_be_an_empty_row_is_refused():
    Path("a.jsonl").write_text('{"a": "x"}\n{}\n')
    assert "a record has no values" in refused(1, "a.jsonl", "a.csv")
    assert not Path("a.csv").exists()


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl"])
def test_values_cannot_act_on_a_terminal(format):
    text = "a\x1b[2J\x9b\x7f\u202e\rb"
    Path("a.jsonl").write_text(json.dumps({text: text, "n": 1}))
    command = [*COMMAND, "convert", "a.jsonl", "-", "--to", format]
    screen, device = pty.openpty()
    subprocess.run(command, stdout=device, env={**os.environ, "TERM": "dumb"}, check=True)
    os.close(device)
    shown = b""
    with contextlib.suppress(OSError):  # How Linux ends a terminal.
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert shown.count(b"[2J") == 2
    assert shown.decode().replace("\r\n", "").replace("\t", "").isprintable()
    Path(f"b.{format}").write_bytes(subprocess.check_output(command))
    assert read(f"b.{format}") == [(text, 1)]


def pictures(*folders):
    for folder in folders:
        Path("set", folder).mkdir(parents=True, exist_ok=True)
        Path("set", folder, "a.png").write_bytes(random_png(2, 8))


def classes(*arguments):
    return [row[1:3] for row in read(*arguments)]


@pytest.mark.parametrize(
    "folders",
    [
        ["train/cat", "train/dog", "val/cat"],
        ["fold1/cat", "fold1/dog", "fold2/cat"],
        ["photos/cat", "photos/dog"],
        ["test", "train/cat", "train/dog"],
    ],
)
def test_splits_are_not_taken_for_classes(folders):
    pictures(*folders)
    assert "2 for 'cat', 'dog'" in refused(1, "set", "a.rec")
    assert classes("set", "--class-level", "2") == [
        (int(each.endswith("dog")), each[-3:]) for each in folders if "/" in each
    ]


@pytest.mark.parametrize("folders", [["car", "train"], ["n01/images", "n02/images"]])
def test_classes_that_look_like_something_else(folders):
    pictures(*folders)
    assert classes("set") == list(enumerate(each.split("/")[0] for each in folders))


def test_a_split_that_lacks_a_class_keeps_the_labels():
    pictures("train/cat", "train/dog", "val/dog")
    assert classes("set/val") == [(1, "dog")]


def test_no_image_is_left_out_unasked():
    pictures("cat", ".")
    Path("set/cat/1234").write_bytes(random_png(2, 8))
    assert "a.png: it lies in no class's folder" in refused(1, "set", "a.rec")
    assert classes("set", "--class-level", "1") == [(0, "cat")] * 2
