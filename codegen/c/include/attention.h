// What attention and its gradient share. attention.go defines the sizes and the views:
//
//   Q [batch, HEADS, QUERIES, DEPTH]      K [batch, KEY_HEADS, KEYS, DEPTH]
//   OUT [batch, HEADS, QUERIES, WIDTH]    V [batch, KEY_HEADS, KEYS, WIDTH]
//
// Queries lie along the lanes, a GROUP at a time, and scores are stored with a row for each key. So the softmax needs
// no sum across lanes, keys and values are never transposed, and a head may have any width. A job holds BLOCK queries,
// and goes through the keys KEY_BLOCK at a time.
//
// If PAIRED, the products are those of pairs.h. Each operand is then made as floats, and paired where it lies.

#define VECTORS (QUERIES <= VL ? 1 : 2)
#define GROUP (VECTORS * VL)
#define GROUPS CEIL_DIV(BLOCK, GROUP)
#define BLOCKS CEIL_DIV(QUERIES, BLOCK)
#define SHARING (HEADS / KEY_HEADS) // heads of queries that read one head of keys
#define TILE_ROWS (VREGS / 4)
#define PADDED(width) ROUND_UP(width, PAIRED ? 2 * VL : MAX(GROUP, TILE_ROWS))
#define D PADDED(DEPTH)
#define E PADDED(WIDTH)

// The row of a view at a batch, a head and a position.
#define AT(view, b, h, t) \
    ((view##_TYPE *)args->operands[view##_OPERAND] + (b)*view##_BATCH + (h)*view##_HEAD + (t)*view##_ROW)

// A block of one head's queries.
typedef struct {
    i64 b, h, first, end;
} k_job;

INLINE k_job k_job_at(i64 number) {
    i64 first = number % BLOCKS * BLOCK;
    return (k_job){number / BLOCKS / HEADS, number / BLOCKS % HEADS, first, MIN(first + BLOCK, QUERIES)};
}

typedef vf k_scores[KEY_BLOCK][VECTORS];

// Vector j of row m of a matrix is at[m * row + j * next].
typedef struct {
    vf *at;
    i64 row, next;
} k_vectors;

// A queue of rows to prefetch. A head's rows lie far apart, and were often written by another core. The processor's
// own prefetching misses them, so the products prefetch the rows that come next, `pace` of them with each tile.
typedef struct {
    struct {
        const char *next;
        i64 step, rows;
    } runs[8];
    i64 count, rows, pace;
} k_ahead;

INLINE void k_queue_rows(k_ahead *ahead, const void *first, i64 step, i64 rows) {
    if (rows <= 0) return;
    ahead->runs[ahead->count++] = (__typeof__(ahead->runs[0])){first, step, rows};
    ahead->rows += rows;
}

// Queues rows of a view. Those that are queued last are fetched first.
#define QUEUE_ROWS(ahead, view, b, h, first, rows) \
    k_queue_rows(ahead, AT(view, b, h, first), view##_ROW * (i64)sizeof(view##_TYPE), rows)
#define FETCHED_BYTES MIN(512, MAX(DEPTH, WIDTH) * (i64)sizeof(Q_TYPE)) // of each row

// Prefetches the next few rows of the queue.
INLINE void k_fetch(k_ahead *ahead) {
    if (ahead->count == 0) return;
    __auto_type run = &ahead->runs[ahead->count - 1];
    i64 rows = MIN(run->rows, ahead->pace);
    for (const char *row = run->next; row != run->next + rows * run->step; row += run->step) {
        UNROLL for (i64 i = 0; i < FETCHED_BYTES; i += 64) __builtin_prefetch(row + i, 0, 2);
    }
    run->next += rows * run->step;
    if ((run->rows -= rows) == 0) ahead->count--;
}

// A product c = c * factor + a b, in which element (m, k) of a is a[m * a_row + k * a_next]. If
// fresh, c is not read. Factor may be null, for 1. With `of_keys`, a has the keys, and the product needs SCALE.
typedef struct {
    k_vectors c;
    int fresh, of_keys;
    const vf *factor;
    const float *a;
    i64 a_row, a_next;
    k_vectors b;
    i64 depth;
} k_product_args;

// One register tile of a product: `rows` rows from `top` on.
INLINE void k_tile(k_product_args t, i64 top, const int rows) {
    vf sums[2 * TILE_ROWS][VECTORS], *c = t.c.at + top * t.c.row;
    const float *a = t.a + top * t.a_row;
#define EACH_SUM UNROLL for (int m = 0; m < rows; m++) UNROLL for (int j = 0; j < VECTORS; j++)
    EACH_SUM sums[m][j] = vsplat(0);
    NO_UNROLL for (i64 k = 0; k < (PAIRED ? CEIL_DIV(t.depth, 2) : t.depth); k++) {
        EACH_SUM {
            vf x = vsplat(a[m * t.a_row + k * t.a_next]), y = t.b.at[k * t.b.row + j * t.b.next];
            sums[m][j] = PAIRED ? vfma_pairs(x, y, sums[m][j]) : vfma(x, y, sums[m][j]);
        }
    }
    if (PAIRED && t.of_keys) EACH_SUM sums[m][j] *= SCALE;
    if (!t.fresh) {
        EACH_SUM sums[m][j] = vfma(c[m * t.c.row + j * t.c.next], t.factor ? t.factor[j] : vsplat(1), sums[m][j]);
    }
    EACH_SUM c[m * t.c.row + j * t.c.next] = sums[m][j];
}

// Computes the first `rows` rows of a product, rounded up to TILE_ROWS. With 16 registers a tile of 4 rows has too few
// sums to keep the processor busy, so each 12 rows are done as two tiles of 6.
OUTLINE void k_product(k_ahead *ahead, const k_product_args *terms, i64 rows) {
    k_product_args t = *terms;
    i64 top = 0;
    NO_UNROLL for (; VREGS == 16 && top < rows / 12 * 12; top += 6) k_fetch(ahead), k_tile(t, top, 6);
    NO_UNROLL for (; top < rows; top += TILE_ROWS) k_fetch(ahead), k_tile(t, top, TILE_ROWS);
}

#define PRODUCT(ahead, rows, ...) k_product(ahead, &(k_product_args){__VA_ARGS__}, rows)

// The two layouts: scores by key, and a transposed group, vf[VECTORS][padded width].
#define BY_KEY(scores) ((k_vectors){scores[0], VECTORS, 1})
#define BY_COLUMN(group) ((k_vectors){group[0], 1, sizeof group[0] / sizeof(vf)})

// An array of rows as a product's a: as it is (ACROSS), or transposed (DOWN).
#define ACROSS(rows) .a = (const float *)rows, .a_row = sizeof rows[0] / sizeof(float), .a_next = 1
#define DOWN(rows) .a = (const float *)rows, .a_row = 1, .a_next = sizeof rows[0] / sizeof(float)

#if PAIRED
// Pairs each two of `rows` rows of `width` vectors. The result takes the first half of as many rows.
INLINE void k_pair_down(vf *to, const vf *from, i64 rows, const i64 width) {
    for (i64 row = 0; row < rows; row += 2, to += width, from += 2 * width) {
        for (i64 i = 0; i < width; i++) to[i] = vpair_across(from[i], row + 1 < rows ? from[width + i] : vsplat(0));
    }
}

// Pairs the neighbours in each row. The result takes the first half of each.
INLINE void k_pair_across(vf *row, i64 rows, const i64 width) {
    for (; rows > 0; rows--, row += width) {
        for (i64 i = 0; i < width; i += 2) row[i / 2] = vpair_along(row[i], i + 1 < width ? row[i + 1] : vsplat(0));
    }
}
#define PAIR_DOWN(to, from, rows) k_pair_down(to[0], from[0], rows, sizeof from[0] / sizeof(vf))
#define PAIR_ACROSS(array, rows) k_pair_across(array[0], rows, sizeof array[0] / sizeof(vf))
#define PAIR_COLUMNS(group, width) for (int j = 0; j < VECTORS; j++) k_pair_down(group[j], group[j], width, 1)
#else
#define PAIR_DOWN(to, from, rows) (void)0
#define PAIR_ACROSS(array, rows) (void)0
#define PAIR_COLUMNS(group, width) (void)0
#endif

// Copies rows of a view to dense floats, with zeros in their padding.
#define COPY_ROWS(to, view, b, h, first, rows, width, factor)                                            \
    for (i64 row = 0; row < (rows); row++) {                                                             \
        const view##_TYPE *from = AT(view, b, h, (first) + row);                                         \
        for (i64 i = 0; i < (width) / VL; i++) to[row][i] = VLOADN(from + i * VL, VL) * (factor);        \
        for (i64 i = (width) / VL; i < PADDED(width) / VL; i++) to[row][i] = vsplat(0);                  \
        if ((width) % VL) to[row][(width) / VL] = VLOADN(from + (width) / VL * VL, (width) % VL) * (factor); \
    }

// Moves the group that starts at a query between a view and its transposed form. Lanes past the
// last query repeat it, and are never stored.
#define MOVE_GROUP(move, group, view, b, h, query, width)                                                \
    for (int j = 0; j < VECTORS; j++) {                                                                  \
        for (i64 i = 0; i < (width); i += VL) {                                                          \
            move(&group[j][i], AT(view, b, h, (query) + j * VL) + i, view##_ROW,                         \
                 MIN(VL, QUERIES - (query)-j * VL), MIN(VL, (width)-i));                                 \
        }                                                                                                \
    }
#define LOAD_TILE(tile, p, ...) _Generic(*(p), float: load_tile_f32, bf16: load_tile_bf16)(tile, p, __VA_ARGS__)
#define STORE_TILE(tile, p, ...) _Generic(*(p), float: store_tile_f32, bf16: store_tile_bf16)(tile, p, __VA_ARGS__)

// A block of keys and values as dense floats. Rows that pad the last tile are 0. The keys are multiplied by SCALE,
// unless pairing would round that.
typedef struct {
    vf keys[KEY_BLOCK][D / VL], values[KEY_BLOCK][E / VL];
} k_block;

static void k_load_block(const tc_args *args, k_block *block, i64 b, i64 head, i64 first, i64 count) {
    COPY_ROWS(block->keys, K, b, head, first, count, DEPTH, PAIRED ? 1.0f : SCALE)
    COPY_ROWS(block->values, V, b, head, first, count, WIDTH, 1.0f)
    for (i64 s = count; KEYS % TILE_ROWS && s % TILE_ROWS; s++) {
        __builtin_memset(block->keys[s], 0, sizeof block->keys[s]);
        __builtin_memset(block->values[s], 0, sizeof block->values[s]);
    }
}

// The group of queries that starts at `query`, against the `keys` keys that start at `key`.
typedef struct {
    i64 b, h, query, key, keys;
} k_place;

#ifdef MASK_TYPE
INLINE vf k_masked(vf score, vf mask) { return MASK_IS_BOOL ? vselect((vi)mask, score, vsplat(-INF)) : score + mask; }

INLINE void k_apply_mask(const tc_args *args, k_scores scores, k_place at) {
    for (int j = 0; j < VECTORS && at.query + j * VL < QUERIES; j++) {
        const MASK_TYPE *mask = AT(MASK, at.b, at.h, at.query + j * VL) + at.key * MASK_KEY;
        int n = MIN(VL, QUERIES - at.query - j * VL);
        for (i64 first = 0; first < at.keys; first += VL) {
            int keys = MIN(VL, at.keys - first);
            vf tile[VL];
            if (MASK_ROW != 0 && MASK_KEY == 1) MASK_ACCESS(load_tile)(tile, mask + first, MASK_ROW, n, keys);
            for (int s = 0; s < keys; s++) {
                const MASK_TYPE *p = mask + (first + s) * MASK_KEY;
                vf x = MASK_ROW == 0   ? (vf)MASK_ACCESS(splat)(p)
                       : MASK_KEY == 1 ? tile[s]
                                       : (vf)MASK_ACCESS(strided)(p, MASK_ROW, n);
                scores[first + s][j] = k_masked(scores[first + s][j], x);
            }
        }
    }
}
#endif

// Computes the scaled scores of a group of queries, with -INF where a mask or causality hides a key.
INLINE void k_score(const tc_args *args, k_ahead *ahead, k_scores scores, const k_block *block,
                    k_vectors queries, k_place at) {
    PRODUCT(ahead, at.keys, .c = BY_KEY(scores), .fresh = 1, .of_keys = 1, ACROSS(block->keys), .b = queries,
            .depth = DEPTH);
#ifdef MASK_TYPE
    k_apply_mask(args, scores, at);
#endif
    for (i64 s = MAX(0, at.query + 1 - at.key); CAUSAL && s < at.keys; s++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            scores[s][j] = vselect(VLANES + j * VL < (int32_t)(at.key + s - at.query), vsplat(-INF), scores[s][j]);
        }
    }
}

// How many keys of the block that starts at `key` are visible to some query before `end`.
INLINE i64 k_visible(i64 key, i64 end) { return MIN(KEY_BLOCK, (CAUSAL ? MIN(end, KEYS) : KEYS) - key); }

INLINE void k_queue_block(const tc_args *args, k_ahead *ahead, i64 b, i64 head, i64 first, i64 count) {
    QUEUE_ROWS(ahead, V, b, head, first, count);
    QUEUE_ROWS(ahead, K, b, head, first, count);
}

// Sets the pace, to spread the queued rows over the products of the queries from first to end with a block of keys.
// It is half again as fast as an even spread.
INLINE void k_set_pace(k_ahead *ahead, i64 first, i64 end, i64 key, i64 tiles_per_group) {
    i64 groups = MAX(1, CEIL_DIV(end - (CAUSAL ? MAX(first, key) : first), GROUP));
    ahead->pace = CEIL_DIV(ahead->rows * 3 / 2, groups * tiles_per_group);
}

// Dropout's key, and the number of its first draw.
typedef struct {
    uint64_t key, first;
} k_draws;

INLINE k_draws k_random(const tc_args *args) {
    if (DROPOUT == 0) return (k_draws){0};
    return (k_draws){random_key(args->operands[COUNTERS], args->scalars[CALL]), args->scalars[FIRST_DRAW]};
}

// The lanes that dropout keeps.
INLINE vi k_kept(k_draws random, k_place at, i64 s, int j) {
    i64 draw = random.first + ((at.b * HEADS + at.h) * DRAW_QUERIES + at.query + j * VL) * DRAW_KEYS + at.key + s;
    vi upper = MANY_DRAWS ? vupper_index(draw, DRAW_KEYS) : vsplati(0);
    return vuniform(random.key, vindex(draw, DRAW_KEYS), upper) >= DROPOUT;
}

INLINE vf k_exp(vf x) { return vexp2(x * LOG2_E); }

// Where a task keeps its k_state: in the thread's scratch or, if it is too large, in its own slot of the workspace.
INLINE void *k_memory(const tc_args *args, i64 task, tc_thread *thread) {
    return MEMORY_BYTES <= SCRATCH_BYTES ? thread->scratch : (char *)args->workspace + task * MEMORY_BYTES;
}
