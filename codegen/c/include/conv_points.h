// A 3 x 3 convolution of stride 1, as one product [M, K] x [K, N] for each point of conv_winograd.h.
//
//                       A                          B                           sums
//   features, image     patches [tile, channel]    filter [channel, channel]   [tile, channel]
//   filter              tiles [feature, tile]      patches [tile, channel]     [feature, channel]
//
// A task keeps a block of MC x NC sums for all the points in scratch. It adds to them in passes of KC steps, and then
// applies the inverse transform. A pass transforms its own blocks of A and B, unless a first phase has stored all of
// that operand in the workspace, transformed (STORES_A or STORES_B). The task itself is in conv_products.h.
//
// In this file, 4 is the side of a tile of results, 6 that of a patch, 3 that of the filter, and 9 the filter's taps.

#define NR (NV * VL)
#define ROW_BLOCKS CEIL_DIV(M, MC)
#define STRIPS (N / NC)
#define PASSES CEIL_DIV(K, KC)
#define TILES_H CEIL_DIV(RESULT_H, 4)
#define TILES_W CEIL_DIV(RESULT_W, 4)
#define SOURCE_CHANNELS (MAKES_IMAGE ? GROUP_FEATURES : GROUP_CHANNELS)

// A block has a plane for each point. A cache line of padding between planes keeps them in different sets of the cache.
#define A_PLANE (MC * KC + LINE_FLOATS)
#define B_PLANE (KC * NC + LINE_FLOATS)
#define SUMS_PLANE (ROUND_UP(MC, MR) * NC + LINE_FLOATS)
#define A_FLOATS (STORES_A ? 0 : POINTS * A_PLANE)
#define B_FLOATS (STORES_B ? 0 : POINTS * B_PLANE)
_Static_assert((A_FLOATS + B_FLOATS + POINTS * SUMS_PLANE) * sizeof(float) <= SCRATCH_BYTES,
               "the blocks fit a thread's scratch");

#define PAIRED 0 // the transforms would magnify the rounding of their results to bf16
#define TILE_A_ROW (MAKES_FILTER ? 1 : KC)
#define TILE_A_STEP (MAKES_FILTER ? MC : 1)
#define TILE_B_STEP NC
#define TILE_SUMS_ROW NC

typedef struct { i64 image, y, x; } k_corner;
INLINE k_corner k_corner_of(uint64_t tile) {
    return (k_corner){tile / (TILES_H * TILES_W), tile / TILES_W % TILES_H * 4, tile % TILES_W * 4};
}

// Fills `square` with a pointer to each pixel of a square of an image, or to zeros where that is outside the image.
INLINE void k_locate(const ELEMENT **square, int size, const ELEMENT *from, k_corner corner,
                     i64 height, i64 width, i64 channels) {
    static const ELEMENT zeros[MAX(MAX(MC, NC), KC)];
    NO_UNROLL for (int i = 0; i < size; i++) {
        uint64_t y = corner.y + i;
        UNROLL for (int j = 0; j < size; j++) {
            uint64_t x = corner.x + j;
            int inside = y < (uint64_t)height && x < (uint64_t)width;
            *square++ = inside ? from + ((corner.image * height + y) * width + x) * channels : zeros;
        }
    }
}

// Transforms some channels of the patches of some tiles, into planes [tile, channel].
INLINE void k_patches(const tc_args *args, float *to, i64 plane, i64 tile, i64 tiles, i64 channel, i64 channels) {
    for (i64 end = tile + tiles; tile < end; tile++) {
        k_corner corner = k_corner_of(tile);
        corner.y -= MAKES_IMAGE ? 2 - PADDING_H : PADDING_H, corner.x -= MAKES_IMAGE ? 2 - PADDING_W : PADDING_W;
        const ELEMENT *square[6 * 6];
        k_locate(square, 6, (const ELEMENT *)args->operands[SOURCE_OPERAND] + channel, corner,
                 SOURCE_H, SOURCE_W, SOURCE_CHANNELS);
        NO_UNROLL for (i64 c = 0; c < channels; c += VL, to += VL) {
            TRANSFORM(patch_to_points, 6, VLOADN(square[6 * i + j] + c, VL), 6, vstore(to + (6 * i + j) * plane, y));
        }
    }
}

#if MAKES_FILTER

OUTLINE void k_block_of_a(const tc_args *args, float *to, i64 feature, i64 tile) {
    const ELEMENT *features = args->operands[FEATURES_OPERAND];
    for (i64 end = MIN(tile + KC, K); tile < end; tile++) {
        const ELEMENT *square[4 * 4];
        k_locate(square, 4, features + feature, k_corner_of(tile), FEATURES_H, FEATURES_W, M);
        NO_UNROLL for (i64 c = 0; c < MC; c += VL, to += VL) {
            TRANSFORM(tile_to_points, 4, VLOADN(square[4 * i + j] + c, VL), 6, vstore(to + (6 * i + j) * A_PLANE, y));
        }
    }
}

OUTLINE void k_block_of_b(const tc_args *args, float *to, i64 channel, i64 tile) {
    k_patches(args, to, B_PLANE, tile, MIN(KC, K - tile), channel, NC);
}

// Applies the inverse transform to a block of sums. With several splits, it leaves partial sums for conv_total.h.
OUTLINE void k_finish_block(const tc_args *args, const float *sums, i64 split, i64 top, i64 left) {
    k_context context = k_prepare(args);
    for (i64 feature = top; feature < top + MC; feature++) {
        NO_UNROLL for (i64 channel = left; channel < left + NC; channel += VL, sums += VL) {
            float taps[9 * VL], piece[10 * VL];
            float *to = SPLITS > 1 ? (float *)args->workspace + STORED_FLOATS + (split * M + feature) * 9 * N + channel
                                   : taps;
            const i64 stride = SPLITS > 1 ? N : VL;
            TRANSFORM(points_to_filter, 6, vload(sums + (6 * i + j) * SUMS_PLANE),
                      3, vstore(to + (3 * i + j) * stride, y));
            if (SPLITS == 1) k_finish_piece(context, feature, channel * 9, piece, taps, VL, 9, VL);
        }
    }
}

#else

OUTLINE void k_block_of_a(const tc_args *args, float *to, i64 tile, i64 channel) {
    k_patches(args, to, A_PLANE, tile, MIN(MC, M - tile), channel, KC);
}

// Transforms a block of the filter. For an image's gradient the filter is rotated by 180 degrees, and its input and
// output channels are swapped.
OUTLINE void k_block_of_b(const tc_args *args, float *block, i64 left, i64 step) {
    const ELEMENT *filter = args->operands[FILTER_OPERAND];
    enum { AT_ONCE = MAKES_IMAGE ? 1 : VL }; // steps whose taps are whole vectors in a row of the filter
    for (i64 outer = 0; outer < (MAKES_IMAGE ? KC : NC); outer += MAKES_IMAGE ? 1 : VL) {
        for (i64 inner = 0; inner < (MAKES_IMAGE ? NC : KC); inner += VL) {
            i64 row = MAKES_IMAGE ? outer : inner, column = MAKES_IMAGE ? inner : outer;
            const ELEMENT *from =
                filter + 9 * (MAKES_IMAGE ? (step + row) * N + left + column : (left + column) * K + step + row);
            vf taps[ROUND_UP(9 * AT_ONCE, VL)];
            NO_UNROLL for (i64 i = 0; i < 9 * AT_ONCE; i += VL) {
                LOAD_TRANSPOSED(taps + i, from + i, MAKES_IMAGE ? 9 : 9 * K, VL, MIN(VL, 9 * AT_ONCE - i));
            }
            NO_UNROLL for (i64 c = 0; c < AT_ONCE; c++) {
                float *to = block + (row + c) * NC + column;
                TRANSFORM(filter_to_points, 3, taps[MAKES_IMAGE ? 8 - 3 * i - j : 9 * c + 3 * i + j], 6,
                          vstore(to + (6 * i + j) * B_PLANE, y));
            }
        }
    }
}

// Applies the inverse transform to a block of sums, and runs the epilogue on the results.
OUTLINE void k_finish_block(const tc_args *args, const float *sums, i64 split, i64 tile, i64 left) {
    k_context context = k_prepare(args);
    for (i64 end = MIN(tile + MC, M); tile < end; tile++) {
        vf results[4 * 4][NC / VL];
        NO_UNROLL for (i64 c = 0; c < NC / VL; c++, sums += VL) {
            TRANSFORM(points_to_tile, 6, vload(sums + (6 * i + j) * SUMS_PLANE), 4, results[4 * i + j][c] = y);
        }
        k_corner corner = k_corner_of(tile);
        NO_UNROLL for (i64 at = 0; at < 4 * 4; at++) {
            i64 y = corner.y + at / 4, x = corner.x + at % 4;
            if ((RESULT_H % 4 != 0 && y >= RESULT_H) || (RESULT_W % 4 != 0 && x >= RESULT_W)) continue;
            i64 pixel = (corner.image * RESULT_H + y) * RESULT_W + x;
            for (i64 c = 0; c < NC / VL; c++) k_finish(context, pixel, left + c * VL, results[at][c], VL);
        }
    }
}

#endif

// The first phase: a task transforms one block of the stored operand, into the workspace.
#define STORE_TASKS ((STORES_A ? ROW_BLOCKS : STRIPS) * PASSES)
OUTLINE void k_store(const tc_args *args, i64 task, tc_thread *thread) {
    if (STORES_A)
        k_block_of_a(args, (float *)args->workspace + task * POINTS * A_PLANE, task / PASSES * MC, task % PASSES * KC);
    else
        k_block_of_b(args, (float *)args->workspace + task * POINTS * B_PLANE, task / PASSES * NC, task % PASSES * KC);
}
