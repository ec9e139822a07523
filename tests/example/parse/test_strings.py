"""Repeated strings share objects, and are still the right ones with the right reference counts."""

import copy
import pickle
import random
import sys
import tracemalloc
import weakref
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordio as rio
from recordio.example.wire._spares import spare_bytes
from tests.support.wire import BYTES, example

SIZES = [*range(26), 31, 32, 33, 48, 49, 255, 256, 257, 1100]


def record(**lists):
    return example({key: (BYTES, values) for key, values in lists.items() if values is not None})


def words_of(values, dtype=bytes):
    return rio.parse_example([record(x=values)], {"x": rio.RaggedFeature(dtype)})["x"].values


def assert_counts_are_exact(arrays):
    uses = Counter(id(item) for array in arrays for item in array.flat)
    objects = {id(item): item for array in arrays for item in array.flat if len(item) > 1}
    objects[0] = bytes(bytearray(9))  # It shows what this function itself adds.
    assert len({sys.getrefcount(item) - uses[key] for key, item in objects.items()}) == 1


@pytest.mark.parametrize("dtype", [bytes, str])
def test_strings_that_differ_in_one_byte_or_in_size_stay_apart(dtype):
    words = [b"\0" * size for size in SIZES]
    words += [b"\0" * at + b"x" + b"\0" * (n - at - 1) for n in SIZES[:-1] for at in range(n)]
    words += [b"a" * at + "é".encode() + b"a" * (n - at) for n in range(24) for at in range(n + 1)]
    values = [word for word in words for _ in range(2)] + words
    found = words_of(values, dtype)
    expected = [value if dtype is bytes else value.decode() for value in values]
    assert found.tolist() == expected
    assert list(map(hash, found)) == list(map(hash, expected))
    assert all(found[2 * i] is found[2 * i + 1] for i, x in enumerate(words) if len(x) <= 256)


@settings(max_examples=settings.default.max_examples // 5)
@given(st.integers(0, 2**32), st.sampled_from([1, 7, 70, 200]))
def test_every_form_gives_its_values_whatever_repeats(tmp_path_factory, seed, batch_size):
    rng = random.Random(seed)
    common = [rng.randbytes(99).hex().encode()[: rng.choice(SIZES)] for _ in range(30)]

    def column(most):
        # A change of habit makes the search give up with shared strings already counted.
        change, shares = rng.randrange(400), rng.choices([0, 0.02, 0.5, 1], k=2)
        return [
            [
                rng.choice(common)
                if rng.random() < shares[row > change]
                else b"%x" % rng.getrandbits(40)
                for _ in range(rng.randint(0, most))
            ]
            for row in range(400)
        ]

    columns = {"one": column(1), "masked": column(1), "ragged": column(12), "padded": column(4)}
    features = {
        "one": rio.FixedLenFeature([], bytes, b"default"),
        "masked": rio.OptionalFeature([], str),
        "ragged": rio.RaggedFeature(str),
        "padded": rio.FixedLenSequenceFeature([], bytes, True),
    }
    path = tmp_path_factory.mktemp("strings") / "data"
    with rio.TFRecordWriter(path) as writer:
        for row in range(400):
            writer.write(record(**{key: rows[row] or None for key, rows in columns.items()}))
    batches = list(rio.Loader(path, features, batch_size, threads=0))

    texts = {key: [[x.decode() for x in row] for row in rows] for key, rows in columns.items()}
    for start, batch in zip(range(0, 400, batch_size), batches, strict=True):
        rows = slice(start, start + batch_size)
        assert batch["one"].tolist() == [(*row, b"default")[0] for row in columns["one"][rows]]
        assert batch["masked"].tolist() == [(*row, None)[0] for row in texts["masked"][rows]]
        assert batch["ragged"].to_list() == texts["ragged"][rows]
        longest = max(map(len, columns["padded"][rows]))
        padded = [row + [b""] * (longest - len(row)) for row in columns["padded"][rows]]
        assert batch["padded"].tolist() == padded
    del batch
    for kept in (batches, batches[1::2]):
        batches[:] = kept
        arrays = [(b["one"], b["masked"].data, b["ragged"].values, b["padded"]) for b in batches]
        assert_counts_are_exact([array for group in arrays for array in group])
        del arrays


def test_an_array_of_shared_strings_is_an_ordinary_one():
    words = words_of([b"some", b"words"] * 100)
    assert words[0] is words[198] and words.flags.writeable and words.flags.c_contiguous
    for twin in (pickle.loads(pickle.dumps(words)), copy.deepcopy(words), words.astype("S")):
        assert twin.tolist() == [b"some", b"words"] * 100
    words[:50] = b"other" * 2
    words[60] = guest = {1}
    is_alive, rest = weakref.ref(guest), words[100:]
    del words, guest, twin
    assert is_alive() and rest.tolist() == [b"some", b"words"] * 50
    first = rest[:1].copy()
    del rest
    assert not is_alive()
    assert_counts_are_exact([first])


@pytest.mark.parametrize("bad", [b"\xff", b"ab\xff", b"a" * 22 + b"\xc3", b"a" * 40 + b"\x80"])
def test_bad_text_among_repeats_is_named_and_leaks_nothing(bad):
    words = [b"word %d" % (n % 300) for n in range(600)]
    records = [record(a=words, b=words, c=words), record(b=[*words, bad, bad], c=words)]
    parser = rio.Parser(dict.fromkeys("abc", rio.RaggedFeature(str)))

    def fail():
        with pytest.raises(
            rio.ParseError, match=r"record 1: feature 'b': expected UTF-8"
        ) as caught:
            parser(records)
        assert repr(bad[:32]) in str(caught.value)
        del caught

    fail()
    tracemalloc.start()
    try:
        for _ in range(20):
            fail()
        assert tracemalloc.get_traced_memory()[0] < 100_000  # The words would be 330 KB.
    finally:
        tracemalloc.stop()


def test_bytes_and_text_of_one_content_are_not_mixed_up():
    words = [b"same", b"", b"long" * 9] * 50
    features = {"a": rio.RaggedFeature(bytes), "b": rio.RaggedFeature(str)}
    batch = rio.parse_example([record(a=words, b=words)], features)
    assert batch["a"].values.tolist() == words
    assert batch["b"].values.tolist() == np.char.decode(words).tolist()


def test_frames_that_were_dropped_are_filled_again_and_held_ones_are_not():
    def parsed(mark):
        frames = [bytes([mark]) + number.to_bytes(299, "big") for number in range(1500)]
        record = rio.encode_example({"x": frames})
        return frames, rio.parse_example([record], {"x": rio.FixedLenFeature([1500], bytes)})["x"]

    def outwait_the_spares():
        words = [rio.encode_example({"x": [b"ab"] * 64})]
        for _ in range(300):
            rio.parse_example(words, {"x": rio.RaggedFeature(bytes)})

    outwait_the_spares()  # Those of earlier tests may take up every shelf.
    held = []
    for mark in range(4):
        frames, array = parsed(mark)
        assert set(array[0]) == set(frames)  # A hash that was left over would show.
        held += [(array[0, 7], frames[7])]
        before = spare_bytes()
        del array
        kept = spare_bytes() - before
        assert kept == 0 if "t" in sys.abiflags else kept > 1400 * 300  # The GIL guards them.
    assert all(kept == expected for kept, expected in held)

    outwait_the_spares()
    assert spare_bytes() == 0
