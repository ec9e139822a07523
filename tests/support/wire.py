"""Writes Examples byte by byte, as encoders do or in the odd ways that protobuf also allows.

A feature is `(kind, values)`, where floats are their 32 bits. A feature list is a list of those.
"""

import struct

NO_KIND, BYTES, FLOAT, INT64 = range(4)
# A varint, fixed64, delimited and fixed32 field, a group, and fields 1 and 2 as fixed64.
_UNKNOWN = [b"\x20\x81\x01", b"\x2912345678", b"\x32\x02\xff\xff", b"\x3d1234", b"\x43\x08\x01\x44"]
_UNKNOWN += [b"\x0912345678", b"\x1112345678", b"\xa2\x06\x00"]


def varint(value, padding=0):
    value %= 2**64
    septets = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    septets += [0] * min(padding, 10 - len(septets))
    return bytes([septet | 0x80 for septet in septets[:-1]] + septets[-1:])


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature_of(values):
    """The feature for a list of Python values, by the type of the first."""
    if isinstance(values, tuple):
        return values
    if values and isinstance(values[0], float):
        return FLOAT, [struct.unpack("<I", struct.pack("<f", value))[0] for value in values]
    return (BYTES if values and isinstance(values[0], bytes) else INT64), list(values)


class Encoder:
    """Writes the usual encoding. Given `rng`, it departs from that at each choice by `oddness`."""

    def __init__(self, rng=None, oddness=0.0):
        self._rng = rng
        self._oddness = oddness

    def example(self, features, lists=None):
        parts = self._map(1, features, self._feature)
        if lists is not None:
            more = self._map(2, lists, self._feature_list)
            parts = more + parts if self._odd() else parts + more
        return self._message(parts)

    def _odd(self):
        return self._rng is not None and self._rng.random() < self._oddness

    def _field(self, number, content):
        return varint(number << 3 | 2, self._odd()) + varint(len(content), self._odd()) + content

    def _message(self, fields):
        fields = list(fields)
        if self._odd():
            fields.insert(self._rng.randint(0, len(fields)), self._rng.choice(_UNKNOWN))
        return b"".join(fields)

    def _split(self, items):
        at = self._rng.randint(0, len(items)) if self._odd() else None
        return [items] if at is None else [items[:at], items[at:]]

    def _nested(self, number, fields):
        """A message in one piece or two, which a parser must merge."""
        return [self._field(number, self._message(piece)) for piece in self._split(fields)]

    def _map(self, number, values, fields_of):
        items = list(values.items())
        if self._odd():
            self._rng.shuffle(items)
        overridden = [
            (key, [self._decoy()] * 2 if number == 2 else self._decoy())
            for key, _ in items
            if self._odd()
        ]
        entries = [self._entry(key, fields_of(value)) for key, value in overridden + items]
        return self._nested(number, entries)

    def _entry(self, key, value_fields):
        keys = [] if not key and self._odd() else [self._field(1, key.encode())]
        if keys and self._odd():
            keys.insert(0, self._field(1, b"a"))
        values = [] if not value_fields and self._odd() else self._nested(2, value_fields)
        return self._field(1, self._message(values + keys if self._odd() else keys + values))

    def _decoy(self):
        kind = self._rng.randrange(4)
        return kind, [b"decoy" if kind == BYTES else 7] * self._rng.choice([0, 1, 1, 3, 70])

    def _feature_list(self, steps):
        return [self._field(1, self._message(self._feature(step))) for step in steps]

    def _feature(self, feature):
        kind, values = feature_of(feature)
        if kind == NO_KIND:
            return []
        replaced = self._decoy() if self._odd() else (kind, [])
        before = [] if replaced[0] == kind else self._feature(replaced)
        return before + self._nested(kind, self._list(kind, values))

    def _list(self, kind, values):
        if kind == BYTES:
            return [self._field(1, value) for value in values]
        fields = []
        for run in self._split(values):
            if kind == FLOAT:
                tag, items = b"\x0d", [struct.pack("<I", value) for value in run]
            else:
                tag, items = b"\x08", [varint(value, 3 * self._odd()) for value in run]
            if self._odd():
                fields += [tag + item for item in items]
            elif items or self._odd():
                fields.append(self._field(1, b"".join(items)))
        return fields


def example(features, lists=None):
    """The usual encoding of an Example, or with `lists` of a SequenceExample."""
    return Encoder().example(features, lists)


def long_list(rng, count):
    """Integers in stretches: of one value, of short ones, or of short and long ones mixed."""
    values = []
    while len(values) < count:
        size, bits = rng.choice([1, 5, 40, 300]), rng.choice([7, 14, 28, 63])
        negatives = rng.choice([0, 0.05, 0.5, 1])
        stretch = [rng.getrandbits(rng.randint(0, bits)) for _ in range(size)]
        stretch = [
            rng.choice([-1, ~each]) if rng.random() < negatives else each for each in stretch
        ]
        values += stretch if rng.random() < 0.7 else stretch[:1] * size
    return values[:count]
