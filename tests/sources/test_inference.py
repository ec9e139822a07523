import contextlib
import functools
import io
import os
import pickle
import subprocess
import tempfile
import threading

import numpy as np
import pytest

import recordio as rio
from recordio import FixedLenFeature as Fixed
from recordio import FixedLenSequenceFeature as Steps
from recordio import OptionalFeature as Optional
from recordio import RaggedFeature as Ragged
from recordio.sources import _decoders, _feed
from tests.support.framing import frame, framed
from tests.support.numbered import WRITERS, write_numbered

ABSENT, NULL = None, rio.Feature()
OTHER_MESSAGE = b"\x32\x04chr1\x68\x05"


def ints(*values):
    return rio.Feature(int64_list={"value": values})


def example(**features):
    present = {key: feature for key, feature in features.items() if feature is not ABSENT}
    return rio.Example(features={"feature": present}).SerializeToString()


def sequence(steps, **context):
    lists = {} if steps is ABSENT else {"x": rio.FeatureList(feature=steps)}
    message = rio.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": lists}
    )
    return message.SerializeToString()


def numbered(count, start=0):
    return [example(id=ints(number)) for number in range(start, start + count)]


def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


@pytest.fixture
def write(tmp_path):
    def write(payloads, name="data", compression=None):
        (tmp_path / name).write_bytes(framed(payloads, compression))
        return tmp_path / name

    return write


@pytest.fixture
def small_sample(monkeypatch):
    """Loaders look at 1,000 bytes, so that a short file outlasts the sample."""
    monkeypatch.setattr(
        _feed, "decoder_of", functools.partial(_decoders.decoder_of, max_bytes=1000)
    )


@contextlib.contextmanager
def piped(data):
    """Another process writes, since a forked worker would inherit the writing end from this one."""
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        with subprocess.Popen(["cat"], stdin=file, stdout=subprocess.PIPE) as writer:
            yield writer.stdout


@pytest.mark.parametrize(
    ("features", "spec"),
    [
        ([ints(1), ints(2)], Fixed((), "int64")),
        ([ints(1, 2), ints(3, 4)], Fixed((2,), "int64")),
        ([rio.Feature(float_list={"value": [1]})], Fixed((), "float32")),
        ([rio.Feature(bytes_list={"value": [b""]})], Fixed((), bytes)),
        ([ints(1), ABSENT], Optional((), "int64")),
        ([NULL, ints(1)], Optional((), "int64")),
        ([ints(1), ints()], Optional((), "int64")),
        ([ints(1, 2), NULL, ABSENT], Optional((2,), "int64")),
        ([NULL, NULL], Optional((), bytes)),
        ([ints(1, 2), ints()], Ragged("int64")),
        ([ints(1), ints(1, 2), ABSENT, NULL], Ragged("int64")),
        ([ints(), ints()], Ragged("int64")),
    ],
)
def test_a_feature_gets_the_narrowest_spec_that_reads_it(write, features, spec):
    path = write([example(x=feature) for feature in features])
    assert rio.infer_schema(path) == {"x": spec}
    assert rio.Dataset(path).features == {"x": spec}
    assert [len(batch["x"]) for batch in rio.Loader(path)] == [len(features)]


@pytest.mark.parametrize(
    ("records", "spec"),
    [
        ([[ints(1)], [ints(2), ints(3)], []], Steps((), "int64")),
        ([[ints(1, 2)], ABSENT], Steps((2,), "int64", allow_missing=True)),
        ([[ints(1), ints(1, 2)], ABSENT], Ragged("int64")),
        ([[ints(1), NULL]], Ragged("int64")),
        ([[ints(1), ints()]], Ragged("int64")),
        ([[], [NULL]], Ragged(bytes)),
    ],
)
def test_a_feature_list_gets_a_sequence_spec(write, records, spec):
    path = write([sequence(steps) for steps in records])
    assert rio.infer_schema(path) == rio.Schema({}, {"x": spec})
    assert [len(batch["x"]) for batch in rio.Loader(path)] == [len(records)]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_schema_that_its_loader_uses(tmp_path, kind):
    paths = write_numbered(tmp_path, [2, 3], kind)
    schema = rio.infer_schema(paths)
    assert schema == rio.Loader(paths).features
    assert ids(
        rio.Loader(paths, eval(repr(schema), {name: getattr(rio, name) for name in rio.__all__}))
    ) == list(range(5))


def test_a_missing_value_is_masked(write):
    batch = rio.Dataset(write([example(x=x) for x in (ints(0), NULL, ABSENT, ints())]))[:]
    assert batch["x"].tolist() == [0, None, None, None]


def test_a_list_with_a_context_key_gets_another_name(write):
    path = write([sequence([ints(2), ints(3)], x=ints(1), x_list=ints(4))])
    row = rio.Dataset(path)[0]
    assert (row["x"], row["x_list"], row["x_list_list"].to_list()) == (1, 4, [[2], [3]])
    assert rio.Dataset(path, rio.infer_schema(path))[0].keys() == row.keys()


def test_a_key_that_changes_kind_is_refused_and_the_others_can_be_read(write):
    path = write([rio.encode_example({"id": i, "x": x}) for i, x in enumerate([1, 2, 2.5])])
    with pytest.raises(rio.ParseError, match=r"int64 values, as inferred.*found float") as caught:
        rio.infer_schema(path)
    assert (caught.value.path, caught.value.record, caught.value.key) == (str(path), 2, "x")
    assert ids(rio.Loader(path, ["id"])) == [0, 1, 2]


def test_a_list_of_keys_gives_those_in_its_order(write):
    path = write([example(a=ints(1), label=ints(2), c=ints(3, 4))])
    assert list(rio.Dataset(path, ["c", "a"])[0]) == ["c", "a"]
    assert list(rio.Loader(rio.Dataset(path), ("label",)).peek()) == ["label"]
    with pytest.raises(rio.SchemaError, match="did you mean 'label'"):
        rio.Dataset(path, ["labels"])[0]
    for keys in ([], [1], "label"):
        with pytest.raises(rio.SchemaError):
            rio.Dataset(path, keys)[0]


def test_too_many_keys_are_refused_unless_some_are_chosen(write):
    path = write([rio.encode_example({f"k{i}": i for i in range(70_000)}), *numbered(1)])
    with pytest.raises(rio.SchemaError, match="65,536 distinct keys"):
        rio.infer_schema(path)
    assert ids(rio.Loader(path, ["id"])) == [None, 0]


@pytest.mark.parametrize("payload", [OTHER_MESSAGE, b"\xff\xff"])
@pytest.mark.parametrize("features", [None, ["x"]])
def test_other_payloads_are_refused_but_can_be_fetched(write, payload, features):
    dataset = rio.Dataset(write([payload]), features)
    assert (len(dataset), dataset.record(0)) == (1, payload)
    with pytest.raises(rio.ParseError, match=r"not an Example.*features=bytes"):
        dataset[0]


def test_an_empty_file_has_an_empty_schema_and_empty_records_have_none(write):
    assert rio.infer_schema(write([])) == {}
    assert list(rio.Loader(write([]))) == list(rio.Loader(write([]), ["x"])) == []
    with pytest.raises(rio.SchemaError, match="the records are empty"):
        rio.infer_schema(write([b""]))


@pytest.mark.parametrize(
    ("late", "key", "cause"),
    [
        (example(id=ints(1), new=NULL), "new", "did not show this key"),
        (sequence([ints(1)], id=ints(1)), "x", "did not show this key"),
        (example(id=ints(1, 2)), "id", "found 2"),
        (rio.encode_example({"id": 1.5}), "id", "found 1 float"),
        (b"", "id", "required"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"processes": 1}, {"on_corrupt": "skip"}])
@pytest.mark.usefixtures("small_sample")
def test_a_later_record_that_contradicts_gives_the_remedy(write, late, key, cause, options):
    path = write([*numbered(200), late, example(id=ints(1), later=NULL)])
    batches = []
    with pytest.raises(rio.ParseError, match=f"{cause}.*inferred.*max_bytes=None") as caught:
        batches.extend(rio.Loader(path, batch_size=50, **options))
    assert (caught.value.path, caught.value.record, caught.value.key) == (str(path), 200, key)
    assert ids(batches) == list(range(200))


@pytest.mark.parametrize("row", [200, 201, 202, 249])
@pytest.mark.parametrize("key", ["a", "a_new_key", "the_last_key", "k" * 200, "ünïcödé_key"])
@pytest.mark.parametrize("value", [NULL, ints(1), ints(*range(200))])
@pytest.mark.usefixtures("small_sample")
def test_a_new_key_is_found_on_every_path_of_the_parser(write, row, key, value):
    late = rio.Example(features={"feature": {key: value, "id": ints(1)}})
    path = write([*numbered(row), *[late.SerializeToString(deterministic=True)] * (250 - row)])
    with pytest.raises(rio.ParseError, match="did not show this key") as caught:
        list(rio.Loader(path, batch_size=50, prefetch=0))
    assert (caught.value.record, caught.value.key) == (row, key)


@pytest.mark.usefixtures("small_sample")
def test_an_unknown_field_beside_known_keys_is_passed_over(write):
    path = write([*numbered(200), example(id=ints(200)) + OTHER_MESSAGE])
    assert ids(rio.Loader(path)) == list(range(201))


@pytest.mark.parametrize("features", [None, ["id"]])
@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("other", [OTHER_MESSAGE, b"\x0a\x08" + OTHER_MESSAGE])
def test_a_later_payload_of_another_message_is_not_taken_for_missing_values(write, features, other):
    path = write([b"", *numbered(200), other])
    with pytest.raises(rio.ParseError, match=r"record 201.*not an Example"):
        list(rio.Loader(path, features))


@pytest.mark.usefixtures("small_sample")
def test_chosen_keys_let_new_ones_pass(write):
    path = write([*numbered(200), example(id=ints(200), new=ints(1))])
    assert ids(rio.Loader(path, ["id"])) == list(range(201))


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_the_sample_takes_from_every_file(write, compression):
    paths = [write([example(**{f"k{i}": NULL})] * 500, f"{i}", compression) for i in range(7)]
    assert list(rio.infer_schema(paths, max_bytes=700)) == [f"k{i}" for i in range(7)]


def test_a_sample_of_many_files_is_spread_over_them():
    files = [io.BytesIO(framed([example(**{f"{i:03}": NULL})] * 9)) for i in range(999)]
    seen = [int(key) for key in rio.infer_schema(files, max_bytes=2000)]
    assert (seen[0], seen[-1]) == (0, 998)
    assert len(seen) < 100
    assert np.diff(seen).max() <= 32


def test_data_within_the_limit_is_read_whole_however_it_is_divided(write):
    paths = [write([*numbered(500), example(late=ints(1))], "big"), write(numbered(1), "small")]
    size = sum(path.stat().st_size for path in paths)
    assert "late" in rio.infer_schema(paths, size)
    assert "late" in rio.infer_schema(paths, None)
    assert "late" not in rio.infer_schema(paths, size - 100)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("processes", [0, 1])
@pytest.mark.parametrize("count", [5, 40_000])
@pytest.mark.usefixtures("small_sample")
def test_a_pipe_loses_nothing_to_the_sample(compression, processes, count):
    with (
        piped(framed(numbered(count), compression)) as first,
        piped(framed(numbered(5, count))) as second,
    ):
        loader = rio.Loader([first, second], processes=processes)
        assert loader.features == {"id": Fixed((), "int64")}
        assert ids(loader) == list(range(count + 5))


def damaged(at):
    frames = [frame(payload) for payload in numbered(10)]
    frames[at] = frames[at][:-1] + bytes([frames[at][-1] ^ 1])
    return b"".join(frames)


@pytest.mark.parametrize("opened", [io.BytesIO, piped])
@pytest.mark.parametrize("at", [0, 6])
def test_records_before_damage_are_delivered(opened, at):
    batches = []
    with opened(damaged(at)) as file, pytest.raises(rio.CorruptRecordError) as caught:
        batches.extend(iter(rio.Loader(file, batch_size=2)))
    assert (ids(batches), caught.value.record) == (list(range(at)), at)


@pytest.mark.parametrize("opened", [io.BytesIO, piped])
@pytest.mark.parametrize("data", [damaged(0), framed([b"\x0a\x7f", *numbered(9, 1)])])
def test_skipping_samples_past_damage_and_reports_it_once(opened, data):
    with opened(data) as file, pytest.warns(rio.SkippedDataWarning) as warned:
        assert ids(rio.Loader(file, on_corrupt="skip")) == list(range(1, 10))
    assert len(warned) == 1


@pytest.mark.parametrize("data", [damaged(6), framed([*numbered(9), b"\x0a\x7f"])])
def test_infer_schema_is_not_silent_about_damage(data):
    with pytest.raises((rio.CorruptRecordError, rio.ParseError)):
        rio.infer_schema(io.BytesIO(data))
    with pytest.warns(rio.SkippedDataWarning):
        assert list(rio.infer_schema(io.BytesIO(data), on_corrupt="skip")) == ["id"]


def test_a_data_set_pickles_before_and_after_it_infers(write):
    dataset = rio.Dataset(write(numbered(3)))
    for _ in range(2):
        assert pickle.loads(pickle.dumps(dataset))[2] == dataset[2] == {"id": 2}


@pytest.mark.parametrize("max_bytes", [0, -1, 1.5, True])
def test_a_bad_limit_is_refused(write, max_bytes):
    with pytest.raises((TypeError, ValueError), match="max_bytes"):
        rio.infer_schema(write(numbered(1)), max_bytes)


@pytest.mark.parametrize(("own", "given"), [(None, None), (["id"], None), (None, ["id"])])
def test_a_skipping_loader_samples_a_strict_data_set_past_damage(own, given):
    dataset = rio.Dataset(io.BytesIO(damaged(0)), own)
    with pytest.warns(rio.SkippedDataWarning):
        assert ids(rio.Loader(dataset, given, on_corrupt="skip")) == list(range(1, 10))
    with pytest.raises(rio.CorruptRecordError):
        list(dataset)


@contextlib.contextmanager
def open_pipe(monkeypatch):
    monkeypatch.setattr("recordio.sources._sampling._SLOW_PIPE_SECONDS", 0.05)
    reading, writing = os.pipe()
    with open(reading, "rb", 0) as source, open(writing, "wb", 0) as sink:
        yield source, sink


@pytest.mark.parametrize("features", [None, ["id"]])
def test_a_slow_pipe_gives_batches_while_it_is_open(monkeypatch, features):
    with open_pipe(monkeypatch) as (source, sink):
        sink.write(framed(numbered(5)))
        batches = iter(rio.Loader(source, features, 4))
        assert next(batches)["id"].tolist() == [0, 1, 2, 3]
        sink.write(framed(numbered(9)[5:]))
        sink.close()
        assert ids(batches) == [4, 5, 6, 7, 8]


def test_what_a_slow_pipe_gives_after_its_sample_is_not_dropped(monkeypatch):
    with open_pipe(monkeypatch) as (source, sink):
        sink.write(framed(numbered(1)))
        batches = iter(rio.Loader(source, None, 1))
        next(batches)
        sink.write(frame(example(id=ints(1), late=ints(2))))
        with pytest.raises(rio.ParseError, match="late"):
            next(batches)


def test_a_slow_pipe_is_waited_on_for_a_chosen_key_and_by_infer_schema(monkeypatch):
    for infer in (rio.infer_schema, lambda pipe: rio.Loader(pipe, ["late"]).features):
        with open_pipe(monkeypatch) as (source, sink):
            sink.write(framed(numbered(2)))
            late = frame(example(id=ints(2), late=ints(2)))
            (timer := threading.Timer(0.2, lambda: (sink.write(late), sink.close()))).start()  # noqa: B023
            assert "late" in infer(source)
            timer.join()
