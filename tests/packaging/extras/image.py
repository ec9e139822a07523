import numpy as np

import recordio

pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
features = {"image": recordio.ImageFeature((8, 8, 3))}
with recordio.TFRecordWriter("images", features=features) as writer:
    writer.write_batch({"image": pixels})
(batch,) = recordio.Loader("images", features)
assert np.array_equal(batch["image"], pixels)
