"""The manual's recipes for Accelerate, Lightning and Trainer, on two real ranks on gloo."""

import contextlib
import importlib
import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

import recordio as rio
from recordio.integrations.torch import RecordDataset
from tests.support.numbered import flat

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "frameworks.md").read_text()
STEPS = 5  # Of 10 records on each rank.
X = {"x": rio.FixedLenFeature((3,), "float32")}


class Crash(Exception):
    pass


def _block(heading):
    return re.search(rf"^#+ {heading}$.*?^```python\n(.*?)^```", PAGE, re.S | re.M)[1]


def _run(recipe, folder, crash_after=None):
    """The ids in each of this rank's steps."""
    seen = []
    scope = {"__name__": __name__, "rio": rio, "features": X, "RecordDataset": RecordDataset}
    exec(_block("Training frameworks"), scope)

    class Watched(scope["Model"]):
        def forward(self, x):
            if len(seen) == crash_after:
                raise Crash
            seen.append(x[:, 0].int().tolist())
            return super().forward(x)

    dist.barrier()
    with contextlib.suppress(Crash):
        exec(recipe.replace('-run"', f'-{folder}"'), scope | {"Model": Watched})
    return seen


def _of_both_ranks(steps):
    gathered = [None, None]
    dist.all_gather_object(gathered, flat(steps))
    return sorted(flat(gathered))


def _check_recipe(recipe, checkpoints):
    """`checkpoints` maps the step of a crash to that of the last checkpoint before it."""
    name = min(checkpoints)
    whole = _run(recipe, f"whole-{name}")
    epochs = [whole[start : start + STEPS] for start in range(0, len(whole), STEPS)]
    assert [_of_both_ranks(epoch) for epoch in epochs] == [list(range(100))] * 3
    assert epochs[0] != epochs[1] != epochs[2] != epochs[0]
    for crash, saved in checkpoints.items():
        assert _run(recipe, crash, crash) == whole[:crash]
        assert _run(recipe, crash) == whole[saved:]


def _dataset(**options):
    return RecordDataset("train.tfrecord", X, 10, shuffle=True, **options)


def _ids(batches):
    return [batch["x"][:, 0].int().tolist() for batch in batches]


class Wrapper(IterableDataset):
    def __iter__(self):
        yield from _dataset()


def _accelerate():
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    _check_recipe(_block("Accelerate"), {8: 7})
    accelerator = Accelerator()

    def prepared(dataset, workers=0, **options):
        loader = DataLoader(dataset, None, num_workers=workers)
        return prepare_data_loader(loader, accelerator.device, put_on_device=True, **options)

    for make in (
        lambda: accelerator.prepare(DataLoader(_dataset(), None)),
        lambda: prepared(_dataset(), workers=1),
        lambda: prepared(_dataset(rank=dist.get_rank(), world_size=2)),
        lambda: prepared(_dataset(), dispatch_batches=False),
        lambda: prepared(_dataset(world_size=1), dispatch_batches=False),
        lambda: prepared(_dataset(world_size=1), use_stateful_dataloader=True),
    ):
        with pytest.raises(ValueError, match=r"leave this loader out of accelerator\.prepare"):
            next(iter(make()))
    if dist.get_rank() == 0:  # The only rank that starts the wrapper.
        with pytest.raises(ValueError, match="divide that again"):
            next(iter(prepared(Wrapper())))

    everything = list(range(100))
    undivided = prepared(_dataset(), dispatch_batches=False, num_processes=1, process_index=0)
    assert _of_both_ranks(_ids(undivided)) == everything
    dealt = []
    for batch in prepared(_dataset(world_size=1)):
        dealt += _ids([batch])
        assert _of_both_ranks(_ids(DataLoader(_dataset(), None))) == everything  # As to validate.
    assert _of_both_ranks(dealt) == everything


def _lightning():
    import lightning

    recipe = _block("Lightning")
    _check_recipe(recipe, {12: 10})
    by_steps = recipe.replace("save_last=True", "save_last=True, every_n_train_steps=2")
    _check_recipe(by_steps, {9: 8, 11: 10})

    def attributes(batch):
        return batch.pad, batch.lengths, batch.rng.random()

    class Task(lightning.LightningModule):
        def validation_step(self, batch):
            seen.append(attributes(batch))

    seen, options = [], {"batch_size": 16, "last_batch": "pad"}
    first, second = (RecordDataset("train.tfrecord", X, **options) for _ in range(2))
    task = Task()
    task.layer = torch.nn.Linear(1, 1)
    lightning.Trainer(logger=False).validate(task, DataLoader(first, None))
    assert seen == [attributes(batch) for batch in second]
    assert seen[-1][0] == 14


def _transformers():
    from transformers import Trainer, TrainingArguments

    _check_recipe(_block("Hugging Face's Trainer"), {9: 8})
    for dataset in (_dataset(), _dataset(world_size=1)):
        trainer = Trainer(torch.nn.Linear(3, 1), TrainingArguments("out"), train_dataset=dataset)
        with pytest.raises(ValueError, match=r"Trainer, pass a recordio\.Dataset"):
            trainer.train()


def _rank(rank, check):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    store = Path("store").absolute().as_uri()
    dist.init_process_group("gloo", store, timeout=timedelta(minutes=1), world_size=2, rank=rank)
    check()
    dist.barrier()


@pytest.mark.parametrize("framework", ["accelerate", "lightning", "transformers.trainer"])
def test_each_record_arrives_once_and_a_crashed_run_resumes(tmp_path, framework):
    environment = os.environ | {
        "PYTHONPATH": str(ROOT),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "1",  # Never used: the ranks meet through a file.
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "ACCELERATE_USE_CPU": "true",
        "PL_TRAINER_ACCELERATOR": "cpu",
        "PL_TRAINER_DEVICES": "2",
    }
    subprocess.run([sys.executable, __file__, framework], cwd=tmp_path, env=environment, check=True)


if __name__ == "__main__":
    exec(_block("PyTorch and JAX"), {})
    importlib.import_module(sys.argv[1])  # Once for both ranks.
    check = globals()["_" + sys.argv[1].partition(".")[0]]
    torch.multiprocessing.start_processes(_rank, (check,), nprocs=2, start_method="fork")
