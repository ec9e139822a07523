"""The commit protocol of the Spark data source, which needs no Spark."""

import gzip
import pickle

import fsspec
import pytest

import recordio as rio
from recordio.integrations.jobs._job import Job
from tests.support.framing import framed


class Place:
    def __init__(self, path):
        self.path = path
        self.system, self.root = fsspec.core.url_to_fs(path)

    def put(self, name, data=b""):
        self.system.makedirs(f"{self.root}/{name}".rpartition("/")[0], exist_ok=True)
        self.system.pipe(f"{self.root}/{name}", data)

    def names(self):
        return sorted(path.rpartition("/")[2] for path in self.system.ls(self.root, detail=False))

    def records(self):
        return list(rio.TFRecordReader(self.path))


@pytest.fixture(params=["", "memory://", "local://"])
def place(request, tmp_path):
    return Place(f"{request.param}{tmp_path}/out")


def task(job, *payloads):
    with pickle.loads(pickle.dumps(job)).attempt(None) as (name, writer):
        for payload in payloads:
            writer.write(payload)
    return name


def test_only_the_chosen_attempts_appear_and_only_at_commit(place):
    place.put("old", framed([b"old"]))
    job = Job(place.path, False, "gzip")
    staged = [task(job, b"a"), None, task(job, b"b")]
    task(job, b"b")
    with pytest.raises(ZeroDivisionError), job.attempt(None) as (_, writer):
        writer.write(b"b")
        raise ZeroDivisionError
    assert place.records() == list(rio.TFRecordReader(f"{place.path}/**")) == [b"old"]
    job.commit(staged)
    assert place.records() == [b"old", b"a", b"b"]
    assert [name[:10] for name in place.names()] == ["_SUCCESS", "old", "part-00000", "part-00002"]


def test_overwriting_deletes_the_data_set_and_nothing_else(place):
    kept = [".git-keep", "README.md", "other.idx"]
    for name in (*kept, "_SUCCESS", "a.idx", ".a.tfrecord.crc", "part-00001"):
        place.put(name)
    place.put("a.tfrecord", framed([b"old"], "gzip"))
    for payload in (b"first", b"second"):
        job = Job(place.path, True, "auto")
        job.commit([task(job, payload)])
        assert place.records() == [payload]
        assert place.names()[:-1] == sorted([*kept, "_SUCCESS"])


@pytest.mark.parametrize(
    ("name", "data"),
    [("notes.txt", b"text"), ("logs.gz", gzip.compress(b"text")), ("empty", b""), ("sub/a", b"")],
    ids=["text", "gzip", "empty", "folder"],
)
def test_a_folder_that_holds_anything_else_is_not_overwritten(place, name, data):
    place.put(name, data)
    with pytest.raises(FileExistsError, match=name.partition("/")[0]):
        Job(place.path, True, "auto")


def test_a_file_is_no_folder(place):
    place.put("file", framed([b"old"]))
    with pytest.raises(NotADirectoryError):
        Job(f"{place.path}/file", True, "auto")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("steps", range(6))
def test_a_commit_that_fails_at_any_step_keeps_the_old_data_or_all_the_new(place, overwrite, steps):
    place.put("old", framed([b"old"]))
    place.put("_SUCCESS")
    job = Job(place.path, overwrite, "auto")
    staged = [task(job, b"a"), task(job, b"b")]
    doomed, allowed = pickle.loads(pickle.dumps(job)), iter(range(steps))

    def limited(action):
        return lambda items: [(next(allowed), action([item])) for item in list(items)]

    doomed._folder.move = limited(doomed._folder.move)
    doomed._folder.remove = limited(doomed._folder.remove)
    try:
        doomed.commit(staged)
    except StopIteration:
        job.abort(staged)
        if not overwrite or steps < 3:
            assert place.names() == ["_SUCCESS", "old"]
            return
    records = place.records()
    assert records[-2:] == [b"a", b"b"]
    assert "_SUCCESS" not in place.names() or len(records) == 3 - overwrite


def test_a_file_that_the_driver_cannot_see_fails_the_commit(place):
    place.put("old", framed([b"old"]))
    job = Job(place.path, True, "auto")
    staged = [task(job, b"a"), "on-another-disk"]
    with pytest.raises(FileNotFoundError, match="all machines share"):
        job.commit(staged)
    job.abort(staged)
    assert place.names() == ["old"]


def test_a_job_with_no_rows_leaves_a_readable_folder(place):
    Job(place.path, True, "zlib").commit([None, None])
    assert place.records() == []


def test_names_sort_in_order_past_100000_partitions(tmp_path):
    job = Job(str(tmp_path), False, "auto")
    job.commit([*[None] * 99_999, task(job, b"a"), task(job, b"b")])
    assert list(rio.TFRecordReader(tmp_path)) == [b"a", b"b"]
