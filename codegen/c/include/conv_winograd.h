// What the kernels of Winograd's method share. winograd_axis.go explains it, and prints each kernel's transforms.
#pragma once
#include "conv.h"

INLINE vf axpy(float a, vf x, vf y) { return vfma(vsplat(a), x, y); }

// Applies a transform along both axes, from INS_H x INS_W vectors to OUTS_H x OUTS_W. `read` is an expression for the
// input at row i and column j, and `write` is a statement that stores y as the output there.
#define TRANSFORM(transform, INS, read, OUTS, write)                       \
    do {                                                                   \
        vf half[INS##_W][OUTS##_H], x[MAX(INS##_H, INS##_W)], row[OUTS##_W]; \
        UNROLL for (int j = 0; j < INS##_W; j++) {                         \
            UNROLL for (int i = 0; i < INS##_H; i++) x[i] = read;          \
            transform##_h(half[j], x);                                     \
        }                                                                  \
        UNROLL for (int i = 0; i < OUTS##_H; i++) {                        \
            UNROLL for (int j = 0; j < INS##_W; j++) x[j] = half[j][i];    \
            transform##_w(row, x);                                         \
            UNROLL for (int j = 0; j < OUTS##_W; j++) {                    \
                vf y = row[j];                                             \
                write;                                                     \
            }                                                              \
        }                                                                  \
    } while (0)
