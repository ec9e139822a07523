import collections
import itertools
import math

import numpy as np
import pytest

import recordio as rio
from recordio.loading.order._permutation import Permutation
from tests.support.numbered import ID, flat, ids, write_numbered


def order(count, seed=0, epoch=0):
    return Permutation(count, seed, epoch)(np.arange(count))


def assert_even(observed):
    """A chi-squared test that fails for one fair table in a million, on either side."""
    observed = np.asarray(observed, float).ravel()
    freedom = observed.size - 1
    statistic = ((observed - observed.mean()) ** 2).sum() / observed.mean()
    # Wilson and Hilferty's cube root makes the statistic normal.
    spread = 2 / (9 * freedom)
    assert abs(((statistic / freedom) ** (1 / 3) - 1 + spread) / math.sqrt(spread)) < 4.9


def test_the_evenness_check_notices_a_skew():
    with pytest.raises(AssertionError):
        assert_even([1200, 1000, 1000, 1000, 1000, 800])


@pytest.mark.parametrize("count", [0, 1, 2, 7, 4096, 4097, 4160, 4161, 65_536, 100_003])
def test_it_is_a_permutation(count):
    assert np.array_equal(np.sort(order(count, 5, 9)), np.arange(count))


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("varied", ["seed", "epoch"])
def test_every_order_of_a_few_records_is_equally_likely(count, varied):
    seen = collections.Counter(tuple(order(count, **{varied: n})) for n in range(12_000))
    assert_even([seen[each] for each in itertools.permutations(range(count))])


@pytest.mark.parametrize("count", [4097, 5000, 10**6, 10**12 + 39])
def test_neighbours_in_a_large_order_are_independent(count):
    positions = np.array([0, 1, math.isqrt(count), count - 1])
    draws = np.array([Permutation(count, 0, epoch)(positions) for epoch in range(20_000)])
    for one, other in itertools.combinations(range(4), 2):
        assert_even(np.bincount(draws[:, one] * 8 // count * 8 + draws[:, other] * 8 // count))
        assert_even(np.bincount((draws[:, one] - draws[:, other]) % count * 64 // count))
    assert_even(np.bincount(draws[:, 0] % 16 * 16 + draws[:, 1] % 16))


@pytest.mark.parametrize("count", [1000, 50_000])
def test_neighbouring_seeds_and_epochs_are_unrelated(count):
    orders = [order(count, seed, epoch) for seed in range(3) for epoch in range(3)]
    for one, other in itertools.combinations([np.arange(count), *orders], 2):
        assert abs(np.corrcoef(one, other)[0, 1]) < 5 / math.sqrt(count)
        assert (one == other).sum() < 10


def test_a_loader_mixes_sorted_files_into_every_batch(tmp_path):
    paths = write_numbered(tmp_path, [1000] * 8)
    batches = ids(rio.Loader(paths, ID, 400, shuffle=True, seed=3))
    assert_even([np.bincount(np.array(batch) // 1000) for batch in batches[:10]])


def test_a_buffer_that_holds_everything_gives_every_order_equally_often(tmp_path):
    paths = write_numbered(tmp_path, [3, 1], "gzip")
    loader = rio.Loader(paths, ID, shuffle=True, shuffle_buffer=4, threads=0)
    seen = collections.Counter(map(tuple, ids(loader.repeat(1500))))
    assert_even([seen[each] for each in itertools.permutations(range(4))])


def test_sixteen_files_feed_the_buffer_at_a_time(tmp_path):
    paths = write_numbered(tmp_path, [100] * 40, "gzip")
    rows = flat(ids(rio.Loader(paths, ID, shuffle=True, shuffle_buffer=1)))
    files = {row // 100 for row in rows[:1600]}
    assert len(files) == 16 and files != set(range(16))


def test_compressed_files_warn_once_about_the_default_buffer(tmp_path):
    paths = write_numbered(tmp_path, [30], "gzip")
    with pytest.warns(UserWarning, match="10,000") as caught:
        loader = rio.Loader(paths, ID, shuffle=True)
        first, second = ids(loader), ids(loader)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert first != second and sorted(flat(first)) == sorted(flat(second)) == list(range(30))


def test_orders_never_change_because_saved_states_rely_on_them(tmp_path):
    assert order(10, 1, 2).tolist() == [5, 6, 0, 3, 7, 9, 2, 4, 8, 1]
    assert order(10**5, 1, 2)[:5].tolist() == [14072, 17210, 77700, 39819, 24858]
    paths = write_numbered(tmp_path, [3] * 20, "gzip")
    loader = rio.Loader(paths, ID, 10, shuffle=True, shuffle_buffer=5, rank=1, world_size=2)
    assert ids(loader)[0] == [24, 18, 57, 12, 39, 30, 0, 42, 54, 40]
