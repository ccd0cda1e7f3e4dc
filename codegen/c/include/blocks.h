// How floats that are stored in blocks are read. The formats are described in the package tensor.
//
// Such an element has no address. It is named by a pointer to some block, and its position from there.
#pragma once
#include "vector.h"

#define BLOCK_SIZE 64
typedef struct { float scale; uint8_t codes[BLOCK_SIZE]; } int8;
typedef struct { float scale; uint8_t codes[BLOCK_SIZE / 2]; } nf4;

static const float nf4_levels[16] = {
    -1.0f,        -0.696192801f, -0.525073051f, -0.394917488f, -0.284441382f, -0.18477343f, -0.0910500363f, 0.0f,
    0.0795802996f, 0.160930201f,  0.246112302f,  0.337915242f,  0.440709829f,  0.562617004f, 0.722956836f,   1.0f,
};

// The levels of the codes in the low four bits of each lane.
#define LANE_LEVEL(i) nf4_levels[codes[i] & 15]
INLINE vf nf4_level(vi codes) {
#if AVX512 && defined(__clang__)
    return __builtin_ia32_permvarsf512(vload(nf4_levels), codes);
#elif AVX512
    return __builtin_shuffle(vload(nf4_levels), codes);
#elif AVX2
    vf low = __builtin_ia32_permvarsf256(vload(nf4_levels), codes);
    return vselect((codes & 8) != 0, __builtin_ia32_permvarsf256(vload(nf4_levels + 8), codes), low);
#else
    return (vf){EACH_LANE(LANE_LEVEL)};
#endif
}

OUTLINE vf nf4_code_f32(vf level) {
    vi code = {0};
    UNROLL for (int i = 1; i < 16; i++) code -= level > (nf4_levels[i - 1] + nf4_levels[i]) / 2;
    return vfloat(code);
}

// n consecutive elements that lie in one half of a block.
INLINE vf run_int8(const int8 *p, i64 at, int n) {
    p += at >> 6;
    return vfloat(vloadn_u8(p->codes + (at & 63), n) - 128) * (1.0f / 127) * p->scale;
}
INLINE vf run_nf4(const nf4 *p, i64 at, int n) {
    p += at >> 6;
    return nf4_level(vloadn_u8(p->codes + (at & 31), n) >> (int)(at >> 3 & 4)) * p->scale;
}

INLINE float element_int8(const int8 *p, i64 at) {
    return (p[at >> 6].codes[at & 63] - 128) * (1.0f / 127) * p[at >> 6].scale;
}
INLINE float element_nf4(const nf4 *p, i64 at) {
    return nf4_levels[p[at >> 6].codes[at & 31] >> (at >> 3 & 4) & 15] * p[at >> 6].scale;
}

// Lane i of a load is element at + i * stride, and that of a gather is index[i] * step further.
#define BLOCK_ACCESS(type)                                                                         \
    OUTLINE vf two_runs_##type(const type *p, i64 at, int n) {                                     \
        float lanes[2 * VL];                                                                       \
        int first = BLOCK_SIZE / 2 - (at & 31);                                                    \
        vstore(lanes, run_##type(p, at, first));                                                   \
        vstore(lanes + first, run_##type(p, at + first, n - first));                               \
        return vload(lanes);                                                                       \
    }                                                                                              \
    OUTLINE vf gather_##type(const type *p, i64 at, i64 stride, vi index, i64 step, int n) {       \
        vf x = {0};                                                                                \
        for (int i = 0; i < n; i++) x[i] = element_##type(p, at + i * stride + index[i] * step);   \
        return x;                                                                                  \
    }                                                                                              \
    INLINE vf load_##type(const type *p, i64 at, i64 stride, int n) {                              \
        if (stride == 0) return vsplat(element_##type(p, at));                                     \
        if (stride != 1) return gather_##type(p, at, stride, (vi){0}, 0, n);                       \
        if (__builtin_expect((at & 31) + n > BLOCK_SIZE / 2, 0)) return two_runs_##type(p, at, n); \
        return run_##type(p, at, n);                                                               \
    }
BLOCK_ACCESS(int8)
BLOCK_ACCESS(nf4)
