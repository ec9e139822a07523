import collections
import os

import numpy as np
import pytest

import recordio as rio
from tests.support.framing import frame


def by_loader(paths):
    return [record for batch in rio.Loader(paths, bytes) for record in batch["record"]]


@pytest.fixture(params=[lambda paths: list(rio.TFRecordReader(paths)), by_loader])
def read(request):
    return request.param


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(frame(name.encode()))


def test_a_folder_is_sorted_and_leaves_out_what_is_not_data(tmp_path, read):
    make(tmp_path, "b", "a", "license_plates.tfrecord", "real.idx", ".hidden")
    for name in ("_SUCCESS", "README.md", "LICENSE-MIT", "licence.txt", "a.idx", "a.index"):
        (tmp_path / name).write_text("0 17\n" * (name != "_SUCCESS"))
    expected = [b"a", b"b", b"license_plates.tfrecord", b"real.idx"]
    assert read(tmp_path) == read(f"{tmp_path}/*") == expected


@pytest.mark.parametrize("name", ["license_plates-1.tfrecord", "readme-00000-of-00001", "notice_1"])
@pytest.mark.parametrize("content", [b"\1" + frame(b"")[1:], b"version https://git-lfs.github.com"])
def test_a_damaged_shard_is_not_taken_for_a_document(tmp_path, read, name, content):
    make(tmp_path, "a")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rio.CorruptRecordError, match=name):
        read(tmp_path)


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_skipping_passes_a_damaged_shard_but_not_an_unknown_file(tmp_path):
    make(tmp_path, "a")
    (tmp_path / "cut").write_bytes(frame(b"x")[:5])
    (tmp_path / "flipped").write_bytes(b"\3" + frame(b"x")[1:])
    assert list(rio.TFRecordReader(tmp_path, on_corrupt="skip")) == [b"a"]
    (tmp_path / "other").write_bytes(bytes(range(200)))
    with pytest.raises(rio.CorruptRecordError, match=r"unknown kind.*glob"):
        list(rio.TFRecordReader(tmp_path, on_corrupt="skip"))


def test_any_sequence_of_paths_will_do(tmp_path, read):
    make(tmp_path, "a")
    for kind in (tuple, collections.UserList, collections.deque, np.array):
        assert read(kind([str(tmp_path / "a")])) == [b"a"]


def test_a_list_keeps_its_order_and_may_mix_kinds(tmp_path, read):
    make(tmp_path, "z", "a", "more/1", "more/2")
    paths = [tmp_path / "z", f"{tmp_path}/more/*", os.fsencode(tmp_path / "a"), tmp_path / "z"]
    assert read(paths) == read(iter(paths)) == [b"z", b"more/1", b"more/2", b"a", b"z"]


def test_a_double_star_goes_into_folders(tmp_path, read):
    make(tmp_path, "x/y/2.tfrecord", "x/1.tfrecord", "0.tfrecord")
    expected = [b"0.tfrecord", b"x/1.tfrecord", b"x/y/2.tfrecord"]
    assert read(f"{tmp_path}/**/*.tfrecord") == read(f"{tmp_path}/**") == expected


def test_an_existing_path_is_never_a_glob(tmp_path, read):
    make(tmp_path, "set[1]/a[0]", "set1/a0")
    assert read(tmp_path / "set[1]" / "a[0]") == read(tmp_path / "set[1]") == [b"set[1]/a[0]"]


@pytest.mark.parametrize(
    "content", [b"name,label\n", b"\x89PNG\r\n\x1a\n", bytes(range(200)), b"\1\2"]
)
def test_an_unknown_file_suggests_a_glob(tmp_path, read, content):
    make(tmp_path, "a")
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(rio.CorruptRecordError, match=r"other.*glob"):
        read(tmp_path)


def test_a_subfolder_suggests_a_glob(tmp_path, read):
    make(tmp_path, "a", "sub/b")
    with pytest.raises(IsADirectoryError, match=r"glob.*\*\*.*sub"):
        read(tmp_path)


def test_nothing_to_read_is_file_not_found(tmp_path, read):
    (tmp_path / "_SUCCESS").touch()
    for paths in (tmp_path, tmp_path / "absent", f"{tmp_path}/*.tfrecord", [], ""):
        with pytest.raises(FileNotFoundError):
            read(paths)
    (tmp_path / "link").symlink_to("nowhere")
    make(tmp_path, "a")
    with pytest.raises(FileNotFoundError, match="link"):
        read(tmp_path)


@pytest.mark.parametrize("paths", [None, 3, ["/dev/null", 3]])
def test_what_is_no_path_is_a_type_error(read, paths):
    with pytest.raises(TypeError, match="path"):
        read(paths)


@pytest.mark.parametrize("data", [frame(b"content"), [rio.encode_example({"id": 1})]])
def test_data_in_place_of_a_path_gets_the_remedy(read, data):
    with pytest.raises(TypeError, match=r"io\.BytesIO.*parse_example"):
        read(data)


def test_relative_paths_survive_a_change_of_folder(tmp_path, monkeypatch):
    make(tmp_path, "a")
    monkeypatch.chdir(tmp_path)
    reader, dataset = rio.TFRecordReader("a"), rio.Dataset("a", bytes)
    monkeypatch.chdir("/")
    assert list(reader) == [dataset.record(0)] == [b"a"]


def test_a_file_name_cannot_control_the_terminal(tmp_path, read):
    (tmp_path / "\x1b[31mred").write_bytes(b"\0")
    with pytest.raises(rio.TruncatedFileError) as caught:
        read(tmp_path)
    assert "\x1b" not in str(caught.value)
