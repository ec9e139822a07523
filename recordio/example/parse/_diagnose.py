"""Explains why a record does not fit its schema. Only failures come here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from recordio.errors import ParseError
from recordio.example._dtypes import Kind, type_name
from recordio.example.codecs._raw import size_fault
from recordio.example.parse._column_plan import ColumnPlan
from recordio.example.wire._walk import feature_counts, has_foreign_fields, step_counts

_SHOWN_KEYS = 20
_SHOWN_KEY_LENGTH = 80
_COMPARED_KEYS = 2000


class Misfit(NamedTuple):
    """What the scanner found in place of what a column needs."""

    problem: str  # "missing", "kind", "count", "size" or "range".
    kind: int
    amount: int  # Of values, or for "size" of bytes.
    step: int  # Negative outside a feature list.
    value: int | float  # For "range".


def diagnose(plan: ColumnPlan, misfit: Misfit, payload: bytes, row: int) -> ParseError:
    try:
        features, lists = feature_counts(payload), step_counts(payload)
    except ParseError as damage:  # It is the likelier cause, and makes the record one to skip.
        damage.record = row
        return damage
    if misfit.problem == "missing":
        reason = _missing(plan, features, lists, payload)
    elif misfit.problem == "kind":
        reason = _wrong_kind(plan, misfit)
    elif misfit.problem == "count":
        reason = _wrong_count(plan, misfit)
    elif misfit.problem == "size":
        reason = size_fault(plan.shape, np.dtype(plan.dtype), misfit.amount)
    else:
        reason = f"expected values that fit {type_name(plan.dtype)}, found {misfit.value!r}"
    if misfit.step >= 0:
        reason = f"step {misfit.step}: {reason}"
    return ParseError(reason, record=row, key=plan.key)


def _values(count: int, kind: int) -> str:
    return f"{count} {Kind(kind).label} value{'' if count == 1 else 's'}"


def _wrong_kind(plan: ColumnPlan, misfit: Misfit) -> str:
    if plan.lookup:
        return f"expected bytes or int64 values, found {_values(misfit.amount, misfit.kind)}"
    reason = f"expected {plan.kind.label} values, found {_values(misfit.amount, misfit.kind)}"
    if plan.takes_floats and misfit.kind == Kind.FLOAT:
        return f"{reason}; only whole numbers that fit become integers, so use a float dtype"
    if plan.form in ("raw", "view"):
        dense = "FixedLenSequenceFeature" if plan.in_lists else "FixedLenFeature"
        return f"{reason}; use {dense} or RaggedFeature for a list of numbers"
    if plan.shape and (misfit.kind, misfit.amount) == (Kind.BYTES, 1):
        return f"{reason}; use RawFeature, TensorFeature or ImageFeature if it holds an array"
    return reason


def _wrong_count(plan: ColumnPlan, misfit: Misfit) -> str:
    encoded = plan.form in ("raw", "view")
    kind = misfit.kind if plan.lookup and misfit.kind else plan.kind
    expected = _values(1 if encoded else math.prod(plan.shape), kind)
    if plan.form == "padded" and not plan.in_lists:
        return f"expected a multiple of {expected}, found {misfit.amount}"
    found = misfit.amount if misfit.kind else "a Feature with no kind"
    if encoded:
        return f"expected {expected}, found {found}"
    if misfit.amount or plan.in_lists:
        return f"expected {expected}, found {found}; use RaggedFeature if the length varies"
    return f"expected {expected}, found {found}; use OptionalFeature if it may be empty"


def _missing(
    plan: ColumnPlan, features: Collection[str], lists: Collection[str], payload: bytes
) -> str:
    own, other = (lists, features) if plan.in_lists else (features, lists)
    if plan.key in own:
        return "it is required, but its Feature has no kind; use OptionalFeature or a default_value"
    if plan.key in other:
        if plan.in_lists:
            return "it is a context feature, not a feature list"
        return "it is a feature list of a SequenceExample; give its spec in sequence_features"
    if not features and not lists and has_foreign_fields(payload):
        return "it is missing, and the payload is not an Example: it holds some other message"
    noun = "feature lists" if plan.in_lists else "features"
    if not own:
        return f"it is required, but the record has no {noun}"
    reason = f"it is required, but the record has only the {noun} {listed_keys(own)}"
    return reason + suggestion(plan.key, own)


def suggestion(key: str, present: Iterable[str]) -> str:
    """A clause that names the key most like `key`, or nothing."""
    import difflib

    candidates = [each for each in itertools.islice(present, _COMPARED_KEYS) if _is_short_key(each)]
    close = _is_short_key(key) and difflib.get_close_matches(key, candidates, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _is_short_key(key: str) -> bool:
    return len(key) <= _SHOWN_KEY_LENGTH


def listed_keys(keys: Collection[str]) -> str:
    shown = ", ".join(
        repr(key) if _is_short_key(key) else f"{key[:_SHOWN_KEY_LENGTH]!r}..."
        for key in sorted(keys)[:_SHOWN_KEYS]
    )
    return shown if len(keys) <= _SHOWN_KEYS else f"{shown} and {len(keys) - _SHOWN_KEYS} more"
