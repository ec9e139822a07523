"""Builds .rec files byte by byte, apart from the code under test, and reads MXNet's samples."""

import base64
import contextlib
import json
import os
import struct
import threading
from pathlib import Path

MAGIC = b"\x0a\x23\xd7\xce"
SAMPLES = Path(__file__).parents[1] / "data" / "mxnet"
CASES = sorted(path.parent.name for path in SAMPLES.glob("*/expected.json"))


def part(data, flag=0, length=None):
    word = flag << 29 | (len(data) if length is None else length)
    return MAGIC + struct.pack("<I", word) + data + bytes(-len(data) % 4)


def framed(payload):
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    starts, stops = [0, *(cut + 4 for cut in cuts)], [*cuts, len(payload)]
    flags = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(part(payload[a:b], f) for a, b, f in zip(starts, stops, flags, strict=True))


def rec_bytes(payloads):
    return b"".join(map(framed, payloads))


def packed(label, id=0, content=b"", id2=0):
    if isinstance(label, list):
        return struct.pack(f"<IfQQ{len(label)}f", len(label), 0, id, id2, *label) + content
    return struct.pack("<IfQQ", 0, label, id, id2) + content


def expected(case):
    """What MXNet read from a sample, with `rec` and `idx` as paths."""
    text = (SAMPLES / case / "expected.json").read_text(encoding="utf-8")
    found = json.loads(text, object_hook=lambda d: base64.b64decode(d["b64"]) if "b64" in d else d)
    found["rec"] = SAMPLES / case / found["rec"]
    found["idx"] = found["idx"] and SAMPLES / case / found["idx"]
    return found


@contextlib.contextmanager
def piped(data, piece=1 << 16):
    """A real pipe that gives `data`, written in pieces."""
    source, sink = os.pipe()

    def feed():
        with contextlib.suppress(BrokenPipeError), open(sink, "wb", buffering=0) as file:
            for at in range(0, len(data), piece):
                file.write(data[at : at + piece])

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        with open(source, "rb", buffering=0) as file:
            yield file
    finally:
        feeder.join()
