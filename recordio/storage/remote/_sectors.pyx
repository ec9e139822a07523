"""Reads, writes and claims sectors of the cache's copy of an object. See _seals.h."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from recordio.storage._read cimport read_at
from recordio.storage._seals cimport (
    SEAL_SIZE,
    SECTOR,
    is_sealed,
    prepare_seals,
    seal_of,
    seal_place,
    sectors_in,
)

import numpy as np

from recordio._runtime._descriptors import write_at
from recordio._runtime._platform import PORTABLE


cdef extern from "recordio/storage/_read.h" nogil:
    bint rio_lock_range(int fd, int64_t start, int64_t size, bint locks)


SECTOR_SIZE = SECTOR
prepare_seals(PORTABLE)


def copy_length(int64_t size):
    return seal_place(size, sectors_in(size))


cdef bytes seals_of(int fd, int64_t size, int64_t start, int64_t count):
    cdef bytes table = PyBytes_FromStringAndSize(NULL, count * SEAL_SIZE)
    cdef uint8_t* seals = <uint8_t*>PyBytes_AS_STRING(table)
    with nogil:
        memset(seals, 0, count * SEAL_SIZE)
        read_at(fd, seals, count * SEAL_SIZE, seal_place(size, start // SECTOR))
    return table


def unsealed_sectors(int fd, int64_t size, int64_t start, int64_t stop):
    """Give a 1 for each whole sector that has no seal at all."""
    table = seals_of(fd, size, start, sectors_in(stop - start))
    return (np.frombuffer(table, np.uint32) == 0).tobytes()


def read_sectors(int fd, int64_t size, uint32_t seed, int64_t start, int64_t stop):
    """Give the bytes of whole sectors of an object of `size`, and a 1 for each that is unsound.

    The bytes are None if no sector was ever written.
    """
    cdef int64_t count = sectors_in(stop - start), got, at, i
    cdef bytes table = seals_of(fd, size, start, count)
    cdef const uint8_t* seals = table
    if table.count(0) == len(table):
        return None, b"\1" * count
    cdef bytes data = PyBytes_FromStringAndSize(NULL, stop - start)
    cdef bytes unsound = PyBytes_FromStringAndSize(NULL, count)
    cdef uint8_t* into = <uint8_t*>PyBytes_AS_STRING(data)
    cdef char* marks = PyBytes_AS_STRING(unsound)
    with nogil:
        got = max(read_at(fd, into, stop - start, start), 0)
        memset(into + got, 0, stop - start - got)
        for i in range(count):
            at = i * SECTOR
            marks[i] = not is_sealed(
                into + at, min(stop - start - at, SECTOR), seals + i * SEAL_SIZE, start + at, seed
            )
    return data, unsound


def write_sectors(int fd, int64_t size, uint32_t seed, int64_t start, bytes data not None):
    cdef const uint8_t* source = data
    cdef int64_t length = len(data), i
    cdef bytes table = PyBytes_FromStringAndSize(NULL, sectors_in(length) * SEAL_SIZE)
    cdef char* seals = PyBytes_AS_STRING(table)
    cdef uint32_t seal
    with nogil:
        for i in range(sectors_in(length)):
            seal = seal_of(source + i * SECTOR, length - i * SECTOR, start + i * SECTOR, seed)
            memcpy(seals + i * SEAL_SIZE, &seal, SEAL_SIZE)
    write_at(fd, data, start)
    write_at(fd, table, seal_place(size, start // SECTOR))


def erase_seals(int fd, int64_t size, int64_t start, int64_t stop):
    """Make the sectors of a range unsound."""
    cdef int64_t first = start // SECTOR
    write_at(fd, bytes((sectors_in(stop) - first) * SEAL_SIZE), seal_place(size, first))


def lock_range(int fd, int64_t start, int64_t stop, bint locks):
    """Lock or unlock for this opening of the file. False only if another has the lock."""
    return rio_lock_range(fd, start, stop - start, locks)
