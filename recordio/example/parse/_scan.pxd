from recordio.example.wire._block cimport Record
from recordio.example.parse._columns cimport Scan
from recordio.example.wire._wire cimport Status


cdef Status scan_records(Scan* scan, const Record* records) noexcept nogil
