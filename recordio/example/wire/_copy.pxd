from libc.stdint cimport uint8_t


cdef extern from "recordio/example/wire/_copy.h" nogil:
    bint gains_from_bypass "rio_gains_from_bypass"()
    void stream "rio_stream"(char* target, const uint8_t* source, size_t size)
    void copy_past_caches "rio_copy_past_caches"(char* target, const uint8_t* source, size_t size)
    void end_bypass "rio_end_bypass"()
