"""Reading an Example without a schema."""

from __future__ import annotations

from typing import Any

from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.example.wire._walk import feature_values


def decode_example(serialized: Any) -> dict[str, Array]:
    """Decode and check every feature of one serialized Example, without specs.

    Args:
        serialized: One bytes-like record. Of a SequenceExample, the context is decoded.

    Returns:
        A dict of 1-d arrays, which are int64, float32, or object arrays of `bytes`. A Feature with
            no kind gives an empty object array.

    Raises:
        ParseError: The payload is not valid protobuf.
    """
    return feature_values(serialized if type(serialized) is bytes else Block.of([serialized])[0])
