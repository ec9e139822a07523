"""Every reader must agree on what is a record and what is damage."""

import io
import itertools
import random
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio
from recordio import CorruptRecordError, TruncatedFileError
from recordio.mxnet import MXIndexedRecordIO, MXRecordIO
from tests.support import framing
from tests.support.rec_files import MAGIC, framed, part, piped, rec_bytes

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")

PAYLOADS = st.lists(st.just(MAGIC) | st.just(b"word") | st.binary(max_size=5), max_size=6).map(
    b"".join
)
GOOD = [b"first", MAGIC + b"second"]


def loaded(source, **options):
    with recordio.Loader(source, bytes, 1, **options) as loader:
        for batch in loader:
            yield from batch["record"]


def through_pipe(read):
    def run(path):
        with piped(path.read_bytes(), 4099) as pipe:
            yield from read(pipe)

    return run


READERS = {
    "class": lambda path: MXRecordIO(path, "r"),
    "class on an object": lambda path: MXRecordIO(io.BytesIO(path.read_bytes()), "r"),
    "class on a pipe": through_pipe(lambda pipe: MXRecordIO(pipe, "r")),
    "loader": loaded,
    "loader on an object": lambda path: loaded(io.BytesIO(path.read_bytes())),
    "loader on a pipe": through_pipe(loaded),
}


@pytest.fixture(params=READERS)
def read(request):
    return READERS[request.param]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.rec"


def salvaged(source):
    with recordio.Loader(source, bytes, 64, on_corrupt="skip") as loader:
        return [record for batch in loader for record in batch["record"]], loader.skipped


@given(st.lists(PAYLOADS, max_size=6))
def test_payloads_are_cut_at_the_magic_and_joined(payloads):
    with MXRecordIO(file := io.BytesIO(), "w") as writer:
        for payload in payloads:
            writer.write(payload)
    assert file.getvalue() == rec_bytes(payloads)
    assert list(MXRecordIO(io.BytesIO(file.getvalue()), "r")) == payloads
    dataset = recordio.Dataset(io.BytesIO(file.getvalue()), bytes)
    assert dataset[::-1]["record"].tolist() == payloads[::-1]


def test_records_around_the_sizes_of_buffers(read, path):
    noise = random.Random(0).randbytes(3 << 20)
    sizes = [2040, 32759, 32760, 32769, 131073, 262137, 7, 524281, 100_001, 100_002, 3 << 20, 0]
    payloads = [noise[:size] for size in sizes]
    payloads += [noise[:600_000] + MAGIC + noise[:70_001], MAGIC * 70_000, noise[:99_999]]
    with MXRecordIO(path, "w") as writer:
        for payload in payloads:
            writer.write(payload)
    assert path.read_bytes() == rec_bytes(payloads)
    assert list(read(path)) == payloads
    assert recordio.Dataset(path, bytes)[:]["record"].tolist() == payloads


DAMAGE = {
    "a cut magic": (MAGIC[:3], TruncatedFileError, "3 of a header's"),
    "a cut header": (part(b"")[:6], TruncatedFileError, "6 of a header's"),
    "cut data": (part(b"abcdefgh")[:13], TruncatedFileError, "13 of the record's 16"),
    "cut padding": (part(b"abcde")[:-1], TruncatedFileError, "15 of the record's 16"),
    "a long record cut": (part(bytes(900_000))[:-4], TruncatedFileError, "record's 900008"),
    "no last part": (part(b"abcd", 1), TruncatedFileError, "before the record's last part"),
    "a wrong magic": (b"XXXX" + part(b"x")[4:], CorruptRecordError, "found 58 58 58 58"),
    "a long record's wrong magic": (
        bytes(4) + part(bytes(900_000))[4:] + part(b"x"),
        CorruptRecordError,
        "found 00 00 00 00",
    ),
    "zeros after a record": (part(b"abcd") + bytes(16), CorruptRecordError, "neither"),
    "a length that is short by words": (part(bytes(64), 0, 56), CorruptRecordError, "neither"),
    "a length that is short by a byte": (
        part(b"abcd", 0, 3) + part(b"x"),
        CorruptRecordError,
        "padding",
    ),
    "a long record's length that is short by words": (
        part(b"x" * 900_000, 0, 800_000) + part(b"x"),
        CorruptRecordError,
        "neither",
    ),
    "a first part marked as whole": (part(b"abcd") + part(b"x", 3), CorruptRecordError, "further"),
    "a last part alone": (part(b"x", 3), CorruptRecordError, "starts a record, found 3"),
    "no first part": (part(b"", 2) + part(b"", 3), CorruptRecordError, "found 2"),
    "a new record too soon": (part(b"", 1) + part(b"x"), CorruptRecordError, "continues"),
    "an unknown flag": (part(b"", 5) + part(b"", 3), CorruptRecordError, "found 5"),
    "an uneven part": (part(b"abcd", 1, 3) + part(b"", 3), CorruptRecordError, "multiple of 4"),
    "a swallowed record": (part(b"abcd", 0, 16) + part(b"efgh"), CorruptRecordError, "runs over"),
    "half a swallowed record": (
        part(b"abcd", 0, 16) + part(b"efghijkl"),
        CorruptRecordError,
        "runs over",
    ),
    "a short length": (part(b"abcdefghijkl", 0, 5) + part(b"x"), CorruptRecordError, "neither"),
    "a length that ends in the next magic": (
        part(b"abcd", 0, 6) + part(b"efgh"),
        CorruptRecordError,
        "neither",
    ),
    "a short length of a long record": (
        part(b"x" * 900_000, 0, 800_001) + part(b"x"),
        CorruptRecordError,
        "neither",
    ),
    "a long swallowed record": (
        part(b"abcd", 0, 900_012) + part(bytes(900_000)),
        CorruptRecordError,
        "runs over",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_raises_after_the_good_records(read, path, kind):
    tail, error_type, reason = DAMAGE[kind]
    path.write_bytes(rec_bytes(GOOD) + tail)
    found = []
    with pytest.raises(error_type, match=reason) as caught:
        for record in read(path):
            found.append(record)
    assert found == GOOD
    assert (caught.value.record, caught.value.offset) == (2, len(rec_bytes(GOOD)))
    assert caught.value.path in (str(path), "<BytesIO>", "<FileIO>")


@pytest.mark.parametrize("size", [0, 100_000])
def test_what_other_writers_leave_is_accepted(read, path, size):
    uncut = bytes(size) + b"abcd" + MAGIC + b"some more"
    path.write_bytes(part(uncut) + part(b"x") + part(uncut))
    assert list(read(path)) == [uncut, b"x", uncut]
    assert recordio.Dataset(path, bytes)[:]["record"].tolist() == [uncut, b"x", uncut]


NINE = [b"record %d" % number * 8 for number in range(9)]


def replaced(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize("hit", [0, 4, 8])
def test_no_wrong_length_gives_a_record_or_costs_another(path, hit):
    (idx := path.with_suffix(".idx")).write_text("".join(f"{n}\t{72 * n}\n" for n in range(9)))
    others = NINE[:hit] + NINE[hit + 1 :]
    for length in set(range(300)) - {64}:
        path.unlink(missing_ok=True)
        path.write_bytes(data := replaced(rec_bytes(NINE), 72 * hit + 4, struct.pack("<I", length)))
        with MXIndexedRecordIO(idx, path, "r") as reader:
            assert [reader.read_idx(key) for key in range(9) if key != hit] == others
            with pytest.raises(CorruptRecordError):
                reader.read_idx(hit)
        records, [loss] = salvaged(io.BytesIO(data))
        assert (records, loss.offset, loss.size) == (others, 72 * hit, 72)
        dataset = recordio.Dataset(io.BytesIO(data), bytes, on_corrupt="skip")
        assert dataset[:]["record"].tolist() == others


def test_no_flipped_bit_of_a_header_gives_a_record_or_costs_another():
    payloads = [b"abcd", b"efgh" + MAGIC + b"ijkl" + MAGIC + b"mnop", b"", b"qrst", b"last" * 99]
    data = rec_bytes(payloads)
    for at, hit in {12: 1, 24: 1, 36: 1, 48: 2, 56: 3}.items():
        for bit in range(64):
            flip = bytes([data[at + bit // 8] ^ 1 << bit % 8])
            records, skipped = salvaged(io.BytesIO(replaced(data, at + bit // 8, flip)))
            assert skipped and records == payloads[:hit] + payloads[hit + 1 :], (at, bit)


def test_a_tear_at_any_byte_costs_only_its_record():
    for cut in range(1, 72):
        data = rec_bytes(NINE[:4]) + framed(NINE[4])[:cut] + rec_bytes(NINE[5:])
        with piped(data, 7) as pipe:
            for source in (io.BytesIO(data), pipe):
                records, [loss] = salvaged(source)
                assert (records, loss.offset, loss.size) == (NINE[:4] + NINE[5:], 288, cut)
        dataset = recordio.Dataset(io.BytesIO(data), bytes, on_corrupt="skip")
        assert dataset[:]["record"].tolist() == records


def test_records_in_a_damaged_one_s_payload_are_not_delivered():
    outer = replaced(framed(b"x" + rec_bytes(NINE)), 4, bytes(4))
    for after in ([], [b"after"]):
        assert salvaged(io.BytesIO(framed(b"a") + outer + rec_bytes(after)))[0] == [b"a", *after]


@pytest.mark.parametrize("harm", ["length", "magic"])
def test_a_worker_that_reads_a_long_record_for_itself_checks_what_follows(path, harm):
    payloads = [bytes([number + 1]) * 200_000 for number in range(90)]
    at, new = (4, struct.pack("<I", 100_000)) if harm == "length" else (0, b"XXXX")
    path.write_bytes(replaced(rec_bytes(payloads), 13 * 200_008 + at, new))
    found = []
    with pytest.raises(CorruptRecordError) as caught:
        found.extend(loaded(path))
    assert found == payloads[:13] and caught.value.offset == 13 * 200_008


def test_sagemaker_s_split_records_are_named_and_never_skipped(read, path):
    path.write_bytes(rec_bytes(GOOD) + part(b"abcde", 1) + part(b"fghij", 2) + part(b"k", 3))
    found = []
    with pytest.raises(CorruptRecordError, match="found SageMaker's"):
        found.extend(read(path))
    assert found == GOOD
    with pytest.raises(CorruptRecordError, match="found SageMaker's"):
        salvaged(path)


def test_blank_lines_of_an_index_are_passed(path):
    path.write_bytes(rec_bytes(NINE[:2]))
    (idx := path.with_suffix(".idx")).write_bytes(b"0\t0\n\r\n1\t72\n\n \t")
    with MXIndexedRecordIO(idx, path, "r") as reader:
        assert [reader.read_idx(key) for key in reader.keys] == NINE[:2]


def test_a_false_length_allocates_nothing(read, path):
    path.write_bytes(part(b"a") + part(bytes(40_000), length=2**29 - 1))
    tracemalloc.start()
    try:
        with pytest.raises(TruncatedFileError):
            list(read(path))
        assert tracemalloc.get_traced_memory()[1] < 1 << 23
    finally:
        tracemalloc.stop()


def test_every_cut_is_an_error_or_falls_between_records():
    payloads = [b"abcde", MAGIC * 2 + b"xy", b"", b"abcd" + MAGIC]
    ends = list(itertools.accumulate(len(framed(payload)) for payload in payloads))
    for size in range(4, ends[-1]):
        data, whole = rec_bytes(payloads)[:size], payloads[: sum(end <= size for end in ends)]
        records, skipped = salvaged(io.BytesIO(data))
        assert records == whole
        assert sum(loss.size for loss in skipped) == size - len(rec_bytes(whole))
        if size not in ends:
            with pytest.raises(TruncatedFileError):
                list(MXRecordIO(io.BytesIO(data), "r"))


def test_no_flipped_bit_of_a_header_hides_a_record():
    payloads = [bytes([number + 1]) * 24 for number in range(9)]
    for bit in range(64):
        data = bytearray(rec_bytes(payloads))
        data[64 + bit // 8] ^= 1 << bit % 8
        records, skipped = salvaged(io.BytesIO(data))
        assert skipped
        assert records[:2] == payloads[:2] and records[-5:] == payloads[-5:]


@given(st.lists(PAYLOADS, min_size=1, max_size=8), st.data())
def test_salvage_accounts_for_every_byte(payloads, data):
    content = bytearray(rec_bytes(payloads))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(4, len(content)))
        content[at : at + data.draw(st.integers(0, 8))] = data.draw(PAYLOADS)
    content = bytes(content)
    records, skipped = salvaged(io.BytesIO(content))
    dataset = recordio.Dataset(io.BytesIO(content), bytes, on_corrupt="skip")
    assert dataset[:]["record"].tolist() == records
    with piped(content, 5) as pipe:
        from_pipe, lost_in_pipe = salvaged(pipe)
    assert from_pipe == records
    assert [loss[1:] for loss in lost_in_pipe] == [loss[1:] for loss in skipped]
    reader, losses = MXRecordIO(io.BytesIO(content), "r"), {s.offset: s.size for s in skipped}
    for record in [*records, None]:
        while reader.tell() in losses:
            reader._reader.position += losses.pop(reader.tell())
        assert reader.tell() == len(content) if record is None else reader.read() == record
    assert not losses


def test_salvage_crosses_long_damage_and_a_damaged_start(path):
    garbage = random.Random(1).randbytes(2_000_000)
    path.write_bytes(bytes(12) + rec_bytes([b"a", b"b"]) + garbage + part(b"x", 3) + framed(MAGIC))
    records, skipped = salvaged(path)
    assert records == [b"a", MAGIC]
    assert [(loss.offset, loss.size) for loss in skipped] == [(0, 12), (24, 2_000_024)]


def test_salvage_passes_many_lengths_that_overlap(path):
    count = 20_000
    headers = (MAGIC + struct.pack("<I", 8 * (count - i) + (1 << 22)) for i in range(count))
    path.write_bytes(b"".join(headers) + bytes(1 << 22) + b"filler.." + framed(b"end"))
    records, skipped = salvaged(path)
    assert records[-1] == b"end"
    assert len(skipped) == count - 1


def test_a_tfrecord_whose_first_length_spells_the_magic_stays_one():
    from recordio.sources._formats import format_of
    from recordio.storage._location import location_of_object

    length = MAGIC + bytes(4)
    head = length + struct.pack("<I", framing.masked_crc(length))
    assert format_of([location_of_object(io.BytesIO(head))]).name == "tfrecord"


def test_other_kinds_of_file_are_named(tmp_path):
    (tmp_path / "a.rec").write_bytes(framed(b"a"))
    (tmp_path / "b.rec").write_bytes(b"<!DOCTYPE html><html>")
    with pytest.raises(CorruptRecordError, match=r"b\.rec.*an HTML page"):
        MXRecordIO(tmp_path / "b.rec", "r").read()
    with pytest.raises(CorruptRecordError, match=r"b\.rec.*an HTML page"):
        recordio.Loader(tmp_path, bytes, on_corrupt="skip")
    with pytest.raises(CorruptRecordError, match="gzip-compressed"):
        list(loaded(tmp_path / "a.rec", compression="gzip"))


def test_a_header_changed_after_indexing_is_found(path):
    path.write_bytes(rec_bytes([b"abcdefgh"] * 3))
    dataset = recordio.Dataset(path, bytes)
    assert dataset.record(1) == b"abcdefgh"
    with open(path, "r+b") as file:
        file.seek(20)
        file.write(b"\x07")
    with pytest.raises(CorruptRecordError, match="changed since"):
        dataset.record(1)
