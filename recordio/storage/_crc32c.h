/* CRC-32C with the processor's own instructions, and by table where it has none. */
#ifndef RECORDIO_CRC32C_H
#define RECORDIO_CRC32C_H

#include <stddef.h>

#include "recordio/example/wire/_bits.h"

#define RIO_POLYNOMIAL 0x82F63B78u
/* The longest run of 8-byte words that one of the three streams takes at a time. */
#define RIO_STREAM_WORDS 512

static uint32_t rio_byte_tables[8][256];
/* Entry n is x^(64n - 33): multiplying a CRC by it, and reducing, appends n zero words. */
static uint32_t rio_word_shifts[2 * RIO_STREAM_WORDS + 1];
/* Entry n becomes the CRC's first value, all ones, after n zero bytes. */
static uint32_t rio_before_zeros[9] = {0xFFFFFFFFu};

static uint32_t rio_over_x(uint32_t value, int power) {
    while (power--) value = value >> 31 ? (value ^ RIO_POLYNOMIAL) << 1 | 1 : value << 1;
    return value;
}

static uint32_t rio_times_x(uint32_t value, int power) {
    while (power--) value = (value >> 1) ^ (RIO_POLYNOMIAL & -(value & 1));
    return value;
}

static void rio_crc_prepare(void) {
    for (int table = 0; table < 8; table++)
        for (uint32_t byte = 0; byte < 256; byte++)
            rio_byte_tables[table][byte] =
                rio_times_x(table ? rio_byte_tables[table - 1][byte] : byte, 8);
    for (int zeros = 1; zeros <= 8; zeros++)
        rio_before_zeros[zeros] = rio_over_x(rio_before_zeros[zeros - 1], 8);
    rio_word_shifts[1] = 1; /* Bits are reflected, so this is x^31. */
    for (int words = 2; words <= 2 * RIO_STREAM_WORDS; words++)
        rio_word_shifts[words] = rio_times_x(rio_word_shifts[words - 1], 64);
}

static uint32_t rio_crc_by_table(const uint8_t *at, size_t size) {
    uint32_t crc = 0xFFFFFFFFu;
    for (; size >= 8; size -= 8, at += 8) {
        uint64_t word = rio_load64(at) ^ crc;
        crc = 0;
        for (int byte = 0; byte < 8; byte++)
            crc ^= rio_byte_tables[7 - byte][(word >> 8 * byte) & 0xFF];
    }
    while (size--) crc = (crc >> 8) ^ rio_byte_tables[0][(crc ^ *at++) & 0xFF];
    return ~crc;
}

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>
#define RIO_CRC_TARGET __attribute__((target("sse4.2,pclmul")))
#define RIO_THREE_STREAMS_FROM 192
#define rio_crc_word _mm_crc32_u64

static int rio_has_crc_instructions(void) {
    return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul");
}

RIO_CRC_TARGET static inline uint64_t rio_carryless_product(uint32_t a, uint32_t b) {
    return (uint64_t)_mm_cvtsi128_si64(
        _mm_clmulepi64_si128(_mm_cvtsi64_si128(a), _mm_cvtsi64_si128(b), 0));
}

#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))

#if defined(__clang__)
#define RIO_CRC_TARGET __attribute__((target("crc")))
#define rio_crc_word __builtin_arm_crc32cd
#else
#define RIO_CRC_TARGET __attribute__((target("+crc")))
#define rio_crc_word __builtin_aarch64_crc32cx
#endif
/* Not every ARM core multiplies without carries, and doing it by hand pays only for long runs. */
#define RIO_THREE_STREAMS_FROM 1536

#if defined(__APPLE__)
static int rio_has_crc_instructions(void) { return 1; }
#else
#include <sys/auxv.h>
static int rio_has_crc_instructions(void) { return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0; }
#endif

static inline uint64_t rio_carryless_product(uint32_t a, uint32_t b) {
    uint64_t product = 0;
    for (int bit = 0; bit < 32; bit++) product ^= ((uint64_t)a << bit) & -(uint64_t)(b >> bit & 1);
    return product;
}

#endif

#ifdef RIO_CRC_TARGET

RIO_CRC_TARGET static inline uint32_t rio_crc_of_words(uint64_t crc, const uint8_t *at,
                                                       size_t count) {
    /* The instruction takes three cycles but can start in each, so three streams run at once. */
    while (count >= RIO_THREE_STREAMS_FROM / 8) {
        size_t words = count / 3, stride;
        if (words > RIO_STREAM_WORDS) words = RIO_STREAM_WORDS;
        /* The one or two words that do not divide go first, by selecting and not by branching. */
        size_t odd = count % 3;
        uint64_t one = rio_crc_word(crc, rio_load64(at));
        uint64_t choices[3] = {crc, one, rio_crc_word(one, rio_load64(at + 8))};
        uint64_t second = 0, third = 0;
        crc = choices[odd];
        at += 8 * odd;
        stride = 8 * words;
        for (const uint8_t *end = at + stride; at < end; at += 8) {
            crc = rio_crc_word(crc, rio_load64(at));
            second = rio_crc_word(second, rio_load64(at + stride));
            third = rio_crc_word(third, rio_load64(at + 2 * stride));
        }
        crc = third ^ rio_crc_word(0, rio_carryless_product(crc, rio_word_shifts[2 * words]) ^
                                          rio_carryless_product(second, rio_word_shifts[words]));
        at += 2 * stride;
        count -= odd + 3 * words;
    }
    for (; count; count--, at += 8) crc = rio_crc_word(crc, rio_load64(at));
    return ~(uint32_t)crc;
}

#if defined(__x86_64__) && (defined(__clang__) ? __clang_major__ >= 7 : __GNUC__ >= 8)

#define RIO_FOLD_TARGET __attribute__((target("sse4.2,pclmul,avx2,vpclmulqdq")))
#define RIO_FOLD_FROM 1024
/* A round folds 64 bytes, and gives three words to each of three streams. */
#define RIO_ROUND (64 + 3 * 24)
#define RIO_MOST_ROUNDS (2 * RIO_STREAM_WORDS / 9)

RIO_FOLD_TARGET static inline __m256i rio_fold(__m256i sum, __m256i shifts, const uint8_t *next) {
    __m256i low = _mm256_clmulepi64_epi128(sum, shifts, 0x00);
    __m256i high = _mm256_clmulepi64_epi128(sum, shifts, 0x11);
    return _mm256_xor_si256(_mm256_xor_si256(low, _mm256_loadu_si256((const __m256i *)next)), high);
}

/* The vector multiplier and the CRC unit work side by side, each on about half of the bytes. */
RIO_FOLD_TARGET static uint32_t rio_crc_by_folding(uint64_t crc, const uint8_t *at, size_t size) {
    /* These move the low and the high word of each 16 bytes on by 64 bytes. */
    const __m256i shifts =
        _mm256_broadcastsi128_si256(_mm_set_epi64x(rio_word_shifts[8], rio_word_shifts[9]));
    while (size >= RIO_FOLD_FROM) {
        size_t rounds = (size - 64) / RIO_ROUND;
        if (rounds > RIO_MOST_ROUNDS) rounds = RIO_MOST_ROUNDS;
        size_t words = 3 * rounds, stride = 8 * words;
        const uint8_t *stream = at + 64 * (rounds + 1);
        __m256i front = _mm256_xor_si256(_mm256_loadu_si256((const __m256i *)at),
                                         _mm256_set_epi64x(0, 0, 0, (long long)crc));
        __m256i back = _mm256_loadu_si256((const __m256i *)(at + 32));
        uint64_t first = 0, second = 0, third = 0, folded[8];
        for (size_t round = 0; round < rounds; round++) {
            at += 64;
            front = rio_fold(front, shifts, at);
            back = rio_fold(back, shifts, at + 32);
            for (int word = 0; word < 3; word++, stream += 8) {
                first = rio_crc_word(first, rio_load64(stream));
                second = rio_crc_word(second, rio_load64(stream + stride));
                third = rio_crc_word(third, rio_load64(stream + 2 * stride));
            }
        }
        _mm256_storeu_si256((__m256i *)folded, front);
        _mm256_storeu_si256((__m256i *)(folded + 4), back);
        crc = 0;
        for (int word = 0; word < 8; word++) crc = rio_crc_word(crc, folded[word]);
        crc = third ^ rio_crc_word(0, rio_carryless_product(crc, rio_word_shifts[3 * words]) ^
                                          rio_carryless_product(first, rio_word_shifts[2 * words]) ^
                                          rio_carryless_product(second, rio_word_shifts[words]));
        at = stream + 2 * stride;
        size -= 64 + RIO_ROUND * rounds;
    }
    return rio_crc_of_words(crc, at, size / 8);
}

static inline int rio_can_fold(void) {
    unsigned a, b, features, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid_count(7, 0, &a, &b, &features, &d) &&
           (features & bit_VPCLMULQDQ);
}

#else
#define RIO_FOLD_FROM SIZE_MAX
#define rio_crc_by_folding(crc, at, size) 0
static inline int rio_can_fold(void) { return 0; }
#endif

RIO_CRC_TARGET static uint32_t rio_crc_by_instruction(const uint8_t *at, size_t size, int folds) {
    if (size < 8) return rio_crc_by_table(at, size);
    if (size == 8) return ~(uint32_t)rio_crc_word(0xFFFFFFFFu, rio_load64(at));
    /* Zeros in front make the odd bytes a word. A loop over them would be mispredicted. */
    size_t odd = size % 8;
    uint64_t crc = rio_crc_word(rio_before_zeros[8 - odd], rio_load64(at) << 8 << (56 - 8 * odd));
    if (size >= RIO_FOLD_FROM && folds) return rio_crc_by_folding(crc, at + odd, size - odd);
    return rio_crc_of_words(crc, at + odd, size / 8);
}

#else

static int rio_has_crc_instructions(void) { return 0; }
static inline int rio_can_fold(void) { return 0; }
#define rio_crc_by_instruction(at, size, folds) rio_crc_by_table(at, size)

#endif
#endif
