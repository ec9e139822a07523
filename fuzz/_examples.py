"""What the Example and SequenceExample targets share.

An input has two bytes of options, the schema and the kind of check, and then a batch of records.
"""

import collections
import contextlib
import functools
import io
import random

from google.protobuf.message import DecodeError

from fuzz._inputs import exact, joined, split
from recordio import ParseError, Parser, SchemaError
from recordio.example.infer._infer import inferred_decoder, readable_schema
from recordio.example.infer._summary import Survey
from recordio.example.wire._block import Block
from recordio.storage._location import location_of_object
from recordio.tfrecord._stream import stream_file
from tests.support import reference_parser as reference
from tests.support.framing import framed
from tests.support.parser_checks import check, check_without_schema
from tests.support.results import plain
from tests.support.schemas import random_record
from tests.support.wire import BYTES, FLOAT, INT64, NO_KIND, Encoder

MAX_SIZE = 6000
ROW_IDS = "rowids"
"""The key that a schema must use for ValueRowIds."""

_KINDS = {BYTES: "bytes", FLOAT: "float", INT64: "int64"}


def seeds(schemas):
    rng = random.Random(0)
    for number, schema in enumerate(schemas):
        for variant in range(12):
            encoder = Encoder(rng, [0, 0, 0.03, 0.3][variant % 4])
            records = [encoder.example(*random_record(rng, schema)) for _ in range(12)]
            chosen = sorted(records, key=len)[: 2 + variant % 3]
            yield joined([number, variant % 8], chosen)[:MAX_SIZE]


class Checker:
    """Checks batches against one schema."""

    def __init__(self, schema):
        self._schema = schema
        self._parser = Parser(schema)
        # A mutation changes one record of a batch, and the oracle is the slow part.
        self._row = functools.lru_cache(4096)(functools.partial(reference.expected_row, schema))

    def check(self, payloads):
        if not any(map(self._asks_for_many_rows, payloads)):
            check(self._parser, payloads, lambda _, payload: self._row(payload))

    def check_padded(self, payloads):
        """Blocks from files have spare bytes at their end, which opens other paths."""
        if any(map(self._asks_for_many_rows, payloads)):
            return
        location = location_of_object(io.BytesIO(framed(payloads)))
        padded = Block.join(stream_file(location, 0, "none", salvage=False))
        sizes = [len(payloads) // 3, len(payloads) - len(payloads) // 3]
        assert self._outcome(padded, sizes) == self._outcome(Block.of(payloads), sizes)

    def _outcome(self, block, sizes):
        try:
            return [plain([batch, batch.lengths]) for batch in self._parser._decode(block, sizes)]
        except ParseError as error:
            return error.record, error.key, error.reason

    def _asks_for_many_rows(self, payload):
        """A few bytes may rightly give millions of empty rows, which takes the oracle minutes."""
        if ROW_IDS.encode() not in payload:
            return False
        try:
            wanted = reference.without_unread_values(self._schema, payload)
            features, lists = reference.decode(wanted, bool(self._schema.sequence_features))
        except DecodeError:
            return False
        found = [features.get(ROW_IDS, (NO_KIND, [])), *lists.get(ROW_IDS, [])]
        return any(2**10 < row < 2**24 for kind, rows in found if kind == INT64 for row in rows)


def run(checkers, data):
    (schema, mode), parts = split(data, 2)
    payloads = [exact(part) for part in parts]
    checker = checkers[schema % len(checkers)]
    if mode % 8 < 4:
        checker.check(payloads)
    elif mode % 8 < 6:
        checker.check_padded(payloads)
    elif mode % 8 == 6:
        for payload in payloads:
            check_without_schema(payload)
        _check_guard(payloads)
    else:
        _check_survey(payloads)


def _surveyed(payloads):
    survey = Survey()
    survey.add(Block.of(payloads))
    return survey


def _check_survey(payloads):
    """The survey must count what protobuf finds, and its schema must read those records."""
    examples = [payload for payload in payloads if not _surveyed([payload]).others]
    survey = _surveyed(payloads[:1])
    survey.merge(_surveyed(payloads[1:]))
    assert (survey.examples, survey.records) == (len(examples), len(payloads))
    seen = collections.defaultdict(list)
    for payload in examples:
        features, lists = reference.decode(payload, sequential=True)
        for key, feature in features.items():
            seen[key, False].append([feature])
        for key, steps in lists.items():
            seen[key, True].append(steps)
    summaries = {(each.key, each.is_sequence): each for each in survey.features()}
    assert summaries.keys() == seen.keys()
    for key, records in seen.items():
        summary, features = summaries[key], [feature for steps in records for feature in steps]
        counts = [len(values) for _, values in features if values]
        assert summary.records == len(records)
        assert summary.kinds.keys() == {_KINDS[kind] for kind, _ in features if kind != NO_KIND}
        assert summary.nulls == sum(kind == NO_KIND for kind, _ in features)
        assert summary.counts == ((min(counts), max(counts)) if counts else None)
    with contextlib.suppress(SchemaError):  # An empty key, or none at all.
        assert check(Parser(readable_schema(survey)), examples)


def _check_guard(payloads):
    """A schema that was inferred from the first record must let no other key pass unseen."""
    survey = _surveyed(payloads[:1])
    try:
        inferred_decoder(survey, None, ["input"]).decode(Block.of(payloads), [len(payloads)])
    except (ParseError, SchemaError):
        return
    known = {(each.key, each.is_sequence) for each in survey.features()}
    for payload in payloads:
        with contextlib.suppress(DecodeError):  # Damage where nothing reads need not be found.
            features, lists = reference.decode(payload, sequential=True)
            assert {(key, False) for key in features} | {(key, True) for key in lists} <= known
