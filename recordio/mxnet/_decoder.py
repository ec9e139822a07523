"""The header and content of packed records as raw columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from recordio.errors import ParseError, SchemaError, _malformed
from recordio.example._decoding import PAYLOAD_DECODER, Decoder, Features
from recordio.example._field_decoding import Gather, field_decoder
from recordio.example._spec_bases import Spec
from recordio.example._specs import FixedLenFeature
from recordio.example.parse._column_plan import ColumnPlan, Stored
from recordio.example.wire._block import Block
from recordio.mxnet._fields import Fields, strings
from recordio.mxnet._packing import header_fault

_FIELDS = {
    "data": Stored(bytes),
    "label": Stored(np.dtype(np.float32), (None,)),
    "id": Stored(np.dtype(np.uint64)),
    "id2": Stored(np.dtype(np.uint64)),
}


def decoder_for(features: Features, label_shape: Callable[[], tuple[int, ...]]) -> Decoder:
    """`label_shape` reads the first record, so it is called only if no spec says the shape."""

    def own_spec(key: str) -> Spec:
        return FixedLenFeature(label_shape() if key == "label" else (), _FIELDS[key].dtype)

    if features is bytes:
        return PAYLOAD_DECODER
    return field_decoder(_Columns(), features, ("data", "label", "id"), own_spec)


class _Columns:
    title: ClassVar[str] = "a .rec file"
    fields: Mapping[str, Stored] = _FIELDS

    def unknown(self, key: str) -> SchemaError:
        return SchemaError(
            "a .rec file has only 'data', 'label', 'id' and 'id2'; features=bytes gives the whole"
            " records",
            key,
        )

    def finishes(self, plan: ColumnPlan) -> bool:
        is_as_stored = plan.key == "data" or plan.dtype == np.uint64
        return plan.form == "fixed" and not plan.shape and plan.key != "label" and is_as_stored

    def gatherer(self, plans: Sequence[ColumnPlan]) -> Gather:
        return partial(_gather, [(plan, self.finishes(plan)) for plan in plans])


def _gather(
    plans: Sequence[tuple[ColumnPlan, bool]], block: Block, sizes: Sequence[int]
) -> Iterator[list[Any]]:
    if sum(sizes) > len(block) or min(sizes, default=0) < 0:
        raise ValueError(f"cannot cut {len(block)} records into batches of {list(sizes)}")
    fields, start = Fields(block), 0
    if (valid := len(fields.data)) < sum(sizes):
        hint = "features=bytes reads records that were not made by pack"
        raise _malformed(f"{header_fault(block[valid])}; {hint}", valid)
    for size in sizes:
        yield [_column(plan, is_done, fields, start, start + size) for plan, is_done in plans]
        start += size


def _column(plan: ColumnPlan, is_done: bool, fields: Fields, start: int, stop: int) -> Any:
    if plan.key == "label":
        if (width := fields.width) >= 0:
            return fields.label[start * width : stop * width].copy(), width
        splits = fields.splits[start : stop + 1]
        return fields.label[splits[0] : splits[-1]].copy(), splits - splits[0]
    values: Any
    if plan.key != "data":
        values = getattr(fields, plan.key)[start:stop].copy()
    elif plan.form == "view":
        return fields.data.cut(start, stop)
    else:
        try:
            values = strings(fields.data.cut(start, stop), plan.dtype is str, plan.packed)
        except ParseError as error:
            error.record, error.key = start + (error.record or 0), plan.key
            raise
    return values if is_done else (values, 1)
