"""Finds and decodes the images among a record's values, for `verify --images`."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.cli._inputs import Inputs
from recordio.errors import CorruptRecordError, ParseError
from recordio.example.codecs._image import decode_image
from recordio.example.codecs._image_formats import has_image_signature, open_image
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage

_SAMPLE_BYTES = 1 << 24
_SAMPLED_PER_BLOCK = 16


class BadImage(ParseError):
    """A value does not decode, in a record that is otherwise sound."""


class ImageCheck:
    """A sample tells which keys hold images, since a damaged one may not look like an image.

    Make it before the pass, which uses up a pipe. Threads may share it.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        values: collections.Counter[str] = collections.Counter()
        images: collections.Counter[str] = collections.Counter()
        self._image_keys: set[str] = set()
        for key, _, data in self._sample():
            values[key] += bool(data)
            images[key] += has_image_signature(data)
            if key not in self._image_keys and _opens(data):
                self._image_keys.add(key)
        sampled = [key for key, count in values.items() if count]
        self._image_keys.update(key for key in sampled if 2 * images[key] >= values[key])
        self._plain_keys = {key for key in sampled if not images[key]}

    def _sample(self) -> Iterator[tuple[str, str, bytes]]:
        with contextlib.suppress(CorruptRecordError, OSError):  # The pass reports them.
            for block in self._inputs.source.sampler.sample(_SAMPLE_BYTES, salvage=True):
                if isinstance(block, Block):
                    for row in range(min(len(block), _SAMPLED_PER_BLOCK)):
                        with contextlib.suppress(ParseError):
                            yield from self._strings(block, row)

    def _strings(self, block: Block, row: int) -> Iterator[tuple[str, str, bytes]]:
        for key, value in self._inputs.upkeep.values(block.cut(row, row + 1)).items():
            for place, data in _bytes_in(value):
                yield key, place, data

    def _is_image(self, key: str, data: bytes) -> bool:
        if key in self._image_keys:
            return True
        return _opens(data) if key in self._plain_keys else has_image_signature(data)

    def check(self, block: Block, unsound: Collection[int]) -> tuple[int, dict[int, Damage]]:
        """Count the images that decode, and give each row's first one that does not."""
        decoded, faults = 0, {}
        for row in range(len(block)):
            for key, place, data in () if row in unsound else self._strings(block, row):
                if not self._is_image(key, data):
                    continue
                check_cancelled()
                try:
                    decode_image(data, dtype="uint8")
                except ParseError as error:
                    fault = BadImage(place + error.reason, record=row, key=key)
                    faults[row] = self._inputs.source.place(fault, block)
                    break
                decoded += 1
        return decoded, faults


def _opens(data: bytes) -> bool:
    """Raw memory may start like an image by chance, so its header must hold too."""
    if not has_image_signature(data):
        return False
    try:
        open_image(data)
    except ParseError:
        return False
    return True


def _bytes_in(value: Any) -> Iterator[tuple[str, bytes]]:
    """Each bytes value, with the words that place it among those of its key."""
    if isinstance(value, bytes):
        yield "", value
    elif isinstance(value, list):
        for step, values in enumerate(value):
            for place, data in _bytes_in(values):
                yield f"step {step}: {place}", data
    elif isinstance(value, np.ndarray) and value.dtype == object:
        for at, data in enumerate(value):
            yield f"value {at}: " if len(value) > 1 else "", data
