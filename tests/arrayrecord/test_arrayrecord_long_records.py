"""Long records and large groups in order, which threads load in parts."""

import os
import random

import pytest

import recordio as rio
from recordio.arrayrecord import _fetching, _format, _unread

SIZE = 20_000
RECORDS = [random.Random(n).randbytes(SIZE + n) for n in range(40)]


@pytest.fixture(params=["zstd", None])
def paths(request, tmp_path, monkeypatch):
    monkeypatch.setattr(_unread, "_LARGE_FILE", 0)
    monkeypatch.setattr(_unread, "_RUN_BYTES", 14 * SIZE)
    monkeypatch.setattr(_fetching, "_BYTES_AT_ONCE", 6 * SIZE)
    paths = [tmp_path / f"{name}.array_record" for name in "ab"]
    for path in paths:
        with rio.arrayrecord.Writer(path, compression=request.param) as writer:
            for record in RECORDS:
                writer.write(record)
    return paths


def read(paths, found, **options):
    for batch in rio.Loader(paths, bytes, 6, **options):
        assert batch.index.tolist() == list(range(len(found), len(found) + len(batch["record"])))
        found += batch["record"].tolist()
    return found


@pytest.mark.parametrize("threads", [0, 3])
def test_they_come_in_order(paths, monkeypatch, threads):
    loaded, load = [], _unread.Unread.load
    monkeypatch.setattr(_unread.Unread, "load", lambda run: loaded.append(len(run)) or load(run))
    assert read(paths, [], threads=threads) == 2 * RECORDS
    assert sum(loaded) == 80


def test_damage_is_named_after_the_records_before_it(paths):
    content = bytearray(paths[1].read_bytes())
    content[content.index(RECORDS[25][:16]) + 3] ^= 1
    paths[1].write_bytes(content)
    with pytest.raises(rio.CorruptRecordError, match="hash") as caught:
        read(paths, found := [])
    assert (caught.value.path, caught.value.record) == (str(paths[1]), 25)
    assert found == RECORDS + RECORDS[:25]


def test_joined_and_cut_files_do_not_go_by_a_footer(paths):
    content = paths[0].read_bytes()
    paths[0].write_bytes(2 * content)
    assert read(paths[0], []) == 2 * RECORDS
    paths[1].write_bytes(content[: -(1 << 16)])
    with pytest.raises(rio.TruncatedFileError):
        read(paths[1], found := [])
    assert found == RECORDS


def test_a_file_that_shrinks_during_the_pass_raises(paths):
    batches = iter(rio.Loader(paths[0], bytes, 2, threads=0, prefetch=0))
    next(batches)
    os.truncate(paths[0], 10 * SIZE)
    with pytest.raises(rio.CorruptRecordError):
        list(batches)


def test_a_record_that_does_not_parse_names_its_own_file(paths):
    with rio.arrayrecord.Writer(paths[0]) as writer:
        writer.write({"x": RECORDS[0]})
    with pytest.raises(rio.ParseError) as caught:
        list(rio.Loader(paths, {"x": rio.FixedLenFeature((), bytes)}))
    assert (caught.value.path, caught.value.record) == (str(paths[1]), 0)


@pytest.mark.parametrize("options", [{}, {"threads": 0}, {"processes": 1}, {"last_batch": "drop"}])
def test_a_large_group_is_cut_among_batches(tmp_path, monkeypatch, options):
    monkeypatch.setattr(_format, "_PIECE_BYTES", 3 * SIZE)
    with rio.arrayrecord.Writer(path := tmp_path / "data", group_size=17) as writer:
        for record in RECORDS:
            writer.write(record)
    assert read(path, [], **options) == RECORDS[: 36 if "last_batch" in options else 40]
