"""InsightFace's layout gives its images only, and nothing else loses a record."""

import io
import itertools

import numpy as np
import pytest

import recordio
from recordio.example.wire._block import Block
from recordio.mxnet import _faces
from recordio.mxnet._census import Census
from tests.support.rec_files import MAGIC, packed, piped, rec_bytes

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")


def face_set(sizes=(3, 1, 4), ids=True, content=b"image"):
    classes = [person for person, size in enumerate(sizes) for _ in range(size)]
    images = [packed(label, key * ids, content) for key, label in enumerate(classes, 1)]
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=1))
    first = len(images) + 1
    people = [packed(list(pair), key * ids) for key, pair in enumerate(bounds, first)]
    return [packed([first, first + len(people)])], images, people


def given(records, tmp_path, **options):
    """What a pass gives, after checking that the index, file objects and pipes agree."""
    data = records if isinstance(records, bytes) else rec_bytes(records)
    (path := tmp_path / "train.rec").write_bytes(data)
    found = recordio.Dataset(path, bytes, **options)[:]["record"].tolist()
    with piped(data, 50 + len(data) // 7) as pipe:
        for source in (path, io.BytesIO(data), pipe):
            with recordio.Loader(source, bytes, 64, **options) as loader:
                assert [record for batch in loader for record in batch["record"]] == found
    return found


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_key_0_may_lie_anywhere(order, ids, tmp_path):
    groups = face_set(ids=ids)
    assert given([record for at in order for record in groups[at]], tmp_path) == groups[1]


def test_key_0_among_long_and_cut_images(tmp_path):
    header, images, people = face_set((9, 11), content=bytes(100_000))
    images[4] += MAGIC
    assert given(images[:7] + header + images[7:] + people, tmp_path) == images


def test_a_header_without_people(tmp_path):
    images = face_set()[1]
    assert given([packed([9, 9]), *images], tmp_path) == images


def test_images_may_be_missing_if_everyone_is_listed(tmp_path):
    header, images, people = face_set()
    assert given(header + images[2:] + people, tmp_path) == images[2:]


@pytest.mark.parametrize("through_pipe", [False, True])
def test_the_label_has_the_shape_of_the_first_image(through_pipe):
    data = rec_bytes(itertools.chain(*face_set()))
    with piped(data, 7) as pipe:
        (batch,) = recordio.Loader(pipe if through_pipe else io.BytesIO(data))
    assert batch["label"].tolist() == [0, 0, 0, 1, 2, 2, 2, 2]
    assert batch["id"].tolist() == list(range(1, 9))


def test_errors_count_the_images():
    header, images, people = face_set()
    images[5] = packed([1, 2, 3], 6, b"image")
    data = rec_bytes(header + images + people)
    for shuffle in (False, True):
        with pytest.raises(recordio.ParseError) as caught:
            list(recordio.Loader(io.BytesIO(data), shuffle=shuffle))
        assert caught.value.record == 5


ORDINARY = {
    "labels alone": [packed([i + 1, i + 2], i) for i in range(20)],
    "falling labels alone": [packed([20 - i, 21 - i], i) for i in range(19)],
    "empty content": [packed(i, i) for i in range(5)],
    "vector labels": [packed([5, 5], i, b"image") for i in range(5)],
    "too few images": [packed([50, 60])] + [packed([1, 2], i, b"x") for i in range(1, 9)],
    "too many images": [packed([3, 3])] + [packed([1, 2], i, b"x") for i in range(1, 3000)],
    "people that never come": [packed([4, 6])] + [packed([1, 2], i, b"x") for i in range(1, 4)],
    "a header of another id": [packed([3, 3], 7), packed(0, 1, b"x"), packed(0, 2, b"x")],
    "fractions": [packed([3, 3.5]), packed(0, 1, b"x"), packed(0, 2, b"x")],
    "not numbers": [packed([float("nan"), float("inf")]), packed(0, 1, b"x")],
    "some rows empty": [packed([i + 2, i + 5], i, b"x" * (i % 2)) for i in range(30)],
    "people without a header": [*face_set()[1], *face_set()[2]],
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_keeps_every_record(kind, tmp_path):
    assert given(ORDINARY[kind], tmp_path) == ORDINARY[kind]


def test_a_cut_download_gives_its_images_and_then_says_so(tmp_path):
    header, images, _ = face_set()
    data = rec_bytes(header + images)[:-50]
    assert given(data, tmp_path, on_corrupt="skip") == images[:-2]
    with pytest.raises(recordio.TruncatedFileError) as caught:
        list(recordio.Loader(io.BytesIO(data)))
    assert caught.value.record == 6


@pytest.mark.parametrize("lost", [1, 8, 10])
def test_a_lost_record_does_not_turn_the_others_into_images(lost, tmp_path):
    header, images, people = face_set()
    records = images + header + people
    data = bytearray(rec_bytes(records))
    data[len(rec_bytes(records[:lost]))] = 0
    found = given(bytes(data), tmp_path, on_corrupt="skip")
    assert found == [image for image in images if image is not records[lost]]


def test_a_large_file_is_judged_by_its_end(tmp_path, monkeypatch):
    header, images, people = face_set(content=bytes(1000))
    monkeypatch.setattr(_faces, "_SMALL", 1000)
    read, items_from = [], _faces._items_from
    monkeypatch.setattr(
        _faces, "_items_from", lambda file, at: read.append(at) or items_from(file, at)
    )
    assert given(header + images + people, tmp_path) == images
    assert set(read) == {len(rec_bytes(header + images))}


@pytest.mark.parametrize("count", [2**24 + 2, 2**24 + 4])
def test_labels_that_float32_has_rounded(count):
    first = count + 1
    assert int(np.float32(first)) != first
    census, images = Census(), Block.of([b"image"] * 2**14)
    census.add(Block.of([packed([first, first + 2])]))
    for _ in range(2**10):
        census.add(images)
    census.add(images.cut(0, count - 2**24))
    census.add(Block.of([packed([1, 2**24 + 1], first), packed([2**24 + 1, first], first + 1)]))
    assert census.is_face_set()
