import shutil
from pathlib import Path

import pytest

from tests.support.command import pasted, run
from tests.support.framing import framed, unframed


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        Path(__file__).parents[1] / "data" / "tfds", tmp_path / "mixed" / "1.0.0"
    )


def test_inspect_gives_the_splits_the_classes_and_code_that_loads_them(folder):
    report = run("inspect", folder.parent, "--json").json()
    text = run("inspect", folder).out
    sizes = {name: len(split) for name, split in pasted(text)["splits"].items()}
    assert report["tfds"]["splits"] == sizes
    assert report["records"] == sum(sizes.values()) == int(run("count", folder).out)
    names = (folder / "label.labels.txt").read_text().split()
    assert report["tfds"]["features"]["label"]["names"] == names
    assert ", ".join(names) in text


@pytest.mark.parametrize("command", ["head", "verify", "index"])
def test_the_other_commands_take_the_shards(folder, command):
    assert run(command, folder).status == 0


def test_verify_finds_a_missing_shard_and_a_cut_between_records(folder):
    missing, cut = folder / "mixed-train.tfrecord-00000", folder / "mixed-train.tfrecord-00001"
    missing.unlink()
    cut.write_bytes(framed(unframed(cut.read_bytes())[:-1]))
    faults = run("verify", folder, "--json").json()["faults"]
    assert [fault["path"] for fault in faults] == [str(missing), str(cut)]
    assert run("count", folder)[:2] == (1, "")
    assert "only part of the set" in run("inspect", folder).err
