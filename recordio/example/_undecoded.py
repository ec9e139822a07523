"""Parsed records whose frames are still encoded, so that they can be counted or chosen first."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch, lengths_of
from recordio.example._batch_rows import Path, key_of, leaves, unpadded
from recordio.example._decoding import Decoder
from recordio.example._dtypes import Array
from recordio.example._following import followed
from recordio.example._schema import Schema
from recordio.example._spec_bases import Codec, EncodedSpec, Output, Spec
from recordio.example._specs import ImageFeature, RaggedFeature
from recordio.example.parse._encoded import Decoding, Encoded
from recordio.example.wire._block import Block
from recordio.example.wire._strings import payload_array


class Column(NamedTuple):
    """One feature of some records. A sequence is a `RaggedArray` of steps, and never padded.

    Attributes:
        owner: What it shares with the sequences that have the same steps. None if it is none.
        others: Further values that `finish` needs, which have the same rows.
        finish: Decodes `[values, *others]`, or any choice of their rows and steps, with a seed
            for each row. A ParseError's `record` is the row.
        unpadded: Gives each row's count of steps, where dense values may hide padding.
    """

    values: Any
    owner: Path | None = None
    others: Sequence[Any] = ()
    finish: Callable[[Sequence[Any], Array | None], Any] | None = None
    unpadded: Callable[[], Array] | None = None


Columns: TypeAlias = dict[Path, Column]


def columns_of(batch: Batch) -> Columns:
    """Of a decoded batch, where only `lengths` and folders of ragged values show the sequences."""
    columns, lengths = {}, lengths_of(batch)
    for path, values in leaves(batch):
        if (counts := lengths.get(key_of(path))) is not None:
            columns[path] = Column(unpadded(values, counts), ())
        else:
            is_sequence = isinstance(values, RaggedArray) and len(path) > 1
            columns[path] = Column(values, path[:1] if is_sequence else None)
    return columns


class _AsStored(Codec):
    output = Output((None,), bytes)

    def decode(self, values: Block, seeds: Array | None = None) -> Array:
        return payload_array(values, 0, len(values))

    def encode(self, value: Any) -> bytes:
        return bytes(value)


class _StoredBytes(EncodedSpec):
    _required: ClassVar[tuple[str, ...]] = ()

    def __init__(self, value_key: str | None = None) -> None:
        super().__init__(_AsStored(), value_key)


class SchemaColumns:
    """The columns of a schema. `decoder_for` gives the decoder of any specs for the same files."""

    def __init__(self, decoder: Decoder, decoder_for: Callable[[Schema], Decoder]) -> None:
        schema = decoder.features if isinstance(decoder.features, Schema) else Schema({})
        self._schema = schema
        self._decodings: dict[str, tuple[Decoding, str | None]] = {}
        context = {key: self._stand_in(key, spec, False) for key, spec in schema.features.items()}
        lists = {key: self._stand_in(key, s, True) for key, s in schema.sequence_features.items()}
        plain = Schema(context, lists)
        self._decoder = decoder if plain == schema else decoder_for(plain)

    def _stand_in(self, key: str, spec: Spec, in_lists: bool) -> Spec:
        if spec._form == "padded" and not in_lists:  # Its padding could not be told from values.
            rows = map(RaggedFeature.UniformRowLength, spec._unit or ())
            return RaggedFeature(spec.dtype, None, rows, "int64")
        if isinstance(spec, ImageFeature) or (
            isinstance(spec, EncodedSpec) and in_lists and spec._codec.layout != "memory"
        ):
            fitted, leader = followed(self._schema, key, spec, in_lists)
            self._decodings[key] = Decoding(key, fitted._codec, leader), leader and leader.name
            return _StoredBytes(spec.value_key)
        return spec

    def __call__(self, block: Block) -> Columns:
        (batch,) = self._decoder.decode(block, [len(block)])
        columns = columns_of(batch)
        for key, spec in self._schema.items():
            is_sequence = spec._form == "padded" or key in self._schema.sequence_features
            column = Column(columns[key,].values, () if is_sequence else None)
            if key in self._decodings:
                decoding, leader = self._decodings[key]
                others = [] if leader is None else [batch[leader]]
                column = column._replace(
                    others=others, finish=functools.partial(_decoded, decoding)
                )
            columns[key,] = column
        return columns


def _decoded(decoding: Decoding, columns: Sequence[Any], seeds: Array | None) -> Any:
    parts: list[Any] = [
        (Block.of(column.values), column.row_lengths(), None)
        if isinstance(column, RaggedArray)
        else (Block.of(column), None)
        for column in columns
    ]
    encoded = Encoded(decoding, 0, 1 if len(parts) > 1 else None, single=False)
    finish = encoded.ragged_steps if isinstance(columns[0], RaggedArray) else encoded.rows
    return finish([*parts, seeds])
