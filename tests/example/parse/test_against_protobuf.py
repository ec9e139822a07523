"""Random schemas and records, compared with protobuf's decoder and the rules in plain Python."""

import os
import subprocess
import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from recordio import Parser, RaggedArray, SparseArray
from recordio.example.wire._block import Block
from tests.support.parser_checks import check, check_without_schema
from tests.support.protos import needs_native_protobuf
from tests.support.results import plain
from tests.support.schemas import damaged, random_record, schemas
from tests.support.wire import Encoder

SCHEMAS = st.booleans().flatmap(schemas)
RANDOMS = st.randoms(use_true_random=True)
ODDNESS = st.sampled_from([0, 0.03, 0.3])


def payloads_for(rng, schema, oddness, count, faults=0.0):
    encoder = Encoder(rng, oddness)
    return [encoder.example(*random_record(rng, schema, faults)) for _ in range(count)]


@needs_native_protobuf
@given(SCHEMAS, RANDOMS, ODDNESS, st.integers(0, 12))
def test_records_that_fit_in_any_encoding(schema, rng, oddness, count):
    assert check(Parser(schema), payloads_for(rng, schema, oddness, count))


@needs_native_protobuf
@given(SCHEMAS, RANDOMS, ODDNESS)
def test_the_first_misfit_is_reported(schema, rng, oddness):
    parser = Parser(schema)
    for _ in range(4):
        check(parser, payloads_for(rng, schema, oddness, 5, faults=0.08))


@needs_native_protobuf
@given(SCHEMAS, RANDOMS, ODDNESS)
def test_damage_passes_only_inside_unread_features(schema, rng, oddness):
    parser = Parser(schema)
    (intact,) = payloads_for(rng, schema, oddness, 1)
    for _ in range(15):
        check(parser, [intact, intact, damaged(rng, intact)])


@needs_native_protobuf
@given(SCHEMAS, RANDOMS, ODDNESS)
def test_decode_example_accepts_exactly_what_protobuf_does(schema, rng, oddness):
    (intact,) = payloads_for(rng, schema, oddness, 1, faults=0.2)
    for payload in [intact, *(damaged(rng, intact) for _ in range(15))]:
        check_without_schema(payload)


@given(SCHEMAS, RANDOMS, ODDNESS, st.lists(st.integers(0, 4), max_size=5))
def test_a_block_gives_the_batches_that_separate_calls_do(schema, rng, oddness, sizes):
    parser = Parser(schema)
    payloads = payloads_for(rng, schema, oddness, sum(sizes))
    batches = parser._decode(Block.of(payloads), sizes)
    assert len(batches) == len(sizes)
    for batch, size in zip(batches, sizes, strict=True):
        alone, payloads = parser(payloads[:size]), payloads[size:]
        assert plain(batch) == plain(alone)
        assert plain(batch.lengths) == plain(getattr(alone, "lengths", {}))


@given(SCHEMAS, RANDOMS)
def test_a_single_record_is_a_batch_without_its_axis(schema, rng):
    parser = Parser(schema)
    (payload,) = payloads_for(rng, schema, 0, 1)
    single = parser(payload)
    for key, result in parser([payload]).items():
        if isinstance(result, SparseArray):
            row = SparseArray(result.indices[:, 1:], result.values, result.dense_shape[1:])
        else:
            row = (
                result.values
                if isinstance(result, RaggedArray)
                else result.reshape(result.shape[1:])
            )
        assert plain(single[key]) == plain(row)


def test_the_portable_paths_pass_the_same_tests():
    program = (
        "import sys, pytest; from recordio.example.parse import _skim;"
        "from recordio.example.wire import _lists;"
        "assert not _lists.VECTORISED and not _skim.BIT_EXTRACT;"
        "sys.exit(pytest.main(['-q', '-x', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    )
    here = Path(__file__)
    tests = [here.with_name("test_values.py"), f"{here}::test_records_that_fit_in_any_encoding"]
    quick = here.with_name("test_quick_paths.py")
    tests.append(f"{quick}::test_scalars_of_mixed_kinds_with_keys_missing")
    result = subprocess.run(
        [sys.executable, "-c", program, *tests],
        env={**os.environ, "RECORDIO_PORTABLE": "1"},
        cwd=here.parents[3],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
