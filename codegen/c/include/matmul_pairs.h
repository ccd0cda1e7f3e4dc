// The packers of matmul.h again, for a product in pairs. A panel has one row for each two steps of the source.
#pragma once
#include "matmul.h"

#if HAS_PAIRS

// Up to 2 VL consecutive elements.
INLINE vf pairs_along(const void *from, i64 at, int n, int format) {
    if (format == AS_bf16) return load_pairs_along((const bf16 *)from + at, n);
    vf low = load_as(from, at, MIN(n, VL), format), high = n > VL ? load_as(from, at + VL, n - VL, format) : (vf){0};
    if (format != AS_f32) low = (vf)((vi)low & (VLANES < n)), high = (vf)((vi)high & (VLANES + VL < n));
    return vpair_along(low, high);
}

INLINE vf pairs_across(const void *from, i64 at, i64 stride, int has_second, int n, int format) {
    if (format == AS_bf16) {
        const bf16 *first = (const bf16 *)from + at;
        return (vf)(vloadn_halves(first, n) | (has_second ? vloadn_halves(first + stride, n) << 16 : (vu){0}));
    }
    return vpair_across(load_as(from, at, n, format), has_second ? load_as(from, at + stride, n, format) : (vf){0});
}

// Packs a source whose lanes are already contiguous.
INLINE void pair_along(pack_panels p, pack_source s, int format) {
    for (i64 step = 0; step < s.steps; step += 2) {
        float *panel = p.to + step / 2 * p.width;
        i64 at = s.first + step * s.step_stride;
        int has_second = step + 1 < s.steps;
        for (i64 first = 0; first < s.lanes; first += p.width, panel += p.panel_floats) {
            i64 lanes = MIN(p.width, s.lanes - first), i = 0;
            for (; i + VL <= lanes && has_second; i += VL) {
                vstore(panel + i, pairs_across(s.from, at + first + i, s.step_stride, 1, VL, format));
            }
            for (; i < lanes; i += VL) {
                int n = MIN(VL, lanes - i);
                vstore(panel + i, pairs_across(s.from, at + first + i, s.step_stride, has_second, n, format));
            }
        }
    }
}

// Packs a source whose steps are contiguous, by transposing. It overwrites up to VL - 1 rows past each panel's last.
INLINE void pair_across(pack_panels p, pack_source s, int format) {
    for (i64 lane = 0; lane < s.lanes; lane += VL) {
        float *to = p.to + lane / p.width * p.panel_floats + lane % p.width;
        for (i64 step = 0; step < s.steps; step += 2 * VL) {
            vf x[VL];
            i64 at = s.first + lane * s.lane_stride + step, n = s.steps - step;
            if (n >= 2 * VL && lane + VL <= s.lanes) {
                UNROLL for (int i = 0; i < VL; i++) x[i] = pairs_along(s.from, at + i * s.lane_stride, 2 * VL, format);
            } else {
                vf edge[VL] = {0};
                NO_UNROLL for (int i = 0; i < MIN(VL, s.lanes - lane); i++) {
                    edge[i] = pairs_along(s.from, at + i * s.lane_stride, MIN(n, 2 * VL), format);
                }
                UNROLL for (int i = 0; i < VL; i++) x[i] = edge[i];
            }
            vtranspose(x);
            UNROLL for (int i = 0; i < VL; i++, to += p.width) vstore(to, x[i]);
        }
    }
}

// Packs a source whose steps are contiguous, and keeps them so: the copy has a row of p.width pairs for each lane.
INLINE void pair_runs(pack_panels p, pack_source s, int format) {
    for (i64 lane = 0; lane < s.lanes; lane++) {
        float *to = p.to + lane * p.width;
        i64 at = s.first + lane * s.lane_stride, step = 0;
        for (; step + 2 * VL <= s.steps; step += 2 * VL) {
            STAY_A_LOOP(to);
            vstore(to + step / 2, pairs_along(s.from, at + step, 2 * VL, format));
        }
        if (step < s.steps) vstore(to + step / 2, pairs_along(s.from, at + step, s.steps - step, format));
    }
}

// Packs any source, a pair at a time: in runs, or else in panels.
INLINE void pair_strided(pack_panels p, pack_source s, int format, int in_runs) {
    for (i64 lane = 0; lane < s.lanes; lane++) {
        float *to = p.to + (in_runs ? lane * p.width : lane / p.width * p.panel_floats + lane % p.width);
        for (i64 step = 0; step < s.steps; step += 2, to += in_runs ? 1 : p.width) {
            i64 at = s.first + lane * s.lane_stride + step * s.step_stride;
            vstoren(to, pairs_across(s.from, at, s.step_stride, step + 1 < s.steps, 1, format), 1);
        }
    }
}

// Pairing rounds by itself, so a rounded format has the plain one's packers.
#define PAIRERS(format)                                                                                 \
    OUTLINE void pair_along_##format(pack_panels p, pack_source s) { pair_along(p, s, AS_##format); }   \
    OUTLINE void pair_across_##format(pack_panels p, pack_source s) { pair_across(p, s, AS_##format); } \
    OUTLINE void pair_runs_##format(pack_panels p, pack_source s) { pair_runs(p, s, AS_##format); }
PAIRERS(f32) PAIRERS(bf16) PAIRERS(int8) PAIRERS(nf4)

#define PAIR(panels, type, in_runs, from, first, lanes, lane_stride, steps, step_stride)             \
    do {                                                                                             \
        pack_source source = {from, first, lanes, steps, lane_stride, step_stride};                  \
        if ((in_runs) && (step_stride) == 1) FOR_FORMAT(pair_runs, type)(panels, source);            \
        else if (!(in_runs) && (lane_stride) == 1) FOR_FORMAT(pair_along, type)(panels, source);     \
        else if (!(in_runs) && (step_stride) == 1) FOR_FORMAT(pair_across, type)(panels, source);    \
        else pair_strided(panels, source, FORMAT_OF(type), in_runs);                                 \
    } while (0)

#endif
