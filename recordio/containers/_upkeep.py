"""What looking into, checking and repairing files needs of a format, beyond reading it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from recordio.errors import CorruptRecordError
from recordio.example._decoding import Decoder
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage


class Upkeep(Protocol):
    """For the files of one `Format`, named as there. Threads may share it."""

    title: str
    """The format's name in a sentence."""
    payload: str
    """What its records usually hold."""
    allows_any_payload: bool
    """Whether a record may also hold something else."""
    has_checksums: bool
    is_slow_to_scan: bool
    """Whether finding the records means reading them, so that a stored index saves time."""

    def compression(self, file: int) -> Compression: ...

    def stored(self, file: int, bold: bool = False) -> Iterator[Block | Damage]:
        """Like a salvaging `Format.stream`, but with the records that hold no data, too.

        With `bold`, also what is only likely to be a record. The damage before it says so.
        """

    def holds_usual_payloads(self, sample: Block) -> bool:
        """Judge from a file's first records whether all of them are meant to be a `payload`."""

    def payload_fault(self, block: Block) -> str | None:
        """Say what is wrong with one of the records, unless each is a sound `payload`."""

    def values(self, record: Block) -> dict[str, Any]:
        """All that one record holds, without a schema. What is no `payload` is under "record"."""

    def columns(self) -> Decoder | None:
        """Decodes every field of any sound `payload`. None for Examples, whose keys vary."""

    def side_files(self, path: str) -> list[str]:
        """Where the indexes lie that the format's own tools keep for the data file `path`."""

    def index_with_keys(self, file: int) -> str | None:
        """The side file, if there is one that may name the records other than by counting them."""

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        """Compare the indexes of other tools with an undamaged local file."""

    def rebuild_index(self, file: int, force: bool) -> list[str]:
        """Write a local file's `side_files`, and name them. Only `force` replaces a sound one."""

    def text_index(self, file: int) -> Iterator[bytes] | None:
        """The text index that DALI reads, if the format has one. It raises at damage."""

    def copy(self, blocks: Iterable[Block], target: str) -> None:
        """Write records from `stored` unchanged, as one file with its `side_files`, or nothing."""
