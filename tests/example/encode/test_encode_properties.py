"""The encoder against protobuf and the parser, on random schemas and values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio.example.encode import _batch as _encoder_batch
from recordio.example.encode._encode import Encoder
from tests.support import written
from tests.support.results import plain
from tests.support.written import data_sets, encoded, example, feature


def in_small_pieces(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_BUDGET", "_LEAST_PIECE", "_MOST_KEPT"):
            patch.setattr(_encoder_batch, name, 24)
        return encoded(*arguments)


def assert_encodes(records, messages):
    assert [type(messages[0]).FromString(record) for record in records] == messages
    assert list(map(len, records)) == [message.ByteSize() for message in messages]


@given(st.booleans().flatmap(data_sets))
def test_records_and_batches_give_protobufs_messages(data):
    records = [rio.encode_example(record, data.schema) for record in data.records]
    assert_encodes(records, data.messages)
    assert encoded(data.columns, data.schema) == records
    assert in_small_pieces(data.columns, data.schema) == records


@given(data_sets())
def test_a_parsed_batch_can_be_written_back(data):
    batch = rio.parse_example(encoded(data.columns, data.schema), data.schema)
    records = encoded(batch, data.schema)
    assert plain(rio.parse_example(records, data.schema)) == plain(batch)
    assert in_small_pieces(batch, data.schema) == records


@given(data_sets(sequences=True))
def test_a_parsed_batch_of_sequences_can_be_written_back(data):
    specs = data.schema.features, data.schema.sequence_features
    parsed = rio.parse_sequence_example(encoded(data.columns, data.schema), *specs)
    context, sequences, lengths = parsed
    records = encoded({**context, **sequences}, data.schema, lengths)
    assert plain(rio.parse_sequence_example(records, *specs)) == plain(parsed)
    assert in_small_pieces({**context, **sequences}, data.schema, lengths) == records


@given(data_sets(sequences=True))
def test_a_parsed_record_can_be_written_back(data):
    specs = data.schema.features, data.schema.sequence_features
    parsed = rio.parse_single_sequence_example(data.messages[0].SerializeToString(), *specs)
    record = rio.encode_sequence_example(*parsed, data.schema)
    assert plain(rio.parse_single_sequence_example(record, *specs)) == plain(parsed)


@given(st.data(), st.sampled_from(written.DTYPES), written.shapes, st.text(max_size=40))
def test_arrays_of_any_layout_are_flattened_in_c_order(data, dtype, shape, key):
    size = 3 * int(np.prod(shape))
    flat = data.draw(st.lists(written.values_of(dtype), min_size=size, max_size=size))
    array = written.array_of(flat, dtype, (3, *shape))
    rows = array.reshape(3, -1).tolist()
    expected = [example({key: feature(row, dtype)}).SerializeToString() for row in rows]
    for layout in written.layouts(array):
        assert encoded({key: layout}) == expected
        assert in_small_pieces({key: layout}) == expected
        assert [rio.encode_example({key: row}) for row in layout] == expected
    assert encoded({key: array.tolist()}) == expected


@given(st.data(), st.sampled_from(written.DTYPES))
def test_ragged_rows_without_a_spec(data, dtype):
    rows = data.draw(st.lists(st.lists(written.values_of(dtype), max_size=30), max_size=6))
    messages = [example({"x": feature(row, dtype if row else None)}) for row in rows]
    expected = [message.SerializeToString() for message in messages]
    values = written.array_of([value for row in rows for value in row], dtype)
    ragged = rio.RaggedArray(values, np.cumsum([0, *map(len, rows)]))
    for column in (rows, ragged, list(ragged)):
        assert encoded({"x": column}) == expected
        assert in_small_pieces({"x": column}) == expected


@pytest.mark.parametrize("dtype", ["int64", "float32", bytes])
def test_lengths_on_both_sides_of_each_varint_size(dtype):
    width = 4 if dtype == "float32" else 1
    counts = [*range(140), *range(16330 // width, 16390 // width + 1), 2**21 // width]
    rows = [[bytes(count)] if dtype is bytes else [1] * count for count in counts]
    spec = rio.VarLenFeature(dtype)
    features = [feature(row, dtype) for row in rows]
    expected = [example({"x": one}).SerializeToString() for one in features]
    assert encoded({"x": rows}, {"x": spec}) == expected
    assert [rio.encode_example({"x": row}, {"x": spec}) for row in rows] == expected
    lists = [written.sequence_example({}, {"x": [one]}).SerializeToString() for one in features]
    assert encoded({"x": [[row] for row in rows]}, rio.Schema({}, {"x": spec})) == lists


@pytest.mark.parametrize("bits", range(1, 65))
def test_runs_of_integers_of_every_width(bits):
    generator = np.random.default_rng(bits)
    values = generator.integers(0, 2**bits, 203, np.uint64)
    values = (values >> generator.integers(0, bits, 203, np.uint64) * (values & 1)).view(np.int64)
    expected = example({"x": feature(values.tolist(), "int64")}).SerializeToString()
    assert rio.encode_example({"x": values}) == expected


def test_keys_of_every_length():
    for size in [*range(140), 20_000]:
        for value, dtype in ((-1, "int64"), (0.5, "float32")):
            expected = example({"k" * size: feature([value], dtype)}).SerializeToString()
            assert rio.encode_example({"k" * size: value}) == expected
            assert encoded({"k" * size: np.array([value])}) == [expected]


@given(st.lists(st.lists(st.text("abé", max_size=3), unique=True, max_size=8), max_size=6))
def test_the_order_of_keys_does_not_matter(key_lists):
    encoder = Encoder()
    for keys in key_lists:
        values = {key: len(key) for key in keys}
        record = encoder.record(values)
        assert record == rio.encode_example(dict(sorted(values.items())))
        assert rio.decode_example(record).keys() == values.keys()
        if keys:
            assert encoded({key: [value] for key, value in values.items()}) == [record]


def test_the_bytes_are_the_same_on_any_number_of_cores(monkeypatch):
    generator = np.random.default_rng(0)
    splits = np.cumsum([0, *generator.integers(0, 300, 9000)])
    columns = {
        "id": np.arange(9000, dtype=np.int32),
        "dense": generator.random((9000, 99)),
        "ragged": rio.RaggedArray(generator.integers(-9, 10**6, splits[-1]), splits),
        "name": [f"né{row}" for row in range(9000)],
    }
    expected = [
        rio.encode_example(dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]
    for cores in (1, 2, 64):
        monkeypatch.setattr(_encoder_batch, "usable_cores", lambda cores=cores: cores)
        assert encoded(columns) == expected
