"""From a split such as `train[:80%]+test` to ranges of records in shards."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from recordio.integrations.tfds._folder import Split

_TERM = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_BOUND = re.compile(r"(-?\d[\d_]{0,24})(shard)?|(-?(?:\d{1,3}(?:\.\d*)?|\.\d+))(%)")
_FORMS = "'train', 'train[:80%]', 'train[10:20]', 'train[:2shard]', 'train+test' or 'all'"


class Portion(NamedTuple):
    """The records from `start` to `stop` in a shard that should have `total`."""

    path: str
    start: int
    stop: int
    total: int


def portions_of(split: str, splits: Mapping[str, Split]) -> list[Portion]:
    """At least one portion, which is empty if the split is.

    Raises:
        ValueError: `split` is malformed, unknown or out of range.
    """
    if not isinstance(split, str):
        raise TypeError(f"split must be a str such as {_FORMS}, found {split!r}")
    portions = [portion for term in split.split("+") for portion in _term(term.strip(), splits)]
    if not portions:
        raise ValueError(f"dataset_info.json lists no shard for the split {split!r}")
    return [each for each in portions if each.start < each.stop] or portions[:1]


def _term(term: str, splits: Mapping[str, Split]) -> Iterator[Portion]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise _malformed(term)
    name, selector = match.groups()
    if name not in splits and (name != "all" or selector is not None):
        known = ", ".join(map(repr, splits)) or "none"
        raise ValueError(f"there is no split {name!r} to take from; the splits are {known}")
    for files, counts in [splits[name]] if name in splits else splits.values():
        start, stop = (0, sum(counts)) if selector is None else _range(term, selector, counts)
        for file, count in zip(files, counts, strict=True):
            first = min(max(start, 0), count)
            yield Portion(file, first, max(min(stop, count), first), count)
            start, stop = start - count, stop - count


def _range(term: str, selector: str, counts: tuple[int, ...]) -> tuple[int, int]:
    texts = [text.strip() for text in selector.split(":")]
    units = {unit for text in texts for unit in ("%", "shard") if text.endswith(unit)}
    if len(units) > 1 or len(texts) > 2 or (len(texts) == 1 and units != {"shard"}):
        raise _malformed(term)
    unit = units.pop() if units else ""
    # As in TFDS, one bound's unit serves both: [10:20%] is from 10% to 20%.
    texts = [text and text.removesuffix(unit) + unit for text in texts]
    if not all(_BOUND.fullmatch(text) for text in texts if text):
        raise _malformed(term)
    try:
        bounds = [_position(text, unit, counts) if text else None for text in texts]
    except ValueError:
        raise _malformed(term) from None
    size = len(counts) if unit == "shard" else sum(counts)
    # Rounding would let a share just past the whole slip through in a small split.
    is_past = unit == "%" and any(abs(float(text[:-1])) > 100 for text in texts if text)
    if is_past or any(abs(bound or 0) > size for bound in bounds) or bounds == [size]:
        noun = "shards" if unit == "shard" else "records"
        raise ValueError(f"the split {term!r} is out of range for {size} {noun}")
    start, stop, _ = slice(bounds[0], bounds[-1]).indices(size)
    if unit == "shard":
        return sum(counts[:start]), sum(counts[: start + 1 if len(bounds) == 1 else stop])
    return start, stop


def _position(text: str, unit: str, counts: tuple[int, ...]) -> int:
    number = text.removesuffix(unit)
    # Halves go to the even number, as in TFDS.
    return round(float(number) * sum(counts) / 100) if unit == "%" else int(number)


def _malformed(term: str) -> ValueError:
    return ValueError(f"expected a split such as {_FORMS}, found {term!r}")
