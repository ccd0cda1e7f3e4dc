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
#define TILE_B_COLUMN ROUND_UP(KC, LINE_FLOATS) // for matmul_dots.h
#define B_FLOATS (DOTS ? VL * TILE_B_COLUMN : GATHERS_B ? KC * TILE_B_STEP : PACKS_B ? ROUND_UP(PANELS * PANEL_FLOATS, LINE_FLOATS) : 0)

#define TILE_SUMS_ROW NR
#define SUMS_FLOATS ((ONE_PASS ? MR * NR : MC * NC) + VL)
_Static_assert((A_FLOATS + B_FLOATS + SUMS_FLOATS) * sizeof(float) <= SCRATCH_BYTES, "the blocks fit a thread's scratch");

#define ROUNDS (DOTS || KC < 4 * MR ? 1 : MR)
// Where A lies along its steps, each round streams in one row of the next tile.
#define TILE_STREAMS (ROUNDS > 1 && !PACKS_A && A_STEP == 1 ? MR : 0)

// What comes after a tile. The tiles that use one block of an operand take turns to fetch the next.
typedef struct {
    const k_job *job;
    i64 row, column; // of the tile below
    int finishes;    // this is the last pass
    const A_TYPE *a;
    const B_TYPE *b; // 0 if there is no next block
    i64 a_turn, b_turn;
} k_ahead;

INLINE const float *k_look_ahead(const k_ahead *ahead, i64 round) {
    if (ROUNDS == 1) return 0;
    if (ONE_PASS || ahead->finishes) {
        UNROLL for (i64 j = 0; j < NR; j += LINE_FLOATS) k_warm(ahead->job, ahead->row + round, ahead->column + j);
    }
    const i64 size = sizeof(B_TYPE), a_size = sizeof(A_TYPE), b_turns = (ONE_PASS ? M : MC) * PANELS;
    if (LOOKS_AHEAD && !GATHERS_B && ahead->b) {
        if (B_COLUMN == 1) fetch_share(ahead->b, KC, NC * size, B_STEP * size, ahead->b_turn + round, b_turns);
        else if (B_STEP == 1) fetch_share(ahead->b, NC, KC * size, B_COLUMN * size, ahead->b_turn + round, b_turns);
    }
    if (LOOKS_AHEAD && A_BY_STEPS) fetch_share(ahead->a, KC, AC * a_size, A_STEP * a_size, ahead->a_turn + round, AC * PANELS);
    else if (PACKS_A && A_STEP == 1) fetch_share(ahead->a, AC, KC * a_size, A_ROW * a_size, ahead->a_turn + round, AC * PANELS);
    return (const float *)(ahead->a + round * A_ROW);
}
