from recordio.example._block cimport Record
from recordio.example._columns cimport Scan
from recordio.example._wire cimport Status


cdef Status scan_records(Scan* scan, const Record* records) noexcept nogil
