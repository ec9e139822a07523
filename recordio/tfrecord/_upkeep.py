"""Looking into, checking and copying TFRecord files. See `recordio.containers._upkeep`."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from recordio.errors import CorruptRecordError, NotSeekableError
from recordio.example.infer._summary import Survey
from recordio.example.wire._block import Block
from recordio.example.wire._walk import has_foreign_fields
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage, warn_user
from recordio.storage._location import Location
from recordio.storage._side_files import index_names
from recordio.storage.publish import open_compressed
from recordio.tfrecord._frame_writer import OVERHEAD
from recordio.tfrecord._stream import compression_of, stream_file
from recordio.tfrecord._writer import RecordFile, compression_for

_LONGEST_LINE = 200
_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}


def _survey_of(block: Block) -> Survey:
    survey = Survey()
    survey.add(block)
    return survey


def _feature_values(feature: Any) -> Any:
    kind = feature.WhichOneof("kind")
    return kind and np.fromiter(getattr(feature, kind).value, _DTYPES[kind])


class TFRecordUpkeep:
    title = "TFRecord"
    payload = "Example"
    allows_any_payload = True
    has_checksums = True
    is_slow_to_scan = True

    def __init__(self, locations: Sequence[Location]) -> None:
        self._locations = locations

    def compression(self, file: int) -> Compression:
        return compression_of(self._locations[file].head)

    def stored(self, file: int, bold: bool = False) -> Iterator[Block | Damage]:
        for item in stream_file(self._locations[file], file, "auto", salvage=True, bold=bold):
            yield item if isinstance(item, Damage) else item.load()[0]

    def holds_usual_payloads(self, sample: Block) -> bool:
        survey = _survey_of(sample)
        return survey.payload != "other" and bool(survey.features())

    def payload_fault(self, block: Block) -> str | None:
        if (other := _survey_of(block).first_other) is None:
            return None
        return f"the payload is no Example ({other[1] or 'it holds some other message'})"

    def values(self, record: Block) -> dict[str, Any]:
        from google.protobuf.message import DecodeError

        from recordio.proto.example_pb2 import SequenceExample

        payload = record[0]
        if self.payload_fault(record):
            return {"record": payload}
        try:
            message = SequenceExample.FromString(payload)  # An Example is its context.
        except DecodeError:
            return {"record": payload}
        if has_foreign_fields(payload):
            warn_user("a record also has fields that no Example has, which are not shown")
        features, lists = message.context.feature, message.feature_lists.feature_list
        values = {key: _feature_values(features[key]) for key in sorted(features)}
        for key in sorted(lists):
            name = key
            while name in values or (name != key and name in lists):
                name += "_list"
            values[name] = [_feature_values(step) for step in lists[key].feature]
        return values

    def columns(self) -> None:
        return None

    def side_files(self, path: str) -> list[str]:
        return []

    def rebuild_index(self, file: int, force: bool) -> list[str]:
        return []

    def index_with_keys(self, file: int) -> None:
        return None

    def text_index(self, file: int) -> Iterator[bytes]:
        if (compression := self.compression(file)) != "none":
            raise NotSeekableError(
                f"{self._locations[file].name!r} is {compression}-compressed, so its records have"
                " no positions for a text index; make a plain copy first"
            )
        return (b"".join(lines) for lines in self._index_lines(file))

    def _index_lines(self, file: int) -> Iterator[list[bytes]]:
        for item in self.stored(file):
            if isinstance(item, Damage):
                raise item.error
            yield [b"%d %d\n" % (at, size + OVERHEAD) for at, size in item.extents().tolist()]

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        path = self._locations[file].name
        for index in index_names(path)[1:]:
            is_wanted = self.compression(file) == "none" and os.path.isfile(index)
            if is_wanted and (reason := self._disagreement(file, index)):
                yield CorruptRecordError(f"{reason}; `recordio index -o` writes it anew", index)

    def _disagreement(self, file: int, index: str) -> str | None:
        with open(index, "rb") as text:
            if not re.fullmatch(rb"\d+ \d+\s*", text.readline(_LONGEST_LINE)):
                return None  # It belongs to something else, such as a .rec of the same name.
            text.seek(0)
            found = filter(bytes.strip, iter(lambda: text.readline(_LONGEST_LINE), b""))
            expected = itertools.chain.from_iterable(self._index_lines(file))
            for record, lines in enumerate(itertools.zip_longest(expected, found, fillvalue=b"")):
                if lines[0].split() != lines[1].split():
                    ours, theirs = (
                        repr(line.strip().decode("latin-1")) if line else "no line"
                        for line in lines
                    )
                    return f"expected {ours} for record {record}, found {theirs}"
        return None

    def copy(self, blocks: Iterable[Block], target: str) -> None:
        with open_compressed(target, self._compression_of_copy(target)) as output:
            file = RecordFile(output)
            for block in blocks:
                file.add_block(block)
            file.drain()

    def _compression_of_copy(self, target: str) -> Compression:
        """By the target's suffix, or as the source if neither name tells."""
        source = re.sub(r"\.[0-9a-f]+\.partial$", "", self._locations[0].name)
        asked = compression_for(target, "auto")
        is_told = asked != "none" or compression_for(source, "auto") != "none"
        return asked if is_told else self.compression(0)
