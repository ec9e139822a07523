/* Packed varints, decoded 32 bytes at a time.
 *
 * A step decodes the values that start in its bytes. The high bits alone say where those are, so
 * no step waits for the one before it.
 */
#ifndef RECORDIO_VARINTS_H
#define RECORDIO_VARINTS_H

#include <stddef.h>

#include "recordio/example/wire/_bits.h"

#define RIO_STEP 32
/* A step reads this many bytes, and may write this many values. */
#define RIO_STEP_READS 48
#define RIO_STEP_WRITES 40

/* Decodes the values that start in the first `size` bytes at `at`. `inside` is 1 if the first byte
 * continues an earlier value. Returns the end of the values, or NULL if one is over ten bytes. */
typedef uint64_t *rio_step(const uint8_t *at, unsigned size, unsigned inside, uint64_t *out);

static inline uint32_t rio_starts(uint64_t continued, unsigned size, unsigned inside) {
    return (uint32_t)(~(continued << 1 | inside) & ((UINT64_C(1) << size) - 1));
}

/* Whether a value is over four bytes. `continued` must reach three bytes past the last start. */
static inline int rio_has_long_value(uint64_t continued, uint32_t starts) {
    continued &= continued >> 1;
    return (continued & continued >> 2 & starts) != 0;
}

static inline uint64_t *rio_decode_each(const uint8_t *at, uint32_t starts, uint64_t *out) {
    for (; starts; starts &= starts - 1) {
        const uint8_t *value = at + __builtin_ctz(starts);
        uint64_t word = rio_load64(value), ends = ~word & RIO_HIGH_BITS;
        uint64_t result = rio_join_septets(word & (ends ^ (ends - 1)));
        if (!ends) {
            uint64_t ninth = value[8], tenth = value[9] & -(ninth >> 7);
            if (rio_unlikely(tenth >> 7)) return NULL;
            result |= (ninth & 0x7F) << 56 | tenth << 63;
        }
        *out++ = result;
    }
    return out;
}

/* The high bits of eight bytes, which the product gathers in its top byte. */
static inline uint64_t rio_high_bits(const uint8_t *at) {
    return ((rio_load64(at) & RIO_HIGH_BITS) * UINT64_C(0x0002040810204081)) >> 56;
}

/* Decodes values of at most four bytes, and returns their end. */
typedef uint64_t *rio_short_decoder(const uint8_t *at, uint32_t starts, uint64_t *out);

static inline uint64_t *rio_portable_short(const uint8_t *at, uint32_t starts, uint64_t *out) {
    for (; starts; starts &= starts - 1) {
        uint32_t word = rio_load32(at + __builtin_ctz(starts));
        /* Adding one carries up to the value's last byte, and clears the septets it passes. */
        word &= ~((word | 0x7F7F7F7F) + 1) & 0x7F7F7F7F;
        word -= (word & 0x7F007F00) >> 1;
        *out++ = (word & 0xFFFF) | word >> 16 << 14;
    }
    return out;
}

static inline __attribute__((always_inline)) uint64_t *rio_step_by_words(
    rio_short_decoder *decode_short, const uint8_t *at, unsigned size, unsigned inside,
    uint64_t *out) {
    uint64_t continued = 0;
    for (int i = 0; i < RIO_STEP; i += 8) continued |= rio_high_bits(at + i) << i;
    if (continued | inside) {
        uint32_t starts = rio_starts(continued, size, inside);
        continued |= rio_high_bits(at + RIO_STEP) << RIO_STEP;
        if (rio_has_long_value(continued, starts)) return rio_decode_each(at, starts, out);
        return decode_short(at, starts, out);
    }
    uint8_t bytes[RIO_STEP]; /* A copy cannot overlap `out`, so the loop is vectorised. */
    memcpy(bytes, at, RIO_STEP);
    for (int i = 0; i < RIO_STEP; i++) out[i] = bytes[i];
    return out + size;
}

static inline uint64_t *rio_portable_step(const uint8_t *at, unsigned size, unsigned inside,
                                          uint64_t *out) {
    return rio_step_by_words(rio_portable_short, at, size, inside, out);
}

static inline __attribute__((always_inline)) ptrdiff_t rio_decode_in_steps(
    rio_step *step, const uint8_t *at, const uint8_t *end, const uint8_t *readable, uint64_t *out,
    size_t room) {
    size_t count = 0;
    unsigned inside = 0;
    while (at < end && room - count >= RIO_STEP_WRITES) {
        uint8_t copy[RIO_STEP_READS];
        const uint8_t *from = at;
        size_t left = (size_t)(end - at);
        unsigned size = left < RIO_STEP ? (unsigned)left : RIO_STEP;
        if (rio_unlikely(readable - at < RIO_STEP_READS)) {
            memset(copy, 0, sizeof copy);
            from = (const uint8_t *)memcpy(copy, at, left);
        }
        uint64_t *stop = step(from, size, inside, out + count);
        if (rio_unlikely(!stop)) return -1;
        count = (size_t)(stop - out);
        at += size;
        inside = at[-1] >> 7;
    }
    while (inside) inside = *at++ >> 7;
    for (; at < end; count++) {
        uint64_t value = 0;
        unsigned shift = 0;
        do {
            if (rio_unlikely(shift == 70)) return -1;
            value |= (uint64_t)(*at & 0x7F) << shift;
            shift += 7;
        } while (*at++ >> 7);
        if (count < room) out[count] = value;
    }
    return (ptrdiff_t)count;
}

/* Decodes the varints from `at` to `end`, whose last byte must end one. Memory may be read up to
 * `readable`, and all `room` values at `out` may be overwritten. Returns how many varints there
 * are, even if that is more than were stored, or -1 if one is over ten bytes. */
typedef ptrdiff_t rio_varint_decoder(const uint8_t *at, const uint8_t *end, const uint8_t *readable,
                                     uint64_t *out, size_t room);

static ptrdiff_t rio_portable_varints(const uint8_t *at, const uint8_t *end,
                                      const uint8_t *readable, uint64_t *out, size_t room) {
    return rio_decode_in_steps(rio_portable_step, at, end, readable, out, room);
}

static rio_varint_decoder *rio_decode_varints = rio_portable_varints;

/* For each set of starts among eight bytes, a shuffle that gives each start its four bytes. */
static uint8_t rio_gathers[256][32] __attribute__((aligned(32)));

static inline void rio_prepare_gathers(const int lanes[8]) {
    for (unsigned window = 0; window < 256; window++) {
        int value = 0;
        for (unsigned starts = window; starts; starts &= starts - 1, value++)
            for (int byte = 0; byte < 4; byte++)
                rio_gathers[window][4 * lanes[value] + byte] = __builtin_ctz(starts) + byte;
    }
}

#if defined(__x86_64__)
#include <immintrin.h>

#define RIO_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

RIO_AVX2 static inline uint64_t *rio_avx2_step(const uint8_t *at, unsigned size, unsigned inside,
                                               uint64_t *out) {
    uint64_t continued = (uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const __m256i *)at));
    if (!(continued | inside)) {
        for (int i = 0; i < RIO_STEP; i += 4) {
            __m128i four = _mm_cvtsi32_si128((int)rio_load32(at + i));
            _mm256_storeu_si256((__m256i *)(out + i), _mm256_cvtepu8_epi64(four));
        }
        return out + size;
    }
    uint32_t starts = rio_starts(continued, size, inside);
    continued |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const __m128i *)(at + 32))) << 32;
    if (rio_has_long_value(continued, starts)) return rio_decode_each(at, starts, out);

    const __m256i zero = _mm256_setzero_si256(), septets = _mm256_set1_epi8(0x7F);
    for (int i = 0; i < RIO_STEP; i += 8) {
        unsigned window = starts >> i & 0xFF;
        __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(at + i)));
        bytes = _mm256_shuffle_epi8(bytes, _mm256_load_si256((const __m256i *)rio_gathers[window]));
        __m256i past = _mm256_add_epi32(_mm256_or_si256(bytes, septets), _mm256_set1_epi32(1));
        bytes = _mm256_andnot_si256(past, _mm256_and_si256(bytes, septets));
        __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi16((short)0x8001), bytes);
        __m256i values = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x40000001));
        _mm256_storeu_si256((__m256i *)out, _mm256_unpacklo_epi32(values, zero));
        _mm256_storeu_si256((__m256i *)(out + 4), _mm256_unpackhi_epi32(values, zero));
        out += __builtin_popcount(window);
        if (i == 8 && size <= 16) break;
    }
    return out;
}

RIO_AVX2 static ptrdiff_t rio_avx2_varints(const uint8_t *at, const uint8_t *end,
                                           const uint8_t *readable, uint64_t *out, size_t room) {
    return rio_decode_in_steps(rio_avx2_step, at, end, readable, out, room);
}

/* Switches to vector instructions, and says whether the processor has them. */
static int rio_use_vector_varints(void) {
    /* Unpacking works within each half of a register, so this order comes out as 0 to 7. */
    static const int lanes[8] = {0, 1, 4, 5, 2, 3, 6, 7};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return 0;
    rio_prepare_gathers(lanes);
    rio_decode_varints = rio_avx2_varints;
    return 1;
}
#elif defined(__aarch64__)
#include <arm_neon.h>

static inline void rio_neon_four(uint8x16_t bytes, const uint8_t *gather, uint64_t *out) {
    const uint32x4_t septets = vdupq_n_u32(0x7F7F7F7F);
    uint32x4_t words = vreinterpretq_u32_u8(vqtbl1q_u8(bytes, vld1q_u8(gather)));
    uint32x4_t past = vaddq_u32(vorrq_u32(words, septets), vdupq_n_u32(1));
    uint16x8_t pairs = vreinterpretq_u16_u32(vbicq_u32(vandq_u32(words, septets), past));
    words = vreinterpretq_u32_u16(vsliq_n_u16(pairs, vshrq_n_u16(pairs, 8), 7));
    words = vsliq_n_u32(words, vshrq_n_u32(words, 16), 14);
    vst1q_u64(out, vmovl_u32(vget_low_u32(words)));
    vst1q_u64(out + 2, vmovl_high_u32(words));
}

static inline uint64_t *rio_neon_short(const uint8_t *at, uint32_t starts, uint64_t *out) {
    for (int i = 0; i < RIO_STEP; i += 8) {
        unsigned window = starts >> i & 0xFF;
        uint8x16_t bytes = vld1q_u8(at + i);
        rio_neon_four(bytes, rio_gathers[window], out);
        rio_neon_four(bytes, rio_gathers[window] + 16, out + 4);
        out += __builtin_popcount(window);
    }
    return out;
}

static inline uint64_t *rio_neon_step(const uint8_t *at, unsigned size, unsigned inside,
                                      uint64_t *out) {
    return rio_step_by_words(rio_neon_short, at, size, inside, out);
}

static ptrdiff_t rio_neon_varints(const uint8_t *at, const uint8_t *end, const uint8_t *readable,
                                  uint64_t *out, size_t room) {
    return rio_decode_in_steps(rio_neon_step, at, end, readable, out, room);
}

static int rio_use_vector_varints(void) {
    static const int lanes[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    rio_prepare_gathers(lanes);
    rio_decode_varints = rio_neon_varints;
    return 1;
}
#else
static int rio_use_vector_varints(void) { return 0; }
#endif

#endif
