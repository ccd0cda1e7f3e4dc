// Vectors of the host's width, on the compiler's vector extensions. The few operations that those
// lack are the compiler's built-ins, because the intrinsics' headers take longer to parse than a
// kernel takes to compile.
#pragma once
#include "abi.h"

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define AVX512 1
#define VL 16    // lanes in a vector
#define VREGS 32 // vector registers
#ifdef __AVX512BF16__
#define AVX512_BF16 1
#endif
#elif defined(__AVX2__) && defined(__FMA__)
#define AVX2 1
#define VL 8
#define VREGS 16
#elif defined(__aarch64__)
#define NEON 1
#define VL 4
#define VREGS 32
#else
#define VL 4
#define VREGS 16
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__
#define OUTLINE static __attribute__((noinline, unused))
#define UNROLL _Pragma("clang loop unroll(full)")
#define NO_UNROLL _Pragma("clang loop unroll(disable)")
#else
#define OUTLINE static __attribute__((noinline, noclone, unused))
#define UNROLL _Pragma("GCC unroll 64")
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif
#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

typedef uint16_t bf16;
typedef float vf __attribute__((vector_size(4 * VL)));
typedef int32_t vi __attribute__((vector_size(4 * VL))); // also a mask: each lane is 0 or -1
typedef uint32_t vu __attribute__((vector_size(4 * VL)));
typedef float any_float __attribute__((aligned(2), may_alias)); // perhaps two bf16
typedef float vf_unaligned __attribute__((vector_size(4 * VL), aligned(2), may_alias));

// EACH_LANE(f) is f(0), f(1), ... f(VL - 1).
#define FOUR_LANES(f, i) f(i), f(i + 1), f(i + 2), f(i + 3)
#if VL == 16
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4), FOUR_LANES(f, 8), FOUR_LANES(f, 12)
#elif VL == 8
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4)
#else
#define EACH_LANE(f) FOUR_LANES(f, 0)
#endif

// Lane i of SHUFFLE(a, b, f) is lane f(i) of a followed by b.
#if __has_builtin(__builtin_shufflevector)
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH_LANE(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (vi){EACH_LANE(f)})
#endif

#define LANE_ITSELF(i) (i)
#define LANE_X(i) x
#define VLANES ((vi){EACH_LANE(LANE_ITSELF)})
INLINE vf vsplat(float x) { return (vf){EACH_LANE(LANE_X)}; }
INLINE vi vsplati(int32_t x) { return (vi){EACH_LANE(LANE_X)}; }

INLINE vi vselecti(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
INLINE vf vselect(vi mask, vf yes, vf no) { return (vf)vselecti(mask, (vi)yes, (vi)no); }
INLINE vf vfloat(vi x) { return __builtin_convertvector(x, vf); }
INLINE vi vtruncate(vf x) { return __builtin_convertvector(x, vi); }

// a * b + c, rounded once where the machine can.
INLINE vf vfma(vf a, vf b, vf c) {
#if (AVX512 || AVX2 || NEON) && __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif AVX512
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif AVX2
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif NEON && !defined(__clang__)
    return __builtin_aarch64_fmav4sf(a, b, c);
#elif NEON
#define LANE_FMA(i) __builtin_fmaf(a[i], b[i], c[i])
    return (vf){EACH_LANE(LANE_FMA)};
#else
    return a * b + c;
#endif
}

// Loads and stores need no alignment. Those that take n, from 1 to VL, touch the first n elements
// and no others; the lanes that they do not load are 0.
INLINE vf vload(const float *p) { return *(const vf_unaligned *)p; }
INLINE void vstore(float *p, vf x) { *(vf_unaligned *)p = x; }

#define FIRST_BITS(n) ((uint16_t)((1u << (n)) - 1))
#define IS_WHOLE(n) (__builtin_constant_p(n) && (n) == VL)

INLINE vf vloadn(const float *p, int n) {
#if AVX512
    return IS_WHOLE(n) ? vload(p) : __builtin_ia32_loadups512_mask(p, (vf){0}, FIRST_BITS(n));
#elif AVX2
    return n == VL ? vload(p) : __builtin_ia32_maskloadps256((const vf *)p, VLANES < n);
#else
    return n == VL ? vload(p) : (vf){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
#endif
}

INLINE void vstoren(float *p, vf x, int n) {
#if AVX512
    if (IS_WHOLE(n)) vstore(p, x);
    else __builtin_ia32_storeups512_mask(p, x, FIRST_BITS(n));
#elif AVX2
    if (n == VL) vstore(p, x);
    else __builtin_ia32_maskstoreps256((vf *)p, VLANES < n, x);
#else
    if (n == VL) {
        vstore(p, x);
        return;
    }
    p[0] = x[0];
    if (n > 1) p[1] = x[1];
    if (n > 2) p[2] = x[2];
#endif
}

// Elements of two bytes and of one, each in the low bits of a lane.
typedef uint16_t vhalves __attribute__((vector_size(2 * VL)));
typedef uint8_t vbytes __attribute__((vector_size(VL)));
typedef short builtin_halves __attribute__((vector_size(2 * VL)));
typedef char builtin_bytes __attribute__((vector_size(16)));

INLINE vu vloadn_halves(const uint16_t *p, int n) {
    vhalves x = {0};
#if AVX512
    if (IS_WHOLE(n)) __builtin_memcpy(&x, p, sizeof x);
    else x = (vhalves)__builtin_ia32_loaddquhi256_mask((const void *)p, (builtin_halves)x, FIRST_BITS(n));
#else
    if (n == VL) __builtin_memcpy(&x, p, sizeof x);
    else __builtin_memcpy(&x, p, 2 * (unsigned)MIN(n, VL));
#endif
#if AVX512 && !defined(__clang__)
    return (vu)__builtin_ia32_pmovzxwd512_mask((builtin_halves)x, (vi){0}, -1);
#elif AVX2 && !defined(__clang__)
    return (vu)__builtin_ia32_pmovzxwd256((builtin_halves)x);
#else
    return __builtin_convertvector(x, vu);
#endif
}

INLINE void vstoren_halves(uint16_t *p, vu x, int n) {
#if AVX512
    __builtin_ia32_pmovdw512mem_mask((void *)p, (vi)x, FIRST_BITS(n));
#else
    vhalves narrow = __builtin_convertvector(x, vhalves);
    if (n == VL) __builtin_memcpy(p, &narrow, sizeof narrow);
    else __builtin_memcpy(p, &narrow, 2 * (unsigned)MIN(n, VL));
#endif
}

INLINE vi vloadn_u8(const uint8_t *p, int n) {
#if AVX512 && !defined(__clang__)
    builtin_bytes x = {0};
    if (IS_WHOLE(n)) __builtin_memcpy(&x, p, sizeof x);
    else x = __builtin_ia32_loaddquqi128_mask((const void *)p, x, FIRST_BITS(n));
    return __builtin_ia32_pmovzxbd512_mask(x, (vi){0}, -1);
#else
    vbytes x = {0};
    if (n == VL) __builtin_memcpy(&x, p, sizeof x);
    else __builtin_memcpy(&x, p, (unsigned)MIN(n, VL));
    return __builtin_convertvector(__builtin_convertvector(x, vhalves), vi);
#endif
}

INLINE void vstoren_u8(uint8_t *p, vi x, int n) {
#if AVX512
    __builtin_ia32_pmovdb512mem_mask((void *)p, x, FIRST_BITS(n));
#else
    vbytes narrow = __builtin_convertvector(__builtin_convertvector(x, vhalves), vbytes);
    if (n == VL) __builtin_memcpy(p, &narrow, sizeof narrow);
    else __builtin_memcpy(p, &narrow, (unsigned)MIN(n, VL));
#endif
}

INLINE float float_of_bits(uint32_t bits) {
    float x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE float widen(bf16 x) { return float_of_bits((uint32_t)x << 16); }

// The nearest bf16, ties to even, in the low bits of each lane.
INLINE vu vround_bf16(vf x) {
    vu bits = (vu)x;
    return (vu)vselecti(x != x, (vi)(bits | 0x400000), (vi)(bits + 0x7fff + (bits >> 16 & 1))) >> 16;
}

// The nearest bf16, as a float.
INLINE vf round_bf16_f32(vf x) {
#if AVX512_BF16
    // The conversion clears the register's upper half, so one permutation puts a zero below each number.
#define LANE_ABOVE_ZERO(i) (VL | (i) << 16)
    __asm__("vcvtneps2bf16 %0, %t0; vpermw %0, %1, %0" : "+&v"(x) : "v"((vi){EACH_LANE(LANE_ABOVE_ZERO)}));
    return x;
#else
    return (vf)(vround_bf16(x) << 16);
#endif
}

INLINE vf vloadn_bf16(const bf16 *p, int n) { return (vf)(vloadn_halves(p, n) << 16); }

INLINE void vstoren_bf16(bf16 *p, vf x, int n) {
#if AVX512_BF16
    builtin_halves rounded;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
    if (IS_WHOLE(n)) __builtin_memcpy(p, &rounded, sizeof rounded);
    else __builtin_ia32_storedquhi256_mask((void *)p, rounded, FIRST_BITS(n));
#else
    vstoren_halves(p, vround_bf16(x), n);
#endif
}

// The same, for a pointer to either float or bf16.
#define VLOADN(p, n) _Generic(*(p), float: vloadn, bf16: vloadn_bf16)(p, n)
#define VSTOREN(p, x, n) _Generic(*(p), float: vstoren, bf16: vstoren_bf16)(p, x, n)
#define LOAD(p) _Generic(*(p), float: *(p), bf16: widen(*(p)))

// FOLD(x, op) reduces the lanes of x with op, and leaves the result in every lane.
#define LANE_XOR_1(i) ((i) ^ 1)
#define LANE_XOR_2(i) ((i) ^ 2)
#define LANE_XOR_4(i) (((i) ^ 4) % VL)
#define LANE_XOR_8(i) (((i) ^ 8) % VL)
#define FOLD(x, op)                                       \
    do {                                                  \
        if (VL > 8) x = op(x, SHUFFLE(x, x, LANE_XOR_8)); \
        if (VL > 4) x = op(x, SHUFFLE(x, x, LANE_XOR_4)); \
        x = op(x, SHUFFLE(x, x, LANE_XOR_2));             \
        x = op(x, SHUFFLE(x, x, LANE_XOR_1));             \
    } while (0)

INLINE vf vadd(vf a, vf b) { return a + b; }

INLINE float vsum(vf x) {
    FOLD(x, vadd);
    return x[0];
}

// Transposes VL vectors in place: first within blocks of 4 x 4, and then the blocks.
#define LANE_ZIP_LOW(i) ((i) / 4 * 4 + (i) % 4 / 2 + (i) % 2 * VL)
#define LANE_ZIP_HIGH(i) (LANE_ZIP_LOW(i) + 2)
#define LANE_PAIRS_LOW(i) ((i) / 4 * 4 + (i) % 2 + (i) % 4 / 2 * VL)
#define LANE_PAIRS_HIGH(i) (LANE_PAIRS_LOW(i) + 2)
#define LANE_EVEN_BLOCKS(i) ((i) / 4 * 8 + (i) % 4)
#define LANE_ODD_BLOCKS(i) (LANE_EVEN_BLOCKS(i) + 4)
INLINE void vtranspose(vf x[VL]) {
    UNROLL for (int i = 0; i < VL; i += 4) {
        vf a = SHUFFLE(x[i], x[i + 1], LANE_ZIP_LOW), b = SHUFFLE(x[i + 2], x[i + 3], LANE_ZIP_LOW);
        vf c = SHUFFLE(x[i], x[i + 1], LANE_ZIP_HIGH), d = SHUFFLE(x[i + 2], x[i + 3], LANE_ZIP_HIGH);
        x[i] = SHUFFLE(a, b, LANE_PAIRS_LOW), x[i + 1] = SHUFFLE(a, b, LANE_PAIRS_HIGH);
        x[i + 2] = SHUFFLE(c, d, LANE_PAIRS_LOW), x[i + 3] = SHUFFLE(c, d, LANE_PAIRS_HIGH);
    }
    UNROLL for (int step = 4; step <= VL / 2; step += 4) {
        UNROLL for (int i = 0; i < VL; i++) {
            if (i & step) continue;
            vf a = x[i], b = x[i + step];
            x[i] = SHUFFLE(a, b, LANE_EVEN_BLOCKS), x[i + step] = SHUFFLE(a, b, LANE_ODD_BLOCKS);
        }
    }
}

// Lane i of the result is the sum of the lanes of x[i]. It takes the steps of vtranspose, and adds after each.
INLINE vf vsums(vf x[VL]) {
    UNROLL for (int i = 0; i < VL; i += 4) {
        vf a = SHUFFLE(x[i], x[i + 1], LANE_ZIP_LOW) + SHUFFLE(x[i], x[i + 1], LANE_ZIP_HIGH);
        vf b = SHUFFLE(x[i + 2], x[i + 3], LANE_ZIP_LOW) + SHUFFLE(x[i + 2], x[i + 3], LANE_ZIP_HIGH);
        x[i] = SHUFFLE(a, b, LANE_PAIRS_LOW) + SHUFFLE(a, b, LANE_PAIRS_HIGH);
    }
    UNROLL for (int step = 4; step <= VL / 2; step += 4) {
        UNROLL for (int i = 0; i < VL; i += 2 * step) {
            x[i] = SHUFFLE(x[i], x[i + step], LANE_EVEN_BLOCKS) + SHUFFLE(x[i], x[i + step], LANE_ODD_BLOCKS);
        }
    }
    return x[0];
}
