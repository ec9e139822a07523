"""The dict that a loader yields."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np

from recordio.example._dtypes import Array
from recordio.example._pytrees import register_batch

# Why an attribute is unknown, and the remedy. Pickles hold the keys.
_CAUSES = {
    "rebuilt": "this Batch was made from bare items, as Accelerate and DistributedDataParallel"
    " make theirs; read it before that, or have `transform` store what you need under a key",
    "resized": "the batch's rows or steps were changed; set batch.{name} where you change them",
    "moved": "the transform took batch[rows] and then returned a dict, whose rows may be in another"
    " order; return the Batch that batch[rows] gave, with your keys set on it",
    "uncounted": "only a Dataset or a Loader gives it, and with a shuffle buffer only once the"
    " records are counted; call len(loader) before the loop",
    "unmixed": "only a Loader of a Mix gives it",
    "traced": "JAX traces this function, or returned this batch from one, and one trace serves"
    " every batch; read it outside and pass in what you need",
}
_REBUILT = dict.fromkeys(("pad", "lengths", "rng"), "rebuilt")


class _UnknownIndex(RuntimeError, AttributeError):
    """Libraries ask `hasattr(value, "index")` to tell sequences and tables from other things."""


class _DefaultPad:
    """The `pad` of a batch on which it was not set."""

    def __get__(self, batch: Batch | None, owner: type | None = None) -> int:
        if batch is None:
            return 0
        batch._refuse_if_unknown("pad")
        return batch._lent_pad


class Batch(dict[str, Any]):
    """A dict with one array for each feature, which has the records along its first axis.

    A loader never reuses or changes a batch's arrays. `batch[rows]`, for a mask, a list of numbers
    or a slice, is a `Batch` of those rows.

    If you change the number of rows or steps yourself, set the attributes to match. One that no
    longer describes the arrays raises `RuntimeError` until it is set again. Reorder rows only with
    `batch[rows]`, since no other way can be noticed.

    Args:
        items: What `dict` takes. Another `Batch` passes on its attributes.
        **arrays: Further items.

    Attributes:
        pad: How many rows at the end are filler. Only `last_batch="pad"` adds any.
    """

    pad: int = _DefaultPad()  # type: ignore[assignment]
    # Holds `pad` during a transform, so that it shows whether the transform has set it.
    _lent_pad = 0
    # The cause for each attribute that has no default. Copies share it, so it is only replaced.
    _unknown: Mapping[str, str] = {}
    # The seed, epoch, rank and step. Making a generator costs more than parsing a small batch,
    # so that waits until someone asks.
    _entropy: tuple[int, ...] = (0, 0, 0, 0)
    _index: Array | range | None = None  # A range costs less, until someone asks.
    _source: Array | None = None
    _gave_rows = False

    def __init__(self, items: Any = None, /, **arrays: Any) -> None:
        if items is not None:
            self.update(items)
            # Frameworks copy a mapping as `type(batch)(items)`, which leaves its attributes behind.
            vars(self).update(vars(items) if isinstance(items, Batch) else {"_unknown": _REBUILT})
        if arrays:
            self.update(arrays)

    @staticmethod
    def _of(items: Any) -> Batch:
        """A new batch, with no filler and no lengths."""
        batch = empty_batch()
        batch.update(items)
        return batch

    def __getitem__(self, key: Any) -> Any:
        if type(key) is str or not (isinstance(key, (slice, list, range)) or _shape_of_array(key)):
            return _item(self, key)
        return self._rows(key)

    def _rows(self, rows: Any) -> Batch:
        from recordio.example._batch_rows import key_of, leaves, positions, taken

        counts = {
            key_of(path): int(shape[0]) for path, value in leaves(self) if (shape := _shape(value))
        }
        if len(set(counts.values())) > 1:
            raise ValueError(f"the batch's arrays differ in their numbers of rows: {counts}")
        count = next(iter(counts.values()), 0)
        if isinstance(rows, slice):
            picks = np.arange(*rows.indices(count))
        else:
            picks = positions(rows.cpu() if hasattr(rows, "cpu") else rows, count)
        result = self._with_items(taken(self, picks))
        attributes = vars(result)
        attributes.pop("_lent_pad", None)
        attributes.pop("_gave_rows", None)
        self._gave_rows = True
        if attributes.get("lengths"):
            result.lengths = taken(self.lengths, picks)
        if self._index is not None:
            index = np.asarray(self._index, np.int64)
            result._index = index[picks] if len(index) == count else None
        if self._source is not None:
            result._source = self._source[picks] if len(self._source) == count else None
        if pad := attributes.get("pad", self._lent_pad):
            is_filler = picks >= count - pad
            result.pad = int(is_filler.sum())
            if is_filler[: len(picks) - result.pad].any():
                result._forget("resized", "pad")
        return result

    @property
    def index(self) -> Array:
        """Each row's position in its `Dataset`. Filler has that of the row that it repeats."""
        if isinstance(index := self._index, range):
            index = self._index = np.arange(index.start, index.stop)
        return self._for_rows("index", index, "uncounted")

    @index.setter
    def index(self, positions: Array) -> None:
        self._index = positions

    @property
    def source(self) -> Array:
        """The number of each row's source in its `Mix`."""
        return self._for_rows("source", self._source, "unmixed")

    @source.setter
    def source(self, numbers: Array) -> None:
        self._source = numbers

    def _for_rows(self, name: str, numbers: Array | None, lack: str) -> Array:
        if numbers is None:
            cause = _CAUSES[self._unknown.get(name) or self._unknown.get("rng", lack)]
        elif self and (len(numbers),) not in (shape[:1] for shape in self._shapes().values()):
            cause = _CAUSES["resized"]
        else:
            return numbers
        raise _UnknownIndex(f"batch.{name} is unknown: {cause.format(name=name)}")

    @functools.cached_property
    def lengths(self) -> dict[str, Array]:
        """For each dense sequence feature, the number of steps in each record."""
        self._refuse_if_unknown("lengths")
        return {}

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """A generator fixed by the loader's seed and by the batch's epoch, rank and step."""
        self._refuse_if_unknown("rng")
        return np.random.Generator(np.random.PCG64(self._seeds(0)))

    def _refuse_if_unknown(self, name: str) -> None:
        if cause := self._unknown.get(name):
            raise RuntimeError(f"batch.{name} is unknown: {_CAUSES[cause].format(name=name)}")

    def _forget(self, cause: str, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)
        self._unknown = {**self._unknown, **dict.fromkeys(names, cause)}

    def _forget_rows(self, kept: Container[str]) -> None:
        """All that tells of each row, apart from the attributes in `kept`."""
        attributes = vars(self)
        held = {"pad": "_lent_pad", "lengths": "lengths", "index": "_index", "source": "_source"}
        for name, where in held.items():
            if name not in kept and where not in kept:
                value = attributes.pop(where, None)
                if value is not None and (name != "lengths" or value):
                    self._forget("moved", name)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: shape for key, value in self.items() if (shape := _shape(value))}

    def _seeds(self, purpose: int) -> np.random.SeedSequence:
        # Words of a fixed width, so that no two tuples run together into the same entropy.
        words = np.array([*self._entropy, purpose], "<u8").view("<u4")
        return np.random.SeedSequence(words.tolist())

    def _with_items(self, items: Any) -> Batch:
        """A batch of other arrays that keeps this one's attributes."""
        batch = empty_batch()
        batch.update(items)
        batch.__dict__.update(self.__dict__)
        return batch

    def copy(self) -> Batch:
        """A batch with the same arrays and attributes. The arrays are not copied."""
        return self._with_items(self)

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """A copy with its tensors and `lengths` on a torch device. Lightning calls this."""
        batch = self._with_items(_moved(dict(self), device, non_blocking))
        if "lengths" in vars(self):
            batch.lengths = _moved(self.lengths, device, non_blocking)
        return batch


# `Batch()` without the cost of `__init__`, which shows in small batches.
empty_batch: Callable[[], Batch] = functools.partial(dict.__new__, Batch)


_item = dict.__getitem__


def _shape_of_array(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


class Loan:
    """Notes what `pad` and `lengths` describe, before a transform may change the arrays."""

    __slots__ = ("_arrays", "_lengths", "_rows")

    def __init__(self, batch: Batch) -> None:
        attributes = batch.__dict__
        self._arrays, self._lengths = {**batch}, {**attributes.get("lengths", {})}
        self._rows = _shape(next(iter(batch.values()), None))[:1]
        if "pad" in attributes:
            batch._lent_pad = attributes.pop("pad")

    def settle(self, batch: Batch) -> None:
        """Make unknown what the transform has outdated and not set again."""
        attributes, has_other_rows = batch.__dict__, self._has_other_rows(batch)
        if (pad := attributes.pop("_lent_pad", 0)) and "pad" not in attributes:
            batch.pad = pad
            if has_other_rows:
                batch._forget("resized", "pad")
        for key, lengths in attributes.get("lengths", {}).items():
            old, new = self._arrays.get(key), batch.get(key)
            if lengths is self._lengths.get(key) and (
                has_other_rows or (new is not old and _is_cut(_shape(old), _shape(new), lengths))
            ):
                batch._forget("resized", "lengths")
                break

    def _has_other_rows(self, batch: Batch) -> bool:
        """Whether an old key has, or else every key. A new one may hold anything."""
        has_old_rows = False
        for key, value in batch.items():
            is_untouched = value is self._arrays.get(key) and type(value) is np.ndarray
            if is_untouched or (rows := _shape(value)[:1]) == self._rows:
                has_old_rows = True
            elif rows and key in self._arrays:
                return True
        return not has_old_rows


def lengths_of(columns: Any) -> Mapping[str, Array]:
    """The `lengths` of any mapping. A `Batch` of bare items has none, like the dict it was."""
    if isinstance(columns, Batch) and columns._unknown.get("lengths") == "rebuilt":
        return vars(columns).get("lengths") or {}
    return getattr(columns, "lengths", None) or {}


def _is_cut(before: tuple[int, ...], after: tuple[int, ...], lengths: Any) -> bool:
    """Whether a sequence feature has lost real steps, and is otherwise laid out as it was."""
    is_shorter = len(after) > 1 and after[2:] == before[2:] and after[1:2] < before[1:2]
    return is_shorter and bool((lengths > after[1]).any())


def _shape(value: Any) -> tuple[int, ...]:
    if (shape := getattr(value, "shape", None)) is not None:
        return tuple(shape)
    if isinstance(value, dict):
        return next(filter(None, map(_shape, value.values())), ())
    if (shape := getattr(value, "dense_shape", None)) is not None:
        return tuple(shape)
    return (len(value),) if hasattr(value, "__len__") and not isinstance(value, str | bytes) else ()


def _moved(value: Any, device: Any, non_blocking: bool) -> Any:
    """Reaches all that Lightning and Accelerate would, since they leave the whole to `Batch.to`."""
    if hasattr(value, "to"):
        # Objects of the user's own may take no more than a device, and may move in place.
        moved = value.to(device, non_blocking=True) if non_blocking else value.to(device)
        return value if moved is None else moved
    if isinstance(value, Mapping):
        items = {key: _moved(item, device, non_blocking) for key, item in value.items()}
        if not isinstance(value, dict):
            return type(value)(items)  # type: ignore[call-arg]
        value = copy.copy(value)
        value.update(items)
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {bytes, str}:
        parts = [_moved(item, device, non_blocking) for item in value]
        return getattr(value, "_make", type(value))(parts)
    elif dataclasses.is_dataclass(type(value)):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            part = _moved(getattr(value, field.name), device, non_blocking)
            object.__setattr__(value, field.name, part)
    return value


register_batch(Batch)
