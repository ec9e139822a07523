import functools
import io
import os

import pytest

import recordio as rio
from fuzz._inputs import Trickle
from recordio.arrayrecord._format import ArrayRecordFiles
from recordio.storage._damage import Damage
from recordio.storage._location import location_of_object
from tests.support.chunks import (
    BLOCK,
    Chunk,
    by_number,
    file_of,
    footer_records,
    in_order,
    section,
    simple,
    two_sections,
    varint,
    write_records,
)
from tests.support.command import run

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")

GROUPS = [[b"first", b""], [b"second", b"x" * 30], [b"last"]]
RECORDS = [record for group in GROUPS for record in group]
CHUNKS = [simple(group) for group in GROUPS]
WHOLE = file_of(CHUNKS)
STARTS = [64, 113, 193, 240]  # The last is the footer's.
# All that is no padding, and samples of that. RECORDIO_EXAMPLES asks for every byte.
_STEP = 1 if int(os.environ.get("RECORDIO_EXAMPLES", "0")) > 1000 else 9973
PLACES = sorted({*range(380), *range(BLOCK - 1, BLOCK + 150), *range(0, 2 * BLOCK, _STEP)})


def streamed(file):
    """The records that skipping gives, and the errors. A loader for each would take too long."""
    items = list(ArrayRecordFiles([location_of_object(file)], "auto").stream(0, True, False))
    records = [record for item in items if not isinstance(item, Damage) for record in item]
    return records, [item.error for item in items if isinstance(item, Damage)]


def stored(tmp_path, content):
    (path := tmp_path / "data.array_record").write_bytes(content)
    return path


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]


def without_chunk_at(at):
    spans = zip(GROUPS, STARTS, STARTS[1:], strict=False)
    return [record for group, start, stop in spans if not start <= at < stop for record in group]


@pytest.mark.parametrize("opened", [io.BytesIO, functools.partial(Trickle, piece=1)])
def test_every_flipped_byte_is_noticed_and_loses_only_its_chunk(opened):
    for at in PLACES:
        records, errors = streamed(opened(flipped(WHOLE, at)))
        assert records == without_chunk_at(at), at
        assert len(errors) == 1 and errors[0].path and errors[0].offset <= at, at


def test_every_cut_is_noticed_and_keeps_the_whole_chunks():
    for size in PLACES:
        records, (error,) = streamed(io.BytesIO(WHOLE[:size]))
        kept = [group for group, stop in zip(GROUPS, STARTS[1:], strict=True) if stop <= size]
        assert records == [record for group in kept for record in group], size
        assert isinstance(error, rio.TruncatedFileError) and error.record == len(records)


@pytest.mark.parametrize("read", [in_order, by_number])
def test_a_reader_gives_the_records_or_names_the_file(tmp_path, read):
    flips = [flipped(WHOLE, at) for at in PLACES[:530:13]]
    for number, content in enumerate([*flips, *(WHOLE[:size] for size in (0, 5, 64, 240, BLOCK))]):
        (path := tmp_path / f"{number}.array_record").write_bytes(content)
        try:
            assert read(path) == RECORDS and len(content) == len(WHOLE) and read is by_number
        except rio.CorruptRecordError as error:
            assert error.path == str(path)
        path.unlink()


@pytest.mark.parametrize("size", [40, 70])
def test_the_footer_leads_past_a_wiped_header(tmp_path, size):
    path = stored(tmp_path, WHOLE[:113] + bytes(size) + WHOLE[113 + size :])
    rest = without_chunk_at(113)
    assert in_order(path, on_corrupt="skip") == by_number(path, on_corrupt="skip") == rest
    options = {"shuffle": True, "shuffle_buffer": 2, "world_size": 3, "on_corrupt": "skip"}
    shares = [in_order(path, rank=rank, last_batch="keep", **options) for rank in range(3)]
    assert sorted(record for share in shares for record in share) == sorted(rest)


def test_without_a_footer_a_block_header_does_and_no_chunk_is_found_inside_a_record():
    records = [b"a", WHOLE[64:240], b"b", bytes(BLOCK), b"c"]
    content = file_of([simple([record]) for record in records])[: 2 * BLOCK]
    found, errors = streamed(io.BytesIO(content[:108] + bytes(40) + content[148:]))
    assert found == [b"a", bytes(BLOCK), b"c"] and errors[0].offset == 108


@pytest.mark.parametrize("short_of", [0, 1, 39, 40, 41, 51, 60])
def test_a_block_header_may_lie_anywhere_and_is_checked(short_of):
    content = file_of(CHUNKS, short_of=short_of)
    assert by_number(io.BytesIO(content)) == RECORDS and streamed(io.BytesIO(content))[1] == []
    records, errors = streamed(io.BytesIO(flipped(content, BLOCK + 9)))
    assert len(records) == 3 and "block header" in errors[0].reason


@pytest.mark.parametrize(
    ("content", "records"),
    [
        (WHOLE * 2, RECORDS * 2),
        (WHOLE + file_of([simple([b"other"])]), [*RECORDS, b"other"]),
        (file_of(CHUNKS[::-1]), [record for group in GROUPS[::-1] for record in group]),
        (file_of([Chunk(b"about", 0, 5, "m"), *CHUNKS, Chunk(b"\0\0")]), RECORDS),
        (file_of(CHUNKS, lambda all: footer_records([(a, None, c) for a, _, c in all])), RECORDS),
    ],
    ids=["doubled", "joined", "unequal groups", "chunks with no records", "no decoded sizes"],
)
def test_unusual_files_are_read_right(tmp_path, content, records):
    path = stored(tmp_path, content)
    assert in_order(path) == by_number(path) == in_order(Trickle(content, 1)) == records


@pytest.mark.parametrize(
    "footer",
    [
        functools.partial(footer_records, version=2),
        functools.partial(footer_records, chunks=4),
        functools.partial(footer_records, records=6),
        lambda entries: footer_records(entries[::-1]),
        lambda entries: footer_records([(64, 5, 1), *entries[1:]]),
        lambda entries: footer_records([(64, 6, 2), *entries[1:]]),
        lambda entries: footer_records([(64, 5, 2**40), *entries[1:]]),
        lambda entries: footer_records([(64, 2**46, 2), *entries[1:]]),
        lambda entries: footer_records([(65, 5, 2), *entries[1:]]),
        lambda entries: footer_records([]),
        lambda entries: footer_records(entries[1:]),
        lambda entries: footer_records(entries[::2]),
        lambda entries: footer_records(entries[:2]),
        lambda entries: footer_records([entries[0], (113, 0, 0), entries[2]]),
    ],
)
def test_a_footer_that_lies_is_refused(tmp_path, footer):
    path = stored(tmp_path, content := file_of(CHUNKS, footer))
    for read in (in_order, by_number):
        with pytest.raises(rio.CorruptRecordError, match=r"data\.array_record"):
            read(path)
    assert in_order(Trickle(content, 1), on_corrupt="skip") == RECORDS


def transposed(header, steps=b""):
    return two_sections(bytes.fromhex(header), steps)


_SIZE = section(b"\1", "zstd")


@pytest.mark.parametrize(
    ("chunk", "reason"),
    [
        (Chunk(b"\0\1\1a", 1, 2**59), "limit"),
        (Chunk(b"\0\1\1a", 1, 2**64 - 1), "limit"),
        (Chunk(b"z\0" + varint(2**33) + bytes(2**19), 9, 2**33), "limit"),
        (Chunk(two_sections(_SIZE, varint(2**30) + b"abc", "zstd"), 1, 2**30), "told apart"),
        (Chunk(two_sections(_SIZE, b"\1" + section(b"ab", "zstd")[1:], "zstd"), 1, 1), "inflate"),
        (Chunk(b"s\0\4\4\1\1", 1, 4), "inflate"),  # It copies from the chunk before it.
        (Chunk(b"x\0a", 1, 1), "unknown"),
        (Chunk(b"\0\2\1\2ab", 2, 2), "told apart"),
        (Chunk(b"\0\1\1a", 1, 1, "q"), "told apart"),
        (Chunk(transposed("0000 01 00 01 00"), 1, 2**31, "t"), "told apart"),  # An idle cycle.
        (Chunk(transposed("0000 01 08 01 0b 00"), 1, 2**31, "t"), "told apart"),  # A busy one.
        (Chunk(transposed("0000 01 0e 00 00", b"\3" * 999), 1, 9000, "t"), "told apart"),  # Depth.
    ],
)
def test_a_chunk_that_lies_behind_sound_hashes_is_damage(chunk, reason):
    sound = simple([b"sound"], "snappy")
    entries = lambda found: footer_records([(a, None, c) for a, _, c in found])  # noqa: E731
    records, (error,) = streamed(io.BytesIO(file_of([sound, chunk, sound], entries)))
    assert records == [b"sound"] * 2 and reason in error.reason and error.record == 1


def test_a_long_record_loses_its_group(tmp_path):
    path = stored(tmp_path, WHOLE)
    for read in (in_order, by_number):
        assert read(path, max_record_size=30) == RECORDS
        assert read(path, max_record_size=6, on_corrupt="skip") == without_chunk_at(113)
        with pytest.raises(rio.CorruptRecordError, match=r"record 2 .*max_record_size"):
            read(path, max_record_size=6)


@pytest.mark.parametrize("size", [240, 250, BLOCK])
def test_repair_recovers_a_file_with_no_footer(tmp_path, size):
    outcome = run("repair", stored(tmp_path, WHOLE[:size]), copy := tmp_path / "b.array_record")
    assert outcome.status == 0 and in_order(copy) == by_number(copy) == RECORDS


def test_a_file_that_shrinks_is_not_misread(tmp_path):
    dataset = rio.Dataset(path := write_records(tmp_path / "data", RECORDS), bytes)
    assert dataset[0]["record"] == b"first"
    os.truncate(path, 100)
    with pytest.raises(rio.TruncatedFileError, match="shrank"):
        dataset[4]


def test_another_kind_of_file_under_the_suffix_is_named(tmp_path):
    with pytest.raises(rio.CorruptRecordError, match="ArrayRecord file, found a Git LFS pointer"):
        in_order(stored(tmp_path, b"version https://git-lfs.github.com/spec/v1\n"))
