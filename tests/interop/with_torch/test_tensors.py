"""What each kind of result becomes in PyTorch."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, WeightedRandomSampler, random_split
from torch.utils.data._utils.pin_memory import pin_memory

import recordio as rio
from recordio.integrations.torch import MaskedTensor, RecordDataset
from tests.support.numbered import ID, flat, ids, write_numbered

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")
FEATURES = {
    "id": rio.FixedLenFeature((), "uint32"),
    "name": rio.FixedLenFeature((), bytes),
    "big": rio.RawFeature((20_000,), "float64"),
    "free": rio.RawFeature((None,), "uint8"),
    "tokens": rio.RaggedFeature("int64"),
    "words": rio.RaggedFeature(str),
    "sparse": rio.VarLenFeature("float32"),
    "maybe": rio.OptionalFeature((), "int64"),
    "note": rio.OptionalFeature((), bytes),
}


@pytest.fixture
def path(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data", features=FEATURES) as writer:
        for n in range(3):
            row = {"id": n, "name": b"n\0" * n, "big": np.full(20_000, n / 3)}
            row |= {"free": np.arange(n + 1, dtype="uint8"), "tokens": list(range(n))}
            row |= {"words": ["w"] * n, "sparse": [0.5] * n}
            writer.write(row | ({"maybe": 7, "note": b"x"} if n == 1 else {}))
    return tmp_path / "data"


@pytest.mark.parametrize("batch_size", [2, 3])
def test_rows_of_a_batch_with_an_optional_feature(path, batch_size):
    chosen = next(iter(RecordDataset(path, FEATURES, batch_size=batch_size)))[[1, 0]]
    assert chosen["id"].tolist() == [1, 0] and chosen["maybe"].filled(-1).tolist() == [7, -1]
    assert chosen["maybe"][:1].filled(-1).tolist() == [7] and chosen["maybe"][0].shape == (2,)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}])
def test_every_kind_passes_through_a_data_loader(path, options):
    arguments = {"batch_size": 4, "last_batch": "pad", "seed": 5}
    (batch,) = DataLoader(RecordDataset(path, FEATURES, **arguments), None, **options)
    (reference,) = rio.Loader(path, FEATURES, **arguments)
    assert type(batch) is rio.Batch and batch.pad == 1
    assert batch.rng.random() == reference.rng.random()
    assert batch["id"].dtype == torch.uint32 and batch["id"].tolist() == [0, 1, 2, 0]
    assert batch["name"] == [b"", b"n\0", b"n\0n\0", b""]
    assert torch.equal(batch["big"], torch.from_numpy(reference["big"]))
    assert torch.equal(batch["free"][2], torch.arange(3, dtype=torch.uint8))
    assert batch["note"] == [None, b"x", None, None]
    assert isinstance(batch["maybe"], MaskedTensor)
    assert batch["maybe"].to(torch.float32).filled(-1).tolist() == [-1, 7, -1, -1]
    assert isinstance(batch["sparse"], rio.SparseArray)
    assert torch.equal(batch["sparse"].to_dense(9), torch.tensor(reference["sparse"].to_dense(9)))
    assert isinstance(batch["tokens"].values, torch.Tensor)
    for key, fill in [("tokens", -1), ("words", "-")]:
        ours, theirs = batch[key].to("cpu"), reference[key]
        assert isinstance(ours, rio.RaggedArray) and ours.to_list() == theirs.to_list()
        for rows in ([2, 0, 1], slice(1, 3), slice(None, None, -1), torch.tensor([1, 2])):
            assert ours[rows].to_list() == theirs[rows].to_list()
        dense = ours.to_dense(fill, (3, 1))
        assert np.asarray(dense).tolist() == theirs.to_dense(fill, (3, 1)).tolist()


def test_a_collate_function_in_a_worker_gets_tensors(path):
    loader = DataLoader(
        RecordDataset(path, FEATURES), None, num_workers=1, collate_fn=lambda b: b["tokens"].values
    )
    assert torch.equal(next(iter(loader)), torch.tensor([0, 0, 1]))


def test_tensors_share_the_arrays_memory(path):
    arrays = []
    (batch,) = RecordDataset(path, FEATURES, transform=lambda b: arrays.append(b) or b)
    assert batch["big"].data_ptr() == arrays[0]["big"].ctypes.data
    assert batch["tokens"].values.data_ptr() == arrays[0]["tokens"].values.ctypes.data


@pytest.mark.parametrize("workers", [0, 1])
def test_a_transform_may_return_any_nesting_and_layout(path, workers):
    def transform(batch):
        numbers = batch["id"].astype("int64")
        views = numbers[::-1], np.broadcast_to(numbers, (1, 3)), numbers.astype(">i4")
        return views, {"sum": numbers.sum(), "long": numbers.astype(np.ulonglong)}

    dataset = RecordDataset(path, FEATURES, transform=transform)
    ((views, more),) = DataLoader(dataset, None, num_workers=workers)
    assert all(isinstance(each, torch.Tensor) for each in (*views, *more.values()))
    assert [view.tolist() for view in views] == [[2, 1, 0], [[0, 1, 2]], [0, 1, 2]]
    assert more["sum"] == 3 and more["long"].tolist() == [0, 1, 2]


def test_to_casts_values_alone_and_moves_everything(path):
    (batch,) = RecordDataset(path, FEATURES)
    ragged = batch["tokens"].to("meta", torch.float16, non_blocking=True)
    assert (ragged.values.dtype, ragged.row_splits.dtype) == (torch.float16, torch.int32)
    assert ragged.values.is_meta and ragged.row_splits.is_meta
    sparse = batch["sparse"].to(device="meta", dtype=torch.float16)
    assert sparse.values.is_meta and sparse.indices.is_meta and sparse.indices.dtype == torch.int64


def test_pinning_reaches_every_tensor_and_keeps_the_attributes(path, monkeypatch):
    # Pinned memory needs an accelerator, so a move to another device stands in for it.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    batch = pin_memory(RecordDataset(path, FEATURES, 4, last_batch="pad").peek())
    assert batch.pad == 1
    assert batch["tokens"].values.is_meta and batch["words"].row_splits.is_meta
    assert batch["sparse"].indices.is_meta and batch["maybe"].mask.is_meta


@pytest.mark.parametrize("workers", [0, 1])
def test_lengths_of_sequences_are_tensors(tmp_path, workers):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for steps in (1, 3):
            writer.write(rio.encode_sequence_example({}, {"x": [[1]] * steps}))
    schema = rio.Schema({}, {"x": rio.FixedLenSequenceFeature((), "int64")})
    (batch,) = DataLoader(RecordDataset(tmp_path / "data", schema), None, num_workers=workers)
    assert torch.equal(batch.lengths["x"], torch.tensor([1, 3]))


@pytest.mark.parametrize("workers", [0, 2])
def test_dataset_is_map_style(tmp_path, workers):
    dataset = rio.Dataset(write_numbered(tmp_path, [7, 1, 12]), ID)
    parts = random_split(dataset, [0.75, 0.25], torch.Generator().manual_seed(0))
    for part in parts:
        loader = DataLoader(part, 4, shuffle=True, num_workers=workers)
        assert sorted(flat(ids(loader))) == sorted(part.indices)
    sampler = WeightedRandomSampler([n == 9 for n in range(20)], 3)
    (batch,) = DataLoader(dataset, 3, sampler=sampler, num_workers=workers)
    assert torch.equal(batch["id"], torch.tensor([9, 9, 9]))


def test_default_collate_takes_rows_with_bytes(path):
    (batch,) = DataLoader(rio.Dataset(path, {key: FEATURES[key] for key in ("name", "big")}), 3)
    assert list(batch["name"]) == [b"", b"n\0", b"n\0n\0"] and batch["big"].shape == (3, 20_000)
