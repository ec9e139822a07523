"""`select`, `split`, `filter`, `map` and `concat`."""

import hashlib
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio.integrations import tfds
from recordio.sources.views._numbering import Sample
from tests.integrations.tfds.test_tfds import KINDS, MIXED
from tests.support.framing import frame, framed
from tests.support.images import file_of, scene
from tests.support.numbered import ID, POSITIONAL, WRITERS, example, flat, ids, write_numbered
from tests.support.results import plain


def numbers(folder, counts=(60, 40), kind="tfrecord", **options):
    (folder := folder / f"{kind}-{len(list(folder.iterdir()))}").mkdir()
    return rio.Dataset(write_numbered(folder, counts, kind), ID, **options)


def listed(dataset):
    return flat(ids(rio.Loader(dataset)))


def test_a_split_is_the_same_in_every_release(tmp_path):
    parts = numbers(tmp_path, [20]).split(0.5, 0.3, 0.2)
    assert list(map(listed, parts)) == [
        [2, 3, 4, 7, 9, 11, 12, 13, 14, 16],
        [1, 5, 6, 8, 17, 19],
        [0, 10, 15, 18],
    ]
    assert listed(numbers(tmp_path, [300]).split(0.98, 0.02, seed=7)[1]) == [
        17,
        53,
        117,
        164,
        215,
        274,
    ]
    large = Sample(10**12, 10**11 + 1, 2**64 - 1, False)(np.arange(0, 10**11, 10**7))
    assert hashlib.sha256(large.astype("<i8")).hexdigest()[:16] == "cfb786d9b82d8786"


@given(st.integers(0, 700), st.floats(0, 1), st.integers(0, 2**64 - 1))
def test_a_sample_and_its_rest_hold_every_row_once_and_in_order(count, share, seed):
    taken = round(count * share)
    ours = Sample(count, taken, seed, False)(np.arange(taken)).tolist()
    rest = Sample(count, taken, seed, True)(np.arange(count - taken)).tolist()
    assert sorted(ours + rest) == list(range(count))
    assert ours == sorted(ours) and rest == sorted(rest)


@pytest.mark.parametrize("taken", [1, 60, 75])
def test_every_row_has_the_same_chance(taken):
    draws = [Sample(150, taken, seed, False)(np.arange(taken)) for seed in range(6000)]
    counts, chance = np.bincount(np.concatenate(draws), minlength=150), taken / 150
    assert np.abs(counts - 6000 * chance).max() < 4.5 * np.sqrt(6000 * chance * (1 - chance))


def test_parts_are_sized_to_within_a_row_and_store_nothing(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"id": np.arange(100_003)})
    dataset, fractions = rio.Dataset(tmp_path / "data", ID), [0.3, 0, 1 / 3, 0.7 - 1 / 3]
    dataset.split(1)
    tracemalloc.start()
    parts = dataset.split(*fractions)
    sizes, peak = list(map(len, parts)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000
    assert np.abs(np.array(sizes) - 100_003 * np.array(fractions)).max() <= 1
    assert sorted(flat(map(listed, parts))) == list(range(100_003))


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda ds: ds.split(0.8, 0.1), ValueError, "sum to 0.9"),
        (lambda ds: ds.split(), ValueError, "sum to 0"),
        (lambda ds: ds.split(1.5, -0.5), ValueError, "from 0 to 1"),
        (lambda ds: ds.split(float("nan"), 1), ValueError, "from 0 to 1"),
        (lambda ds: ds.split([0.5, 0.5]), TypeError, r"as in split\(0.9, 0.1\)"),
        (lambda ds: ds.split(0.5, 0.5, seed=-1), ValueError, "seed"),
        (lambda ds: ds.select([True] * 99), ValueError, "mask of 100 rows"),
        (lambda ds: ds.select([100]), IndexError, "100 is out of range"),
        (lambda ds: ds.select([2**70]), IndexError, "out of range"),
        (lambda ds: ds.select(range(10**12)), IndexError, "out of range"),
        (lambda ds: ds.select([0.5]), TypeError, "float64"),
        (lambda ds: ds.select(3), TypeError, "found 3"),
        (lambda ds: ds.filter(lambda batch: True), ValueError, "a bool for each"),
        (lambda ds: ds.filter(lambda batch: batch["id"]), ValueError, "found int64"),
        (lambda ds: ds.filter(len, "id"), rio.SchemaError, "a list"),
        (lambda ds: ds.filter(len, ["idd"]), rio.SchemaError, "idd"),
        (lambda ds: ds.filter([True]), TypeError, "a function"),
        (lambda ds: ds.map(3), TypeError, "a function"),
        (lambda ds: ds.map(lambda batch: None)[0], TypeError, "return a dict"),
        (lambda ds: ds.map(lambda batch: batch[1:])[:3], ValueError, "the 3 rows.*'id' has 2"),
        (lambda ds: rio.Loader(ds.map(dict), ID), rio.SchemaError, "before map"),
        (lambda ds: ds.lengths("other"), rio.SchemaError, "other"),
        (lambda ds: rio.concat([]), ValueError, "at least one"),
        (lambda ds: rio.concat(ds), TypeError, "a list"),
        (lambda ds: rio.concat([ds, "path"]), TypeError, "found str"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(tmp_path, make, error, cause):
    with pytest.raises(error, match=cause):
        make(numbers(tmp_path))


def test_what_goes_back_in_a_compressed_file_is_refused_with_the_remedy(tmp_path):
    dataset = numbers(tmp_path, kind="gzip")
    both = rio.concat([numbers(tmp_path), dataset])
    for refused in (
        lambda: dataset.select([3, 2]),
        lambda: dataset.select([2, 2]),
        lambda: both.select(slice(None, None, -1)),
        lambda: dataset.pack(4),
    ):
        with pytest.raises(rio.NotSeekableError, match=r"recordio convert .*part-00000"):
            refused()


def test_rows_that_are_not_chosen_are_not_parsed(tmp_path):
    payloads = [example(n) if n % 2 else b"\xff" for n in range(10)]
    (tmp_path / "data").write_bytes(framed(payloads, "gzip"))
    view = rio.Dataset(tmp_path / "data", ID).select(slice(1, None, 2))
    assert listed(view) == [1, 3, 5, 7, 9]


def test_a_state_is_refused_by_every_other_view(tmp_path):
    dataset, other = numbers(tmp_path), numbers(tmp_path, [100])

    def views():
        return [
            *(dataset, *dataset.split(0.5, 0.5), *dataset.split(0.5, 0.5, seed=1)),
            *map(dataset.select, [slice(50), slice(50, None), [1, 2, 4], [1, 2, 5], [2, 1, 4]]),
            *(other.select(slice(50)), dataset.map(dict), dataset.map(rio.Batch)),
            *(rio.concat([dataset, other]), rio.concat([other, dataset])),
        ]

    for saved, state in enumerate(rio.Loader(view).state_dict() for view in views()):
        for at, view in enumerate(views()):
            if at == saved:
                rio.Loader(view).load_state_dict(state)
            else:
                with pytest.raises(rio.LoaderStateError, match="other data"):
                    rio.Loader(view).load_state_dict(state)
    state = rio.Loader(dataset.filter(lambda batch: batch["id"] < 50)).state_dict()
    rio.Loader(dataset.select(slice(50))).load_state_dict(state)


def test_filter_parses_only_its_keys_which_need_not_be_features(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for n in range(6):
            writer.write({"id": n, "odd": n % 2, "image": b"no image"})
    dataset = rio.Dataset(tmp_path / "data", ID | {"image": rio.ImageFeature()})
    for keys in (["odd", "id"], ID | {"odd": rio.FixedLenFeature((), bool)}):
        view = dataset.filter(lambda b: (b["odd"] == 1) & (len(b) == 2), keys)
        assert flat(ids(rio.Loader(view, ID))) == [1, 3, 5]
    assert view.record(1) == dataset.record(3)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_joins_every_other(tmp_path, kind):
    members = [numbers(tmp_path, [5, 0, 4], each) for each in (kind, *POSITIONAL) * 3]
    view, expected = rio.concat(members), list(range(9)) * len(members)
    assert listed(view) == expected
    for batch in rio.Loader(view, batch_size=50, shuffle=True, shuffle_buffer=80):
        assert batch["id"].tolist() == [expected[at] for at in batch.index]
    if kind != "gzip":
        assert view[::-1]["id"].tolist() == expected[::-1] and view[[]]["id"].dtype == np.int64


def test_members_that_disagree_are_refused_at_once(tmp_path):
    paths = write_numbered(tmp_path, [3])
    dataset = rio.Dataset(paths, ID)
    for other, cause in [
        (
            rio.Dataset(paths, {"id": rio.FixedLenFeature((), "int32")}),
            "int64 in data set 0.*int32",
        ),
        (rio.Dataset(paths, {"id": rio.FixedLenFeature([1], "int64")}), r"int64 \[1\]"),
        (rio.Dataset(paths, {"id": rio.RaggedFeature("int64")}), "ragged int64"),
        (dataset.map(lambda b: {**b, "x": b["id"]}), "'x': data set 1 has it"),
    ]:
        with pytest.raises(rio.SchemaError, match=cause):
            rio.concat([dataset, other])


def test_every_kind_of_value_is_put_together(tmp_path):
    features = {
        "ragged": rio.RaggedFeature("int64", "a"),
        "sparse": rio.VarLenFeature("int64"),
        "masked": rio.OptionalFeature((), "int64"),
        "padded": rio.FixedLenSequenceFeature((), "int64", True, -1),
        "text": rio.FixedLenFeature((), str),
    }
    lists = {"steps": rio.FixedLenSequenceFeature([2], "int64"), "words": rio.RaggedFeature(bytes)}
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for n in range(1, 7):
            context = dict.fromkeys(["a", "sparse", "padded"], [n] * n) | {"text": str(n)}
            steps = {"steps": [[n, n]] * n, "words": [[b"w"] * n] * 2}
            writer.write(rio.encode_sequence_example(context | {"masked": [n][n % 2 :]}, steps))
    padless = {key: spec for key, spec in features.items() if key != "padded"}
    for schema in (features, rio.Schema(padless, lists)):
        dataset = rio.Dataset(tmp_path / "data", schema)
        view = rio.concat([dataset.select(slice(3)), dataset.select(slice(3, None)).map(dict)])
        found, expected = view[[4, 0, 5, 1, 1]], dataset[[4, 0, 5, 1, 1]]
        assert plain(found) == plain(expected) and plain(found.lengths) == plain(expected.lengths)


@pytest.mark.parametrize("folder", [MIXED, KINDS])
def test_tfds_folders(folder):
    whole = tfds.load(folder, "train")
    first, rest = tfds.load(folder, "train[:1]"), tfds.load(folder, "train[1:]")
    view = pickle.loads(pickle.dumps(rio.concat([rest, first]).select([-1, 1, 0])))
    assert [plain(row) for row in view] == [plain(whole[at]) for at in (0, 2, 1)]
    keys = ["steps/pose", "steps/seen", "cube", "maybe", "half"] if folder == KINDS else None
    (found,), (expected,) = rio.Loader(view, keys), rio.Loader(whole.select([0, 2, 1]), keys)
    assert plain(found) == plain(expected)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_error_names_the_real_file_and_record(tmp_path, compression):
    good, bad = numbers(tmp_path), tmp_path / "bad"
    bad.write_bytes(framed([example(0), example(1), b"\xff", example(3)], compression))
    offset = 2 * len(frame(example(1)))
    for change in (lambda ds: ds, lambda ds: ds.map(dict)):
        view = change(
            rio.concat([good, rio.Dataset(bad, ID).select([0, 2, 3])]).select(slice(9, None))
        )
        with pytest.raises(rio.ParseError) as caught:
            listed(view)
        assert (caught.value.path, caught.value.record, caught.value.offset) == (
            str(bad),
            2,
            offset,
        )
        loader = rio.Loader(view, batch_size=10, on_corrupt="skip", last_batch="pad")
        with pytest.warns(rio.SkippedDataWarning):
            *_, last = loader
        assert (last["id"][:3].tolist(), last.pad) == ([99, 0, 3], 7)
        assert last.index.tolist() == [90, 91, 93, *range(7)]
        assert [loss[:3] for loss in loader.skipped] == [(str(bad), offset, 17)]


def test_a_view_skips_if_its_data_set_does(tmp_path):
    data = bytearray(framed([*map(example, range(5)), b"\xff", example(6)]))
    data[len(frame(example(0))) + 14] ^= 1
    (tmp_path / "data").write_bytes(data)
    with pytest.raises(rio.CorruptRecordError):
        rio.Dataset(tmp_path / "data", ID).select([0])
    with pytest.warns(rio.SkippedDataWarning):
        view = rio.Dataset(tmp_path / "data", ID, on_corrupt="skip").filter(lambda b: b["id"] != 3)
        assert listed(view) == [0, 2, 4, 6] and len(view.skipped) == 2


def test_a_view_never_reads_another_version_of_its_file(tmp_path):
    (path,) = write_numbered(tmp_path, [10])
    view = rio.Dataset(path, ID).select([1, 2, 5])
    path.unlink()
    path.write_bytes(framed(map(example, range(20, 40))))
    with pytest.raises(rio.CorruptRecordError, match=r"changed|replaced"):
        listed(view)


def noisy(batch):
    return {**batch, "place": batch.index, "noise": batch.rng.random(len(batch.index))}


def test_random_draws_differ_by_epoch_and_not_by_workers(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"image": [file_of(scene(40, 40))] * 8})
    crop = rio.ImageFeature((8, 8, 3), fit=rio.RandomResizedCrop())
    dataset = rio.Dataset(tmp_path / "data", {"image": crop})
    view = rio.concat([dataset.select(slice(4)).map(noisy), dataset.select(slice(4)).map(noisy)])
    loader = rio.Loader(view, batch_size=8)
    (first,), (second,), (again,) = loader, loader, rio.Loader(view, batch_size=8, threads=0)
    assert plain(first) == plain(again) and first["place"].tolist() == [0, 1, 2, 3] * 2
    assert len({*first["noise"], *second["noise"]}) == 16
    assert plain(first["image"]) == plain(next(iter(rio.Loader(dataset)))["image"])


def test_shapes_that_disagree_after_a_function_are_refused_at_once(tmp_path):
    tokens = rio.Dataset(write_numbered(tmp_path, [9]), {"id": rio.RaggedFeature("int64")})
    with pytest.raises(rio.SchemaError, match=r"\[3\] in data set 0, but int64 \[4\]"):
        rio.concat([tokens.map(dict).pack(3), tokens.map(dict).pack(4)])


def test_each_member_is_padded_with_its_own_default(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"t": [[1], [2, 2]]})
    view = rio.concat(
        rio.Dataset(tmp_path / "data", {"t": rio.FixedLenSequenceFeature((), "int64", True, fill)})
        for fill in (-1, -7)
    )
    assert view[[1, 2]]["t"].tolist() == [[2, 2], [1, -7]]
    assert view[[0, 3]]["t"].tolist() == [[1, -1], [2, 2]]


def test_masked_positions_and_rows_without_features_are_refused(tmp_path):
    with pytest.raises(ValueError, match="positions are masked"):
        numbers(tmp_path).select(np.ma.array([1, 2], mask=[False, True]))
    (tmp_path / "empty").touch()
    with pytest.raises(ValueError, match="needs a row to tell what the features are"):
        rio.Dataset(tmp_path / "empty").pack(3)


def test_joining_one_at_a_time_has_no_limit(tmp_path):
    view = one = numbers(tmp_path, [1])
    for _ in range(500):
        view = rio.concat([view, one])
    assert listed(view) == listed(one) * 501


def test_a_function_cannot_end_the_rows(tmp_path):
    view = numbers(tmp_path).map(lambda batch: next(iter(())))
    for read in list, listed:
        with pytest.raises(RuntimeError, match="raised StopIteration"):
            read(view)
