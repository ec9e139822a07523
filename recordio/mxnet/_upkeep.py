"""Looking into, checking and copying .rec files."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordio.containers._upkeep import Upkeep
from recordio.errors import CorruptRecordError, ParseError
from recordio.example._decoding import Decoder
from recordio.example._dtypes import Array
from recordio.example._specs import FixedLenFeature, RaggedFeature
from recordio.example.wire._block import Block
from recordio.mxnet._decoder import decoder_for
from recordio.mxnet._fields import Fields
from recordio.mxnet._index_text import idx_beside, index_entries, is_stream, rebuild_index
from recordio.mxnet._output import RecOutput
from recordio.mxnet._packing import IR_HEADER_SIZE, header_fault, unpack
from recordio.mxnet._stream import intact_blocks, stream_file
from recordio.storage._damage import Damage, warn_user
from recordio.storage.publish import AtomicFile


def _readable_entries(idx: str) -> Iterator[tuple[str, int]]:
    """The lines of a .idx up to the first damaged one."""
    with contextlib.suppress(FileNotFoundError, CorruptRecordError):
        yield from index_entries(idx, str)


class RecUpkeep(Upkeep):
    payload, has_checksums = "IRHeader", False

    def stored(self, file: int, bold: bool = False) -> Iterator[Block | Damage]:
        location = self._locations[file]
        return stream_file(location, location.open(), file, salvage=True, bold=bold)

    def holds_usual_payloads(self, sample: Block) -> bool:
        """Nothing in a file says so, and any payload that starts with a small number may pass."""
        rows = (sample.cut(row, row + 1) for row in range(len(sample)))
        headers = [row[0][:IR_HEADER_SIZE] for row in rows if not self.payload_fault(row)]
        if len(headers) >= 0.9 * len(sample) and len(set(headers)) > 1:
            return True
        flags = collections.Counter(header[:4] for header in set(headers))
        return len(headers) == len(sample) or max(flags.values(), default=0) > len(sample) / 2

    def payload_fault(self, block: Block) -> str | None:
        sound = len(Fields(block).data)
        return header_fault(block[sound]) if sound < len(block) else None

    def values(self, record: Block) -> dict[str, Any]:
        try:
            header, data = unpack(record[0])
        except ParseError:
            return {"record": record[0]}
        return {"data": data, "label": np.float32(header.label), "id": header.id, "id2": header.id2}

    def columns(self) -> Decoder:
        specs = {
            "data": FixedLenFeature((), bytes),
            "label": RaggedFeature(np.float32),
            "id": FixedLenFeature((), np.uint64),
            "id2": FixedLenFeature((), np.uint64),
        }
        return decoder_for(specs, tuple)

    def side_files(self, path: str) -> list[str]:
        return [idx_beside(path)]

    def index_with_keys(self, file: int) -> str | None:
        path = self._locations[file].local_path
        if path is None or not os.path.isfile(idx := idx_beside(self._locations[file].name)):
            return None
        last = -1
        try:
            for number, (key, offset) in enumerate(index_entries(idx, str)):
                if key != str(number) or offset <= last:
                    return idx
                last = offset
        except (CorruptRecordError, OSError):
            return idx
        return None

    def record_keys(self, file: int) -> dict[int, bytes] | None:
        location = self._locations[file]
        idx = idx_beside(location.name)
        if location.local_path is None or not os.path.isfile(idx) or self._disagreement(file, idx):
            return None
        entries = list(index_entries(idx, str))
        keys = {at: key.encode(errors="surrogateescape") for key, at in entries}
        return keys if len(keys) == len(entries) else None

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        idx = idx_beside(self._locations[file].name)
        if os.path.isfile(idx) and (reason := self._disagreement(file, idx)):
            yield CorruptRecordError(f"{reason}; `recordio index` rebuilds it", idx)

    def _disagreement(self, file: int, idx: str) -> str | None:
        try:
            listed = np.fromiter((offset for _, offset in index_entries(idx, str)), np.int64)
        except CorruptRecordError as error:
            return error.reason
        starts = self._starts(file)
        if len(wrong := np.flatnonzero(~np.isin(listed, starts))):
            return (
                f"line {wrong[0] + 1} gives the position {listed[wrong[0]]}, where no record starts"
                f" ({len(wrong)} of its {len(listed)} positions are wrong)"
            )
        if len(absent := np.flatnonzero(~np.isin(starts, listed))):
            return (
                f"it leaves out {len(absent)} of {len(starts)} records, first the one at byte"
                f" {starts[absent[0]]}"
            )
        return None

    def _starts(self, file: int) -> Array:
        starts = [block.extents()[:, 0].copy() for block in intact_blocks(self._locations[file])]
        return np.concatenate([np.empty(0, np.int64), *starts])

    def rebuild_index(self, file: int, force: bool) -> list[str]:
        rec = self._locations[file].name
        idx = idx_beside(rec)
        if not os.path.isfile(idx):
            rebuild_index(rec, idx)
        elif force or self._disagreement(file, idx):
            self._replace_index(rec, idx)
        else:
            return []
        return [idx]

    def _replace_index(self, rec: str, idx: str) -> None:
        """Only a .idx knows keys that are not the records' ids, so such a one is kept."""
        with open(idx, "rb") as text:
            older = text.read()
        keys = {key for key, _ in _readable_entries(idx)}
        rebuild_index(rec, idx)
        if keys.difference(key for key, _ in _readable_entries(idx)):
            folder, name = os.path.split(idx)
            with AtomicFile(kept := os.path.join(folder, f".{name}.old")) as backup:
                backup.write(older)
            warn_user(f"{idx!r} had keys that the records do not tell; it is kept as {kept!r}")

    def copy(self, blocks: Iterable[Block], target: str) -> None:
        """The keys are those of the source's .idx. Without any, they are made as by `index`."""
        has_idx = not (is_stream(target) or "://" in target)
        keys = self._keys() if has_idx else {}
        keyless = 0
        with RecOutput(target, idx_beside(target) if keys else None) as output:
            for block in blocks:
                for offset, payload in zip(block.extents()[:, 0].tolist(), block, strict=True):
                    if offset in keys:
                        output.add_indexed(keys[offset], payload)
                    else:
                        output.parts.add(payload)
                        keyless += 1
        if has_idx and not keys:
            rebuild_index(target, idx_beside(target))
        elif has_idx and keyless:
            warn_user(
                f"{keyless} of the records have no key in the source's .idx, and so none in"
                f" {idx_beside(target)!r}; `recordio index` gives new keys to all"
            )

    def _keys(self) -> dict[int, bytes]:
        if self._locations[0].local_path is None:
            return {}
        if len(self._locations) > 1:
            warn_user("the keys of several .idx files may clash, so the records get new ones")
            return {}
        idx = idx_beside(self._locations[0].name)
        keys = {at: key.encode(errors="surrogateescape") for key, at in _readable_entries(idx)}
        if not keys and os.path.isfile(idx) and os.path.getsize(idx):
            warn_user(f"{idx!r} cannot be read, so the records get new keys")
        return keys
