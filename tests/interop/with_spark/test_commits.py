"""What a commit does to the files that are in its folder, with no JVM."""

import pytest

import recordio as rio
from recordio.integrations.jobs._job import Job
from tests.support.framing import framed


def staged(job, payload):
    with job.attempt(None) as (name, writer):
        writer.write(payload)
    return [name]


@pytest.mark.parametrize("name", ["license_plates-0.tfrecord", "notices", "_SUCCESSFUL"])
def test_overwriting_leaves_no_file_that_readers_would_read(name, tmp_path):
    damaged = bytearray(framed([b"old", b"older"]))
    damaged[9] ^= 1
    (tmp_path / name).write_bytes(damaged)
    with pytest.raises(FileExistsError, match=name):
        Job(str(tmp_path), True, "none")


def test_overwriting_keeps_documents(tmp_path):
    documents = [tmp_path / name for name in ("LICENSE-MIT", "README.md")]
    for path in documents:
        path.write_text("Anyone may use these files for anything.\n")
    for payload in (b"old", b"new"):
        job = Job(str(tmp_path), True, "none")
        job.commit(staged(job, payload))
    assert list(rio.TFRecordReader(tmp_path)) == [b"new"]
    assert all(path.exists() for path in documents)


def test_two_appends_may_both_see_the_marker(tmp_path, monkeypatch):
    (marker := tmp_path / "_SUCCESS").touch()
    job = Job(str(tmp_path), False, "none")
    move = job._folder.move

    def move_after_a_rival(pairs):
        marker.unlink(missing_ok=True)
        move(pairs)

    monkeypatch.setattr(job._folder, "move", move_after_a_rival)
    job.commit(staged(job, b"new"))
    assert marker.exists() and list(rio.TFRecordReader(tmp_path)) == [b"new"]
