// The jobs of matmul_blocks.h for a convolution that makes features, or an image's gradient: a product of the patches
// [pixel, (tap, channel)] and the filter [(tap, channel), result's channel]. There is a job for each group and for
// each coset of conv.h.

typedef struct {
    const A_TYPE *a, *source;
    const B_TYPE *b;
    i64 depth, first_pixel, group, coset;
    window rows, columns;
    k_context context;
} k_job;

INLINE k_job k_job_of(const tc_args *args, i64 job) {
    i64 group = job / COSETS, coset = job % COSETS;
    window rows = k_rows(coset / STRIDE_W), columns = k_columns(coset % STRIDE_W);
    const B_TYPE *filter = TAPS > 1 || MERGES ? args->workspace : args->operands[FILTER_OPERAND];
    return (k_job){
        .source = (const A_TYPE *)args->operands[SOURCE_OPERAND] + group * PATCH_CHANNELS,
        .b = filter + (group * TAPS + k_first_tap(rows, columns)) * PATCH_CHANNELS * N,
        .depth = rows.taps * columns.taps * PATCH_CHANNELS,
        .group = group,
        .coset = coset,
        .rows = rows,
        .columns = columns,
        .context = k_prepare(args),
    };
}

// The result's pixel for a row of the product, or -1 if this coset's grid ends before it.
INLINE i64 k_pixel(const k_job *job, uint64_t row) {
    if (COSETS == 1) return row;
    i64 y = row / GRID_W % GRID_H * STRIDE_H + job->coset / STRIDE_W,
        x = row % GRID_W * STRIDE_W + job->coset % STRIDE_W;
    return y < IMAGE_H && x < IMAGE_W ? ((i64)(row / (GRID_W * GRID_H)) * IMAGE_H + y) * IMAGE_W + x : -1;
}

// One result, from the channels of its own group alone.
OUTLINE float k_unmerged(const k_job *job, i64 row, i64 column) {
    const i64 channels = PATCH_CHANNELS / MERGED, first = column / (N / MERGED) * channels;
    float sum = 0;
    for (i64 tap = 0; tap < job->rows.taps * job->columns.taps; tap++) {
        i64 y = row / GRID_W % GRID_H * PATCH_STRIDE_H + job->rows.first + tap / job->columns.taps * PATCH_DILATION_H;
        i64 x = row % GRID_W * PATCH_STRIDE_W + job->columns.first + tap % job->columns.taps * PATCH_DILATION_W;
        i64 pixel = (row / (GRID_W * GRID_H) * SOURCE_H + y) * SOURCE_W + x;
        int inside = y >= 0 && y < SOURCE_H && x >= 0 && x < SOURCE_W;
        for (i64 channel = first; channel < first + channels; channel++) {
            float element = inside ? LOAD(job->source + pixel * GROUPS * PATCH_CHANNELS + channel) : 0;
            sum += element * LOAD(job->b + (tap * PATCH_CHANNELS + channel) * N + column);
        }
    }
    return sum;
}

INLINE void k_put(const k_job *job, i64 row, i64 column, vf sums, int n) {
    // The zeros between merged groups make a NaN of another group's NaN or infinity.
    if (MERGES && vany(sums != sums)) {
        for (int i = 0; i < n; i++) {
            if (sums[i] != sums[i]) sums[i] = k_unmerged(job, row, column + i);
        }
    }
    i64 pixel = k_pixel(job, row);
    if (COSETS == 1 || pixel >= 0) k_finish(job->context, pixel, job->group * N + column, sums, n);
}

INLINE void k_prefetch_put(const k_job *job, i64 row, i64 column) {
    k_prefetch(job->context, k_pixel(job, row), job->group * N + column);
}

// The kernel's first phase repacks the filter as B, in the workspace. A task takes VL channels of the features.
#define ARRANGE_TASKS (GROUPS * CEIL_DIV(GROUP_FEATURES, VL))
#if MERGES

// Between the groups that were merged into one, B has zeros.
OUTLINE void k_arrange(const tc_args *args, i64 task, tc_thread *thread) {
    const i64 channels = GROUP_CHANNELS / MERGED, features = GROUP_FEATURES / MERGED;
    i64 group = task / CEIL_DIV(GROUP_FEATURES, VL), first = task % CEIL_DIV(GROUP_FEATURES, VL) * VL;
    const A_TYPE *filter = (const A_TYPE *)args->operands[FILTER_OPERAND] + group * GROUP_FEATURES * channels * TAPS;
    for (i64 tap = 0; tap < TAPS; tap++) {
        float *to =
            (float *)args->workspace + (group * TAPS + (MAKES_IMAGE ? k_place_of_tap(tap) : tap)) * PATCH_CHANNELS * N;
        for (i64 feature = first; feature < MIN(first + VL, GROUP_FEATURES); feature++) {
            for (i64 channel = 0; channel < GROUP_CHANNELS; channel++) {
                int joined = channel / channels == feature / features;
                float weight = joined ? LOAD(filter + (feature * channels + channel % channels) * TAPS + tap) : 0;
                to[MAKES_IMAGE ? feature * N + channel : channel * N + feature] = weight;
            }
        }
    }
}

#else

OUTLINE void k_arrange(const tc_args *args, i64 task, tc_thread *thread) {
    i64 group = task / CEIL_DIV(GROUP_FEATURES, VL), first = task % CEIL_DIV(GROUP_FEATURES, VL) * VL;
    i64 features = MIN(VL, GROUP_FEATURES - first), row = GROUP_CHANNELS * TAPS;
    const A_TYPE *filter = (const A_TYPE *)args->operands[FILTER_OPERAND] + (group * GROUP_FEATURES + first) * row;
    float *to = (float *)args->workspace + group * GROUP_FEATURES * row;
    vf x[VL];
    if (!MAKES_IMAGE) {
        for (i64 at = 0; at < row; at += VL) {
            i64 n = MIN(VL, row - at);
            LOAD_TRANSPOSED(x, filter + at, row, features, n);
            for (i64 i = 0; i < n; i++) {
                i64 channel = (at + i) / TAPS, tap = (at + i) % TAPS;
                vstoren(to + (tap * GROUP_CHANNELS + channel) * N + first, x[i], features);
            }
        }
        return;
    }
    for (i64 tap = 0; tap < TAPS; tap += VL) {
        i64 taps = MIN(VL, TAPS - tap), places[VL];
        NO_UNROLL for (i64 i = 0; i < taps; i++) places[i] = k_place_of_tap(tap + i) * GROUP_FEATURES + first;
        for (i64 feature = 0; feature < features; feature++) {
            for (i64 channel = 0; channel < N; channel += VL) {
                i64 n = MIN(VL, N - channel);
                LOAD_TRANSPOSED(x, filter + feature * row + channel * TAPS + tap, TAPS, n, taps);
                NO_UNROLL for (i64 i = 0; i < taps; i++) vstoren(to + (places[i] + feature) * N + channel, x[i], n);
            }
        }
    }
}

#endif
