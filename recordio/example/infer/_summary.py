"""What a set of records holds, found without a schema."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from recordio.example._dtypes import Kind
from recordio.example.codecs._tensor import UNSUPPORTED_TYPES
from recordio.example.codecs._tensor_wire import NUMBER_CODES, STRING_CODE
from recordio.example.infer._survey import Tally
from recordio.example.wire._block import Block

_LOOKS = ("empty", "text", "png", "jpeg", "tensor", "binary")  # As the native enum orders them.
_TENSOR_TYPES = {
    STRING_CODE: "bytes",
    **UNSUPPORTED_TYPES,
    **{code: name for name, code in NUMBER_CODES.items()},
}


class Place(NamedTuple):
    """Where a record lies, as `Block.origin` gives it."""

    file: int
    record: int
    offset: int


@dataclasses.dataclass(frozen=True)
class FeatureSummary:
    """What one key held. A range is `(least, most)`, or None where there was nothing to measure.

    In a feature list, `nulls`, `empties` and `counts` describe the steps.

    Attributes:
        is_sequence: Whether it is a feature list of a SequenceExample.
        kinds: Each of "bytes", "float" and "int64" that was seen, with its first record, in the
            order of those records. An empty list has a kind too.
        records: How many records have the key, even as a null.
        nulls: How many Features have no kind.
        empties: How many Features have a kind and no value.
        counts: The range of the number of values, over the Features that have any.
        steps: The range of the number of steps in a feature list.
        range: The range of the numbers, without NaN.
        nans: How many values are NaN.
        sizes: The range of the length of a bytes value.
        looks: How many bytes values look like each of "png", "jpeg", "tensor" (a TensorProto),
            "text" (UTF-8 without control characters), "binary" and "empty". Zeros are left out.
        tensor_dtype: The name of the tensors' dtype, if they agree.
        tensor_shape: The tensors' shape, with None for a size that varies. None itself if the
            rank varies or is over 8.
    """

    key: str
    is_sequence: bool
    kinds: dict[str, Place]
    records: int
    nulls: int
    empties: int
    counts: tuple[int, int] | None
    steps: tuple[int, int] | None
    range: tuple[float, float] | None
    nans: int
    sizes: tuple[int, int] | None
    looks: dict[str, int]
    tensor_dtype: str | None
    tensor_shape: tuple[int | None, ...] | None


class Survey:
    """Statistics over blocks of payloads, in memory that does not grow with their number.

    Threads that share a survey take turns, so give each its own and `merge` them. The result does
    not depend on the order of blocks or merges, unless there are `too_many_keys`.

    Args:
        favoured: Keys to keep track of even if there are too many.
    """

    def __init__(self, favoured: Iterable[str] = ()) -> None:
        self._tally = Tally([key.encode() for key in favoured])
        self._lock = threading.Lock()

    def add(self, block: Block) -> None:
        """Take in records. One that is no Example adds to `others` and to nothing else."""
        with self._lock:
            self._tally.add(block)

    def merge(self, other: Survey) -> None:
        """Take in another survey's records."""
        if other is self:
            raise ValueError("a survey cannot be merged into itself")
        first, second = sorted((self._lock, other._lock), key=id)
        with first, second:
            self._tally.merge(other._tally)

    @property
    def records(self) -> int:
        return self.examples + self.others

    @property
    def examples(self) -> int:
        """How many records are Examples or SequenceExamples."""
        return self._tally.examples

    @property
    def others(self) -> int:
        """How many records are another message, or no valid protobuf."""
        return self._tally.others

    @property
    def payload(self) -> Literal["Example", "SequenceExample", "other"] | None:
        """What most records are, or None if there is none. One feature list makes a sequence."""
        tally = self._tally
        if not self.records:
            return None
        if tally.others > tally.examples - tally.blanks:  # Any message may be empty.
            return "other"
        return "SequenceExample" if tally.sequences else "Example"

    @property
    def first_other(self) -> tuple[Place, str | None] | None:
        """The first record that is no Example, and what is wrong if it is no valid protobuf."""
        with self._lock:
            place, cause = self._tally.first_stranger()
        return (Place(*place), cause) if self.others else None

    @property
    def too_many_keys(self) -> bool:
        """Whether some keys are missing from `features`, because of `KEY_LIMITS`."""
        return self._tally.overflows

    def features(self) -> list[FeatureSummary]:
        """The features by key, and then the feature lists by key."""
        with self._lock:
            found = self._tally.keys()
        summaries = (_summary(*each) for each in found)
        return sorted(summaries, key=lambda summary: (summary.is_sequence, summary.key))


def _span(least: Any, most: Any) -> tuple[Any, Any] | None:
    return (least, most) if least <= most else None


def _summary(
    key: str, is_sequence: bool, stats: dict[str, Any], firsts: dict[int, tuple[int, int, int]]
) -> FeatureSummary:
    contents = stats["contents"]
    looks = {look: count for look, count in zip(_LOOKS, contents["looks"], strict=True) if count}
    tensor: Any = contents["tensor"] if "tensor" in looks else {"code": -1, "rank": -1}
    shape = None
    if tensor["rank"] >= 0:
        shape = tuple(None if size < 0 else size for size in tensor["dims"][: tensor["rank"]])
    ends = [*(_span(**stats["ints"]) or ())]
    ends += _span(stats["least_float"], stats["most_float"]) or ()
    return FeatureSummary(
        key=key,
        is_sequence=is_sequence,
        kinds={
            Kind(kind).label: Place(*firsts[kind])
            for kind in sorted(firsts, key=firsts.__getitem__)
        },
        records=stats["records"],
        nulls=stats["nulls"],
        empties=stats["empties"],
        counts=_span(**stats["counts"]),
        steps=_span(**stats["steps"]),
        range=(min(ends), max(ends)) if ends else None,
        nans=stats["nans"],
        sizes=_span(**contents["sizes"]) if looks else None,
        looks=looks,
        tensor_dtype=_TENSOR_TYPES.get(tensor["code"]),
        tensor_shape=shape,
    )
