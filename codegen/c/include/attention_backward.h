// Attention's gradient. It recomputes the softmax's weights from the scores and the saved logs of their sums.
// Below, d_x is the gradient with respect to x.
//
// A job has one head of keys, and every PARTS-th of the blocks of queries that read it. It adds each block's part of
// the gradients of the keys and values to KEY_SUMS and VALUE_SUMS. Those are DK and DV themselves or, if STAGED, f32
// arrays in the workspace, one for each part, which a second phase adds up.

typedef struct {
    vf queries[VECTORS][D], d_out[VECTORS][E], d_queries[VECTORS][D]; // transposed: a query in each lane
    vf query_rows[GROUP][D / VL], d_out_rows[GROUP][E / VL];          // not transposed
    vf log_sum[LOG_SUM_PARTS][VECTORS], mean[VECTORS];                // mean is a query's dot product of OUT and DOUT
} k_group;

typedef struct {
    k_scores weights, d_scores;
    k_block block, d_block;
#if PAIRED // these two are needed with their pairs both ways
    vf keys_down[KEY_BLOCK / 2][D / VL], d_scores_down[KEY_BLOCK / 2][VECTORS];
#define KEYS_DOWN state->keys_down
#define D_SCORES_DOWN state->d_scores_down
#else
#define KEYS_DOWN state->block.keys
#define D_SCORES_DOWN state->d_scores
#endif
    k_group groups[GROUPS];
    k_ahead ahead;
} k_state;
_Static_assert(sizeof(k_state) <= MEMORY_BYTES, "attention's memory");

// Loads a group of queries.
INLINE void k_start(const tc_args *args, k_group *group, i64 b, i64 h, i64 query) {
    i64 rows = MIN(GROUP, QUERIES - query);
    COPY_ROWS(group->query_rows, Q, b, h, query, rows, DEPTH, 1.0f)
    COPY_ROWS(group->d_out_rows, DOUT, b, h, query, rows, WIDTH, 1.0f)
    MOVE_GROUP(LOAD_TILE, group->queries, Q, b, h, query, DEPTH)
    MOVE_GROUP(LOAD_TILE, group->d_out, DOUT, b, h, query, WIDTH)
    const float *log_sums = (const float *)args->operands[LOG_SUMS];
    log_sums += ((b * HEADS + h) * QUERIES + query) * LOG_SUM_PARTS;
    for (i64 row = 0; row < GROUP; row++) {
        i64 t = MIN(row, rows - 1);
        const OUT_TYPE *out = AT(OUT, b, h, query + t);
        vf sum = WIDTH % VL ? VLOADN(out + WIDTH / VL * VL, WIDTH % VL) * group->d_out_rows[t][WIDTH / VL] : vsplat(0);
        for (i64 i = 0; i < WIDTH / VL; i++) sum = vfma(VLOADN(out + i * VL, VL), group->d_out_rows[t][i], sum);
        ((float *)group->mean)[row] = vsum(sum);
        for (int i = 0; i < LOG_SUM_PARTS; i++) ((float *)group->log_sum[i])[row] = log_sums[t * LOG_SUM_PARTS + i];
    }
    PAIR_COLUMNS(group->queries, DEPTH);
    PAIR_COLUMNS(group->d_out, WIDTH);
    PAIR_DOWN(group->query_rows, group->query_rows, rows);
    PAIR_DOWN(group->d_out_rows, group->d_out_rows, rows);
}

// Adds the part of all three gradients that comes from one group of queries and one block of keys.
INLINE void k_attend(const tc_args *args, k_state *state, k_group *group, k_place at, k_draws random) {
    k_score(args, &state->ahead, state->weights, &state->block, BY_COLUMN(group->queries), at);
    PRODUCT(&state->ahead, at.keys, .c = BY_KEY(state->d_scores), .fresh = 1, ACROSS(state->block.values),
            .b = BY_COLUMN(group->d_out), .depth = WIDTH);
    for (i64 s = 0; s < at.keys; s++) UNROLL for (int j = 0; j < VECTORS; j++) {
        vf score = state->weights[s][j];
        UNROLL for (int i = 0; i < LOG_SUM_PARTS; i++) score -= group->log_sum[i][j];
        vf weight = k_exp(score);
        vf keep = DROPOUT > 0 ? vselect(k_kept(random, at, s, j), vsplat(KEEP), vsplat(0)) : vsplat(1);
        state->weights[s][j] = weight * keep;
        state->d_scores[s][j] = weight * (state->d_scores[s][j] * keep - group->mean[j]);
    }
    PAIR_DOWN(D_SCORES_DOWN, state->d_scores, at.keys);
    PAIR_ACROSS(state->d_scores, at.keys);
    PAIR_ACROSS(state->weights, at.keys);
    PRODUCT(&state->ahead, DEPTH, .c = BY_COLUMN(group->d_queries), .fresh = at.key == 0, .of_keys = 1,
            DOWN(KEYS_DOWN), .b = BY_KEY(D_SCORES_DOWN), .depth = at.keys);
    i64 rows = MIN(GROUP, QUERIES - at.query);
    NO_UNROLL for (i64 i = 0; i * VL < DEPTH; i += VECTORS) {
        k_vectors sums = {&state->d_block.keys[0][i], D / VL, 1}, queries = {&group->query_rows[0][i], D / VL, 1};
        PRODUCT(&state->ahead, at.keys, .c = sums, ACROSS(state->d_scores), .b = queries, .depth = rows);
    }
    NO_UNROLL for (i64 i = 0; i * VL < WIDTH; i += VECTORS) {
        k_vectors sums = {&state->d_block.values[0][i], E / VL, 1}, d_out = {&group->d_out_rows[0][i], E / VL, 1};
        PRODUCT(&state->ahead, at.keys, .c = sums, ACROSS(state->weights), .b = d_out, .depth = rows);
    }
}

#if STAGED
#define KEY_SUMS(job, s) ((float *)((char *)args->workspace + SLOTS_BYTES) + ((job)*KEYS + (s)) * (DEPTH + WIDTH))
#define VALUE_SUMS(job, s) (KEY_SUMS(job, s) + DEPTH)
#else
#define KEY_SUMS(job, s) AT(DK, (job) / KEY_HEADS, (job) % KEY_HEADS, s)
#define VALUE_SUMS(job, s) AT(DV, (job) / KEY_HEADS, (job) % KEY_HEADS, s)
#endif

// Runs a statement for each vector of a row, which starts at element i and has n lanes.
#define ALONG(width, statement)                                          \
    for (i64 i = 0, n = VL; i + VL <= (width); i += VL) statement;       \
    if ((width) % VL) {                                                  \
        const i64 i = (width) / VL * VL, n = (width) % VL;               \
        statement;                                                       \
    }
#define ADD_ROW(sums, fresh, row, width, factor) \
    ALONG(width, VSTOREN(sums + i, row[i / VL] * (factor) + (fresh ? vsplat(0) : VLOADN(sums + i, n)), n))

// Queues for prefetching what is needed after the keys that start at `key`, in the block of queries numbered `visit`.
INLINE void k_look_ahead(const tc_args *args, k_ahead *ahead, i64 visit, i64 key) {
    k_job now = k_job_at(visit), next = k_job_at(MIN(visit + PARTS, JOBS / PARTS * SHARING * BLOCKS - 1));
    ahead->count = ahead->rows = 0;
    if (key == 0) {
        QUEUE_ROWS(ahead, Q, next.b, next.h, next.first, next.end - next.first);
        QUEUE_ROWS(ahead, OUT, next.b, next.h, next.first, next.end - next.first);
        QUEUE_ROWS(ahead, DOUT, next.b, next.h, next.first, next.end - next.first);
        QUEUE_ROWS(ahead, DQ, now.b, now.h, now.first, now.end - now.first);
    }
    i64 keys = k_visible(key + KEY_BLOCK, now.end);
    if (keys > 0) k_queue_block(args, ahead, now.b, now.h / SHARING, key + KEY_BLOCK, keys);
    else k_queue_block(args, ahead, next.b, next.h / SHARING, 0, k_visible(0, next.end));
    if (!STAGED) {
        QUEUE_ROWS(ahead, DV, now.b, now.h / SHARING, key, k_visible(key, KEYS));
        QUEUE_ROWS(ahead, DK, now.b, now.h / SHARING, key, k_visible(key, KEYS));
    }
    k_set_pace(ahead, now.first, now.end, key,
               CEIL_DIV(MIN(KEYS, KEY_BLOCK) * (2 + (D + E) / GROUP) + DEPTH, TILE_ROWS));
}

static void k_run(const tc_args *args, i64 task, tc_thread *thread) {
    k_state *state = k_memory(args, task, thread);
    k_draws random = k_random(args);
    for (i64 job = JOBS * task / TASKS; job < JOBS * (task + 1) / TASKS; job++) {
        i64 b = job / PARTS / KEY_HEADS, head = job / PARTS % KEY_HEADS;
        for (i64 block = job % PARTS; block < SHARING * BLOCKS; block += PARTS) {
            i64 h = head * SHARING + block / BLOCKS, first = block % BLOCKS * BLOCK, end = MIN(first + BLOCK, QUERIES);
            k_group *group = state->groups;
            for (i64 query = first; query < end; query += GROUP) k_start(args, group++, b, h, query);

            int fresh = block < PARTS; // the job's first block initialises the sums of every key, even a hidden one
            for (i64 key = 0, keys; (keys = k_visible(key, fresh ? KEYS : end)) > 0; key += KEY_BLOCK) {
                k_load_block(args, &state->block, b, head, key, keys);
                PAIR_DOWN(KEYS_DOWN, state->block.keys, keys);
                PAIR_ACROSS(state->block.keys, keys);
                PAIR_ACROSS(state->block.values, keys);
                k_look_ahead(args, &state->ahead, job / PARTS * SHARING * BLOCKS + block, key);
                __builtin_memset(&state->d_block, 0, sizeof state->d_block);
                group = state->groups;
                for (i64 query = first; query < end; query += GROUP, group++) {
                    k_place at = {b, h, query, key, k_visible(key, query + GROUP)};
                    if (at.keys > 0) k_attend(args, state, group, at, random);
                }
                for (i64 s = 0; s < keys; s++) {
                    ADD_ROW(KEY_SUMS(job, key + s), fresh, state->d_block.keys[s], DEPTH, SCALE)
                    ADD_ROW(VALUE_SUMS(job, key + s), fresh, state->d_block.values[s], WIDTH, 1.0f)
                }
            }
            group = state->groups;
            for (i64 query = first; query < end; query += GROUP, group++)
                MOVE_GROUP(STORE_TILE, group->d_queries, DQ, b, h, query, DEPTH)
        }
    }
}

#if STAGED
INLINE vf k_total(const float *first, int n) {
    vf sum = vloadn(first, n);
    for (i64 part = 1; part < PARTS; part++) sum += vloadn(first + part * KEYS * (DEPTH + WIDTH), n);
    return sum;
}

// The second phase adds up the parts' sums, into DK and DV.
static void k_gather(const tc_args *args, i64 task, tc_thread *thread) {
    const i64 rows = JOBS / PARTS * KEYS;
    for (i64 row = rows * task / TASKS; row < rows * (task + 1) / TASKS; row++) {
        i64 head = row / KEYS, s = row % KEYS;
        ALONG(DEPTH, VSTOREN(AT(DK, head / KEY_HEADS, head % KEY_HEADS, s) + i,
                             k_total(KEY_SUMS(head * PARTS, s) + i, n), n))
        ALONG(WIDTH, VSTOREN(AT(DV, head / KEY_HEADS, head % KEY_HEADS, s) + i,
                             k_total(VALUE_SUMS(head * PARTS, s) + i, n), n))
    }
}
#endif
