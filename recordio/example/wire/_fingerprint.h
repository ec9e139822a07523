/* FarmHash's Fingerprint64, which is frozen, and by which TensorFlow puts strings in buckets. */
#ifndef RECORDIO_FINGERPRINT_H
#define RECORDIO_FINGERPRINT_H

#include "recordio/example/wire/_bits.h"

#define RIO_K0 UINT64_C(0xc3a5c85c97cb3127)
#define RIO_K1 UINT64_C(0xb492b66fbe98f273)
#define RIO_K2 UINT64_C(0x9ae16a3b2f90404f)

typedef struct { uint64_t low, high; } rio_pair;
typedef struct { uint64_t x, y, z; rio_pair front, back; } rio_long_state;

static inline uint64_t rio_turn(uint64_t word, int by) { return word >> by | word << (64 - by); }
static inline uint64_t rio_fold(uint64_t word) { return word ^ word >> 47; }

static inline uint64_t rio_merge(rio_pair pair, uint64_t factor) {
    return rio_fold((pair.high ^ rio_fold((pair.low ^ pair.high) * factor)) * factor) * factor;
}

static inline rio_pair rio_blend(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt) {
    return (rio_pair){rio_turn(a + b, 43) + rio_turn(c, 30) + d, a + rio_turn(b + salt, 18) + c};
}

static inline rio_pair rio_absorb32(const uint8_t *at, uint64_t low, uint64_t high) {
    uint64_t first = low + rio_load64(at), last = rio_load64(at + 24);
    uint64_t sum = first + rio_load64(at + 8) + rio_load64(at + 16);
    return (rio_pair){sum + last, rio_turn(high + first + last, 21) + rio_turn(sum, 44) + first};
}

static inline void rio_absorb64(rio_long_state *s, const uint8_t *at, uint64_t factor, int weight) {
    uint64_t x = rio_turn(s->x + s->y + s->front.low + rio_load64(at + 8), 37) * factor;
    uint64_t y = rio_turn(s->y + s->front.high + rio_load64(at + 48), 42) * factor;
    s->x = rio_turn(s->z + s->back.low, 33) * factor;
    s->y = y + s->front.low * weight + rio_load64(at + 40);
    s->z = x ^ s->back.high * weight;
    s->front = rio_absorb32(at, s->front.high * factor, s->z + s->back.low);
    s->back = rio_absorb32(at + 32, s->x + s->back.high, s->y + rio_load64(at + 16));
}

static uint64_t rio_fingerprint_over_64(const uint8_t *at, size_t size) {
    const uint64_t seed = 81, y = seed * RIO_K1 + 113;
    rio_long_state s = {seed * RIO_K2 + rio_load64(at), y, rio_fold(y * RIO_K2 + 113) * RIO_K2};
    for (size_t done = 0; size - done > 64; done += 64) rio_absorb64(&s, at + done, RIO_K1, 1);
    /* The last 64 bytes may overlap those before. */
    uint64_t factor = RIO_K1 + 2 * (s.z & 0xFF);
    s.back.low += (size - 1) % 64;
    s.front.low += s.back.low;
    s.back.low += s.front.low;
    rio_absorb64(&s, at + size - 64, factor, 9);
    uint64_t lows = rio_merge((rio_pair){s.front.low, s.back.low}, factor);
    uint64_t highs = rio_merge((rio_pair){s.front.high, s.back.high}, factor);
    return rio_merge((rio_pair){lows + rio_fold(s.y) * RIO_K0 + s.z, highs + s.x}, factor);
}

static uint64_t rio_fingerprint_over_16(const uint8_t *at, size_t size) {
    if (size > 64) return rio_fingerprint_over_64(at, size);
    const uint8_t *end = at + size;
    uint64_t factor = RIO_K2 + 2 * size, first = rio_load64(at) * (size > 32 ? RIO_K2 : RIO_K1);
    rio_pair outer = rio_blend(first, rio_load64(at + 8), rio_load64(end - 8) * factor,
                               rio_load64(end - 16) * RIO_K2, RIO_K2);
    uint64_t merged = rio_merge(outer, factor);
    if (size <= 32) return merged;
    return rio_merge(rio_blend(rio_load64(at + 16) * factor, rio_load64(at + 24),
                               (outer.low + rio_load64(end - 32)) * factor,
                               (merged + rio_load64(end - 24)) * factor, first), factor);
}

static inline uint64_t rio_fingerprint(const uint8_t *at, size_t size) {
    if (size > 16) return rio_fingerprint_over_16(at, size);
    uint64_t factor = RIO_K2 + 2 * size;
    if (size >= 8) {
        uint64_t first = rio_load64(at) + RIO_K2, last = rio_load64(at + size - 8);
        uint64_t low = rio_turn(last, 37) * factor + first;
        return rio_merge((rio_pair){low, (rio_turn(first, 25) + last) * factor}, factor);
    }
    if (size >= 4) {
        uint64_t first = rio_load32(at), last = rio_load32(at + size - 4);
        return rio_merge((rio_pair){size + 8 * first, last}, factor);
    }
    if (size == 0) return RIO_K2;
    uint64_t head = at[0] + 256 * at[size / 2], tail = size + 4 * at[size - 1];
    return rio_fold(head * RIO_K2 ^ tail * RIO_K0) * RIO_K2;
}

#endif
