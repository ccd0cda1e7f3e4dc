// The jobs of matmul_blocks.h for a matrix product: one for each of SPLITS parts of the depth, in each of the batch.
// If there are several parts, their sums go to the workspace, and a second phase adds them up.

typedef struct {
    const A_TYPE *a;
    const B_TYPE *b;
    i64 a_first, b_first, depth, batch;
    float *partial;
    k_context context;
} k_job;

INLINE k_job k_job_of(const tc_args *args, i64 job) {
    i64 batch = job / SPLITS, step = job % SPLITS * K;
    i64 a_first = A_OFFSET + step * A_STEP, b_first = B_OFFSET + step * B_STEP;
    return (k_job){
        .a = (const A_TYPE *)args->operands[A_OPERAND] + (A_IN_BLOCKS ? 0 : a_first),
        .b = (const B_TYPE *)args->operands[B_OPERAND] + (B_IN_BLOCKS ? 0 : b_first),
        .a_first = a_first,
        .b_first = b_first,
        .depth = MIN(K, WHOLE_K - step),
        .batch = batch,
        .partial = SPLITS > 1 ? (float *)args->workspace + job * M * N : 0,
        .context = k_prepare(args),
    };
}

INLINE void k_put(const k_job *job, i64 row, i64 column, vf sums, int n) {
    __attribute__((unused)) i64 batch = job->batch;
    if (SPLITS > 1) vstoren(job->partial + row * N + column, sums, n);
    else k_finish(job->context, BATCH_POSITIONS row, column, sums, n);
}

INLINE void k_prefetch_put(const k_job *job, i64 row, i64 column) {
    __attribute__((unused)) i64 batch = job->batch;
    if (SPLITS == 1) k_prefetch(job->context, BATCH_POSITIONS row, column);
}

// The second phase. A task adds up the parts of TOTAL_ROWS rows of one product, and runs the epilogue.
OUTLINE void k_total(const tc_args *args, i64 task, tc_thread *thread) {
    k_context context = k_prepare(args);
    i64 batch = task / CEIL_DIV(M, TOTAL_ROWS), top = task % CEIL_DIV(M, TOTAL_ROWS) * TOTAL_ROWS;
    const float *partial = (const float *)args->workspace + batch * SPLITS * M * N;
    for (i64 row = top; row < MIN(top + TOTAL_ROWS, M); row++) {
        for (i64 column = 0; column < N; column += VL) {
            int n = MIN(VL, N - column);
            vf sum = {0};
            for (i64 split = 0; split < SPLITS; split++) sum += vloadn(partial + (split * M + row) * N + column, n);
            k_finish(context, BATCH_POSITIONS row, column, sum, n);
        }
    }
}
