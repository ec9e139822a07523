"""Types and schemas, through the classes that Spark calls, but with no JVM."""

import pickle

import pyarrow as pa
import pytest
from pyspark.sql import types as t
from pyspark.sql.pandas.types import to_arrow_schema

import recordio as rio
from recordio.integrations.spark import _RecordSource
from tests.support.framing import framed
from tests.support.rec_files import packed, rec_bytes

LONGS = t.ArrayType(t.LongType())


def struct(**columns):
    return t.StructType([t.StructField(name, type) for name, type in columns.items()])


def read(path, schema=None, **options):
    source = _RecordSource({"path": str(path), **options})
    schema = schema or source.schema()
    reader = pickle.loads(pickle.dumps(source)).reader(schema)
    in_task = pickle.loads(pickle.dumps(reader))
    batches = [batch for partition in reader.partitions() for batch in in_task.read(partition)]
    assert all(batch.schema.equals(to_arrow_schema(schema)) for batch in batches)
    return [row for batch in batches for row in batch.to_pylist()]


def write(path, schema, rows, **options):
    writer = _RecordSource({"path": str(path), **options}).writer(schema, True)
    batch = pa.RecordBatch.from_pylist(rows, to_arrow_schema(schema))
    writer.commit([writer.write(iter([batch]))])


def examples(path, *records):
    path.write_bytes(framed(map(rio.encode_example, records)))
    return path


@pytest.mark.parametrize(
    ("type", "values"),
    [
        (t.ByteType(), [-128, 127]),
        (t.ShortType(), [-5]),
        (t.BooleanType(), [True, False]),
        (t.DoubleType(), [0.25, float("inf")]),
        (t.StringType(), ["", "é\0"]),
        (t.ArrayType(t.BinaryType(), False), [[], [b"", b"\xff"]]),
        (t.ArrayType(t.ArrayType(t.StringType())), [[], [[], ["a", "b"]]]),
        (t.NullType(), []),
    ],
)
def test_a_type_comes_back_with_its_nulls(type, values, tmp_path):
    rows = [{"x": value} for value in [*values, None]]
    write(tmp_path, struct(x=type), rows)
    assert read(tmp_path, struct(x=type)) == rows


def test_doubles_are_rounded_to_float32(tmp_path):
    write(tmp_path, struct(x=t.DoubleType()), [{"x": 2.0**23 + 0.25}, {"x": 3.4028235e38}])
    assert read(tmp_path) == [{"x": 2.0**23}, {"x": 2.0**128 - 2.0**104}]


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (t.DoubleType(), 1700000001.5),
        (t.DoubleType(), 2.0**128 - 2.0**103),
        (t.ArrayType(t.DoubleType()), [float("nan"), -1e300]),
        (t.ArrayType(t.ArrayType(t.DoubleType())), [[], [1e39]]),
        (struct(y=t.DoubleType()), {"y": 1e39}),
    ],
)
def test_a_double_that_float32_would_lose_is_an_error(type, value, tmp_path):
    with pytest.raises(
        rio.SchemaError, match=r"'x(/y)?': row 1: .*(not fit float32|float32 would round)"
    ):
        write(tmp_path, struct(x=type), [{"x": None}, {"x": value}])


@pytest.mark.parametrize(
    ("type", "options", "words"),
    [
        (t.DecimalType(20, 0), {}, "cast it to long"),
        (t.ArrayType(t.TimestampType()), {}, "unix_micros"),
        (t.MapType(t.StringType(), t.LongType()), {}, "map_keys"),
        (t.ArrayType(t.ArrayType(LONGS)), {}, "nest 3 deep"),
        (t.ArrayType(LONGS), {"recordtype": "Example"}, "recordType=SequenceExample"),
        (t.LongType(), {"sequencefeatures": "x"}, "no such array column"),
        (t.StringType(), {"recordtype": "ByteArray"}, "one binary column"),
    ],
)
def test_other_types_are_refused_on_the_driver(type, options, words, tmp_path):
    source = _RecordSource({"path": str(tmp_path), **options})
    with pytest.raises(rio.SchemaError, match=words):
        source.writer(struct(x=type), False)


def test_an_array_as_a_feature_list(tmp_path):
    write(tmp_path, struct(x=LONGS), [{"x": [1, 2]}], sequencefeatures="x")
    assert read(tmp_path) == [{"x": [[1], [2]]}]
    for options in ({}, {"sequencefeatures": "x"}):
        assert read(tmp_path, struct(x=LONGS), **options) == [{"x": [1, 2]}]


def test_an_array_may_outgrow_the_sample_but_no_key_is_lost(tmp_path):
    path = examples(tmp_path / "data", {"x": [1, 2]}, {"x": [3]}, {})
    assert read(path, samplesize="1") == [{"x": [1, 2]}, {"x": [3]}, {"x": None}]
    examples(path, {"x": 1}, {"x": 2, "late": 3})
    with pytest.raises(rio.ParseError, match=r"'late'.*sampleSize=0"):
        read(path, samplesize="1")
    assert read(path, samplesize="0") == [{"x": 1, "late": None}, {"x": 2, "late": 3}]


def test_a_value_that_does_not_fit_is_an_error(tmp_path):
    path = examples(tmp_path / "data", {"x": 2**40}, {})
    with pytest.raises(rio.ParseError, match="record 0"):
        read(path, struct(x=t.IntegerType()))
    with pytest.raises(rio.ParseError, match=r"data, record 1.*'x'.*NOT NULL"):
        read(path, t.StructType().add("x", t.LongType(), nullable=False))


@pytest.mark.parametrize("row", [0, 3, 6])
def test_a_null_in_a_struct_that_allows_none_names_its_record(row, tmp_path):
    records = [rio.encode_example({"s/x": None if n == row else n}) for n in range(7)]
    (path := tmp_path / "data").write_bytes(framed([b"\xff", *records]))
    schema = struct(s=t.StructType().add("x", t.LongType(), nullable=False))
    with (
        pytest.warns(rio.SkippedDataWarning) as warned,
        pytest.raises(rio.ParseError, match=f"record {row + 1} .*'s/x'.*NOT NULL"),
    ):
        read(path, schema, on_corrupt="skip")
    assert len(warned) == 1


def test_a_rec_id_beyond_long_needs_a_decimal(tmp_path):
    (path := tmp_path / "data").write_bytes(rec_bytes([packed(1, 2**63)]))
    with pytest.raises(rio.ParseError, match=r"data, record 0.*'id'"):
        read(path)
    assert read(path, struct(id=t.DecimalType(20, 0))) == [{"id": 2**63}]
    assert read(path, struct(absent=LONGS)) == [{"absent": None}]
    with pytest.raises(rio.SchemaError, match=r"'absent'.*NOT NULL"):
        read(path, t.StructType().add("absent", LONGS, nullable=False))
    with pytest.raises(rio.SchemaError, match="no type for timestamp"):
        read(path, struct(id=t.TimestampType()))


def test_files_with_no_record_need_a_schema(tmp_path):
    write(tmp_path, struct(x=LONGS), [])
    assert read(tmp_path, struct(x=LONGS)) == []
    with pytest.raises(rio.SchemaError, match="hold no record"):
        read(tmp_path)


def test_a_level_needs_a_codec(tmp_path):
    for options in ({}, {"compression": "none"}):
        with pytest.raises(ValueError, match="level needs a codec"):
            write(tmp_path, struct(x=LONGS), [], level="1", **options)
    write(tmp_path, struct(x=LONGS), [{"x": [1, 2]}], level="1", codec="gzip")
    assert read(tmp_path) == [{"x": [1, 2]}]


def test_sequence_features_is_never_ignored(tmp_path):
    write(tmp_path, struct(x=LONGS, y=LONGS), [{"x": [1], "y": [2, 3]}], sequencefeatures="x")
    assert read(tmp_path, sequencefeatures="x") == [{"x": [[1]], "y": [2, 3]}]
    for name in ("y", "absent"):
        with pytest.raises(rio.SchemaError, match=f"'{name}'.*no such feature list"):
            read(tmp_path, sequencefeatures=name)
    options = {"recordtype": "ByteArray", "sequencefeatures": "x"}
    with pytest.raises(ValueError, match="leave out sequenceFeatures"):
        read(tmp_path, **options)
    with pytest.raises(ValueError, match="leave out sequenceFeatures"):
        write(tmp_path, struct(x=t.BinaryType()), [], **options)
    (path := tmp_path / "data.rec").write_bytes(rec_bytes([packed(1, 2)]))
    for schema in (None, struct(label=LONGS)):
        with pytest.raises(ValueError, match="only TFRecord"):
            read(path, schema, sequencefeatures="label")


@pytest.mark.parametrize(
    ("type", "options"), [(LONGS, {}), (t.LongType(), {}), (LONGS, {"recordtype": "Example"})]
)
def test_a_feature_list_never_passes_for_a_null(type, options, tmp_path):
    write(tmp_path, struct(x=LONGS), [{"x": [1, 2]}], sequencefeatures="x")
    (sequence,) = rio.TFRecordReader(tmp_path)
    example = rio.encode_example({"x": 3})
    # Messages that follow each other merge, so the first record has the key in both places.
    (path := tmp_path / "data").write_bytes(framed([example + sequence, b""]))
    assert read(path, struct(x=type), **options) == [
        {"x": [3] if type == LONGS else 3},
        {"x": None},
    ]
    path.write_bytes(framed([example, sequence]))
    with pytest.raises(rio.ParseError, match=r"record 1.*'x'.*sequenceFeatures"):
        read(path, struct(x=type), **options)
    assert read(path, struct(y=type), **options) == [{"y": None}] * 2


@pytest.mark.parametrize(
    ("type", "options"),
    [
        (t.ArrayType(LONGS), {}),
        (t.ArrayType(LONGS), {"recordtype": "SequenceExample"}),
        (LONGS, {"sequencefeatures": "x"}),
        (LONGS, {"samplesize": "1"}),
    ],
)
def test_a_context_feature_never_passes_for_a_null(type, options, tmp_path):
    sequence = rio.encode_sequence_example({"pad": bytes(1 << 21)}, {"x": [[1]]})
    (path := tmp_path / "data").write_bytes(framed([sequence, b""]))
    rows = [{"x": [1] if type == LONGS else [[1]]}, {"x": None}]
    assert read(path, struct(x=type), **options) == rows
    path.write_bytes(framed([sequence, b"", rio.encode_example({"x": [3, 4]})]))
    with pytest.raises(rio.ParseError, match=r"record 2.*'x'.*only in its context.*flat array"):
        read(path, struct(x=type), **options)


def test_an_inferred_schema_can_be_given_again(tmp_path):
    steps = {"x": [[2], [3]]}
    parts = [({"x": 1}, steps), ({"x": 4}, {}), ({}, steps)]
    (path := tmp_path / "data").write_bytes(framed(rio.encode_sequence_example(*p) for p in parts))
    schema = _RecordSource({"path": str(path)}).schema()
    rows = [{"x": x, "x_list": lists.get("x")} for x, lists in ((1, steps), (4, {}), (None, steps))]
    assert read(path) == read(path, schema) == rows
    assert read(path, struct(x_list=t.ArrayType(LONGS))) == [{"x_list": r["x_list"]} for r in rows]
    with pytest.raises(rio.SchemaError, match=r"'x_list'.*array of arrays"):
        read(path, struct(x_list=LONGS))


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"Label": t.LongType()}, "label"),
        ({"image.height": t.LongType()}, "image/height"),
        ({"image": struct(HEIGHT=t.LongType())}, "image/height"),
        ({"image": t.BinaryType()}, "image/height"),
        ({"label": struct(id=t.LongType())}, "label"),
    ],
)
def test_a_column_that_just_misses_its_key_is_null_with_a_warning(columns, key, tmp_path):
    path = examples(tmp_path / "data", {"label": 1, "image/height": 2})
    with pytest.warns(UserWarning, match=f"but they have '{key}'"):
        [row] = read(path, struct(**columns))
    [value] = row.values()
    assert value in (None, {"HEIGHT": None}, {"id": None})


def test_an_array_of_structs_is_read_by_its_fields(tmp_path):
    schema = struct(s=t.ArrayType(struct(a=t.LongType(), b=t.StringType())))
    write(tmp_path, schema, [{"s": [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]}])
    with pytest.raises(rio.SchemaError, match=r"'s'.*read the columns `s/a`, `s/b`"):
        read(tmp_path, schema)
    assert read(tmp_path) == [{"s/a": [1, 2], "s/b": [b"x", b"y"]}]


@pytest.mark.filterwarnings("error")
def test_a_rare_or_absent_key_is_no_near_miss(tmp_path):
    path = examples(tmp_path / "data", {"x": 1, "a": 1, "pad": bytes(1 << 21)}, {"X": 2})
    schema = struct(**dict.fromkeys(["X", "a/b", "other"], t.LongType()))
    absent = {"a/b": None, "other": None}
    assert read(path, schema) == [{"X": None, **absent}, {"X": 2, **absent}]


def test_a_field_in_another_letter_case_is_null_with_a_warning(tmp_path):
    (path := tmp_path / "data").write_bytes(rec_bytes([packed(1, 2)]))
    with pytest.warns(UserWarning, match=r"'ID'.*but they have 'id'"):
        assert read(path, struct(ID=t.LongType())) == [{"ID": None}]


def test_other_messages_never_pass_for_nulls(tmp_path):
    records = [rio.encode_example({"x": 1}), b"\xff", b"\x18\x07"]
    (path := tmp_path / "data").write_bytes(framed(records))
    with (
        pytest.warns(rio.SkippedDataWarning),
        pytest.raises(rio.ParseError, match=r"record 2.*not an Example.*ByteArray"),
    ):
        read(path, struct(x=t.LongType()), on_corrupt="skip")
