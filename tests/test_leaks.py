"""Long runs leave memory and open files flat. RECORDIO_LEAK_ROUNDS=1000000 makes them longer."""

import gc
import os
import sys

import pytest

from recordio.example.wire._block import Block, payloads_in
from recordio.storage._input import FileInput
from tests.support.resources import open_files, run_script

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.measures_memory,
]

SCRIPT = """
import itertools, os, sys
import numpy as np
import recordio as rio

case, path, rounds = sys.argv[1], sys.argv[2], int(sys.argv[3])
features = {
    "id": rio.FixedLenFeature((), "int32"),
    "name": rio.FixedLenFeature((), bytes),
    "ragged": rio.RaggedFeature("float32"),
    "sparse": rio.VarLenFeature(str),
}
row = {"id": 1, "name": b"some name", "ragged": [0.5, 1.5], "sparse": ["ab", "cd"]}
with rio.TFRecordWriter(path) as writer:
    for _ in range(500):
        writer.write(row)

def failures():
    good, parser = rio.encode_example(row), rio.Parser(features)
    changes = ({"id": None}, {"id": 2**40}, {"ragged": 1}, {"sparse": b"\\xff"}, {"id": [1, 2]})
    for bad in itertools.cycle([good[:-1], *(rio.encode_example(row | each) for each in changes)]):
        try:
            parser([good, bad])
        except rio.ParseError:
            yield
        else:
            raise AssertionError(bad)

work = {
    "in order": lambda: rio.Loader(path, features, 1).repeat(),
    "shuffled": lambda: rio.Loader(path, features, 2, shuffle=True).repeat(),
    "streamed": lambda: rio.Loader(path, features, 2, shuffle=True, shuffle_buffer=9).repeat(),
    "failed parses": failures,
}[case]()

def after(count):
    for _ in itertools.islice(work, count):
        pass
    resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([resident, len(os.listdir("/dev/fd"))])

warm = after(30_000)
print(*(after(rounds) - warm))
"""


@pytest.mark.parametrize("case", ["in order", "shuffled", "streamed", "failed parses"])
def test_memory_and_open_files_stay_flat(tmp_path, case):
    rounds = os.environ.get("RECORDIO_LEAK_ROUNDS", "200000")
    grown, opened = map(int, run_script(tmp_path, SCRIPT, case, tmp_path / "data", rounds).split())
    # The smallest allocation, lost in each round, would be 6 MB.
    assert grown < 3_000_000 and opened <= 0


def test_a_file_that_the_collector_frees_is_closed():
    gc.collect()
    before = open_files()
    cycle = [FileInput(os.fsencode(__file__), __file__)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert open_files() == before


def test_iterating_keeps_no_block_alive():
    blocks = [Block.of([b"a", b"b"]), Block.of([b"c"])]
    before = list(map(sys.getrefcount, blocks))
    assert [*blocks[0], *payloads_in(blocks)] == [b"a", b"b", b"a", b"b", b"c"]
    assert list(map(sys.getrefcount, blocks)) == before
