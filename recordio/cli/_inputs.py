"""The files that a command reads."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import IO

from recordio.cli._status import UsageError
from recordio.loading._formats import Format, find_files, format_of
from recordio.storage._location import Location, SeekableLocation


def source_of(argument: str) -> str | IO[bytes]:
    """A path as it is, and stdin for "-"."""
    if argument != "-":
        return argument
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("'-' stands for stdin, but nothing is piped or redirected to it")
    return sys.stdin.buffer


def locate(arguments: Sequence[str]) -> list[Location]:
    """Resolve files, globs, folders and "-". As in the library, one shard alone means its set."""
    if arguments.count("-") > 1:
        raise UsageError("stdin can be read only once, but '-' is given more than once")
    sources = [source_of(argument) for argument in arguments]
    return find_files(sources if sources[1:] else sources[0])


class Inputs:
    """Files of one format."""

    def __init__(self, locations: Sequence[Location]) -> None:
        self.locations = locations
        self.format: Format = format_of(locations)(locations, "auto")

    def total_bytes(self) -> int | None:
        """What the records' sizes add up to, unless a file is compressed or a pipe."""
        total = 0
        for file, location in enumerate(self.locations):
            if not isinstance(location, SeekableLocation) or not self.format.is_positional(file):
                return None
            total += location.stamp().size
        return total
