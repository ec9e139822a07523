import os
import stat

import pytest

from recordio.storage.publish._atomic import AtomicFile


def test_the_file_is_hidden_until_it_is_published(tmp_path):
    path = tmp_path / "data"
    path.write_bytes(b"old")
    with AtomicFile(path) as file:
        file.write(b"new")
        assert path.read_bytes() == b"old"
        assert os.path.basename(file.hidden_path).startswith(".data.")
    assert path.read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["data"]


def test_a_failed_block_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), AtomicFile(tmp_path / "data"):
        raise KeyError
    assert not os.listdir(tmp_path)


def test_writing_goes_on_after_close_and_after_publish(tmp_path):
    with AtomicFile(tmp_path / "data") as file:
        file.write(b"a")
        file.close()
        file.write(b"b")
        file.publish()
        file.close()
        file.write(b"c")
    assert (tmp_path / "data").read_bytes() == b"abc"


def test_links_are_followed_and_the_mode_is_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    link.symlink_to("real")
    umask = os.umask(0o027)
    try:
        for expected in (0o640, 0o666):
            with AtomicFile(link) as file:
                file.write(b"x")
            assert link.is_symlink()
            assert stat.S_IMODE(real.stat().st_mode) == expected
            real.chmod(0o666)
    finally:
        os.umask(umask)


def test_the_longest_name_and_a_change_of_folder(tmp_path, monkeypatch):
    name = "é" * 127
    monkeypatch.chdir(tmp_path)
    with AtomicFile(name):
        monkeypatch.chdir(tmp_path.parent)
    assert len(os.listdir(tmp_path)) == 1
    assert (tmp_path / name).exists()


@pytest.mark.parametrize(
    ("name", "error"),
    [("none/data", FileNotFoundError), (".", IsADirectoryError), ("new/", IsADirectoryError)],
)
def test_errors_name_the_target(tmp_path, name, error):
    with pytest.raises(error) as caught:
        AtomicFile(f"{tmp_path}/{name}")
    assert caught.value.filename == f"{tmp_path}/{name}"
    assert not os.listdir(tmp_path)


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "data").touch(0o444)
    if os.geteuid() == 0:  # Root may write to anything.
        monkeypatch.setattr(os, "access", lambda *_, **__: False)
    with pytest.raises(PermissionError):
        AtomicFile(tmp_path / "data")
