"""Cuts, flips and splices: nothing is lost silently, and nothing is invented."""

import gzip
import io
import itertools
import random
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordio as rio
from tests.support.framing import frame, framed, header

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")

TEN = [b"record %d " % number * number for number in range(10)]
STARTS = list(itertools.accumulate((len(record) + 16 for record in TEN), initial=0))


def by_reader(source, **options):
    reader = rio.TFRecordReader(source, **options)
    return reader, iter(reader)


def by_loader(source, **options):
    loader = rio.Loader(source, bytes, 3, threads=0, **options)
    return loader, (record for batch in loader for record in batch["record"])


@pytest.fixture(params=[by_reader, by_loader])
def read(request, tmp_path):
    """Gives the records, the error that ended them, and what was skipped."""

    def read(data, **options):
        (path := tmp_path / "data").unlink(missing_ok=True)  # Overwriting waits for the disk.
        path.write_bytes(data)
        opened, iterator = request.param(path, **options)
        records = []
        try:
            for record in iterator:
                records.append(record)
        except rio.CorruptRecordError as error:
            assert error.path == str(path) and error.record == len(records)
            return records, error, opened.skipped
        return records, None, opened.skipped

    return read


def flipped(data, position, bit=None):
    damaged = bytearray(data)
    damaged[position] ^= 1 << (position % 8 if bit is None else bit)
    return bytes(damaged)


def test_every_cut_of_a_plain_file(read):
    data = framed(TEN)
    for cut in range(len(data)):
        whole = sum(start <= cut for start in STARTS[1:])
        records, error, _ = read(data[:cut])
        assert records == TEN[:whole]
        if cut in STARTS:
            assert error is None
        else:
            assert type(error) is rio.TruncatedFileError and error.offset == STARTS[whole]
        records, error, skipped = read(data[:cut], on_corrupt="skip")
        assert (records, error) == (TEN[:whole], None)
        lost = [(STARTS[whole], cut - STARTS[whole])] * (cut not in STARTS)
        assert [(loss.offset, loss.size) for loss in skipped] == lost


def test_every_flip_in_a_plain_file(read):
    data = framed(TEN)
    for position in range(len(data)):
        hit = sum(start <= position for start in STARTS[1:])
        records, error, _ = read(flipped(data, position))
        assert records == TEN[:hit] and error.offset == STARTS[hit]
        records, error, skipped = read(flipped(data, position), on_corrupt="skip")
        assert (records, error) == (TEN[:hit] + TEN[hit + 1 :], None)
        assert [(loss.offset, loss.size) for loss in skipped] == [(STARTS[hit], len(TEN[hit]) + 16)]


@pytest.mark.parametrize("compression", ["gzip", "zlib", "members"])
def test_every_cut_of_a_compressed_file(read, compression):
    members = [framed(TEN[:4], "gzip"), framed(TEN[4:], "gzip")]
    data = b"".join(members) if compression == "members" else framed(TEN, compression)
    silent = {0, len(members[0])} if compression == "members" else {0}
    for cut in range(len(data)):
        records, error, _ = read(data[:cut])
        assert records == TEN[: len(records)]
        assert error is None if cut in silent else type(error) is rio.TruncatedFileError
        if compression != "members" and cut > 2:
            inflates = len(zlib.decompressobj(47).decompress(data[:cut]))
            assert len(records) == sum(start <= inflates for start in STARTS[1:])
        kept, error, skipped = read(data[:cut], on_corrupt="skip")
        assert (kept, error, len(skipped)) == (records, None, cut not in silent)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_every_flip_in_a_compressed_file(read, compression):
    data = framed(TEN, compression)
    for position, bit in itertools.product(range(len(data)), (0, 3, 7)):
        records, error, _ = read(flipped(data, position, bit))
        assert records == (TEN if error is None else TEN[: len(records)])
        kept, second_error, skipped = read(flipped(data, position, bit), on_corrupt="skip")
        assert second_error is None and kept[: len(records)] == records
        assert set(kept) <= set(TEN) and bool(skipped) == bool(error)


def test_a_bad_stream_checksum_comes_after_all_the_records(read):
    records, error, _ = read(flipped(framed(TEN, "gzip"), -6))
    assert records == TEN and "gzip stream is damaged" in str(error) and error.offset == STARTS[-1]
    _, _, [loss] = read(flipped(framed(TEN, "zlib"), -1), on_corrupt="skip")
    assert (loss.offset, loss.size) == (STARTS[-1], None)


def test_damage_inside_a_sound_compressed_stream_is_passed(read):
    data = gzip.compress(flipped(framed(TEN), STARTS[4] + 2))
    records, _, [loss] = read(data, on_corrupt="skip")
    assert records == TEN[:4] + TEN[5:]
    assert (loss.offset, loss.size) == (STARTS[4], STARTS[5] - STARTS[4])


@st.composite
def spliced(draw):
    """A damaged file, and the place of each frame that is still intact."""
    rng = random.Random(draw(st.integers(0, 2**32)))
    harms = st.sampled_from(["none", "none", "flip", "tear", "hole", "grow", "junk", "zeros"])
    data, intact = bytearray(frame(b"first")), {0: b"first"}
    for harm in draw(st.lists(harms, max_size=12)):
        payload = rng.randbytes(rng.choice([0, 5, 40, 40, 300, 70_000, 600_000]))
        whole = frame(payload)
        at = rng.randrange(1, len(whole) - 4)
        if harm == "none":
            intact[len(data)] = payload
        data += {
            "none": whole,
            "flip": flipped(whole, at),
            "tear": whole[:at],
            "hole": whole[:at] + whole[at + 2 :],
            "grow": whole[:at] + b"\xaa\x55\xaa" + whole[at:],
            "junk": payload,
            "zeros": bytes(len(payload)),
        }[harm]
    # A torn last record must be all that is wrong after it: see the limits in the docs.
    intact[len(data)] = last = bytes(600_100)
    return bytes(data + frame(last)), intact


@settings(max_examples=settings.default.max_examples * 2)
@given(spliced())
def test_skipping_recovers_every_intact_record_and_accounts_for_every_byte(file):
    data, intact = file
    reader = rio.TFRecordReader(io.BytesIO(data), on_corrupt="skip")
    records = list(reader)
    lost = {loss.offset: loss.size for loss in reader.skipped}
    position, found = 0, {}
    for record in [*records, None]:
        while position in lost:
            position += lost.pop(position)
        if record is not None:
            assert data[position : position + len(record) + 16] == frame(record)
            found[position] = record
            position += len(record) + 16
    assert position == len(data) and not lost
    assert intact.items() <= found.items()


def test_records_after_a_torn_one_whose_length_passes_the_end_are_recovered(read):
    records, _, [loss] = read(frame(bytes(5000))[:100] + framed(TEN), on_corrupt="skip")
    assert records == TEN and (loss.offset, loss.size) == (0, 100)
    records, _, [loss] = read(header(2**40) + framed(TEN), on_corrupt="skip")
    assert records == TEN and (loss.offset, loss.size) == (0, 12)


def test_a_flip_among_the_records_after_a_torn_one_costs_only_its_record(read):
    torn = frame(bytes(5000))[:100]
    for position in range(STARTS[-1]):
        hit = sum(start <= position for start in STARTS[1:])
        records, _, skipped = read(torn + flipped(framed(TEN), position), on_corrupt="skip")
        assert records == TEN[:hit] + TEN[hit + 1 :]
        assert sum(loss.size for loss in skipped) == len(torn) + len(frame(TEN[hit]))


def test_frames_between_two_tears_could_be_nested_and_are_reported_as_lost(read):
    nested = frame(b"." * 88 + framed(TEN[:4]) + frame(bytes(4000)))[:300]
    torn_twice = frame(b"." * (88 + STARTS[4] + 4016))[:100] + framed(TEN[:4])
    torn_twice += frame(bytes(4000))[: 300 - len(torn_twice)]
    assert nested == torn_twice
    for after in ([], TEN[4:]):
        records, _, [loss] = read(nested + framed(after), on_corrupt="skip")
        assert (records, loss.offset, loss.size) == (after, 0, 300)


def test_frames_between_two_tears_are_records_if_they_cannot_be_nested(read):
    torn = frame(bytes(5000))[:100]
    records, _, skipped = read(torn + framed(TEN) + torn, on_corrupt="skip")
    assert records == TEN and [loss.size for loss in skipped] == [100, 100]


def test_frames_nested_in_a_damaged_payload_are_not_taken_for_records(read):
    outer = frame(framed(TEN[:4]))
    for position in range(12, len(outer)):
        for after in ([], [b"after"]):
            data = frame(b"before") + flipped(outer, position) + framed(after)
            assert read(data, on_corrupt="skip")[0] == [b"before", *after]
        if position - 12 not in STARTS:
            assert read(frame(b"before") + outer[:position], on_corrupt="skip")[0] == [b"before"]


@pytest.mark.parametrize("wrap", [bytes, lambda inner: rio.encode_example({"file": inner})])
def test_nested_frames_stay_nested_when_more_is_damaged(read, wrap):
    outer = frame(wrap(framed(TEN[:4])))
    for position in range(12):
        assert read(flipped(outer, position) + framed(TEN), on_corrupt="skip")[0] == TEN
    data = flipped(outer, -1) + flipped(frame(b"next"), 0) + framed(TEN)
    assert read(data, on_corrupt="skip")[0] == TEN
    assert read(outer[:-9] + framed(TEN), on_corrupt="skip")[0] == TEN


COUNTERS = [struct.pack("<Q", number) for number in (5, 0, 8, 8, 20, 8, 2**40, 1, 8, 3)]


@pytest.mark.parametrize("after", [TEN, TEN[3:], [b"12345678"] * 3, COUNTERS])
def test_the_next_header_is_not_taken_for_a_missing_payload_of_8_bytes(read, after):
    data = frame(b"before") + header(8) + framed(after)
    for content in (data, gzip.compress(data)):
        records, error, _ = read(content)
        assert (records, error.offset) == ([b"before"], 22)
        records, _, [loss] = read(content, on_corrupt="skip")
        assert (records, loss.offset, loss.size) == ([b"before", *after], 22, 12)
    dataset = rio.Dataset(io.BytesIO(data), bytes, on_corrupt="skip")
    assert dataset[:]["record"].tolist() == [b"before", *after]


def test_records_of_8_bytes_that_could_be_lengths_are_records(read):
    many = COUNTERS * 5000
    assert read(framed(many))[:2] == (many, None)
    for position in range(24 * len(COUNTERS)):
        hit = position // 24
        records, _, _ = read(flipped(framed(COUNTERS), position), on_corrupt="skip")
        assert records == COUNTERS[:hit] + COUNTERS[hit + 1 :], position


@pytest.mark.parametrize("zeros", range(10, 50))
def test_a_header_is_found_after_any_number_of_zeros(read, zeros):
    assert read(b"?" + bytes(zeros) + framed(TEN), on_corrupt="skip")[0] == TEN


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize(
    ("codec", "plain", "block"),
    [
        ("Snappy", 19, bytes([19, 18 << 2]) + frame(b"one")),
        ("Snappy", 10**6, b"\xb6\xaa\x0d" + bytes(50_000)),
        ("LZ4", 19, b"\xf0\x04" + frame(b"one")),
    ],
    ids=["snappy", "a long write", "lz4"],
)
def test_hadoop_s_framing_is_named(codec, plain, block, on_corrupt):
    file = io.BytesIO(struct.pack(">II", plain, len(block)) + block)
    with pytest.raises(rio.CorruptRecordError, match=f"Hadoop's {codec} framing; have Spark"):
        list(rio.TFRecordReader(file, on_corrupt=on_corrupt))


def test_text_written_over_the_start_is_only_damage(read):
    records, error, [loss] = read(b"x" * 5000 + framed(TEN), on_corrupt="skip")
    assert (records, error, loss.offset, loss.size) == (TEN, None, 0, 5000)


def test_overlapping_false_headers_take_linear_time(read):
    data = header(3_000_000) * 500_000
    records, error, skipped = read(data, on_corrupt="skip")
    assert (records, error) == ([], None) and sum(loss.size for loss in skipped) == len(data)


def test_damage_in_a_long_payload_that_a_worker_reads_for_itself(read):
    records = [bytes([number]) * 200_000 for number in range(90)]
    delivered, error, _ = read(flipped(framed(records), 13 * 200_016 + 500))
    assert delivered == records[:13] and error.offset == 13 * 200_016


def test_each_loss_is_listed_once_and_warnings_are_bounded():
    data = flipped(frame(b"bad"), 13) * 100 + frame(b"good")
    reader = rio.TFRecordReader(io.BytesIO(data), on_corrupt="skip")
    with pytest.warns(rio.SkippedDataWarning) as caught:
        assert list(reader) == list(reader) == [b"good"]
    assert len(reader.skipped) == 100 and len(caught) == 20
    assert "only listed in .skipped" in str(caught[-1].message) and caught[0].filename == __file__
