"""The cache's folder: its limit, who can read it, and what is removed from it."""

import json
import os

import pytest

import recordio as rio
from recordio.storage import _cache
from tests.support.cached import ALL, URL, copies, epoch
from tests.support.framing import framed
from tests.support.numbered import ID, write_numbered
from tests.support.watched import records

pytestmark = pytest.mark.usefixtures("cache")


def test_what_a_killed_indexer_left_long_ago_is_removed(cache):
    old, new = (cache / f".{'a' * 40}.rioidx.{digit * 12}.partial" for digit in "12")
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    _cache.clear()
    assert list(cache.iterdir()) == [new]


def test_the_users_own_files_are_never_removed(upload, cache, monkeypatch):
    for name in ("a" * 40, "a" * 40 + ".rioidx", "b" * 40 + ".blocks", "c" * 40):
        (cache / name).write_bytes(bytes(10_000))
    (cache / ("d" * 40 + ".rioidx")).mkdir()
    (cache / ("e" * 40 + ".rioidx")).symlink_to("c" * 40)
    theirs = set(cache.iterdir())
    upload()
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "1000")
    assert epoch()[0] == ALL
    _cache.clear()
    assert set(cache.iterdir()) == theirs


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_index_is_as_private_as_its_data(upload, tmp_path, cache, is_remote):
    upload(counts=[10])
    (tmp_path / "part-00000").chmod(0o600)
    assert len(rio.Dataset(URL if is_remote else tmp_path, ID)) == 10
    (index,) = cache.glob("*.rioidx")
    assert index.stat().st_mode & 0o077 == 0


def test_the_longest_unused_set_leaves_first(store, cache, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "300k")
    (cache / "notes.rioidx").write_bytes(bytes(10**6))
    for name in "abc":
        store.pipe_file(f"/{name}", framed(records(100, ballast=1000)))
    is_warm = [epoch(f"watched://{name}")[1] < 20_000 for name in "abacab"]
    assert is_warm == [False, False, True, False, True, False]
    assert sum(entry.size for entry in _cache.entries()) <= 300_000
    assert (cache / "notes.rioidx").exists()


def test_indexes_are_evicted_too(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "10000")
    paths = write_numbered(tmp_path, [100] * 12)
    for path in paths:
        assert len(rio.Dataset(path, ID)) == 100
        assert 0 < sum(each.stat().st_size for each in cache.iterdir()) <= 10_000
    assert len(rio.Dataset(paths, ID)) == 1200
    assert len(list(cache.iterdir())) == 12  # Those in use stay.


def test_it_is_private_and_holds_no_credentials(store, cache):
    cache.chmod(0o777)
    store.pipe_file("/a", framed(records(100)))
    epoch("watched://me:hunter2@a")
    (path,) = copies(cache)
    assert (path.stat().st_mode | path.parent.stat().st_mode) & 0o077 == 0
    for each in cache.rglob("*"):
        assert b"hunter2" not in os.fsencode(each) + (each.read_bytes() if each.is_file() else b"")
    assert epoch("watched://me:other@a")[1] == 2 * 512


@pytest.mark.parametrize("flaw", ["open", "link"])
def test_a_folder_that_others_could_reach_is_not_used(upload, cache, tmp_path_factory, flaw):
    upload()
    folder = cache / f"remote-{os.geteuid()}"
    if flaw == "link":
        folder.symlink_to(tmp_path_factory.mktemp("elsewhere"))
    else:
        folder.mkdir()
        folder.chmod(0o755)
    assert epoch()[0] == ALL
    assert not list(folder.iterdir())


def test_a_bad_limit_is_named(upload, monkeypatch):
    upload()
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "plenty")
    with pytest.raises(ValueError, match=r"RECORDIO_CACHE_SIZE.*'plenty'"):
        epoch()


def test_the_command(upload, cache, capsys):
    from recordio.cli.commands._cache import cache as command

    size = upload()
    epoch()
    command(clear=False, as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert facts["remote"]["files"] == facts["indexes"]["files"] == 2
    assert size < facts["remote"]["reserved"] < 1.01 * size
    command(clear=True, as_json=False)
    assert "0 files" in capsys.readouterr().out
    assert not [each for each in cache.rglob("*") if each.is_file()]
