// What matrix products and convolutions share: prefetching, and the copies that pack an operand for a register tile.
// A step is one position along a product's depth.
#pragma once
#include "blocks.h"
#include "pairs.h"

// Picks the host's value, out of one for each of the machines in matmul_plan.go.
#if HAS_PAIRS
#define BY_MACHINE(pairs, avx512, avx2, neon, sse) ((i64)pairs)
#elif VL == 16
#define BY_MACHINE(pairs, avx512, avx2, neon, sse) ((i64)avx512)
#elif VL == 8
#define BY_MACHINE(pairs, avx512, avx2, neon, sse) ((i64)avx2)
#elif VREGS == 32
#define BY_MACHINE(pairs, avx512, avx2, neon, sse) ((i64)neon)
#else
#define BY_MACHINE(pairs, avx512, avx2, neon, sse) ((i64)sse)
#endif

#define LINE_BYTES 64
#define LINE_FLOATS 16
#define FETCH_LINE(p) __builtin_prefetch(p, 0, 2)

// Forces a vector into a register. With every register in use, gcc would rather load it again for each multiplication.
INLINE vf in_register(vf x) {
#if AVX2
    __asm__("" : "+x"(x));
#endif
    return x;
}

// Prefetches share number `turn` of a block that is divided into at most `turns` shares. The block is `runs` runs of
// bytes, a stride apart. A share is a few whole runs, or a piece of one.
INLINE void fetch_share(const void *block, i64 runs, i64 run_bytes, i64 stride_bytes, uint64_t turn, i64 turns) {
    i64 lines = CEIL_DIV(run_bytes, LINE_BYTES), pieces = MAX(1, MIN(turns / runs, lines));
    i64 piece_lines = CEIL_DIV(lines, pieces), share = CEIL_DIV(runs, turns), run = turn / pieces * share;
    if (run >= runs) return;
    const char *piece = (const char *)block + run * stride_bytes + turn % pieces * piece_lines * LINE_BYTES;
    NO_UNROLL for (i64 i = 0; i < share; i++, piece += stride_bytes) {
        for (i64 line = 0; line < piece_lines; line++) FETCH_LINE(piece + line * LINE_BYTES);
    }
}

// How a source is read: its type, and whether its elements are then rounded to bf16.
enum {
    AS_f32, AS_bf16, AS_int8, AS_nf4,
    ROUNDED,
    AS_rounded_f32 = ROUNDED + AS_f32, AS_rounded_int8 = ROUNDED + AS_int8, AS_rounded_nf4 = ROUNDED + AS_nf4,
};

// A matrix to pack, which starts at element `first`. Its lanes are the axis that will be contiguous in the copy, and
// its steps the other.
typedef struct {
    const void *from;
    i64 first, lanes, steps;
    i64 lane_stride, step_stride;
} pack_source;

// Where a copy goes: panels of width lanes, a multiple of VL, each with one row for each step.
// Lanes past the source's last hold anything.
typedef struct {
    float *to;
    i64 width, panel_floats;
} pack_panels;

INLINE vf load_as(const void *from, i64 at, int n, int format) {
    vf x = format % ROUNDED == AS_f32    ? vloadn((const float *)from + at, n)
           : format % ROUNDED == AS_bf16 ? vloadn_bf16((const bf16 *)from + at, n)
           : format % ROUNDED == AS_int8 ? load_int8(from, at, 1, n)
                                         : load_nf4(from, at, 1, n);
    return format >= ROUNDED ? round_bf16_f32(x) : x;
}

// Keeps the compiler from calling memcpy or memset in place of a loop over a few vectors.
#define STAY_A_LOOP(p) __asm__("" : : "X"(p))

// Overwrites up to VL - 1 floats past the last.
INLINE void copy_run(float *to, const void *from, i64 at, i64 count, int format) {
    i64 i = 0;
    for (; i + VL <= count; i += VL) {
        STAY_A_LOOP(to);
        vstore(to + i, load_as(from, at + i, VL, format));
    }
    if (i < count) vstore(to + i, load_as(from, at + i, count - i, format));
}

// Packs a source whose lanes are already contiguous, and fit one panel.
INLINE void pack_along(pack_panels p, pack_source s, int format) {
    for (i64 step = 0; step < s.steps; step++) {
        copy_run(p.to + step * p.width, s.from, s.first + step * s.step_stride, s.lanes, format);
    }
}

// Packs those panels of such a source that it fills, and returns their number. It is fast only for a constant width.
INLINE i64 pack_whole(pack_panels p, pack_source s, int format) {
    i64 panels = s.lanes / p.width;
    if (panels == 0) return 0;
    NO_UNROLL for (i64 step = 0; step < s.steps; step++) {
        float *to = p.to + step * p.width;
        i64 at = s.first + step * s.step_stride;
        NO_UNROLL for (i64 end = at + panels * p.width; at < end; at += p.width, to += p.panel_floats) {
            _Pragma("GCC unroll 8") for (i64 lane = 0; lane < p.width; lane += VL) {
                vstore(to + lane, load_as(s.from, at + lane, VL, format));
            }
        }
    }
    return panels;
}

// Loads n consecutive elements from each of up to VL rows, transposed: x[j] has element j of every row.
INLINE void load_transposed(vf x[VL], const void *from, i64 at, i64 stride, i64 rows, int n, int format) {
    vf block[VL];
    UNROLL for (int i = 0; i < VL; i++) {
        block[i] = load_as(from, at, n, format);
        at += i + 1 < rows ? stride : 0;
    }
    vtranspose(block);
    UNROLL for (int i = 0; i < VL; i++) x[i] = block[i];
}

// Packs a source whose steps are contiguous, by transposing. It overwrites up to VL - 1 rows past each panel's last.
INLINE void pack_across(pack_panels p, pack_source s, int format) {
    for (i64 lane = 0; lane < s.lanes; lane += VL) {
        float *to = p.to + lane / p.width * p.panel_floats + lane % p.width;
        for (i64 step = 0; step < s.steps; step += VL) {
            vf x[VL];
            int n = MIN(VL, s.steps - step);
            load_transposed(x, s.from, s.first + lane * s.lane_stride + step, s.lane_stride, s.lanes - lane, n, format);
            UNROLL for (int i = 0; i < VL; i++, to += p.width) vstore(to, x[i]);
        }
    }
}

INLINE void pack_strided(pack_panels p, pack_source s, int format) {
    for (i64 lane = 0; lane < s.lanes; lane++) {
        float *to = p.to + lane / p.width * p.panel_floats + lane % p.width;
        for (i64 step = 0; step < s.steps; step++) {
            to[step * p.width] = load_as(s.from, s.first + lane * s.lane_stride + step * s.step_stride, 1, format)[0];
        }
    }
}

// Each is compiled once for all the kernels of a file, if any of them uses it.
#define PACKERS(format)                                                                                 \
    OUTLINE void pack_along_##format(pack_panels p, pack_source s) { pack_along(p, s, AS_##format); }   \
    OUTLINE void pack_across_##format(pack_panels p, pack_source s) { pack_across(p, s, AS_##format); }
PACKERS(f32) PACKERS(bf16) PACKERS(int8) PACKERS(nf4) PACKERS(rounded_f32) PACKERS(rounded_int8) PACKERS(rounded_nf4)

#define IS_BF16(p) (sizeof *(p) == sizeof(bf16)) // which is also its format
#define FOR_TYPE(name, p) (IS_BF16(p) ? name##_bf16 : name##_f32)
#define FOR_FORMAT(name, format) name##_##format
#define FORMAT_OF(format) FOR_FORMAT(AS, format)
#define PACK(into, format, from, start, count, lane_stride, steps, step_stride)           \
    do {                                                                                  \
        pack_panels rest = into;                                                          \
        pack_source source = {from, start, count, steps, lane_stride, step_stride};       \
        if ((lane_stride) == 1) {                                                         \
            i64 whole = pack_whole(rest, source, FORMAT_OF(format));                      \
            rest.to += whole * rest.panel_floats;                                         \
            source.first += whole * rest.width, source.lanes -= whole * rest.width;       \
            if (source.lanes > 0) FOR_FORMAT(pack_along, format)(rest, source);           \
        } else if ((step_stride) == 1) FOR_FORMAT(pack_across, format)(rest, source);     \
        else pack_strided(rest, source, FORMAT_OF(format));                               \
    } while (0)
