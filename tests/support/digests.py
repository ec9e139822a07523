"""Checks a folder of record files against its expected.json."""

import hashlib
import json
import struct

import recordio as rio


def digest(records):
    framed = (struct.pack("<Q", len(record)) + record for record in records)
    return hashlib.sha256(b"".join(framed)).hexdigest()


def assert_files_read_as_recorded(folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert expected
    for name, facts in expected.items():
        for compression in ("auto", facts["compression"]):
            records = list(rio.TFRecordReader(folder / name, compression))
            assert (len(records), digest(records)) == (facts["records"], facts["sha256"]), name
        loader = rio.Loader(folder / name, bytes, 7)
        assert [record for batch in loader for record in batch["record"]] == records, name
        assert len(rio.Dataset(folder / name, bytes)) == len(records), name
