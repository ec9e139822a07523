/* Writing varints a word at a time. Each function may touch 8 bytes past those it reports. */
#ifndef RECORDIO_ENCODER_VARINTS_H
#define RECORDIO_ENCODER_VARINTS_H

#include "recordio/example/wire/_bits.h"

static inline size_t rio_varint_size(uint64_t value) {
    /* The same as (bit length + 6) / 7 for every length up to 64. */
    return (size_t)((63 - __builtin_clzll(value | 1)) * 9 + 73) >> 6;
}

/* Gives each run of seven among the low 56 bits a byte of its own. */
static inline uint64_t rio_split_septets(uint64_t word) {
    word = (word & UINT64_C(0x000000000fffffff)) | ((word & UINT64_C(0x00fffffff0000000)) << 4);
    word = (word & UINT64_C(0x00003fff00003fff)) | ((word & UINT64_C(0x0fffc0000fffc000)) << 2);
    return word + (word & UINT64_C(0x3f803f803f803f80));
}

static inline uint8_t *rio_put_varint(uint8_t *at, uint64_t value) {
    size_t size = rio_varint_size(value);
    if (rio_likely(size <= 8)) {
        rio_store64(at, rio_split_septets(value) | (RIO_HIGH_BITS >> 8) >> (64 - 8 * size));
    } else {
        rio_store64(at, rio_split_septets(value) | RIO_HIGH_BITS);
        at[8] = (uint8_t)(value >> 56); /* Bit 63 is both the last bit and the mark of more. */
        at[9] = 1;
    }
    return at + size;
}

/* The compiler's own vectors, which become SSE2 or NEON: every supported processor has one. */
typedef uint32_t rio_quad __attribute__((vector_size(16)));
typedef int32_t rio_signed_quad __attribute__((vector_size(16)));

/* Writes four values below 2^28. */
static inline uint8_t *rio_put_four_varints(uint8_t *at, const uint64_t *values) {
    rio_quad word = {(uint32_t)values[0], (uint32_t)values[1], (uint32_t)values[2],
                     (uint32_t)values[3]};
    rio_quad second = (rio_quad)((rio_signed_quad)word > 0x7f);
    rio_quad third = (rio_quad)((rio_signed_quad)word > 0x3fff);
    rio_quad fourth = (rio_quad)((rio_signed_quad)word > 0x1fffff);
    rio_quad sizes = 1 - second - third - fourth;
    word = (word & 0x3fff) | ((word & 0x0fffc000) << 2);
    word += word & 0x3f803f80;
    word |= (second & 0x80) | (third & 0x8000) | (fourth & 0x800000);
    for (int i = 0; i < 4; i++) {
        rio_store32(at, word[i]);
        at += sizes[i];
    }
    return at;
}

static inline uint8_t *rio_put_varints(uint8_t *at, const uint64_t *values, size_t count) {
    for (; count >= 8; count -= 8, values += 8) {
        uint64_t all = 0;
        for (int i = 0; i < 8; i++) all |= values[i];
        if (all < 0x80) {
            uint64_t word = 0;
            for (int i = 0; i < 8; i++) word |= values[i] << 8 * i;
            rio_store64(at, word);
            at += 8;
        } else if (all < 1u << 28) {
            at = rio_put_four_varints(rio_put_four_varints(at, values), values + 4);
        } else {
            for (int i = 0; i < 8; i++) at = rio_put_varint(at, values[i]);
        }
    }
    for (size_t i = 0; i < count; i++) at = rio_put_varint(at, values[i]);
    return at;
}

#endif
