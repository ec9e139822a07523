"""Batches of SequenceExamples, with protobuf as the oracle."""

import functools

from fuzz import _examples
from recordio import FixedLenFeature as Fixed
from recordio import FixedLenSequenceFeature as Steps
from recordio import OptionalFeature, Schema, VarLenFeature
from recordio import RaggedFeature as Ragged

IS_PROTOBUF = True
MAX_SIZE = _examples.MAX_SIZE

_CONTEXT = {"a": Fixed((), "int64"), "b": Fixed((), "float32", 1), "c": OptionalFeature((), bytes)}

# Kept findings choose a schema by its place, so add new ones at the end.
_SCHEMAS = [
    Schema(_CONTEXT, {"i": Steps((), "int64"), "f": Steps((), "float32"), "s": Steps((), bytes)}),
    Schema(_CONTEXT, {"long/" * 26: Steps((2,), "int64", True), "é": Steps((), str, True)}),
    Schema({}, {"ids": Steps((45,), "int32")}),
    Schema({}, {"h": Steps((2, 2), "float16", True), "t": Steps((), "bool", True)}),
    Schema({"v": VarLenFeature("int64")}, {"i": VarLenFeature("int64"), "b": VarLenFeature(bytes)}),
    Schema({"r": Ragged(bytes)}, {"i": Ragged("int64"), "f": Ragged("float64"), "s": Ragged(str)}),
    Schema({}, {"r": Ragged("int64", "v", [Ragged.RowLengths("l"), Ragged.RowSplits("s")])}),
    Schema({}, {"r": Ragged(bytes, "v", [Ragged.RowStarts("s"), Ragged.RowLimits("l")])}),
    Schema({}, {"r": Ragged("uint8", "v", [Ragged.ValueRowIds(_examples.ROW_IDS)])}),
    Schema({}, {"r": Ragged("float32", "v", [Ragged.UniformRowLength(2)], "int64")}),
]

seeds = functools.partial(_examples.seeds, _SCHEMAS)
run = functools.partial(_examples.run, [_examples.Checker(schema) for schema in _SCHEMAS])
