"""What a release is asked, both when its answers are recorded and when later code is checked."""

import hashlib
import itertools
import json
from pathlib import Path

import numpy as np

import recordio as rio
from tests.support.numbered import ID, write_numbered

STORED = Path(__file__).parent.parent / "data" / "release-1"

# A shuffle changes its method above 4,096 records, and a buffer reads 16 files at a time.
SIZES = {"small": [23, 0, 41, 1, 38], "large": [150 + 7 * file for file in range(20)]}
KINDS = ("tfrecord", "gzip")
ORDERS = {
    "in_order": {},
    "shuffled": {"shuffle": True, "seed": 5},
    "buffered": {"shuffle": True, "seed": 5, "shuffle_buffer": 30},
}
LAST_BATCHES = ("keep", "drop", "pad", "roll_over")
WORLD_SIZES = (1, 3)
SETTINGS = list(itertools.product(ORDERS, LAST_BATCHES, WORLD_SIZES))

# Each holds the ids 0 to 102.
STORED_FILES = {
    "tfrecord": "plain-0000?-of-00003.tfrecord",
    "gzip": "gzip-0000?-of-00003.tfrecord.gz",
    "zlib": "zlib.tfrecord.zz",
    "mindrecord": "set.mindrecord0",
    "rec": "data.rec",
}
STORED_COUNT = 103


def name_of(*parts):
    return " ".join(map(str, parts))


def write_sets(folder):
    sets = {}
    for size, kind in itertools.product(SIZES, KINDS):
        (inner := Path(folder) / f"{size}-{kind}").mkdir()
        sets[size, kind] = write_numbered(inner, SIZES[size], kind)
    return sets


def loader(paths, batch_size, order, last_batch, world_size, rank):
    options = {"last_batch": last_batch, "world_size": world_size, "rank": rank}
    return rio.Loader(paths, ID, batch_size, threads=0, **options, **ORDERS[order])


def two_epochs(loaders):
    """A digest of each batch's rows, filler and random numbers, and of each epoch's length."""
    seen = []
    for each, _ in itertools.product(loaders, range(2)):
        seen.append(len(each))
        for batch in each:
            seen.append([batch["id"].tolist(), batch.pad, batch.rng.bit_generator.random_raw()])
    return hashlib.sha256(json.dumps(seen).encode()).hexdigest()[:16]


def order_digest(paths, size, order, last_batch, world_size):
    batch_size = 4 if size == "small" else 96
    ranks = range(world_size)
    return two_epochs(loader(paths, batch_size, order, last_batch, world_size, r) for r in ranks)


def stored_loader(folder, kind, order, last_batch, world_size, rank):
    return loader(str(folder / STORED_FILES[kind]), 4, order, last_batch, world_size, rank)


def resumed_digest(state, folder, kind, order, last_batch, world_size):
    ranks = [
        stored_loader(folder, kind, order, last_batch, world_size, r) for r in range(world_size)
    ]
    for each in ranks:
        each.load_state_dict(state)
    return two_epochs(ranks)


def schema():
    """Every kind of spec, with its options."""
    ragged = rio.RaggedFeature
    context = {
        "fixed": rio.FixedLenFeature([2], "int32", [7, 8]),
        "text": rio.FixedLenFeature([], str, "none"),
        "optional": rio.OptionalFeature([], "float32"),
        "varlen": rio.VarLenFeature("int64"),
        "nested": ragged(bytes, "words", [ragged.RowLengths("counts")], "int64"),
        "raw": rio.RawFeature([2], "float64"),
        "tensor": rio.TensorFeature([2], "int16"),
        "image": rio.ImageFeature([2, 2, 3]),
    }
    return rio.Schema(context, {"frames": rio.FixedLenSequenceFeature([2], "float32")})


def other_specs():
    kinds = rio.RaggedFeature
    by_key = (kinds.RowSplits, kinds.RowLengths, kinds.RowStarts, kinds.RowLimits)
    partitions = [kind("k") for kind in (*by_key, kinds.ValueRowIds)]
    ragged = [kinds("int64", "v", [each]) for each in (*partitions, kinds.UniformRowLength(2))]
    sparse = rio.SparseFeature("at", "value", "float32", 9, already_sorted=True)
    return [*ragged, sparse, rio.FixedLenSequenceFeature([], "float32", True, -1)]


def write_rich(path):
    with rio.TFRecordWriter(path, features=schema()) as writer:
        for n in range(3):
            writer.write(
                {
                    "fixed": [n, -n],
                    "text": "é" * n,
                    "optional": n / 2 if n else None,
                    "varlen": list(range(n)),
                    "nested": [[b"a"] * n, [b"b"]],
                    "raw": np.array([n, 1 / 3]),
                    "tensor": np.array([n, 300], "int16"),
                    "image": np.full((2, 2, 3), 40 * n, "uint8"),
                    "frames": [[n, 1.0]] * n,
                }
            )


def rich_batch(path):
    return rio.Loader(path, schema(), 4, last_batch="pad", seed=9).peek()


def plain(value):
    """A batch, or a part of one, as JSON."""
    if isinstance(value, rio.Batch):
        draw = value.rng.bit_generator.random_raw()
        return [plain(dict(value)), plain(value.lengths), value.pad, draw]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, rio.RaggedArray):
        return ["ragged", plain(value.values), plain(value.row_splits)]
    if isinstance(value, rio.SparseArray):
        shape = [int(size) for size in value.dense_shape]
        return ["sparse", plain(value.indices), plain(value.values), shape]
    return f"{value.dtype} {value.tolist()}"
