"""Which of the files that a folder or glob brings in are no data."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, TypeVar

from recordio.storage._foreign import PLAIN_TEXT, foreign_kind
from recordio.storage._location import Location, SeekableLocation

File = TypeVar("File", bound=Location)

GLOB_HINT = "to choose files, pass a glob such as 'folder/*.tfrecord' or 'folder/**/*.tfrecord'"
TEXT_INDEX_SUFFIXES = (".idx", ".index", ".tfindex")
"""Of the indexes of MXNet, DALI and the tfrecord package."""
INDEX_SUFFIX = ".rioidx"
SIDE_SUFFIXES = (*TEXT_INDEX_SUFFIXES, INDEX_SUFFIX, ".db", ".lst")
"""Of the files that formats keep beside their data."""

# Compiled on first use: most programs never need these, and they would slow the import.
_SHARD_SIGN = r"(?i)rec|-of-\d"
_DOCUMENT = r"(?i:README|LICEN[CS]E|COPYING|NOTICE)"
_NEVER_DATA = (
    rf"_SUCCESS|_(started|committed)_.*|{_DOCUMENT}(\.(md|txt|rst|html|pdf))?|.*property"
    r"|(?i:desktop\.ini|Thumbs\.db|(MD5|SHA\d*)SUMS?(\.\w+)?)|Icon\r|_(common_)?metadata"
    r"|.*(Zone\.Identifier|_\$folder\$|\.(crc|md5|sha\d*)(sum)?)"
)
_NOTES = (
    r"(?i:.*\.(txt|json|pbtxt|md|rst|pdf|ya?ml|toml|ini|cfg|config|log|py|sh|ipynb|names|xml|cff|out))"
    r"|VERSION|AUTHORS|CHANGELOG|MANIFEST|Makefile"
)
_OTHER_DATA = r"(?i).*\.(csv|tsv|jsonl|np[yz]|pkl|pickle|vocab|png|jpe?g)"
_PACKED_TABLE = r"(?i)\.(csv|tsv|txt|(nd)?jsonl?)\.(gz|zz)$"
_SCRATCH_FOLDER = r"_temporary|__MACOSX|beam-temp-.*|_delta_log|_spark_metadata"
_MOST_LOG_BYTES = 1 << 28


class Listing(NamedTuple):
    """The rules for one kind of reader.

    Attributes:
        is_data: Tells from its first bytes that a file holds records, whatever its name.
        reads_tables: Whether tables and images are data too, and so never left out.
    """

    is_data: Callable[[bytes], bool]
    reads_tables: bool = False

    def leaves_out(self, file: Location, beside_records: bool = True) -> bool:
        if self.is_data(file.head):
            return False
        name = os.path.basename(file.name)
        if name.endswith(SIDE_SUFFIXES) or re.fullmatch(_NEVER_DATA, name):
            return True
        if beside_records and (
            re.fullmatch(_NOTES, name)
            or (not self.reads_tables and re.fullmatch(_OTHER_DATA, name))
        ):
            return True
        # LICENSE-MIT is a document, but license_plates-0.tfrecord may be a damaged shard.
        if re.match(rf"{_DOCUMENT}[\W_]", name) and not re.search(_SHARD_SIGN, name):
            return foreign_kind(file.head) == (PLAIN_TEXT, "")
        return False

    def kept(self, files: Sequence[File]) -> list[File]:
        """Without a record file among them, notes stay, so that an error can say what they are."""
        data = [file for file in files if self.is_data(file.head)]
        if len(data) == len(files):
            return data
        kinds = {_kind_of(file) for file in data if not re.search(_PACKED_TABLE, file.name)}

        def is_note(file: File) -> bool:
            """Text under a name like a shard's may be a saved error page."""
            is_like_shard = _kind_of(file) in kinds or re.search(
                _SHARD_SIGN, os.path.basename(file.name)
            )
            is_text = not self.is_data(file.head) and foreign_kind(file.head) == (PLAIN_TEXT, "")
            may_be_table = self.reads_tables and _kind_of(file)[1]
            return bool(kinds) and is_text and not (is_like_shard or may_be_table)

        return [file for file in files if not (self.leaves_out(file, bool(kinds)) or is_note(file))]


def _kind_of(file: Location) -> tuple[bool, str]:
    name = os.path.basename(file.name)
    return any(map(str.isdigit, name)), re.sub(r"\d", "", os.path.splitext(name)[1])


def is_scratch(path: str, pattern: str) -> bool:
    """Whether a wildcard has led into a folder where a tool keeps unfinished or second copies."""
    folders = path.split("/")[:-1]
    return any(re.fullmatch(_SCRATCH_FOLDER, name) and name not in pattern for name in folders)


def uncommitted(names: Collection[str], file_at: Callable[[str], SeekableLocation]) -> set[str]:
    """The files in a folder that Databricks' logs show to be unfinished or overwritten."""
    logs = [name for name in names if name.startswith(("_started_", "_committed_"))]
    started, committed = (
        {name.removeprefix(start) for name in logs if name.startswith(start)}
        for start in ("_started_", "_committed_")
    )
    dead = {name for job in committed for name in _removed_by(file_at(f"_committed_{job}"))}
    if unfinished := started - committed:
        tagged = ((name, re.search(r"-tid-(\d+)-", name)) for name in names)
        dead.update(name for name, job in tagged if job and job[1] in unfinished)
    return dead


def _removed_by(log: SeekableLocation) -> Iterable[str]:
    import json

    text = log.read_at(0, min(log.stamp().size, _MOST_LOG_BYTES))
    try:
        return [str(name) for name in json.loads(text)["removed"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        return ()
