"""What Spark writes, and what is left when it fails."""

import json
import os
import subprocess

import pytest
from pyspark import TaskContext

import recordio as rio
from tests.support.manual import python_blocks
from tests.support.numbered import ID, flat, ids, write_numbered
from tests.support.resources import ROOT

READ_WITH_TENSORFLOW = """
import json, sys
import tensorflow as tf

def values(feature):
    found = getattr(feature, feature.WhichOneof("kind")).value
    return [each.decode() if isinstance(each, bytes) else each for each in found]

rows = []
for folder, compression in zip(sys.argv[1::2], sys.argv[2::2]):
    files = sorted(tf.io.gfile.glob(folder + "/part-*"))
    for record in tf.data.TFRecordDataset(files, compression).as_numpy_iterator():
        message = tf.train.SequenceExample.FromString(record)
        row = {key: values(each) for key, each in message.context.feature.items()}
        for key, steps in message.feature_lists.feature_list.items():
            row[key] = [values(step) for step in steps.feature]
        rows.append(row)
print(json.dumps(rows))
"""


@pytest.fixture
def tensorflow_python():
    if not (python := os.environ.get("RECORDIO_TENSORFLOW_PYTHON")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "RECORDIO_TENSORFLOW_PYTHON is unset"
        )
    return python


def save(frame, path, mode="append", **options):
    frame.write.format("recordio").mode(mode).options(**options).save(str(path))


def numbers_in(folder):
    with rio.Loader(folder, ID) as loader:
        return flat(ids(loader))


def failing(frame, attempts, marks):
    """Partition 1 fails so many times, after passing on some of its rows."""

    def relay(batches):
        task = TaskContext.get()
        for count, batch in enumerate(batches):
            if count == 4 and task.partitionId() == 1 and task.attemptNumber() < attempts:
                (marks / f"failed-{task.attemptNumber()}").touch()
                raise RuntimeError("the machine is on fire")
            (marks / f"executor-{os.getppid()}").touch()
            yield batch

    marks.mkdir()
    return frame.mapInArrow(relay, frame.schema)


def test_tensorflow_reads_what_spark_wrote(spark, tensorflow_python, tmp_path):
    examples = spark.range(0, 250, 1, 3).selectExpr(
        "id",
        "id % 2 = 0 as even",
        "if(id % 5 = 0, null, concat('é', id)) as name",
        "cast(id as double) + 1e-12 as rounded",
        "if(id = 7, null, array_repeat(cast(id as int), cast(id % 3 as int))) as list",
        "named_struct('raw', cast('x' as binary)) as image",
    )
    clips = spark.range(0, 2, 1, 4).selectExpr("id", "array(array(0.5f, 1f), array(2f)) as frames")
    save(examples, tmp_path / "examples")
    codec = "org.apache.hadoop.io.compress.GzipCodec"
    save(clips, tmp_path / "clips", recordType="SequenceExample", codec=codec)
    arguments = [tmp_path / "examples", "", tmp_path / "clips", "GZIP"]
    output = subprocess.check_output([tensorflow_python, "-c", READ_WITH_TENSORFLOW, *arguments])
    expected = [
        {"id": [n], "even": [1 - n % 2], "rounded": [n or pytest.approx(1e-12)], "image/raw": ["x"]}
        | ({"name": [f"é{n}"]} if n % 5 else {})
        | ({"list": [n] * (n % 3)} if n != 7 else {})
        for n in range(250)
    ]
    expected += [{"id": [n], "frames": [[0.5, 1], [2]]} for n in range(2)]
    assert json.loads(output) == expected
    exact = examples.drop("rounded")
    read = spark.read.format("recordio").schema(exact.schema).load(str(tmp_path / "examples"))
    assert read.collect() == exact.collect()


def test_a_task_that_fails_once_changes_nothing(spark, tmp_path):
    save(failing(spark.range(0, 4000, 1, 4), 1, tmp_path / "marks"), tmp_path / "out")
    marks = [name.partition("-")[0] for name in sorted(os.listdir(tmp_path / "marks"))]
    assert marks.count("executor") >= 2 and marks.count("failed") == 1
    assert numbers_in(tmp_path / "out") == list(range(4000))
    names = sorted(name[:10] for name in os.listdir(tmp_path / "out"))
    assert names == ["_SUCCESS", *(f"part-0000{n}" for n in range(4))]


def test_a_job_that_fails_leaves_the_old_data(spark, tmp_path):
    (folder := tmp_path / "out").mkdir()
    old = write_numbered(folder, [3, 2])
    with pytest.raises(Exception, match="on fire"):
        save(failing(spark.range(0, 2000, 1, 2), 9, tmp_path / "marks"), folder, "overwrite")
    assert sorted(folder.glob("[!.]*")) == old and numbers_in(folder) == list(range(5))


def test_overwriting_what_is_being_read_and_appending(spark, tmp_path):
    write_numbered(tmp_path, [3, 2])
    save(spark.read.format("recordio").load(str(tmp_path)).where("id > 1"), tmp_path, "overwrite")
    save(spark.range(7, 9, 1, 1), tmp_path.as_uri())
    assert sorted(numbers_in(tmp_path)) == [2, 3, 4, 7, 8]
    save(spark.range(0), tmp_path, "overwrite")
    assert numbers_in(tmp_path) == []


def test_whole_payloads(spark, tmp_path):
    frame = spark.range(0, 3, 1, 1).selectExpr("cast(repeat('a', cast(id as int)) as binary)")
    save(frame, tmp_path, recordType="ByteArray", compression="zlib")
    assert list(rio.TFRecordReader(tmp_path, "zlib")) == [b"", b"a", b"aa"]
    read = spark.read.format("recordio").option("recordType", "ByteArray").load(str(tmp_path))
    assert [row.byteArray for row in read.collect()] == [b"", b"a", b"aa"]


@pytest.mark.parametrize("mode", ["errorifexists", "ignore"])
def test_spark_itself_refuses_the_other_modes(spark, mode, tmp_path):
    with pytest.raises(Exception, match="UNSUPPORTED_DATA_SOURCE_SAVE_MODE"):
        save(spark.range(1), tmp_path / "out", mode)


def test_what_cannot_be_written_is_refused_before_any_task(spark, tmp_path):
    frame = failing(spark.range(1).selectExpr("current_date() as day"), 0, tmp_path / "marks")
    with pytest.raises(Exception, match=r"feature 'day'.*unix_date"):
        save(frame, tmp_path / "out")
    with pytest.raises(Exception, match=r"(?i)partition"):
        spark.range(1).selectExpr("id", "1 as key").write.format("recordio").partitionBy(
            "key"
        ).save(str(tmp_path / "out"), mode="append")
    assert list(tmp_path.rglob("*")) == [tmp_path / "marks"]


def test_the_manual(spark, driver_folder, monkeypatch):
    blocks = python_blocks(ROOT / "docs" / "spark.md")
    assert blocks
    monkeypatch.chdir(driver_folder)
    exec("\n".join(blocks), {})
