// What the kernels of all convolutions share. A tap is one position of the filter's window.
#pragma once
#include "matmul_pairs.h"

// A window along one axis: for result i, its taps read the source from i * stride + first on.
typedef struct {
    i64 taps, first;
    i64 earlier; // taps that belong to earlier cosets
} window;

// For an image's gradient under a stride, the positions that are equal modulo the stride form one coset. Each tap
// reaches only one coset. So the gradient of a coset is a convolution of stride 1 with those taps, in reverse order.
INLINE i64 coset_of_tap(i64 tap, i64 stride, i64 dilation, i64 padding) {
    return ((tap * dilation - padding) % stride + stride) % stride;
}

INLINE window window_of_coset(i64 coset, i64 taps, i64 stride, i64 dilation, i64 padding) {
    if (stride == 1) return (window){taps, padding - (taps - 1) * dilation, 0};
    window w = {0};
    for (i64 tap = 0; tap < taps; tap++) {
        i64 own = coset_of_tap(tap, stride, dilation, padding);
        w.earlier += own < coset;
        if (own == coset) w.taps++, w.first = (coset + padding - tap * dilation) / stride;
    }
    return w;
}

// Overwrites up to VL - 1 floats past the last.
INLINE void fill_zeros(float *to, i64 count) {
    for (i64 i = 0; i < count; i += VL) {
        STAY_A_LOOP(to);
        vstore(to + i, (vf){0});
    }
}

OUTLINE void transposed_f32(vf x[VL], const void *from, i64 stride, i64 rows, int n) {
    load_transposed(x, from, 0, stride, rows, n, 0);
}
OUTLINE void transposed_bf16(vf x[VL], const void *from, i64 stride, i64 rows, int n) {
    load_transposed(x, from, 0, stride, rows, n, 1);
}
#define LOAD_TRANSPOSED(x, from, stride, rows, n) FOR_TYPE(transposed, from)(x, from, stride, rows, n)
