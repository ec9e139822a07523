"""Reads TFRecord, MindRecord and .rec files."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from recordio.cli._inputs import Inputs
from recordio.cli._reading import judged
from recordio.cli.convert._keys import indexes_with_keys
from recordio.cli.convert._source import Notes, Options, Revised, Source, is_named, listed
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted
from recordio.containers._scan import blocks
from recordio.errors import ParseError, SchemaError
from recordio.example._decoding import Decoder, example_decoder
from recordio.example._schema import Schema
from recordio.example._spec_bases import Spec
from recordio.example._specs import FixedLenFeature, OptionalFeature, RaggedFeature
from recordio.example.encode._sparse import splits_of
from recordio.example.encode._table import PAYLOAD_KEY, Column, Outline, Table
from recordio.example.infer._infer import by_result_name, inferred_decoder, stranger_error, twins_of
from recordio.example.infer._summary import FeatureSummary, Survey
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.sources._decoders import decoder_of
from recordio.sources._tables import joined
from recordio.storage._location import Location


class RecordSource(Source):
    def __init__(self, locations: Sequence[Location], options: Options, notes: Notes) -> None:
        super().__init__(locations, options, notes)
        self.inputs = Inputs(locations)
        self._decoder: Decoder | None = None
        # Fields that the format has, but that a Loader leaves out. They count once they are used.
        self._unused: set[str] = set()
        self._varies = False
        wide = Outline(np.dtype(np.float64))
        _, stored = self.inputs.format.batch_writer().stored("label", {"label": wide})
        self.holds_float64 = stored.dtype == wide.dtype

    def blocks(self, files: slice = slice(None)) -> Iterator[Block]:
        for file in self.inputs.files[files]:
            yield from blocks(self.inputs.source.stream(file, False))

    def report_hidden(self, records: int) -> None:
        """Say so if the files store more records than `blocks` gave."""
        upkeep = self.inputs.upkeep
        may_hide = upkeep.allows_any_payload and upkeep.columns() is not None
        if may_hide and self.inputs.sizes is not None:
            items = (item for file in self.inputs.files for item in upkeep.stored(file))
            if hidden := sum(len(item) for item in items if isinstance(item, Block)) - records:
                self.notes.warn(
                    f"left out {counted(hidden, 'record')} with no data, which list the identities"
                    " of a data set of faces"
                )

    def report_keys(self) -> None:
        """Say so if an index has keys of its own, which the target does not get."""
        if found := indexes_with_keys(self.inputs):
            self.notes.warn(
                f"the keys in {listed(found)} were not carried over; that needs a .rec file as the"
                " target, unchanged columns, and a key for each record that no other has"
            )

    def _is_opaque(self) -> bool:
        is_usual = judged(self.inputs, self.blocks())[0]
        return not is_usual and any(map(len, self.blocks()))

    def suits_a_copy(self) -> bool:
        """Whether untouched payloads will do, given the columns that folders' names hold."""
        if not (keys := self.partitions.keys):
            return True
        general, is_opaque = self.inputs.upkeep.columns(), self._is_opaque()
        own: Collection[str] = ()
        if general and not is_opaque:
            assert isinstance(general.features, Schema)
            own = general.features
        elif not is_opaque:
            own = by_result_name(self._survey(keys).features())
        if any(is_named(key, self.options.drop) for key in own):
            return False
        lacking = [key for key in keys if self.wants(key) and key not in own]
        if lacking and not general and not is_opaque:
            return False
        for key in lacking:
            if key not in self.partitions.constant:
                raise SchemaError(
                    f"folders named {key}=VALUE give a column that these records have no place"
                    f" for; pass --drop {key} to copy them without it, or write Parquet"
                )
            self.notes.add("the records have no place for these columns of their folders", key)
        return True

    def tables(self) -> Iterator[Table]:
        inputs = self.inputs
        if self._decoder is None:
            if self._is_opaque():
                self.notes.add(
                    f"the records hold no {inputs.upkeep.payload}, so each is one value under the"
                    f" key {PAYLOAD_KEY!r}"
                )
                if self.wants(PAYLOAD_KEY):
                    yield from self._tables(Table.of_payloads)
                return
            if (decoder := self._choose_decoder()) is None:
                yield from self._tables(lambda block: Table(len(block), {}))
                return
            self._decoder = decoder
        yield self._table(Block.of([]))  # Even a file with no rows may know its columns.
        features = self._decoder.features
        yield from self._tables(self._table, len(features) if isinstance(features, Schema) else 1)

    def _tables(self, table_of: Callable[[Block], Table], width: int = 1) -> Iterator[Table]:
        if not self.partitions.keys:
            yield from map(table_of, joined(self.blocks(), width))
            return
        for at, location in enumerate(self.locations):
            for block in joined(self.blocks(slice(at, at + 1)), width):
                yield self.with_partitions(location.name, table_of(block))

    def _choose_decoder(self) -> Decoder | None:
        files, general = self.inputs.source, self.inputs.upkeep.columns()
        if general is None:
            return self._surveyed()
        usual, every = decoder_of(files, None).features, general.features
        assert isinstance(usual, Schema) and isinstance(every, Schema)
        self._unused = every.keys() - usual.keys()
        specs = {**usual, **every} if self._varies else {**every, **usual}
        schema = Schema({key: spec for key, spec in specs.items() if self.wants(key)})
        self._unused &= schema.keys()
        return decoder_of(files, schema) if schema else None

    def _survey(self, keys: Sequence[str]) -> Survey:
        survey = Survey(keys)
        with Progress("Surveying", self.inputs.total_bytes()) as progress:
            for block in self.blocks():
                survey.add(block)
                progress.advance(len(block), block.nbytes)
        return survey

    def _surveyed(self) -> Decoder | None:
        survey, names = self._survey(self.options.keep), [each.name for each in self.locations]
        if survey.others:
            error = stranger_error(survey, names)
            remedy = "`recordio repair --drop-malformed` leaves such records out"
            error.reason = f"{error.reason.rpartition(', so no schema')[0]}; {remedy}"
            raise error
        wanted = {
            key: each for key, each in by_result_name(survey.features()).items() if self.wants(key)
        }
        if survey.too_many_keys and not self.options.keep:
            raise ParseError("the records have too many keys; choose some with --keep", names[0])
        for key, feature in wanted.items():
            if len(feature.kinds) > 1:
                (first, _), (second, place), *_ = feature.kinds.items()
                reason = f"it changes from {first} to {second} values; --drop leaves it out"
                raise ParseError(
                    reason, names[place.file], place.record, key=key, offset=place.offset
                )
        if not wanted:
            return None
        inferred = inferred_decoder(survey, list(wanted), names).features
        assert isinstance(inferred, Schema)
        groups: tuple[dict[str, Spec], dict[str, Spec]] = {}, {}
        for key, feature in wanted.items():
            groups[feature.is_sequence][key] = _exact_spec(inferred[key], feature)
        return example_decoder(Schema(*groups), Wariness(twins=twins_of(survey)))

    def _table(self, block: Block) -> Table:
        decoder = self._decoder
        assert decoder is not None and isinstance(decoder.features, Schema)
        try:
            (batch,) = decoder.decode(block, [len(block)], mode="nulls")
        except ParseError as error:
            general = self.inputs.upkeep.columns()
            if general is not None and not self._varies:  # The first record was no guide.
                self._varies, self._decoder = True, None
                raise Revised from None
            self.inputs.source.place(error, block)
            raise
        if used := {key for key in self._unused if batch[key].any()}:
            self._unused -= used
            raise Revised
        columns = {
            key: _column(spec, batch[key])
            for key, spec in decoder.features.items()
            if key not in self._unused
        }
        return Table(len(block), columns)


def _exact_spec(spec: Spec, feature: FeatureSummary) -> Spec:
    """Keep an empty list apart from a null, and a step apart from a value. Tell text from bytes."""
    looks = feature.looks.keys() - {"empty"}
    dtype = str if looks == {"text"} else spec.dtype
    is_list = feature.is_sequence or feature.empties
    if spec._form in ("fixed", "masked") and not is_list:
        return (FixedLenFeature if spec._needs_key else OptionalFeature)(spec._row_shape, dtype)
    return RaggedFeature(dtype, spec._value_key, row_splits_dtype="int64")


def _column(spec: Spec, rows: Any) -> Column:
    shape: Any = spec._row_shape
    if not spec._codec or None not in shape:
        return Column.of(spec.dtype, rows)
    # Each row is an array of its own, in which one size varies.
    axis = shape.index(None)
    sizes = np.array([row.shape[axis] for row in rows], np.int64)
    levels = [np.arange(len(rows) * math.prod(shape[:at]) + 1) * shape[at] for at in range(axis)]
    levels.append(splits_of(np.repeat(sizes, math.prod(shape[:axis]))))
    values = np.concatenate([np.empty(0, spec.dtype), *(row.ravel() for row in rows)])
    inner = values.reshape(-1, *shape[axis + 1 :])
    return Column.nested(spec.dtype, inner, levels, np.ones(len(rows), bool))
