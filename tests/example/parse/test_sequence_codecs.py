"""Raw memory, tensors and images as the steps of a feature list."""

import sys

import numpy as np
import pytest

import recordio as rio
from tests.support.resources import run_script

COUNTS = [2, 0, 3, 1]
FIXED = [
    rio.RawFeature([4, 2], "uint8"),
    rio.RawFeature([3], ">i4"),
    rio.RawFeature([], "bool"),
    rio.TensorFeature([2, 3], "float64"),
    rio.ImageFeature([4, 5, 3]),
]
OPEN = [
    rio.RawFeature([None, 2], "int16"),
    rio.TensorFeature([None, None], "int32"),
    rio.ImageFeature([None, None, 1]),
]


def steps_for(spec):
    rng = np.random.default_rng(0)

    def step():
        shape = [size or rng.integers(1, 5) for size in spec.shape]
        return rng.integers(1, 99, shape).astype(spec.dtype.newbyteorder("="))

    return [[step() for _ in range(count)] for count in COUNTS]


def records_of(rows, schema):
    return [rio.encode_example({"x": row}, schema) for row in rows]


def stored(folder, records):
    with rio.TFRecordWriter(path := folder / "steps.tfrecord") as writer:
        for record in records:
            writer.write(record)
    return path


def as_lists(rows):
    return [[step.tolist() for step in row] for row in rows]


@pytest.mark.parametrize("spec", FIXED, ids=repr)
def test_a_fixed_shape_is_padded_with_zeros(tmp_path, spec):
    schema, rows = rio.Schema({}, {"x": spec}), steps_for(spec)
    records = records_of(rows, schema)
    expected = np.zeros((4, 3, *spec.shape), spec.dtype.newbyteorder("="))
    for row, steps in enumerate(rows):
        for at, step in enumerate(steps):
            expected[row, at] = step
    path = stored(tmp_path, records)
    (loaded,) = rio.Loader(path, schema)
    for batch in (rio.Parser(schema)(records), rio.Dataset(path, schema)[:], loaded):
        np.testing.assert_array_equal(batch["x"], expected, strict=True)
        assert batch.lengths["x"].tolist() == COUNTS
    _, sequences, lengths = rio.parse_sequence_example(records, schema)
    assert (sequences["x"].tolist(), lengths["x"].tolist()) == (expected.tolist(), COUNTS)
    for row, count in enumerate(COUNTS):
        _, alone = rio.parse_single_sequence_example(records[row], schema)
        for found in (alone["x"], rio.Dataset(path, schema)[row]["x"]):
            np.testing.assert_array_equal(found, expected[row, :count], strict=True)
    assert rio.parse_example([], schema)["x"].shape == (0, 0, *spec.shape)
    assert rio.parse_example(records[1:2], schema)["x"].shape == (1, 0, *spec.shape)


@pytest.mark.parametrize("spec", OPEN, ids=repr)
def test_an_open_shape_gives_an_array_for_each_step(spec):
    schema, rows = rio.Schema({}, {"x": spec}), steps_for(spec)
    records = records_of(rows, schema)
    batch = rio.parse_example(records, schema)
    assert as_lists(batch["x"]) == as_lists(rows) and not batch.lengths
    assert as_lists([rio.parse_single_example(records[2], schema)["x"]]) == as_lists(rows[2:3])


@pytest.mark.parametrize("spec", FIXED + OPEN, ids=repr)
def test_a_batch_is_written_back_as_it_was_read(tmp_path, spec):
    schema = rio.Schema({}, {"x": spec})
    records = records_of(steps_for(spec), schema)
    with rio.TFRecordWriter(path := tmp_path / "copy", features=schema) as writer:
        writer.write_batch(rio.parse_example(records, schema))
    assert list(rio.TFRecordReader(path)) == records


@pytest.mark.parametrize("spec", FIXED + OPEN, ids=repr)
def test_a_table_has_no_padding_and_a_null_for_an_absent_list(tmp_path, spec):
    arrow = pytest.importorskip("recordio.integrations.arrow")
    schema, rows = rio.Schema({}, {"x": spec}), steps_for(spec)
    path = stored(tmp_path, [*records_of(rows, schema), rio.encode_example({"other": 1})])
    assert arrow.read_table(path, schema)["x"].to_pylist() == [*as_lists(rows), None]


def test_the_rows_of_a_ragged_array_are_steps():
    schema = rio.Schema({}, {"x": rio.RawFeature([None], "uint8")})
    steps = rio.RaggedArray(np.arange(3, dtype=np.uint8), [0, 2, 3])
    assert records_of([steps], schema) == records_of([[b"\0\1", b"\2"]], schema)


def test_strings_in_tensors_are_padded_with_empty_ones():
    schema = rio.Schema({}, {"x": rio.TensorFeature([1], bytes)})
    batch = rio.parse_example(records_of([[[b"a"], [b"b"]], [[b"c"]]], schema), schema)
    assert batch["x"].tolist() == [[[b"a"], [b"b"]], [[b"c"], [b""]]]


@pytest.mark.parametrize("spec", [FIXED[0], *FIXED[3:], *OPEN], ids=repr)
@pytest.mark.parametrize("bad", [b"bad", [b"a", b"b"], [1.5]], ids=repr)
def test_an_error_names_the_record_and_the_step(spec, bad):
    schema = rio.Schema({}, {"x": spec})
    good = spec._codec.encode(steps_for(spec)[0][0])
    first = [good, good] if bad == b"bad" else []
    records = [
        rio.encode_sequence_example({}, {"x": steps}) for steps in ([good], [], [*first, bad])
    ]
    with pytest.raises(rio.ParseError, match=f"step {len(first)}: ") as caught:
        rio.parse_example(records, schema)
    assert (caught.value.record, caught.value.key) == (2, "x")
    with pytest.raises(rio.ParseError, match="it is required"):
        rio.parse_example([rio.encode_sequence_example({}, {"y": [1]})], schema)


def test_a_record_with_a_damaged_frame_can_be_skipped(tmp_path):
    schema, rows = rio.Schema({}, {"x": FIXED[4]}), steps_for(FIXED[4])
    records = records_of(rows, schema)
    records[2] = rio.encode_sequence_example({}, {"x": [b"\x89PNG\r\n\x1a\n"]})
    with pytest.warns(rio.SkippedDataWarning, match="step 0: not a valid PNG"):
        (batch,) = rio.Loader(stored(tmp_path, records), schema, on_corrupt="skip")
    assert batch.lengths["x"].tolist() == [2, 0, 1] and batch["x"].shape[:2] == (3, 2)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"12345678", "expected a list of steps"),
        ([b"12345678", None], "step 1: the value is missing"),
        ([np.zeros((4, 2), np.uint8), np.zeros(8, np.uint8)], "step 1: expected shape"),
    ],
)
def test_steps_that_cannot_be_written(value, message):
    with pytest.raises(rio.SchemaError, match=message):
        rio.encode_example({"x": value}, rio.Schema({}, {"x": FIXED[0]}))


@pytest.mark.parametrize("kind", [rio.RawFeature, rio.TensorFeature])
def test_padding_has_a_limit(kind):
    schema = rio.Schema({}, {"x": kind([1 << 18], "uint8")})
    long, empty = records_of([np.zeros((4, 1 << 18), np.uint8), []], schema)
    with pytest.raises(rio.ParseError, match="more than 1 GiB") as caught:
        rio.parse_example([empty, long, *[empty] * 1024], schema)
    assert caught.value.record == 1


def test_one_list_gives_several_views():
    record = rio.encode_sequence_example({}, {"x": [b"\1\0", b"\2\1"]})
    views = {
        "x": rio.FixedLenSequenceFeature([], bytes),
        "bytes": rio.RawFeature([2], "uint8", "x"),
        "number": rio.RawFeature([], "uint16", "x"),
    }
    batch = rio.parse_example([record], rio.Schema({}, views))
    found = {key: batch[key][0].tolist() for key in batch}
    assert found == {"x": [b"\1\0", b"\2\1"], "bytes": [[1, 0], [2, 1]], "number": [1, 258]}
    assert {key: batch.lengths[key].tolist() for key in views} == {key: [2] for key in views}


@pytest.mark.measures_memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_feature_lists_reserve_room_for_their_steps_and_not_for_all_the_bytes(tmp_path):
    code = """
        import recordio as rio

        def megabytes(name):
            with open("/proc/self/status") as status:
                return int(status.read().split(name)[1].split()[0]) >> 10

        keys = "abcd"
        record = rio.encode_sequence_example({}, dict.fromkeys(keys, [[bytes(1 << 16)]] * 8))
        specs = dict.fromkeys(keys, rio.RawFeature([1 << 16], "uint8"))
        rio.parse_sequence_example([record], {}, specs)
        before = megabytes("VmPeak:")
        rio.parse_sequence_example([record] * 16, {}, specs)
        print(megabytes("VmPeak:") - before)
    """
    assert int(run_script(tmp_path, code)) < 3 * 32  # The records take 32 MB.


@pytest.mark.parametrize("size", [64, 1088, 1100])
def test_megabytes_of_frames_are_padded_like_a_few(size):
    rng, longest = np.random.default_rng(0), (2 << 20) // size
    rows = [rng.integers(1, 256, (n, size), np.uint8) for n in (longest, 0, 7, longest - 1)]
    records = [rio.encode_sequence_example({}, {"x": [[bytes(s)] for s in row]}) for row in rows]
    specs = {"x": rio.RawFeature([size], "uint8")}
    found = rio.parse_sequence_example(records, {}, specs)[1]["x"]
    expected = [np.pad(row, [(0, longest - len(row)), (0, 0)]) for row in rows]
    np.testing.assert_array_equal(found, expected)
