"""What every format gives to turn its blocks into arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from recordio.example._batch import Batch, empty_batch
from recordio.example._parser import Seeds, WaryParser
from recordio.example._schema import Schema, SpecMapping
from recordio.example._spec_bases import Output, Spec
from recordio.example.parse._plan import Mode
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.example.wire._packing import packed_payloads
from recordio.example.wire._strings import payload_array

if TYPE_CHECKING:
    from recordio.example._undecoded import Columns

Features: TypeAlias = "Mapping[str, Any] | Sequence[str] | type[bytes] | None"
"""What a user may ask for: specs, some keys, whole payloads, or everything."""
FEW_THREADS = 8
"""As many as are of use where a tenth or more of the work is serial, as for all but images."""
_GUESSED_FRAMES = 64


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
        hidden_images: What a row gets from each costly codec that `features` does not show. A
            sequence's shape starts with its length, or None.
        columns: Gives a block's columns with their frames undecoded, where `features` does not
            show how.
    """

    features: Schema | type[bytes]
    decode: Decode
    has_python_steps: bool = False
    hidden_images: Sequence[Output] = ()
    columns: Callable[[Block], Columns] | None = None

    @property
    def _images(self) -> list[Output]:
        schema = self.features if isinstance(self.features, Schema) else Schema({})
        return [
            Output((None,) * (key in schema.sequence_features) + spec._row_shape, spec.dtype)
            for key, spec in schema.items()
            if _is_costly(spec)
        ] + list(self.hidden_images)

    @property
    def is_costly(self) -> bool:
        """Whether decoding takes far longer than reading and parsing do."""
        return bool(self._images)

    @property
    def useful_threads(self) -> int:
        """About how many threads it keeps busy before they wait for the GIL."""
        shapes = [shape for shape, _ in self._images]
        # Each thread holds batches, and only a known size shows how many of those fit.
        return 8 * FEW_THREADS if shapes and None not in itertools.chain(*shapes) else FEW_THREADS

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
        plain = (_bytes_of(spec._row_shape, spec.dtype) for spec in specs if not _is_costly(spec))
        # Other steps are about as large as their record, but frames can be far larger.
        return sum(plain) + sum(
            _bytes_of(shape, dtype) * (_GUESSED_FRAMES if None in shape[:-3] else 1)
            for shape, dtype in self._images
        )

    def decode_packed(self, block: Block) -> Batch:
        """One batch for Arrow."""
        return self.decode(block, [len(block)], mode="packed")[0]


def _is_costly(spec: Spec) -> bool:
    return spec._codec is not None and spec._codec.is_costly


def _bytes_of(shape: tuple[int | None, ...], dtype: Any) -> int:
    itemsize = dtype.itemsize if isinstance(dtype, np.dtype) else 8
    return math.prod(size or 1 for size in shape) * itemsize


def example_decoder(features: SpecMapping, wariness: Wariness | None = None) -> Decoder:
    parser = WaryParser(features, wariness)
    return Decoder(parser.features, parser._decode)


def _whole_payloads(
    block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
) -> list[Batch]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    batches = [empty_batch() for _ in sizes]
    for batch, rows in zip(batches, bounds, strict=True):
        if mode == "packed":
            batch["record"] = packed_payloads(block.cut(*rows))
        else:
            batch["record"] = payload_array(block, *rows)
    return batches


PAYLOAD_DECODER = Decoder(bytes, _whole_payloads)
