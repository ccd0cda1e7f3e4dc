// Prefetching for conv_points.h. While a pass multiplies, each of its register tiles takes a turn, and prefetches a
// share of what the next transforms will touch. Consecutive Winograd tiles are treated as one run of pixels, from the
// start of the first one's row of tiles, which is close enough.

#define ROUNDS 1
#define TURNS_A_PLANE (CEIL_DIV(MC, MR) * (NC / NR))
#define TURNS (POINTS * TURNS_A_PLANE)
// While one point's plane is multiplied, the next plane of the stored operand is prefetched too.
#define TILE_STREAMS (STORES_A ? CEIL_DIV(MC, TURNS_A_PLANE) : STORES_B ? CEIL_DIV(NC, TURNS_A_PLANE) : 0)

// Where a run of pixels starts, in the image or in the features.
typedef struct { i64 pixel, channel; } k_run;

typedef struct {
    const float *stored; // the next floats to prefetch in the workspace
    i64 turn;            // counts the pass's register tiles
    const ELEMENT *source, *other; // the other operand is the features, or else the next block of the filter
    k_run patches, tiles;          // the next block of the source, and of the features or this task's of the results
    int has_patches, finishes;     // the next pass transforms patches; this is the task's last pass
    i64 top, left;
    k_context context;
} k_ahead;

INLINE k_run k_run_of(i64 tile, i64 first, int of_image) {
    k_grid grid = k_grid_of(of_image);
    k_place place = k_place_of(first, of_image);
    k_corner corner = k_corner_of(tile, grid, place);
    i64 x = TILE_H > 1 ? place.x : corner.x;
    return (k_run){(corner.image * grid.height + corner.y) * grid.width + x, place.channel};
}

INLINE k_ahead k_ahead_of(const tc_args *args, i64 top, i64 left, i64 step, int finishes) {
    k_ahead ahead = {.finishes = finishes, .top = top, .left = left, .context = k_prepare(args)};
    ahead.source = args->operands[SOURCE_OPERAND];
    if (!MAKES_FILTER) ahead.tiles = k_run_of(top, left, MAKES_IMAGE);

    // After the last pass comes the next task's first.
    step = finishes ? 0 : step + KC;
    if (finishes) left = (left + NC) % N;
    if (finishes && left == 0) top += MC;
#if MAKES_FILTER
    ahead.other = args->operands[FEATURES_OPERAND];
    ahead.tiles = k_run_of(step, top, 0), ahead.patches = k_run_of(step, left, 1);
    ahead.patches.pixel += FIRST_H * IMAGE_W + FIRST_W;
#else
    i64 feature = MAKES_IMAGE ? step : left, channel = k_place_of(MAKES_IMAGE ? left : step, 1).channel;
    ahead.other = (const ELEMENT *)args->operands[FILTER_OPERAND] + TAPS * (feature * GROUP_CHANNELS + channel);
    ahead.patches = k_run_of(top, step, !MAKES_IMAGE);
    ahead.patches.pixel += FIRST_H * SOURCE_W + FIRST_W;
    ahead.has_patches = PASSES > 1 || left == 0;
#endif
    return ahead;
}

// Runs `fetch` for this turn's share of the cache lines of some tiles, with `pixel` and `channel` at each line.
#define EACH_LINE(run, of_image, tiles, channels, line_elements, fetch)                                  \
    do {                                                                                                 \
        const k_grid grid = k_grid_of(of_image);                                                         \
        const uint64_t width = CEIL_DIV(grid.width, grid.across), lines = CEIL_DIV(channels, line_elements); \
        const uint64_t pixels = TILE_H * (TILE_W * (tiles) + (TILE_H > 1 && width > TILE_W ? width : 0));   \
        const uint64_t share = CEIL_DIV(pixels * lines, TURNS);                                          \
        uint64_t line = ahead->turn * share, end = MIN(line + share, pixels * lines);                    \
        NO_UNROLL for (; line < end; line++) {                                                           \
            uint64_t at = line / lines;                                                                  \
            i64 pixel = run.pixel + at * grid.across + at / width * (grid.down * grid.width - width * grid.across); \
            i64 channel = run.channel + line % lines * (line_elements);                                  \
            fetch;                                                                                       \
        }                                                                                                \
    } while (0)

INLINE void k_fetch_tiles(const k_ahead *ahead, const ELEMENT *from, k_run run, int of_image, i64 tiles, i64 channels) {
    EACH_LINE(run, of_image, tiles, channels, LINE_BYTES / sizeof *from,
              FETCH_LINE(from + pixel * grid.channels + channel));
}

INLINE const float *k_look_ahead(const k_ahead *ahead, i64 round) {
#if MAKES_FILTER
    if (!STORES_A) k_fetch_tiles(ahead, ahead->other, ahead->tiles, 0, KC, MC);
    k_fetch_tiles(ahead, ahead->source, ahead->patches, 1, KC, NC);
    if (!KEEPS_PARTIALS && ahead->finishes) {
        const uint64_t lines = TAPS * NC / LINE_FLOATS, share = CEIL_DIV(MC * lines, TURNS);
        NO_UNROLL for (uint64_t line = ahead->turn * share, end = MIN(line + share, MC * lines); line < end; line++) {
            k_prefetch(ahead->context, ahead->top + line / lines, TAPS * ahead->left + line % lines * LINE_FLOATS);
        }
    }
#else
    const i64 size = TAPS * sizeof(ELEMENT), features = MAKES_IMAGE ? KC : NC, channels = MAKES_IMAGE ? NC : KC;
    if (!STORES_A && ahead->has_patches) k_fetch_tiles(ahead, ahead->source, ahead->patches, !MAKES_IMAGE, MC, KC);
    if (!STORES_B) fetch_share(ahead->other, features, channels * size, GROUP_CHANNELS * size, ahead->turn, TURNS);
    if (ahead->finishes) {
        EACH_LINE(ahead->tiles, MAKES_IMAGE, MC, NC, LINE_FLOATS, k_prefetch(ahead->context, pixel, channel));
    }
#endif
    return ahead->stored;
}
