import recordio

for compression in ("zstd", "brotli", "snappy"):
    with recordio.arrayrecord.Writer(compression, compression=compression) as writer:
        writer.write(b"record" * 20)
    assert recordio.Dataset(compression, bytes)[0]["record"] == b"record" * 20
