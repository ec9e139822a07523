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
        ("0,1\n0,2\n1,2\n", 1, "--header-line 0", [(0, 1), (0, 2), (1, 2)]),
        ("0,1\n1,1\n0,1\n0,0\n1,0\n", 1, "--header-line 1", [(1, 1), (0, 1), (0, 0), (1, 0)]),
        ("0,1\n0,1\n", 1, "--header-line 0", [(0, 1), (0, 1)]),
        ("0,1\n0.5,1.5\n", 1, "--header-line 0", [(0, 1), (0.5, 1.5)]),
        ("0,1,2,3\n3,1,2,0\n", 1, "--header-line 0", [(0, 1, 2, 3), (3, 1, 2, 0)]),
        ("x,0,1\ny,2,3\n", 1, "--header-line 0", [("x", 0, 1), ("y", 2, 3)]),
        ("x,2020,2021\ny,1999,2004\n", 1, "--header-line 1", [("y", 1999, 2004)]),
        ("a,b\nx,y\na,b\n", 3, "--header-line 1", [("x", "y"), ("a", "b")]),
        ("a,b\nx,NA\na,b\n", 3, "--header-line 1", [("x", "NA"), ("a", "b")]),
        ("a,b\nx,y\nb,a\n", 3, "--header-line 1", [("x", "y"), ("b", "a")]),
        ("a,?\nx,5\na,?\n", 3, "--header-line 0", [("a", "?"), ("x", "5"), ("a", "?")]),
        ("tom,ann\nann,joe\n", 1, "--header-line 0", [("tom", "ann"), ("ann", "joe")]),
        (
            "alice,paris\nbob,rome\ncarol,oslo\n",
            1,
            "--header-line 0",
            [("alice", "paris"), ("bob", "rome"), ("carol", "oslo")],
        ),
        ("text\nOh, no\nSo, yes\n", 1, "--delimiter tab", [("Oh, no",), ("So, yes",)]),
        ("id,n\n1,5\n2,6\nTotal,11\n", 4, "--footer-rows 1", [(1, 5), (2, 6)]),
        ("id,n\nx,5\ny,6\nTOTAL,11\n", 4, "--footer-rows 0", [("x", 5), ("y", 6), ("TOTAL", 11)]),
        ("id;n\nx;5,5\ny;6\n;11,5\n", 4, "--footer-rows 1", [("x", 5.5), ("y", 6)]),
        ("id,n\n1,5\n2,6\nYhteensä,11\n", 4, "--footer-rows 1", [(1, 5), (2, 6)]),
        ("k,n\nx,1\ny,2\nAll,3\n", 4, "--footer-rows 1", [("x", 1), ("y", 2)]),
        ("k,n\nx,9\ny,-4\nAll,5\n", 4, "--footer-rows 1", [("x", 9), ("y", -4)]),
        ("k,n\nx,10\ny,20\nTotal (2 items),30\n", 4, "--footer-rows 1", [("x", 10), ("y", 20)]),
        ("k,a,All\nx,1,1\ny,3,3\nAll,2,2\n", 4, "--footer-rows 1", [("x", 1, 1), ("y", 3, 3)]),
        ("k,a,b\nx,12,7\ny,5,9\nKaikki,17,16\n", 4, "--footer-rows 1", [("x", 12, 7), ("y", 5, 9)]),
        ("k,n\nx,31\ny,8\nz,45\nUK,84\n", 5, "--footer-rows 1", [("x", 31), ("y", 8), ("z", 45)]),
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
        ("0,1\nx,5\n", [("x", 5)]),
        (",0,1\n0,5,6\n1,7,9\n", [(0, 5, 6), (1, 7, 9)]),
        ("0,1,2,3\n0.5,1.0,2.0,3.0\n", [(0.5, 1, 2, 3)]),
        ("name,city\nolga,paris\npeter,rome\n", [("olga", "paris"), ("peter", "rome")]),
        ("animal,sound\ncat,meow\ndog,woof\n", [("cat", "meow"), ("dog", "woof")]),
        ("k,n\nx,25\ny,30\nz,55\n", [("x", 25), ("y", 30), ("z", 55)]),
        ("k,n\nw,10\nx,20\ny,30\nz,60\n", [("w", 10), ("x", 20), ("y", 30), ("z", 60)]),
        ("a,b\n11,12\n22,24\n33,36\n", [(11, 12), (22, 24), (33, 36)]),
        ("n,t\n10,x\n20,y\n30,\n", [(10, "x"), (20, "y"), (30, None)]),
        ("k,n\nSome,4\nFew,2\nAll,9\n", [("Some", 4), ("Few", 2), ("All", 9)]),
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


def test_totals_far_below_the_first_rows():
    rows = "".join(f"k{number},{number % 7}\n" for number in range(700))
    Path("a.csv").write_text(f"k,n\n{rows}Everything,2100\n")
    assert "line 702" in refused(1, "a.csv", "b.tfrecord")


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
