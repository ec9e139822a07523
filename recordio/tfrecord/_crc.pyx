"""The masked CRC-32C that guards each length and payload."""

from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport uint8_t, uint32_t

from recordio._runtime._platform import PORTABLE


cdef extern from "recordio/storage/_crc32c.h" nogil:
    void rio_crc_prepare()
    bint rio_has_crc_instructions()
    bint rio_can_fold()
    uint32_t rio_crc_by_instruction(const uint8_t* data, size_t size, bint folds)
    uint32_t rio_crc_by_table(const uint8_t* data, size_t size)


cdef enum:
    # The crc32c package needs the GIL. Waiting for it twice a record would stall the workers
    # behind a busy training loop, so only long payloads go there.
    PACKAGE_FROM = 1 << 16


rio_crc_prepare()
cdef bint use_instructions = rio_has_crc_instructions() and not PORTABLE
cdef bint use_folding = rio_can_fold()
HARDWARE = bool(use_instructions)

cdef object package_crc = None
if not use_instructions:
    from crc32c import crc32c
    package_crc = crc32c


cdef uint32_t crc_by_package(const uint8_t* data, size_t size) noexcept with gil:
    try:
        return package_crc(PyMemoryView_FromMemory(<char*>data, size, PyBUF_READ))
    except MemoryError:  # The callers have no way to raise, and the table needs no memory.
        return rio_crc_by_table(data, size)


cdef uint32_t masked_crc(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t crc
    if use_instructions:
        crc = rio_crc_by_instruction(data, size, use_folding)
    elif size < PACKAGE_FROM:
        crc = rio_crc_by_table(data, size)
    else:
        crc = crc_by_package(data, size)
    return (crc >> 15 | crc << 17) + 0xA282EAD8U


def stop_folding():
    """Lets a test reach the path of processors that have the CRC instruction alone."""
    global use_folding
    use_folding = False


def masked_crc32c(bytes data not None):
    return masked_crc(<const uint8_t*><const char*>data, len(data))
