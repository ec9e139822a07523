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
    size_t room, size_t count, unsigned inside) {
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
    return rio_decode_in_steps(rio_portable_step, at, end, readable, out, room, 0, 0);
}

static inline size_t rio_count_varints(const uint8_t *at, const uint8_t *end) {
    size_t count = (size_t)(end - at);
    for (; end - at >= 240; at += 240) {
        uint8_t continued = 0; /* A sum of bytes is vectorised best. */
        for (int i = 0; i < 240; i++) continued += at[i] >> 7;
        count -= continued;
    }
    while (at < end) count -= *at++ >> 7;
    return count;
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

#define RIO_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,prfchw")))

RIO_AVX2 static inline __m256i rio_load256(const void *at) { return _mm256_loadu_si256(at); }
RIO_AVX2 static inline __m128i rio_load128(const void *at) { return _mm_loadu_si128(at); }

/* The high bits of a step's bytes, and of sixteen more. */
RIO_AVX2 static inline uint64_t rio_avx2_continued(const uint8_t *at) {
    uint64_t beyond = (uint32_t)_mm_movemask_epi8(rio_load128(at + RIO_STEP));
    return (uint32_t)_mm256_movemask_epi8(rio_load256(at)) | beyond << RIO_STEP;
}

RIO_AVX2 static inline void rio_avx2_bytes(const uint8_t *at, uint64_t *out) {
    for (int i = 0; i < RIO_STEP; i += 4) {
        __m128i four = _mm_cvtsi32_si128((int)rio_load32(at + i));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_cvtepu8_epi64(four));
    }
}

/* Joins each two septets, and then each two pairs of them. */
RIO_AVX2 static inline __m256i rio_avx2_pairs(__m256i septets) {
    return _mm256_maddubs_epi16(_mm256_set1_epi16((short)0x8001), septets);
}

RIO_AVX2 static inline __m256i rio_avx2_fours(__m256i septets) {
    return _mm256_madd_epi16(rio_avx2_pairs(septets), _mm256_set1_epi32(0x40000001));
}

RIO_AVX2 static inline uint64_t *rio_avx2_short(const uint8_t *at, unsigned size, uint32_t starts,
                                                uint64_t *out) {
    const __m256i zero = _mm256_setzero_si256(), septets = _mm256_set1_epi8(0x7F);
    for (int i = 0; i < RIO_STEP; i += 8) {
        unsigned window = starts >> i & 0xFF;
        __m256i bytes = _mm256_broadcastsi128_si256(rio_load128(at + i));
        bytes = _mm256_shuffle_epi8(bytes, rio_load256(rio_gathers[window]));
        __m256i past = _mm256_add_epi32(_mm256_or_si256(bytes, septets), _mm256_set1_epi32(1));
        bytes = _mm256_andnot_si256(past, _mm256_and_si256(bytes, septets));
        __m256i values = rio_avx2_fours(bytes);
        _mm256_storeu_si256((__m256i *)out, _mm256_unpacklo_epi32(values, zero));
        _mm256_storeu_si256((__m256i *)(out + 4), _mm256_unpackhi_epi32(values, zero));
        out += __builtin_popcount(window);
        if (i == 8 && size <= 16) break;
    }
    return out;
}

RIO_AVX2 static inline uint64_t *rio_avx2_step(const uint8_t *at, unsigned size, unsigned inside,
                                               uint64_t *out) {
    uint64_t continued = rio_avx2_continued(at);
    if (!((uint32_t)continued | inside)) {
        rio_avx2_bytes(at, out);
        return out + size;
    }
    uint32_t starts = rio_starts(continued, size, inside);
    if (rio_has_long_value(continued, starts)) return rio_decode_each(at, starts, out);
    return rio_avx2_short(at, size, starts, out);
}

/* For each set of starts among eight bytes, their places. */
static uint16_t rio_places[256][8] __attribute__((aligned(16)));

/* Decodes four values of any size. One of over ten bytes sets its top bit in `faults`. */
RIO_AVX2 static inline __m256i rio_avx2_any(const uint8_t *at, const uint16_t *places,
                                            __m256i *faults) {
    const __m256i septets = _mm256_set1_epi8(0x7F), zero = _mm256_setzero_si256();
    __m256i even = _mm256_set_m128i(rio_load128(at + places[2]), rio_load128(at + places[0]));
    __m256i odd = _mm256_set_m128i(rio_load128(at + places[3]), rio_load128(at + places[1]));
    __m256i head = _mm256_unpacklo_epi64(even, odd), tail = _mm256_unpackhi_epi64(even, odd);
    __m256i past = _mm256_add_epi64(_mm256_or_si256(head, septets), _mm256_set1_epi64x(1));
    head = rio_avx2_fours(_mm256_andnot_si256(past, _mm256_and_si256(head, septets)));
    head = _mm256_or_si256(_mm256_blend_epi32(head, zero, 0xAA),
                           _mm256_srli_epi64(_mm256_blend_epi32(head, zero, 0x55), 4));
    /* The ninth byte's high bit stands where bit 63 will be, and the tenth's low bit decides it. */
    tail = _mm256_and_si256(tail, _mm256_cmpeq_epi64(past, zero));
    __m256i ninth = _mm256_slli_epi64(tail, 56);
    *faults = _mm256_or_si256(*faults, _mm256_and_si256(ninth, _mm256_slli_epi64(tail, 48)));
    __m256i kept = _mm256_or_si256(_mm256_slli_epi64(tail, 55), _mm256_set1_epi64x(INT64_MAX));
    return _mm256_or_si256(head, _mm256_and_si256(ninth, kept));
}

#define RIO_STRETCH 32
#define RIO_WRITTEN_SOON 4096

/* The output is up to eight times the input, and waiting for it takes half the time. */
RIO_AVX2 static inline void rio_ask_for_two_lines(const uint64_t *out) {
    __builtin_prefetch((const void *)((uintptr_t)out + RIO_WRITTEN_SOON), 1);
    __builtin_prefetch((const void *)((uintptr_t)out + RIO_WRITTEN_SOON + 64), 1);
}

/* Decodes up to `steps` steps for as long as they have long values, which negative numbers are.
 * Listing all the starts first leaves no branch that depends on a value's size. Moves `*from` on,
 * and returns as a step does. */
RIO_AVX2 static __attribute__((noinline)) uint64_t *rio_avx2_stretch(
    const uint8_t **from, size_t steps, unsigned inside, uint64_t *out) {
    uint16_t places[RIO_STRETCH * RIO_STEP + 8], *last = places;
    const uint8_t *first = *from, *at = first;
    const uint8_t *end = at + RIO_STEP * (steps < RIO_STRETCH ? steps : RIO_STRETCH);
    __m128i offset = _mm_setzero_si128();
    uint32_t continued;
    do {
        continued = (uint32_t)_mm256_movemask_epi8(rio_load256(at));
        uint32_t starts = ~(continued << 1 | inside);
        inside = continued >> 31;
        for (int i = 0; i < RIO_STEP; i += 8) {
            unsigned window = starts >> i & 0xFF;
            __m128i found = _mm_add_epi16(rio_load128(rio_places[window]), offset);
            _mm_storeu_si128((__m128i *)last, found);
            offset = _mm_add_epi16(offset, _mm_set1_epi16(8));
            last += __builtin_popcount(window);
        }
        at += RIO_STEP;
    } while (at < end && rio_has_long_value(continued, UINT32_MAX));
    *from = at;

    size_t count = (size_t)(last - places);
    __m256i faults = _mm256_setzero_si256();
    for (int i = 0; i < 3; i++) last[i] = places[0];
    for (size_t i = 0; i < count; i += 4)
        _mm256_storeu_si256((__m256i *)(out + i), rio_avx2_any(first, places + i, &faults));
    return _mm256_movemask_pd(_mm256_castsi256_pd(faults)) ? NULL : out + count;
}

/* Takes a run of one ten-byte value, such as the -1 that pads a list. Of each four that are
 * found equal it leaves the last, which ties the next four to them. */
RIO_AVX2 static inline const uint8_t *rio_avx2_run(const uint8_t *at, const uint8_t *last,
                                                   uint64_t **out) {
    uint64_t value = 0;
    if ((_mm_movemask_epi8(rio_load128(at)) & 0x3FF) != 0x1FF) return at;
    rio_decode_each(at, 1, &value);
    for (; at + 40 <= last; at += 30, *out += 3) {
        if (~_mm256_movemask_epi8(_mm256_cmpeq_epi8(rio_load256(at), rio_load256(at + 10)))) break;
        _mm256_storeu_si256((__m256i *)*out, _mm256_set1_epi64x((int64_t)value));
    }
    return at;
}

RIO_AVX2 static __attribute__((noinline)) ptrdiff_t rio_avx2_long_list(
    const uint8_t *at, const uint8_t *end, const uint8_t *readable, uint64_t *out, size_t room) {
    uint64_t *next = out;
    unsigned inside = 0;
    for (;;) {
        /* Whole steps that need no checks: no byte gives more than one value. */
        ptrdiff_t size = end - at, spare = readable - at - (RIO_STEP_READS - RIO_STEP);
        if (spare < size) size = spare;
        spare = (ptrdiff_t)room - (next - out) - (RIO_STEP_WRITES - RIO_STEP);
        if (spare < size) size = spare;
        if (size < RIO_STEP) break;
        for (const uint8_t *last = at + size; last - at >= RIO_STEP;) {
            uint64_t continued = rio_avx2_continued(at);
            uint32_t starts = rio_starts(continued, RIO_STEP, inside);
            rio_ask_for_two_lines(next);
            if (!((uint32_t)continued | inside)) {
                rio_ask_for_two_lines(next + 16);
                rio_avx2_bytes(at, next);
                /* Taking a few less keeps the next stores from straddling cache lines. */
                size_t taken = RIO_STEP - (uintptr_t)next / 8 % 4;
                next += taken;
                at += taken;
            } else if (rio_likely(!rio_has_long_value(continued, starts))) {
                next = rio_avx2_short(at, RIO_STEP, starts, next);
                inside = continued >> 31 & 1;
                at += RIO_STEP;
            } else {
                const uint8_t *from = at + __builtin_ctz(starts);
                uint64_t *filled = next;
                if (last - from >= RIO_STEP) from = rio_avx2_run(from, last, &filled);
                if (filled == next) {
                    from = at;
                    filled = rio_avx2_stretch(&from, (size_t)(last - at) / RIO_STEP, inside, next);
                    if (rio_unlikely(!filled)) return -1;
                }
                next = filled;
                at = from;
                inside = at[-1] >> 7;
            }
        }
    }
    return rio_decode_in_steps(rio_avx2_step, at, end, readable, out, room, next - out, inside);
}

RIO_AVX2 static ptrdiff_t rio_avx2_varints(const uint8_t *at, const uint8_t *end,
                                           const uint8_t *readable, uint64_t *out, size_t room) {
    if (end - at >= 10 * RIO_STEP && room) return rio_avx2_long_list(at, end, readable, out, room);
    return rio_decode_in_steps(rio_avx2_step, at, end, readable, out, room, 0, 0);
}

/* Switches to vector instructions, and says whether the processor has them. */
static int rio_use_vector_varints(void) {
    /* Unpacking works within each half of a register, so this order comes out as 0 to 7. */
    static const int lanes[8] = {0, 1, 4, 5, 2, 3, 6, 7};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return 0;
    rio_prepare_gathers(lanes);
    for (unsigned window = 0; window < 256; window++)
        for (unsigned i = 0, starts = window; starts; starts &= starts - 1)
            rio_places[window][i++] = __builtin_ctz(starts);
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
    return rio_decode_in_steps(rio_neon_step, at, end, readable, out, room, 0, 0);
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
