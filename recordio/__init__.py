"""Fast, checked reading and writing of record files, straight to and from numpy.

Write with `TFRecordWriter` or `ShardedWriter`. Read batches with `Loader`, records by position
with `Dataset`, and raw payloads with `TFRecordReader`. Specs such as `FixedLenFeature` say which
arrays the records become, and `infer_schema` finds them for files that you know nothing about.

`Loader` and `Dataset` also read ArrayRecord, MindRecord and MXNet .rec files, whose own classes
are in `recordio.arrayrecord`, `recordio.mindrecord` and `recordio.mxnet`. `recordio.integrations`
has PyTorch, TFDS, Arrow and Spark.
"""

import importlib as _importlib
import sys as _sys

from recordio.errors import __all__ as _ERRORS

__version__ = "0.1.0"

# Each name is imported on first use, so that a program loads only the parts that it needs.
_NAMES_BY_MODULE = {
    "errors": tuple(_ERRORS),
    "example._arrays": ("RaggedArray", "SparseArray"),
    "example._batch": ("Batch",),
    "example.encode._encode": ("encode_example", "encode_sequence_example"),
    "example._lookups": ("Hashed", "Vocabulary"),
    "example.codecs._fits": ("CenterCrop", "RandomResizedCrop"),
    "example.codecs._image": ("decode_image",),
    "example.infer._inspect": ("decode_example",),
    "example._parser": (
        "Parser",
        "parse_example",
        "parse_sequence_example",
        "parse_single_example",
        "parse_single_sequence_example",
    ),
    "example.codecs._raw": ("decode_raw",),
    "example._schema": ("Schema",),
    "example._specs": (
        "FixedLenFeature",
        "FixedLenSequenceFeature",
        "ImageFeature",
        "OptionalFeature",
        "RaggedFeature",
        "RawFeature",
        "SparseFeature",
        "TensorFeature",
        "VarLenFeature",
    ),
    "example.codecs._tensor": ("parse_tensor", "serialize_tensor"),
    "sources._dataset": ("Dataset", "concat"),
    "sources._infer": ("infer_schema",),
    "sources._mix": ("Mix",),
    "loading._loader": ("Loader",),
    "proto.example_pb2": ("Example", "SequenceExample"),
    "proto.feature_pb2": (
        "BytesList",
        "Feature",
        "FeatureList",
        "FeatureLists",
        "Features",
        "FloatList",
        "Int64List",
    ),
    "sources._sharded": ("ShardedWriter",),
    "tfrecord._reader": ("TFRecordReader", "tf_record_iterator"),
    "tfrecord._writer": ("TFRecordWriter",),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = ("arrayrecord", "errors", "integrations", "mindrecord", "mxnet")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return _importlib.import_module(f"recordio.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'recordio' has no attribute {name!r}")
    value = getattr(_importlib.import_module(f"recordio.{_HOMES[name]}"), name)
    # Bind all that is loaded by now, so that `eval(repr(schema), vars(recordio))` finds its specs.
    for other, home in _HOMES.items():
        if found := getattr(_sys.modules.get(f"recordio.{home}"), other, None):
            globals().setdefault(other, found)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
