// Attention with an online softmax: each query keeps its largest score so far (top), and its sums are scaled down
// when that grows.

typedef struct {
    vf queries[VECTORS][D], out[VECTORS][E], top[VECTORS], sum[VECTORS];
} k_group;

typedef struct {
    k_scores scores;
    k_block block;
    k_group groups[GROUPS];
    k_ahead ahead;
} k_state;
_Static_assert(sizeof(k_state) <= MEMORY_BYTES, "attention's memory");

// Adds one block of keys to the sums of a group of queries.
INLINE void k_attend(const tc_args *args, k_state *state, k_group *group, k_place at, k_draws random) {
    k_score(args, &state->ahead, state->scores, &state->block, BY_COLUMN(group->queries), at);
    vf top[VECTORS], shift[VECTORS], factor[VECTORS], sum[VECTORS];
    UNROLL for (int j = 0; j < VECTORS; j++) top[j] = group->top[j];
    for (i64 s = 0; s < at.keys; s++)
        UNROLL for (int j = 0; j < VECTORS; j++) top[j] = vgreater(state->scores[s][j], top[j]);
    UNROLL for (int j = 0; j < VECTORS; j++) {
        shift[j] = vselect(top[j] == -INF, vsplat(0), top[j]);
        factor[j] = k_exp(group->top[j] - shift[j]);
        sum[j] = group->sum[j] * factor[j];
    }
    for (i64 s = 0; s < at.keys; s++) UNROLL for (int j = 0; j < VECTORS; j++) {
        vf weight = k_exp(state->scores[s][j] - shift[j]);
        sum[j] += weight;
        state->scores[s][j] = DROPOUT > 0 ? vselect(k_kept(random, at, s, j), weight, vsplat(0)) : weight;
    }
    UNROLL for (int j = 0; j < VECTORS; j++) group->top[j] = top[j], group->sum[j] = sum[j];
    PAIR_DOWN(state->scores, state->scores, at.keys);
    PRODUCT(&state->ahead, WIDTH, .c = BY_COLUMN(group->out), .fresh = at.key == 0, .factor = factor,
            DOWN(state->block.values), .b = BY_KEY(state->scores), .depth = at.keys);
}

// Normalises and stores a group's results, and saves the logs of the sums. A query that sees no key gives zeros.
INLINE void k_finish(const tc_args *args, k_group *group, i64 b, i64 h, i64 query) {
    float *log_sums = (float *)args->operands[LOG_SUMS] + (b * HEADS + h) * QUERIES * LOG_SUM_PARTS;
    for (i64 j = 0, t = query; j < VECTORS && t < QUERIES; j++, t += VL) {
        vi empty = group->sum[j] == 0;
        vf factor = vselect(empty, vsplat(0), KEEP / group->sum[j]);
        for (i64 e = 0; e < WIDTH; e++) group->out[j][e] *= factor;
        vf top = vselect(empty, vsplat(INF), group->top[j]), rest = vselect(empty, vsplat(0), log_f32(group->sum[j]));
        int n = MIN(VL, QUERIES - t);
        if (LOG_SUM_PARTS == 1) vstoren(log_sums + t, top + rest, n);
        else scatter_f32(log_sums + 2 * t, 2, top, n), scatter_f32(log_sums + 2 * t + 1, 2, rest, n);
    }
    MOVE_GROUP(STORE_TILE, group->out, OUT, b, h, query, WIDTH)
}

// Queues for prefetching what is needed after the block of keys that starts at `key`.
INLINE void k_look_ahead(const tc_args *args, k_ahead *ahead, i64 job, i64 key) {
    k_job now = k_job_at(job), next = k_job_at(MIN(job + 1, JOBS - 1));
    ahead->count = ahead->rows = 0;
    if (key == 0) {
        QUEUE_ROWS(ahead, Q, next.b, next.h, next.first, next.end - next.first);
        QUEUE_ROWS(ahead, OUT, now.b, now.h, now.first, now.end - now.first);
    }
    i64 keys = k_visible(key + KEY_BLOCK, now.end);
    if (keys > 0) k_queue_block(args, ahead, now.b, now.h / SHARING, key + KEY_BLOCK, keys);
    else k_queue_block(args, ahead, next.b, next.h / SHARING, 0, k_visible(0, next.end));
    k_set_pace(ahead, now.first, now.end, key, CEIL_DIV(MIN(KEYS, KEY_BLOCK) + WIDTH, TILE_ROWS));
}

static void k_run(const tc_args *args, i64 task, tc_thread *thread) {
    k_state *state = k_memory(args, task, thread);
    k_draws random = k_random(args);
    for (i64 job = JOBS * task / TASKS; job < JOBS * (task + 1) / TASKS; job++) {
        k_job now = k_job_at(job);
        i64 b = now.b, h = now.h, first = now.first, end = now.end;
        k_group *group = state->groups;
        for (i64 query = first; query < end; query += GROUP, group++) {
            MOVE_GROUP(LOAD_TILE, group->queries, Q, b, h, query, DEPTH)
            PAIR_COLUMNS(group->queries, DEPTH);
            for (int j = 0; j < VECTORS; j++) group->top[j] = vsplat(-INF), group->sum[j] = vsplat(0);
        }
        for (i64 key = 0; k_visible(key, end) > 0; key += KEY_BLOCK) {
            k_load_block(args, &state->block, b, h / SHARING, key, k_visible(key, end));
            PAIR_ACROSS(state->block.keys, k_visible(key, end));
            PAIR_DOWN(state->block.values, state->block.values, k_visible(key, end));
            k_look_ahead(args, &state->ahead, job, key);
            group = state->groups;
            for (i64 query = first; query < end; query += GROUP, group++) {
                k_place at = {b, h, query, key, k_visible(key, query + GROUP)};
                if (at.keys > 0) k_attend(args, state, group, at, random);
            }
        }
        group = state->groups;
        for (i64 query = first; query < end; query += GROUP, group++) k_finish(args, group, b, h, query);
    }
}
