/* Resizes with a triangle filter that widens as the image shrinks, as Pillow's BILINEAR does.
 *
 * Rows are blended first, which suits vectors best and leaves fewer rows for the slower pass
 * across. The sums are integers, so every path gives the same pixels.
 */
#ifndef RECORDIO_RESIZE_H
#define RECORDIO_RESIZE_H

#include <math.h>
#include <stdlib.h>

#include "recordio/example/wire/_bits.h"

#define RIO_WEIGHT_BITS 14
#define RIO_HALF (1 << (RIO_WEIGHT_BITS - 1))
#define RIO_BAND 4 /* Rows that pass across together. */

typedef struct {
    int32_t first, count;
} rio_span;

/* Which pixels along one axis make each pixel of the result. */
typedef struct {
    size_t size;        /* Of the result. */
    size_t start, stop; /* All the pixels in use. Spans count from `start`. */
    size_t taps;        /* Weights for each span, padded with zeros to a multiple of four. */
    rio_span *spans;
    int16_t *weights;
} rio_axis;

static void rio_free_axis(rio_axis *axis) {
    free(axis->spans);
    free(axis->weights);
}

static inline double rio_triangle(double distance, double radius) {
    return fabs(distance) < radius ? radius - fabs(distance) : 0;
}

/* Rounds the running total and not each weight, so that they add up to exactly one. */
static void rio_weigh(int16_t *weights, int count, double offset, double radius) {
    double total = 0, sum = 0;
    for (int k = 0; k < count; k++) total += rio_triangle(offset + k, radius);
    double unit = total ? (1 << RIO_WEIGHT_BITS) / total : 0;
    int given = 0;
    for (int k = 0; k < count - 1; k++) {
        sum += rio_triangle(offset + k, radius);
        given += weights[k] = (int16_t)((int)(sum * unit + 0.5) - given);
    }
    weights[count - 1] = (int16_t)((1 << RIO_WEIGHT_BITS) - given);
}

/* Maps `from` to `to`, within `limit` pixels, onto `size`. Each of those is already the mean of
 * `reduction` pixels. Returns 0 without memory. The axis starts as zeros, and must be freed. */
static int rio_plan_axis(rio_axis *axis, int limit, double from, double to, size_t size,
                         int reduction, int nearest, int mirrored) {
    /* Pillow holds a box in single precision, which decides between two equally near pixels. */
    double length = nearest ? (float)to - (float)from : to - from;
    if (nearest) from = (float)from;
    double step = length / size, radius = step > 1 ? step : 1;
    /* Narrower by the blur that the reduction has caused. */
    if (reduction > 1) radius = sqrt(radius * radius - 0.5 + 0.5 / (reduction * reduction));
    if (!(axis->spans = malloc(size * sizeof(rio_span)))) return 0;
    axis->size = size;
    double centre = from + step / 2;
    for (size_t i = 0; i < size; i++, centre += step) {
        int first = (int)(nearest ? centre : centre - radius + 0.5);
        int stop = nearest ? 0 : (int)(centre + radius + 0.5);
        first = first < 0 ? 0 : first < limit ? first : limit - 1;
        stop = stop <= first ? first + 1 : stop < limit ? stop : limit;
        if (!i) axis->start = (size_t)first;
        axis->stop = (size_t)stop;
        rio_span span = {first - (int)axis->start, stop - first};
        axis->spans[mirrored ? size - 1 - i : i] = span;
        if ((size_t)span.count > axis->taps) axis->taps = ((size_t)span.count + 3) & ~(size_t)3;
    }
    if (!(axis->weights = calloc(size * axis->taps, sizeof(int16_t)))) return 0;
    centre = from + step / 2;
    for (size_t i = 0; i < size; i++, centre += step) {
        size_t at = mirrored ? size - 1 - i : i;
        double offset = axis->start + axis->spans[at].first + 0.5 - centre;
        rio_weigh(axis->weights + at * axis->taps, axis->spans[at].count, offset, radius);
    }
    return 1;
}

/* Blends `count` rows of `size` bytes into one. */
typedef void rio_blend_down(const uint8_t *rows, size_t stride, const int16_t *weights, int count,
                            uint8_t *out, size_t size);
/* Resizes a band of rows. It may read `taps` pixels and 16 bytes past each, and write 4 bytes. */
typedef void rio_blend_across(const uint8_t *rows, size_t stride, const rio_axis *axis,
                              int channels, uint8_t *out, size_t out_stride);

/* The loops have fixed lengths, so that compilers use the vectors that every processor has. */
#define RIO_PORTABLE_BLENDS(name, sample)                                                          \
    static inline __attribute__((always_inline)) void name##_run(                                  \
        const uint8_t *from, size_t stride, const int16_t *weights, int count, uint8_t *out,       \
        size_t length) {                                                                           \
        uint32_t sums[32];                                                                         \
        for (size_t i = 0; i < length; i++) sums[i] = RIO_HALF;                                    \
        for (int k = 0; k < count; k++, from += stride)                                            \
            for (size_t i = 0; i < length; i++)                                                    \
                sums[i] += (uint32_t)(uint16_t)weights[k] * ((const sample *)from)[i];             \
        for (size_t i = 0; i < length; i++)                                                        \
            ((sample *)out)[i] = (sample)(sums[i] >> RIO_WEIGHT_BITS);                             \
    }                                                                                              \
    static void name##_down(const uint8_t *rows, size_t stride, const int16_t *weights, int count, \
                            uint8_t *out, size_t size) {                                           \
        size_t at = 0;                                                                             \
        for (; at + 32 * sizeof(sample) <= size; at += 32 * sizeof(sample))                        \
            name##_run(rows + at, stride, weights, count, out + at, 32);                           \
        name##_run(rows + at, stride, weights, count, out + at, (size - at) / sizeof(sample));     \
    }                                                                                              \
    static void name##_across(const uint8_t *rows, size_t stride, const rio_axis *axis,            \
                              int channels, uint8_t *out, size_t out_stride) {                     \
        size_t pixel = channels * sizeof(sample);                                                  \
        for (size_t x = 0; x < axis->size; x++) {                                                  \
            rio_span span = axis->spans[x];                                                        \
            const int16_t *weights = axis->weights + x * axis->taps;                               \
            for (int y = 0; y < RIO_BAND; y++) {                                                   \
                const uint8_t *from = rows + y * stride + span.first * pixel;                      \
                uint8_t *to = out + y * out_stride + x * pixel;                                    \
                if (channels == 1) name##_run(from, pixel, weights, span.count, to, 1);            \
                else name##_run(from, pixel, weights, span.count, to, 4);                          \
            }                                                                                      \
        }                                                                                          \
    }

RIO_PORTABLE_BLENDS(rio_portable, uint8_t)
RIO_PORTABLE_BLENDS(rio_wide, uint16_t)

static rio_blend_down *rio_down = rio_portable_down;
static rio_blend_across *rio_across = rio_portable_across;

#if defined(__x86_64__)
#include <immintrin.h>

#define RIO_AVX2_BLEND __attribute__((target("avx2")))

/* Adds pairs of samples, each times its weight of the pair at `weights`. */
RIO_AVX2_BLEND static inline __m256i rio_add_pairs(__m256i sums, __m256i pairs,
                                                   const int16_t *weights) {
    __m256i both = _mm256_set1_epi32((int)rio_load32(weights));
    return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, both));
}

RIO_AVX2_BLEND static inline __m256i rio_narrow_sums(__m256i low, __m256i high) {
    return _mm256_packs_epi32(_mm256_srai_epi32(low, RIO_WEIGHT_BITS),
                              _mm256_srai_epi32(high, RIO_WEIGHT_BITS));
}

RIO_AVX2_BLEND static void rio_avx2_down(const uint8_t *rows, size_t stride, const int16_t *weights,
                                         int count, uint8_t *out, size_t size) {
    if (size < 32) {
        rio_portable_down(rows, stride, weights, count, out, size);
        return;
    }
    const __m256i zero = _mm256_setzero_si256();
    for (size_t at = 0; at < size; at += 32) {
        if (at > size - 32) at = size - 32;
        __m256i a = _mm256_set1_epi32(RIO_HALF), b = a, c = a, d = a;
        for (int k = 0; k < count; k += 2) {
            const uint8_t *from = rows + k * stride + at;
            __m256i upper = _mm256_loadu_si256((const __m256i *)from), lower = zero;
            if (k + 1 < count) lower = _mm256_loadu_si256((const __m256i *)(from + stride));
            __m256i low = _mm256_unpacklo_epi8(upper, lower);
            __m256i high = _mm256_unpackhi_epi8(upper, lower);
            a = rio_add_pairs(a, _mm256_unpacklo_epi8(low, zero), weights + k);
            b = rio_add_pairs(b, _mm256_unpackhi_epi8(low, zero), weights + k);
            c = rio_add_pairs(c, _mm256_unpacklo_epi8(high, zero), weights + k);
            d = rio_add_pairs(d, _mm256_unpackhi_epi8(high, zero), weights + k);
        }
        __m256i bytes = _mm256_packus_epi16(rio_narrow_sums(a, b), rio_narrow_sums(c, d));
        _mm256_storeu_si256((__m256i *)(out + at), bytes);
    }
}

RIO_AVX2_BLEND static inline __m256i rio_load_rows(const uint8_t *from, size_t stride) {
    __m256i upper = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)from));
    return _mm256_inserti128_si256(upper, _mm_loadu_si128((const __m128i *)(from + stride)), 1);
}

/* Each half of a vector sums one pixel of one row, four taps at a time. */
RIO_AVX2_BLEND static inline __attribute__((always_inline)) void rio_avx2_across_by(
    size_t taps, const uint8_t *rows, size_t stride, const rio_axis *axis, int channels,
    uint8_t *out, size_t out_stride) {
    /* These pair each channel of a pixel with that of the next, and widen both to 16 bits. */
    const __m256i each = _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3);
    const __m256i near = _mm256_add_epi32(_mm256_mullo_epi32(each, _mm256_set1_epi32(0x10001)),
                                          _mm256_set1_epi32((int)(0x80008000u | channels << 16)));
    const __m256i far = _mm256_add_epi32(near, _mm256_set1_epi32(2 * channels * 0x10001));
    const int16_t *weights = axis->weights;
    for (const rio_span *span = axis->spans, *end = span + axis->size; span < end; span++) {
        const uint8_t *from = rows + (size_t)span->first * channels;
        __m256i a = _mm256_set1_epi32(RIO_HALF), b = a;
        for (size_t k = 0; k < taps; k += 4, weights += 4, from += 4 * channels) {
            __m256i upper = rio_load_rows(from, stride);
            __m256i lower = rio_load_rows(from + 2 * stride, stride);
            a = rio_add_pairs(a, _mm256_shuffle_epi8(upper, near), weights);
            b = rio_add_pairs(b, _mm256_shuffle_epi8(lower, near), weights);
            a = rio_add_pairs(a, _mm256_shuffle_epi8(upper, far), weights + 2);
            b = rio_add_pairs(b, _mm256_shuffle_epi8(lower, far), weights + 2);
        }
        __m256i words = rio_narrow_sums(a, b), bytes = _mm256_packus_epi16(words, words);
        uint64_t even = (uint64_t)_mm_cvtsi128_si64(_mm256_castsi256_si128(bytes));
        uint64_t odd = (uint64_t)_mm_cvtsi128_si64(_mm256_extracti128_si256(bytes, 1));
        rio_store32(out, (uint32_t)even);
        rio_store32(out + out_stride, (uint32_t)odd);
        rio_store32(out + 2 * out_stride, (uint32_t)(even >> 32));
        rio_store32(out + 3 * out_stride, (uint32_t)(odd >> 32));
        out += channels;
    }
}

RIO_AVX2_BLEND static void rio_avx2_across(const uint8_t *rows, size_t stride, const rio_axis *axis,
                                           int channels, uint8_t *out, size_t out_stride) {
    /* Shrinking by up to two needs no inner loop. */
    if (axis->taps == 4) rio_avx2_across_by(4, rows, stride, axis, channels, out, out_stride);
    else rio_avx2_across_by(axis->taps, rows, stride, axis, channels, out, out_stride);
}

static int rio_use_vector_resize(void) {
    if (!__builtin_cpu_supports("avx2")) return 0;
    rio_down = rio_avx2_down;
    rio_across = rio_avx2_across;
    return 1;
}
#else
static int rio_use_vector_resize(void) { return 0; }
#endif

static int rio_resize_bands(const uint8_t *pixels, size_t stride, int channels, int depth,
                            const rio_axis *across, const rio_axis *down, uint8_t *out) {
    size_t pixel = (size_t)channels * depth;
    size_t size = (across->stop - across->start) * pixel, out_size = across->size * pixel;
    size_t padded = size + across->taps * pixel + 16, out_padded = out_size + 4;
    uint8_t *band = calloc(RIO_BAND, padded + out_padded);
    if (!band) return 0;
    uint8_t *out_band = band + RIO_BAND * padded;
    for (size_t top = 0; top < down->size; top += RIO_BAND) {
        size_t count = down->size - top < RIO_BAND ? down->size - top : RIO_BAND;
        for (size_t y = top; y < top + count; y++) {
            rio_span span = down->spans[y];
            (depth == 1 ? rio_down : rio_wide_down)(
                pixels + span.first * stride, stride, down->weights + y * down->taps, span.count,
                band + (y - top) * padded, size);
        }
        (depth == 1 ? rio_across : rio_wide_across)(band, padded, across, channels, out_band,
                                                    out_padded);
        for (size_t y = 0; y < count; y++)
            memcpy(out + (top + y) * out_size, out_band + y * out_padded, out_size);
    }
    free(band);
    return 1;
}

/* `pixels` is the first pixel in use, and a sample has `depth` bytes. Returns 0 without memory. */
static int rio_resize(const uint8_t *pixels, size_t stride, int channels, int depth,
                      const rio_axis *across, const rio_axis *down, uint8_t *out) {
    size_t rows = down->stop - down->start, columns = across->stop - across->start;
    if (rows >= down->size / 4 || columns <= 4 * across->size)
        return rio_resize_bands(pixels, stride, channels, depth, across, down, out);
    /* A flat strip is narrowed first, or each new row would cost its whole width. */
    size_t narrow_stride = across->size * channels * depth;
    rio_axis same_rows = {0}, same_columns = {0};
    uint8_t *narrow = malloc(rows * narrow_stride);
    int is_done =
        narrow && rio_plan_axis(&same_rows, (int)rows, 0, rows, rows, 1, 1, 0) &&
        rio_plan_axis(&same_columns, (int)across->size, 0, across->size, across->size, 1, 1, 0) &&
        rio_resize_bands(pixels, stride, channels, depth, across, &same_rows, narrow) &&
        rio_resize_bands(narrow, narrow_stride, channels, depth, &same_columns, down, out);
    rio_free_axis(&same_rows);
    rio_free_axis(&same_columns);
    free(narrow);
    return is_done;
}

#endif
