import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordio import Batch, RaggedArray, SparseArray
from tests.support.results import plain

ROWS = [[1, 2, 3], [], [4], [5, 6]]
RAGGED = RaggedArray([1, 2, 3, 4, 5, 6], np.int32([0, 3, 3, 4, 6]))
NESTED = RaggedArray(RAGGED, [0, 2, 2, 4])


def test_rows():
    assert (len(RAGGED), RAGGED.to_list(), RAGGED.dtype) == (4, ROWS, np.int64)
    assert [row.tolist() for row in RAGGED] == [RAGGED[i].tolist() for i in range(-4, 0)] == ROWS
    assert RAGGED.row_lengths().tolist() == [3, 0, 1, 2]


def test_nested_rows():
    assert NESTED.to_list() == [row.to_list() for row in NESTED] == [ROWS[:2], [], ROWS[2:]]
    assert NESTED.flat_values is RAGGED.values
    assert plain(NESTED.nested_row_splits) == plain([NESTED.row_splits, RAGGED.row_splits])


@given(st.sampled_from([RAGGED, NESTED]), st.slices(6))
def test_slices(ragged, rows):
    assert ragged[rows].to_list() == ragged.to_list()[rows]


@pytest.mark.parametrize("ragged", [RAGGED, NESTED])
def test_lists_of_rows_and_masks(ragged):
    rows = ragged.to_list()
    assert ragged[[-1, 0, 0]].to_list() == [rows[-1], rows[0], rows[0]]
    assert ragged[ragged.row_lengths() > 0].to_list() == [row for row in rows if row]
    assert ragged[[]].to_list() == []


@pytest.mark.parametrize(
    ("rows", "error"), [(4, IndexError), (-5, IndexError), ([4], IndexError), ((0, 0), TypeError)]
)
def test_bad_rows(rows, error):
    with pytest.raises(error):
        RAGGED[rows]


@pytest.mark.parametrize("splits", [[], [1, 2], [0, 1], [0, 3, 2], [0.0, 2.0], [[0, 2]]])
def test_splits_are_checked(splits):
    with pytest.raises(ValueError, match="row_splits must"):
        RaggedArray([1, 2], splits)


def padded(rows, shape):
    if not shape:
        return -1 if rows is None else rows
    rows = [*(rows or []), *[None] * shape[0]]
    return [padded(row, shape[1:]) for row in rows[: shape[0]]]


@pytest.mark.parametrize(
    ("ragged", "needed"),
    [
        (RAGGED, (4, 3)),
        (NESTED, (3, 2, 3)),
        (RaggedArray(np.arange(6).reshape(3, 2), [0, 1, 3]), (2, 2, 2)),
        (RAGGED[:0], (0, 0)),
    ],
)
@given(st.lists(st.sampled_from([None, -1, 0, 1, 2, 5]), min_size=3, max_size=3))
def test_to_dense_pads_or_cuts_each_axis(ragged, needed, sizes):
    shape = sizes[: len(needed)]
    full = [n if size in (None, -1) else size for n, size in zip(needed, shape, strict=True)]
    dense = ragged.to_dense(-1, shape)
    assert (dense.shape, dense.tolist()) == (tuple(full), padded(ragged.to_list(), full))
    assert ragged.to_dense().shape == needed


def test_to_dense_needs_every_axis():
    with pytest.raises(ValueError, match="must have 2 dimensions"):
        RAGGED.to_dense(0, [3])


def test_strings_are_padded_with_strings():
    assert RaggedArray([b"a\0"], [0, 0, 1]).to_dense().tolist() == [[b""], [b"a\0"]]
    assert RaggedArray([b"a"], [0, 0, 1]).to_dense(b"\0").tolist() == [[b"\0"], [b"a"]]
    assert SparseArray([[1]], ["a"], [2]).to_dense().tolist() == ["", "a"]


def test_sparse_to_dense():
    sparse = SparseArray([[0, 1], [1, 0], [0, 1]], [1, 2, 3], [2, 2])
    assert sparse.to_dense().tolist() == [[0, 3], [2, 0]]
    assert sparse.to_dense(-1).tolist() == [[-1, 3], [2, -1]]
    assert SparseArray([], [], [2, 0]).to_dense().shape == (2, 0)


def test_a_batch_keeps_its_arrays_and_attributes():
    batch = Batch(ragged=NESTED, sparse=SparseArray([[1]], [2.5], [3]))
    batch.pad, batch.lengths = 2, {"ragged": np.arange(3)}
    for twin in (pickle.loads(pickle.dumps(batch)), batch.copy()):
        assert (type(twin), plain(twin), twin.pad) == (Batch, plain(batch), 2)
        assert plain(twin.lengths) == plain(batch.lengths)
    assert (Batch().pad, Batch().lengths) == (0, {})


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("int64", 0.5), ("int64", np.nan), ("uint8", np.int64(-1)), ("int8", 128), ("bool", -1)],
)
def test_a_fill_that_would_change_is_refused(dtype, fill):
    values = np.ones(1, dtype)
    for array in (RaggedArray(values, [0, 0, 1]), SparseArray([[0]], values, [2])):
        with pytest.raises(ValueError, match=f"fill must fit {dtype}"):
            array.to_dense(fill)
        assert array.to_dense(0.0).sum() == array.to_dense(np.False_).sum() == 1


def test_a_fill_may_be_longer_than_numpys_strings():
    assert RaggedArray(np.array(["a"]), [0, 0, 1]).to_dense("<pad>").tolist() == [["<pad>"], ["a"]]
