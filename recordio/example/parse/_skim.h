/* The instruction that gathers the bits under a mask, which decodes a varint in one step. */
#ifndef RECORDIO_SKIM_H
#define RECORDIO_SKIM_H

#include <stdint.h>

#if defined(__x86_64__)
#include <cpuid.h>

static int rio_has_quick_extract(void) {
    unsigned signature, b, c, d;
    if (!__builtin_cpu_supports("bmi2") || !__get_cpuid(1, &signature, &b, &c, &d)) return 0;
    /* AMD's designs before Zen 3, which is family 0x19, take hundreds of cycles over it. */
    unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    return __builtin_cpu_is("intel") || family >= 0x19;
}

/* The intrinsic would need its callers to be compiled for BMI2 too. Being volatile keeps this
 * behind the check that the processor has it. */
static inline uint64_t rio_extract_bits(uint64_t word, uint64_t mask) {
    __asm__ volatile("pext %1, %0, %0" : "+r"(word) : "r"(mask));
    return word;
}
#else
static int rio_has_quick_extract(void) { return 0; }
static inline uint64_t rio_extract_bits(uint64_t word, uint64_t mask) { __builtin_trap(); }
#endif

#endif
