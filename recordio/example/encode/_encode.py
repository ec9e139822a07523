"""Encoding Python and numpy values as Examples and SequenceExamples."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._batch import lengths_of
from recordio.example._dtypes import Array
from recordio.example._schema import Schema, SpecMapping
from recordio.example.encode._batch import BatchEncoding, Column
from recordio.example.encode._columns import as_column
from recordio.example.encode._fields import Field, field_of
from recordio.example.encode._nested import flat
from recordio.example.encode._record import RecordEncoder
from recordio.example.parse._plan import Plan
from recordio.example.values._inputs import is_arrow_column, is_arrow_table, is_frame, named_index
from recordio.example.values._narrowing import Refused


def _items(values: Any, name: str) -> dict[str, Any]:
    if type(values) is dict:
        return values
    if isinstance(values, (np.ndarray, np.void)) and values.dtype.names:
        return {key: values[key] for key in values.dtype.names}
    if not (isinstance(values, Mapping) or (hasattr(values, "items") and hasattr(values, "keys"))):
        remedy = "; a table goes to write_batch" if is_arrow_table(values) else ""
        raise TypeError(f"{name} must be a dict, found {type(values).__name__}{remedy}")
    items: dict[str, Any] = {}
    for key, value in values.items():
        if key in items:  # A DataFrame allows this.
            raise SchemaError("two columns have this name", key)
        items[key] = value
    return items


class _Fields:
    """The fields of the features, or of the feature lists. Without specs, any key has one."""

    def __init__(self, schema: Schema | None, sequence: bool) -> None:
        self.sequence = sequence
        self.by_key: dict[str, Field] = {}
        if schema is not None:
            for key, spec in (schema.sequence_features if sequence else schema.features).items():
                self.by_key[key] = field_of(schema, key, spec, sequence)
        rules = {key: field.rules[0] for key, field in self.by_key.items()}
        self.records = RecordEncoder(rules, closed=schema is not None)
        self.shared = self._mark_shared()
        self._needed = [
            key for key, field in self.by_key.items() if field.always or field.rules[0].required
        ]

    def _mark_shared(self) -> bool:
        fields = self.by_key.values()
        users = collections.Counter(rule.key for field in fields for rule in field.rules)
        for field in fields:
            # If it left its keys out, it would be read with another field's partition or indices.
            field.always = field.nested and any(users[rule.key] > 1 for rule in field.rules)
        return any(count > 1 for count in users.values())

    def columns(self, values: dict[str, Any], lengths: dict[str, Array]) -> list[Column]:
        columns = []
        for key, value in values.items():
            if (field := self.by_key.get(key)) is None:
                field = self.by_key[key] = Field(self.records.rule_for(key), self.sequence)
            try:
                if value is not None:
                    columns.append(Column(key, field, as_column(value), lengths.get(key)))
            except Refused as refusal:
                raise SchemaError(refusal.reason, key) from None
        return columns

    def missing(self, values: dict[str, Any], count: int) -> list[Column]:
        """Columns of None for the fields that cannot simply be left out."""
        nothing = [key for key in self._needed if values.get(key) is None]
        if nothing and self.shared:  # One view of a stored key gives the value for them all.
            firsts = {key: self.by_key[key].rules[0] for key in self._needed}
            given = {
                rule.key
                for key, rule in firsts.items()
                if rule.required and values.get(key) is not None
            }
            nothing = [
                key for key in nothing if self.by_key[key].always or firsts[key].key not in given
            ]
        return [
            Column(key, self.by_key[key], np.broadcast_to(np.array(None), count)) for key in nothing
        ]


class Encoder:
    """Encodes records and batches by one schema. Threads may share it.

    Without `features`, it remembers each key's kind, and refuses a change.
    """

    def __init__(self, features: SpecMapping | None = None) -> None:
        schema = self.schema = None if features is None else Schema(features)
        if schema is not None:
            # Nothing is written by a schema that could not read it.
            Plan(schema, sequential=bool(schema.sequence_features))
        self._context = _Fields(schema, sequence=False)
        self._lists = _Fields(schema, sequence=True)
        self._sequence_keys = frozenset(self._lists.by_key)
        self._keys = self._sequence_keys.union(self._context.by_key)
        self._ambiguous = sorted(self._sequence_keys & self._context.by_key.keys())
        self._one_list_each = not (self._sequence_keys or self._context.shared) and not any(
            field.nested for field in self._context.by_key.values()
        )

    def check_flat(self) -> None:
        """Refuse a schema whose context and feature lists cannot share one dict."""
        if self._ambiguous:
            raise SchemaError(
                "it is both a context and a sequence feature, which one dict cannot tell apart;"
                " use encode_sequence_example",
                self._ambiguous[0],
            )

    def _split(self, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any] | None]:
        if not self._sequence_keys:
            return values, None
        self.check_flat()
        return (
            {key: value for key, value in values.items() if key not in self._sequence_keys},
            {key: value for key, value in values.items() if key in self._sequence_keys},
        )

    def record(self, values: Any) -> bytes:
        """Encode one dict: as a SequenceExample if the schema has sequence features."""
        if type(values) is not dict:
            values = _items(values, "values")
        if self._one_list_each:
            try:
                return self._context.records.encode(values)
            except SchemaError:  # Looking for nested dicts first would slow every flat record.
                if (flattened := flat(values, self._keys)) is values:
                    raise
            return self._context.records.encode(flattened)
        return self.parts(*self._split(flat(values, self._keys)))

    def parts(self, context: dict[str, Any], sequences: dict[str, Any] | None) -> bytes:
        """Encode one record as a batch of one."""
        rows = {key: [value] for key, value in context.items()}
        steps = None if sequences is None else {key: [value] for key, value in sequences.items()}
        (block,) = self._encoding(rows, steps, {}, count=1).blocks()
        return block[0]

    def batch(self, columns: Any, lengths: Mapping[str, Any] | None = None) -> BatchEncoding:
        """Check every row now, and give the records a block at a time."""
        if isinstance(columns, (list, tuple)):
            raise TypeError(
                f"columns must be a dict, found {type(columns).__name__}; give a column for each"
                " key, or call write() for each record"
            )
        if not (lengths is None or hasattr(lengths, "items")):
            raise TypeError(
                f"lengths must be a dict by sequence feature, found {type(lengths).__name__}"
            )
        if is_arrow_table(columns):
            from recordio.example.encode._arrow import table_columns

            items: dict[str, Any] = table_columns(columns)
        else:
            items = _items(columns, "columns")
            if is_frame(columns):
                levels = named_index(columns).items()
                items |= {key: each for key, each in levels if key in self._keys or not self._keys}
            items = flat(items, self._keys)
            if any(map(is_arrow_column, items.values())):
                from recordio.example.encode._arrow import without_structs

                items = without_structs(items)
        if not items and len(columns):
            raise SchemaError("no column has a key to write, so every record would be lost")
        if lengths is None and isinstance(columns, dict):
            lengths = {key: steps for key, steps in lengths_of(columns).items() if key in items}
        steps = {key: self._lengths(key, value) for key, value in (lengths or {}).items()}
        return self._encoding(*self._split(items), steps, count=None)

    def _lengths(self, key: str, value: Any) -> Array:
        if key not in self._sequence_keys:
            raise SchemaError("it has lengths, so it needs a spec among the sequence features", key)
        lengths = np.asarray(value)
        if lengths.ndim != 1 or (lengths.size and lengths.dtype.kind not in "iu"):
            raise SchemaError("its lengths must be one integer for each row", key)
        return lengths

    def _encoding(
        self,
        context: dict[str, Any],
        sequences: dict[str, Any] | None,
        lengths: dict[str, Array],
        count: int | None,
    ) -> BatchEncoding:
        columns = self._context.columns(context, lengths)
        if sequences:
            columns += self._lists.columns(sequences, lengths)
        numbered = count is None
        if count is None:
            if not columns and (context or sequences):
                raise SchemaError("every column is None, so the number of rows is unknown")
            count = _common_length(columns)
        columns += self._context.missing(context, count)
        if sequences is not None:
            columns += self._lists.missing(sequences, count)
        return BatchEncoding(columns, count, sequences is not None, numbered)


def _common_length(columns: list[Column]) -> int:
    count = len(columns[0].rows) if columns else 0
    for column in columns:
        if len(column.rows) != count:
            raise SchemaError(
                f"it has {len(column.rows)} rows, but {columns[0].key!r} has {count},"
                f" so row {min(count, len(column.rows))} is incomplete",
                column.key,
            )
        if column.lengths is not None and len(column.lengths) != count:
            raise SchemaError(f"it has {len(column.lengths)} lengths for {count} rows", column.key)
    return count


_recent: list[Encoder] = []


def _encoder_for(features: SpecMapping | None) -> Encoder:
    if features is None:
        return Encoder()
    # Specs are compared and not hashed, because comparing one with itself takes no call.
    for encoder in _recent:
        if encoder.schema == features:
            return encoder
    encoder = Encoder(features)
    _recent[:] = [encoder, *_recent[:7]]
    return encoder


def encode_example(values: Mapping[str, Any], features: SpecMapping | None = None) -> bytes:
    """Encode a dict of Python or numpy values as a serialized Example.

    Integers and bools become int64, floats float32, and `str` UTF-8. Arrays and nested lists are
    flattened in C order. `None`, a fully masked value and `pandas.NA` leave the key out. Nested
    dicts give keys such as `a/b`, and a list of dicts gives a list for each key. A PIL image
    becomes a PNG. Keys are sorted, so the same values always give the same bytes.

    Floats are rounded to float32. These are refused:

    - An integer beyond int64, or one among floats that float32 would round.
    - A finite float that would become infinite, such as `1e300`.
    - A float between `2**24` and `2**53` that float32 would round, such as a timestamp, or an id in
      a pandas column that a gap has made float64. Store it as an integer or in a `RawFeature`. To
      have it rounded, pass float32 values or give a float32 spec.
    - Nested lists of unequal lengths, or a value of which only some items are missing.
    - Complex numbers, dates, sets, and images that a PNG cannot hold, such as CMYK.

    With `features`, every key needs a spec, and values must fit its dtype. Integers may stand for
    floats, but not floats for integers. A key may be missing only if its spec could read that.

    | Spec | One record's value |
    |---|---|
    | `FixedLenFeature`, `OptionalFeature` | `prod(shape)` values, flat or in that shape |
    | `VarLenFeature`, `RaggedFeature` | Any number of values |
    | `RaggedFeature` with partitions | Lists that are nested once more for each partition |
    | `FixedLenSequenceFeature` | Any number of steps of `shape` |
    | `SparseFeature` | A `SparseArray` |
    | `RawFeature`, `TensorFeature` | An array of that shape, or its encoded bytes |
    | `ImageFeature` | An image file's bytes, or pixels, which become a PNG |

    The keys of partitions are written too, but `ValueRowIds` cannot store a final empty row. If
    several specs read one stored key, give the value once.

    Args:
        values: The value for each key. It may be nested 64 levels deep.
        features: A dict of specs or a `Schema`. Sequence features make the record a
            SequenceExample, and their values have one item for each step.

    Raises:
        SchemaError: A value cannot be stored without loss or does not fit its spec, or the record
            would reach 2 GiB.
    """
    if features is None:
        items = _items(values, "values")
        with contextlib.suppress(SchemaError):  # It may be nested. If not, the error comes again.
            return RecordEncoder({}, closed=False).encode(items)
    return _encoder_for(features).record(values)


def encode_sequence_example(
    context: Mapping[str, Any] | None,
    sequences: Mapping[str, Any] | None,
    features: SpecMapping | None = None,
) -> bytes:
    """Encode a serialized SequenceExample. Each value in `sequences` has one item for each step.

    The context and the steps are encoded as in `encode_example`. `features` is a `Schema`, whose
    `sequence_features` are the specs of `sequences`.

    Raises:
        SchemaError: A value cannot be stored without loss, or does not fit its spec.
    """
    encoder = _encoder_for(features)
    values = flat(_items({} if context is None else context, "context"), encoder._keys)
    steps = flat(_items({} if sequences is None else sequences, "sequences"), encoder._keys)
    if (schema := encoder.schema) is not None:
        _refuse_misplaced(values, schema.features, schema.sequence_features, "a sequence")
        _refuse_misplaced(steps, schema.sequence_features, schema.features, "a context")
    return encoder.parts(values, steps)


def _refuse_misplaced(
    keys: Iterable[str], own: SpecMapping, others: SpecMapping, other_part: str
) -> None:
    for key in keys:
        if key not in own and key in others:
            raise SchemaError(
                f"features= has it as {other_part} feature; move the value, or move its spec in"
                " Schema(features, sequence_features)",
                key,
            )
