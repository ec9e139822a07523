"""Decodes and resizes images into given arrays, without the GIL."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from recordio.example.codecs._headers cimport (
    NONE,
    Image,
    JpegHeader,
    PngHeader,
    read_jpeg,
    read_png,
)
from recordio.example.codecs._png cimport Zlib, decode_png
from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport Buffer, release, reserve

from recordio._runtime._platform import PORTABLE

cnp.import_array()


cdef extern from "recordio/example/codecs/_libjpeg.h" nogil:
    enum:
        RIO_JPEG_EXTRA_COLUMNS
        RIO_JPEG_GREY
        RIO_JPEG_RGB
        RIO_JPEG_CMYK
        RIO_JPEG_RGBA

    ctypedef struct rio_libjpeg:
        pass

    ctypedef struct Request "rio_jpeg_request":
        int colours, channels
        unsigned reduction, width, height, left, top, right, bottom
        uint8_t* pixels
        size_t stride
        char* message

    bint rio_find_libjpeg(const char* module, rio_libjpeg* library)
    bint rio_decode_jpeg(const rio_libjpeg*, const uint8_t* data, size_t size, Request*)


cdef extern from "recordio/example/codecs/_resize.h" nogil:
    ctypedef struct Axis "rio_axis":
        size_t start, stop

    bint rio_use_vector_resize()
    bint rio_plan_axis(
        Axis*, int limit, double start, double stop, size_t size, int reduction, bint nearest,
        bint mirrored,
    )
    void rio_free_axis(Axis*)
    bint rio_resize(
        const uint8_t* pixels, size_t stride, int channels, int depth, const Axis* across,
        const Axis* down, uint8_t* out,
    )


VECTORISED = not PORTABLE and rio_use_vector_resize()

# A JPEG is decoded at a reduced size only as far as leaves this much to the filter.
cdef double LEAST_SHRINKING = 2.5


cdef struct Box:  # A row of what `_boxes` gives.
    double left, top, right, bottom, width, height, mirrored


cdef struct Plan:
    Axis across, down


cdef Image image_of(cnp.ndarray array, int dimensions, bint is_target) except *:
    """The array's first image, which lies in its last three dimensions."""
    if not (
        array.ndim == dimensions
        and (cnp.PyArray_ISCARRAY(array) if is_target else cnp.PyArray_ISCARRAY_RO(array))
        and cnp.PyArray_TYPE(array) in (cnp.NPY_UINT8, cnp.NPY_UINT16)
        and array.shape[dimensions - 1] <= 4
    ):
        raise ValueError("expected contiguous images of uint8 or uint16")
    cdef const cnp.npy_intp* shape = array.shape + dimensions - 3
    return Image(
        <uint8_t*>cnp.PyArray_DATA(array), shape[0], shape[1], shape[2], cnp.PyArray_ITEMSIZE(array)
    )


cdef const Box* box_of(const double[::1] numbers) except NULL:
    if numbers.shape[0] * sizeof(double) != sizeof(Box):
        raise ValueError("expected a box")
    return <const Box*>&numbers[0]


cdef Box box_within(const Box* box, double width, double height) noexcept nogil:
    """The same share of an image of another size."""
    cdef double x = width / box.width, y = height / box.height
    return Box(
        box.left * x, box.top * y, box.right * x, box.bottom * y, width, height, box.mirrored
    )


cdef bint make_plan(
    Plan* plan, Box box, const Image* out, int reduction, bint nearest
) noexcept nogil:
    cdef int width = (<int>box.width + reduction - 1) // reduction
    cdef int height = (<int>box.height + reduction - 1) // reduction
    memset(plan, 0, sizeof(Plan))
    return rio_plan_axis(
        &plan.across, width, box.left / reduction, box.right / reduction, out.width, reduction,
        nearest, box.mirrored != 0,
    ) and rio_plan_axis(
        &plan.down, height, box.top / reduction, box.bottom / reduction, out.height, reduction,
        nearest, False,
    )


cdef void free_plan(Plan* plan) noexcept nogil:
    rio_free_axis(&plan.across)
    rio_free_axis(&plan.down)


cdef int reduction_of(Box box, const Image* out) noexcept nogil:
    cdef double shrinking = min(
        (box.right - box.left) / out.width, (box.bottom - box.top) / out.height
    )
    cdef int reduction = 1
    while reduction < 8 and shrinking >= 2 * reduction * LEAST_SHRINKING:
        reduction *= 2
    return reduction


def reduction_for(size, box, target):
    """How many times smaller to decode a JPEG. Both sizes are a height and a width."""
    cdef Image out = Image(NULL, target[0], target[1], 0, 0)
    return reduction_of(box_within(box_of(box), size[1], size[0]), &out)


cdef bint resize_image(
    const Image* image, Box box, int reduction, bint nearest, const Image* out
) noexcept nogil:
    cdef size_t pixel = image.channels * image.depth, stride = image.width * pixel
    cdef Plan plan
    cdef bint is_done = make_plan(&plan, box, out, reduction, nearest) and rio_resize(
        image.pixels + plan.down.start * stride + plan.across.start * pixel, stride,
        out.channels, out.depth, &plan.across, &plan.down, out.pixels,
    )
    free_plan(&plan)
    return is_done


def resize_into(
    cnp.ndarray pixels not None,
    size,
    int reduction,
    box,
    cnp.ndarray target not None,
    bint nearest,
):
    """Fill `target` with a box of an image of that height and width, reduced to `pixels`."""
    cdef Image image = image_of(pixels, 3, False), out = image_of(target, 3, True)
    cdef Box scaled = box_within(box_of(box), size[1], size[0])
    cdef bint is_done
    if not (
        pixels.size and target.size and has_size(&image, size[0], size[1], reduction)
        and (image.channels, image.depth) == (out.channels, out.depth)
    ):
        raise ValueError("expected images of one kind, and of the given size")
    with nogil:
        is_done = resize_image(&image, scaled, reduction, nearest, &out)
    if not is_done:
        raise MemoryError


cdef void ask_for(Request* request, const JpegHeader* header, int channels, int by) noexcept nogil:
    """Ask for the whole image, reduced `by` times."""
    request.channels, request.reduction = channels, by
    if header.channels == 4:
        request.colours = RIO_JPEG_CMYK
    elif channels == 4:
        request.colours = RIO_JPEG_RGBA
    else:
        request.colours = RIO_JPEG_RGB if channels == 3 else RIO_JPEG_GREY
    request.left = request.top = 0
    request.right = request.width = (header.width + by - 1) // by
    request.bottom = request.height = (header.height + by - 1) // by


@cython.final
cdef class Libjpeg:
    """The libjpeg-turbo that a loaded extension module is linked to. Threads may share it."""

    cdef rio_libjpeg library

    def __cinit__(self, bytes module not None):
        if not rio_find_libjpeg(module, &self.library):
            raise LookupError("no known version of libjpeg-turbo is linked")

    def decode(self, bytes data not None, int reduction, cnp.ndarray target not None):
        """Fill `target` with a whole JPEG, or its four inks. Returns why not, or None."""
        cdef Image out = image_of(target, 3, True)
        cdef Record file = Record(data, len(data), 0, 0, 0)
        cdef JpegHeader header
        cdef Request request
        cdef bint is_done
        if read_jpeg(file.data, file.size, &header) != NONE or not has_size(
            &out, header.height, header.width, reduction
        ):
            raise ValueError("expected a JPEG of the target's size")
        with nogil:
            is_done = self.fill(&file, &header, reduction, &out, &request)
        return None if is_done else request.message.decode("ascii", "replace")

    cdef bint fill(
        self, const Record* file, const JpegHeader* header, int by, const Image* out,
        Request* request,
    ) noexcept nogil:
        ask_for(request, header, out.channels, by)
        request.pixels, request.stride = out.pixels, out.width * out.channels
        return rio_decode_jpeg(&self.library, file.data, file.size, request)

    cdef bint fit(
        self, const Record* file, const JpegHeader* header, Box box, const Image* out,
        Buffer* window,
    ) noexcept nogil:
        cdef int reduction = reduction_of(box, out)
        cdef Plan plan
        cdef Request request
        cdef bint is_done = make_plan(&plan, box, out, reduction, False)
        if is_done:
            ask_for(&request, header, out.channels, reduction)
            if header.is_baseline:  # Progressive blocks may be smoothed with their neighbours.
                request.left, request.right = plan.across.start, plan.across.stop
            request.top, request.bottom = plan.down.start, plan.down.stop
            is_done = give_room(&request, window) and rio_decode_jpeg(
                &self.library, file.data, file.size, &request
            ) and rio_resize(
                request.pixels + (plan.across.start - request.left) * out.channels,
                request.stride, out.channels, 1, &plan.across, &plan.down, out.pixels,
            )
        free_plan(&plan)
        return is_done


@cython.final
cdef class Painter:
    """Fills the rows of one batch with the usual kinds of file, or with a box of each.

    The batch is `[B, height, width, channels]`, or holds an image or None for each row.
    """

    cdef Libjpeg libjpeg
    cdef Zlib zlib
    cdef Block files
    cdef object batch
    cdef const double[:, ::1] boxes
    cdef bint has_boxes, labels
    cdef Image* targets
    cdef Buffer window, scratch

    def __cinit__(
        self, libraries, Block files not None, cnp.ndarray batch not None, boxes, bint labels
    ):
        (self.libjpeg, self.zlib), self.files, self.labels = libraries, files, labels
        self.boxes, self.has_boxes = boxes, boxes is not None
        if len(batch) != files.count or (self.has_boxes and boxes.shape != (files.count, 7)):
            raise ValueError("expected a target and a box for each file")
        self.targets = <Image*>calloc(files.count + 1, sizeof(Image))
        if self.targets == NULL:
            raise MemoryError
        cdef Py_ssize_t row
        cdef Image first
        if batch.ndim == 1:
            self.batch = list(batch)  # The caller may replace rows.
            for row in range(files.count):
                if self.batch[row] is not None:
                    self.targets[row] = image_of(self.batch[row], 3, True)
        else:
            self.batch, first = batch, image_of(batch, 4, True)
            for row in range(files.count):
                self.targets[row] = first
                self.targets[row].pixels += row * batch.strides[0]

    def __dealloc__(self):
        free(self.targets)
        release(&self.window)
        release(&self.scratch)

    def paint_from(self, size_t row):
        """Returns the first row that is left: a rare kind, a wrong size, or damage."""
        with nogil:
            while row < <size_t>self.files.count and self.paint(row):
                row += 1
        return row

    cdef bint paint(self, size_t row) noexcept nogil:
        cdef const Record* file = &self.files.records[row]
        cdef const Image* out = &self.targets[row]
        cdef const Box* box = <const Box*>&self.boxes[row, 0] if self.has_boxes else NULL
        if not (out.height and out.width):
            return False
        return self.paint_png(file, box, out) or self.paint_jpeg(file, box, out)

    cdef bint paint_png(self, const Record* file, const Box* box, const Image* out) noexcept nogil:
        cdef PngHeader header
        if self.zlib is None or not read_png(file.data, file.size, &header):
            return False
        if box == NULL:
            return has_size(out, header.height, header.width, 1) and decode_png(
                self.zlib, file, &header, self.labels, out, &self.scratch
            )
        if not reserve(&self.window, header.height * header.width * out.channels * out.depth):
            return False
        cdef Image whole = Image(
            self.window.data, header.height, header.width, out.channels, out.depth
        )
        if not decode_png(self.zlib, file, &header, self.labels, &whole, &self.scratch):
            return False
        return resize_image(&whole, box_within(box, whole.width, whole.height), 1, self.labels, out)

    cdef bint paint_jpeg(self, const Record* file, const Box* box, const Image* out) noexcept nogil:
        cdef JpegHeader header
        cdef Request request
        if self.libjpeg is None or self.labels or out.depth != 1:
            return False
        if read_jpeg(file.data, file.size, &header) != NONE:
            return False
        if header.channels == 4 or not header.is_reducible:
            return False
        if box == NULL:
            return has_size(out, header.height, header.width, 1) and self.libjpeg.fill(
                file, &header, 1, out, &request
            )
        return self.libjpeg.fit(
            file, &header, box_within(box, header.width, header.height), out, &self.window
        )


cdef inline bint has_size(const Image* image, size_t height, size_t width, int by) noexcept nogil:
    return image.height == (height + by - 1) // by and image.width == (width + by - 1) // by


cdef bint give_room(Request* request, Buffer* window) noexcept nogil:
    cdef size_t columns = request.right - request.left + RIO_JPEG_EXTRA_COLUMNS
    # libjpeg-turbo writes aligned rows past the caches, and these are read at once. So none is.
    request.stride = (columns * request.channels + 15) // 16 * 16
    cdef size_t size = request.stride * (request.bottom - request.top) + 4
    if not reserve(window, size):
        return False
    request.pixels = window.data + 4
    return True
