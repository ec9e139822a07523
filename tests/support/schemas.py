"""Hypothesis strategies for schemas, and for records that mostly fit them."""

import itertools
import math

import numpy as np
from hypothesis import strategies as st

import recordio
from recordio import RaggedFeature, Schema
from tests.support.reference_parser import kind_of
from tests.support.wire import BYTES, FLOAT, INT64, NO_KIND

TENSORFLOW_DTYPES = ["int64", "float32", "string"]
DTYPES = 3 * TENSORFLOW_DTYPES + [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "uint64",
    "bool",
]
DTYPES += ["float16", "float64", "str"]
_KEYED = ["RowLengths", "RowSplits", "RowStarts", "RowLimits", "ValueRowIds"]
_SHAPES = st.sampled_from([(), (), (), (1,), (3,), (2, 2), (45,)])
# Keys of many sizes that differ at one end or in the middle.
_KEYS = st.builds(
    "{0}{1}{2}".format,
    st.sampled_from(["", "", "x" * 6, "x" * 9, "image/object/bbox/", "x" * 120]),
    st.text("abé\0", min_size=1, max_size=2),
    st.sampled_from(["", "", "y" * 8]),
)
_SPECIAL_FLOATS = [0, 0x80000000, 0x7F800000, 0xFF800000, 0x7FC00001, 0x7F800001, 1, 0x33000001]


def _default(dtype, shape):
    item = {BYTES: "é\0", FLOAT: 1.5, INT64: 1}[kind_of(recordio.VarLenFeature(dtype).dtype)]
    return np.array([item] * math.prod(shape), object).reshape(shape).tolist()


@st.composite
def _specs(draw, key, place, extended):
    dtype = draw(st.sampled_from(DTYPES if extended else TENSORFLOW_DTYPES))
    choices = {
        "example": ["fixed"] * 3 + ["padded", "sparse"] + ["optional"] * extended,
        "context": ["fixed"] * 3 + ["optional"] * extended,
        "lists": ["padded"],
    }
    choice = draw(st.sampled_from([*choices[place], "ragged", "varlen"]))
    shape, option = draw(_SHAPES), draw(st.booleans())
    if choice == "fixed":
        return recordio.FixedLenFeature(shape, dtype, _default(dtype, shape) if option else None)
    if choice == "optional":
        return recordio.OptionalFeature(shape, dtype)
    if choice == "varlen":
        return recordio.VarLenFeature(dtype)
    if choice == "padded" and place == "lists":
        return recordio.FixedLenSequenceFeature(shape, dtype, option)
    if choice == "padded":
        padding = _default(dtype, ()) if option else None
        return recordio.FixedLenSequenceFeature(shape, dtype, True, padding)
    if choice == "sparse":
        sizes = draw(st.lists(st.sampled_from([9, 300, 2**40]), min_size=1, max_size=2))
        axes = [f"{key}/{axis}" for axis in range(len(sizes))]
        return recordio.SparseFeature(axes, f"{key}/values", dtype, sizes, option)
    levels = [
        RaggedFeature.UniformRowLength(2)
        if name is None
        else getattr(RaggedFeature, name)(f"{key}/{depth}")
        for depth, name in enumerate(draw(st.lists(st.sampled_from([*_KEYED, None]), max_size=3)))
    ]
    value_key = f"{key}/values" if option else None
    return RaggedFeature(dtype, value_key, levels, draw(st.sampled_from(["int32", "int64"])))


@st.composite
def schemas(draw, sequential=False, extended=True):
    """Without `extended`, only what TensorFlow accepts."""
    keys = draw(st.lists(_KEYS, min_size=1, max_size=7, unique=True))
    split = draw(st.integers(0, len(keys) - 1)) if sequential else len(keys)
    place = "context" if sequential else "example"
    return Schema(
        {key: draw(_specs(key, place, extended)) for key in keys[:split]},
        {key: draw(_specs(key, "lists", extended)) for key in keys[split:]},
    )


def _values(rng, dtype, count):
    kind = kind_of(dtype)
    if dtype is str:
        return kind, [rng.choice(["", "a", "é\0", "語" * 50]).encode() for _ in range(count)]
    if kind == BYTES:
        return kind, [rng.randbytes(rng.choice([0, 1, 4, 8, 9, 110, 1500])) for _ in range(count)]
    if kind == FLOAT:
        most = 0x477FEFFF if dtype.itemsize == 2 else 0x7FFFFFFF
        ordinary = [rng.randint(0, most) | rng.getrandbits(1) << 31 for _ in range(count)]
        return kind, [rng.choice([bits, bits, rng.choice(_SPECIAL_FLOATS)]) for bits in ordinary]
    bits = 1 if dtype.kind == "b" else min(63, 8 * dtype.itemsize - (dtype.kind == "i"))
    bits = min(bits, rng.choice([7, 14, 28, 63]))
    values = [rng.getrandbits(rng.randint(1, bits)) for _ in range(count)]
    signed = dtype.kind == "i" and rng.random() < 0.3
    return kind, [~value if signed and rng.random() < 0.3 else value for value in values]


def _partition(level, lengths):
    limits = list(itertools.accumulate(lengths))
    return {
        "RowLengths": lengths,
        "RowSplits": [0, *limits],
        "RowStarts": [0, *limits][:-1],
        "RowLimits": limits,
        "ValueRowIds": [row for row, length in enumerate(lengths) for _ in range(length)],
    }[type(level).__name__]


def _features(rng, key, spec, in_lists):
    """The features that one spec reads in a record, or in a step."""
    count, features = rng.choice([0, 1, 2, 3, 5, 50]), {}
    if isinstance(spec, RaggedFeature):
        count = rng.randrange(4) if spec.partitions else count
        for level in spec.partitions:
            if isinstance(level, RaggedFeature.UniformRowLength):
                count *= level.length
                continue
            lengths = [rng.randrange(4) for _ in range(count)]
            if lengths and isinstance(level, RaggedFeature.ValueRowIds):
                lengths[-1] += 1  # Row ids cannot show empty rows at the end.
            features[level.key], count = (INT64, _partition(level, lengths)), sum(lengths)
    elif isinstance(spec, recordio.SparseFeature):
        count = min(count, 9)
        for axis, size in zip(spec._index_keys, spec._sizes, strict=True):
            features[axis] = (INT64, rng.sample(range(size), count))
    elif not isinstance(spec, recordio.VarLenFeature):
        steps = isinstance(spec, recordio.FixedLenSequenceFeature) and not in_lists
        count = math.prod(spec.shape) * (count % 4 if steps else 1)
    return features | {getattr(spec, "value_key", None) or key: _values(rng, spec.dtype, count)}


def _may_be_absent(spec, in_lists):
    if isinstance(spec, recordio.FixedLenFeature):
        return spec.default_value is not None
    return not in_lists or getattr(spec, "allow_missing", True)


def _spoil(rng, feature):
    kind, values = feature
    if kind == INT64 and values and rng.random() < 0.5:
        return kind, [*values[:-1], rng.choice([-1, 2, 2**8, 2**31, 2**32, 2**63 - 1])]
    extra = {BYTES: b"\xff", FLOAT: 0x477FF000}.get(kind, 1)
    spoiled = [(kind, values[1:]), (kind, [*values[1:], extra]), (kind, [*values, extra])]
    return rng.choice([*spoiled, (kind % 3 + 1, []), (NO_KIND, [])])


def random_record(rng, schema, faults=0.0):
    """Features and feature lists for `schema`. Each is spoiled with the chance `faults`."""
    features, lists = {"unwanted": _values(rng, np.dtype(np.int64), 1)}, {}
    for key, spec in schema.features.items():
        if not (_may_be_absent(spec, False) and rng.random() < 0.15):
            features |= _features(rng, key, spec, False)
    features["unwanted é"] = _values(rng, bytes, 1)
    for key, spec in schema.sequence_features.items():
        if not (_may_be_absent(spec, True) and rng.random() < 0.15):
            steps = [_features(rng, key, spec, True) for _ in range(rng.randint(1, 4))]
            lists |= {name: [step[name] for step in steps[1:]] for name in steps[0]}
    for holder in (features, lists):
        for key in [key for key in holder if rng.random() < faults]:
            if rng.random() < 0.2:
                del holder[key]
            elif holder is features:
                holder[key] = _spoil(rng, holder[key])
            elif holder[key]:
                holder[key][-1] = _spoil(rng, holder[key][-1])
    return features, lists if schema.sequence_features else None


def damaged(rng, payload):
    """The payload with one byte changed, added or removed, or cut short."""
    at = rng.randrange(len(payload) + 1)
    old = payload[at : at + 1] or b"\0"
    new = rng.choice([old[0] ^ 1 << rng.randrange(8), old[0] ^ 0x80, rng.randrange(256)])
    middle = rng.choice([bytes([new])] * 6 + [b"", bytes([new]) + old, None])
    return payload[:at] if middle is None else payload[:at] + middle + payload[at + 1 :]
