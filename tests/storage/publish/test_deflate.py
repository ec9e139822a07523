import gzip
import io
import threading
import zlib

import numpy as np
import pytest

from recordio.storage.publish import _deflate
from recordio.storage.publish._deflate import PIECE_SIZE, Deflated, checked_level
from recordio.storage.publish._output import open_output

pytestmark = pytest.mark.threaded

DATA = np.random.default_rng(0).integers(0, 7, 5 * PIECE_SIZE + 11, np.uint8).tobytes()


def deflated(data, compression="gzip", level=None, step=2**30):
    file = io.BytesIO()
    stream = Deflated(open_output(file), compression, checked_level(level))
    for start in range(0, len(data), step):
        stream.write(data[start : start + step])
    stream.finish()
    return file.getvalue()


@pytest.mark.parametrize("size", [0, 1, PIECE_SIZE - 1, PIECE_SIZE, PIECE_SIZE + 1, len(DATA)])
@pytest.mark.parametrize(("compression", "window"), [("gzip", 31), ("zlib", 15)])
def test_the_output_is_one_stream(size, compression, window):
    inflater = zlib.decompressobj(window)
    assert inflater.decompress(deflated(DATA[:size], compression)) == DATA[:size]
    assert inflater.eof
    assert not inflater.unused_data


def test_the_bytes_depend_on_neither_cores_nor_calls(monkeypatch):
    results = set()
    for cores, step in ((1, 2**30), (2, 1000), (7, PIECE_SIZE + 1)):
        monkeypatch.setattr(_deflate, "usable_cores", lambda cores=cores: cores)
        results.add(deflated(DATA, step=step))
    assert len(results) == 1
    assert not [thread for thread in threading.enumerate() if "recordio" in thread.name]


def test_matches_reach_into_the_piece_before():
    pattern = np.random.default_rng(0).bytes(20_000)
    assert len(deflated(pattern * 60)) < 2 * len(pattern)


def test_levels():
    data = DATA[:100_000]
    results = [deflated(data, level=level) for level in range(10)]
    assert {gzip.decompress(result) for result in results} == {data}
    assert len(results[0]) > len(data) > 2 * len(results[9])
    assert results[1] == results[2]
    assert results[6] == deflated(data) == deflated(data, level=-1)
    for level in (10, -2, 1.0, "6", True):
        with pytest.raises(ValueError, match="level must be"):
            checked_level(level)


def test_a_flush_makes_everything_so_far_readable():
    file, inflater, seen = io.BytesIO(), zlib.decompressobj(31), 0
    stream = Deflated(open_output(file), "gzip", 6)
    for part in (b"", b"abc", DATA, b"", b"abc"):
        stream.write(part)
        stream.flush()
        assert inflater.decompress(file.getvalue()[seen:]) == part
        seen = file.tell()
    stream.finish()
    assert gzip.decompress(file.getvalue()) == b"abc" + DATA + b"abc"
