import recordio
from recordio.integrations.arrow import read_table

with recordio.TFRecordWriter("data") as writer:
    writer.write_batch({"id": [1, 2, 3]})
table = read_table("data")
with recordio.TFRecordWriter("copy") as writer:
    writer.write_batch(table)
assert read_table("copy").to_pydict() == {"id": [1, 2, 3]}
