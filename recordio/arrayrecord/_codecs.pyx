"""The hash, and the compression of a chunk's sections."""

cimport cython
from cpython.buffer cimport PyBUF_READ, PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from recordio.example.wire._bits cimport leading_zeros, store32
from recordio.example.wire._wire cimport OK, Cursor, read_varint, size_of, take

import threading

from recordio._runtime._platform import PORTABLE
from recordio.arrayrecord import _libraries


cdef extern from "recordio/arrayrecord/_highway.h" nogil:
    uint64_t rio_plain_hash(const uint8_t* at, size_t size)
    uint64_t rio_vector_hash(const uint8_t* at, size_t size)
    bint rio_has_hash_vectors()


cdef enum:
    # The most that one stored byte can stand for.
    ZSTD_RATIO = 1 << 15
    SNAPPY_RATIO = 22
    BROTLI_RATIO = 1 << 22
    # Shorter snappy sections share one call, since each call takes the GIL.
    JOINED_UP_TO = 1 << 18
    # zstd cannot shorten so few bytes, and takes long to find that out.
    STORED_UP_TO = 16
    # For these, a Huffman table saves little and takes most of the time. A negative level has none.
    HASTY_UP_TO = 128
    USUAL_LEVEL = 3
    LARGE_WINDOW = 0x11
    ZSTD_LEVEL = 100
    ZSTD_WINDOW_LOG = 101


cdef bint uses_vectors = rio_has_hash_vectors() and not PORTABLE
# Each thread keeps its contexts. To make one, zstd asks the processor for its features, which in a
# virtual machine takes as long as a hundred records.
_kept = threading.local()


cdef int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError


cdef void* allocated(size_t count, size_t size) except NULL nogil:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        out_of_memory()
    return memory


cdef uint64_t highway(const void* data, size_t size) noexcept nogil:
    if uses_vectors:
        return rio_vector_hash(<const uint8_t*>data, size)
    return rio_plain_hash(<const uint8_t*>data, size)


def hash_of(bytes data not None):
    return highway(<const char*>data, len(data))


cdef bint open_section(uint8_t kind, Cursor stored, uint64_t most, Section* section) noexcept nogil:
    """Find the plain size. False if it is over `most`, or more than the bytes could hold."""
    cdef uint64_t size = size_of(stored), ratio = 1
    if kind != UNCOMPRESSED:
        if kind not in (ZSTD, SNAPPY, BROTLI) or read_varint(&stored, &size) != OK:
            return False
        ratio = ZSTD_RATIO if kind == ZSTD else SNAPPY_RATIO if kind == SNAPPY else BROTLI_RATIO
    section[0] = Section(kind, False, stored, <uint8_t*>stored.at, size)
    return size <= most and size <= ratio * size_of(stored)


cdef view(const uint8_t* data, size_t size, int access=PyBUF_READ):
    return PyMemoryView_FromMemory(<char*>data, size, access)


cdef int link(Zstd* zstd) except -1:
    """Return whether zstd can be called without the GIL."""
    cdef uintptr_t[7] addresses
    if not (found := _libraries.functions(ZSTD)):
        return False
    for i in range(7):
        addresses[i] = found[i]
    memcpy(zstd, addresses, sizeof(Zstd))
    return True


cdef int inflate_in_python(Section* section) except -1 with gil:
    stored = view(section.stored.at, size_of(section.stored))
    plain = view(section.plain, section.size, PyBUF_WRITE)
    section.is_bad = not _libraries.inflate(section.kind, stored, plain)
    return 0


cdef void narrow_window(uint8_t* brotli, size_t stored, size_t size) noexcept nogil:
    """The decoder would allocate a large window of up to 1 GiB. Any that holds the result does."""
    cdef int enough = max(64 - leading_zeros(size + 16), 10)
    if stored > 1 and brotli[0] == LARGE_WINDOW and enough < brotli[1] & 63 <= 30:
        brotli[1] = brotli[1] & ~63 | enough


cdef bint strip_snappy(Section* section) noexcept nogil:
    """Drop a block's size. False unless its elements give just that, from its own bytes alone."""
    cdef uint64_t stated = 0, made = 0, length, number, tag, extra, i
    cdef Cursor taken
    if read_varint(&section.stored, &stated) != OK or stated != section.size:
        return False
    cdef Cursor rest = section.stored
    while rest.at < rest.end:
        tag, number = rest.at[0], 0
        rest.at += 1
        length = (tag >> 2) + 1
        extra = (1 << (tag & 3)) >> 1 if tag & 3 else max(length, <uint64_t>60) - 60
        if take(&rest, extra, &taken) != OK:
            return False
        for i in range(extra):
            number |= <uint64_t>taken.at[i] << 8 * i
        if tag & 3 == 0:
            length = number + 1 if extra else length
            if take(&rest, length, &taken) != OK:
                return False
        elif tag & 3 == 1:
            length, number = (tag >> 2 & 7) + 4, number | tag >> 5 << 8
        if tag & 3 and not 0 < number <= made:
            return False
        made += length
    return made == stated


cdef inline bint is_joined(const Section* section) noexcept nogil:
    return section.kind == SNAPPY and section.size <= JOINED_UP_TO and not section.is_bad


cdef int inflate_joined(Section* sections, Py_ssize_t count) except -1 nogil:
    """Inflate short snappy sections as one block, which their elements make end to end."""
    cdef size_t stored = 0, size = 0
    cdef Py_ssize_t i, stop = 0
    while stop < count and size < 1 << 26:
        if is_joined(&sections[stop]):
            stored += size_of(sections[stop].stored)
            size += sections[stop].size
        stop += 1
    if not size:
        return 0
    cdef uint8_t* memory = <uint8_t*>allocated(size + 16 + stored, 1)
    cdef uint8_t* at = put_varint(memory + size, size)
    for i in range(stop):
        if is_joined(&sections[i]):
            memcpy(at, sections[i].stored.at, size_of(sections[i].stored))
            at += size_of(sections[i].stored)
    cdef Section whole = Section(SNAPPY, False, Cursor(memory + size, at), memory, size)
    try:
        inflate_in_python(&whole)
        for i in range(stop):
            if is_joined(&sections[i]):
                memcpy(sections[i].plain, whole.plain, sections[i].size)
                whole.plain += sections[i].size
                sections[i].is_bad = whole.is_bad
    finally:
        free(memory)
    return inflate_joined(sections + stop, count - stop)


cdef Inflater own_inflater():
    return vars(_kept).get("inflater") or vars(_kept).setdefault("inflater", Inflater())


cdef Deflater own_deflater(uint8_t kind, int level):
    cdef Deflater deflater = vars(_kept).get("deflater")
    if deflater is None or deflater.kind != kind or deflater.level != level:
        _kept.deflater = deflater = Deflater(kind, level)
    return deflater


@cython.final
cdef class Inflater:
    """For one thread."""

    def __dealloc__(self):
        if self.context != NULL:
            self.zstd.free_inflater(self.context)

    cdef int expect(self, uint8_t kind) except -1:
        """Load what sections of this kind need."""
        if kind == ZSTD:
            if self.context == NULL and link(&self.zstd):
                self.context = self.zstd.new_inflater()
        elif kind != UNCOMPRESSED and (found := _libraries.functions(kind)):
            self.unbrotli = <Unbrotli><uintptr_t>found[0]
        return 0

    cdef int inflate(self, Section* sections, Py_ssize_t count) except -1 nogil:
        """Fill each section's `plain`, or set its `is_bad`."""
        cdef Section* section
        cdef size_t size, stored
        cdef Py_ssize_t i
        for i in range(count):
            section = &sections[i]
            size, stored = section.size, size_of(section.stored)
            if section.kind == BROTLI:
                narrow_window(<uint8_t*>section.stored.at, stored, size)
            if section.kind == ZSTD and self.context != NULL:
                section.is_bad = not stored or size != self.zstd.inflate(
                    self.context, section.plain, size, section.stored.at, stored
                )
            elif section.kind == BROTLI and self.unbrotli != NULL:
                section.is_bad = self.unbrotli(stored, section.stored.at, &size, section.plain) != 1
                section.is_bad |= size != section.size
            elif is_joined(section):
                section.is_bad = not strip_snappy(section)
            elif section.kind != UNCOMPRESSED:
                inflate_in_python(section)
        return inflate_joined(sections, count)


cdef uint8_t* deflate_in_python(
    uint8_t kind, int level, uint8_t* into, size_t room, const uint8_t* plain, size_t size
) except NULL with gil:
    cdef bytes stored = _libraries.deflate(kind, level, view(plain, size))
    if <size_t>len(stored) > room:
        raise MemoryError
    memcpy(into, <const char*>stored, len(stored))
    return into + len(stored)


@cython.final
cdef class Deflater:
    """For one thread."""

    def __cinit__(self, uint8_t kind, int level):
        self.kind, self.level = kind, level
        if kind == ZSTD and link(&self.zstd):
            self.context = self.zstd.new_deflater()
        if self.context != NULL:
            self.zstd.set(self.context, ZSTD_WINDOW_LOG, _libraries.ZSTD_WINDOW_LOG)

    def __dealloc__(self):
        if self.context != NULL:
            self.zstd.free_deflater(self.context)

    cdef uint8_t* put(self, uint8_t* into, const uint8_t* plain, size_t size) except NULL nogil:
        """Write a section, for which there is `room_for_section`. Return its end."""
        cdef size_t room = room_for_section(size) - 10, stored
        cdef bint is_hasty = size <= HASTY_UP_TO and self.level <= USUAL_LEVEL
        if self.kind != UNCOMPRESSED:
            into = put_varint(into, size)
        if self.kind == ZSTD and size <= STORED_UP_TO:
            store32(into, 0xFD2FB528U)  # A frame that states its size, with one raw block.
            into[4], into[5] = 0x20, size
            store32(into + 6, size << 3 | 1)
            into += 9
        elif self.context != NULL:
            self.zstd.set(self.context, ZSTD_LEVEL, -1 if is_hasty else self.level)
            stored = self.zstd.deflate(self.context, into, room, plain, size)
            if stored > room:  # An error's code.
                out_of_memory()
            return into + stored
        elif self.kind != UNCOMPRESSED:
            return deflate_in_python(self.kind, self.level, into, room, plain, size)
        memcpy(into, plain, size)
        return into + size
