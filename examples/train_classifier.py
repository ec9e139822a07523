"""Train a small image classifier from a folder of JPEGs, with one subfolder for each class.

    python examples/train_classifier.py photos run

It packs the photographs into the folder `run` once. The loader's threads then decode, crop, resize
and flip them. It needs torch, and recordio's `image` extra.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from torch import nn

import recordio as rio
from recordio.integrations.torch import RecordDataset


def features(side, fit):
    image = rio.ImageFeature((side, side, 3), fit=fit)
    return {"image": image, "label": rio.FixedLenFeature((), "int64")}


def make_model(classes):
    layers = []
    for before, after in [(3, 16), (16, 32), (32, 64)]:
        layers += [
            nn.Conv2d(before, after, 3, stride=2, padding=1),
            nn.GroupNorm(4, after),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def as_input(images):
    """From uint8 `[B, height, width, 3]` to floats with the channels first."""
    return images.permute(0, 3, 1, 2).float() / 127.5 - 1


def train(photos, folder, epochs, side, batch_size):
    folder.mkdir(parents=True, exist_ok=True)
    records = folder / "photos.tfrecord"
    if not records.exists():
        subprocess.run([sys.executable, "-m", "recordio", "convert", photos, records], check=True)
    classes = 1 + max(int(batch["label"].max()) for batch in rio.Loader(records, ["label"]))

    augmented = features(side, rio.RandomResizedCrop(scale=(0.25, 1), flip=True))
    loader = RecordDataset(records, augmented, batch_size, shuffle=True, on_corrupt="skip")
    torch.manual_seed(0)
    model = make_model(classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for epoch in range(epochs):
        losses = []
        for batch in loader:  # Each epoch has another order and other crops.
            if not len(batch["label"]):  # All its images were damaged, and skipped.
                continue
            loss = nn.functional.cross_entropy(model(as_input(batch["image"])), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")
    torch.save(model.state_dict(), folder / "weights.pt")

    centred = features(side, rio.CenterCrop(0.875))
    with torch.no_grad():
        hits = [
            model(as_input(batch["image"])).argmax(1) == batch["label"]
            for batch in RecordDataset(records, centred, batch_size, on_corrupt="skip")
        ]
    print(f"training accuracy {torch.cat(hits).float().mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="with one subfolder for each class")
    parser.add_argument("folder", type=Path, help="for the records and the weights")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--side", type=int, default=64, help="of the crops, in pixels")
    parser.add_argument("--batch-size", type=int, default=32)
    train(**vars(parser.parse_args()))
