"""Records a release's answers: `python -m tests.released.record`, with that release imported.

The answers of a release never change, so this refuses a folder that exists.
"""

import itertools
import json
import pickle
import subprocess
import sys
import tempfile
import warnings

import numpy as np

import recordio as rio
from recordio.mindrecord import FileWriter
from recordio.mxnet import IRHeader, MXIndexedRecordIO, pack
from tests.released import cases
from tests.released.cases import STORED, STORED_COUNT, STORED_FILES, name_of


def write_files():
    ids = {"id": np.arange(STORED_COUNT)}
    for prefix, suffix in (("plain", ".tfrecord"), ("gzip", ".tfrecord.gz")):
        with rio.ShardedWriter(STORED / prefix, shards=3, suffix=suffix) as writer:
            writer.write_batch(ids)
    with rio.TFRecordWriter(STORED / STORED_FILES["zlib"]) as writer:
        writer.write_batch(ids)
    with FileWriter(str(STORED / "set.mindrecord"), shard_num=2) as writer:
        writer.set_header_size(1 << 14)
        writer.set_page_size(1 << 15)
        writer.add_schema({"id": {"type": "int64"}})
        writer.write_batch(ids)
    with MXIndexedRecordIO(str(STORED / "data.idx"), str(STORED / "data.rec"), "w") as writer:
        for number in range(STORED_COUNT):
            writer.write_idx(number, pack(IRHeader(0, number, number, 0), b"x" * (number % 5)))
    for pattern in STORED_FILES.values():
        subprocess.run([sys.executable, "-m", "recordio", "index", STORED / pattern], check=True)
    cases.write_rich(STORED / "rich.tfrecord")


def saved_states():
    for kind, (order, last_batch, world_size) in itertools.product(STORED_FILES, cases.SETTINGS):
        if kind not in cases.KINDS and last_batch != "keep":
            continue
        settings = (kind, order, last_batch, world_size)
        for stop in (5, None):
            loader = cases.stored_loader(STORED, *settings, 0)
            loader.set_epoch(1)
            list(itertools.islice(loader, stop))
            state = loader.state_dict()
            yield [settings, state, cases.resumed_digest(state, STORED, *settings)]


def write_json(name, lines, ends):
    (STORED / name).write_text(f"{ends[0]}\n" + ",\n".join(lines) + f"\n{ends[1]}\n")


def main():
    warnings.simplefilter("ignore", UserWarning)
    STORED.mkdir()
    write_files()
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f'"{name_of(size, kind, *settings)}": "{cases.order_digest(paths, size, *settings)}"'
            for (size, kind), paths in cases.write_sets(folder).items()
            for settings in cases.SETTINGS
        ]
    write_json("orders.json", lines, "{}")
    write_json("states.json", map(json.dumps, saved_states()), "[]")
    batch = cases.rich_batch(STORED / "rich.tfrecord")
    things = [cases.schema(), cases.other_specs(), batch, rio.Parser(cases.schema())]
    # Arrays that numpy 2 pickles name modules which numpy 1.26.1 and later have too.
    (STORED / "objects.pickle").write_bytes(pickle.dumps(things, 4))
    write_json("batch.json", map(json.dumps, cases.plain(batch)), "[]")


if __name__ == "__main__":
    main()
