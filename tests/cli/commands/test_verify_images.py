import pytest

import recordio
from tests.example.test_every_format import write
from tests.support.command import FORMATS, run, spawn, write_rows
from tests.support.images import random_jpeg, random_png, saved_as

JPEG, PNG = random_jpeg(), random_png(0, 16)
SOUND = [JPEG, PNG, saved_as("GIF"), saved_as("BMP"), random_jpeg("CMYK"), JPEG]


def stored(folder, format, images):
    return write(folder, format, [[0.0]] * len(images), images)


@pytest.mark.parametrize("format", FORMATS)
def test_sound_images_are_counted(tmp_path, format):
    status, out, _ = run("verify", "--images", stored(tmp_path, format, SOUND))
    assert (status, out.startswith("OK: 6 records with 6 images in 1 ")) == (0, True)


@pytest.mark.parametrize("format", FORMATS)
def test_the_records_of_bad_images_are_named(tmp_path, format):
    path = stored(tmp_path, format, [b"<html>", *SOUND, JPEG[:-300], b"", PNG[:50]])
    assert run("verify", path).status == 0
    report = run("verify", "--images", "--json", path).json()
    assert (report["records"], report["images"]) == (6, 6)
    found = [(fault["path"], fault["record"], fault["key"]) for fault in report["faults"]]
    assert found == [(path, record, "data") for record in (0, 7, 8, 9)]
    status, out, err = run("verify", "--images", path)
    assert status == 1 and "FAILED: 4 faults and 6 intact records" in out
    assert "on_corrupt" in err and "repair" not in err


def test_a_key_that_is_mostly_error_pages_fails(tmp_path):
    path = stored(tmp_path, "tfrecord", [*[b"<html>"] * 9, JPEG])
    faults = run("verify", "--images", "--json", path).json()["faults"]
    assert [fault["record"] for fault in faults] == list(range(9))


def test_images_in_lists_in_steps_and_among_other_values(tmp_path):
    usual = {"name": b"a", "note": b"text", "pages": [JPEG, PNG]}
    with recordio.TFRecordWriter(path := tmp_path / "a") as writer:
        for context, frames in [
            *[(usual, [JPEG])] * 20,
            (usual | {"name": b"\xff\xd8\xff by chance", "note": JPEG}, []),
            (usual | {"pages": [JPEG, PNG[:50]]}, []),
            (usual, [JPEG, JPEG, b"lost"]),
            (usual | {"rare": JPEG[:-300]}, []),
        ]:
            writer.write(recordio.encode_sequence_example(context, {"frames": frames}))
        writer.write(b"\xff")
    faults = spawn("verify", "--images", "--json", "-", input=path.read_bytes()).json()["faults"]
    found = [(fault["record"], fault.get("key"), fault["reason"][:7]) for fault in faults]
    assert found == [
        (21, "pages", "value 1"),
        (22, "frames", "step 2:"),
        (23, "rare", "not a v"),
        (24, None, "the pay"),
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_it_says_so_if_there_is_no_image(tmp_path, format):
    status, _, err = run("verify", "--images", write_rows(tmp_path, format))
    assert status == 0 and "found no PNG, JPEG" in err
