"""What every format gives to turn its blocks into arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from recordio.example._batch import Batch, empty_batch
from recordio.example._parser import Seeds, WaryParser
from recordio.example._schema import Schema, SpecMapping
from recordio.example.parse._plan import Mode
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.example.wire._packing import packed_payloads
from recordio.example.wire._strings import payload_array

Features: TypeAlias = "Mapping[str, Any] | Sequence[str] | type[bytes] | None"
"""What a user may ask for: specs, some keys, whole payloads, or everything."""


class Decode(Protocol):
    def __call__(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]: ...


class Decoder(NamedTuple):
    """Every field must pickle, and decoding must be thread-safe.

    Attributes:
        features: The specs of what the batches hold.
        decode: Cuts a block into consecutive batches of the given sizes, which may be 0. It
            raises `ParseError` with a faulty row of the block as `record`.
        has_python_steps: Whether it runs Python for each row, apart from what its codecs do.
    """

    features: Schema | type[bytes]
    decode: Decode
    has_python_steps: bool = False

    @property
    def runs_python(self) -> bool:
        """Whether decoding holds the GIL for each row."""
        specs = self.features.values() if isinstance(self.features, Schema) else ()
        return self.has_python_steps or any(
            spec._codec and spec._codec.runs_python for spec in specs
        )

    @property
    def row_bytes(self) -> int:
        """About how much memory the dense arrays of one decoded row take."""
        specs = self.features.values() if isinstance(self.features, Schema) else ()
        return sum(
            math.prod(size or 1 for size in spec._row_shape)
            * (spec.dtype.itemsize if isinstance(spec.dtype, np.dtype) else 8)
            for spec in specs
        )

    def decode_packed(self, block: Block) -> Batch:
        """One batch for Arrow."""
        return self.decode(block, [len(block)], mode="packed")[0]


def example_decoder(features: SpecMapping, wariness: Wariness | None = None) -> Decoder:
    parser = WaryParser(features, wariness)
    return Decoder(parser.features, parser._decode)


def _whole_payloads(
    block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
) -> list[Batch]:
    column_of = packed_payloads if mode == "packed" else payload_array
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    batches = [empty_batch() for _ in sizes]
    for batch, rows in zip(batches, bounds, strict=True):
        batch["record"] = column_of(block.cut(*rows))
    return batches


PAYLOAD_DECODER = Decoder(bytes, _whole_payloads)
