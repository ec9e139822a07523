"""Spark reads the rows that `Loader` does."""

import numpy as np
import pytest
from pyspark.sql import functions

import recordio as rio
from tests.support.framing import frame, framed
from tests.support.mindrecord import write_dataset
from tests.support.numbered import example
from tests.support.rec_files import MAGIC, packed, rec_bytes


def load(spark, paths, schema=None, **options):
    reader = spark.read.format("recordio").options(**options)
    paths = list(map(str, paths)) if isinstance(paths, list) else str(paths)
    return (reader.schema(schema) if schema else reader).load(paths)


def rows(frame):
    return [row.asDict() for row in frame.collect()]


def loader_rows(paths, **options):
    found = []
    with rio.Loader(paths, **options) as loader:
        for batch in loader:
            columns = [
                column.to_list() if isinstance(column, rio.RaggedArray) else column.tolist()
                for column in batch.values()
            ]
            found += [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
    return found


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    for name, numbers in {"a": range(300), "b.gz": range(300, 350), "c": [], "d": [350]}.items():
        with rio.TFRecordWriter(folder / name) as writer:
            for number in numbers:
                writer.write(
                    {
                        "id": number,
                        "maybe": number / 4 if number % 3 else None,
                        "pair": rng.random(2),
                        "tokens": rng.integers(-(2**62), 2**62, 1 + number % 4),
                        "blob": framed([b"nested"] * (number % 5)),
                    }
                )
    return folder


@pytest.mark.parametrize(("size", "tasks"), [(None, 1), ("0", 4), ("9k", 6), ("4099", 13)])
def test_tfrecord_at_any_split_size(spark, examples, size, tasks):
    frame = load(spark, examples, **({"splitSize": size} if size else {}))
    found = rows(frame.withColumn("task", functions.spark_partition_id()))
    assert abs(max(row.pop("task") for row in found) + 1 - tasks) <= tasks // 5
    assert found == loader_rows(examples)


def test_splits_smaller_than_a_record(spark, tmp_path):
    (path := tmp_path / "data").write_bytes(framed([example(n, 30) for n in range(3)]))
    assert rows(load(spark, f"file:{path}", splitSize=29)) == loader_rows(path)


def test_mindrecord(spark, tmp_path):
    schema = {
        "id": {"type": "int32"},
        "name": {"type": "string"},
        "data": {"type": "bytes"},
        "grid": {"type": "float64", "shape": [-1, 2]},
    }
    written = [
        {"id": n, "name": f"é{n}", "data": bytes(900), "grid": np.full((1 + n % 3, 2), n / 3)}
        for n in range(200)
    ]
    path = write_dataset(tmp_path / "set", schema, written, shards=2)
    expected = loader_rows(path)
    assert rows(load(spark, path, splitSize="100k")) == expected
    assert rows(load(spark, path, "absent string, id long")) == [
        {"absent": None, "id": row["id"]} for row in expected
    ]


def test_array_record(spark, tmp_path):
    with rio.arrayrecord.Writer(path := tmp_path / "data", compression=None, group_size=7) as out:
        out.write_batch({"id": np.arange(3000), "text": ["é" * 9] * 3000})
    assert rows(load(spark, path, splitSize="70k")) == loader_rows(path)


def test_rec(spark, tmp_path):
    records = [packed([n, 0.5], n, MAGIC * (n % 3) + bytes(n)) for n in range(100)]
    (path := tmp_path / "train.rec").write_bytes(rec_bytes(records))
    assert rows(load(spark, path.as_uri(), splitSize=2501)) == loader_rows(path)


def test_a_given_schema_parses_its_columns_only(spark, tmp_path):
    records = [{"n": 1, "text": "é", "list": [0.5], "odd": 1}, {"n": 2, "odd": "another kind"}]
    for place, record in enumerate(records):
        (tmp_path / str(place)).write_bytes(frame(rio.encode_example(record)))
    schema = "text string, n int not null, list array<double>, absent long"
    assert load(spark, [tmp_path / "1", tmp_path / "0"], schema).collect() == [
        (None, 2, None, None),
        ("é", 1, [0.5], None),
    ]


def test_sequence_examples(spark, tmp_path):
    record = rio.encode_sequence_example({"tags": [4, 5]}, {"steps": [[1], [2]]})
    (path := tmp_path / "data").write_bytes(frame(record))
    assert rows(load(spark, path)) == [{"tags": [4, 5], "steps": [[1], [2]]}]
    flat = load(spark, path, "tags array<long>, steps array<long>", recordType="SequenceExample")
    assert rows(flat) == [{"tags": [4, 5], "steps": [1, 2]}]


def test_damage_fails_the_job_or_is_skipped(spark, tmp_path):
    data = bytearray(framed([example(n) for n in range(50)]))
    data[700] ^= 1
    (path := tmp_path / "data").write_bytes(data)
    with pytest.raises(Exception, match=r"CorruptRecordError.*checksum does not match"):
        load(spark, path, splitSize=690).collect()
    path.write_bytes(data + frame(b"\xff"))
    with pytest.warns(rio.SkippedDataWarning):
        expected = loader_rows(path, on_corrupt="skip")
    assert len(expected) == 49
    assert rows(load(spark, path, splitSize=690, on_corrupt="skip")) == expected


def test_a_record_file_inside_a_payload_fails_with_the_remedy(spark, tmp_path):
    (path := tmp_path / "data").write_bytes(frame(framed([bytes(1000)] * 3000)))
    with pytest.raises(Exception, match="splitSize=0"):
        load(spark, path, recordType="ByteArray", splitSize=1_600_000).collect()


@pytest.mark.parametrize("size", [3, 100, 700_000])
@pytest.mark.parametrize(("codec", "name"), [("SnappyCodec", "Snappy"), ("Lz4Codec", "LZ4")])
def test_what_hadoop_s_codecs_write_is_named(spark, tmp_path, codec, name, size):
    jvm, path = spark.sparkContext._jvm, tmp_path / "part-00000.tfrecord.packed"
    packer = getattr(jvm.org.apache.hadoop.io.compress, codec)()
    packer.setConf(spark.sparkContext._jsc.hadoopConfiguration())
    stream = packer.createOutputStream(jvm.java.io.FileOutputStream(str(path)))
    stream.write(framed([np.random.default_rng(0).bytes(size)] * 3))
    stream.close()
    with pytest.raises(rio.CorruptRecordError, match=f"Hadoop's {name} framing"):
        list(rio.Loader(path, bytes))
