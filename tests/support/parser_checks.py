"""Holds the parser to the oracle in `reference_parser`."""

import pytest
from google.protobuf.message import DecodeError

from recordio import ParseError, decode_example
from tests.support import reference_parser as reference
from tests.support.results import plain
from tests.support.wire import BYTES, FLOAT, INT64, NO_KIND

_DTYPES = {NO_KIND: "object", BYTES: "object", FLOAT: "float32", INT64: "int64"}


def check(parser, payloads, expected_row=reference.expected_row):
    """The parser must give the oracle's rows, or fail at the first record that has none."""
    rows = []
    for payload in payloads:
        try:
            rows.append(expected_row(parser.features, payload))
        except (DecodeError, reference.MisfitError) as fault:
            with pytest.raises(ParseError) as caught:
                parser(payloads)
            assert caught.value.record == len(rows)
            if isinstance(fault, DecodeError):
                assert caught.value._malformed
            elif caught.value._malformed:  # A misfit leads to a search of the whole record.
                with pytest.raises(DecodeError):
                    reference.decode(payload, sequential=True)
            return False
    assert reference.columns_of(parser(payloads)) == reference.expected_columns(
        parser.features, rows
    )
    return True


def check_without_schema(payload):
    """`decode_example` must accept exactly what protobuf does, and give the same values."""
    try:
        features, _ = reference.decode(payload)
    except DecodeError:
        with pytest.raises(ParseError, match="not a valid Example"):
            decode_example(payload)
    else:
        assert plain(decode_example(payload)) == {
            key: (_DTYPES[kind], (len(values),), values) for key, (kind, values) in features.items()
        }
