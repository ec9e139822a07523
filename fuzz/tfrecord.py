"""The TFRecord framing, beside a plain reader and the standard library's zlib.

Each part is a frame or any other bytes. The options say which parts get their length and CRCs
repaired, how the file is compressed and then damaged, how it reaches the library, and whether
`Loader` or the index must then agree with the reader.
"""

import gzip
import io
import struct
import zlib

from fuzz._inputs import Trickle, as_file, drain, joined, split
from recordio import CorruptRecordError, Dataset, Loader, TFRecordReader
from recordio.sources._formats import _recognise
from recordio.storage._location import HEAD_SIZE
from recordio.tfrecord._format import TFRecordFiles
from recordio.tfrecord._stream import compression_of
from tests.support.framing import frame, header

IS_PROTOBUF = False
MAX_SIZE = 700

_OPTIONS = 7
_BATCH_SIZE = 2
_REPAIRS = [
    lambda part: part,
    frame,
    lambda part: header(int.from_bytes(part[:8], "little")) + part[12:],
    lambda part: frame(part[12:-4]),
]
_PACKINGS = [
    lambda data: data,
    lambda data: data,
    lambda data: gzip.compress(data, 1, mtime=0),
    lambda data: zlib.compress(data, 1),
    lambda data: b"".join(gzip.compress(each, 0, mtime=0) for each in (data[:20], b"", data[20:])),
]


def seeds():
    frames = [frame(b"first"), frame(b""), frame(frame(b"nested") + b"x"), frame(bytes(range(99)))]
    torn = [frames[0], frames[3][:40], *frames[:2]]
    for packing in range(1, len(_PACKINGS)):
        for way in range(18):
            yield joined([0b11100100 * (way % 2), packing, 0, 0, 0, way, 7], frames)
            yield joined([0, packing, 0, 0, 0, way, 30], torn)
            yield joined([0, packing, 0, 0, 0, way, 5], [header(8), *[frame(bytes(way))] * 2])
            yield joined([0, packing, 1 + way % 3, 50, 1, way, 9], frames)


def run(data):
    (repairs, packing, harm, where, bits, way, piece), parts = split(data, _OPTIONS)
    parts = [_REPAIRS[repairs >> at % 4 * 2 & 3](part) for at, part in enumerate(parts)]
    content = _harmed(_PACKINGS[packing % len(_PACKINGS)](b"".join(parts)), harm, where, bits)
    path = as_file(content) if way % 3 == 0 else None

    def source():
        return path or (io.BytesIO(content) if way % 3 == 1 else Trickle(content, piece + 1))

    compression = compression_of(content[:HEAD_SIZE])
    plain, is_sound = _inflated(content, compression)
    on_corrupt = "skip" if way // 3 % 2 else "raise"
    with TFRecordReader(source(), on_corrupt=on_corrupt) as reader:
        records, error = drain(lambda: reader)
    assert error is None or (isinstance(error, CorruptRecordError) and error.path)
    judge = _judge_skipping if on_corrupt == "skip" else _judge_raising
    judge(plain, is_sound, records, error, reader.skipped)
    if _recognise(content[:HEAD_SIZE]) not in (None, TFRecordFiles):
        return
    if way // 6 % 3 == 1:
        _check_loader(source, on_corrupt, records, error, reader.skipped)
    elif way // 6 % 3 == 2 and way % 3 != 2:
        _check_index(source, on_corrupt, compression, records, error, reader.skipped)


def _harmed(content, harm, where, bits):
    at = len(content) - 1 - where % max(len(content), 1)
    if harm % 4 == 1:
        return content[:at]
    if harm % 4 == 2 and content:
        return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]
    return content + bytes([where, bits]) if harm % 4 == 3 else content


def _inflated(content, compression):
    """As much as inflates, and whether that is the whole of a sound stream."""
    if compression == "none":
        return content, True
    plain = b""
    while content:
        stream = zlib.decompressobj(31 if compression == "gzip" else 15)
        try:
            plain += stream.copy().decompress(content)
        except zlib.error:
            return plain + _before_damage(stream, content), False
        stream.decompress(content)
        content = stream.unused_data
        if not stream.eof or (content and compression == "zlib"):
            return plain, False
    return plain, True


def _before_damage(stream, content):
    plain = b""
    for at in range(len(content)):
        try:
            plain += stream.decompress(content[at : at + 1])
        except zlib.error:
            break
    return plain


def _payload_at(plain, at):
    """The payload of the record at this position, or None.

    The next record's header can pass for 8 bytes and their CRC. What follows it decides.
    """
    payload = _frame_at(plain, at)
    if payload is None or len(payload) != 8 or (after := _frame_at(plain, at + 12)) is None:
        return payload
    if len(after) != 8:
        return payload if _is_header(plain, at + 24) else None
    goes_on = at + 36 == len(plain) or _is_header(plain, at + 36)
    return None if goes_on and _frame_at(plain, at + 24) is None else payload


def _is_header(plain, at):
    return plain.startswith(header(int.from_bytes(plain[at : at + 8], "little")), at)


def _frame_at(plain, at):
    """The payload of the intact frame at this position, or None."""
    if at + 16 > len(plain):
        return None
    payload = plain[at + 12 : at + 12 + struct.unpack_from("<Q", plain, at)[0]]
    return payload if plain.startswith(frame(payload), at) else None


def _judge_raising(plain, is_sound, records, error, skipped):
    expected, at = [], 0
    while (payload := _payload_at(plain, at)) is not None:
        expected.append(payload)
        at += 16 + len(payload)
    assert records == expected and not skipped
    assert (error is None) == (is_sound and at == len(plain))
    assert error is None or (error.record, error.offset) == (len(records), at)


def _judge_skipping(plain, is_sound, records, error, skipped):
    """The records and the losses must tile the file, and no loss may start at an intact frame."""
    if error:
        assert "expected a TFRecord file" in error.reason
        assert not records and _payload_at(plain, 0) is None
        return
    at, waiting, losses = 0, records[::-1], skipped[::-1]
    while waiting or losses:
        payload = _payload_at(plain, at)
        if payload is not None:
            assert payload == waiting.pop()
            at += 16 + len(payload)
            continue
        loss = losses.pop()
        assert loss.offset == at
        if loss.size is None:
            assert not is_sound and not waiting and not losses
            return
        assert loss.size > 0
        at += loss.size
    assert is_sound and at == len(plain)


def _places(skipped):
    return [(loss.offset, loss.size) for loss in skipped]


def _check_loader(source, on_corrupt, records, error, skipped):
    losses = []

    def rows():
        with Loader(source(), bytes, _BATCH_SIZE, threads=0, on_corrupt=on_corrupt) as loader:
            for batch in loader:
                yield from batch["record"]
            losses.extend(loader.skipped)

    found, failure = drain(rows)
    assert type(failure) is type(error)
    if error:
        assert (failure.record, failure.offset) == (error.record, error.offset)
        assert found == records[: len(found)] and len(records) - len(found) < _BATCH_SIZE
    else:
        assert (found, _places(losses)) == (records, _places(skipped))


def _check_index(source, on_corrupt, compression, records, error, skipped):
    try:
        with Dataset(source(), bytes, on_corrupt=on_corrupt) as dataset:
            assert (len(dataset), _places(dataset.skipped)) == (len(records), _places(skipped))
            if compression == "none":
                assert dataset[::-1]["record"].tolist() == records[::-1]
    except CorruptRecordError as failure:
        assert error and (failure.record, failure.offset) == (error.record, error.offset)
    else:
        assert error is None
