"""Runs a codec over the bytes values of a batch, with their seeds and the images they follow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Array, zero_of
from recordio.example._following import Leader
from recordio.example._nulls import with_nulls
from recordio.example._spec_bases import Codec
from recordio.example.parse._column_plan import Parts
from recordio.example.parse._finish import row_holding
from recordio.example.wire._block import Block

if TYPE_CHECKING:
    from recordio.example.codecs._image import ImageCodec

_MAX_PADDING = 1 << 30  # As for lists of numbers.
_HALF, _ODD = np.uint64(32), np.uint64(0xD6E8FEB86659FD93)


class Values(NamedTuple):
    """The bytes values of some rows, and how many each row has, unless each has one."""

    block: Block
    counts: Array | None = None

    @classmethod
    def of_view(cls, part: Any) -> Values:
        if len(part) == 3:
            return cls(part[0], part[1].reshape(-1))
        block, absent = part
        if absent is None or not absent.any():
            return cls(block)
        return cls(block.select(np.flatnonzero(~absent).tolist()), (~absent).astype(np.int64))

    def splits(self) -> Array:
        if self.counts is None:
            return np.arange(len(self.block) + 1)
        splits = np.zeros(len(self.counts) + 1, np.int64)
        np.cumsum(self.counts, out=splits[1:])
        return splits

    def paired_with(self, leaders: Values) -> Block:
        """For each value, the leader at the same step of its row, or else the row's last one.

        In a row that has no leader, a value leads itself.
        """
        ours, theirs = self.splits(), leaders.splits()
        if np.array_equal(ours, theirs):
            return leaders.block
        places = np.arange(ours[-1])
        rows = np.repeat(np.arange(len(ours) - 1), np.diff(ours))
        picks = np.minimum(theirs[rows] + places - ours[rows], theirs[rows + 1] - 1)
        picks = np.where(picks < theirs[rows], theirs[-1] + places, picks)
        return Block.join([leaders.block, self.block]).select(picks.tolist())


def _salt_of(key: str) -> np.uint64:
    import hashlib

    digest = hashlib.blake2b(key.encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


class Decoding:
    """A codec under the key of its result. A follower draws as its `leader` does."""

    def __init__(self, key: str, codec: Codec, leader: Leader | None = None) -> None:
        self.key, self.codec = key, codec
        self._drawer = key if leader is None else leader.name
        self._salt = _salt_of(self._drawer) if codec.wants_seeds else np.uint64(0)

    def decode(self, values: Values, seeds: Array | None, leaders: Values | None) -> Array:
        """`seeds` has one for each row. A ParseError's `record` counts the values."""
        seeds = self._own(seeds, values.counts) if self.codec.wants_seeds else None
        if leaders is None:
            return self.codec.decode(values.block, seeds)
        codec = cast("ImageCodec", self.codec)
        return codec.decode_beside(values.block, seeds, values.paired_with(leaders))

    def _own(self, seeds: Array | None, counts: Array | None) -> Array:
        if seeds is None:
            raise SchemaError(
                "a random fit draws from the seed and the epoch of a Loader, and here there is"
                " none; read it through a Loader, or use a fixed fit such as CenterCrop()",
                self._drawer,
            )
        seeds = seeds ^ self._salt
        for _ in range(2):
            seeds = (seeds ^ (seeds >> _HALF)) * _ODD
        return seeds if counts is None else seeds.repeat(counts)


class Encoded(NamedTuple):
    """The steps that finish a "view" column. Errors count records within the batch."""

    decoding: Decoding
    column: int
    leader: int | None
    single: bool

    def _decode(self, parts: Parts) -> tuple[Array, Values]:
        values = Values.of_view(part := parts[self.column])
        leaders = None if self.leader is None else Values.of_view(parts[self.leader])
        try:
            return self.decoding.decode(values, parts[-1], leaders), values
        except ParseError as error:
            error.key = self.decoding.key
            if (place := error.record) is not None:
                error.record = row_holding(splits := values.splits(), place)
                if len(part) == 3:
                    error.reason = f"step {place - splits[error.record]}: {error.reason}"
            raise

    def rows(self, parts: Parts) -> Any:
        arrays, _ = self._decode(parts)
        if not self.single:
            return with_nulls(arrays, parts[self.column][1])
        return arrays[0] if None in self.decoding.codec.output.shape else arrays[0, ...]

    def ragged_steps(self, parts: Parts) -> Any:
        arrays, values = self._decode(parts)
        if self.single:
            return arrays
        return with_nulls(RaggedArray._unchecked(arrays, values.splits()), parts[self.column][2])

    def padded_steps(self, parts: Parts) -> Array:
        arrays, (_, counts) = self._decode(parts)
        if self.single or counts is None:
            return arrays
        shape = (len(counts), int(counts.max(initial=0)), *arrays.shape[1:])
        if shape[0] * shape[1] == len(arrays):
            return arrays.reshape(shape)
        if (shape[0] * shape[1] - len(arrays)) * arrays[:1].nbytes > _MAX_PADDING:
            reason = "padding the batch to this record's length would add more than 1 GiB"
            longest, key = int(counts.argmax()), self.decoding.key
            raise ParseError(f"{reason}; use smaller batches", record=longest, key=key)
        padded = np.zeros(shape, arrays.dtype)
        if arrays.dtype == object:
            padded.fill(zero_of(self.decoding.codec.output.dtype))
        padded[np.arange(shape[1]) < counts[:, np.newaxis]] = arrays
        return padded
