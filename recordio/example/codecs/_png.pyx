"""Decodes flawless PNGs of the usual kinds without the GIL. `_image_formats` judges the rest."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t
from libc.string cimport memcmp, memcpy, memset
from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym

from recordio.example.codecs._headers cimport Image, PngHeader, big16, big32
from recordio.example.wire._block cimport Record
from recordio.example.wire._buffer cimport Buffer, reserve


cdef extern from "recordio/example/codecs/_unfilter.h" nogil:
    enum:
        RIO_UNFILTER_PADDING

    bint rio_unfilter(int filter, uint8_t* row, const uint8_t* above, size_t size, size_t step)


cdef enum:
    FIRST_CHUNK = 8
    CHUNK_FRAME = 12  # The length, the name and the checksum.
    STREAM_END = 1
    FINISH = 4


cdef struct Contents:
    size_t stream_size
    const uint8_t* palette
    size_t palette_size


@cython.final
cdef class Zlib:
    """The zlib-ng 2 that a loaded extension module holds or is linked to."""

    def __cinit__(self, bytes module not None):
        cdef void* handle = dlopen(module, RTLD_LAZY)
        if handle != NULL:
            self.crc32 = <Crc32>dlsym(handle, "zng_crc32")
            self.start = <Start>dlsym(handle, "zng_inflateInit_")
            self.inflate = <Inflate>dlsym(handle, "zng_inflate")
            self.end = <End>dlsym(handle, "zng_inflateEnd")
        if self.crc32 == NULL or self.start == NULL or self.inflate == NULL or self.end == NULL:
            raise LookupError("no zlib-ng is linked")


cdef bint inflate_exactly(
    Zlib zlib, const uint8_t* data, size_t size, uint8_t* out, size_t out_size
) noexcept nogil:
    cdef Stream stream
    memset(&stream, 0, sizeof(Stream))
    if max(size, out_size) > UINT32_MAX or zlib.start(&stream, b"2", sizeof(Stream)):
        return False
    stream.next_in, stream.avail_in, stream.next_out, stream.avail_out = data, size, out, out_size
    cdef bint is_whole = zlib.inflate(&stream, FINISH) == STREAM_END and not stream.avail_out
    zlib.end(&stream)
    return is_whole


cdef bint read_chunks(
    Zlib zlib, const Record* file, uint8_t* stream, Contents* contents
) noexcept nogil:
    """Check every chunk, and join those of the pixels in `stream`."""
    cdef size_t at = FIRST_CHUNK, size
    cdef const uint8_t* name
    contents[0] = Contents(0, NULL, 0)
    while at + CHUNK_FRAME <= file.size:
        size, name = big32(file.data + at), file.data + at + 4
        if size >> 31 or size > file.size - at - CHUNK_FRAME:
            return False
        if zlib.crc32(0, name, size + 4) != big32(name + 4 + size):
            return False
        if memcmp(name, b"IEND", 4) == 0:
            return True
        if memcmp(name, b"IDAT", 4) == 0:
            memcpy(stream + contents.stream_size, name + 4, size)
            contents.stream_size += size
        elif memcmp(name, b"PLTE", 4) == 0 and contents.palette == NULL:
            contents.palette, contents.palette_size = name + 4, size
        elif at != FIRST_CHUNK and not c"a" <= name[0] <= c"z":
            return False
        at += size + CHUNK_FRAME
    return False


cdef bint is_usual(const PngHeader* header, bint labels, const Image* out) noexcept nogil:
    """Whether each sample of the result is a copy of one in the file or in its palette."""
    if header.has_palette and not labels:
        return out.channels == 3 and out.depth == 1
    if header.bits != 8 * out.depth and not (labels and header.bits < 8 * out.depth):
        return False
    return out.channels in (header.channels, 3) or (out.channels == 1 and header.channels == 2)


cdef void unpack(const uint8_t* row, int bits, size_t count, uint8_t* out) noexcept nogil:
    cdef size_t x
    for x in range(count):
        out[x] = row[x * bits // 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1)


cdef bint look_up(
    const uint8_t* row, size_t count, const Contents* contents, uint8_t* out
) noexcept nogil:
    cdef const uint8_t* palette = contents.palette
    cdef size_t x, size = contents.palette_size
    for x in range(count):
        if 3 * <size_t>row[x] >= size:
            return False
        memcpy(out + 3 * x, palette + 3 * row[x], 3)
    return True


cdef void copy_samples(
    const uint8_t* row, int channels, bint is_wide, const Image* out, uint8_t* to
) noexcept nogil:
    """Alpha is dropped and grey is repeated, as `out` needs."""
    cdef size_t x, at, width = out.width, wanted = out.channels, channel
    if wanted == <size_t>channels:
        width, wanted, channels = width * wanted, 1, 1
        if out.depth == 1:
            memcpy(to, row, width)
            return
    for channel in range(wanted):
        at = channel if channels > 2 else 0
        if is_wide:
            for x in range(width):
                (<uint16_t*>to)[x * wanted + channel] = big16(row + 2 * (x * channels + at))
        elif out.depth == 2:
            for x in range(width):
                (<uint16_t*>to)[x * wanted + channel] = row[x * channels + at]
        else:
            for x in range(width):
                to[x * wanted + channel] = row[x * channels + at]


cdef bint decode_png(
    Zlib zlib, const Record* file, const PngHeader* header, bint labels, const Image* out,
    Buffer* scratch,
) noexcept nogil:
    """Fill `out`, which has the file's height and width. False leaves the file to the caller."""
    cdef size_t y, size = header.row_size, stride = 1 + size  # Each row starts with its filter.
    cdef size_t step = max(1, header.channels * header.bits // 8)
    cdef size_t inflated = stride * out.height
    if header.is_interlaced or not is_usual(header, labels, out) or not reserve(
        scratch, stride + inflated + RIO_UNFILTER_PADDING + out.width + file.size
    ):
        return False
    cdef uint8_t* rows = scratch.data + stride
    cdef uint8_t* unpacked = rows + inflated + RIO_UNFILTER_PADDING
    cdef uint8_t* stream = unpacked + out.width
    cdef Contents contents
    if not read_chunks(zlib, file, stream, &contents):
        return False
    if header.has_palette and (contents.palette_size % 3 or not 0 < contents.palette_size <= 768):
        return False
    if not inflate_exactly(zlib, stream, contents.stream_size, rows, inflated):
        return False
    memset(scratch.data, 0, stride)  # The row above the first.
    cdef uint8_t* row
    cdef uint8_t* to
    for y in range(out.height):
        row, to = rows + y * stride + 1, out.pixels + y * out.width * out.channels * out.depth
        if not rio_unfilter(rows[y * stride], row, row - stride, size, step):
            return False
        if header.bits < 8:
            unpack(row, header.bits, out.width, unpacked)
            row = unpacked
        if labels or not header.has_palette:
            copy_samples(row, header.channels, header.bits == 16, out, to)
        elif not look_up(row, out.width, &contents, to):
            return False
    return True
