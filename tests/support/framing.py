"""The TFRecord framing, written plainly and apart from the product, as an oracle."""

import gzip
import struct
import zlib

from crc32c import crc32c


def masked_crc(data):
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def header(length):
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked_crc(packed))


def frame(payload):
    return header(len(payload)) + payload + struct.pack("<I", masked_crc(payload))


def framed(payloads, compression=None):
    data = b"".join(map(frame, payloads))
    if compression == "gzip":
        return gzip.compress(data, mtime=0)
    return zlib.compress(data) if compression == "zlib" else data


def unframed(data):
    payloads, at = [], 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        payloads.append(data[at + 12 : at + 12 + length])
        assert data[at : at + 16 + length] == frame(payloads[-1])
        at += 16 + length
    return payloads
