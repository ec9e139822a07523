"""From a survey to a schema, and a decoder that holds later records to what the survey saw."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch
from recordio.example._decoding import Decoder
from recordio.example._parser import Seeds, WaryParser
from recordio.example._schema import Schema
from recordio.example._spec_bases import Spec
from recordio.example._specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    RaggedFeature,
)
from recordio.example.infer._guard import Guard
from recordio.example.infer._summary import FeatureSummary, Place, Survey
from recordio.example.infer._survey import KEY_LIMITS
from recordio.example.parse._decoder import Leftover
from recordio.example.parse._diagnose import listed_keys, suggestion
from recordio.example.parse._first_fault import first_fault
from recordio.example.parse._plan import Mode
from recordio.example.parse._wariness import NO_EXAMPLE, PAYLOADS, Wariness
from recordio.example.wire._block import Block
from recordio.example.wire._walk import feature_counts, step_counts

KnownKeys: TypeAlias = tuple[frozenset[str], frozenset[str]]
"""The keys of the features, and those of the feature lists."""

_DTYPES = {"bytes": bytes, "float": "float32", "int64": "int64"}
SAMPLE_REMEDY = (
    "the schema was inferred from a sample of the records, so pass your own specs as features, or"
    " infer_schema(paths, max_bytes=None), which reads them all"
)


def spec_of(feature: FeatureSummary, examples: int) -> Spec | None:
    """The narrowest spec that reads a key in all `examples` records. None if its kinds differ."""
    if len(feature.kinds) > 1:
        return None
    dtype = _DTYPES[next(iter(feature.kinds), "bytes")]
    is_absent = feature.records < examples
    if not feature.kinds and not feature.is_sequence:
        return OptionalFeature((), dtype)
    least, most = feature.counts or (0, 0)
    if least != most or not most:
        return RaggedFeature(dtype)
    shape = () if most == 1 else (most,)
    if feature.is_sequence:
        if feature.nulls or feature.empties:
            return RaggedFeature(dtype)
        return FixedLenSequenceFeature(shape, dtype, allow_missing=is_absent)
    if feature.empties and shape:  # An empty list is a way to write a null only among scalars.
        return RaggedFeature(dtype)
    if is_absent or feature.nulls or feature.empties:
        return OptionalFeature(shape, dtype)
    return FixedLenFeature(shape, dtype)


def readable_schema(survey: Survey) -> Schema:
    """The specs of every key but those that change their kind, which no spec can read."""
    return Schema(*_specs(by_result_name(survey.features()), survey.examples))


def by_result_name(features: Sequence[FeatureSummary]) -> dict[str, FeatureSummary]:
    """Name the results. One dict cannot hold a feature and a feature list under the same key."""
    keys = {feature.key for feature in features}
    named: dict[str, FeatureSummary] = {}
    for feature in features:
        name = feature.key
        while feature.key and (name in named or (name != feature.key and name in keys)):
            name += "_list"
        named.setdefault(name, feature)
    return named


def twins_of(survey: Survey) -> frozenset[str]:
    """The keys that name both a feature and a feature list."""
    named = by_result_name(survey.features())
    return frozenset(feature.key for name, feature in named.items() if name != feature.key)


def _specs(
    named: dict[str, FeatureSummary], examples: int
) -> tuple[dict[str, Spec], dict[str, Spec]]:
    groups: tuple[dict[str, Spec], dict[str, Spec]] = {}, {}
    for name, feature in named.items():
        if (spec := spec_of(feature, examples)) is not None:
            is_renamed = name != feature.key
            groups[feature.is_sequence][name] = (
                RaggedFeature(spec.dtype, feature.key) if is_renamed else spec
            )
    return groups


def inferred_decoder(survey: Survey, keys: Sequence[str] | None, files: Sequence[str]) -> Decoder:
    """Decode `keys`, or everything, by what a survey of the named files saw.

    Raises:
        ParseError: The records are no Examples, or a key changes its kind.
        SchemaError: There are too many keys, or none, or one of `keys` was not seen.
    """
    if keys is None and survey.too_many_keys:
        raise SchemaError(
            f"a schema cannot be inferred from more than {KEY_LIMITS}; pass a list of the keys that"
            " you need as features"
        )
    named = by_result_name(survey.features())
    if survey.others and not named:
        raise stranger_error(survey, files)
    if keys is not None and survey.records:
        named = {key: named.get(key) or _refuse_unseen(key, named) for key in keys}
    elif survey.records and not named:
        raise SchemaError(f"no schema can be inferred, since the records are empty; {PAYLOADS}")
    for feature in named.values():
        if len(feature.kinds) > 1:
            raise _kinds_error(feature, files)
    schema = Schema(*_specs(named, survey.examples))
    context, lists = (
        frozenset(feature.key for feature in named.values() if feature.is_sequence == is_sequence)
        for is_sequence in (False, True)
    )
    known = (context, lists) if keys is None or not schema else None
    return Decoder(schema, _InferredParser(schema, known, twins_of(survey)).decode)


def decoder_of_any_lengths(schema: Schema) -> Decoder:
    """Like the decoder that `schema` was inferred for, but every list and step is ragged."""
    groups: tuple[dict[str, Spec], dict[str, Spec]] = {}, {}
    for name, spec in schema.items():
        is_kept = spec._form == "ragged" or not spec._row_shape
        groups[name in schema.sequence_features][name] = (
            spec if is_kept else RaggedFeature(spec.dtype)
        )
    context, lists = (
        frozenset(spec._value_key or name for name, spec in group.items()) for group in groups
    )
    widened = Schema(*groups)
    return Decoder(widened, _InferredParser(widened, (context, lists)).decode)


def stranger_error(survey: Survey, files: Sequence[str]) -> ParseError:
    """The error for a survey's first record that is no Example."""
    assert survey.first_other is not None
    place, cause = survey.first_other
    reason = f"{NO_EXAMPLE} ({cause or 'it holds some other message'})"
    error = _placed(f"{reason}, so no schema can be inferred; {PAYLOADS}", place, files)
    error._malformed = cause is not None
    return error


def _placed(reason: str, place: Place, files: Sequence[str], key: str | None = None) -> ParseError:
    return ParseError(reason, files[place.file], place.record, key, place.offset)


def _kinds_error(feature: FeatureSummary, files: Sequence[str]) -> ParseError:
    (expected, first), (found, place), *_ = feature.kinds.items()
    return _placed(
        f"expected {expected} values, as inferred from record {first.record} of"
        f" {files[first.file]!r}, found {found} values; no spec reads both, so pass a list of the"
        " other keys as features, or pass bytes and use decode_example",
        *(place, files, feature.key),
    )


def _refuse_unseen(key: str, seen: Iterable[str]) -> NoReturn:
    names = list(seen)
    reason = f"it is not among the keys in the sample, which are {listed_keys(names) or 'none'}"
    raise SchemaError(reason + (suggestion(key, names) or f"; {SAMPLE_REMEDY}"), key)


class _InferredParser:
    """A parser that, if it is given `known`, also refuses other keys."""

    def __init__(
        self, schema: Schema, known: KnownKeys | None, twins: frozenset[str] = frozenset()
    ) -> None:
        self._schema = schema
        self._known = known
        self._parser = WaryParser(schema, Wariness(twins=twins, converts=False)) if schema else None
        self._twins = twins
        self._guard = None if known is None else Guard(known)

    def decode(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]:
        if self._known is not None and self._parser is not None:
            # Where the parser read everything, the guard's pass has nothing to find.
            with contextlib.suppress(Leftover, ParseError):
                return self._parse(block, sizes, mode, strict=True)
        row = len(block) if self._guard is None else self._guard.first_unexpected(block)
        if row == len(block):
            return self._parse(block, sizes, mode)
        parse = functools.partial(self._parse, mode=mode)
        raise first_fault(self._refusal(block[row], row), parse, block, sizes)

    def _parse(
        self, block: Block, sizes: Sequence[int], mode: Mode, strict: bool = False
    ) -> list[Batch]:
        if self._parser is None:
            return [Batch() for _ in sizes]
        try:
            return self._parser._decode(block, sizes, None, mode, strict)
        except ParseError as error:
            if not error._malformed and error.key is not None:
                error.reason += f"; {SAMPLE_REMEDY}"
                error.args = (error.reason,)
            raise

    def _refusal(self, payload: bytes, row: int) -> ParseError:
        try:
            found = frozenset(feature_counts(payload)), frozenset(step_counts(payload))
        except ParseError as damage:
            damage.record = row
            return damage
        for keys, known in zip(found, self._known or found, strict=True):
            if unseen := keys - known:
                reason = f"the sample did not show this key, and it would be lost; {SAMPLE_REMEDY}"
                return ParseError(reason, record=row, key=min(unseen))
        reason = f"{NO_EXAMPLE}, unlike those that the schema was inferred from; {PAYLOADS}"
        return ParseError(reason, record=row)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._schema, self._known, self._twins)
