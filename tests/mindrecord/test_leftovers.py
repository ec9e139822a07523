"""Writing a name again with another number of shards never mixes old rows in unnoticed."""

import os

import pytest

import recordio
from recordio import mindrecord as mr

SCHEMA = {"id": {"type": "int32"}}
OLD, NEW = list(range(24)), list(range(100, 124))


def write(stem, shards, ids, overwrite=True, parallel=False):
    with mr.FileWriter(stem, shards, overwrite) as writer:
        writer.add_schema(SCHEMA)
        writer.write_raw_data([{"id": number} for number in ids], parallel)


def read(paths, **options):
    return recordio.Dataset(paths, **options)[:]["id"].tolist()


def data_files(folder):
    return sorted(name for name in os.listdir(folder) if not name.endswith(".db"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("before", "after"), [(4, 2), (13, 11), (2, 4)])
def test_overwriting_replaces_the_whole_set(tmp_path, before, after):
    write(tmp_path / "a", before, OLD)
    write(tmp_path / "a", after, NEW)
    assert read(tmp_path) == NEW
    assert len(os.listdir(tmp_path)) == 2 * after


def test_nothing_is_deleted_before_the_commit(tmp_path):
    write(tmp_path / "a", 4, OLD)
    with pytest.raises(KeyError), mr.FileWriter(tmp_path / "a", 2, overwrite=True) as writer:
        writer.add_schema(SCHEMA)
        writer.write_raw_data([{"id": 0}])
        raise KeyError
    assert read(tmp_path / "a0") == OLD


def test_only_proven_members_are_deleted(tmp_path):
    write(tmp_path / "a", 6, OLD)
    write(tmp_path / "a3", 1, [7])  # It replaces one file, and is not that set's name.
    assert len(data_files(tmp_path)) == 6
    (tmp_path / "a4").write_text("notes")
    write(tmp_path / "a", 2, NEW)
    assert data_files(tmp_path) == ["a0", "a1", "a3", "a4"]
    assert read([tmp_path / "a3"]) == [7]


@pytest.mark.parametrize(("before", "after"), [(4, 1), (1, 4), (11, 2)])
def test_a_set_with_no_name_in_common_is_replaced_or_refused(tmp_path, before, after):
    write(tmp_path / "a", before, OLD)
    with pytest.raises(FileExistsError, match="another number of shards"):
        write(tmp_path / "a", after, NEW, overwrite=False)
    assert sorted(read(tmp_path)) == OLD
    write(tmp_path / "a", after, NEW)
    assert sorted(read(tmp_path)) == NEW and len(data_files(tmp_path)) == after


def test_shards_that_name_no_set_are_never_deleted(tmp_path):
    write(tmp_path / "a", 4, OLD, parallel=True)
    with pytest.raises(FileExistsError, match="/a2"):
        write(tmp_path / "a", 2, NEW, parallel=True)
    assert sorted(read(tmp_path)) == OLD


def test_a_folder_with_two_writings_of_one_name_is_refused(tmp_path):
    (other := tmp_path / ".other").mkdir()
    write(tmp_path / "a", 4, OLD)
    write(other / "a", 1, NEW)
    (other / "a").rename(tmp_path / "a")
    with pytest.raises(recordio.CorruptRecordError, match="two writings"):
        read(tmp_path)


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_a_glob_or_folder_refuses_a_leftover_and_a_list_reads_it(tmp_path, on_corrupt):
    write(tmp_path / "a", 4, OLD)
    leftover = (tmp_path / "a3").rename(tmp_path / "aside")
    write(tmp_path / "a", 2, NEW)
    leftover.rename(tmp_path / "a3")
    for paths in (tmp_path, tmp_path / "a?"):
        with pytest.raises(recordio.CorruptRecordError, match=r"a3.*left over from a set of 4"):
            read(paths, on_corrupt=on_corrupt)
    assert read(tmp_path / "a0") == NEW
    assert read([tmp_path / "a1", tmp_path / "a3"]) == NEW[12:] + OLD[18:]
