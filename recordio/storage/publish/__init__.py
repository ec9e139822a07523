"""Writing files so that they appear whole, together, or not at all."""

from recordio.storage.publish._atomic import (
    HIDDEN_SUFFIX,
    AtomicFile,
    as_private_as,
    blaming,
    sync,
    sync_name,
)
from recordio.storage.publish._deflate import Deflated, checked_level, open_compressed
from recordio.storage.publish._output import (
    AppendedFile,
    Files,
    NewFile,
    Output,
    Target,
    identity_at,
    names_beside,
    open_output,
    path_or_url,
    shard_names,
)
from recordio.storage.publish._publisher import publish_together
from recordio.storage.publish._session import Session

__all__ = [
    "HIDDEN_SUFFIX",
    "AppendedFile",
    "AtomicFile",
    "Deflated",
    "Files",
    "NewFile",
    "Output",
    "Session",
    "Target",
    "as_private_as",
    "blaming",
    "checked_level",
    "identity_at",
    "names_beside",
    "open_compressed",
    "open_output",
    "path_or_url",
    "publish_together",
    "shard_names",
    "sync",
    "sync_name",
]
