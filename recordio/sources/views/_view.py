"""What all views share.

A view turns the numbers of its rows into those of its parents' rows, once to read them and once
to decode them. In between, each row carries its number as a label. So a loader batches, pads,
skips and shuffles the rows of a view as it does records.
"""

from __future__ import annotations

import abc
import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.containers._scan import Item, Loaded
from recordio.errors import NotSeekableError, ParseError, RecordIOError
from recordio.example._batch import Batch
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds
from recordio.example._undecoded import Columns, columns_of
from recordio.example.parse._plan import Mode
from recordio.example.wire._block import Block
from recordio.sources._feed import BlockFeed
from recordio.sources._source import RecordSource
from recordio.sources.views._bundle import Bundle, Held, labels_of
from recordio.storage._damage import Damage
from recordio.storage._location import Location

Fetched: TypeAlias = tuple[Held, Sequence[tuple[int, Damage]]]

RUN_BYTES = 1 << 19
_LARGEST_FACTOR = 3


class Request(NamedTuple):
    """Rows to decode into consecutive batches of `sizes`.

    Attributes:
        instead: Makes the batches, in place of the `decode` of the view that has the values.
        steps: A number for each row, for `instead`.
    """

    rows: Held
    numbers: Array
    sizes: Sequence[int]
    seeds: Seeds = None
    instead: Callable[[View, Request], list[Batch]] | None = None
    steps: Array | None = None

    def part(self, picks: Array, sizes: Sequence[int]) -> Request:
        seeds = self.seeds
        return Request(
            *(self.rows.take(picks), self.numbers[picks], sizes),
            None if seeds is None else lambda: seeds()[picks],
            self.instead,
            None if self.steps is None else self.steps[picks],
        )

    def bounds(self) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(itertools.accumulate(self.sizes, initial=0))


class View(BlockFeed, RecordSource):
    """A feed that is its own source. It is tied to the version of the files that it counted.

    The defaults suit a view with one parent, whose rows it keeps.

    Attributes:
        arguments: What tells it from other views of the same parents.
        is_bundled: Whether its rows come as a `Bundle`, and not as a `Block`.
    """

    needs_count = True
    is_bundled = False

    def __init__(self, parents: Sequence[View], arguments: str) -> None:
        self.parents, self.arguments = parents, arguments
        self.parts = sum(parent.parts for parent in parents)
        self.is_bundled |= any(parent.is_bundled for parent in parents)
        self.known_lengths: dict[str, Array] = {}

    @property
    def parent(self) -> View:
        return self.parents[0]

    def over(self, parents: Sequence[View]) -> Any:
        """The same view of parents that have the same rows, and other features."""
        view = copy.copy(self)
        view.parents, view.known_lengths = parents, {}
        for name in ("decoder", "plain", "runs_python", "useful_threads", "row_bytes", "fills"):
            vars(view).pop(name, None)
        return view

    # Reading. These rows have no labels yet.

    def load(self, numbers: Array) -> Fetched:
        return self.parent.load(numbers)

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        """The rows from `start` to `stop`, which all lie in that part."""
        return self.parent.runs(part, start, stop, salvage)

    def fetched_runs(self, start: int, stop: int) -> Iterator[Held]:
        """`runs`, by position."""
        step = RUN_BYTES // (self.mean_size() + 64) + 1
        for at in range(start, stop, step):
            rows, damage = self.load(np.arange(at, min(at + step, stop)))
            if damage:
                raise damage[0][1].error
            yield rows

    def span(self, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        """`runs`, across parts."""
        first = int(self.starts.searchsorted(start, "right")) - 1
        for part in range(first, int(self.starts.searchsorted(stop))):
            low, high = max(start, int(self.starts[part])), min(stop, int(self.starts[part + 1]))
            if low < high:
                yield from self.runs(part, low, high, salvage)

    def refuse_if_compressed(self, need: str, otherwise: str) -> None:
        if (name := self.first_unseekable) is not None:
            raise NotSeekableError(
                f"{name!r} is compressed, so it can only be read in file order, but {need};"
                f" {otherwise}, or decompress it with: recordio convert {name!r} plain.tfrecord"
            )

    # Decoding.

    @lazy
    def plain(self) -> Decoder | None:
        """One decoder that suits every row as it is, if there is one."""
        return None

    def read(self, request: Request) -> list[Batch]:
        """Raises `ParseError` with the real file and record."""
        return request.instead(self, request) if request.instead else self.decode(request)

    def decode(self, request: Request) -> list[Batch]:
        return self.parent.read(request)

    def columns(self, rows: Held, numbers: Array, seeds: Seeds = None) -> Columns:
        return columns_of(self.decode(Request(rows, numbers, [len(rows)], seeds))[0])

    def origin(self, number: int) -> tuple[str, int, int]:
        """A row's file, its record's number there, and the bytes that frame that record."""
        return self.parent.origin(number)

    def blamed(self, error: ParseError, rows: Held, numbers: Array) -> ParseError:
        """Turn an error's row into the file, record and position."""
        if (row := error.record) is not None and error.path is None:
            error.path, error.record, overhead = self.origin(int(numbers[row]))
            if isinstance(rows, Block):
                error.offset, size = rows.cut(row, row + 1).extents()[0].tolist()
                error._size = size + overhead
            else:  # Other rows share its records, so no bytes are lost.
                offset = int(rows.cut(row, row + 1).unshared().extents()[0, 0])
                error.offset, error._size = offset if offset >= 0 else None, 0
        return error

    @property
    def runs_users_code(self) -> bool:
        return any(parent.runs_users_code for parent in self.parents)

    @property
    def has_fixed_rows(self) -> bool:
        """Whether it is known that any cut of a batch is a batch, as it would be decoded."""
        return bool(self.parents) and all(parent.has_fixed_rows for parent in self.parents)

    @property
    def fills(self) -> dict[str, Any]:
        """The value that pads each feature of an Example that has any number of steps."""
        return {} if self.is_bundled else self.parent.fills

    def sample(self, rows: int) -> Batch | None:
        """A batch of no row or of the first, to show its kinds of values. None if that fails."""
        numbers = np.arange(min(rows, self.count()))
        if self.runs_users_code and not len(numbers):  # It may not expect an empty batch.
            return None
        with contextlib.suppress(RecordIOError):  # A pass will raise it, or skip the row.
            held = self.join(list(self.span(0, len(numbers), salvage=True)))
            seeds = numbers.astype(np.uint64).copy
            return self.read(Request(held, numbers, [len(numbers)], seeds))[0]
        return None

    def reading(self, wanted: Features) -> View:
        view: View = self.over([parent.reading(wanted) for parent in self.parents])
        return view

    @property
    def narrows(self) -> bool:
        """Whether it can leave keys out. Joined parts must all do so, or they would disagree."""
        return all(parent.narrows for parent in self.parents)

    def narrowed(self, keys: Sequence[str]) -> View:
        """With at least these keys, decoded as they are here, and as little else as can be."""
        if not self.narrows:
            return self
        view: View = self.over([parent.narrowed(keys) for parent in self.parents])
        return view

    def version(self, key: str) -> str | None:
        """What changes whenever the values of `key` may, if anything tells."""
        versions = [parent.version(key) for parent in self.parents]
        return None if None in versions else f"{self.arguments} {versions}"

    # As a feed.

    @property
    def source(self) -> View:  # type: ignore[override]
        return self

    @property
    def features(self) -> Any:
        return self.parent.features

    @lazy
    def decoder(self) -> Decoder:
        return Decoder(bytes, self._decode_labelled)

    def _decode_labelled(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]:
        if self.plain is not None:
            with contextlib.suppress(ParseError):  # The long way finds the record's file.
                return self.plain.decode(block, sizes, seeds)
        return self.read(Request(block, labels_of(block), sizes, seeds))

    @lazy
    def runs_python(self) -> bool:
        return any(parent.runs_python for parent in self.parents)

    @lazy
    def useful_threads(self) -> int:
        return min(parent.useful_threads for parent in self.parents)

    @lazy
    def row_bytes(self) -> int:
        return max(parent.row_bytes for parent in self.parents)

    @lazy
    def task_factor(self) -> int:
        return min(sum(parent.task_factor for parent in self.parents), _LARGEST_FACTOR) or 1

    def prepare(self, by_number: bool) -> None:
        for parent in self.parents:
            parent.prepare(by_number)

    def current(self, asks_stores: bool = True) -> View:
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "decoder"}
        return state | {"known_lengths": {}}

    # As a source.

    def count(self) -> int:
        return int(self.starts[-1])

    def count_in(self, part: int) -> int:
        return int(self.starts[part + 1] - self.starts[part])

    @property
    @abc.abstractmethod
    def starts(self) -> Array: ...

    def shared_runs(self) -> Array | None:
        return self.parent.shared_runs()

    def fingerprint(self) -> str:
        parents = " ".join(parent.fingerprint() for parent in self.parents)
        return hex_digest(f"{self.arguments} of {parents}".encode(), 32)

    @property
    def locations(self) -> Sequence[Location]:
        return [location for parent in self.parents for location in parent.locations]

    @property
    def first_unseekable(self) -> str | None:
        return next(filter(None, (parent.first_unseekable for parent in self.parents)), None)

    @property
    def is_compressed(self) -> bool:
        return any(parent.is_compressed for parent in self.parents)

    def mean_size(self) -> int:
        return max(parent.mean_size() for parent in self.parents)

    def known_damage(self) -> list[Damage]:
        return [damage for parent in self.parents for damage in parent.known_damage()]

    def close(self) -> None:
        for parent in self.parents:
            parent.close()

    def fetch(self, numbers: Array) -> Loaded:
        rows, damage = self.load(numbers)
        return cast(Block, rows.labelled(numbers)), damage

    def stream(self, part: int, salvage: bool, lazy: bool = False) -> Iterator[Item]:
        if not part:
            yield from self.known_damage()
        yield from self.stream_range(part, 0, self.count_in(part), salvage)

    def stream_range(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Block]:
        at = int(self.starts[part]) + start
        for rows in self.runs(part, at, at + stop - start, salvage) if start < stop else ():
            yield cast(Block, rows.labelled(np.arange(at, at := at + len(rows))))

    def join(self, blocks: Sequence[Held]) -> Block:
        if not self.is_bundled:
            return Block.join(cast(Sequence[Block], blocks))
        is_whole = len(blocks) == 1 and isinstance(blocks[0], Bundle)
        return cast(Block, blocks[0] if is_whole else Bundle.join(blocks))

    def numbers_of(self, block: Block) -> Array:
        return labels_of(block)

    def place(self, error: ParseError, block: Block) -> Damage:
        return Damage(error, error._size)
