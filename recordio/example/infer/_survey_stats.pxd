# What is known about one key's values. A single record's and a whole set's have the same form.

from libc.stdint cimport int64_t, uint64_t

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._lists cimport Kind
from recordio.example.wire._wire cimport Cursor, Status


cdef enum:
    MAX_RANK = 8  # Of a tensor whose shape is kept.
    VARIES = -1


cdef enum Look:
    EMPTY
    TEXT
    PNG
    JPEG
    TENSOR
    BINARY
    LOOKS


cdef struct Span:
    # Empty while `least` exceeds `most`.
    int64_t least
    int64_t most


cdef struct TensorType:
    # Any of these may be VARIES.
    int code
    int rank
    int64_t dims[MAX_RANK]


cdef struct Contents:
    Span sizes
    uint64_t looks[<int>LOOKS]
    TensorType tensor  # Set only if some value looks like one.


cdef struct Stats:
    unsigned kinds  # One bit for each Kind.
    uint64_t records
    uint64_t nulls
    uint64_t empties
    Span counts  # Of the Features that have values.
    Span steps
    Span ints
    float least_float
    float most_float
    uint64_t nans
    bint has_contents
    Contents contents  # Set only if `has_contents`, so that numbers need not clear it.


cdef struct Reader:
    Buffer scratch
    Cursor payload


cdef void clear(Stats* stats) noexcept nogil
cdef void merge(Stats* stats, const Stats* other) noexcept nogil
# `likely` is the kind to try first, and becomes the kind that was found.
cdef Status add_feature(Stats* stats, Cursor fields, Kind* likely, Reader* reader) noexcept nogil
cdef Status add_steps(Stats* stats, Cursor fields, Kind* likely, Reader* reader) noexcept nogil
