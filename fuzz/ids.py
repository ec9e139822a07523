"""`Hashed`, `Vocabulary` and shared strings, with a dict as the oracle. Each part is a word."""

import recordio as rio
from fuzz._inputs import exact, joined, split
from tests.support.ids import check_ids, text_of
from tests.support.wire import BYTES, example

IS_PROTOBUF = False
MAX_SIZE = 2000

_BUCKETS = [0, 1, 3, 10**6, 2**62 - 1]


def seeds():
    for size in [*range(26), 32, 33, 64, 65, 129, 257]:
        word = (b"words" * 60)[:size]
        yield joined([size % 5, 2, size % 32], [word, b"", word + b"\xc3\xa9", word, b"12"])


def run(data):
    (buckets, known, integers), parts = split(data, 3)
    parts = list(map(bytes, parts[:8]))
    if not parts:
        return
    values = [
        int.from_bytes(part[:8], "little", signed=True) if integers >> place & 1 else part
        for place, part in enumerate(parts)
    ]
    buckets = _BUCKETS[buckets % len(_BUCKETS)]
    words = list(dict.fromkeys(map(text_of, values)))[: known % 9 + (buckets == 0)]
    check_ids([*values, None], words, buckets, lambda *maps: exact(example(*maps)))
    _check_objects(parts * (1 + 70 // len(parts)))


def _check_objects(words):
    records = [exact(example({"x": (BYTES, words)}))]
    assert rio.parse_example(records, {"x": rio.RaggedFeature(bytes)})["x"].to_list() == [words]
    try:
        expected = [[word.decode() for word in words]]
    except UnicodeDecodeError:
        expected = None
    try:
        found = rio.parse_example(records, {"x": rio.RaggedFeature(str)})["x"].to_list()
    except rio.ParseError:
        found = None
    assert found == expected
