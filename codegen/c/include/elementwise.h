// The elementwise primitives on vectors, named for the primitive and its operands' type.
#pragma once
#include "access.h"
#include "blocks.h"
#include "transcendental.h"

INLINE vf neg_f32(vf x) { return -x; }
INLINE vf abs_f32(vf x) { return vabs(x); }
INLINE vf relu_f32(vf x) { return vgreater(vsplat(0), x); }
INLINE vf round_dithered_f32(vf x, vf dither) {
    return vselect(x != x, x, (vf)(((vu)x + (vu)vtruncate(dither * 0x1p16f)) & 0xffff0000));
}
INLINE vf add_f32(vf a, vf b) { return a + b; }
INLINE vf sub_f32(vf a, vf b) { return a - b; }
INLINE vf mul_f32(vf a, vf b) { return a * b; }
INLINE vf div_f32(vf a, vf b) { return a / b; }
INLINE vf maximum_f32(vf a, vf b) { return (vf)((vi)vgreater(b, a) | (b != b)); } // a true mask's bits are a NaN
INLINE vf minimum_f32(vf a, vf b) { return (vf)((vi)vlesser(b, a) | (b != b)); }
INLINE vi less_f32(vf a, vf b) { return a < b; }
INLINE vi less_equal_f32(vf a, vf b) { return a <= b; }
INLINE vi equal_f32(vf a, vf b) { return a == b; }
INLINE vi not_equal_f32(vf a, vf b) { return a != b; }
INLINE vf where_f32(vi mask, vf a, vf b) { return vselect(mask, a, b); }

// C's fmod, which is exact. So is this in doubles, while the quotient fits in 24 bits.
OUTLINE vf vfmod(vf a, vf b) {
    vi unusual = ~((vabs(a) < vabs(b) * 0x1p24f) & (vabs(b) < INF));
    vd x = __builtin_convertvector(vselect(unusual, vsplat(0), a), vd);
    vd y = __builtin_convertvector(vselect(unusual, vsplat(1), b), vd);
    vd whole = __builtin_convertvector(__builtin_convertvector(x / y, vi), vd);
    vf rest = (vf)((vi)__builtin_convertvector(x - whole * y, vf) | vsign(a));
    if (vany(unusual)) {
        for (int i = 0; i < VL; i++) {
            if (unusual[i]) rest[i] = __builtin_fmodf(a[i], b[i]);
        }
    }
    return rest;
}

// As in PyTorch: the remainder has the sign of b, and the quotient is the one that goes with it.
INLINE vi wraps_around(vf rest, vf b) { return (rest != 0) & ((rest < 0) != (b < 0)); }

INLINE vf mod_f32(vf a, vf b) {
    vf rest = vfmod(a, b);
    return vselect(wraps_around(rest, b), rest + b, rest);
}

INLINE vf floordiv_f32(vf a, vf b) {
    vf rest = vfmod(a, b), quotient = (a - rest) / b - vselect(wraps_around(rest, b), vsplat(1), vsplat(0));
    vf whole = floor_f32(quotient);
    return vselect(b == 0, a / b, vselect(quotient - whole > 0.5f, whole + 1, whole));
}

// Integers wrap.
INLINE vi neg_i32(vi x) { return (vi)(-(vu)x); }
INLINE vi abs_i32(vi x) { return vselecti(x < 0, neg_i32(x), x); }
INLINE vi add_i32(vi a, vi b) { return (vi)((vu)a + (vu)b); }
INLINE vi sub_i32(vi a, vi b) { return (vi)((vu)a - (vu)b); }
INLINE vi mul_i32(vi a, vi b) { return (vi)((vu)a * (vu)b); }
INLINE vi maximum_i32(vi a, vi b) { return vselecti(a > b, a, b); }
INLINE vi minimum_i32(vi a, vi b) { return vselecti(a < b, a, b); }
INLINE vi less_i32(vi a, vi b) { return a < b; }
INLINE vi less_equal_i32(vi a, vi b) { return a <= b; }
INLINE vi equal_i32(vi a, vi b) { return a == b; }
INLINE vi not_equal_i32(vi a, vi b) { return a != b; }
INLINE vi and_i32(vi a, vi b) { return a & b; }
INLINE vi or_i32(vi a, vi b) { return a | b; }
INLINE vi xor_i32(vi a, vi b) { return a ^ b; }
INLINE vi where_i32(vi mask, vi a, vi b) { return vselecti(mask, a, b); }
INLINE vi less_bool(vi a, vi b) { return ~a & b; }
INLINE vi less_equal_bool(vi a, vi b) { return ~a | b; }

// As in Python, but 0 for a divisor of 0. It divides doubles, whose quotient truncates to the exact integer one.
INLINE vi floordiv_i32(vi a, vi b) {
    vi divisor = vselecti((b == 0) | (b == -1), vsplati(1), b);
    vi quotient = __builtin_convertvector(__builtin_convertvector(a, vd) / __builtin_convertvector(divisor, vd), vi);
    vi rest = a - quotient * divisor;
    return vselecti(b == -1, neg_i32(a), quotient + ((rest != 0) & ((rest ^ b) < 0))) & (b != 0);
}

INLINE vi mod_i32(vi a, vi b) { return sub_i32(a, mul_i32(floordiv_i32(a, b), b)) & (b != 0); }

// Drops the fraction and wraps; what is not finite gives 0.
INLINE vi i32_of_f32(vf x) {
    vf rest = x - floor_f32(x * 0x1p-32f + 0.5f) * 0x1p32f;
    rest = vselect(vabs(x) < 0x1p31f, x, vselect(vabs(x) < 0x1p55f, rest, vsplat(0)));
    return vtruncate(vselect(rest >= 0x1p31f, rest - 0x1p32f, vselect(rest < -0x1p31f, rest + 0x1p32f, rest)));
}
INLINE vi i32_of_u8(vi x) { return x; }
INLINE vi i32_of_bool(vi x) { return x & 1; }
INLINE vf f32_of_i32(vi x) { return vfloat(x); }
INLINE vf f32_of_u8(vi x) { return vfloat(x); }
INLINE vf f32_of_bool(vi x) { return (vf)(x & (vi)vsplat(1)); }
INLINE vi u8_of_f32(vf x) { return i32_of_f32(x) & 255; }
INLINE vi u8_of_i32(vi x) { return x & 255; }
INLINE vi u8_of_bool(vi x) { return x & 1; }
INLINE vi bool_of_f32(vf x) { return x != 0; }
INLINE vi bool_of_i32(vi x) { return x != 0; }
INLINE vi bool_of_u8(vi x) { return x != 0; }

// Lane i is first + i * stride, modulo 2^32.
INLINE vi vindex(i64 first, i64 stride) { return (vi)((uint32_t)first + (vu)VLANES * (uint32_t)stride); }

// The upper 32 bits of the same.
INLINE vi vupper_index(i64 first, i64 stride) {
    vi upper;
    for (int i = 0; i < VL; i++) upper[i] = (int32_t)((first + i * stride) >> 32);
    return upper;
}

// Random numbers, bit for bit as the graph's RandomKey and Uniform.
INLINE uint64_t mix64(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

INLINE uint64_t random_key(const uint32_t *counters, uint64_t call) {
    uint64_t key = mix64(counters[0] | (uint64_t)counters[1] << 32);
    return mix64(mix64(key ^ (counters[2] | (uint64_t)counters[3] << 32)) ^ call);
}

INLINE vu mix32(vu x) {
    x = (x ^ x >> 16) * 0x7feb352d;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
}

INLINE vi mix_i32(vi x) { return (vi)mix32((vu)x); }

// draw and upper are the halves of the draw's number.
INLINE vf vuniform(uint64_t key, vi draw, vi upper) {
    vu high = (uint32_t)(key >> 32) ^ (vu)upper * 0x9e3779b9;
    return vfloat((vi)(mix32(mix32((vu)draw + (uint32_t)key) ^ high) >> 8)) * 0x1p-24f;
}
