// Winograd's F(4 x 4, 3 x 3): a tile of 4 x 4 results from 36 multiplications in place of 144.
//
// A filter and a patch of 6 x 6 are taken as polynomials and evaluated at six points on each axis.
// There the convolution is a plain product, and a sum over channels is a matrix product for each of
// the 36 points. The points are 0, +-NEAR, +-FAR and infinity: pairs share their even and odd parts,
// and these two values lose less precision than the customary 1 and 2.
#pragma once
#include "conv.h"

#define POINTS 36
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define SCALE_ZERO (1 / (NEAR2 * FAR2))
#define SCALE_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define SCALE_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE vf axpy(float a, vf x, vf y) { return vfma(vsplat(a), x, y); }

// Each transform works along one axis, in place.

// Six elements of the image, to the six points.
INLINE void patch_to_points(vf x[6]) {
    vf even_near = axpy(-FAR2, x[2], x[4]), odd_near = axpy(-FAR2, x[1], x[3]);
    vf even_far = axpy(-NEAR2, x[2], x[4]), odd_far = axpy(-NEAR2, x[1], x[3]);
    x[0] = axpy(NEAR2 * FAR2, x[0], axpy(-NEAR2 - FAR2, x[2], x[4]));
    x[5] = axpy(NEAR2 * FAR2, x[1], axpy(-NEAR2 - FAR2, x[3], x[5]));
    x[1] = axpy(NEAR, odd_near, even_near), x[2] = axpy(-NEAR, odd_near, even_near);
    x[3] = axpy(FAR, odd_far, even_far), x[4] = axpy(-FAR, odd_far, even_far);
}

// Three taps, to the six points.
INLINE void filter_to_points(vf x[6]) {
    vf odd = x[1], last = x[2];
    vf even_near = axpy(SCALE_NEAR * NEAR2, last, SCALE_NEAR * x[0]),
       even_far = axpy(SCALE_FAR * FAR2, last, SCALE_FAR * x[0]);
    x[0] *= SCALE_ZERO, x[5] = last;
    x[1] = axpy(SCALE_NEAR * NEAR, odd, even_near), x[2] = axpy(-SCALE_NEAR * NEAR, odd, even_near);
    x[3] = axpy(SCALE_FAR * FAR, odd, even_far), x[4] = axpy(-SCALE_FAR * FAR, odd, even_far);
}

// The six points, to four results.
INLINE void points_to_tile(vf x[6]) {
    vf even_near = x[1] + x[2], odd_near = x[1] - x[2], even_far = x[3] + x[4], odd_far = x[3] - x[4];
    x[0] += even_near + even_far;
    x[1] = axpy(NEAR, odd_near, FAR * odd_far);
    x[2] = axpy(NEAR2, even_near, FAR2 * even_far);
    x[3] = axpy(NEAR2 * NEAR, odd_near, axpy(FAR2 * FAR, odd_far, x[5]));
}

// The transposes of the last two, for a filter's gradient.
INLINE void tile_to_points(vf x[6]) {
    vf even_near = axpy(NEAR2, x[2], x[0]), odd_near = axpy(NEAR2, x[3], x[1]);
    vf even_far = axpy(FAR2, x[2], x[0]), odd_far = axpy(FAR2, x[3], x[1]);
    x[5] = x[3];
    x[1] = axpy(NEAR, odd_near, even_near), x[2] = axpy(-NEAR, odd_near, even_near);
    x[3] = axpy(FAR, odd_far, even_far), x[4] = axpy(-FAR, odd_far, even_far);
}

INLINE void points_to_filter(vf x[6]) {
    vf even_near = x[1] + x[2], odd_near = x[1] - x[2], even_far = x[3] + x[4], odd_far = x[3] - x[4];
    x[0] = axpy(SCALE_ZERO, x[0], axpy(SCALE_NEAR, even_near, SCALE_FAR * even_far));
    x[1] = axpy(SCALE_NEAR * NEAR, odd_near, SCALE_FAR * FAR * odd_far);
    x[2] = axpy(SCALE_NEAR * NEAR2, even_near, axpy(SCALE_FAR * FAR2, even_far, x[5]));
}

// Applies a transform along both axes, from ins x ins vectors to outs x outs. `read` is an expression for the input at
// row i and column j, and `write` is a statement that stores y as the output there.
#define TRANSFORM(transform, ins, read, outs, write)                 \
    do {                                                             \
        vf half[outs][ins], x[6];                                    \
        UNROLL for (int j = 0; j < ins; j++) {                       \
            UNROLL for (int i = 0; i < ins; i++) x[i] = read;        \
            transform(x);                                            \
            UNROLL for (int i = 0; i < outs; i++) half[i][j] = x[i]; \
        }                                                            \
        UNROLL for (int i = 0; i < outs; i++) {                      \
            UNROLL for (int j = 0; j < ins; j++) x[j] = half[i][j];  \
            transform(x);                                            \
            UNROLL for (int j = 0; j < outs; j++) {                  \
                vf y = x[j];                                         \
                write;                                               \
            }                                                        \
        }                                                            \
    } while (0)
