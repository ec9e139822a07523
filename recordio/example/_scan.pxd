from recordio.example._block cimport Record
from recordio.example._columns cimport Column, Workspace
from recordio.example._keys cimport Slots
from recordio.example._wire cimport Status


cdef struct Scan:
    Column* columns
    size_t column_count
    const Slots* feature_keys
    const Slots* list_keys  # NULL if feature lists are not read.
    size_t padding  # This many bytes after each payload may be read.
    Workspace work
    size_t stamp    # Counts the records of all batches from 1, and stops at a faulty one.
    size_t settled  # How many columns the record has given values that fit.
    Column* faulty  # The column at fault, if there is one.


cdef Status scan_records(Scan* scan, const Record* records) noexcept nogil
