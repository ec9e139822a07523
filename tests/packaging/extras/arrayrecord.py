import recordio

for compression in ("zstd", "brotli", "snappy"):
    with recordio.arrayrecord.Writer(compression, compression=compression) as writer:
        writer.write_batch({"id": [1, 2, 3]})
    (batch,) = recordio.Loader(compression)
    assert batch["id"].tolist() == [1, 2, 3]
