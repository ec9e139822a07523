"""Pre-train a tiny language model on three corpora, which are packed and mixed.

    python examples/pretrain.py run --ranks 2 --stop-after 20
    python examples/pretrain.py run --ranks 3    # goes on from there

Each step has the same 12 rows as in a run that never stopped, on any number of ranks that divides
12. It needs torch.
"""

import argparse
import tempfile
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import recordio as rio
from recordio.integrations.torch import RecordDataset

WEIGHTS = {"web": 6, "code": 3, "books": 1}
WORDS, LENGTH, GLOBAL_BATCH, STEPS = 96, 32, 12, 60


def write_corpora(folder):
    """Each corpus has a third of the words, and its documents count through them."""
    rng = np.random.default_rng(0)
    for number, name in enumerate(WEIGHTS):
        starts, lengths = rng.integers(32, size=300), rng.integers(3, 60, size=300)
        texts = [
            32 * number + np.arange(a, a + n) % 32 for a, n in zip(starts, lengths, strict=True)
        ]
        with rio.ShardedWriter(folder / name / "part", shards=2) as writer:
            writer.write_batch({"tokens": texts})


def make_loader(folder, ranks):
    features = {"tokens": rio.RaggedFeature("int64")}
    sources = {
        name: (rio.Dataset(folder / name, features).pack(LENGTH), weight)
        for name, weight in WEIGHTS.items()
    }
    mix = rio.Mix(sources, rows=STEPS * GLOBAL_BATCH)
    return RecordDataset(mix, batch_size=GLOBAL_BATCH // ranks, shuffle=True)


def summed(tensor):
    dist.all_reduce(tensor)
    return tensor


def train(rank, ranks, meeting, folder, stop_after):
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=ranks)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(WORDS, 32), nn.Linear(32, WORDS))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    loader = make_loader(folder, ranks)
    parts, step = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if (checkpoint := folder / "checkpoint.pt").exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    for batch in loader if step < STEPS else ():
        tokens, segments = batch["tokens"], batch["tokens_segment_ids"]
        # A token predicts the next one of its own document.
        counted = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        scores, targets = model(tokens[:, :-1])[counted], tokens[:, 1:][counted]
        loss = nn.functional.cross_entropy(scores, targets, reduction="sum") / summed(counted.sum())
        optimizer.zero_grad()
        loss.backward()
        for parameter in model.parameters():
            summed(parameter.grad)
        optimizer.step()
        step += 1

        dist.all_gather(everyone := [torch.empty_like(tokens) for _ in range(ranks)], tokens)
        rows, loss = zlib.crc32(torch.cat(everyone).numpy()), summed(loss.detach())
        if not rank:
            print(f"step {step}: rows {rows:08x}, loss {loss:.4f}", flush=True)
        if step == stop_after:
            break

    if not rank:  # Its loader's state serves every rank.
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({"step": step, **states}, folder / "checkpoint.tmp")
        (folder / "checkpoint.tmp").replace(checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the corpora and the checkpoint")
    parser.add_argument("--ranks", type=int, default=2, choices=[1, 2, 3, 4, 6, 12])
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="save and stop there")
    options = parser.parse_args()
    if not (options.folder / "books").exists():
        write_corpora(options.folder)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = options.ranks, f"{scratch}/meeting", options.folder, options.stop_after
        torch.multiprocessing.start_processes(train, arguments, options.ranks, start_method="fork")
