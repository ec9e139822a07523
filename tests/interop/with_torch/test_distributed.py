"""Two real ranks on gloo, each with two workers."""

import itertools
import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torchdata.stateful_dataloader import StatefulDataLoader

from recordio.integrations.torch import RecordDataset
from tests.support.numbered import ID, flat, write_numbered

COUNT = 53
TIMEOUT = timedelta(minutes=2)  # So that a rank that failed leaves no other waiting.


def _train(loader, limit=None):
    seen = []
    for batch in itertools.islice(loader, limit):
        dist.all_reduce(torch.ones(1))  # Ranks with unequal batch counts would hang here.
        seen.append(batch["id"].tolist())
    return seen


def _rank(rank, folder, datasets, method):
    """The data sets were made before the process group, and in another process."""
    dist.init_process_group(
        "gloo", (folder / "store").as_uri(), timeout=TIMEOUT, world_size=2, rank=rank
    )
    torch.multiprocessing.set_forkserver_preload(["torchdata.stateful_dataloader"])
    options = {"multiprocessing_context": method, "persistent_workers": method == "forkserver"}
    first, second = (StatefulDataLoader(ds, None, num_workers=2, **options) for ds in datasets)
    report = {"epochs": [_train(first), _train(first)], "length": len(first)}
    datasets[0].set_epoch(0)
    report["before"] = _train(first, 3)
    if rank == 0:
        torch.save(first.state_dict(), folder / "checkpoint")
    dist.barrier()
    second.load_state_dict(torch.load(folder / "checkpoint"))
    report["after"] = [_train(second), _train(second)]
    (folder / f"report-{rank}").write_text(json.dumps(report))
    dist.destroy_process_group()


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_ranks_see_each_record_once_and_resume_from_rank_0(tmp_path, method):
    write_numbered(tmp_path, [30, 1, COUNT - 31])
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    environment["PYTHONPATH"] = str(Path(__file__).parents[3])
    subprocess.run([sys.executable, __file__, tmp_path, method], env=environment, check=True)
    reports = [json.loads((tmp_path / f"report-{rank}").read_text()) for rank in range(2)]
    for epoch in range(2):
        seen = flat(flat(report["epochs"][epoch] for report in reports))
        assert sorted(seen) == list(range(COUNT))
    for report in reports:
        assert report["epochs"][0] != report["epochs"][1]
        assert [len(epoch) for epoch in report["epochs"]] == [report["length"]] * 2
        assert [report["before"] + report["after"][0], report["after"][1]] == report["epochs"]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    datasets = [RecordDataset(folder / "part-*", ID, 4, shuffle=True) for _ in range(2)]
    arguments = folder, datasets, sys.argv[2]
    torch.multiprocessing.start_processes(_rank, arguments, nprocs=2, start_method="fork")
