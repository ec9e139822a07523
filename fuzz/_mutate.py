"""Mutations that keep an input's structure. Most blind ones only break the outermost length."""

from fuzz._inputs import SEPARATOR
from tests.support.wire import varint

_ROOM = 24


def mutate(data, rng, mutate_bytes, is_protobuf):
    """Change one part. `mutate_bytes(data, max_size)` is the fuzzer's own mutation."""
    parts = data.split(SEPARATOR)
    if len(parts) < 2 or rng.random() < 0.15:
        return mutate_bytes(data, len(data) + 4 * _ROOM)
    at = rng.randrange(len(parts)) if rng.random() < 0.2 else rng.randrange(1, len(parts))
    if at and rng.random() < 0.08:
        _rearrange(parts, at, rng)
    elif at and is_protobuf:
        parts[at] = _message(parts[at], rng, mutate_bytes)
    else:
        parts[at] = mutate_bytes(parts[at], len(parts[at]) + (_ROOM if at else 1))
    return SEPARATOR.join(parts)


def _rearrange(items, at, rng):
    """Drop, move or repeat an item."""
    item = items.pop(at)
    for _ in range(rng.randrange(3)):
        items.insert(rng.randint(min(at, 1), len(items)), item)


def _message(data, rng, mutate_bytes):
    """Change something at any depth, and put the lengths around it right."""
    fields = _fields(data)
    if not fields or rng.random() < 0.1:
        return mutate_bytes(data, len(data) + _ROOM)
    at = rng.randrange(len(fields))
    tag, content, whole = fields[at]
    pieces = [field[2] for field in fields]
    if rng.random() < 0.1:
        _rearrange(pieces, at, rng)
    elif content is None:
        pieces[at] = mutate_bytes(whole, len(whole) + _ROOM)
    else:
        content = _message(content, rng, mutate_bytes)
        pieces[at] = tag + varint(len(content), rng.random() < 0.03) + content
    return b"".join(pieces)


def _fields(data):
    """Each field's tag, its content if it is delimited, and all its bytes. None for no message."""
    fields, at = [], 0
    while at < len(data):
        start = at
        tag, after_tag = _varint(data, at)
        if tag < 8 or tag & 7 not in (0, 1, 2, 5):
            return None
        value, at = _varint(data, after_tag)
        content = data[at : at + value] if tag & 7 == 2 else None
        at = {0: at, 1: after_tag + 8, 2: at + value, 5: after_tag + 4}[tag & 7]
        if at > len(data):
            return None
        fields.append((data[start:after_tag], content, data[start:at]))
    return fields


def _varint(data, at):
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return 0, len(data) + 1
