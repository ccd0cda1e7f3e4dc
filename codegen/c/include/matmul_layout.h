// The layout of a blocked product's packed operands in scratch, and its prefetching. See matmul_blocks.h.

#define NR (NV * VL)
#define STRIPS CEIL_DIV(N, NC)
#define ROW_BLOCKS CEIL_DIV(M, MC)
#define PANELS (NC / NR)
#define ONE_PASS (KC >= K)

// In pairs.h's products, a float of a packed operand holds two steps. KF is the floats along a pass.
#define SPAN (PAIRED ? 2 : 1)
#define KF CEIL_DIV(KC, SPAN)

// An operand in blocks has no pointer to its first element, so the job says which that is. It is small, and is not
// prefetched.
#if A_IN_BLOCKS
#define A_FIRST(job) (job)->a_first
#else
#define A_FIRST(job) 0
#endif
#if B_IN_BLOCKS
#define B_FIRST(job) (job)->b_first
#else
#define B_FIRST(job) 0
#endif

// A packed A keeps the order that A has, so that nothing is transposed. A_BY_STEPS says that it is stored by columns.
#define A_BY_STEPS (!GATHERS_A && A_ROW == 1 && A_STEP != 1)
#define A_WIDTH (A_BY_STEPS ? MR : ROUND_UP(KF, 2 * LINE_FLOATS) + LINE_FLOATS)
#define A_PANEL (A_BY_STEPS ? (ROUND_UP(KF * MR + VL, LINE_FLOATS) | LINE_FLOATS) : MR * A_WIDTH) // a tile's rows
#define A_FLOATS (PACKS_A ? AC / MR * A_PANEL : 0)
#define TILE_A_ROW (!PACKS_A ? A_ROW / SPAN : A_BY_STEPS ? 1 : A_WIDTH)
#define TILE_A_STEP (!PACKS_A ? A_STEP : A_BY_STEPS ? A_WIDTH : 1)

// A packed B is in panels, each as wide as a tile. A gathered B is in whole rows.
#define TILE_B_STEP (GATHERS_B ? ROUND_UP(NC, 2 * LINE_FLOATS) + LINE_FLOATS : PACKS_B ? NR : SPAN * B_STEP)
#define PANEL_FLOATS (GATHERS_B ? NR : (ROUND_UP(KF, VL) + 1) * NR)
#define PANELS_FLOATS ROUND_UP(PANELS * PANEL_FLOATS, LINE_FLOATS)
#define TILE_B_COLUMN ROUND_UP(KC, LINE_FLOATS) // for matmul_dots.h
#define B_FLOATS (DOTS ? VL * TILE_B_COLUMN : GATHERS_B ? KF * TILE_B_STEP : PACKS_B * PANELS_FLOATS)

// What a tile reads of B. If that is in place, the depth of a product in pairs is even.
INLINE vf k_vector_of_b(const void *b, i64 at) {
#if PAIRED
    if (!PACKS_B) return pairs_across(b, at, B_STEP, 1, VL, FORMAT_OF(B_STORED));
#endif
    return vload((const float *)b + at);
}

#define TILE_SUMS_ROW NR
#define SUMS_FLOATS ((ONE_PASS ? MR * NR : TOGETHER * MC * NC) + VL)
_Static_assert((A_FLOATS + B_FLOATS + SUMS_FLOATS) * sizeof(float) <= SCRATCH_BYTES,
               "the blocks fit a thread's scratch");

// A tile's steps are cut into ROUNDS, with some prefetches before each. A long burst of prefetches delays the tile's
// own loads, but each round has an overhead too. A round is about 128 multiply-adds with 16 lanes, and 1024 otherwise:
// the wider the vectors, the more cache lines a tile needs in the same time.
#define ROUNDS MAX(1, MIN(MR, KF * MR * NV / (VL == 16 ? 128 : 1024)))
// If few tiles share A's rows, a round's share of A is too much for one burst. Then each round prefetches one of A's
// next rows, TILE_STREAMS floats at each step.
#define TILE_STREAMS (!PACKS_A && A_STEP == 1 && ROUNDS == MR && PANELS < 4 ? MR : 0)

// What to prefetch during a tile. The tiles that use one block of an operand take turns to prefetch the next block.
typedef struct {
    const k_job *job;
    i64 row, column; // of the tile below
    int finishes;    // this is the last pass
    const A_TYPE *a;
    const B_TYPE *b; // 0 if there is no next block
    i64 a_turn, b_turn;
} k_ahead;

INLINE void k_fetch_a(const k_ahead *ahead, i64 round) {
    const i64 size = sizeof(A_TYPE), turn = ahead->a_turn + round, turns = AC / MR * PANELS * ROUNDS;
    if (A_BY_STEPS) fetch_share(ahead->a, KC, AC * size, A_STEP * size, turn, turns);
    else if (A_STEP == 1) fetch_share(ahead->a, AC, KC * size, A_ROW * size, turn, turns);
}

#define B_TURNS (CEIL_DIV(ONE_PASS ? M : MC, MR) * PANELS * ROUNDS)
INLINE void k_fetch_b(const k_ahead *ahead, i64 round) {
    const i64 size = sizeof(B_TYPE), turn = ahead->b_turn + round;
    if (turn < 0) return;
    if (B_COLUMN == 1) fetch_share(ahead->b, KC, NC * size, B_STEP * size, turn, B_TURNS);
    else if (B_STEP == 1) fetch_share(ahead->b, NC, KC * size, B_COLUMN * size, turn, B_TURNS);
}

// Starts one round's prefetches, and returns the row of A for TILE_STREAMS.
INLINE const float *k_look_ahead(const k_ahead *ahead, i64 round) {
    if (KC >= 16 && (ONE_PASS || ahead->finishes)) {
        NO_UNROLL for (i64 i = 0; i < CEIL_DIV(MR, ROUNDS); i++) {
            UNROLL for (i64 j = 0; j < NR; j += LINE_FLOATS)
                k_prefetch_put(ahead->job, ahead->row + i * ROUNDS + round, ahead->column + j);
        }
    }
    if (LOOKS_AHEAD && !GATHERS_A && !A_IN_BLOCKS && !TILE_STREAMS) k_fetch_a(ahead, round);
    if (LOOKS_AHEAD && !GATHERS_B && !B_IN_BLOCKS && ahead->b) k_fetch_b(ahead, round);
    return (const float *)(ahead->a + round * A_ROW);
}
