/* 64-bit HighwayHash with Riegeli's key. The state is four rows of four 64-bit lanes. A row is one
   vector with AVX2, and two elsewhere. */
#ifndef RECORDIO_HIGHWAY_H
#define RECORDIO_HIGHWAY_H

#include "recordio/example/wire/_bits.h"

typedef uint64_t rio_two_lanes __attribute__((vector_size(16)));
typedef uint32_t rio_four_halves __attribute__((vector_size(16)));

#define RIO_SWAPPED(lanes) ((lanes) << 32 | (lanes) >> 32)
#define RIO_ZIP_ORDER 3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7

static const uint64_t rio_highway_start[2][4] = {
    {0xdbe6d5d5fe4cce2f, 0xa4093822299f31d0, 0x13198a2e03707344, 0x243f6a8885a308d3},
    {0x3bd39e10cb0ef593, 0xc0acf169b5f18a8c, 0xbe5466cf34e90c6c, 0x452821e638d01377},
};

/* The packet that stands for the last 1 to 31 bytes. */
static inline void rio_highway_tail(const uint8_t *at, size_t size, uint8_t *packet) {
    size_t whole = size & ~(size_t)3, odd = size & 3;
    memset(packet, 0, 32);
    for (size_t i = 0; i < whole; i += 4) memcpy(packet + i, at + i, 4);
    if (size >= 16) {
        memcpy(packet + 28, at + size - 4, 4);
    } else if (odd) {
        packet[16] = at[whole];
        packet[17] = at[whole + odd / 2];
        packet[18] = at[size - 1];
    }
}

#define RIO_HIGHWAY_ROUND(path, i, packet)     \
    do {                                       \
        v1[i] += m0[i] + (packet);             \
        m0[i] ^= path##_product(v1[i], v0[i]); \
        v0[i] += m1[i];                        \
        m1[i] ^= path##_product(v0[i], v1[i]); \
        v0[i] += path##_zip(v1[i]);            \
        v1[i] += path##_zip(v0[i]);            \
    } while (0)

/* A path has three functions. `product` multiplies one vector's low halves by another's high ones,
   `zip` reorders each 16 bytes, and `turn` gives lanes 2, 3, 0, 1 of a row with swapped halves. */
#define RIO_HIGHWAY(path, Lanes, Halves)                                      \
    static uint64_t path(const uint8_t *at, size_t size) {                    \
        enum { WIDTH = sizeof(Lanes), PARTS = 32 / WIDTH };                   \
        Lanes v0[PARTS], v1[PARTS], m0[PARTS], m1[PARTS], packet[PARTS];      \
        memcpy(packet, "Riegeli/records\nRiegeli/records\n", 32);             \
        memcpy(m0, rio_highway_start[0], 32);                                 \
        memcpy(m1, rio_highway_start[1], 32);                                 \
        for (int i = 0; i < PARTS; i++) {                                     \
            v0[i] = m0[i] ^ packet[i];                                        \
            v1[i] = m1[i] ^ RIO_SWAPPED(packet[i]);                           \
        }                                                                     \
        for (; size >= 32; at += 32, size -= 32) {                            \
            for (int i = 0; i < PARTS; i++) {                                 \
                Lanes next;                                                   \
                memcpy(&next, at + i * WIDTH, WIDTH);                         \
                RIO_HIGHWAY_ROUND(path, i, next);                             \
            }                                                                 \
        }                                                                     \
        if (size) {                                                           \
            uint32_t left = (uint32_t)size, right = 32 - left;                \
            rio_highway_tail(at, size, (uint8_t *)packet);                    \
            for (int i = 0; i < PARTS; i++) {                                 \
                v0[i] += (uint64_t)left << 32 | left;                         \
                v1[i] = (Lanes)((Halves)v1[i] << left | (Halves)v1[i] >> right); \
                RIO_HIGHWAY_ROUND(path, i, packet[i]);                        \
            }                                                                 \
        }                                                                     \
        for (int round = 0; round < 4; round++) {                             \
            for (int i = 0; i < PARTS; i++) packet[i] = path##_turn(v0[PARTS - 1 - i]); \
            for (int i = 0; i < PARTS; i++) RIO_HIGHWAY_ROUND(path, i, packet[i]); \
        }                                                                     \
        return (v0[0] + v1[0] + m0[0] + m1[0])[0];                            \
    }

static inline rio_two_lanes rio_plain_hash_product(rio_two_lanes low, rio_two_lanes high) {
    return (rio_two_lanes){(uint32_t)low[0] * (high[0] >> 32), (uint32_t)low[1] * (high[1] >> 32)};
}

static inline rio_two_lanes rio_plain_hash_zip(rio_two_lanes lanes) {
    static const uint8_t order[16] = {RIO_ZIP_ORDER};
    uint64_t words[2] = {0, 0};
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        words[i / 8] |= (lanes[order[i] / 8] >> order[i] % 8 * 8 & 0xff) << i % 8 * 8;
    }
    return (rio_two_lanes){words[0], words[1]};
}

static inline rio_two_lanes rio_plain_hash_turn(rio_two_lanes lanes) { return RIO_SWAPPED(lanes); }

RIO_HIGHWAY(rio_plain_hash, rio_two_lanes, rio_four_halves)

#if defined(__x86_64__)

#include <immintrin.h>

#define RIO_AVX2 __attribute__((target("avx2")))
typedef uint64_t rio_four_lanes __attribute__((vector_size(32)));
typedef uint32_t rio_eight_halves __attribute__((vector_size(32)));

RIO_AVX2 static inline rio_four_lanes rio_vector_hash_product(rio_four_lanes low,
                                                              rio_four_lanes high) {
    return (rio_four_lanes)_mm256_mul_epu32((__m256i)low, (__m256i)(high >> 32));
}

RIO_AVX2 static inline rio_four_lanes rio_vector_hash_zip(rio_four_lanes lanes) {
    __m256i order = _mm256_setr_epi8(RIO_ZIP_ORDER, RIO_ZIP_ORDER);
    return (rio_four_lanes)_mm256_shuffle_epi8((__m256i)lanes, order);
}

RIO_AVX2 static inline rio_four_lanes rio_vector_hash_turn(rio_four_lanes lanes) {
    __m256i order = _mm256_setr_epi32(5, 4, 7, 6, 1, 0, 3, 2);
    return (rio_four_lanes)_mm256_permutevar8x32_epi32((__m256i)lanes, order);
}

RIO_AVX2 RIO_HIGHWAY(rio_vector_hash, rio_four_lanes, rio_eight_halves)

static int rio_has_hash_vectors(void) { return __builtin_cpu_supports("avx2"); }

#elif defined(__aarch64__)

#include <arm_neon.h>

static inline rio_two_lanes rio_vector_hash_product(rio_two_lanes low, rio_two_lanes high) {
    return (rio_two_lanes)vmull_u32(vmovn_u64((uint64x2_t)low), vshrn_n_u64((uint64x2_t)high, 32));
}

static inline rio_two_lanes rio_vector_hash_zip(rio_two_lanes lanes) {
    return (rio_two_lanes)vqtbl1q_u8((uint8x16_t)lanes, (uint8x16_t){RIO_ZIP_ORDER});
}

#define rio_vector_hash_turn rio_plain_hash_turn
RIO_HIGHWAY(rio_vector_hash, rio_two_lanes, rio_four_halves)

static int rio_has_hash_vectors(void) { return 1; }

#else

#define rio_vector_hash rio_plain_hash
static int rio_has_hash_vectors(void) { return 0; }

#endif
#endif
