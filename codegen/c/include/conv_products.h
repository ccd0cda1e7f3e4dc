// The main task of conv_points.h: one block of MC x NC results. Consecutive tasks have the same rows, so if there is
// only one pass, a thread keeps its block of A from one task to the next.
static void k_multiply(const tc_args *args, i64 task, tc_thread *thread) {
    i64 strip = task % STRIPS, row_block = task / STRIPS % ROW_BLOCKS, split = task / (STRIPS * ROW_BLOCKS);
    i64 rows = MIN(MC, M - row_block * MC), first = PASSES * split / SPLITS, end = PASSES * (split + 1) / SPLITS;
    float *a = thread->scratch, *b = a + A_FLOATS, *sums = b + B_FLOATS;
    for (i64 pass = first; pass < end; pass++) {
        if (STORES_A) a = (float *)args->workspace + (row_block * PASSES + pass) * POINTS * A_PLANE;
        else if (PASSES > 1 || thread->held != row_block) k_block_of_a(args, a, row_block * MC, pass * KC);
        thread->held = row_block;
        if (STORES_B) b = (float *)args->workspace + (strip * PASSES + pass) * POINTS * B_PLANE;
        else k_block_of_b(args, b, strip * NC, pass * KC);

        i64 depth = K % KC ? MIN(KC, K - pass * KC) : KC;
        k_ahead ahead = k_ahead_of(args, row_block * MC, strip * NC, pass * KC, pass + 1 == end);
        k_place phase = k_place_of(MAKES_IMAGE || MAKES_FILTER ? strip * NC : pass * KC, 1);
        for (i64 point = 0; point < POINTS; point++) {
            i64 steps = k_needs(phase, point) ? depth : 0;
            ahead.stored = STORES_A ? a + (point + 1) * A_PLANE : b + (point + 1) * B_PLANE;
            NO_UNROLL for (i64 column = 0; column < NC; column += NR) {
                NO_UNROLL for (i64 row = 0; row < rows; row += MR, ahead.stored += KC * TILE_STREAMS, ahead.turn++) {
                    float *tile = sums + point * SUMS_PLANE + row * NC + column;
                    k_tile(a + point * A_PLANE + row * TILE_A_ROW, b + point * B_PLANE + column,
                           steps, tile, pass > first, &ahead);
                }
            }
        }
    }
    k_finish_block(args, sums, split, row_block * MC, strip * NC);
}
