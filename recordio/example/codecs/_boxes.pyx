"""Chooses the part of each image that a fit keeps.

Both functions take int64 `[count, 2 or more]` heights and widths, and give float64 `[count, 7]`:
the left, top, right and bottom, the width and height that those are within, and 1 to mirror.
"""

from libc.math cimport exp, floor, log, rint, sqrt
from libc.stdint cimport int64_t, uint64_t

import numpy as np


cdef inline double draw(uint64_t* state) noexcept:
    """SplitMix64, from 0 up to 1."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return <double>((bits ^ bits >> 31) >> 11) / <double>(1ULL << 53)


def centred_boxes(const int64_t[:, :] shapes, double ratio, double fraction):
    """`fraction` of the largest box whose width is `ratio` heights. With 0, of the whole image."""
    boxes = np.empty((shapes.shape[0], 7))
    cdef double[:, ::1] view = boxes
    cdef double height, width, across, down
    cdef Py_ssize_t row
    for row in range(shapes.shape[0]):
        height, width = shapes[row, 0], shapes[row, 1]
        across = fraction * (min(width, height * ratio) if ratio else width)
        down = fraction * (min(height, width / ratio) if ratio else height)
        view[row, 0], view[row, 2] = (width - across) / 2, (width + across) / 2
        view[row, 1], view[row, 3] = (height - down) / 2, (height + down) / 2
        view[row, 4], view[row, 5], view[row, 6] = width, height, 0
    return boxes


def random_boxes(const int64_t[:, :] shapes, const uint64_t[:] seeds, scale, ratio, bint flip):
    """Boxes of whole pixels, distributed as those of torchvision's `RandomResizedCrop`."""
    if seeds.shape[0] != shapes.shape[0]:
        raise ValueError("expected a seed for each image")
    boxes = np.empty((shapes.shape[0], 7))
    cdef double[:, ::1] view = boxes
    cdef double height, width, area, aspect, across, down, left, top
    cdef double least = scale[0], most = scale[1], tallest = ratio[0], widest = ratio[1]
    cdef uint64_t state
    cdef bint mirrored
    cdef Py_ssize_t row
    for row in range(shapes.shape[0]):
        height, width, state = shapes[row, 0], shapes[row, 1], seeds[row]
        mirrored = draw(&state) < 0.5
        for _ in range(10):
            area = height * width * (least + draw(&state) * (most - least))
            aspect = tallest * exp(draw(&state) * log(widest / tallest))
            across, down = rint(sqrt(area * aspect)), rint(sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                left = floor(draw(&state) * (width - across + 1))
                top = floor(draw(&state) * (height - down + 1))
                break
        else:
            across = max(1.0, min(width, rint(height * widest)))
            down = max(1.0, min(height, rint(width / tallest)))
            left, top = floor((width - across) / 2), floor((height - down) / 2)
        view[row, 0], view[row, 2] = left, left + across
        view[row, 1], view[row, 3] = top, top + down
        view[row, 4], view[row, 5], view[row, 6] = width, height, flip and mirrored
    return boxes
