"""What looking into, checking and repairing files needs of a format, beyond reading it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordio.containers._batch_writer import PayloadWriter
from recordio.containers._container import Container
from recordio.containers._scan import Item
from recordio.errors import CorruptRecordError
from recordio.example._decoding import Decoder
from recordio.example.infer._summary import Survey
from recordio.example.wire._block import Block
from recordio.example.wire._walk import has_foreign_fields
from recordio.storage._damage import warn_user

_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}


def _survey_of(block: Block) -> Survey:
    survey = Survey()
    survey.add(block)
    return survey


def _feature_values(feature: Any) -> Any:
    kind = feature.WhichOneof("kind")
    return kind and np.fromiter(getattr(feature, kind).value, _DTYPES[kind])


class Upkeep:
    """For the files of one `Container`. Threads may share it.

    The defaults suit checksummed Examples with no index of their own.
    """

    payload = "Example"
    """What its records usually hold."""
    allows_any_payload = True
    """Whether a record may also hold something else."""
    has_checksums = True
    is_slow_to_scan = True
    """Whether finding the records means reading them, so that a stored index saves time."""

    def __init__(self, container: Container) -> None:
        self._container, self._locations = container, container.locations

    def copy(self, blocks: Iterable[Block], target: str) -> None:
        """Write records from `stored` unchanged, as one file with its `side_files`, or nothing."""
        compression = self._compression_of_copy(target)
        with self._container.batch_writer()(target, None, compression, {}) as writer:
            assert isinstance(writer, PayloadWriter)
            writer.next_shard()
            for block in blocks:
                writer.write_payloads(block)

    def _compression_of_copy(self, target: str) -> str:
        return "none"

    def compression(self, file: int) -> str:
        return "none"

    def stored(self, file: int, bold: bool = False) -> Iterator[Item]:
        """Like a salvaging `Container.stream`, but with the records that hold no data, too.

        With `bold`, also what is only likely to be a record. The damage before it says so.
        """
        return self._container.stream(file, salvage=True, lazy=False)

    def holds_usual_payloads(self, sample: Block) -> bool:
        """Judge from a file's first records whether all of them are meant to be a `payload`."""
        survey = _survey_of(sample)
        return survey.payload != "other" and bool(survey.features())

    def payload_fault(self, block: Block) -> str | None:
        """Say what is wrong with one of the records, unless each is a sound `payload`."""
        if (other := _survey_of(block).first_other) is None:
            return None
        return f"the payload is no Example ({other[1] or 'it holds some other message'})"

    def values(self, record: Block) -> dict[str, Any]:
        """All that one record holds, without a schema. What is no `payload` is under "record"."""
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

    def columns(self) -> Decoder | None:
        """Decodes every field of any sound `payload`. None for Examples, whose keys vary."""
        return None

    def side_files(self, path: str) -> list[str]:
        """Where the indexes lie that the format's own tools keep for the data file `path`."""
        return []

    def index_with_keys(self, file: int) -> str | None:
        """The side file, if there is one that may name the records other than by counting them."""
        return None

    def record_keys(self, file: int) -> dict[int, bytes] | None:
        """The key of each record by its position, if that side file gives each exactly one."""
        return None

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        """Compare the indexes of other tools with an undamaged local file."""
        return iter(())

    def rebuild_index(self, file: int, force: bool) -> list[str]:
        """Write a local file's `side_files`, and name them. Only `force` replaces a sound one."""
        return []

    def text_index(self, file: int) -> Iterator[bytes] | None:
        """The text index that DALI reads, if the format has one. It raises at damage."""
        return None
