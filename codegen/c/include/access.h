// How a loop reads and writes each element type. In a vector, bf16 is widened to f32, u8 to i32,
// and a bool is a mask.
#pragma once
#include "vector.h"

INLINE vf load_f32(const float *p, int n) { return vloadn(p, n); }
INLINE vf load_bf16(const bf16 *p, int n) { return vloadn_bf16(p, n); }
INLINE vi load_i32(const int32_t *p, int n) { return (vi)vloadn((const float *)p, n); }
INLINE vi load_u8(const uint8_t *p, int n) { return vloadn_u8(p, n); }
INLINE vi load_bool(const uint8_t *p, int n) { return vloadn_u8(p, n) != 0; }

INLINE void store_f32(float *p, vf x, int n) {
    if (__builtin_constant_p(n) && n == 1) *p = x[0];
    else vstoren(p, x, n);
}
INLINE void store_bf16(bf16 *p, vf x, int n) { vstoren_bf16(p, x, n); }
INLINE void store_i32(int32_t *p, vi x, int n) { store_f32((float *)p, (vf)x, n); }
INLINE void store_u8(uint8_t *p, vi x, int n) { vstoren_u8(p, x, n); }
INLINE void store_bool(uint8_t *p, vi x, int n) { vstoren_u8(p, x & 1, n); }

INLINE vf splat_f32(const float *p) { return vsplat(*p); }
INLINE vf splat_bf16(const bf16 *p) { return vsplat(widen(*p)); }
INLINE vi splat_i32(const int32_t *p) { return vsplati(*p); }
INLINE vi splat_u8(const uint8_t *p) { return vsplati(*p); }
INLINE vi splat_bool(const uint8_t *p) { return vsplati(*p ? -1 : 0); }

// A launch's scalar, in every lane.
INLINE vf word_f32(int32_t word) { return (vf)vsplati(word); }
INLINE vi word_i32(int32_t word) { return vsplati(word); }
INLINE vi word_u8(int32_t word) { return vsplati(word & 255); }
INLINE vi word_bool(int32_t word) { return vsplati(word ? -1 : 0); }

INLINE i64 clamp(int32_t index, i64 size) { return index < 0 ? 0 : MIN(index, size - 1); }

INLINE vi vclamp(vi index, i64 size) {
    vi last = vsplati((int32_t)MIN(size - 1, INT32_MAX));
    return vselecti(index > last, last, index) & (index > 0);
}

#define LANE_REVERSED(i) (VL - 1 - (i))
#define REVERSED(x) SHUFFLE(x, x, LANE_REVERSED)
// Every other element of a span of 2 VL - 1. The two loads overlap by one, so that neither reads past its end.
#define LANE_EVEN(i) (2 * (i) + ((i) >= VL / 2))
#define EVENS(a, b) SHUFFLE(a, b, LANE_EVEN)

// Accesses that go lane by lane. Lane i is at p + i * stride, and in a gather, index[i] * step further.
#define ONE_BY_ONE(name, element, vector)                                                      \
    INLINE vector gather_##name(const element *p, i64 stride, vi index, i64 step, int n) {     \
        element lanes[VL] = {0};                                                               \
        for (int i = 0; i < n; i++) lanes[i] = p[i * stride + index[i] * step];                \
        return load_##name(lanes, VL);                                                         \
    }                                                                                          \
    INLINE vector strided_##name(const element *p, i64 stride, int n) {                        \
        if (stride == -1 && n == VL) return REVERSED(load_##name(p - (VL - 1), VL));           \
        if (stride == 2 && n == VL) return EVENS(load_##name(p, VL), load_##name(p + VL - 1, VL)); \
        element lanes[VL] = {EACH_LANE(LANE_STRIDED)};                                         \
        return load_##name(lanes, VL);                                                         \
    }                                                                                          \
    INLINE void scatter_##name(element *p, i64 stride, vector x, int n) {                      \
        element lanes[VL];                                                                     \
        store_##name(lanes, x, VL);                                                            \
        for (int i = 0; i < n; i++) p[i * stride] = lanes[i];                                  \
    }
#define LANE_STRIDED(i) ((i) < n ? p[(i)*stride] : 0)

// Transposing accesses. A tile is `rows` vectors of n lanes each, and lane i of row r is at p[i * stride + r].
#define TILES(name, element, vector)                                                                     \
    OUTLINE void load_tile_##name(vf tile[VL], const element *p, i64 stride, int n, int rows) {          \
        vf x[VL];                                                                                        \
        UNROLL for (int i = 0; i < VL; i++) x[i] = (vf)load_##name(p + MIN(i, n - 1) * stride, rows);    \
        vtranspose(x);                                                                                   \
        UNROLL for (int i = 0; i < VL; i++) tile[i] = x[i];                                              \
    }                                                                                                    \
    OUTLINE void store_tile_##name(vf tile[VL], element *p, i64 stride, int n, int rows) {               \
        vtranspose(tile);                                                                                \
        for (int i = 0; i < n; i++) store_##name(p + i * stride, (vector)tile[i], rows);                 \
    }

#define EACH_TYPE(define)                                                  \
    define(f32, float, vf) define(bf16, bf16, vf) define(i32, int32_t, vi) \
    define(u8, uint8_t, vi) define(bool, uint8_t, vi)
EACH_TYPE(ONE_BY_ONE)
EACH_TYPE(TILES)
