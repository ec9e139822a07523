"""Accelerate's prepared loaders in one process, and what torch's own movers do to a batch."""

import collections
import copy
import dataclasses
import itertools

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.utils import send_to_device
from torch.distributed.utils import _to_kwargs
from torch.utils.data import DataLoader

import recordio as rio
from recordio.integrations.torch import MaskedTensor, RecordDataset
from tests.support.numbered import ID, ids, write_numbered

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital", "ignore:os.fork")


@pytest.fixture
def make(tmp_path):
    paths = write_numbered(tmp_path, [27])
    return lambda **options: RecordDataset(paths, ID, 4, shuffle=True, **options)


@pytest.fixture
def epochs(make):
    dataset = make()
    return [ids(dataset) for _ in range(5)]


def prepared(dataset, workers=0, **options):
    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))
    return accelerator.prepare(DataLoader(dataset, None, num_workers=workers))


@pytest.mark.parametrize(("workers", "dispatches"), [(0, True), (0, False), (2, True)])
def test_a_loaded_state_and_a_set_epoch_hold(make, epochs, workers, dispatches):
    saved, dataset = make(), make()
    saved.set_epoch(2)
    ids(itertools.islice(saved, 4))
    loader = prepared(dataset, workers, dispatch_batches=dispatches)
    dataset.load_state_dict(saved.state_dict())
    assert [ids(loader), ids(loader)] == [epochs[2][4:], epochs[3]]
    for target in (dataset, loader):
        target.set_epoch(1)
        assert [ids(loader), ids(loader)] == epochs[1:3]


def test_a_state_that_is_ahead_of_the_loop_is_refused(make):
    dataset = make()
    loader = prepared(dataset)
    ids(itertools.islice(loader, 6))
    with pytest.raises(rio.LoaderStateError, match="use_stateful_dataloader"):
        dataset.state_dict()
    ids(loader)
    assert (dataset.state_dict()["epoch"], dataset.state_dict()["step"]) == (1, 7)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [4, 7])
def test_the_stateful_loader_resumes(make, epochs, workers, stop):
    saved, resumed = (prepared(make(), workers, use_stateful_dataloader=True) for _ in range(2))
    assert [ids(saved), ids(itertools.islice(saved, stop))] == [epochs[0], epochs[1][:stop]]
    resumed.load_state_dict(copy.deepcopy(saved.state_dict()))
    expected = [epochs[1][stop:], epochs[2]] if stop < 7 else epochs[2:4]
    assert [ids(resumed), ids(resumed)] == expected


def test_a_rebuilt_batch_raises_for_what_it_lost(make):
    batch = list(make(last_batch="pad"))[-1]
    in_forward = _to_kwargs((batch,), {}, torch.device("cpu"), False)[0][0][0]  # As DDP does.
    rebuilt = in_forward, list(prepared(make(last_batch="pad")))[-1]
    for each, name in itertools.product(rebuilt, ("pad", "lengths", "rng")):
        assert each["id"].equal(batch["id"])
        with pytest.raises(RuntimeError, match=f"batch.{name} is unknown"):
            getattr(each, name)


@dataclasses.dataclass(frozen=True)
class Box:
    inside: torch.Tensor


def test_moving_a_batch_reaches_every_tensor_and_keeps_the_attributes(make):
    batch = list(make(last_batch="pad"))[-1]
    one = batch["id"]
    batch.lengths = {"id": one}
    batch.update(a=collections.OrderedDict(b=[(one,)]), c=Box(one), d=MaskedTensor(one, one))
    batch["text"] = [b"a"]
    moved = send_to_device(batch, "meta")
    tensors = [moved["a"]["b"][0][0], moved["c"].inside, *moved["d"], moved.lengths["id"]]
    assert all(tensor.is_meta for tensor in [moved["id"], *tensors])
    assert (moved.pad, moved["text"]) == (1, [b"a"])
    assert moved.rng.random() == batch.rng.random()
    assert not (batch["c"].inside.is_meta or batch.lengths["id"].is_meta)
