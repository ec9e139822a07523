"""What the native decoder is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeAlias

from recordio.example._dtypes import Array, Kind, ValueType

Form: TypeAlias = Literal["fixed", "masked", "raw", "view", "ragged", "sparse", "padded"]
Parts: TypeAlias = list[Any]
"""What every column gave for one batch."""


class ColumnPlan(NamedTuple):
    """How to gather the values of one key. What the column gives depends on its form:

    - fixed, raw: an array `[B, *shape]`.
    - masked: that array and its mask.
    - view: a `Block` that holds each record's one bytes value.
    - padded: an array `[B, longest, *shape]`; from a feature list, that and the step counts.
    - ragged, sparse: the values, the records' splits, the steps' splits, the indices and the dense
      shape. Only a feature list has the third, and only the sparse form has the last two.
    """

    key: str
    in_lists: bool
    form: Form
    kind: Kind
    dtype: ValueType
    shape: tuple[int, ...] = ()
    required: bool = False
    # Whether a Feature with no kind counts as an empty list, and not as an absent key.
    empty_if_no_kind: bool = False
    # A record's default, or the value that pads. None stands for zeros.
    fill: Array | None = None
    # A view or ragged column then gives a pair: the above, and which records lack the key.
    marks_absent: bool = False
    # Bytes and text are then `PackedStrings`, and not an object array.
    packed: bool = False


class Result(NamedTuple):
    """One item of a batch: what `column` gave, or what `finish` makes of all the columns."""

    key: Hashable
    column: int
    finish: Callable[[Parts], Any] | None = None
