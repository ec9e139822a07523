"""Turns the partitions of a RaggedFeature into row splits, checking each group on its own.

A group is a record, or one step of a feature list. Its items are the values, or the rows of the
level below. Every array here is a C-contiguous int64 vector.
"""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from recordio.example.wire._memory cimport new_array

import numpy as np

from recordio.errors import ParseError
from recordio.example._arrays import RaggedArray

cnp.import_array()

cdef cnp.dtype INT64 = np.dtype(np.int64), INT32 = np.dtype(np.int32)


cdef enum:
    # A row id of a few bytes can call for any number of empty rows. This bounds them in a batch.
    MAX_EMPTY_ROWS = 1 << 24


class PartitionError(Exception):
    """Its arguments are the group at fault and what was expected of its partition."""


cdef struct Group:
    const int64_t* values  # Of the partition.
    int64_t count
    int64_t items


# Each writes where the group's rows end among its items, and says whether the partition fits.
ctypedef bint (*Divider)(Group group, int64_t* limits) noexcept


cdef bint by_lengths(Group group, int64_t* limits) noexcept:
    cdef int64_t i, total = 0
    for i in range(group.count):
        if not 0 <= group.values[i] <= group.items - total:
            return False
        total += group.values[i]
        limits[i] = total
    return total == group.items


cdef bint by_limits(Group group, int64_t* limits) noexcept:
    cdef int64_t i, last = 0
    for i in range(group.count):
        if group.values[i] < last:
            return False
        last = limits[i] = group.values[i]
    return last == group.items


cdef bint by_splits(Group group, int64_t* limits) noexcept:
    if group.count == 0:
        return group.items == 0
    cdef Group rest = Group(group.values + 1, group.count - 1, group.items)
    return group.values[0] == 0 and by_limits(rest, limits)


cdef bint by_starts(Group group, int64_t* limits) noexcept:
    if group.count == 0:
        return group.items == 0
    cdef int64_t last = group.values[group.count - 1]
    limits[group.count - 1] = group.items
    return last <= group.items and by_splits(Group(group.values, group.count, last), limits)


cdef bint by_row_ids(Group group, int64_t* limits) noexcept:
    cdef int64_t i, row = 0
    if group.count != group.items:
        return False
    for i in range(group.count):
        if not row <= group.values[i] <= group.values[group.count - 1]:
            return False
        while row < group.values[i]:
            limits[row] = i
            row += 1
        limits[row] = i + 1
    return True


cdef Divider divider_of(str scheme) except NULL:
    if scheme == "RowLengths":
        return by_lengths
    if scheme == "RowLimits":
        return by_limits
    if scheme == "RowSplits":
        return by_splits
    if scheme == "RowStarts":
        return by_starts
    if scheme == "ValueRowIds":
        return by_row_ids
    raise ValueError(f"{scheme!r} is not a partition")


cdef dict EXPECTED = {
    "RowLengths": "lengths that are not negative and add up to {}",
    "RowLimits": "limits that rise to {}",
    "RowSplits": "splits that rise from 0 to {}",
    "RowStarts": "starts that rise from 0 to at most {}",
    "ValueRowIds": "{} row ids that are in order and not negative",
}


cdef int64_t* data_of(cnp.ndarray vector) except NULL:
    if cnp.PyArray_TYPE(vector) != cnp.NPY_INT64 or not cnp.PyArray_ISCARRAY_RO(vector):
        raise TypeError("expected a contiguous int64 array")
    return <int64_t*>cnp.PyArray_DATA(vector)


def divide(str scheme, cnp.ndarray item_splits, cnp.ndarray values, cnp.ndarray value_splits):
    """Give where each row starts among the items, and where each group starts among the rows.

    `item_splits` and `value_splits` say where each group starts among the items and among the
    partition's `values`.
    """
    cdef Divider divider = divider_of(scheme)
    cdef const int64_t* items = data_of(item_splits)
    cdef const int64_t* bounds = data_of(value_splits)
    cdef const int64_t* partition = data_of(values)
    cdef cnp.npy_intp i, size = len(item_splits), groups = size - 1
    if len(value_splits) != size:
        raise ValueError("the items and the partition have different numbers of groups")

    group_splits = new_array(INT64, 1, &size)
    cdef int64_t* starts = data_of(group_splits)
    cdef int64_t row, rows, last
    starts[0] = 0
    for i in range(groups):
        rows = bounds[i + 1] - bounds[i]
        if rows and divider == by_splits:
            rows -= 1
        elif rows and divider == by_row_ids:
            last = max(partition[bounds[i + 1] - 1], -1)
            if last >= MAX_EMPTY_ROWS + bounds[i + 1] - starts[i]:
                raise PartitionError(
                    i, f"row ids that leave at most {<int>MAX_EMPTY_ROWS} rows of a batch empty"
                )
            rows = last + 1
        starts[i + 1] = starts[i] + rows

    size = starts[groups] + 1
    row_splits = new_array(INT64, 1, &size)
    cdef int64_t* splits = data_of(row_splits)
    cdef Group group
    splits[0] = 0
    for i in range(groups):
        group = Group(partition + bounds[i], bounds[i + 1] - bounds[i], items[i + 1] - items[i])
        if not divider(group, splits + starts[i] + 1):
            raise PartitionError(i, EXPECTED[scheme].format(group.items))
        for row in range(starts[i], starts[i + 1]):
            splits[row + 1] += items[i]
    return row_splits, group_splits


cpdef object ragged_of(bint narrow, str key, values, cnp.ndarray splits):
    """The splits are copied, since other results may use them. `narrow` makes them int32."""
    cdef const int64_t* wide = data_of(splits)
    cdef cnp.npy_intp i, size = cnp.PyArray_SIZE(splits)
    if narrow and size and wide[size - 1] > INT32_MAX:
        raise ParseError(
            f"a batch has {wide[size - 1]} values, too many for int32 splits;"
            " use row_splits_dtype='int64'",
            key=key,
        )
    cdef cnp.ndarray own = new_array(INT32 if narrow else INT64, 1, &size)
    cdef void* target = cnp.PyArray_DATA(own)
    if narrow:  # numpy would let go of the GIL for this.
        for i in range(size):
            (<int32_t*>target)[i] = <int32_t>wide[i]
    else:
        memcpy(target, wide, size * sizeof(int64_t))
    rows = RaggedArray.__new__(RaggedArray)
    rows.values, rows.row_splits = values, own
    return rows


def flat_ragged(bint narrow, str key, Py_ssize_t column, list parts not None):
    """The result for a column with one level of rows, which is the commonest case."""
    values, splits = parts[column][:2]
    return ragged_of(narrow, key, values, <cnp.ndarray?>splits)
