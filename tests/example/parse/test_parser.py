"""What the parse functions take, and what they promise about their results."""

import gc
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recordio import (
    Batch,
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    ParseError,
    Parser,
    RaggedFeature,
    RawFeature,
    Schema,
    SchemaError,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
    decode_example,
    encode_example,
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
    serialize_tensor,
)
from recordio.example.wire._block import Block
from tests.support.results import plain
from tests.support.wire import NO_KIND, example

INT = {"x": FixedLenFeature((), "int64")}
EVERY_FORM = {
    "fixed": FixedLenFeature(2, "int32"),
    "text": FixedLenFeature((), str),
    "optional": OptionalFeature((), "float32"),
    "raw": RawFeature(2, "uint8"),
    "padded": FixedLenSequenceFeature((), "int64", allow_missing=True),
    "ragged": RaggedFeature("int64", row_splits_dtype="int64"),
    "twin": RaggedFeature("int64", "ragged", row_splits_dtype="int64"),
    "varlen": VarLenFeature("int64"),
    "sparse": SparseFeature("varlen", "varlen", "int64", 10),
}
RECORD = example(
    {"fixed": [1, 2], "text": [b"a"], "optional": [0.5], "raw": [b"ab"]}
    | {"padded": [3], "ragged": [4, 5], "varlen": [6, 7]}
)


def arrays_in(batch):
    for result in batch.values():
        if isinstance(result, np.ma.MaskedArray):
            yield from (result.data, result.mask)
        elif isinstance(result, np.ndarray):
            yield result
        else:
            yield from (getattr(result, name) for name in result.__slots__)


def test_arrays_are_writable_contiguous_and_apart():
    batches = Parser(EVERY_FORM)._decode(Block.of([RECORD] * 4), [2, 2])
    arrays = [array for batch in batches for array in arrays_in(batch)]
    for i, array in enumerate(arrays):
        assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


def test_one_batch_does_not_keep_another_alive():
    kept, dropped = Parser(EVERY_FORM)._decode(Block.of([RECORD] * 4), [2, 2])
    watchers = [weakref.ref(dropped["fixed"]), weakref.ref(dropped["ragged"].values)]
    del dropped
    assert [watcher() for watcher in watchers] == [None, None]
    assert kept["ragged"].to_list() == [[4, 5]] * 2


def test_results_outlive_their_records_and_parser():
    record = bytearray(RECORD)
    batch = Parser(EVERY_FORM)([record])
    record[:] = bytes(len(record))
    gc.collect()
    assert plain(batch) == plain(parse_example([RECORD], EVERY_FORM))
    assert plain(pickle.loads(pickle.dumps(batch))) == plain(batch)


def test_changing_a_result_leaves_the_default_alone():
    parser = Parser({"x": FixedLenFeature(2, "int64", [1, 2])})
    parser([b""])["x"][:] = 0
    assert parser([b""])["x"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        lambda records: np.array(records, object),
        lambda records: [bytearray(record) for record in records],
        lambda records: [memoryview(record) for record in records],
        lambda records: [np.frombuffer(record, np.uint8) for record in records],
    ],
)
def test_any_sequence_of_bytes_like_objects(wrap):
    batch = parse_example(wrap([example({"x": [1]}), example({"x": [0]})]), INT)
    assert type(batch) is dict
    assert batch["x"].tolist() == [1, 0]


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, lambda r: np.array(r, object)])
@pytest.mark.parametrize("parse", [parse_example, parse_single_example])
def test_one_record_alone_has_no_batch_axis(parse, wrap):
    result = parse(wrap(example({"x": [7]})), INT)["x"]
    assert (type(result), result.shape, result) == (np.ndarray, (), 7)


@pytest.mark.parametrize("serialized", ["text", None, 3, ["text"], [b"", None], [[b""]]])
def test_records_must_be_bytes(serialized):
    with pytest.raises(TypeError, match="expected"):
        parse_example(serialized, INT)


def test_a_single_string_is_plain():
    schema = {"a": FixedLenFeature((), bytes), "b": FixedLenFeature((), str)}
    result = parse_single_example(example({"a": [b"\0"], "b": ["é".encode()]}), schema)
    assert [(type(value), value) for value in result.values()] == [(bytes, b"\0"), (str, "é")]


@pytest.mark.parametrize(
    ("dtype", "value", "zero"), [("int8", 3, 0), ("float32", 0.5, 0), (bytes, b"a", b"")]
)
def test_optional_is_masked_where_absent_empty_or_of_no_kind(dtype, value, zero):
    present = example({"x": [value, value]})
    kind = {int: 3, float: 2, bytes: 1}[type(value)]
    records = [b"", present, example({"x": (kind, [])}), present + example({"x": (NO_KIND, [])})]
    result = parse_example(records, {"x": OptionalFeature(2, dtype)})["x"]
    assert result.tolist() == [[None] * 2, [value] * 2, [None] * 2, [None] * 2]
    assert result.data[0].tolist() == [zero] * 2
    result[0] = value
    assert result.count() == 4
    assert parse_single_example(b"", {"x": OptionalFeature((), dtype)})["x"].mask


def test_tensors_in_a_batch_and_alone():
    arrays = [np.arange(3.0), np.arange(2.0)]
    records = [example({"x": [serialize_tensor(array)]}) for array in arrays]
    batch = parse_example(records, {"x": TensorFeature([None], "float64")})
    assert plain(list(batch["x"])) == plain(arrays)
    for shape in ([None], [3]):
        result = parse_single_example(records[0], {"x": TensorFeature(shape, "float64")})
        assert plain(result["x"]) == plain(arrays[0])


def test_steps_of_no_values():
    spec = FixedLenSequenceFeature(0, "int64", allow_missing=True)
    assert parse_example([b"", example({"x": []})], {"x": spec})["x"].shape == (2, 0, 0)
    _, lists, lengths = parse_sequence_example([b"", example({}, {"x": [[], []]})], {}, {"x": spec})
    assert (lists["x"].shape, lengths["x"].tolist()) == ((2, 2, 0), [0, 2])


def test_sparse_entries_with_one_index_keep_their_order():
    record = example({"i": [5, 1] * 40, "v": list(range(80))})
    for size in (6, 2**63 - 1):
        result = parse_example([record] * 2, {"s": SparseFeature("i", "v", "int64", size)})["s"]
        assert result.values.tolist() == [*range(1, 80, 2), *range(0, 80, 2)] * 2


def test_a_schema_with_sequence_features_gives_one_batch():
    schema = Schema(INT, {"steps": FixedLenSequenceFeature((), "int64")})
    records = [example({"x": [1]}, {"steps": [[2], [3]]}), example({"x": [4]}, {"steps": []})]
    context, sequences, lengths = parse_sequence_example(records, schema)
    assert sequences["steps"].tolist() == [[2, 3], [0, 0]]
    for batch in (parse_example(records, schema), Parser(schema)(records)):
        assert isinstance(batch, Batch)
        assert plain(batch) == plain(context | sequences)
        assert plain(batch.lengths) == plain(lengths) == plain({"steps": np.int64([2, 0])})
    assert parse_example([], schema)["x"].shape == (0,)
    assert parse_single_sequence_example(records[0], schema)[1]["steps"].tolist() == [2, 3]


def test_one_dict_cannot_hold_a_key_twice():
    schema = Schema(INT, {"x": RaggedFeature("int64")})
    with pytest.raises(SchemaError, match="'x': it is both a context and a sequence feature"):
        Parser(schema)
    context, sequences = parse_single_sequence_example(example({"x": [1]}, {"x": [[2]]}), schema)
    assert (context["x"], sequences["x"].to_list()) == (1, [[2]])


def test_a_changed_dict_is_compiled_again():
    features = {}
    for default in (0.0, -0.0, 1.0, 2.0, 3.0, 4.0, 0.0):
        features["x"] = FixedLenFeature((), "float32", default)
        assert plain(parse_single_example(b"", features)["x"]) == plain(np.float32(default))
    features["y"] = features.pop("x")
    assert list(parse_single_example(b"", features)) == ["y"]


def test_a_parser_pickles_and_shows_its_schema():
    parser = pickle.loads(pickle.dumps(Parser(EVERY_FORM)))
    assert parser.features == Schema(EVERY_FORM)
    assert plain(parser([RECORD])) == plain(parse_example([RECORD], EVERY_FORM))
    assert repr(Parser(INT)) == "Parser(Schema({'x': FixedLenFeature((), 'int64')}))"


@pytest.mark.threaded
def test_threads_share_a_parser():
    parser = Parser(INT | {"r": RaggedFeature("int64")})

    def parse(number):
        batch = parser([example({"x": [number], "r": [number] * 30})] * 3000)
        return set(batch["x"].tolist()) | set(batch["r"].values.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parse, range(40))) == [{number} for number in range(40)]


@pytest.mark.parametrize("sizes", [[1], [3], [-1, 3], [2, 1]])
def test_sizes_must_cover_the_block(sizes):
    with pytest.raises(ValueError, match="2 records do not make batches"):
        Parser(EVERY_FORM)._decode(Block.of([RECORD] * 2), sizes)


def test_parsing_and_failing_leave_nothing_behind():
    parser = Parser(EVERY_FORM)
    faulty = [RECORD + example({"text": [b"\xff"]}), RECORD + example({"varlen": [10]})]

    def churn():
        for _ in range(100):
            parser([RECORD] * 3)
            decode_example(RECORD)
            for record in (*faulty, RECORD[:-1], example({"fixed": [1]})):
                with pytest.raises(ParseError):
                    parser([RECORD, record])
        gc.collect()
        # The interpreter's cache of attributes keeps names that numpy makes afresh.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(RECORD)

    tracemalloc.start()
    try:
        (before, references), (after, references_after) = churn(), churn()
    finally:
        tracemalloc.stop()
    assert references_after == references
    assert after - before < 3000


def test_megabytes_of_bytes_arrive_whole_at_every_size_and_alignment():
    data = np.random.default_rng(0).bytes(20_000)
    values = [data[i : 1024 + 67 * i] for i in range(270)]
    records = [encode_example({"image": value}) for value in values]
    assert sum(map(len, values)) > 2**21
    assert list(parse_example(records, {"image": FixedLenFeature((), bytes)})["image"]) == values


def test_a_masked_result_is_as_numpy_makes_it():
    features = dict.fromkeys("ab", OptionalFeature((), "int64"))
    batch = parse_example([example({"a": [1]}), example({"b": [2]})], features)
    assert type(batch["a"]) is np.ma.MaskedArray
    assert vars(batch["a"]).keys() == vars(np.ma.masked_array([1, 0], [False, True])).keys()
    batch["a"].fill_value = 7
    batch["a"][0] = np.ma.masked
    assert batch["a"].filled().tolist() == [7, 7]
    assert (batch["b"] + 1).tolist() == [None, 3]
    assert batch["b"].fill_value != 7
