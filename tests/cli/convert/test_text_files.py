import gzip
from pathlib import Path

import pytest

from tests.support.converting import convert, refused, rows_of

CLEAN = "id,name,price,count\n007,Zoë,1234.5,3\n010,Bo,0.25,\n123,,-2,1000\n"
ROWS = [
    {"id": "007", "name": "Zoë", "price": 1234.5, "count": 3},
    {"id": "010", "name": "Bo", "price": 0.25, "count": None},
    {"id": "123", "name": None, "price": -2.0, "count": 1000},
]
SEMICOLONS = CLEAN.replace(",", ";")


def saved(content, name):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(content, *options, name="a.csv"):
    outcome = convert(saved(content, name), "out.parquet", "--force", *options)
    return rows_of("out.parquet"), outcome.err


CSV_FORMS = {
    "clean": (CLEAN, ""),
    "semicolons": (SEMICOLONS, ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", "|"), ""),
    "spaces": (CLEAN.replace(",", ", "), ""),
    "sep": ("sep=;\r\n" + SEMICOLONS, ""),
    "bom": ("\ufeff" + CLEAN, ""),
    "utf-16": (CLEAN.encode("utf-16"), ""),
    "utf-16-be": (f"\ufeff{CLEAN}".encode("utf-16-be"), ""),
    "joined": (CLEAN.replace("010", "id,name,price,count\n010"), "repeat its header"),
    "joined with marks": (
        "\ufeff" + CLEAN.replace("010", '\ufeff"id","name","price","count"\r\n010'),
        "repeat its header",
    ),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "no end": (CLEAN.rstrip(), ""),
    "empty rows": ("\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"), ""),
    "trailing separators": (CLEAN.replace("\n", ",,\n"), ""),
    "all quoted": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], ""),
    "title": ("Prices\n" + CLEAN, "took line 2"),
    "padded title": ("Prices, May;;;\nBy:;me;;\n;;;\n" + SEMICOLONS, "took line 4"),
    "remarks": ("# made by hand, in May\n" + CLEAN, "took line 2"),
    "decimal commas": (SEMICOLONS.replace(".", ","), "decimal mark: 'price'"),
    "thousands": (
        SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("1000", "1.000"),
        "mark",
    ),
    "us thousands": (CLEAN.replace("1234.5", '"1,234.5"').replace("1000", '"1,000"'), "thousands"),
    "spaced thousands": (CLEAN.replace("1234", "1\u00a0234").replace("1000", "1 000"), ""),
    "NA": (CLEAN.replace("0.25,", "0.25,NA"), "'NA' was read as missing: 'count'"),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
}


@pytest.mark.parametrize("form", CSV_FORMS)
@pytest.mark.parametrize("name", ["a.csv", "a"])
def test_csv_as_people_save_it(form, name):
    content, remark = CSV_FORMS[form]
    rows, notes = read(content, name=name)
    assert repr(rows) == repr(ROWS)
    assert remark in notes and bool(remark) == bool(notes)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2\n3\n", "line 3: expected 2 cells, found 1"),
        ("a,b\n1,2\n3,4,5\n", "line 3: expected 2 cells, found 3"),
        ("a,b\nx,2,3\ny,4,5\n", "line 2: expected 2 cells, found 3"),
        ("x\n1,5\n2,5\n", "--delimiter"),
        ('a,b\n"1\n2",3\n4,"5\n', "line 4: a quote opens a cell that never ends"),
        ('a,b\n"x"y,1\n', "line 2: a quoted cell goes on"),
        ("1,2.5\n3,4\n", "--header-line 0"),
        ("a;b\nx;1,234\n", "line 2, column 'b': '1,234' may be a fraction"),
        ("a;b\nx;1.234\n", "--decimal"),
        ("a\né\n".encode() + b"\xe9\n", "line 3: b'\\xe9' is not utf-8"),
        (CLEAN.encode("utf-16")[:-1], "is not utf-16"),
        (gzip.compress(CLEAN.encode())[:-4], "ends early"),
        ("<!DOCTYPE html>\n<p>404", "an HTML page"),
        (b"PK\3\4" + bytes(30), "ZIP"),
    ],
)
def test_csv_faults(content, words):
    assert words in refused(1, saved(content, "a.csv"), "b.tfrecord")


@pytest.mark.parametrize(
    ("content", "options", "rows", "remark"),
    [
        ("a;b\nx;1,234\n", ["--decimal", ","], [{"a": "x", "b": 1.234}], "decimal mark"),
        ("a;b\nx;1,234\n", ["--decimal", "."], [{"a": "x", "b": 1234}], "thousands"),
        ("x\n1,5\n", ["--delimiter", ";"], [{"x": 1.5}], ""),
        ("1,2\n", ["--header-line", "0"], [{"column_1": 1, "column_2": 2}], ""),
        ("a,b\n1,2\n3,4\n", ["--header-line", "2"], [{"1": 3, "2": 4}], ""),
        ("a\n1.50\n", ["--text", "a"], [{"a": "1.50"}], ""),
        ("名\n語\n".encode("shift_jis"), ["--encoding", "shift_jis"], [{"名": "語"}], ""),
        (",a,a\n1,2,3\n", [], [{"column_1": 1, "a": 2, "a_2": 3}], "repeats 'a'"),
        ("a\n1\n2\n3 kg\n", [], [{"a": "1"}, {"a": "2"}, {"a": "3 kg"}], "'3 kg' in line 4"),
        (f"a\n{2**64}\n", [], [{"a": str(2**64)}], "64 bits"),
        ("a\n1e999\n", [], [{"a": "1e999"}], "64 bits"),
        (f"a\n{2**53 + 1}\n0.5\n", [], [{"a": str(2**53 + 1)}, {"a": "0.5"}], "became text"),
        ("a\n+491701234567\n", [], [{"a": "+491701234567"}], ""),
        ("a\n1_000\n\u0661\n", [], [{"a": "1_000"}, {"a": "\u0661"}], ""),
        ("a\n'tis\nNA\n", [], [{"a": "'tis"}, {"a": "NA"}], ""),
        ("a\n5%\n", [], [{"a": "5%"}], "has a unit"),
        ("a\nx\nTotal\n", [], [{"a": "x"}, {"a": "Total"}], ""),
        ("a\nTRUE\nfalse\n", [], [{"a": True}, {"a": False}], ""),
    ],
)
def test_csv_readings(content, options, rows, remark):
    found, notes = read(content, *options)
    assert repr(found) == repr(rows)
    assert remark in notes


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "0.5", 1.0, 0.5),
        ("10", "007", "10", "007"),
        ("", "7", None, 7),
        ("1.500", "0,5", 1500.0, 0.5),
    ],
)
def test_a_csv_column_that_changes_late(early, late, first, last):
    rows, _ = read("a;b\n" + f"{early};{'x' * 300}\n" * 4000 + f"{late};x\n")
    assert repr((len(rows), rows[0]["a"], rows[-1]["a"])) == repr((4001, first, last))


def test_several_csv_files_share_their_types():
    saved("a,b\n1,x\n", "1.csv")
    saved("b;a\ny;0,5\n", "2.csv")
    convert("*.csv", "out.parquet")
    assert rows_of("out.parquet") == [{"a": 1.0, "b": "x"}, {"a": 0.5, "b": "y"}]
    saved("a\n1\n", "3.csv")
    assert "3.csv: it lacks columns that other files have: 'b'" in refused(1, "*.csv", "b.jsonl")


LINES = '{"a": 1, "b": "é\u2028"}\n{"b": null, "a": 2.5}\n'


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n{", "\n\ufeff{"),
        "\n" + LINES.replace("\n", "\r\n \r\n"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.rstrip().encode()),
    ],
)
def test_json_lines_as_people_save_them(content):
    assert read(content, name="a")[0] == [{"a": 1.0, "b": "é\u2028"}, {"a": 2.5, "b": None}]


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "0.5", 1.0, 0.5),
        ("1", str(2**64 - 1), 1, 2**64 - 1),
        ("null", "[1]", None, [1]),
        ("[]", "[[1]]", [], [[1]]),
        ("1", "[2, 3]", [1], [2, 3]),
        ('"a"', '{"b64": "/w=="}', b"a", b"\xff"),
    ],
)
def test_a_json_key_that_changes_late(early, late, first, last):
    content = f'{{"a": {early}, "b": "{"x" * 300}"}}\n' * 3000 + f'{{"a": {late}, "c": 1}}'
    rows, _ = read(content, name="a.jsonl")
    assert repr((len(rows), rows[0]["a"], rows[-1]["a"])) == repr((3001, first, last))
    assert (rows[0]["c"], rows[-1]["c"]) == (None, 1)


def test_nested_objects():
    content = '{"a": {"b": 1, "c": [{"d": 2}, {"d": 3}]}, "e": [null]}\n{"a": {"b": 4, "c": []}}'
    rows, notes = read(content, "--drop", "e", name="a.jsonl")
    assert rows == [{"a/b": 1, "a/c/d": [2, 3]}, {"a/b": 4, "a/c/d": []}]
    assert "'a/b', 'a/c/d'" in notes


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": 1}\n\n{"a": "x"}', "line 3, column 'a': expected a number"),
        ('{"a": 1}\n{"a": true}', "line 2, column 'a': expected a number"),
        ('{"a": 1}\n{"a": 2', "line 2: it is no JSON"),
        ('{"a": 1, "a": 2}', "'a' is there twice"),
        ('{"a": {"b": 1}, "a/b": 2}', "'a/b' is there twice"),
        ('[{"a": 1}]', "jq"),
        ('{\n "a": 1\n}', "spans lines"),
        ('{"a": [1]}\n{"a": [null]}', "line 2, column 'a': a list holds null"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"\\ud800": 1}', "not valid Unicode"),
        ('{"a": {"b64": "?"}}', "line 1"),
        (f'{{"a": 1}}\n{{"a": {2**64}}}', "line 2, column 'a': no 64-bit type"),
        (f'{{"a": -1}}\n{{"a": {2**63}}}', "no 64-bit type"),
        (f'{{"a": {2**53 + 1}}}\n{{"a": 0.5}}', "would round"),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", "nest more than"),
        ('{"a": ' + "[" * 200_000, "nests too deeply"),
        ("\n".join(f'{{"{key}": 1}}' for key in range(10_001)), "10,000 different keys"),
    ],
    ids=lambda value: value[:30],
)
def test_json_faults(content, words):
    assert words in refused(1, saved(content, "a.jsonl"), "b.csv")


@pytest.mark.parametrize("target", ["b.tfrecord", "b.jsonl", "b.csv", "b.parquet"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "n,void\n1,\n"),
        ("a.jsonl", '{"n": 1, "void": null}\n'),
        ("a.jsonl", '{"n": 1, "void": {}}\n'),
    ],
)
def test_a_column_with_no_values_is_kept_or_mentioned(name, content, target):
    outcome = convert(saved(content, name), target)
    is_kept = target in ("b.csv", "b.parquet")
    assert ("void" in outcome.out) == is_kept
    assert ("have no values: 'void'" in outcome.err) != is_kept


def test_an_empty_object_among_others_is_missing():
    lines = '{"a": {}, "m": [{"x": 1, "y": {}}]}\n{"a": {"b": 2}, "m": [{"x": 3, "y": {}}]}\n'
    convert(saved(lines, "a.jsonl"), "a.parquet")
    assert rows_of("a.parquet") == [{"a/b": None, "m/x": [1]}, {"a/b": 2, "m/x": [3]}]


def test_nested_fields_keep_their_place():
    convert(saved('{"z": 1, "m": {"y": 2}, "a": 3}\n', "a.jsonl"), "a.csv")
    assert Path("a.csv").read_text().split() == ["z,m/y,a", "1,2,3"]


@pytest.mark.parametrize("rest", ["", "bye\n"])
def test_a_comma_in_a_single_column_makes_no_header(rest):
    saved(f"text\nhello\nwell, then\n{rest}", "a.csv")
    assert "line 3: expected 1 cell, found 2" in refused(1, "a.csv", "a.parquet")
    convert("a.csv", "a.parquet", "--delimiter", "tab")
    assert rows_of("a.parquet")[:2] == [{"text": "hello"}, {"text": "well, then"}]
