import base64
import html.parser
import io
import json
import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import recordio
from recordio import mxnet
from recordio.cli.output._json_values import from_json, json_line, to_json
from recordio.cli.output._readable import readable
from tests.support.command import FORMATS, content, run, strict_json, write_rows
from tests.support.framing import framed


def write(folder, *payloads):
    (path := folder / "data").write_bytes(framed(payloads))
    return path


def image_file(kind, size):
    Image.new("RGB", size, (200, 30, 30)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_it_shows_as_many_records_as_asked(tmp_path, format):
    path = write_rows(tmp_path, format, 7)
    assert run("head", path).out.count(f" of {path}\n") == 5
    assert run("head", path, "-n", 0) == (0, "", "")
    rows = run("head", path, path, "-n", 9, "--json").json_lines()
    assert np.ravel([row["label"] for row in rows]).tolist() == [*range(7), 0, 1]
    assert np.ravel(rows[2]["data"]).tolist() == [content(2).decode()]


def test_damage_counts_only_if_it_comes_first(tmp_path):
    path = write_rows(tmp_path, "tfrecord", 3)
    os.truncate(path, path.stat().st_size - 1)
    assert run("head", path, "-n", 2).status == 0
    outcome = run("head", path, "--json")
    assert (outcome.status, len(outcome.json_lines())) == (1, 2)


def test_json_is_whole_and_exact(tmp_path):
    values = {
        "ints": [2**63 - 1, -(2**63)],
        "floats": [np.nan, np.inf, -np.inf, -0.0, 0.1],
        "bytes": [b"\xff\x00", "é\x1b".encode(), b""],
        "long": list(range(5000)),
        "none": [],
    }
    sequence = recordio.encode_sequence_example({"a": 1}, {"a": [[1, 2], [3]]})
    path = write(tmp_path, recordio.encode_example(values), sequence, b"\xfe")
    outcome = run("head", path, "--json")
    assert outcome.out.isascii()
    specials = [{"float": name} for name in ("nan", "inf", "-inf")]
    assert outcome.json_lines() == [
        {
            **values,
            "floats": [*specials, -0.0, float(np.float32(0.1))],
            "bytes": [{"b64": "/wA="}, "é\x1b", ""],
            "none": None,
        },
        {"a": [1], "a_list": [[1, 2], [3]]},
        {"record": {"b64": "/g=="}},
    ]
    assert "-0.0" in outcome.out


@given(st.lists(st.one_of(st.integers(), st.floats(), st.binary())))
def test_json_values_come_back(values):
    text = json_line(to_json(values))
    strict_json(text)
    back = json.loads(text, object_hook=from_json)
    assert repr([each.encode() if isinstance(each, str) else each for each in back]) == repr(values)


def test_masked_values_are_null():
    assert to_json(np.ma.masked_array([1.5, np.nan, 2.0], [0, 1, 0])) == [1.5, None, 2.0]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32([0.1]), "0.1"),
        (np.arange(3), "[0, 1, 2]"),
        (np.arange(1000), "[0, 1, 2, 3, 4, 5, ...] (1,000 values)"),
        (np.zeros((2, 2), int), "shape (2, 2) [0, 0, 0, 0]"),
        (b"a" * 5000, f"'{'a' * 16}'... (5,000 characters)"),
        (b"\x00\xff", "<2 bytes: 00 ff>"),
        (recordio.serialize_tensor(np.int8([1, 2])), "<TensorProto int8 (2,)> [1, 2]"),
    ],
    ids=range(7),
)
def test_long_values_are_shortened(value, text):
    assert readable(value, 40) == text


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def images(self):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        assert all(source.startswith("data:image/") for source in sources)
        return [base64.b64decode(source.partition(",")[2]) for source in sources]


def test_the_page_has_thumbnails_and_only_text_besides(tmp_path):
    markup = '</dd><script>alert(1)</script><img src="x">\u202e'
    jpeg, png = image_file("JPEG", (800, 400)) + b"stowaway", image_file("PNG", (8, 8))
    values = {markup: markup, "photo": jpeg, "frames": [png] * 20, "broken": png[:-20]}
    path = write(tmp_path, recordio.encode_example(values)).rename(tmp_path / "<iframe>")
    status, out, _ = run("head", path, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert (status, out) == (0, "")
    assert not {"script", "iframe", "link", "a"} & {tag for tag, _ in page.tags}
    assert page.text.count("<script>alert(1)</script>") == 2
    assert "\u202e" not in page.text
    assert "and 4 more images" in page.text
    assert "not a valid PNG" in page.text
    images = page.images()
    assert [Image.open(io.BytesIO(each)).size for each in images] == [(8, 8)] * 16 + [(192, 96)]
    assert b"stowaway" not in images[-1]


def test_the_page_does_without_pillow(tmp_path, monkeypatch):
    path = write(tmp_path, recordio.encode_example({"a": [image_file("PNG", (8, 8))] * 2}))
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    status, _, err = run("head", path, "--html", tmp_path / "page.html")
    assert (status, err.count("'image' extra")) == (0, 1)
    assert "<PNG 8x8" in Page(tmp_path / "page.html").text


def test_the_page_replaces_a_file_only_by_force(tmp_path):
    path = write_rows(tmp_path, "tfrecord")
    (page := tmp_path / "page.html").write_text("older")
    assert run("head", path, "--html", page).status == 2
    assert run("head", path, "--html", path, "--force").status == 2
    assert page.read_text() == "older"
    assert run("head", path, "--html", page, "--force").status == 0
    assert "row 00004" in Page(page).text


def test_plain_rec_payloads_are_not_taken_for_headers(tmp_path):
    payloads = ["some plain text, long enough for a header", "\0" * 30, "short"]
    writer = mxnet.MXRecordIO(str(path := tmp_path / "data.rec"), "w")
    for payload in payloads:
        writer.write(payload.encode())
    writer.close()
    assert run("head", path, "--json").json_lines() == [{"record": each} for each in payloads]


def test_empty_examples_do_not_hide_the_others(tmp_path):
    (path := tmp_path / "data").write_bytes(
        framed([b""] * 300 + [recordio.encode_example({"a": 1})])
    )
    assert run("head", path, "--json", "-n", 301).json_lines() == [{}] * 300 + [{"a": [1]}]
