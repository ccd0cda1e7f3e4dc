// Prefetching for conv_points.h. While a pass multiplies, each of its register tiles takes a turn, and prefetches a
// share of what the next transforms will touch. Consecutive Winograd tiles are treated as one run of pixels, which is
// close enough. In this file, 9 is the filter's taps and 4 the side of a Winograd tile.

#define ROUNDS 1
#define TURNS_A_PLANE (CEIL_DIV(MC, MR) * (NC / NR))
#define TURNS (POINTS * TURNS_A_PLANE)
#define PIXELS_OF(tiles, width) (4 * 4 * (tiles) + ((width) > 4 ? 4 * (width) : 0))
// While one point's plane is multiplied, the next plane of the stored operand is prefetched too.
#define TILE_STREAMS (STORES_A ? CEIL_DIV(MC, TURNS_A_PLANE) : STORES_B ? CEIL_DIV(NC, TURNS_A_PLANE) : 0)

typedef struct {
    const float *stored;  // the next floats to prefetch in the workspace
    i64 turn;             // counts the pass's register tiles
    const ELEMENT *a, *b; // where the next blocks start in their operands, or 0
    int finishes;         // this is the task's last pass
    i64 row, column; // the task's first result
    k_context context;
} k_ahead;

// The first pixel in the row of tiles that holds a tile.
INLINE i64 k_pixel_of(i64 tile, i64 height, i64 width) {
    k_corner corner = k_corner_of(tile);
    return (corner.image * height + corner.y) * width;
}

INLINE k_ahead k_ahead_of(const tc_args *args, i64 top, i64 left, i64 step, int finishes) {
    k_ahead ahead = {.finishes = finishes, .context = k_prepare(args)};
    ahead.row = MAKES_FILTER ? top : k_pixel_of(top, RESULT_H, RESULT_W);
    ahead.column = MAKES_FILTER ? 9 * left : left;

    // After the last pass comes the next task's first.
    step = finishes ? 0 : step + KC;
    if (finishes) left = (left + NC) % N;
    if (finishes && left == 0) top += MC;
    const ELEMENT *source = args->operands[SOURCE_OPERAND];
#if MAKES_FILTER
    ahead.a = (const ELEMENT *)args->operands[FEATURES_OPERAND] + k_pixel_of(step, FEATURES_H, FEATURES_W) * M + top;
    ahead.b = source + k_pixel_of(step, SOURCE_H, SOURCE_W) * N + left;
#else
    if (PASSES > 1 || left == 0) ahead.a = source + k_pixel_of(top, SOURCE_H, SOURCE_W) * K + step;
    ahead.b = (const ELEMENT *)args->operands[FILTER_OPERAND] + 9 * (MAKES_IMAGE ? step * N + left : left * K + step);
#endif
    return ahead;
}

INLINE void k_fetch_rows(const k_ahead *ahead, const ELEMENT *block, i64 rows, i64 length, i64 stride) {
    fetch_share(block, rows, length * sizeof *block, stride * sizeof *block, ahead->turn, TURNS);
}

INLINE void k_fetch_results(const k_ahead *ahead, i64 rows, i64 length) {
    uint64_t row_lines = length / LINE_FLOATS, lines = rows * row_lines, share = CEIL_DIV(lines, TURNS);
    NO_UNROLL for (uint64_t line = ahead->turn * share, end = MIN(line + share, lines); line < end; line++) {
        k_prefetch(ahead->context, ahead->row + line / row_lines, ahead->column + line % row_lines * LINE_FLOATS);
    }
}

INLINE const float *k_look_ahead(const k_ahead *ahead, i64 round) {
#if MAKES_FILTER
    if (!STORES_A) k_fetch_rows(ahead, ahead->a, PIXELS_OF(KC, FEATURES_W), MC, M);
    k_fetch_rows(ahead, ahead->b, PIXELS_OF(KC, SOURCE_W), NC, N);
    if (SPLITS == 1 && ahead->finishes) k_fetch_results(ahead, MC, 9 * NC);
#else
    if (!STORES_A && ahead->a) k_fetch_rows(ahead, ahead->a, PIXELS_OF(MC, SOURCE_W), KC, K);
    if (!STORES_B && MAKES_IMAGE) k_fetch_rows(ahead, ahead->b, KC, 9 * NC, 9 * N);
    if (!STORES_B && !MAKES_IMAGE) k_fetch_rows(ahead, ahead->b, NC, 9 * KC, 9 * K);
    if (ahead->finishes) k_fetch_results(ahead, 4 * 4 * MC, NC);
#endif
    return ahead->stored;
}
