"""Finds where a record starts in the middle of a file.

A header's CRC is not enough, since a payload may hold framed records. Those are followed by the
outer record's CRC, so their chain of headers breaks, while that of real records goes on.
"""

from libc.stdint cimport uint8_t, uint64_t

from recordio.example.wire._bits cimport load64
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport could_start_frame


def unbroken_chains(bytes data not None, size_t starts, size_t reach):
    """Yield `(start, landing)` for each chain that begins in the first `starts` bytes.

    A chain ends at its first landing that is `reach` bytes on, or too near the end of `data` for
    a header. The caller judges that landing, and goes on only if it is bad.
    """
    cdef bytearray marks = bytearray(len(data))
    cdef uint8_t* followed = marks
    cdef const uint8_t* view = <const uint8_t*><const char*>data
    cdef size_t size = len(data), start = 0
    cdef uint64_t at
    cdef bint found
    while True:
        found = False
        with nogil:
            while not found and start < starts and start + HEADER_SIZE <= size:
                at = start
                # A header that was followed before leads to the same break, so work stays linear.
                while not found and could_start_frame(view + at) and not followed[at]:
                    followed[at] = True
                    at += FRAME_OVERHEAD + load64(view + at)
                    found = at >= start + reach or at + HEADER_SIZE > size
                start += 1
        if not found:
            return
        yield start - 1, at
