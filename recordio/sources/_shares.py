"""Deals files out in shares of about equal size, for processes that each read one."""

from __future__ import annotations

from recordio.sources._files import Files
from recordio.sources._take import Range, Take
from recordio.storage._each_file import for_each_file
from recordio.storage._location import Location

MAX_SHARES = 1 << 22
# Unless a size is given, the data is cut into this many shares, within the two limits.
_WANTED_SHARES = 200
_LEAST_SIZE = 1 << 25
_MOST_SIZE = 1 << 27
# Opening a file costs about as much as reading this many bytes.
_OPENING_COST = 1 << 18


def plan_shares(source: Files, skips: bool, size: int | None = None) -> list[Take]:
    """Cut large files and group small ones. The shares, in order, have the records in order.

    A share holds nothing of the other shares' files.

    Args:
        size: The bytes in a share. None chooses by the data, and 0 gives each file its own.

    Raises:
        CorruptRecordError: A file does not belong with the others.
        ValueError: There would be more than `MAX_SHARES` shares.
    """
    files, container = source.seekable("other processes cannot read it"), source.container
    sizes = for_each_file(lambda file: files[file].stamp().size, files)
    if size is None:
        size = min(max(sum(sizes) // _WANTED_SHARES, _LEAST_SIZE), _MOST_SIZE)
    if size and sum(sizes) // size > MAX_SHARES:
        raise ValueError(
            f"splits of {size} bytes would cut these {sum(sizes)} bytes into more than"
            f" {MAX_SHARES} tasks; choose larger ones"
        )

    def ranges_of(file: int) -> list[Range]:
        container.check(file, skips)
        location, total = files[file], sizes[file]
        if location.local_path is not None:
            location.fingerprint(total)  # By that, other machines know their own copies.
        # Whether a file with a bad start is of this format at all shows only at its end.
        divisible = container.recognises(location.head) and container.is_positional(file)
        # Only a whole file can be counted.
        divisible = divisible and location.reads_ranges and location.catalogued is None
        if not (0 < size < total and divisible):
            return [Range()]
        return [Range(at, min(at + size, total), True) for at in range(0, total, size)]

    shares: list[tuple[list[Location], list[Range]]] = []
    room = 0
    for location, total, ranges in zip(files, sizes, for_each_file(ranges_of, files), strict=True):
        for each in ranges:
            cost = max((each.stop or total) - each.start, min(_OPENING_COST, size // 16), 1)
            if cost > room:
                shares.append(([], []))
                room = size
            shares[-1][0].append(location)
            shares[-1][1].append(each)
            room -= cost
    compression, format = container.compression, type(container)
    return [Take(Files(locations, compression, format), ranges) for locations, ranges in shares]
