"""Reads a shard's header, and replaces it so that an interruption leaves the old or the new one.

A header that spans several memory pages cannot be overwritten in one step. So a copy of the new
one is first put at the end of the file, where readers ignore it. While the header's own length is
0, that copy stands in.
"""

from __future__ import annotations

import os
import re
import struct
import zlib

from recordio._runtime._descriptors import write_at
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.mindrecord._errors import EncryptedFileError
from recordio.mindrecord._header import MAX_HEADER_SIZE, PREFIX, Header, parse_header
from recordio.storage._foreign import foreign_kind
from recordio.storage._location import SeekableLocation
from recordio.storage.publish import sync

_PLAIN_START = re.compile(rb'(?s).{4}\x00{4}\{\s*"')
_ENCRYPTED_START = re.compile(rb"(?s).{4}\xd8\x5e\x3a\x7f")
_COPY_END = struct.Struct("<QI8s")
_COPY_MARK = b"MRHEADER"
_ATOMIC_WRITE = 4096
_READ_ON_TRUST = 1 << 20


def looks_like_mindrecord(head: bytes) -> bool:
    return bool(_PLAIN_START.match(head) or _ENCRYPTED_START.match(head))


def refuse_foreign(location: SeekableLocation) -> None:
    """Raise if the file is encrypted, or is plainly of another kind."""
    head = location.head
    if _PLAIN_START.match(head):
        return
    if _ENCRYPTED_START.match(head) or _ends_as_encrypted(location):
        raise EncryptedFileError(
            "the file is encrypted, which recordio does not support; read it with MindSpore and"
            " its key, and write a plain copy",
            location.name,
        )
    if known := foreign_kind(head):
        kind, remedy = known
        raise CorruptRecordError(
            f"expected a MindRecord file, found {kind}{remedy and '; '}{remedy}", location.name
        )


def _ends_as_encrypted(location: SeekableLocation) -> bool:
    return location.read_at(max(location.stamp().size - 7, 0), 7) == b"ENCRYPT"


def read_header(location: SeekableLocation) -> Header:
    """Read and check the header. It does not check that the pages are there.

    Raises:
        CorruptRecordError: The file is of another kind, or its header is cut or damaged.
    """
    refuse_foreign(location)
    try:
        return parse_header(_header_text(location))
    except ValueError as error:
        raise CorruptRecordError(f"the header is damaged: {error}", location.name, 0, 0) from None


def _header_text(location: SeekableLocation) -> bytes:
    size = location.stamp().size
    start = location.read_at(0, PREFIX + 1)
    length = int.from_bytes(start[:PREFIX], "little")
    if len(start) <= PREFIX:
        raise TruncatedFileError(f"the file has {size} bytes, and no header", location.name, 0, 0)
    if length == 0:
        if text := _spare_copy(location, size):
            return text
        reason = "the file has no header; if it is a MindRecord file, its writer never committed"
        raise CorruptRecordError(reason, location.name, 0, 0)
    if length > MAX_HEADER_SIZE or start[PREFIX:] != b"{":
        reason = "the file is no MindRecord file, or the start of its header is damaged"
        raise CorruptRecordError(reason, location.name, 0, 0)
    if length > size - PREFIX:
        reason = f"the file ends after {size} bytes, inside a header of {length}"
        raise TruncatedFileError(reason, location.name, 0, 0)
    # A length that leads into the zeros after a header could cost 128 MiB.
    if length > _READ_ON_TRUST and location.read_at(PREFIX + length - 1, 1) not in b"} \t\r\n":
        raise ValueError(f"its JSON does not end after {length} bytes, as its length says")
    return location.read_at(PREFIX, length)


def _spare_copy(location: SeekableLocation, size: int) -> bytes | None:
    end = location.read_at(max(size - _COPY_END.size, 0), _COPY_END.size)
    if len(end) < _COPY_END.size:
        return None
    length, checksum, mark = _COPY_END.unpack(end)
    if mark != _COPY_MARK or length > min(size - _COPY_END.size, MAX_HEADER_SIZE):
        return None
    text = location.read_at(size - _COPY_END.size - length, length)
    return text if zlib.crc32(text) == checksum else None


def write_header(descriptor: int, header: Header) -> None:
    """Write the header of a file that no reader sees yet."""
    text = header.serialize()
    write_at(descriptor, len(text).to_bytes(PREFIX, "little") + text, 0)


def replace_header(descriptor: int, header: Header) -> None:
    """Overwrite the header of a published file, and cut off whatever follows its data."""
    text = header.serialize()
    length = len(text).to_bytes(PREFIX, "little")
    if PREFIX + len(text) <= _ATOMIC_WRITE:
        sync(descriptor)
        write_at(descriptor, length + text, 0)
    else:
        _replace_in_steps(descriptor, text, max(os.fstat(descriptor).st_size, header.header_size))
    sync(descriptor)
    os.ftruncate(descriptor, max(header.data_end(), PREFIX + len(text)))


def _replace_in_steps(descriptor: int, text: bytes, end: int) -> None:
    steps = [
        (text + _COPY_END.pack(len(text), zlib.crc32(text), _COPY_MARK), end),
        (bytes(PREFIX), 0),
        (text, PREFIX),
        (len(text).to_bytes(PREFIX, "little"), 0),
    ]
    for data, offset in steps:
        sync(descriptor)
        write_at(descriptor, data, offset)


def finish_replacement(descriptor: int, location: SeekableLocation) -> None:
    """If a spare copy stands in for the header, put it in its place before anything follows it."""
    if location.read_at(0, PREFIX) == bytes(PREFIX):
        text = _header_text(location)
        write_at(descriptor, text, PREFIX)
        sync(descriptor)
        write_at(descriptor, len(text).to_bytes(PREFIX, "little"), 0)
        sync(descriptor)
