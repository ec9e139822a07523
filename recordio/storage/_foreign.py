"""Names the files that people mistake for record files."""

from __future__ import annotations

import re

_UNPACK = "unpack it first"

# Each pattern matches the start of a file.
_KINDS = [
    (
        rb"version https://(git-lfs|hawser)\.",
        "a Git LFS pointer",
        "run `git lfs pull` to fetch the data",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|!--|html|head|body|title|h1)",
        "an HTML page",
        "the download probably failed",
    ),
    (rb"(\xef\xbb\xbf)?\s*<(\?xml|Error>)", "an XML document", "the download probably failed"),
    (rb"PAR[1E]", "a Parquet file", ""),
    (rb"PK(\x03\x04|\x05\x06|\x07\x08)", "a ZIP archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "a zstd file", _UNPACK),
    (rb"BZh[1-9]", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ\x00", "an xz file", _UNPACK),
    (rb"\x04\x22\x4d\x18", "an LZ4 file", _UNPACK),
    (rb"(?s).{257}ustar[\x00 ]", "a tar archive", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip file", ""),
    (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord (Riegeli) file", ""),
    (rb"ARROW1", "an Arrow file", ""),
    (rb"\x89HDF\r\n", "an HDF5 file", ""),
    (rb"\x93NUMPY", "a NumPy array file", ""),
    (rb"SQLite format 3\x00", "an SQLite database", ""),
    (rb"\x89PNG\r\n", "a PNG image", ""),
    (rb"\xff\xd8\xff[\xdb\xe0-\xef]", "a JPEG image", ""),
    (rb"\x0a\x23\xd7\xce", "an MXNet RecordIO file", ""),
    (rb'(?s).{4}\x00{4}\{\s*"', "a MindRecord file", ""),
]

PLAIN_TEXT = "a text file"


def foreign_kind(head: bytes) -> tuple[str, str] | None:
    """What a file that starts with `head` is, and what to do about it, if either is known."""
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, head):
            return kind, remedy
    # Fewer bytes could be the start of any binary file.
    if len(head) >= 4 and not re.search(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", head):
        text = head.decode(errors="replace").rstrip("\ufffd")
        if text and "\ufffd" not in text:
            return PLAIN_TEXT, ""
    return None
