"""How well `pack(split=False)` fills its rows."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordio.sources.views._fitting import Fitting
from recordio.sources.views._layout import fitted

COUNT = 9000


def uniform(low, high):
    return lambda rng: rng.integers(low, high + 1, COUNT)


def log_normal(median, sigma, most):
    return lambda rng: np.clip(rng.lognormal(np.log(median), sigma, COUNT).astype(int), 1, most)


def peaks(first, second):
    return lambda rng: rng.normal(rng.choice([first, second], COUNT), 50).astype(int)


def fewest_rows(sizes, room):
    """No packing has fewer. Of any rows, the `j` with most documents hold at least their share."""
    smallest = np.append(0, np.sort(sizes).cumsum())
    rows = max(-(-smallest[-1] // room), (2 * sizes > room).sum())
    while True:
        j, (each, more) = np.arange(1, rows + 1), divmod(len(sizes), rows)
        if (smallest[j * each + np.minimum(j, more)] <= j * room).all():
            return rows
        rows += 1


def checked_rows(sizes, room):
    order, bounds, groups = fitted(np.arange(len(sizes[0])), sizes, np.array(room))
    assert sorted(order) == list(range(len(order))) and (np.diff(bounds) > 0).all()
    for each, most in zip(sizes, room, strict=True):
        assert np.add.reduceat(each[order], bounds[:-1]).max() <= most
    for first in bounds[groups[:-1]]:  # A stream lets go of all documents before a group.
        assert order[first] == first == order[first:].min()
    return order, bounds


@pytest.mark.parametrize(
    ("draws", "room", "share"),
    [
        pytest.param([log_normal(600, 0.7, 2048)], [2048], 0.99, id="log-normal"),
        pytest.param([log_normal(600, 0.25, 2048)], [2048], 0.98, id="narrow log-normal"),
        pytest.param([uniform(1, 2048)], [2048], 0.98, id="up to a row"),
        pytest.param([uniform(100, 199)], [512], 0.98, id="none short"),
        pytest.param([uniform(512, 1024)], [2048], 0.98, id="a quarter to half"),
        pytest.param([uniform(2**28, 2**29)], [2**31 - 1], 0.98, id="the longest rows"),
        pytest.param([uniform(341, 1024)], [2048], 0.98, id="a sixth to half"),
        pytest.param([peaks(300, 900)], [2048], 0.98, id="two peaks"),
        pytest.param([uniform(100, 199), uniform(20, 60)], [512, 128], 0.98, id="two keys"),
        pytest.param([uniform(100, 199), uniform(0, 30)], [512, 128], 0.98, id="one key to spare"),
        pytest.param(
            [log_normal(120, 0.6, 512), log_normal(30, 0.6, 128)], [512, 128], 0.96, id="unrelated"
        ),
    ],
)
def test_rows_are_nearly_as_few_as_can_be(draws, room, share):
    rng = np.random.default_rng(0)
    sizes = [draw(rng) for draw in draws]
    order, bounds = checked_rows(sizes, room)
    assert max(map(fewest_rows, sizes, room)) / (len(bounds) - 1) >= share
    tenths = [part.mean() for part in np.array_split(sizes[0][order], 10)]
    assert max(tenths) < 1.2 * min(tenths)  # The rows are not sorted by length.


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5)), min_size=1, max_size=60))
def test_no_row_overflows(sizes):
    checked_rows(list(np.array(sizes).T), [9, 5])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 5)), min_size=1, max_size=40))
def test_first_fit(sizes):
    rows, expected = [], []
    for size in (table := np.array(sizes)):
        rows.append(np.zeros(2, int))
        expected.append(next(at for at, row in enumerate(rows) if (row + size <= (9, 5)).all()))
        rows[expected[-1]] += size
    assert Fitting(table, table.sum(axis=1), np.array([9, 5])).chosen().tolist() == expected


@pytest.mark.parametrize(
    ("room", "stored"),
    [([512], (1466, 2149392797)), ([400], (1945, 1235939516)), ([512, 128], (1574, 421924997))],
)
def test_the_rows_are_the_same_in_every_release(room, stored):
    numbers = np.arange(5000)
    sizes = [100 + numbers**2 % 10_007 % 100, 20 + numbers**3 % 10_007 % 41]
    order, bounds = checked_rows(sizes[: len(room)], room)
    assert (len(bounds) - 1, zlib.crc32(np.append(order, bounds).astype("<i8"))) == stored
