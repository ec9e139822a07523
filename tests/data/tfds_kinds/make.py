"""Writes this folder with tensorflow-datasets 4.9.10, and records what that library reads back."""

import base64
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets import features as f

HERE = Path(__file__).parent
random = np.random.default_rng(0)


def numbers(dtype, *shape):
    return random.integers(0, 200, shape).astype(dtype)


def tensor(dtype, *shape, **options):
    return f.Tensor(shape=shape, dtype=dtype, **options)


def picture(*shape, dtype=np.uint8):
    return f.Image(shape=shape, dtype=dtype, encoding_format="png")


def kinds(n):
    """Each feature, with its value in record `n`."""
    step = {
        "pose": tensor(np.float32, 2, 3),
        "exact": tensor(np.float64, 2, encoding="zlib"),
        "grid": tensor(np.uint8, None, None, encoding="bytes"),
        "seen": {"camera": picture(2, 3, 3), "a/b": f.ClassLabel(names=["left", "right"])},
    }
    steps = [
        {
            "pose": numbers("f4", 2, 3),
            "exact": random.random(2),
            "grid": numbers("u1", 2, n + 1),
            "seen": {"camera": numbers("u1", 2, 3, 3), "a/b": i % 2},
        }
        for i in range(n + 1)
    ]
    return {
        "steps": (f.Sequence(step), steps),
        "audio": (f.Audio(sample_rate=8000), numbers("i8", 3 + n)),
        "video": (f.Video((None, None, None, 3)), list(numbers("u1", n + 1, 2, 2 + n, 3))),
        "deep": (picture(2, 2, 1, dtype=np.uint16), numbers("u2", 2, 2, 1) * 300),
        "depth": (picture(None, 2, 1, dtype=np.float32), numbers("f4", n + 1, 2, 1) / 7),
        "mask": (f.LabeledImage(labels=["sky", "sea"]), numbers("u1", 2, 2, 1) % 2),
        "pair": (f.Translation(["de", "en"]), {"de": f"Zeile {n}", "en": f"row {n}"}),
        "many": (f.TranslationVariableLanguages(["de", "fr"]), {"de": "ja", "fr": ["oui"] * n}),
        "huge": (tensor(np.uint64, 2), np.array([2**64 - 1 - n, n], "u8")),
        "half": (tensor(np.float16, 2), numbers("f2", 2)),
        "double": (f.Scalar(np.float64), n / 3),
        "words": (tensor(np.str_, None), np.array([b"w"] * n, object)),
        "columns": (tensor(np.int32, 2, None), numbers("i4", 2, n + 1)),
        "squeezed": (tensor(np.int8, None, 2, encoding="zlib"), numbers("i1", n + 1, 2)),
        "maybe": (f.Scalar(np.int32, optional=True), None if n == 1 else n),
        "three": (f.Sequence(tensor(np.int64, None), length=3), list(numbers("i8", 3, n + 1))),
        "cube": (f.Sequence(f.Sequence(f.Sequence(np.int64))), [[[1, 2], []], [], [[n]]][n:]),
        "lines": (f.Sequence(f.Sequence(tensor(np.float32, 2))), [numbers("f4", n + 1, 2)] * 2),
        "albums": (f.Sequence(f.Sequence(f.Text())), [["a"] * n, ["b"]]),
    }


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tf.RaggedTensor):
        return {"dtype": value.dtype.name, "ragged": value.to_list()}
    flat = tf.reshape(value, [-1]).numpy().tolist()
    return {"dtype": value.dtype.name, "shape": list(value.shape), "values": flat}


def main():
    features = f.FeaturesDict({key: feature for key, (feature, _) in kinds(0).items()})
    shard = HERE / "kinds-train.tfrecord-00000-of-00001"
    with tf.io.TFRecordWriter(str(shard)) as writer:
        for n in range(3):
            values = {key: value for key, (_, value) in kinds(n).items()}
            writer.write(features.serialize_example(values))
    split = tfds.core.SplitInfo("train", shard_lengths=[3], num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=HERE, features=features, split_infos=[split], version="1.0.0", check_data=False
    )
    rows = [plain(features.deserialize_example(each)) for each in tf.data.TFRecordDataset(shard)]
    text = json.dumps({"train": rows}, default=lambda b: {"b64": base64.b64encode(b).decode()})
    (HERE / "expected.json").write_text(text + "\n")


main()
