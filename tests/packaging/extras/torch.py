import recordio
from recordio.integrations.torch import RecordDataset

with recordio.TFRecordWriter("data") as writer:
    writer.write_batch({"id": [1, 2, 3]})
(batch,) = RecordDataset("data")
assert batch["id"].numpy().tolist() == [1, 2, 3]
