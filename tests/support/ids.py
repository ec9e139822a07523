"""Checks every way that words get ids against a dict, and against hashing each word alone."""

import recordio as rio
from tests.support.wire import BYTES, INT64, example


def text_of(value):
    return value if isinstance(value, bytes) else b"%d" % value


def expected_ids(values, words, buckets):
    """None stands for no id. Hashing itself is compared with TensorFlow's elsewhere."""
    known = {word: buckets + place for place, word in enumerate(words)}
    texts = list(map(text_of, values))
    if not buckets:
        return [known.get(text) for text in texts]
    hashes = rio.Hashed(buckets)._ids(texts).tolist()
    assert all(0 <= each < buckets for each in hashes)
    return list(map(known.get, texts, hashes))


def check_ids(values, words, buckets, encode=example):
    """`values` are bytes and integers, and None for a record without the key."""
    lookup = rio.Vocabulary(words, buckets) if words else rio.Hashed(buckets)
    present = [row for row, value in enumerate(values) if value is not None]
    ids = expected_ids([values[row] for row in present], words, buckets)
    stored = [[(BYTES if isinstance(x, bytes) else INT64, [x])] * (x is not None) for x in values]
    records = [encode({"x": x[0]} if x else {}, {"steps": x * 2}) for x in stored]
    for key, spec, flat in [
        ("x", rio.OptionalFeature([], lookup), lambda ids: ids.compressed()),
        ("x", rio.RaggedFeature(lookup), lambda ids: ids.values),
        ("steps", rio.VarLenFeature(lookup), lambda ids: ids.values[::2]),
    ]:
        schema = rio.Schema({key: spec}) if key == "x" else rio.Schema({}, {key: spec})
        try:
            found = flat(rio.parse_example(records, schema)[key]).tolist()
        except rio.ParseError as error:
            assert (error.record, error.key) == (present[ids.index(None)], key)
        else:
            assert found == ids
    if None not in ids:
        assert lookup._ids([values[row] for row in present]).tolist() == ids
