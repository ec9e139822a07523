"""What a reader of files says about a record that only seems to lack a feature."""

from __future__ import annotations

from typing import NamedTuple

from recordio.errors import ParseError
from recordio.example.parse._column_plan import ColumnPlan
from recordio.example.wire._walk import feature_counts, step_counts

NO_EXAMPLE = "the payload is not an Example or a SequenceExample"
PAYLOADS = "pass features=bytes to get the payloads as they are"


class Wariness(NamedTuple):
    """The remedy for each case.

    Attributes:
        twins: Keys that name both a feature and a feature list, so that either may be absent.
        converts: Whether whole floats may be read as integers. Not where the specs came from the
            files, since another kind then shows that they are wrong.
    """

    for_feature_list: str = "give its spec in a Schema's sequence_features"
    for_context: str = "give its spec among the features, not the sequence_features"
    for_other_message: str = PAYLOADS
    twins: frozenset[str] = frozenset()
    converts: bool = True

    def misplaced(self, plan: ColumnPlan, row: int) -> ParseError:
        if plan.in_lists:
            reason = "it is read as a feature list, but the record has it only in its context"
            return ParseError(f"{reason}; {self.for_context}", record=row, key=plan.key)
        reason = "it is read from the context, but the record has it only as a feature list"
        return ParseError(f"{reason}; {self.for_feature_list}", record=row, key=plan.key)

    def other_message(self, payload: bytes, row: int) -> ParseError:
        try:
            feature_counts(payload), step_counts(payload)
        except ParseError as damage:  # This makes the record one that may be skipped.
            damage.record = row
            return damage
        return ParseError(f"{NO_EXAMPLE}; {self.for_other_message}", record=row)
