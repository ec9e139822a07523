"""Feeds a policy with windows of steps from two mixed RLDS folders.

    python examples/robot_windows.py                 # writes two small folders first
    python examples/robot_windows.py FOLDER FOLDER   # your own, with the same keys

The policy sees two frames, and predicts the next four actions. It is linear, so numpy will do.
"""

import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import recordio
from recordio.integrations import tfds

IMAGE, ACTION = "steps/observation/image", "steps/action"


def png(size, brightness):
    Image.new("RGB", (size, size), (int(brightness),) * 3).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_folder(folder, episodes, size):
    """In each episode, a light fades at its own rate, which is also the action."""
    folder.mkdir()
    rng = np.random.default_rng(size)
    with recordio.TFRecordWriter(folder / "arm-train.tfrecord-00000-of-00001") as writer:
        for steps, rate in rng.integers(5, 15, (episodes, 2)):
            frames = [png(size, 250 - rate * step) for step in range(steps)]
            writer.write({IMAGE: frames, ACTION: np.full(steps, rate / 10, np.float32)})

    def folder_of(**features):
        return {"featuresDict": {"features": features}}

    image = {"image": {"shape": {"dimensions": [size, size, 3]}, "dtype": "uint8"}}
    action = {"tensor": {"shape": {"dimensions": [1]}, "dtype": "float32"}}
    step = folder_of(observation=folder_of(image=image), action=action)
    features = folder_of(steps={"sequence": {"feature": step, "length": -1}})
    info = {"name": "arm", "splits": [{"name": "train", "shardLengths": [episodes]}]}
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


def windows_of(folder):
    # The robots' cameras differ, so both are brought to one size.
    decode = {IMAGE: recordio.ImageFeature((8, 8, 3), fit="stretch")}
    episodes = tfds.load(folder, "train", [IMAGE, ACTION], decode)
    return episodes.windows({IMAGE: [-1, 0], ACTION: range(4)})


def train(first, second):
    mix = recordio.Mix({"first": (windows_of(first), 3), "second": (windows_of(second), 1)})
    loader = recordio.Loader(mix, batch_size=32, shuffle=True, last_batch="drop")
    weights = np.zeros((1, *loader.peek()["steps"]["action"].shape[1:]))
    for epoch in range(4):
        losses, rows = [], np.zeros(2, int)
        for batch in loader:
            steps = batch["steps"]
            frames = steps["observation"]["image"].astype(np.float32)  # [32, 2, 8, 8, 3]
            change = (frames[:, 0] - frames[:, 1]).mean(axis=(1, 2, 3)) / 10
            # Steps before and after the episode repeat its edge, and the masks tell which.
            has_past = steps["observation"]["image_mask"][:, 0]
            inputs = change[:, None]
            errors = np.tensordot(inputs, weights, 1) - steps["action"]  # [32, 4, 1]
            errors *= (steps["action_mask"] & has_past[:, None])[..., None]
            weights -= 0.1 * np.tensordot(inputs.T, errors, 1) / len(errors)
            losses.append(np.square(errors).mean())
            rows += np.bincount(batch.source, minlength=2)
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}, rows {rows[0]} and {rows[1]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = (write_folder(Path(scratch) / f"{n}", n, size) for n, size in [(30, 16), (20, 24)])
        train(*(sys.argv[1:] or made))
