"""Names the files that people mistake for record files."""

from __future__ import annotations

import re
import struct

_UNPACK = "unpack it first"
_UNPACK_HADOOP = "have Spark write it with the gzip codec or with none"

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
    (rb"\xff\x06\x00\x00sNaPpY", "a Snappy file", _UNPACK),
    (rb"\x89LZO\x00", "an LZO file", _UNPACK),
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
TABLES = PLAIN_TEXT, "a Parquet file"


def _hadoop_codec(head: bytes) -> str | None:
    """Hadoop's blocks have no magic, only their plain and packed sizes, which must agree."""
    if len(head) < 14:
        return None
    plain, packed = struct.unpack_from(">II", head)
    if number := re.match(rb"[\x80-\xff]{0,3}[\x01-\x7f]", head[8:]):
        # Snappy repeats the size. Hadoop packs a long write in several chunks.
        chunk = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(number[0]))
        is_chunk = chunk == plain or 1 << 15 <= chunk < plain
        if is_chunk and chunk // 32 < packed <= 32 + chunk + chunk // 6:
            return "Snappy"
    # LZ4 opens with a count of plain bytes, and those with a record's length.
    if plain < 1 << 24 and plain // 256 < packed <= 16 + plain + plain // 255:
        opens = re.match(rb"(?s)[\x20-\xff](\xff{8}|\xff*.{0,4}\x00)", head[8:])
        return "LZ4" if opens else None
    return None


def foreign_kind(head: bytes) -> tuple[str, str] | None:
    """What a file that starts with `head` is, and what to do about it, if either is known."""
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, head):
            return kind, remedy
    if codec := _hadoop_codec(head):
        return f"a file in Hadoop's {codec} framing", _UNPACK_HADOOP
    # Fewer bytes could be the start of any binary file.
    if len(head) >= 4 and not re.search(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", head):
        text = head.decode(errors="replace").rstrip("\ufffd")
        if text and "\ufffd" not in text:
            return PLAIN_TEXT, ""
    return None
