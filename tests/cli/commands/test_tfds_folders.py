import shutil
from pathlib import Path

import pytest

from tests.support.command import pasted, run
from tests.support.framing import framed, unframed


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        Path(__file__).parents[2] / "data" / "tfds", tmp_path / "mixed" / "1.0.0"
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
    inspected = run("inspect", folder)
    assert inspected.status == 1 and "shard of the TFDS folder is missing" in inspected.err


@pytest.mark.parametrize("command", ["count", "inspect", "verify"])
@pytest.mark.parametrize("name", ["other.tfrecord", "mixed/other.tfrecord", "more/other.tfrecord"])
def test_a_folder_above_does_not_hide_its_other_data(folder, tmp_path, command, name):
    (tmp_path / "README.md").write_text("About the data.")
    assert run(command, tmp_path).status == 0
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(framed([b"record"]))
    status, out, err = run(command, tmp_path)
    assert (status, out) == (2, "")
    assert "and the TFDS folder" in err


def test_a_record_file_that_the_folder_does_not_list_is_named(folder):
    assert run("index", folder).err == run("count", folder).err == ""
    (folder / "mixed-extra.tfrecord-00000").write_bytes(framed([b"record"]))
    status, out, err = run("count", folder)
    assert (status, out) == (0, "13\n")
    assert "mixed-extra.tfrecord-00000" in err


@pytest.mark.parametrize("command", [["count"], ["inspect"], ["index"], ["head", "-n", 20]])
@pytest.mark.parametrize("kept", [0, 3])
def test_no_command_passes_over_a_cut_between_records(folder, command, kept):
    cut = folder / "mixed-train.tfrecord-00001"
    cut.write_bytes(framed(unframed(cut.read_bytes())[:kept]))
    status, _, err = run(*command, folder)
    assert status == 1
    assert f"expected the 4 records that dataset_info.json lists for it, found {kept}" in err
    assert not Path(f"{cut}.rioidx").exists()


def test_a_sample_is_not_taken_for_a_cut(folder):
    assert run("inspect", folder, "--sample", 6)[::2] == (0, "")
