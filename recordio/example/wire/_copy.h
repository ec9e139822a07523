/* Copying without bringing the target into the processor's caches. */
#ifndef RECORDIO_COPY_H
#define RECORDIO_COPY_H

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>

/* One core of an Intel server may write more slowly this way than through its caches. */
static int rio_gains_from_bypass(void) { return __builtin_cpu_is("amd") != 0; }

/* `size` is a multiple of 64, and `target` of 16. A line that is only partly written is slow.
 * Call `rio_end_bypass` before another thread may read the target. */
static inline void rio_stream(char *target, const uint8_t *source, size_t size) {
    for (size_t done = 0; done < size; done += 64)
        for (int part = 0; part < 64; part += 16)
            _mm_stream_si128((__m128i *)(target + done + part),
                             _mm_loadu_si128((const __m128i *)(source + done + part)));
}

/* The same for any target, and any `size` from 64. */
static inline void rio_copy_past_caches(char *target, const uint8_t *source, size_t size) {
    size_t head = -(uintptr_t)target % 64, tail = (size - head) % 64;
    memcpy(target, source, head);
    rio_stream(target + head, source + head, size - head - tail);
    memcpy(target + size - tail, source + size - tail, tail);
}

#define rio_end_bypass _mm_sfence
#else
static int rio_gains_from_bypass(void) { return 0; }
#define rio_stream memcpy
#define rio_copy_past_caches memcpy
#define rio_end_bypass() ((void)0)
#endif

#endif
