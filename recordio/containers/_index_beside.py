"""The index that is shipped beside a file."""

from __future__ import annotations

from recordio.containers._container import Container
from recordio.containers._index import subject_of
from recordio.containers._index_cache import store_index
from recordio.containers._scan import scan
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile
from recordio.storage.publish import blaming


def index_beside(kind: type[Container], path: str) -> None:
    """Read and check a local file that was just written, and store its index."""
    container = kind([file := LocalFile(path)], "auto")
    subject = subject_of(container, 0, file)
    with blaming(path + INDEX_SUFFIX):
        store_index(path + INDEX_SUFFIX, subject, lambda: scan(container.locate(0, salvage=False)))
