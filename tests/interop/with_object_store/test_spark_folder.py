"""What the Spark data source does to a store, which needs no Spark: commits and splits."""

import pytest

import recordio as rio
from recordio.integrations.jobs._job import Job
from recordio.sources._files import Files
from recordio.sources._formats import find_files
from recordio.sources._shares import plan_shares
from recordio.storage._damage import DamageLog
from tests.support.framing import framed


def task(job, payloads):
    with job.attempt(None) as (name, writer):
        for payload in payloads:
            writer.write(payload)
    return name


def test_overwriting_and_reading_in_splits(s3, bucket):
    url, payloads = f"{bucket}/set", [bytes([number]) * 500 for number in range(60)]
    s3.pipe_file(f"{url}/old.tfrecord", framed([b"old"]))
    aborted = Job(url, True, "auto")
    aborted.abort([task(aborted, [b"lost"]), None])
    job = Job(url, True, "auto")
    staged = [task(job, payloads[:50]), task(job, payloads[50:])]
    task(job, payloads[50:])
    assert list(rio.TFRecordReader(url)) == [b"old"]
    job.commit(staged)
    s3.invalidate_cache()
    assert [path.split("/")[2][:5] for path in s3.find(url)] == ["_SUCC", "part-", "part-"]
    files = find_files(url)
    shares = plan_shares(Files(files), False, 7000)
    report = DamageLog("raise").report
    blocks = [b for each in shares for b in each.scan(report, False)]
    assert len(shares) > 3 and [payload for block in blocks for payload in block] == payloads


def test_a_missing_bucket_is_not_made(s3, bucket):
    with pytest.raises(FileNotFoundError):
        task(Job(f"{bucket}-none/set", False, "auto"), [b"x"])
    assert not s3.exists(f"{bucket}-none")
