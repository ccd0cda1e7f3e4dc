// Where a blocked product finds its operands, and what it fetches ahead. See matmul_blocks.h.

#define NR (NV * VL)
#define STRIPS CEIL_DIV(N, NC)
#define ROW_BLOCKS CEIL_DIV(M, MC)
#define PANELS (NC / NR)
#define ONE_PASS (KC >= K)

// A copy of A keeps the order that A has, so that nothing is transposed.
#define A_BY_STEPS (!GATHERS_A && A_ROW == 1 && A_STEP != 1)
#define A_WIDTH (A_BY_STEPS ? ROUND_UP(AC, VL) : ROUND_UP(KC, 2 * LINE_FLOATS) + LINE_FLOATS)
#define A_FLOATS (PACKS_A ? ROUND_UP((A_BY_STEPS ? KC : AC) * A_WIDTH, LINE_FLOATS) : 0)
#define TILE_A_ROW (!PACKS_A ? A_ROW : A_BY_STEPS ? 1 : A_WIDTH)
#define TILE_A_STEP (!PACKS_A ? A_STEP : A_BY_STEPS ? A_WIDTH : 1)

// A copy of B is in panels, each as wide as a tile; a gathered one is in whole rows.
#define TILE_B_STEP (GATHERS_B ? ROUND_UP(NC, 2 * LINE_FLOATS) + LINE_FLOATS : PACKS_B ? NR : B_STEP)
#define PANEL_FLOATS (GATHERS_B ? NR : (ROUND_UP(KC, VL) + 1) * NR)
#define B_FLOATS (GATHERS_B ? KC * TILE_B_STEP : PACKS_B ? ROUND_UP(PANELS * PANEL_FLOATS, LINE_FLOATS) : 0)

#define TILE_SUMS_ROW NR
#define SUMS_FLOATS ((ONE_PASS ? MR * NR : MC * NC) + VL)
_Static_assert((A_FLOATS + B_FLOATS + SUMS_FLOATS) * sizeof(float) <= SCRATCH_BYTES, "the blocks fit a thread's scratch");

#define ROUNDS (LOOKS_AHEAD ? MR : 1)
#define TILE_STREAMS (LOOKS_AHEAD && !PACKS_A && A_STEP == 1 ? MR : 0)

// A block of B is so many runs of so many cache lines. The tiles that use one fetch the next.
#define B_RUNS (B_COLUMN == 1 ? KC : NC)
#define B_RUN_LINES CEIL_DIV((B_COLUMN == 1 ? NC : KC) * (i64)sizeof(B_TYPE), LINE_BYTES)
#define B_RUN_STRIDE (B_COLUMN == 1 ? B_STEP : B_COLUMN)
#define B_LINES_A_ROUND CEIL_DIV(B_RUNS * B_RUN_LINES, (ONE_PASS ? M : MC) * PANELS)

typedef struct {
    const k_job *job;
    i64 row, column;  // of the tile below
    int finishes;     // this is the last pass
    const float *a;   // the rows of the tile below
    const B_TYPE *b;  // the next block of B, if there is one
    uint64_t b_line;  // the first line of it that falls to this tile
} k_ahead;

INLINE const float *k_look_ahead(const k_ahead *ahead, i64 round) {
    if (!LOOKS_AHEAD) return 0;
    if (ONE_PASS || ahead->finishes) {
        UNROLL for (i64 j = 0; j < NR; j += LINE_FLOATS) k_warm(ahead->job, ahead->row + round, ahead->column + j);
    }
    if (!GATHERS_B && ahead->b) {
        uint64_t line = ahead->b_line + round * B_LINES_A_ROUND, end = MIN(line + B_LINES_A_ROUND, (uint64_t)(B_RUNS * B_RUN_LINES));
        NO_UNROLL for (; line < end; line++) {
            PREFETCH((const char *)(ahead->b + (i64)(line / B_RUN_LINES) * B_RUN_STRIDE) + line % B_RUN_LINES * LINE_BYTES);
        }
    }
    return ahead->a + round * TILE_A_ROW;
}
