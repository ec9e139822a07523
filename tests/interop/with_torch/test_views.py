"""Views through torch's loaders, with Loader as the reference."""

import itertools

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import recordio as rio
from recordio.integrations.torch import RecordDataset

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*set_vital", "ignore:os.fork"
)
VIEWS = {
    "joined": lambda ds: rio.concat(ds.split(0.7, 0.3)).map(lambda b: {"t": b["t"].row_lengths()}),
    "packed": lambda ds: ds.pack(5, seed=None),
    "windows": lambda ds: ds.windows({"t": [-1, 0]}),
}


def documents(folder, compression=None):
    with rio.TFRecordWriter(folder / "data", compression=compression) as writer:
        writer.write_batch({"t": [list(range(n, n + n % 4 + 1)) for n in range(40)]})
    return rio.Dataset(folder / "data", {"t": rio.RaggedFeature("int64")})


def rows(batches):
    return [(batch["t"].tolist(), batch.index.tolist()) for batch in batches]


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize(("workers", "compression"), [(0, None), (2, None), (2, "gzip")])
def test_a_view_resumes_in_a_stateful_loader(tmp_path, name, workers, compression):
    view = VIEWS[name](documents(tmp_path, compression))
    options = {"batch_size": 4, "shuffle": True, "shuffle_buffer": compression and 9}
    first, second = (
        StatefulDataLoader(RecordDataset(view, **options), batch_size=None, num_workers=workers)
        for _ in range(2)
    )
    seen = rows(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    assert seen + rows(second) == rows(rio.Loader(view, **options))


def test_a_view_is_a_map_style_data_set(tmp_path):
    view = VIEWS["packed"](documents(tmp_path))
    (batch,) = DataLoader(view, batch_size=len(view))
    assert np.array_equal(batch["t_positions"], view[:]["t_positions"])


def test_rows_of_a_batch_of_tensors(tmp_path):
    dataset = documents(tmp_path)
    for features in (None, {"t": rio.VarLenFeature("int64")}):
        (batch,) = RecordDataset(dataset, features, batch_size=40)
        for picks in (torch.tensor([3, 0, 6]), torch.arange(40) % 9 == 1):
            found = batch[picks]
            (expected,) = rio.Loader(dataset.select(picks.numpy()), features)
            assert torch.is_tensor(found["t"].values)
            assert found["t"].values.tolist() == expected["t"].values.tolist()
            assert found.index.tolist() == np.arange(40)[picks.numpy()].tolist()
