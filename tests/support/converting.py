"""Runs `recordio convert`, and reads its results without it."""

import math

import pyarrow.parquet as pq

from recordio.integrations.arrow import read_table
from tests.support.command import run


def convert(*arguments):
    outcome = run("convert", *arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refused(status, *arguments):
    """The message of a conversion that must fail."""
    outcome = run("convert", *arguments)
    assert (outcome.status, outcome.out) == (status, ""), outcome
    return outcome.err


def comparable(value):
    """Text as bytes, NaN equal to itself, -0.0 apart from 0.0, and no key for a null."""
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return list(map(comparable, value))
    if isinstance(value, float):
        return ("float", repr(value) if math.isnan(value) else value.hex())
    return value.encode() if isinstance(value, str) else value


def rows_of(path):
    table = pq.read_table(path) if str(path).endswith(".parquet") else read_table(path)
    return table.to_pylist()
