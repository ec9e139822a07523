/* Undoes the filter of one row of a PNG. A pixel's bytes go through one vector together. */
#ifndef RECORDIO_UNFILTER_H
#define RECORDIO_UNFILTER_H

#include <stdint.h>
#include <string.h>

#define RIO_UNFILTER_PADDING 8 /* So many bytes may be read past a row. */

enum { RIO_PNG_PLAIN, RIO_PNG_SUB, RIO_PNG_UP, RIO_PNG_AVERAGE, RIO_PNG_PAETH };

typedef uint8_t rio_pixel __attribute__((vector_size(8)));
typedef int16_t rio_lanes __attribute__((vector_size(16)));

static inline rio_lanes rio_load_pixel(const uint8_t *at) {
    rio_pixel pixel;
    memcpy(&pixel, at, sizeof pixel);
    return __builtin_convertvector(pixel, rio_lanes);
}

static inline rio_lanes rio_choose(rio_lanes mask, rio_lanes yes, rio_lanes no) {
    return (mask & yes) | (~mask & no);
}

static inline rio_lanes rio_magnitude(rio_lanes value) {
    return (value ^ (value >> 15)) - (value >> 15);
}

/* The neighbour that is nearest to left + up - corner. */
static inline rio_lanes rio_paeth(rio_lanes left, rio_lanes up, rio_lanes corner) {
    rio_lanes to_left = rio_magnitude(up - corner), to_up = rio_magnitude(left - corner);
    rio_lanes to_corner = rio_magnitude(left + (up - corner - corner));
    rio_lanes other = rio_choose(to_up > to_corner, corner, up);
    return rio_choose((to_left > to_up) | (to_left > to_corner), other, left);
}

static inline __attribute__((always_inline)) void rio_unfilter_pixels(
    int filter, uint8_t *row, const uint8_t *above, size_t size, size_t step) {
    rio_lanes left = {0}, corner = {0};
    for (size_t at = 0; at < size; at += step) {
        rio_lanes up = rio_load_pixel(above + at), guess = left;
        if (filter == RIO_PNG_AVERAGE) guess = (left + up) >> 1;
        if (filter == RIO_PNG_PAETH) guess = rio_paeth(left, up, corner);
        left = (rio_load_pixel(row + at) + guess) & 0xFF;
        corner = up;
        rio_pixel pixel = __builtin_convertvector(left, rio_pixel);
        memcpy(row + at, &pixel, step);
    }
}

/* A pixel has `step` bytes. Returns 0 for an unknown filter. */
static int rio_unfilter(int filter, uint8_t *restrict row, const uint8_t *restrict above,
                        size_t size, size_t step) {
    if (filter == RIO_PNG_PLAIN || filter > RIO_PNG_PAETH) return filter == RIO_PNG_PLAIN;
    if (filter == RIO_PNG_UP)
        for (size_t at = 0; at < size; at++) row[at] += above[at];
    else if (step == 1) rio_unfilter_pixels(filter, row, above, size, 1);
    else if (step == 2) rio_unfilter_pixels(filter, row, above, size, 2);
    else if (step == 3) rio_unfilter_pixels(filter, row, above, size, 3);
    else if (step == 4) rio_unfilter_pixels(filter, row, above, size, 4);
    else rio_unfilter_pixels(filter, row, above, size, step);
    return 1;
}

#endif
