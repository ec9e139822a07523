"""A source, and how its rows become batches."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio._runtime._sharing import has_gil
from recordio.containers._scan import Loaded
from recordio.containers.framing._reading import load_together
from recordio.example._decoding import FEW_THREADS, Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources._batching import Batcher
from recordio.sources._decoders import decoder_of
from recordio.sources._files import open_files
from recordio.sources._source import FileSource, RecordSource, Source
from recordio.sources._task import Outcome, Rows, Task
from recordio.storage._damage import Damage
from recordio.storage._paths import Paths


class Feed(abc.ABC):
    """All that a loader knows of its data. It never changes, and it pickles."""

    source: Source
    thread_safe = True

    @property
    @abc.abstractmethod
    def features(self) -> Any: ...

    @abc.abstractmethod
    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        """Give one batch for each of the task's sizes, filled to `batch_size` if it has filler."""

    @property
    def runs_python(self) -> bool:
        """Whether each row costs enough Python that a task should be one batch."""
        return True

    @property
    def useful_threads(self) -> int:
        return FEW_THREADS

    @property
    def useful_threads_with_python(self) -> int:
        """The same, where a user's function takes each batch."""
        if has_gil():
            return FEW_THREADS
        most = 4 * FEW_THREADS  # Each holds results, whose size nothing here foretells.
        return min(most, self.useful_threads) if self.runs_python else most

    @property
    def row_bytes(self) -> int:
        """The least that a row takes in a batch, which defaults can make more than a record."""
        return 0

    @property
    def task_factor(self) -> int:
        """How many times as large a task should be, since it has several sources' fixed costs."""
        return 1

    def current(self, asks_stores: bool = True) -> Feed:
        """The same for the source as it is now."""
        return self

    def by_catalogue(self) -> Feed:
        """The same for passes that only stream, and skip nothing. See `FileSource`."""
        return self

    def prepare(self, by_number: bool) -> None:  # noqa: B027
        """Do now what every worker would otherwise do for itself."""


class BlockFeed(Feed):
    """Blocks through a decoder. A `Dataset` has one."""

    source: RecordSource

    @property
    @abc.abstractmethod
    def decoder(self) -> Decoder: ...

    @abc.abstractmethod
    def reading(self, wanted: Features) -> BlockFeed:
        """The same rows with other features."""

    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        return Batcher(self._load, self.decoder, self.source, batch_size, skips).run(task)

    def _load(self, rows: Rows) -> Loaded:
        if isinstance(rows, np.ndarray):
            return self.source.fetch(rows)
        if len(rows) > 1 and (whole := load_together(rows)) is not None:
            return whole, ()
        blocks: list[Block] = []
        damage: list[tuple[int, Damage]] = []
        before = 0
        for records in rows:
            block, faults = records.load()
            blocks.append(block)
            for row, fault in faults:
                damage.append((before + row, fault))
            before += len(block)
        return self.source.join(blocks), damage


@dataclasses.dataclass(eq=False)
class RecordFeed(BlockFeed):
    """Stored records. `dataclasses.replace` gives another reading of the same source.

    Attributes:
        salvages: Whether a sample may get past damage.
        described: Gives the decoder and `features`, where a catalogue describes the records.
    """

    source: FileSource
    wanted: Features
    salvages: bool = False
    described: Callable[[Features], tuple[Decoder, Any] | None] | None = None

    @classmethod
    def open(
        cls,
        paths: Paths,
        wanted: Features,
        compression: str | None,
        skips: bool,
        max_record_size: int,
    ) -> RecordFeed:
        feed = cls(open_files(paths, compression, skips, max_record_size), wanted, skips)
        if not (feed.source.is_live or wanted is None or isinstance(wanted, (list, tuple))):
            feed.prepare(False)  # Bad specs are refused where they are given.
        return feed

    @lazy
    def _description(self) -> tuple[Decoder, Any] | None:
        return self.described(self.wanted) if self.described else None

    @lazy
    def decoder(self) -> Decoder:
        if self._description:
            return self._description[0]
        return decoder_of(self.source.files, self.wanted, self.salvages, in_haste=True)

    @property
    def features(self) -> Any:
        return self._description[1] if self._description else self.decoder.features

    @lazy
    def runs_python(self) -> bool:
        return self.decoder.runs_python

    @lazy
    def useful_threads(self) -> int:
        return self.decoder.useful_threads

    @lazy
    def row_bytes(self) -> int:
        return self.decoder.row_bytes

    def current(self, asks_stores: bool = True) -> RecordFeed:
        source = self.source.current(asks_stores)
        return self if source is self.source else dataclasses.replace(self, source=source)

    def by_catalogue(self) -> RecordFeed:
        source = self.source.by_catalogue()
        return self if source is self.source else dataclasses.replace(self, source=source)

    def prepare(self, by_number: bool) -> None:
        _ = self.decoder
        if by_number:
            self.source.files.index.prepare()

    @lazy
    def known_lengths(self) -> dict[str, Array]:
        """What its views have measured, by key."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"known_lengths": {}}

    def reading(self, wanted: Features) -> RecordFeed:
        return dataclasses.replace(self, wanted=wanted)
