"""The dtypes that read strings and integers as int64 ids."""

from __future__ import annotations

import operator
import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array, untensored
from recordio.example._packed import PackedStrings
from recordio.example._spec_bases import Frozen
from recordio.example.wire._block import Block
from recordio.example.wire._ids import IdTable
from recordio.example.wire._packing import block_of

_KERAS_UNKNOWN = "[UNK]"
_SHOWN_BYTES = 80


class Lookup(Frozen):
    """A dtype that gives an int64 id for each string. An integer counts as its decimal text."""

    _table: IdTable

    def _ids(self, values: Any) -> Array:
        """The ids of a `Block`, `PackedStrings`, an array or Python values, in their shape.

        Raises:
            ParseError: A value has no id. Its `record` counts the values in C order.
        """
        if isinstance(values, Block):
            shape: tuple[int, ...] = (len(values),)
        elif isinstance(values, PackedStrings):
            shape, values = values.shape, block_of(values)
        elif isinstance(values, np.ndarray) and values.dtype.kind in "iu":
            shape, values = values.shape, values.reshape(-1)
        else:
            items = np.array(values, object)
            shape, values = items.shape, Block.of(map(_text, items.flat, range(items.size)))
        table = self._table
        ids = table.of_strings(values) if isinstance(values, Block) else table.of_integers(values)
        if len(ids) < len(values):
            raise self._unknown(values[len(ids)], len(ids))
        return ids.reshape(shape)

    def _unknown(
        self, word: Any, record: int, key: str | None = None, step: int = -1
    ) -> ParseError:
        shown = str(word)
        if isinstance(word, bytes):
            shown = f"{word[:_SHOWN_BYTES].decode(errors='backslashreplace')!r}"
            shown += "..." * (len(word) > _SHOWN_BYTES)
        reason = f"{shown} is not in the vocabulary; add it, or give unknown words an id with oov=1"
        return ParseError(f"step {step}: {reason}" if step >= 0 else reason, record=record, key=key)


class Hashed(Lookup):
    """A dtype that gives the int64 ids of `tf.strings.to_hash_bucket_fast`.

    They are also those of Keras's `Hashing` without `salt` or `mask_value`: FarmHash's
    Fingerprint64 modulo `buckets`. A stored integer is hashed as its decimal text, and a spec's
    `default_value` is hashed too. Padding is 0, which is also an id. A writer refuses this dtype.

    Args:
        buckets: The number of ids, from 1 to `2**63 - 1`.
    """

    _required: ClassVar[tuple[str, ...]] = ("buckets",)
    buckets: int

    def __init__(self, buckets: int) -> None:
        buckets = _count(buckets, "buckets", 1, 63)
        self._set(buckets=buckets, _table=IdTable(buckets, ()))


class Vocabulary(Lookup):
    """A dtype that gives the int64 ids of Keras's `StringLookup`: `words[i]` has `oov + i`.

    Words match byte for byte, with `str` as UTF-8. A stored integer is looked up as its decimal
    text, and a spec's `default_value` is looked up too. Padding is 0, which is also an id. The
    table takes 80 bytes for each word beside the words, and threads share it. A writer refuses this
    dtype.

    Args:
        words: Distinct `str` or `bytes` values in a fixed order. A list from Keras's
            `get_vocabulary()` works as it is: its `oov` leading "[UNK]" stand for the unknown ids.
        oov: The number of ids for unknown words, which get their id under `Hashed(oov)`. With 0, an
            unknown word is a `ParseError` that names it.

    Raises:
        SchemaError: `words` is empty or has no order, or a word is repeated or is no string.
    """

    _required: ClassVar[tuple[str, ...]] = ("words",)
    _optional: ClassVar[dict[str, Any]] = {"oov": 1}
    words: tuple[str | bytes, ...]
    oov: int

    def __init__(self, words: Iterable[str | bytes], oov: int = 1) -> None:
        oov, words = _count(oov, "oov", 0, 62), _words(untensored(words))
        has_unknown = len(words) >= oov and all(word == _KERAS_UNKNOWN for word in words[:oov])
        try:
            texts = tuple(map(_text, words[oov * has_unknown :]))
        except ParseError as error:
            raise SchemaError(error.reason) from None
        if len(set(texts)) < len(texts):
            word, times = Counter(texts).most_common(1)[0]
            raise SchemaError(f"expected distinct words, found {reprlib.repr(word)} {times} times")
        self._set(words=words, oov=oov, _table=IdTable(oov, texts))

    def __str__(self) -> str:
        """For messages. The repr has every word."""
        return f"a Vocabulary of {len(self.words):,} words"


def _count(value: Any, name: str, least: int, bits: int) -> int:
    is_integer = isinstance(value, (int, np.integer)) and not isinstance(value, bool)
    if not is_integer or not least <= operator.index(value) < 2**bits:
        raise SchemaError(
            f"{name} must be an integer from {least} to 2**{bits} - 1, found {value!r}"
        )
    return operator.index(value)


def _words(given: Any) -> tuple[str | bytes, ...]:
    if isinstance(given, (str, bytes, os.PathLike)) or not isinstance(given, Iterable):
        raise SchemaError(
            f"expected a list of words, found {reprlib.repr(given)}; for a file of them, pass"
            " Path(name).read_bytes().splitlines()"
        )
    if isinstance(given, (set, frozenset)):
        raise SchemaError("a set has another order in each process; pass sorted(words)")
    if isinstance(given, Mapping):
        raise SchemaError("a word's id follows from its place; pass sorted(words, key=words.get)")
    words = tuple(word.item() if isinstance(word, np.generic) else word for word in given)
    if not words:
        raise SchemaError("expected at least one word, found none")
    for word in words:
        if not isinstance(word, (str, bytes)):
            raise SchemaError(
                f"expected words of str or bytes, found {reprlib.repr(word)}; give an integer as"
                " its decimal text"
            )
    return words


def _text(value: Any, place: int = 0) -> bytes:
    if isinstance(value, (bytes, bytearray)):
        return bytes(value)
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return b"%d" % value
    try:
        return str.encode(value)
    except (TypeError, UnicodeEncodeError):
        reason = f"expected bytes, UTF-8 text or an integer, found {reprlib.repr(value)}"
        raise ParseError(reason, record=place) from None
