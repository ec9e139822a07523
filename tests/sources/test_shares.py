"""Shares give each record exactly once, as one pass does, or fail with the remedy."""

import os
import pickle
import random
import tempfile
from pathlib import Path

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio.example._decoding import example_decoder
from recordio.sources import _shares as _splits
from recordio.sources._files import Files
from recordio.sources._formats import find_files
from recordio.sources._shares import plan_shares
from recordio.sources._tables import decode_with_nulls
from recordio.storage._damage import DamageLog
from recordio.tfrecord import _stream as tfrecord_stream
from tests.support.framing import frame, framed, header
from tests.support.mindrecord import overwrite, write_dataset
from tests.support.numbered import ID, example, write_numbered
from tests.support.rec_files import MAGIC, packed, part, rec_bytes

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")

REMEDY = "splitSize=0"


def shares_of(paths, size, skips=False):
    locations = find_files(paths)
    return plan_shares(Files(locations), skips, size)


def read(paths, size, on_corrupt="raise"):
    """The payloads and the losses, with each share sent as if to another process."""
    log, payloads, losses = DamageLog(on_corrupt), [], []

    def report(damage):
        log.report(damage)
        losses.append(damage.as_skipped())

    for share in shares_of(paths, size, log.skips):
        source = pickle.loads(pickle.dumps(share))
        payloads += [payload for block in source.scan(report, log.skips) for payload in block]
    return payloads, losses


def outcome(*arguments):
    try:
        return read(*arguments)
    except rio.CorruptRecordError as error:
        return error


def check_against_one_pass(data, size, on_corrupt):
    """Return whether splitting gave what one pass does."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "data").write_bytes(data)
        whole, split = outcome(path, 0, on_corrupt), outcome(path, size, on_corrupt)
    if isinstance(split, Exception) and "cannot be split" in split.reason:
        assert REMEDY in split.reason
        return False
    if isinstance(whole, Exception):
        assert (type(split), split.offset) == (type(whole), whole.offset)
    else:
        assert split == whole
    return True


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        size = draw(st.sampled_from([0, 1, 4, 12, 16, 40, 10**6]))
        data[at : at + size] = draw(st.sampled_from([b"", b"\xff", bytes(4), bytes(40)]))
    return bytes(data)


PLAIN = st.binary(max_size=60)
NESTED = st.recursive(
    PLAIN | st.integers(0, 400).map(header),
    lambda inner: st.tuples(PLAIN, st.lists(inner, max_size=6)).map(lambda t: t[0] + framed(t[1])),
)
WITH_MAGIC = st.lists(st.sampled_from([MAGIC, b"a", bytes(4), part(b"inner")]), max_size=6)
SIZES = st.integers(1, 24) | st.integers(1, 600)
MODES = st.sampled_from(["raise", "skip"])


@given(st.lists(PLAIN, max_size=20), SIZES)
def test_any_size_gives_each_record_once(payloads, size):
    assert check_against_one_pass(framed(payloads), size, "raise")


@given(
    st.lists(NESTED, max_size=8), SIZES, st.sampled_from([1, 40, 300, 1 << 20]), MODES, st.data()
)
def test_nested_frames_and_damage_are_never_misread(payloads, size, reach, on_corrupt, data):
    content = framed(payloads)
    content = data.draw(st.just(content) | damaged(content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfrecord_stream, "_REACH", reach)
        patch.setattr(tfrecord_stream, "_SEARCH_STEP", data.draw(st.sampled_from([7, 1 << 19])))
        check_against_one_pass(content, max(size, len(content) // 150), on_corrupt)


@given(st.lists(WITH_MAGIC.map(b"".join), max_size=12), SIZES, MODES, st.data())
def test_rec_files(payloads, size, on_corrupt, data):
    content = rec_bytes(payloads)
    assert check_against_one_pass(content, size, on_corrupt)
    check_against_one_pass(data.draw(damaged(content)), size, on_corrupt)


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize("build", [framed, rec_bytes])
def test_a_bad_byte_anywhere_around_a_boundary(build, on_corrupt):
    content = build([bytes([number]) * 8 for number in range(12)])
    for at in range(60, 140):
        data = content[:at] + bytes([content[at] ^ 0x41]) + content[at + 1 :]
        assert check_against_one_pass(data, 96, on_corrupt), at


@pytest.mark.parametrize("size", [17, 100, 1000])
def test_payloads_that_are_small_record_files(size):
    inner = framed([b"x" * number for number in range(20)])
    assert check_against_one_pass(framed([inner, framed([inner]), inner + b"end"]), size, "raise")


def test_a_payload_that_is_a_large_record_file_fails_with_the_remedy(tmp_path):
    payloads = [framed([bytes(1000)] * 3000), b"last"]
    (path := tmp_path / "data").write_bytes(framed(payloads))
    for share in shares_of(path, 1_600_000):  # Whichever fails first must tell it.
        with pytest.raises(rio.CorruptRecordError, match=REMEDY):
            list(share.scan(DamageLog("raise").report, False))
    assert read(path, 0) == (payloads, [])


@pytest.mark.parametrize("build", [framed, rec_bytes])
def test_huge_records_among_empty_ones(build):
    huge = random.Random(0).randbytes(3_000_000)
    payloads = [b"", huge, b"", b"", frame(huge), b""]
    assert check_against_one_pass(build(payloads), 700_001, "raise")


def test_a_magic_that_another_writer_left_in_a_payload_fails_with_the_remedy():
    data = part(bytes(8) + part(b"in") + b"tail") * 2
    assert not check_against_one_pass(data, 12, "raise")


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0), (1, 2)])
@pytest.mark.parametrize("size", [30, 100])
def test_a_data_set_of_faces(order, size, tmp_path):
    images = [packed(key // 3, key, b"image") for key in range(1, 7)]
    groups = [packed([7, 9])], images, [packed([1, 4], 7), packed([4, 7], 8)]
    records = [record for at in order for record in groups[at]]
    (path := tmp_path / "train.rec").write_bytes(rec_bytes(records))
    assert read(path, size)[0] == (images if 0 in order else records)


@pytest.fixture
def mindrecord(tmp_path):
    rows = [{"id": number, "data": bytes(1500)} for number in range(200)]
    schema = {"id": {"type": "int64"}, "data": {"type": "bytes"}}
    return write_dataset(tmp_path / "set", schema, rows, shards=2)


@pytest.mark.parametrize("size", [5_000, 70_001, 10**9])
def test_mindrecord_is_split_by_row_groups(mindrecord, size):
    with rio.Dataset(mindrecord, ["id"]) as dataset:
        decoder, expected = dataset._feed.decoder, dataset[:]["id"].tolist()
    found = []
    for share in shares_of(mindrecord, size):
        blocks = share.scan(DamageLog("raise").report, False)
        found.append([n for each in blocks for n in decoder.decode(each, [len(each)])[0]["id"]])
    assert [number for numbers in found for number in numbers] == expected
    assert (sum(map(bool, found)) > 2) == (size < 10**9)


def test_a_damaged_row_group_is_reported_once(mindrecord):
    overwrite(mindrecord, 1 << 16, b"\xff" * 8)
    whole = read([mindrecord], 0, "skip")
    assert len(whole[1]) == 1 and read([mindrecord], 9_000, "skip") == whole


def test_small_files_are_grouped_and_compressed_ones_stay_whole(tmp_path):
    paths = write_numbered(tmp_path, [1, 0, 1, 100, 1])
    (packed_path := tmp_path / "z").write_bytes(framed([random.Random(0).randbytes(5000)], "gzip"))
    plan = [
        [
            (Path(file.name), taken.start)
            for file, taken in zip(share.files.locations, share._ranges, strict=True)
        ]
        for share in shares_of(tmp_path, 2000)
    ]
    assert plan == [
        [(path, 0) for path in paths[:3]],
        [(paths[3], 0)],
        [(paths[3], 2000), (paths[4], 0)],
        [(packed_path, 0)],
    ]
    assert len(shares_of(tmp_path, 0)) == 6 and len(shares_of(tmp_path, None)) == 1


@pytest.mark.parametrize("build", [framed, rec_bytes])
def test_a_url(build, tmp_path):
    payloads = [bytes([number]) * 300 for number in range(50)]
    url = f"memory://{tmp_path}/data"
    fsspec.filesystem("memory").pipe(url, build(payloads))
    assert len(shares_of(url, 1000)) > 10 and read(url, 1000) == (payloads, [])


def test_a_file_that_changed_after_planning_is_refused(tmp_path):
    (path := tmp_path / "data").write_bytes(framed([b"old"] * 20))
    share = shares_of(path, 100)[1]
    path.write_bytes(framed([b"new"] * 20))
    with pytest.raises(rio.CorruptRecordError, match="has changed while in use"):
        list(share.scan(DamageLog("raise").report, False))


def test_an_error_in_a_later_split_has_a_position_and_no_wrong_number(tmp_path):
    sound = framed([example(number) for number in range(20)])
    (path := tmp_path / "data").write_bytes(sound + frame(b"\xff"))
    source, decoder = shares_of(path, 400)[-1], example_decoder(ID)
    report = DamageLog("raise").report
    with pytest.raises(rio.ParseError) as caught:
        for block in source.scan(report, False):
            decode_with_nulls(source, decoder, block, report)
    error = caught.value
    assert (error.path, error.record, error.offset) == (str(path), None, len(sound))


def test_what_cannot_be_planned(tmp_path, monkeypatch):
    paths = write_numbered(tmp_path, [100])
    monkeypatch.setattr(_splits, "MAX_SHARES", 10)
    with pytest.raises(ValueError, match="more than 10 tasks"):
        shares_of(paths, 5)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(rio.NotSeekableError, match="is a pipe"):
        shares_of([*paths, tmp_path / "pipe"], None)
