"""What a format is asked to gather."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from recordio.example._dtypes import Array, Kind, ValueType

if TYPE_CHECKING:
    from recordio.example._lookups import Lookup

Form: TypeAlias = Literal["fixed", "masked", "raw", "view", "ragged", "sparse", "padded"]
Parts: TypeAlias = list[Any]
"""What every column gave for one batch, and last the rows' seeds or None."""


class ColumnPlan(NamedTuple):
    """How to gather the values of one key. What the column gives depends on its form:

    - fixed, raw: an array `[B, *shape]`.
    - masked: that array and its mask.
    - view: a `Block` that holds each record's one bytes value, and the marks.
    - padded: an array `[B, longest, *shape]`; from a feature list, that and the step counts.
    - ragged, sparse: the values, the records' splits, the steps' splits, the indices, the dense
      shape and the marks. Only a feature list has the third, and only the sparse form the next two.

    In a feature list, each step of these two forms is one bytes value:

    - raw: an array `[B, longest, *shape]` that is padded with zeros, and the step counts.
    - view: a `Block` of all the records' steps, the step counts, and the marks.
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
    # The marks then say which records lack the key. Otherwise they are None.
    marks_absent: bool = False
    # Bytes and text are then `PackedStrings`, and not an object array.
    packed: bool = False
    # Whether an integer column also takes floats that are whole numbers.
    takes_floats: bool = False
    # It takes bytes or int64 lists, and gives their ids. `dtype` is then int64, as `fill` is.
    lookup: Lookup | None = None


class Stored(NamedTuple):
    """A field that every record of a file has. In `shape`, one size may be None, and varies."""

    dtype: ValueType
    shape: tuple[int | None, ...] = ()
    is_array: bool = False  # It is the format's own way to store an array's memory.


class Result(NamedTuple):
    """One item of a batch: what `column` gave, or what `finish` makes of all the columns."""

    key: Any
    column: int
    finish: Callable[[Parts], Any] | None = None
