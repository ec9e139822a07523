"""Stored records, as the view that all others start from."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch
from recordio.example._batch_rows import is_under
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds
from recordio.example._schema import Schema
from recordio.example._undecoded import Columns, SchemaColumns
from recordio.example.wire._block import Block
from recordio.sources._feed import BlockFeed, RecordFeed
from recordio.sources.views._bundle import Held
from recordio.sources.views._view import Fetched, Request, View
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import Location


def as_view(feed: BlockFeed) -> View:
    return feed if isinstance(feed, View) else Stored(cast(RecordFeed, feed))


class Stored(View):
    def __init__(self, feed: RecordFeed) -> None:
        super().__init__((), "")
        self.feed, self._files, self.parts = feed, feed.source, feed.source.parts
        self.known_lengths = feed.known_lengths

    def load(self, numbers: Array) -> Fetched:
        return self._files.fetch(numbers)

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        first = int(self.starts[part])
        return self._files.stream_range(part, start - first, stop - first, salvage)

    @property
    def payload_at(self) -> int | None:
        return self._files.files.container.payload_at

    @property
    def open_files(self) -> OpenFiles:
        return self._files.files.index.open_files

    @lazy
    def plain(self) -> Decoder:
        return self.feed.decoder

    def decodes_as(self, other: Stored) -> bool:
        """Whether either's decoder suits both. Other formats' decoders know their own files."""
        feeds = self.feed, other.feed
        return self.plain is other.plain or (
            all(f.source.files.container.holds_examples and not f.described for f in feeds)
            and self.feed.wanted == other.feed.wanted
            and self.features == other.features
        )

    def decode(self, request: Request) -> list[Batch]:
        try:
            return self.feed.decoder.decode(cast(Block, request.rows), request.sizes, request.seeds)
        except ParseError as error:
            raise self.blamed(error, request.rows, request.numbers) from None

    @lazy
    def _schema_columns(self) -> SchemaColumns:
        return SchemaColumns(self.feed.decoder, lambda specs: self.feed.reading(specs).decoder)

    def columns(self, rows: Held, numbers: Array, seeds: Seeds = None) -> Columns:
        try:
            return (self.feed.decoder.columns or self._schema_columns)(cast(Block, rows))
        except ParseError as error:
            raise self.blamed(error, rows, numbers) from None

    @property
    def fills(self) -> dict[str, Any]:
        specs = self.features.features if isinstance(self.features, Schema) else {}
        return {key: spec._default for key, spec in specs.items() if spec._form == "padded"}

    def origin(self, number: int) -> tuple[str, int, int]:
        part = int(self.starts.searchsorted(number, "right")) - 1
        record = int(number - self.starts[part] + self._files.firsts[part])
        return self.locations[part].name, record, self._files.files.container.overhead

    def reading(self, wanted: Features) -> Stored:
        return Stored(self.feed.reading(wanted))

    def narrowed(self, keys: Sequence[str]) -> Stored:
        schema = self.feed.decoder.features
        if not isinstance(schema, Schema):
            return self if set(keys) == {"record"} else self.reading(list(keys))
        if self.feed.decoder.columns:  # A catalogue knows the keys, and their folders.
            try:
                (view := self.reading(list(keys))).prepare(False)
                return view
            except SchemaError:  # An image needs the one that it follows.
                if all(_has(self.features, key) for key in keys):
                    return self
                raise
        kept = [name for name in schema if any(is_under((name,), key) for key in keys)]
        others = [key for key in keys if not any(is_under((name,), key) for name in kept)]
        if not isinstance(self.feed.wanted, Mapping):
            return self.reading(kept + others)
        for name in kept:
            if (leader := getattr(schema[name], "follows", None)) and leader not in kept:
                kept.append(leader)
        more = Schema(self.reading(others).features if others else {})
        context = {name: spec for name, spec in schema.features.items() if name in kept}
        lists = {name: spec for name, spec in schema.sequence_features.items() if name in kept}
        return self.reading(
            Schema({**context, **more.features}, {**lists, **more.sequence_features})
        )

    def version(self, key: str) -> str | None:
        stamps = []
        for index in self._files.files.index.files:
            location, stamp = index.subject.location, index.subject.stamp
            if location.local_path is not None:
                stamps.append((os.fsdecode(os.path.realpath(location.local_path)), stamp))
            elif tag := getattr(location, "tag", None):
                stamps.append((f"{location.name} {tag}", stamp))
            else:
                return None
        narrow = self.narrowed([key])
        return f"{self.fingerprint()} {stamps} {narrow.features} {narrow.feed.decoder.features}"

    @property
    def features(self) -> Any:
        return self.feed.features

    @lazy
    def runs_python(self) -> bool:
        return self.feed.runs_python

    @lazy
    def useful_threads(self) -> int:
        return self.feed.useful_threads

    @lazy
    def row_bytes(self) -> int:
        return self.feed.row_bytes

    def prepare(self, by_number: bool) -> None:
        self.feed.prepare(by_number)

    @property
    def starts(self) -> Array:
        return self._files.starts

    def shared_runs(self) -> None:
        return None

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    @property
    def locations(self) -> Sequence[Location]:
        return self._files.locations

    @property
    def first_unseekable(self) -> str | None:
        return self._files.first_unseekable

    @property
    def is_compressed(self) -> bool:
        return self._files.is_compressed

    def mean_size(self) -> int:
        return self._files.mean_size()

    def known_damage(self) -> list[Damage]:
        return self._files.known_damage()

    def close(self) -> None:
        self._files.close()


def _has(tree: Any, key: str) -> bool:
    for name in key.split("/"):
        if not isinstance(tree, Mapping) or (tree := tree.get(name)) is None:
            return False
    return True
