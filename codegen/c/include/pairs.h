// Products of bf16 numbers on the processor's own instruction, where it has one (AVX-512 BF16).
//
// A lane then holds a pair: two bf16 factors that are consecutive along a product's depth. One instruction adds the
// products of two pairs to an f32 sum. So a product in pairs is an f32 product of half the depth, packed otherwise.
// An odd depth ends in a pair whose second half is 0, in both operands.
#pragma once
#include "vector.h"

#if AVX512_BF16
#define HAS_PAIRS 1

// These are in assembly because each version of each compiler has other types for the built-ins.
INLINE vf vfma_pairs(vf a, vf b, vf sum) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

// Rounds 2 VL consecutive numbers, and pairs each with its neighbour.
INLINE vf vpair_along(vf low, vf high) {
    vf pairs;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
    return pairs;
}

// Rounds two vectors, and pairs them lane by lane.
#define LANE_OF_BOTH(i) ((i) | ((i) + VL) << 16)
INLINE vf vpair_across(vf first, vf second) {
    vf pairs = vpair_along(first, second);
    __asm__("vpermw %0, %1, %0" : "+v"(pairs) : "v"((vi){EACH_LANE(LANE_OF_BOTH)}));
    return pairs;
}

// Pairs n consecutive numbers in memory that are bf16 already. n is from 1 to 2 VL.
INLINE vf load_pairs_along(const bf16 *p, int n) {
    typedef short halves __attribute__((vector_size(4 * VL)));
    if (__builtin_constant_p(n) && n == 2 * VL) return vload((const float *)p);
    return (vf)__builtin_ia32_loaddquhi512_mask((const void *)p, (halves){0}, (uint32_t)((1ull << n) - 1));
}

#elif defined(EMULATE_PAIRS) // so that the tests can run the paired kernels on any processor
#define HAS_PAIRS 1

INLINE vf vfma_pairs(vf a, vf b, vf sum) {
    sum += (vf)((vu)a >> 16 << 16) * (vf)((vu)b >> 16 << 16);
    return sum + (vf)((vu)a << 16) * (vf)((vu)b << 16);
}

INLINE vf vpair_across(vf first, vf second) { return (vf)(vround_bf16(first) | vround_bf16(second) << 16); }

#define LANE_EVEN(i) (2 * (i))
#define LANE_ODD(i) (2 * (i) + 1)
INLINE vf vpair_along(vf low, vf high) {
    return vpair_across(SHUFFLE(low, high, LANE_EVEN), SHUFFLE(low, high, LANE_ODD));
}

INLINE vf load_pairs_along(const bf16 *p, int n) {
    vf pairs = {0};
    __builtin_memcpy(&pairs, p, sizeof *p * (unsigned)MIN(n, 2 * VL));
    return pairs;
}

#else
#define HAS_PAIRS 0
#define vfma_pairs vfma // never reached
#endif
