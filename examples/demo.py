"""Write a small data set, read it back in batches, and see what a damaged file does."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import recordio

COUNT = 10_000
FEATURES = {
    "label": recordio.FixedLenFeature([], "uint8"),
    "embedding": recordio.FixedLenFeature([16], "float32"),
    "tokens": recordio.RaggedFeature("int32"),
    "name": recordio.FixedLenFeature([], str),
}


def write(folder: Path) -> list[str]:
    rng = np.random.default_rng(0)
    columns = {
        "label": rng.integers(0, 10, COUNT),
        "embedding": rng.standard_normal((COUNT, 16)),
        "tokens": [rng.integers(0, 50_000, length) for length in rng.integers(1, 6, COUNT)],
        "name": [f"item {number}" for number in range(COUNT)],
    }
    with recordio.ShardedWriter(folder / "train", shards=4, features=FEATURES) as writer:
        writer.write_batch(columns)
    print(f"Wrote {COUNT:,} records to {', '.join(Path(path).name for path in writer.paths)}")
    return writer.paths


def read(folder: Path) -> None:
    loader = recordio.Loader(folder, FEATURES, batch_size=256, shuffle=True)
    batch = loader.peek()
    print(f"\nA shuffled epoch has {len(loader)} batches. The first starts with:")
    print("  label    ", batch["label"][:3], batch["label"].dtype)
    print("  embedding", batch["embedding"].shape, batch["embedding"].dtype)
    print("  tokens   ", batch["tokens"][:3].to_list())
    print("  name     ", batch["name"][:3])
    print(f"It holds {len({name for batch in loader for name in batch['name']}):,} distinct names.")


def damage(path: Path) -> None:
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    print(f"\nWith one bit flipped in {path.name}:")
    try:
        list(recordio.TFRecordReader(path))
    except recordio.CorruptRecordError as error:
        print(f"  by default, an error in record {error.record}: {error.reason}")
    warnings.simplefilter("ignore", recordio.SkippedDataWarning)
    reader = recordio.TFRecordReader(path, on_corrupt="skip")
    kept = sum(1 for _ in reader)
    (loss,) = reader.skipped
    print(f"  with on_corrupt='skip', {kept:,} records; skipped {loss.size} bytes at {loss.offset}")


with tempfile.TemporaryDirectory() as temporary:
    paths = write(Path(temporary))
    read(Path(temporary))
    damage(Path(paths[0]))
