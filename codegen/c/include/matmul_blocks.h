// A blocked product: JOBS products of A [M, K] and B [K, N].
//
// A task computes MC rows of a strip of NC columns, in passes over KC steps of the depth. A pass keeps its block of B
// in the second-level cache, and goes through A's rows, MR at a time. Between passes the sums are kept in scratch.
// If there is only one pass, a thread's next task in the same strip reuses B's packed block. With more, it takes
// up to TOGETHER tasks at once for that purpose. So few threads get tall blocks, and many still get enough tasks.
// A tile at an edge moves back to overlap its neighbour, so that all tiles have the same shape, MR x NR.
//
// matmul_plan.go chooses the sizes. The kernel supplies
//
//   k_job k_job_of(args, i64 job)           with the fields a, b and depth, which is at most K
//   k_put(job, row, column, vf, n)          which takes n finished sums
//   k_prefetch_put(job, row, column)        which prefetches what k_put will touch
//   k_gather(job, to, pixel, first, count)  if GATHERS_A or GATHERS_B, which copies a part of one row of that operand

// n rows of an A that is stored by columns, at one step or at a pair of them.
INLINE vf k_column_of_a(const k_job *job, i64 at, int has_second, int n) {
#if PAIRED
    return pairs_across(job->a, at, A_STEP, has_second, n, FORMAT_OF(A_STORED));
#else
    return load_as(job->a, at, n, FORMAT_OF(A_FORMAT));
#endif
}

// Gives each tile's rows of such an A a panel of their own, which then fits the first-level cache. A store may run on
// into the next step's floats, which are written after it.
INLINE void k_pack_columns(const k_job *job, float *to, i64 row, i64 end, i64 step, i64 depth) {
    i64 at = A_FIRST(job) + step * A_STEP;
    int is_inside = row + AC - MR + ROUND_UP(MR, VL) <= M; // so whole vectors may be loaded
    NO_UNROLL for (; depth > 0; depth -= SPAN, at += SPAN * A_STEP, to += MR) {
        if (is_inside && depth >= SPAN) {
            UNROLL for (i64 top = 0; top < AC; top += MR) UNROLL for (i64 i = 0; i < MR; i += VL) {
                vstore(to + top / MR * A_PANEL + i, k_column_of_a(job, at + row + top + i, 1, VL));
            }
            continue;
        }
        NO_UNROLL for (i64 top = row; top < end; top += MR) UNROLL for (i64 i = 0; i < MR; i += VL) {
            vf x = k_column_of_a(job, at + MIN(top, M - MR) + i, depth > 1, MIN(VL, MR - i));
            vstore(to + (top - row) / MR * A_PANEL + i, x);
        }
    }
}

// Any other A is packed by k_pack_a, one tile's rows at a time: then AC is MR.
#if PAIRED

INLINE void k_pack_a(const k_job *job, float *to, i64 row, i64 step, i64 depth) {
#if GATHERS_A
    for (i64 i = 0; i < MR; i++, to += A_WIDTH) {
        k_gather(job, (k_packed *)to, row + i, step, depth);
        if (depth % 2) ((k_packed *)to)[depth] = 0;
    }
#else
    pack_panels panels = {to, A_WIDTH, 0};
    i64 first = A_FIRST(job) + row * A_ROW + step * A_STEP;
    PAIR(panels, A_STORED, 1, job->a, first, MR, A_ROW, depth, A_STEP);
#endif
}

INLINE void k_pack_b(const k_job *job, float *to, i64 column, i64 columns, i64 step, i64 depth) {
#if GATHERS_B
    k_packed rows[2][NC + 2 * VL];
    for (i64 i = 0; i < depth; i += 2, to += TILE_B_STEP) {
        i64 count = MIN(2, depth - i);
        for (i64 j = 0; j < count; j++) k_gather(job, rows[j], step + i + j, column, columns);
        pair_along_bf16((pack_panels){to, NC, 0}, (pack_source){rows, 0, columns, count, 1, NC + 2 * VL});
    }
#else
    pack_panels panels = {to, NR, PANEL_FLOATS};
    i64 first = B_FIRST(job) + step * B_STEP + column * B_COLUMN;
    PAIR(panels, B_STORED, 0, job->b, first, columns, B_COLUMN, depth, B_STEP);
#endif
}

#else

INLINE void k_pack_a(const k_job *job, float *to, i64 row, i64 step, i64 depth) {
#if GATHERS_A
    for (i64 i = 0; i < MR; i++) k_gather(job, to + i * A_WIDTH, row + i, step, depth);
#else
    i64 first = A_FIRST(job) + row * A_ROW + step * A_STEP;
    pack_panels panels = {to, A_WIDTH, 0};
    if (A_STEP == 1) PACK(panels, A_FORMAT, job->a, first, depth, 1, MR, A_ROW);
    else pack_strided(panels, (pack_source){job->a, first, depth, MR, A_STEP, A_ROW}, FORMAT_OF(A_FORMAT));
#endif
}

INLINE void k_pack_b(const k_job *job, float *to, i64 column, i64 columns, i64 step, i64 depth) {
#if GATHERS_B
    for (i64 i = 0; i < depth; i++) k_gather(job, to + i * TILE_B_STEP, step + i, column, columns);
#elif DOTS
    pack_panels panels = {to, TILE_B_COLUMN, 0};
    PACK(panels, B_FORMAT, job->b, B_FIRST(job) + step * B_STEP, depth, B_STEP, N, B_COLUMN);
#else
    pack_panels panels = {to, NR, PANEL_FLOATS};
    i64 first = B_FIRST(job) + step * B_STEP + column * B_COLUMN;
    PACK(panels, B_FORMAT, job->b, first, columns, B_COLUMN, depth, B_STEP);
#endif
}

#endif

// Gives a tile's sums to k_put. It copies the job, so that the compiler knows that no store changes it.
OUTLINE void k_finish_tile(const k_job *shared, const float *sums, i64 row, i64 column) {
    const k_job job = *shared;
    i64 end = MIN(row + MR, M), columns = N % NR ? MIN(NR, N - column) : NR;
    NO_UNROLL for (; row < end; row++, sums += NR) {
        if (N % NR == 0 && LIGHT_EPILOGUE) {
            UNROLL for (i64 j = 0; j < NR; j += VL) k_put(&job, row, column + j, vload(sums + j), VL);
        } else {
            NO_UNROLL for (i64 j = 0; j < columns; j += VL) {
                k_put(&job, row, column + j, vload(sums + j), N % VL ? MIN(VL, columns - j) : VL);
            }
        }
    }
}

static void k_multiply(const tc_args *args, i64 task, tc_thread *thread) {
    i64 strip = task / ROW_BLOCKS, tasks = TOGETHER > 1 ? thread->tasks : 1;
    const k_job job = k_job_of(args, strip / STRIPS);
    i64 top = task % ROW_BLOCKS * MC, bottom = MIN(top + tasks * MC, M);
    i64 left = strip % STRIPS * NC, right = MIN(left + NC, N);
    float *b_copy = thread->scratch, *a_copy = b_copy + B_FLOATS, *all_sums = a_copy + A_FLOATS;

    // Each tile prefetches the results of the one below it, so a thread's first row of tiles must be prefetched here.
    if (ONE_PASS && KC >= 16 && NC <= 512 && thread->held < 0) {
        NO_UNROLL for (i64 row = top; row < top + MR; row++) {
            NO_UNROLL for (i64 column = left; column < right; column += LINE_FLOATS) k_prefetch_put(&job, row, column);
        }
    }
    i64 step = 0;
    do {
        i64 depth = MIN(KC, job.depth - step);
        int finishes = ONE_PASS || step + KC >= job.depth;
        if (PACKS_B && !(ONE_PASS && thread->held == strip)) k_pack_b(&job, b_copy, left, right - left, step, depth);
        thread->held = strip;

        // With one pass, all tasks of a strip take turns to prefetch B. With more, the last of those run together does.
        i64 b_turn = ONE_PASS ? top / MR * PANELS * ROUNDS : -(tasks - 1) * B_TURNS;
        k_ahead ahead = {.job = &job, .finishes = finishes, .b_turn = b_turn};
        if (!finishes) ahead.b = job.b + (step + KC) * B_STEP + left * B_COLUMN;
        else if (right < N && (ONE_PASS || bottom == M)) ahead.b = job.b + right * B_COLUMN;

        float *sums = all_sums;
        for (i64 row = top; row < bottom; row += MR) {
            i64 tile_row = M % MR ? MIN(row, M - MR) : row;
            if ((row - top) % AC == 0) {
                if (PACKS_A && A_BY_STEPS) k_pack_columns(&job, a_copy, row, MIN(row + AC, bottom), step, depth);
                else if (PACKS_A) k_pack_a(&job, a_copy, tile_row, step, depth);
                if (row + AC < bottom) ahead.a = job.a + (row + AC) * A_ROW + step * A_STEP;
                else if (!finishes) ahead.a = job.a + top * A_ROW + (step + KC) * A_STEP;
                else ahead.a = job.a + (bottom < M ? bottom : 0) * A_ROW;
                ahead.a_turn = 0;
            }
            const float *a = PACKS_A ? a_copy + (row - top) % AC / MR * A_PANEL
                                     : (const float *)(job.a + tile_row * A_ROW + step * A_STEP);
            ahead.row = row + MR;
            for (i64 column = left; column < right; column += NR) {
                i64 tile_column = !PACKS_B && N % NR != 0 ? MIN(column, N - NR) : column;
                const void *b = PACKS_B ? (void *)(b_copy + (column - left) / NR * PANEL_FLOATS)
                                        : job.b + step * B_STEP + tile_column;
                ahead.column = column;
                k_tile(a, b, CEIL_DIV(depth, SPAN), sums, !ONE_PASS && step > 0, &ahead);
                if (finishes) k_finish_tile(&job, sums + (row - tile_row) * NR + column - tile_column, row, column);
                ahead.a_turn += ROUNDS, ahead.b_turn += ROUNDS;
                if (!ONE_PASS) sums += MR * NR;
            }
        }
        step += KC;
    } while (!ONE_PASS && step < job.depth);
}
