"""What `inspect` finds out about records, whether they are Examples or have fixed fields."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from recordio.example._arrays import RaggedArray
from recordio.example._decoding import Decoder
from recordio.example._dtypes import Array, type_name
from recordio.example._schema import Schema
from recordio.example._spec_bases import Spec
from recordio.example.encode._encode import Encoder
from recordio.example.infer._infer import by_result_name, readable_schema
from recordio.example.infer._summary import FeatureSummary, Place, Survey
from recordio.example.wire._block import Block

Span = tuple[Any, Any] | None

_ANYWHERE = Place(0, 0, 0)


def _joined(spans: Iterable[Span]) -> Span:
    known = [span for span in spans if span is not None]
    return (min(span[0] for span in known), max(span[1] for span in known)) if known else None


def _span_of(values: Array) -> Span:
    return (values.min().item(), values.max().item()) if values.size else None


class Facts:
    """About any number of records, in memory that does not grow with it.

    Attributes:
        sizes: The least and the greatest size of a payload.
        opaque: How many payloads were not looked into, since they are not of the usual kind.
        survey: Of the Examples, or of the fields that hold bytes and strings.
        numbers: The fields that hold numbers.
    """

    def __init__(self) -> None:
        self.records = self.opaque = 0
        self.sizes: Span = None
        self.survey = Survey()
        self.numbers: dict[str, FeatureSummary] = {}

    @classmethod
    def of(cls, block: Block, columns: Decoder | None, is_usual: bool) -> Facts:
        """`columns` is None for Examples.

        Raises:
            ParseError: `columns` cannot decode a record.
        """
        facts = cls()
        facts.records, facts.sizes = len(block), _span_of(block.extents()[:, 1])
        if columns is None:
            facts.survey.add(block)
        elif not is_usual:
            facts.opaque = len(block)
        elif len(block):
            facts._add_batch(columns.decode(block, [len(block)])[0], columns.features)
        return facts

    def _add_batch(self, batch: dict[str, Any], specs: Any) -> None:
        strings = {key: batch[key] for key in batch if specs[key].dtype in (bytes, str)}
        for key in batch.keys() - strings.keys():
            self.numbers[key] = _numbers(key, batch[key])
        if strings:  # As Examples, they are recognised by the code that knows images and tensors.
            with contextlib.closing(Encoder(None).batch(strings).blocks()) as blocks:
                for block in blocks:
                    self.survey.add(block)

    def merge(self, other: Facts) -> None:
        self.records += other.records
        self.opaque += other.opaque
        self.sizes = _joined([self.sizes, other.sizes])
        self.survey.merge(other.survey)
        for key, theirs in other.numbers.items():
            ours = self.numbers.get(key)
            self.numbers[key] = theirs if ours is None else _merged(ours, theirs)


def _numbers(key: str, column: Any) -> FeatureSummary:
    if isinstance(column, RaggedArray):
        values, bounds = column.flat_values, np.arange(len(column) + 1)
        for splits in column.nested_row_splits:
            bounds = splits[bounds]
        counts = np.diff(bounds) * int(np.prod(values.shape[1:]))
    elif column.dtype == object:
        values = np.concatenate([row.reshape(-1) for row in column])
        counts = np.array([row.size for row in column])
    else:
        values, counts = column, np.full(len(column), column[0].size)
    nans = int(np.isnan(values).sum()) if values.dtype.kind == "f" else 0
    return FeatureSummary(
        key=key,
        is_sequence=False,
        kinds={values.dtype.name: _ANYWHERE},
        records=len(counts),
        nulls=0,
        empties=int((counts == 0).sum()),
        counts=_span_of(counts[counts > 0]),
        steps=None,
        range=_span_of(values[~np.isnan(values)] if nans else values),
        nans=nans,
        sizes=None,
        looks={},
        tensor_dtype=None,
        tensor_shape=None,
    )


def _merged(one: FeatureSummary, other: FeatureSummary) -> FeatureSummary:
    return dataclasses.replace(
        one,
        records=one.records + other.records,
        empties=one.empties + other.empties,
        counts=_joined([one.counts, other.counts]),
        range=_joined([one.range, other.range]),
        nans=one.nans + other.nans,
    )


@dataclasses.dataclass
class Description:
    """What the records hold.

    Attributes:
        payload: "other" if most are not of the usual kind, and None if there is no record.
        strangers: How many records are not of the kind that `payload` names.
        features: By the name that a batch gives them.
        schema: It lacks a key that no spec can read.
    """

    payload: str | None
    strangers: int
    features: dict[str, FeatureSummary]
    schema: Schema


def describe_examples(facts: Facts) -> Description:
    survey = facts.survey
    if survey.payload == "other":
        return Description("other", 0, {}, Schema({}))
    features = {
        name: dataclasses.replace(
            feature,
            kinds={kind.replace("float", "float32"): at for kind, at in feature.kinds.items()},
        )
        for name, feature in by_result_name(survey.features()).items()
    }
    return Description(survey.payload, survey.others, features, readable_schema(survey))


def describe_fields(facts: Facts, payload: str, widest: Any, usual: Any) -> Description:
    """`widest` has the specs that decoded the records, and `usual` those of a plain `Loader`."""
    if facts.opaque * 2 > facts.records:
        return Description("other", 0, {}, Schema({}))
    found = {feature.key: feature for feature in facts.survey.features()} | facts.numbers
    features, specs = {}, {}
    for key, spec in widest.items():
        feature = found.get(key) or _numbers(key, RaggedArray(np.empty(0), [0]))
        features[key] = dataclasses.replace(feature, kinds={type_name(spec.dtype): _ANYWHERE})
        if key in usual:
            specs[key] = usual[key] if _fits(feature, usual[key]) else spec
        elif feature.range not in (None, (0, 0)):
            specs[key] = spec
    return Description(payload, facts.opaque, features, Schema(specs))


def _fits(feature: FeatureSummary, spec: Spec) -> bool:
    if spec._form != "fixed":
        return True
    size = int(np.prod(spec._unit or ()))
    return feature.counts in (None, (size, size))
