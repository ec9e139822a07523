"""Fast, checked reading and writing of record files, straight to and from numpy."""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "errors": "LoaderStateError NotSeekableError WorkerError CorruptRecordError ParseError RecordIOError SchemaError Skipped"
    " SkippedDataWarning TruncatedFileError",
    "proto.example_pb2": "Example SequenceExample",
    "proto.feature_pb2": "BytesList Feature FeatureList FeatureLists Features FloatList Int64List",
    "example._arrays": "RaggedArray SparseArray",
    "example._batch": "Batch",
    "example._schema": "Schema",
    "example._specs": "FixedLenFeature FixedLenSequenceFeature ImageFeature OptionalFeature"
    " RaggedFeature RawFeature SparseFeature TensorFeature VarLenFeature",
    "example._parser": "Parser parse_example parse_sequence_example parse_single_example"
    " parse_single_sequence_example",
    "example._raw": "decode_raw",
    "example._inspect": "decode_example",
    "example._encode": "encode_example encode_sequence_example",
    "example._tensor": "parse_tensor serialize_tensor",
    "example._image": "decode_image",
    "tfrecord._reader": "TFRecordReader tf_record_iterator",
    "tfrecord._writer": "TFRecordWriter",
    "tfrecord._sharded": "ShardedWriter",
    "loading._dataset": "Dataset",
    "loading._loader": "Loader",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recordio' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recordio.{_HOMES[name]}"), name)
