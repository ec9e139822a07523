"""Train a small network on TFRecords of raw images, with checkpoints in mid-epoch.

    python examples/train_pytorch.py run --stop-after 30    # stops inside the second epoch
    python examples/train_pytorch.py run                    # goes on from there

The weights come out exactly as in a run that never stopped. It needs torch and torchdata.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchdata.stateful_dataloader import StatefulDataLoader

import recordio as rio
from recordio.integrations.torch import RecordDataset

SIDE = 16
FEATURES = {
    "image": rio.RawFeature((SIDE, SIDE), "uint8"),
    "label": rio.FixedLenFeature((), "int64"),
}
CHECKPOINT_EVERY = 10


def write_images(folder, count=1200):
    """Noise with one bright bar: across for label 0, down for label 1, and none for label 2."""
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(3, size=count))  # Sorted, so training depends on the shuffle.
    images = rng.integers(128, size=(count, SIDE, SIDE), dtype=np.uint8)
    for image, label, place in zip(images, labels, rng.integers(SIDE, size=count), strict=True):
        if label < 2:
            (image.T if label else image)[place] = 255
    with rio.ShardedWriter(folder / "bars", shards=4, suffix=".tfrecord", features=FEATURES) as out:
        out.write_batch({"image": images, "label": labels})


def augment(batch):
    """Mirror half of the images. `batch.rng` draws the same numbers after a resume."""
    images = batch["image"]
    mirrored = batch.rng.random(len(images)) < 0.5
    images[mirrored] = images[mirrored, :, ::-1]
    return {"image": images[:, None].astype(np.float32) / 255 - 0.5, "label": batch["label"]}


def make_model():
    return nn.Sequential(
        nn.Conv2d(1, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    )


def train(folder, epochs, workers, stop_after):
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob("*.tfrecord")):
        write_images(folder)
    dataset = RecordDataset(folder / "*.tfrecord", FEATURES, 64, shuffle=True, transform=augment)
    loader = StatefulDataLoader(dataset, batch_size=None, num_workers=workers)
    torch.manual_seed(0)
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    checkpoint, first_epoch, step = folder / "checkpoint.pt", 0, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        first_epoch, step = saved["epoch"], saved["step"]
        print(f"resuming in epoch {first_epoch} after step {step}")

    for epoch in range(first_epoch, epochs):
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % CHECKPOINT_EVERY == 0 or step == stop_after:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"epoch": epoch, "step": step, **states}, folder / "checkpoint.tmp")
                (folder / "checkpoint.tmp").replace(checkpoint)  # Whole or not at all.
                print(f"epoch {epoch}, step {step}: loss {loss.item():.3f}")
            if step == stop_after:
                return

    torch.save(model.state_dict(), folder / "weights.pt")
    with torch.no_grad():
        hits = [model(batch["image"]).argmax(1) == batch["label"] for batch in dataset]
    print(f"training accuracy {torch.cat(hits).float().mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the records, checkpoint and weights")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="save and stop there")
    train(**vars(parser.parse_args()))
