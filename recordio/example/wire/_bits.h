/* Unaligned little-endian loads and stores, and bit counts. */
#ifndef RECORDIO_BITS_H
#define RECORDIO_BITS_H

#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "recordio supports little-endian processors only"
#endif

static inline uint16_t rio_load16(const void *at) { uint16_t v; memcpy(&v, at, 2); return v; }
static inline uint32_t rio_load32(const void *at) { uint32_t v; memcpy(&v, at, 4); return v; }
static inline uint64_t rio_load64(const void *at) { uint64_t v; memcpy(&v, at, 8); return v; }
static inline void rio_store32(void *at, uint32_t v) { memcpy(at, &v, 4); }
static inline void rio_store64(void *at, uint64_t v) { memcpy(at, &v, 8); }

#define RIO_HIGH_BITS UINT64_C(0x8080808080808080)
#define rio_likely(condition) __builtin_expect(!!(condition), 1)
#define rio_unlikely(condition) __builtin_expect(!!(condition), 0)

/* Joins the low seven bits of each byte: the value of a varint of up to eight bytes. */
static inline uint64_t rio_join_septets(uint64_t word) {
    word &= ~RIO_HIGH_BITS;
    word = (word & UINT64_C(0x007f007f007f007f)) | ((word & UINT64_C(0x7f007f007f007f00)) >> 1);
    word = (word & UINT64_C(0x00003fff00003fff)) | ((word & UINT64_C(0x3fff00003fff0000)) >> 2);
    return (word & UINT64_C(0x000000000fffffff)) | ((word >> 32) << 28);
}

#endif
