"""JAX takes batches as they are. It runs in a process of its own, since it cannot be forked."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recordio as rio

FEATURES = """
import sys
import recordio as rio
schema = rio.Schema(
    {"x": rio.FixedLenFeature((), "int32"), "r": rio.RaggedFeature("int32"),
     "s": rio.VarLenFeature("float32")},
    {"steps": rio.FixedLenSequenceFeature((), "int32")},
)
batches = list(rio.Loader(sys.argv[1], schema, 4, last_batch="pad"))
assert [batch.pad for batch in batches] == [0, 0, 2]
"""
ABSENT = """
import importlib.util
assert "jax" not in sys.modules
assert importlib.util.find_spec("jax").origin and "jax" not in sys.modules
"""
CHECKS = """
import jax
import pytest

assert type(jax.__loader__).__module__ != "recordio._runtime._import_hook"
traces = []

@jax.jit
def step(batch):
    traces.append(batch)
    total = batch["x"].sum() + batch["r"].values.sum() + batch["s"].values.sum()
    return total + batch.lengths["steps"].sum(), batch

for batch in batches:
    placed = jax.device_put(batch)
    sharded = jax.device_put(batch, jax.sharding.SingleDeviceSharding(jax.devices()[0]))
    for kept in (placed, sharded, jax.tree.map(lambda leaf: leaf, placed), jax.device_get(placed)):
        assert type(kept) is rio.Batch and kept.pad == batch.pad
        assert kept.rng.random() == batch.copy().rng.random()
    assert isinstance(placed["r"].row_splits, jax.Array)
    assert isinstance(placed.lengths["steps"], jax.Array)
    assert placed["r"].to_list() == batch["r"].to_list()
    assert (placed["s"].to_dense() == batch["s"].to_dense()).all()
    total, result = step(batch)
    assert total == batch["x"].sum() + 4 * (3 + 0.5 + 2)
    for unknown in (traces[0], result, jax.device_put(result), step(result)[1]):
        for name in ("pad", "rng"):
            with pytest.raises(RuntimeError, match=f"batch.{name} is unknown"):
                getattr(unknown, name)
assert len(traces) == 1

assert jax.tree.map(lambda leaf: leaf[None], batches[-1]).pad == 2
with pytest.raises(RuntimeError, match="batch.pad is unknown"):
    jax.tree.map(lambda leaf: leaf[:2], batches[-1]).pad
rebuilt = jax.device_put(type(batches[-1])(batches[-1].items()))
with pytest.raises(RuntimeError, match="batch.lengths is unknown"):
    rebuilt.lengths

first = batches[0]
assert jax.tree.structure(first) != jax.tree.structure(rio.Batch(x=first["x"]))
assert jax.tree.map(lambda leaf: leaf.shape, first)["s"].indices == (4, 2)
paths = [jax.tree_util.keystr(path) for path, _ in jax.tree_util.tree_leaves_with_path(first)]
assert "['r'].values" in paths and ".lengths['steps']" in paths
assert jax.vmap(lambda row: row["x"] + 1)(rio.Batch(x=first["x"])).tolist() == [1, 2, 3, 4]
"""


@pytest.mark.parametrize("start", ["import jax" + FEATURES, FEATURES + ABSENT], ids=["jax", "ours"])
def test_jit_traces_once_whichever_is_imported_first(tmp_path, start):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for number in range(10):
            context = {"x": number, "r": [1, 2], "s": [0.5]}
            writer.write(rio.encode_sequence_example(context, {"steps": np.ones((2, 1), int)}))
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", start + CHECKS, tmp_path / "data"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[3], check=True)
