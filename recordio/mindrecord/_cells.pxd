from libc.stdint cimport int64_t, uint8_t

from recordio.example.wire._block cimport Record
from recordio.example.parse._narrow cimport Range
from recordio.mindrecord._msgpack cimport Cell
from recordio.mindrecord._slots cimport Slot, Slots


cdef enum Problem:
    FINE = 0
    # The bytes are not a row of the schema.
    BAD_ROW
    BAD_MAP
    BAD_BLOB
    MISSING
    REPEATED
    WRONG_TYPE
    BAD_ARRAY
    BAD_SHAPE
    NOT_UTF8
    # The row does not fit what was asked for.
    WRONG_COUNT
    OUT_OF_RANGE
    NO_MEMORY


cdef struct Fault:
    Problem problem
    Py_ssize_t field  # -1 if the fault lies in none.
    int64_t found


cdef struct Target:
    # The type that numbers are converted to.
    size_t item_size
    Range allowed


cdef inline bint fail(Fault* fault, Problem problem, Py_ssize_t field) noexcept nogil:
    fault.problem = problem
    fault.field = field
    return False


cdef bint split_row(Slots slots, const Record* record, Cell* cells, Fault* fault) noexcept nogil
cdef Problem count_values(const Slot* slot, const Cell* cell, int64_t* count) noexcept nogil
cdef Problem convert_array(
    const Slot* slot, const Cell* cell, size_t count, Target target, uint8_t* out
) noexcept nogil
cdef size_t convert_doubles(
    const uint8_t* values, size_t count, uint8_t* out, size_t size
) noexcept nogil
cdef Target target_of(dtype) except *
cdef object error_of(Slots slots, Fault fault, Py_ssize_t row)
