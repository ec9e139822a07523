"""Each side reads the other's .rec and .idx files, and both write the same bytes."""

import random
import shutil

import mxnet as mx
import numpy as np
import pytest

import recordio
import recordio.mxnet as ours
from tests.support.command import run
from tests.support.rec_files import MAGIC

theirs = mx.recordio
pytestmark = pytest.mark.filterwarnings("ignore:tostring:DeprecationWarning")


def random_payload(rng):
    sizes = [0, 1, 2, 3, 4, 4, 8, 100, 40_000, 300_000]
    pieces = [rng.randbytes(rng.choice(sizes)) for _ in range(rng.randrange(4))]
    return MAGIC.join(pieces) + MAGIC * rng.randrange(3)


def write(module, stem, records, key_type=int):
    paths = f"{stem}.idx", f"{stem}.rec"
    writer = module.MXIndexedRecordIO(*paths, "w", key_type)
    for key, record in records.items():
        writer.write_idx(key, record)
    writer.close()
    return paths


@pytest.mark.parametrize("key_type", [int, str, float])
@pytest.mark.parametrize("seed", range(3))
def test_the_same_bytes_and_the_same_records(seed, key_type, tmp_path):
    rng = random.Random(seed)
    records = {key_type(rng.randrange(-(2**70), 2**70)): random_payload(rng) for _ in range(60)}
    our_paths = write(ours, tmp_path / "ours", records, key_type)
    their_paths = write(theirs, tmp_path / "theirs", records, key_type)
    for suffix in ("idx", "rec"):
        files = [tmp_path / f"{side}.{suffix}" for side in ("ours", "theirs")]
        assert files[0].read_bytes() == files[1].read_bytes()
    for module, paths in ((ours, their_paths), (theirs, our_paths)):
        reader = module.MXIndexedRecordIO(*paths, "r", key_type)
        assert {key: reader.read_idx(key) for key in reader.keys[::-1]} == records
        reader.reset()
        assert list(iter(reader.read, None)) == list(records.values())
    dataset = recordio.Dataset(their_paths[1], bytes)
    assert dataset[:]["record"].tolist() == list(records.values())


@pytest.mark.parametrize(
    "label",
    [
        0,
        -1.5,
        True,
        np.float32(16777217),
        1e20,
        np.inf,
        np.float16(3),
        np.int64(4),
        [],
        [7],
        np.array(7),
        np.eye(3),
    ],
    ids=repr,
)
def test_pack_and_unpack(label):
    header = (5, label, 2**64 - 1, 0xCED7230A)
    record = theirs.pack(header, b"content")
    assert ours.pack(theirs.IRHeader(*header), b"content") == record
    (found, content), (wanted, _) = ours.unpack(record), theirs.unpack(record)
    assert content == b"content"
    assert list(map(type, found)) == list(map(type, wanted))
    assert all(map(np.array_equal, found, wanted))


@pytest.mark.parametrize("width", [(), (1,), (5,)])
def test_columns_both_ways(width, tmp_path):
    rng = random.Random(0)
    labels = np.random.default_rng(0).normal(size=(50, *width)).astype(np.float32)
    data, ids = [random_payload(rng) for _ in labels], rng.sample(range(10**6), 50)
    rows = zip(ids, labels.tolist(), data, strict=True)
    paths = write(theirs, tmp_path / "a", {i: theirs.pack((0, y, i, 0), x) for i, y, x in rows})
    (batch,) = recordio.Loader(paths[1])
    assert (batch["data"].tolist(), batch["id"].tolist()) == (data, ids)
    assert np.array_equal(batch["label"], labels)
    assert run("convert", paths[1], tmp_path / "b.jsonl").status == 0
    assert run("convert", tmp_path / "b.jsonl", tmp_path / "b.rec").status == 0
    assert run("index", shutil.copy(paths[1], tmp_path / "c.rec")).status == 0
    assert (tmp_path / "b.rec").read_bytes() == (tmp_path / "a.rec").read_bytes()
    assert (tmp_path / "a.idx").read_bytes() == (tmp_path / "c.idx").read_bytes()
    reader = theirs.MXIndexedRecordIO(str(tmp_path / "b.idx"), str(tmp_path / "b.rec"), "r")
    assert [theirs.unpack(reader.read_idx(key))[1] for key in range(50)] == data


def test_mxnets_image_iterator_reads_our_images(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
    records = {i: ours.pack_img((0, i, i, 0), x, img_fmt=".png") for i, x in enumerate(images)}
    idx, rec = write(ours, tmp_path / "images", records)
    batch = mx.io.ImageRecordIter(
        path_imgrec=rec, path_imgidx=idx, data_shape=(3, 8, 8), batch_size=6, preprocess_threads=1
    ).next()
    assert batch.label[0].asnumpy().tolist() == list(range(6))
    assert np.array_equal(batch.data[0].asnumpy().transpose(0, 2, 3, 1), images[..., ::-1])
