import recordio

with recordio.TFRecordWriter("memory://bucket/data") as writer:
    writer.write_batch({"id": [1, 2, 3]})
(batch,) = recordio.Loader("memory://bucket/d*")
assert batch["id"].tolist() == [1, 2, 3]
