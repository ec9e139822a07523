"""A file system in memory that counts its reads, and fails on request."""

from typing import ClassVar

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

from tests.support.numbered import example


class Watched(MemoryFileSystem):
    protocol = "watched"
    store: ClassVar = {}
    pseudo_dirs: ClassVar = [""]
    reads: ClassVar = []

    @staticmethod
    def alter(start, data):
        return data

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("watched://").rpartition("@")[2])

    def cat_file(self, path, start=None, end=None):
        self.reads.append((path, start, end))
        return self.alter(start, super().cat_file(path, start, end))


fsspec.register_implementation("watched", Watched, clobber=True)


def records(count, first=0, ballast=100):
    return [example(number, ballast) for number in range(first, first + count)]


def mirror(store, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            store.pipe_file(f"/d/{path.relative_to(folder)}", path.read_bytes())


def bytes_read():
    return sum(stop - start for _, start, stop in Watched.reads)
