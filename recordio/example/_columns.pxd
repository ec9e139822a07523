# A column gathers one key's values from the records of a batch.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from recordio.example._lists cimport Kind, Progress, Sink
from recordio.example._narrow cimport Range
from recordio.example._wire cimport Cursor, Status


cdef enum Form:
    # The same number of values in every record.
    FIXED
    MASKED  # Or none, which sets the mask.
    RAW     # One bytes value, whose content is the item.
    VIEW    # One bytes value, left where it lies for another decoder.
    # Any number of values.
    RAGGED
    SPARSE  # With coordinates.
    PADDED  # In steps of equal size, and padded to the longest record.


cdef struct Output:
    # One column of one batch. Everything is from malloc, unless it is `lent` by an ndarray.
    Sink values
    bint lent
    uint8_t* mask
    int64_t* splits   # Where each record starts: among the steps if there are any, else the values.
    Sink steps        # Where each step of a feature list starts among the values.
    int64_t* indices  # The coordinates of sparse values.
    size_t longest_row
    size_t longest_step


cdef struct Fault:
    Status status
    Kind kind       # What was found,
    size_t count    # and how many values or bytes.
    Py_ssize_t step  # -1 outside a feature list.
    int64_t integer  # The value that is out of range.
    float real


cdef struct Shortcut:
    # What the scanner needs to store a scalar without leaving its loop.
    uint64_t header  # The six bytes between key and value, if the value had no bytes.
    size_t least_size
    size_t size_range
    uint64_t varint  # All ones for an integer, and zero for a float.
    uint64_t most
    uint8_t* data


cdef struct Column:
    # Each call works on its own copy, since the last fields change.
    Shortcut shortcut
    size_t item_size
    size_t stamp  # Which record last had this key.
    Kind kind
    Form form
    bint in_lists     # It reads a feature list.
    bint staged       # Values pass through the scratch sink, to be converted.
    bint required     # The key must be there.
    bint empty_if_no_kind
    size_t count      # Values in a record, or in a step if PADDED.
    Range allowed
    const uint8_t* fill  # A record's default, or one item of padding. NULL stands for zeros.
    Output* output
    Fault fault  # A later entry for the key may still override it.


cdef struct Workspace:
    Progress progress
    Sink scratch[4]  # By kind.
    const uint8_t* readable  # Memory may be read up to here.


cdef bint open_output(Column* column, Output* output, Workspace* work) noexcept nogil
cdef void free_output(Output* output) noexcept nogil
cdef Status read_column(Column* column, Cursor fields, Workspace* work) noexcept nogil
cdef Status fill_absent(Column* column, size_t row) noexcept nogil


cdef inline bint is_fixed(Form form) noexcept nogil:
    return form < RAGGED
