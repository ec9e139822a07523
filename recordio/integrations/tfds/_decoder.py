"""Turns the flat keys of TFDS's Examples back into its nested features."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds, WaryParser
from recordio.example._spec_bases import Output, Spec
from recordio.example._undecoded import Column, Columns
from recordio.example.parse._finish import each_batch
from recordio.example.parse._plan import Mode
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.integrations.tfds._choices import PICTURES, Choice
from recordio.integrations.tfds._features import FeatureInfo, nested
from recordio.integrations.tfds._readers import Reader, check_lengths, readers_for

_Siblings = dict[tuple[str, ...], tuple[str, Array]]


class NestedParser:
    """Decodes blocks into batches of nested dicts. It pickles, and threads may share it.

    Raises:
        SchemaError: One of the leaves cannot be decoded.
    """

    def __init__(self, choices: Sequence[Choice], defers: bool = False) -> None:
        self._choices, self._readers = choices, readers_for(choices, defers)
        specs: dict[str, Spec] = {}
        for key, spec in (each for reader in self._readers for each in reader.specs):
            if specs.setdefault(key, spec) != spec:
                raise SchemaError("a value_key needs its bytes, so give it False in decode", key)
        self.parser = WaryParser(specs, Wariness(converts=False))
        self.runs_python = any(reader.runs_python for reader in self._readers)
        costly = (reader.leaf for reader in self._readers if reader.is_costly)
        self.images = [Output((*leaf.sequences, *leaf.shape), leaf.dtype) for leaf in costly]
        self._wants_seeds = any(reader.wants_seeds for reader in self._readers)

    def decode(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]:
        assert mode == "arrays"  # Tables are read from paths, which give the stored keys.
        assemble = functools.partial(
            self._assemble, seeds() if seeds and self._wants_seeds else None
        )
        return each_batch(assemble, self.parser._decode(block, sizes, seeds), sizes)

    def _assemble(self, seeds: Array | None, columns: Batch, start: int, rows: int) -> Batch:
        own = None if seeds is None else seeds[start : start + rows]
        results = []
        siblings: _Siblings = {}
        for reader in self._readers:
            leaf = reader.leaf
            try:
                result = reader.read(columns, own)
                _check_steps(leaf, result, siblings)
            except ParseError as error:
                error.key = leaf.key
                raise
            results.append((leaf.path, result))
        return Batch._of(nested(results))

    @lazy
    def _deferring(self) -> NestedParser:
        return NestedParser(self._choices, defers=True)

    def columns(self, block: Block) -> Columns:
        """Every leaf, with images and the encoded steps of sequences still as they are stored."""
        (parsed,) = self._deferring.parser._decode(block, [len(block)], None)
        columns: Columns = {}
        siblings: _Siblings = {}
        for reader in self._deferring._readers:
            leaf, keys = reader.leaf, reader.encoded_keys()
            try:
                if keys and (leaf.sequences or leaf.kind in PICTURES or reader.is_costly):
                    values, *others = (parsed[key] for key in keys)
                    finish = functools.partial(_finished, reader)
                    column = Column(values, leaf._owner, others, finish)
                else:
                    column = Column(reader.read(parsed, None), leaf._owner)
                _check_steps(leaf, column.values, siblings)
            except ParseError as error:
                error.key = leaf.key
                raise
            columns[leaf.path] = column
        return columns


def _check_steps(leaf: FeatureInfo, result: Any, siblings: _Siblings) -> None:
    if leaf._owner is not None and not leaf.optional:
        first = siblings.setdefault(leaf._owner, (leaf.key, result.row_splits))
        check_lengths(result.row_splits, *first, leaf.sequences[0])


def _finished(reader: Reader, columns: Sequence[Any], seeds: Array | None) -> Any:
    return reader.read(Batch._of(zip(reader.encoded_keys(), columns, strict=True)), seeds)
