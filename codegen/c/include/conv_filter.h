// The jobs of matmul_blocks.h for a filter's gradient: a product of the features [feature, pixel] and the patches
// [pixel, (tap, channel)]. There is a job for each group and for each of SPLITS parts of the pixels. Their sums go to
// the workspace, and conv_total.h adds them up.

typedef struct {
    const A_TYPE *a, *b, *source;
    i64 depth, first_pixel;
    window rows, columns;
    float *partial;
} k_job;

INLINE k_job k_job_of(const tc_args *args, i64 job) {
    i64 group = job % GROUPS, first = job / GROUPS * K;
    const A_TYPE *image = (const A_TYPE *)args->operands[SOURCE_OPERAND] + group * GROUP_CHANNELS;
    return (k_job){
        .a = (const A_TYPE *)args->operands[FEATURES_OPERAND] + first * A_STEP + group * M,
        .b = image,
        .source = image,
        .depth = MIN(K, IMAGES * GRID_H * GRID_W - first),
        .first_pixel = first,
        .rows = {FILTER_H, -PADDING_H, 0},
        .columns = {FILTER_W, -PADDING_W, 0},
        .partial = (float *)args->workspace + job * M * N,
    };
}

INLINE void k_put(const k_job *job, i64 row, i64 column, vf sums, int n) {
    vstoren(job->partial + row * N + column, sums, n);
}
INLINE void k_prefetch_put(const k_job *job, i64 row, i64 column) { FETCH_LINE(job->partial + row * N + column); }
