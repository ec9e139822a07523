"""Epochs over the watched file system, and what they fetch and keep."""

import recordio as rio
from tests.support.numbered import ID, flat, ids
from tests.support.watched import Watched, bytes_read

URL = "watched://d"
ALL = list(range(1000))


def copies(cache):
    return sorted(cache.glob("remote-*/*.blocks"))


def epoch(url=URL, features=ID, **options):
    """The ids of a new loader's shuffled epoch, and the bytes that it fetched."""
    Watched.reads.clear()
    with rio.Loader(url, features, 50, **{"shuffle": True, **options}) as loader:
        return sorted(flat(ids(loader))), bytes_read()


def beyond_the_heads():
    return [stop - start for _, start, stop in Watched.reads if stop > 512]
