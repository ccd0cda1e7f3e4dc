// A convolution as one product [M, K] x [K, N] for each point of Winograd's method: see winograd_axis.go.
//
//                A                                  B                                    sums
//   features     patches [tile, (phase, channel)]   filter [(phase, channel), feature]   [tile, feature]
//   image        patches [tile, feature]            filter [feature, (phase, channel)]   [tile, (phase, channel)]
//   filter       tiles [feature, tile]              patches [tile, (phase, channel)]     [feature, (phase, channel)]
//
// A task keeps a block of MC x NC sums for all the points in scratch. It adds to them in passes of KC steps, and then
// applies the inverse transform. A pass transforms its own blocks of A and B, unless a first phase has stored all of
// that operand in the workspace, transformed (STORES_A or STORES_B). The task itself is in conv_products.h.

#define NR (NV * VL)
#define ROW_BLOCKS CEIL_DIV(M, MC)
#define STRIPS (N / NC)
#define PASSES CEIL_DIV(K, KC)
#define PATCH_H (TILE_H + SPAN_H - 1)
#define PATCH_W (TILE_W + SPAN_W - 1)
#define POINTS (PATCH_H * PATCH_W)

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
INLINE vf k_vector_of_b(const float *b, i64 at) { return vload(b + at); }

// A position on the axis (phase, channel). On an axis of features, the phase is 0.
typedef struct { i64 y, x, channel; } k_place;
INLINE k_place k_place_of(uint64_t at, int of_image) {
    if (!of_image || STRIDE_H * STRIDE_W == 1) return (k_place){0, 0, at};
    return (k_place){at / GROUP_CHANNELS / STRIDE_W, at / GROUP_CHANNELS % STRIDE_W, at % GROUP_CHANNELS};
}

// The filter's tap at row i and column j of a phase, or -1.
INLINE i64 k_tap(k_place phase, int i, int j) {
    i64 row = k_taps_h[phase.y][i], column = k_taps_w[phase.x][j];
    return row < 0 || column < 0 ? -1 : row * FILTER_W + column;
}

// Whether a phase needs a point. It is 0 at the first or last point of an axis if it lacks that tap.
INLINE int k_needs(k_place phase, uint64_t point) {
    uint64_t i = point / PATCH_W, j = point % PATCH_W;
    return !(i == 0 && k_taps_h[phase.y][0] < 0) && !(i == PATCH_H - 1 && k_taps_h[phase.y][SPAN_H - 1] < 0) &&
           !(j == 0 && k_taps_w[phase.x][0] < 0) && !(j == PATCH_W - 1 && k_taps_w[phase.x][SPAN_W - 1] < 0);
}

// The image, or the features. One phase has every STRIDE-th pixel of the image.
typedef struct { i64 height, width, channels, down, across; } k_grid;
INLINE k_grid k_grid_of(int of_image) {
    return of_image ? (k_grid){IMAGE_H, IMAGE_W, GROUP_CHANNELS, STRIDE_H, STRIDE_W}
                    : (k_grid){FEATURES_H, FEATURES_W, GROUP_FEATURES, 1, 1};
}

// A tile's first pixel in one phase of a grid.
typedef struct { i64 image, y, x; } k_corner;
INLINE k_corner k_corner_of(uint64_t tile, k_grid grid, k_place phase) {
    return (k_corner){tile / (TILES_H * TILES_W), tile / TILES_W % TILES_H * TILE_H * grid.down + phase.y,
                      tile % TILES_W * TILE_W * grid.across + phase.x};
}

// Fills `pixels` with a pointer to each of rows x columns pixels, or to zeros where that is outside the grid.
INLINE void k_locate(const ELEMENT **pixels, int rows, int columns, const ELEMENT *from, k_grid grid, k_corner corner) {
    static const ELEMENT zeros[MAX(MAX(MC, NC), KC)];
    NO_UNROLL for (int i = 0; i < rows; i++) {
        uint64_t y = corner.y + i * grid.down;
        UNROLL for (int j = 0; j < columns; j++) {
            uint64_t x = corner.x + j * grid.across;
            int inside = y < (uint64_t)grid.height && x < (uint64_t)grid.width;
            *pixels++ = inside ? from + ((corner.image * grid.height + y) * grid.width + x) * grid.channels : zeros;
        }
    }
}

// Transforms some channels of the patches of some tiles, into planes [tile, channel].
INLINE void k_patches(const tc_args *args, float *to, i64 plane, i64 tile, i64 tiles, i64 first, i64 channels) {
    const k_grid grid = k_grid_of(!MAKES_IMAGE);
    const k_place place = k_place_of(first, !MAKES_IMAGE);
    const ELEMENT *source = (const ELEMENT *)args->operands[SOURCE_OPERAND] + place.channel;
    for (i64 end = tile + tiles; tile < end; tile++) {
        k_corner corner = k_corner_of(tile, grid, place);
        corner.y += FIRST_H, corner.x += FIRST_W;
        const ELEMENT *pixels[POINTS];
        k_locate(pixels, PATCH_H, PATCH_W, source, grid, corner);
        NO_UNROLL for (i64 c = 0; c < channels; c += VL, to += VL) {
            TRANSFORM(k_patch_to_points, PATCH, VLOADN(pixels[PATCH_W * i + j] + c, VL),
                      PATCH, vstore(to + (PATCH_W * i + j) * plane, y));
        }
    }
}

#if MAKES_FILTER

OUTLINE void k_block_of_a(const tc_args *args, float *to, i64 feature, i64 tile) {
    const ELEMENT *features = args->operands[FEATURES_OPERAND];
    const k_grid grid = k_grid_of(0);
    for (i64 end = MIN(tile + KC, K); tile < end; tile++) {
        const ELEMENT *pixels[TILE_H * TILE_W];
        k_locate(pixels, TILE_H, TILE_W, features + feature, grid, k_corner_of(tile, grid, (k_place){0}));
        NO_UNROLL for (i64 c = 0; c < MC; c += VL, to += VL) {
            TRANSFORM(k_tile_to_points, TILE, VLOADN(pixels[TILE_W * i + j] + c, VL),
                      PATCH, vstore(to + (PATCH_W * i + j) * A_PLANE, y));
        }
    }
}

OUTLINE void k_block_of_b(const tc_args *args, float *to, i64 column, i64 tile) {
    k_patches(args, to, B_PLANE, tile, MIN(KC, K - tile), column, NC);
}

// Applies the inverse transform to a block of sums. If it KEEPS_PARTIALS, they are left for conv_total.h.
OUTLINE void k_finish_block(const tc_args *args, const float *sums, i64 split, i64 top, i64 left) {
    k_context context = k_prepare(args);
    const k_place place = k_place_of(left, 1);
    const i64 stride = KEEPS_PARTIALS ? GROUP_CHANNELS : VL;
    for (i64 feature = top; feature < top + MC; feature++) {
        NO_UNROLL for (i64 channel = place.channel; channel < place.channel + NC; channel += VL, sums += VL) {
            float taps[TAPS * VL], piece[(TAPS + 1) * VL];
            i64 partial = STORED_FLOATS + (split * M + feature) * TAPS * GROUP_CHANNELS + channel;
            float *to = KEEPS_PARTIALS ? (float *)args->workspace + partial : taps;
            TRANSFORM(k_points_to_filter, PATCH, vload(sums + (PATCH_W * i + j) * SUMS_PLANE),
                      SPAN, if (k_tap(place, i, j) >= 0) vstore(to + k_tap(place, i, j) * stride, y));
            if (!KEEPS_PARTIALS) k_finish_piece(context, feature, channel * TAPS, piece, taps, VL, TAPS, VL);
        }
    }
}

#else

OUTLINE void k_block_of_a(const tc_args *args, float *to, i64 tile, i64 step) {
    k_patches(args, to, A_PLANE, tile, MIN(MC, M - tile), step, KC);
}

// Transforms a block of one phase of the filter.
OUTLINE void k_block_of_b(const tc_args *args, float *block, i64 left, i64 step) {
    const k_place place = k_place_of(MAKES_IMAGE ? left : step, 1);
    const ELEMENT *filter = args->operands[FILTER_OPERAND];
    filter += TAPS * ((MAKES_IMAGE ? step : left) * GROUP_CHANNELS + place.channel);
    enum { AT_ONCE = MAKES_IMAGE ? 1 : VL }; // steps whose taps are whole vectors in a row of the filter
    for (i64 feature = 0; feature < (MAKES_IMAGE ? KC : NC); feature += MAKES_IMAGE ? 1 : VL) {
        for (i64 channel = 0; channel < (MAKES_IMAGE ? NC : KC); channel += VL) {
            const ELEMENT *from = filter + TAPS * (feature * GROUP_CHANNELS + channel);
            vf taps[ROUND_UP(TAPS * AT_ONCE, VL)];
            NO_UNROLL for (i64 i = 0; i < TAPS * AT_ONCE; i += VL) {
                i64 stride = MAKES_IMAGE ? TAPS : TAPS * GROUP_CHANNELS;
                LOAD_TRANSPOSED(taps + i, from + i, stride, VL, MIN(VL, TAPS * AT_ONCE - i));
            }
            NO_UNROLL for (i64 c = 0; c < AT_ONCE; c++) {
                float *to = block + (MAKES_IMAGE ? feature * NC + channel : (channel + c) * NC + feature);
                const vf *own = taps + TAPS * c;
                TRANSFORM(k_filter_to_points, SPAN, k_tap(place, i, j) < 0 ? (vf){0} : own[k_tap(place, i, j)],
                          PATCH, vstore(to + (PATCH_W * i + j) * B_PLANE, y));
            }
        }
    }
}

// Applies the inverse transform to a block of sums, and runs the epilogue on the results.
OUTLINE void k_finish_block(const tc_args *args, const float *sums, i64 split, i64 tile, i64 left) {
    k_context context = k_prepare(args);
    const k_grid grid = k_grid_of(MAKES_IMAGE);
    const k_place place = k_place_of(left, MAKES_IMAGE);
    for (i64 end = MIN(tile + MC, M); tile < end; tile++) {
        vf results[TILE_H * TILE_W][NC / VL];
        NO_UNROLL for (i64 c = 0; c < NC / VL; c++, sums += VL) {
            TRANSFORM(k_points_to_tile, PATCH, vload(sums + (PATCH_W * i + j) * SUMS_PLANE),
                      TILE, results[TILE_W * i + j][c] = y);
        }
        k_corner corner = k_corner_of(tile, grid, place);
        NO_UNROLL for (uint64_t at = 0; at < TILE_H * TILE_W; at++) {
            i64 y = corner.y + at / TILE_W * grid.down, x = corner.x + at % TILE_W * grid.across;
            if (RESULT_H % (TILE_H * grid.down) != 0 && y >= RESULT_H) continue;
            if (RESULT_W % (TILE_W * grid.across) != 0 && x >= RESULT_W) continue;
            i64 pixel = (corner.image * RESULT_H + y) * RESULT_W + x;
            for (i64 c = 0; c < NC / VL; c++) k_finish(context, pixel, place.channel + c * VL, results[at][c], VL);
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
