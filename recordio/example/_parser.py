"""Parsing serialized Examples and SequenceExamples into arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch, empty_batch
from recordio.example._dtypes import Array, untensored
from recordio.example._schema import Schema, SpecMapping
from recordio.example.parse._first_fault import first_fault
from recordio.example.parse._passes import block_decoder
from recordio.example.parse._plan import Mode, Plan
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block

Arrays: TypeAlias = dict[str, Any]
Seeds: TypeAlias = "Callable[[], Array] | None"
"""Gives a uint64 for each row of a block. It is called only if a codec asks."""

_BYTES_LIKE = (bytes, bytearray, memoryview)
_CACHED_KEY_SETS = 64
_CACHED_PER_KEY_SET = 4


class _Compiled:
    """A schema, compiled for batches or for single records."""

    def __init__(
        self,
        schema: Schema,
        sequential: bool,
        single: bool,
        wariness: Wariness | None = None,
        mode: Mode = "arrays",
    ) -> None:
        converts = wariness is not None and wariness.converts
        plan = Plan(schema, sequential, single, mode, converts)
        for key, spec in schema.features.items():
            if wariness is None and spec._form == "padded" and spec._needs_key:  # As TensorFlow.
                reason = "in an Example, FixedLenSequenceFeature needs allow_missing=True"
                raise SchemaError(reason, key)
        self.schema = schema
        self.has_lists = bool(schema.sequence_features)
        self._decoder = block_decoder(plan.columns, plan.results, single, wariness)
        self._wants_seeds = plan.wants_seeds

    def decode(
        self,
        block: Block,
        sizes: Sequence[int],
        mapping: type[Any],
        strict: bool = False,
        seeds: Seeds = None,
    ) -> list[Any]:
        drawn = seeds() if seeds and self._wants_seeds else None
        try:
            return self._decoder.decode(block, sizes, mapping, strict, drawn)
        except ParseError as error:
            again = functools.partial(self._decoder.decode, mapping=mapping, seeds=drawn)
            raise first_fault(error, again, block, sizes) from None

    def apart(self, block: Block) -> tuple[Arrays, Arrays, Arrays]:
        """The context, the sequences and their lengths."""
        groups: dict[str, Arrays] = {"context": {}, "sequence": {}, "lengths": {}}
        for key, value in self.decode(block, [len(block)], dict)[0].items():
            group, name = key if isinstance(key, tuple) else ("context", key)
            groups[group][name] = value
        return groups["context"], groups["sequence"], groups["lengths"]

    def merged(self, block: Block) -> Arrays:
        results: Arrays = self.decode(block, [len(block)], dict)[0]
        return _merge(results) if self.has_lists else results


def _merge(results: dict[Any, Any]) -> Batch:
    batch = empty_batch()
    batch.lengths = {}
    for key, value in results.items():
        group, name = key if isinstance(key, tuple) else ("context", key)
        (batch.lengths if group == "lengths" else batch)[name] = value
    return batch


def _compile(
    schema: Schema, single: bool, merged: bool, wariness: Wariness | None = None
) -> _Compiled:
    if merged:
        for key in schema.sequence_features:
            if key in schema.features:
                raise SchemaError(
                    "it is both a context and a sequence feature, but one dict cannot hold both;"
                    " leave one out, or use parse_sequence_example",
                    key,
                )
    return _Compiled(schema, not merged or bool(schema.sequence_features), single, wariness)


@functools.lru_cache(_CACHED_KEY_SETS)
def _recent(*keys_and_mode: object) -> list[tuple[tuple[Any, ...], _Compiled]]:
    """The specs that were last given for these keys, and what they compiled to."""
    return []


def _cached(features: Any, lists: Any, single: bool, merged: bool) -> _Compiled:
    if type(features) is Schema and lists is None:
        features, lists = features._features, features._sequence_features
    features, lists = {} if features is None else features, {} if lists is None else lists
    if type(features) is not dict or type(lists) is not dict:
        return _cached(Schema(features, lists), None, single, merged)
    # Specs are compared and not hashed, because comparing one with itself takes no call.
    recent = _recent(tuple(features), tuple(lists), single, merged)
    given = (*features.values(), *lists.values())
    for specs, compiled in recent:
        if specs == given:
            return compiled
    schema = Schema(features, lists)
    given = (*schema.features.values(), *schema.sequence_features.values())
    for specs, compiled in recent:  # TensorFlow's specs match only now that they are ours.
        if specs == given:
            return compiled
    compiled = _compile(schema, single, merged)
    recent[:] = [(given, compiled), *recent[: _CACHED_PER_KEY_SET - 1]]
    return compiled


def _unwrapped(serialized: Any) -> Any:
    serialized = untensored(serialized)
    is_scalar = isinstance(serialized, np.ndarray) and serialized.ndim == 0
    return serialized.item() if is_scalar else serialized


def _records(serialized: Any) -> tuple[Block, bool]:
    """Wrap the records, and say whether one was given alone."""
    if type(serialized) is not list:
        serialized = _unwrapped(serialized)
        if isinstance(serialized, _BYTES_LIKE):
            return Block.of((serialized,)), True
        if isinstance(serialized, str) or not isinstance(serialized, Iterable):
            raise TypeError(f"expected serialized records, found {type(serialized).__name__}")
    return Block.of(serialized), False


def _one_record(serialized: Any) -> Block:
    return Block.of((serialized if type(serialized) is bytes else _unwrapped(serialized),))


class Parser:
    """`parse_example` with its specs compiled once. It is thread-safe and picklable.

    The `parse_*` functions remember the specs that they compiled last, but convert TensorFlow's own
    specs at every call. A parser converts them once.

    Args:
        features: A dict of specs, or a `Schema`.

    Raises:
        SchemaError: `features` is empty, or its specs cannot be used together.
    """

    __slots__ = ("_batched", "_nullable", "_single")
    _wariness: Wariness | None = None

    def __init__(self, features: SpecMapping) -> None:
        self._batched = _compile(
            Schema(features), single=False, merged=True, wariness=self._wariness
        )
        self._single: _Compiled | None = None
        self._nullable: dict[Mode, _Compiled] = {}

    @property
    def features(self) -> Schema:
        """The specs that it parses."""
        return self._batched.schema

    def __call__(self, serialized: Any) -> Arrays:
        """Parse a sequence of records, or one alone, as `parse_example` does."""
        block, single = _records(serialized)
        return self._decode_single(block) if single else self._batched.merged(block)

    def _decode_single(self, block: Block) -> Arrays:
        """Decode a block of one record into results with no batch axis."""
        if self._single is None:
            self._single = _compile(self.features, single=True, merged=True)
        return self._single.merged(block)

    def _decode(
        self,
        block: Block,
        sizes: Sequence[int],
        seeds: Seeds = None,
        mode: Mode = "arrays",
        strict: bool = False,
    ) -> list[Batch]:
        """Decode consecutive batches of `sizes`, which share no memory.

        A ParseError's `record` is the first faulty row of `block`. `strict` is `BlockDecoder`'s.
        """
        compiled, has_lists = self._batched, self._batched.has_lists
        if mode != "arrays":
            compiled = self._nullable.get(mode) or self._nullable.setdefault(
                mode, _Compiled(self.features, has_lists, False, self._wariness, mode)
            )
        elif has_lists:
            return list(map(_merge, compiled.decode(block, sizes, dict, strict, seeds)))
        return compiled.decode(block, sizes, Batch, strict, seeds)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.features,)

    def __repr__(self) -> str:
        return f"Parser({self.features!r})"


class WaryParser(Parser):
    """For files. TensorFlow's answer to another message, or to a key in the wrong one of a
    SequenceExample's two maps, is a row without values. This refuses them.
    """

    def __init__(self, features: SpecMapping, wariness: Wariness | None = None) -> None:
        schema, wariness = Schema(features), wariness or Wariness()
        # Inference names a feature list so if its key is a feature's too.
        renamed = {
            key
            for name, spec in schema.sequence_features.items()
            if (key := spec._value_key) and name.startswith(f"{key}_list")
        }
        self._wariness = wariness._replace(twins=wariness.twins | renamed)
        super().__init__(schema)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.features, self._wariness)


def parse_example(serialized: Any, features: SpecMapping) -> Arrays:
    """Parse serialized Examples into a dict with one result for each feature.

    The records lie along each result's first axis. The results are writable and C-contiguous, and
    share no memory with `serialized` or each other.

    Payloads are read by protobuf's rules: fields come in any order, unknown ones are skipped, and
    the last entry for a key wins. Unknown groups may nest 100 deep.

    Args:
        serialized: An iterable of bytes-like records. As in TensorFlow, one record in place of it
            gives results without the first axis. Keep records out of numpy's `S` arrays, which drop
            trailing NULs.
        features: A dict of specs. Other features are skipped, and damage inside them may go
            unnoticed. A `Schema` with sequence features reads SequenceExamples into one `Batch`
            that has `lengths`.

    Raises:
        ParseError: A record is malformed or does not fit `features`. It names the first such one.
        SchemaError: `features` is empty, or its specs cannot be used together.
    """
    block, single = _records(serialized)
    return _cached(features, None, single, merged=True).merged(block)


def parse_single_example(serialized: Any, features: SpecMapping) -> Arrays:
    """Parse one serialized Example, as `parse_example` does but with no batch axis.

    A scalar is a 0-d array, or plain `bytes` or `str`.

    Args:
        serialized: One bytes-like record.
        features: A dict of specs, or a `Schema`.
    """
    return _cached(features, None, single=True, merged=True).merged(_one_record(serialized))


def parse_sequence_example(
    serialized: Any,
    context_features: SpecMapping | None = None,
    sequence_features: SpecMapping | None = None,
) -> tuple[Arrays, Arrays, Arrays]:
    """Parse serialized SequenceExamples into three dicts, as TensorFlow does.

    Args:
        serialized: An iterable of bytes-like records, or one alone for results with no batch axis.
        context_features: The specs of the context, or a `Schema` that holds both parts.
        sequence_features: The specs of the feature lists, as `Schema` describes them.

    Returns:
        `(context, sequences, lengths)`. For each sequence that is padded, `lengths` has the number
            of steps in each record.

    Raises:
        ParseError: A record is malformed or does not fit the specs.
        SchemaError: There are no specs, or one cannot be used where it is.
    """
    block, single = _records(serialized)
    compiled = _cached(context_features, sequence_features, single, merged=False)
    if not len(block):
        for key, spec in compiled.schema.features.items():
            if spec._form == "fixed" and spec._needs_key and all(spec._row_shape):
                raise ParseError("it is required, but the batch has no records", key=key)
    return compiled.apart(block)


def parse_single_sequence_example(
    serialized: Any,
    context_features: SpecMapping | None = None,
    sequence_features: SpecMapping | None = None,
) -> tuple[Arrays, Arrays]:
    """Parse one serialized SequenceExample into `(context, sequences)`, with no batch axis.

    Args:
        serialized: One bytes-like record.
        context_features: As for `parse_sequence_example`.
        sequence_features: As for `parse_sequence_example`.
    """
    compiled = _cached(context_features, sequence_features, single=True, merged=False)
    return compiled.apart(_one_record(serialized))[:2]
