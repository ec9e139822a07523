"""Batches of Examples, with protobuf as the oracle."""

import functools
import random

from fuzz import _examples
from fuzz._inputs import joined
from recordio import FixedLenFeature as Fixed
from recordio import FixedLenSequenceFeature as Steps
from recordio import OptionalFeature, Schema, SparseFeature, VarLenFeature
from recordio import RaggedFeature as Ragged
from tests.support.wire import example, long_list

IS_PROTOBUF = True
MAX_SIZE = _examples.MAX_SIZE

_KINDS = ["int64", "float32", bytes]
_NARROW = ["int8", "uint16", "int32", "uint64", "bool", "float16", "float64", str]
# Keys are compared a word at a time, so their sizes matter.
_KEYS = ["a", "b", "é", "seven__", "eight___", "nine_____", "k" * 16, "k" * 17, "long/" * 26]

# Kept findings choose a schema by its place, so add new ones at the end.
_FEATURES = [
    {key: Fixed((), _KINDS[at % 3]) for at, key in enumerate(_KEYS)},
    {key: Fixed((), "int64", at) for at, key in enumerate("abcdefgh")},
    {key: OptionalFeature((), _KINDS[at % 3]) for at, key in enumerate(_KEYS[:6])},
    {key: Fixed((), dtype) for key, dtype in zip("abcdefgh", _NARROW, strict=True)},
    {key: Ragged(dtype) for key, dtype in zip("abcdefgh", _NARROW, strict=True)},
    {"ids": Fixed((70,), "int64"), "small": Fixed((45,), "uint8")},
    {"ids": Ragged("int64")},
    {"i": VarLenFeature("int64"), "f": VarLenFeature("float32"), "b": VarLenFeature(bytes)},
    {"f": Fixed((2, 2), "float32"), "b": Fixed((2,), bytes, [b"", b"x"])},
    {"o": OptionalFeature((3,), "int16"), "i": Steps((2,), "int64", True, 7)},
    {"b": Steps((), bytes, True), "f": Steps((), "float32", True)},
    {"s": SparseFeature(["x", "y"], "v", "float32", [9, 2**40])},
    {"s": SparseFeature("x", "v", bytes, 300, True)},
    {"r": Ragged("int64", "v", [Ragged.RowLengths("l"), Ragged.RowSplits("s")])},
    {"r": Ragged(bytes, "v", [Ragged.RowStarts("s"), Ragged.RowLimits("l")])},
    {"r": Ragged("int8", "v", [Ragged.ValueRowIds(_examples.ROW_IDS), Ragged.UniformRowLength(2)])},
]
_SCHEMAS = [Schema(features) for features in _FEATURES]


def seeds():
    yield from _examples.seeds(_SCHEMAS)
    # Runs and stretches of ten-byte varints have their own loops, and 4 KiB of them are counted.
    rng, schema = random.Random(0), _FEATURES.index({"ids": Ragged("int64")})
    for mode in (0, 4):
        for values in (long_list(rng, 300), [-1] * 420 + long_list(rng, 60)):
            yield joined([schema, mode], [example({"ids": values})])


run = functools.partial(_examples.run, [_examples.Checker(schema) for schema in _SCHEMAS])
