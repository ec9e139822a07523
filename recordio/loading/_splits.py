"""Deals files out in shares of about equal size, for processes that each read one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from recordio.containers._promises import broken_promises
from recordio.errors import NotSeekableError, ParseError
from recordio.example._decoding import Decoder
from recordio.example.wire._block import Block
from recordio.loading._file_source import FileSource
from recordio.loading._formats import Format
from recordio.loading._remote import for_each_file
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._location import Location, SeekableLocation

MAX_SHARES = 1 << 22
# Unless a size is given, the data is cut into this many shares, within the two limits.
_WANTED_SHARES = 200
_LEAST_SIZE = 1 << 25
_MOST_SIZE = 1 << 27
# Opening a file costs about as much as reading this many bytes.
_OPENING_COST = 1 << 18


class Split(NamedTuple):
    """A range of a file's bytes, or with no `stop` the whole file."""

    location: SeekableLocation
    start: int = 0
    stop: int | None = None


class Share(NamedTuple):
    """Consecutive splits. It pickles, and holds nothing of the other shares' files."""

    format: type[Format]
    compression: Compression
    splits: list[Split]


class ShareSource(FileSource):
    """One share, opened in the process that reads it. Its splits take the place of files."""

    def __init__(self, share: Share, decoder: Decoder) -> None:
        self._splits = share.splits
        self.locations = [split.location for split in share.splits]
        self.format = share.format(self.locations, share.compression)
        self.decoder = decoder

    def blocks(self, skips: bool, on_damage: Callable[[Damage], None]) -> Iterator[Block]:
        """Every intact record.

        Raises:
            CorruptRecordError: A file cannot be split where it was, or has changed since.
        """
        for file, (location, start, stop) in enumerate(self._splits):
            if stop is None:
                items = self.format.stream(file, skips, False)
            else:
                items = self.format.stream_split(file, start, stop, skips)
            for item in items:
                if isinstance(item, Damage):
                    on_damage(self._unnumbered(item, file))
                else:
                    yield item.load()[0]
            if stop is not None:
                location.confirm()
            for loss in broken_promises(location, None) if stop == location.stamp().size else ():
                on_damage(loss)

    def place(self, error: ParseError, block: Block) -> Damage:
        if error.record is None or error.path is not None:
            return Damage(error, None)
        file = block.origin(error.record)[0]
        return self._unnumbered(super().place(error, block), file)

    def _unnumbered(self, damage: Damage, file: int) -> Damage:
        if self._splits[file].start:  # Nobody has counted the records before this split.
            damage.error.record = None
        return damage


def _seekable(location: Location) -> SeekableLocation:
    if not isinstance(location, SeekableLocation):
        raise NotSeekableError(f"{location.name!r} is a pipe, so other processes cannot read it")
    return location


def plan_shares(
    format: type[Format],
    locations: Sequence[Location],
    compression: Compression,
    skips: bool,
    size: int | None = None,
) -> list[Share]:
    """Cut large files and group small ones. The shares, in order, have the records in order.

    Args:
        size: The bytes in a share. None chooses by the data, and 0 gives each file its own.

    Raises:
        CorruptRecordError: A file does not belong with the others.
        ValueError: There would be more than `MAX_SHARES` shares.
    """
    files = [_seekable(location) for location in locations]
    opened = format(files, compression)
    sizes = for_each_file(lambda file: files[file].stamp().size, files)
    if size is None:
        size = min(max(sum(sizes) // _WANTED_SHARES, _LEAST_SIZE), _MOST_SIZE)
    if size and sum(sizes) // size > MAX_SHARES:
        raise ValueError(
            f"splits of {size} bytes would cut these {sum(sizes)} bytes into more than"
            f" {MAX_SHARES} tasks; choose larger ones"
        )

    def splits_of(file: int) -> list[Split]:
        opened.check(file, skips)
        location, total = files[file], sizes[file]
        if location.local_path is not None:
            location.fingerprint(total)  # By that, other machines know their own copies.
        # Whether a file with a bad start is of this format at all shows only at its end.
        divisible = format.recognises(location.head) and opened.is_positional(file)
        # Only a whole file can be counted.
        divisible = divisible and location.reads_ranges and location.catalogued is None
        if not (0 < size < total and divisible):
            return [Split(location)]
        return [Split(location, at, min(at + size, total)) for at in range(0, total, size)]

    shares: list[Share] = []
    room = 0
    for total, splits in zip(sizes, for_each_file(splits_of, files), strict=True):
        for split in splits:
            cost = max((split.stop or total) - split.start, min(_OPENING_COST, size // 16), 1)
            if cost > room:
                shares.append(Share(format, compression, []))
                room = size
            shares[-1].splits.append(split)
            room -= cost
    return shares
