// What attention and its gradient share.
//
// Queries lie along the lanes, GROUP at a time, and scores are held by key. So the softmax needs
// no sum across lanes, keys and values are never transposed, and a head may have any width. A job
// holds BLOCK queries, and passes the keys by them KEY_BLOCK at a time.

#define VECTORS (QUERIES <= VL ? 1 : 2)
#define GROUP (VECTORS * VL)
#define GROUPS CEIL_DIV(BLOCK, GROUP)
#define BLOCKS CEIL_DIV(QUERIES, BLOCK)
#define TILE_ROWS (VREGS / 4)
#define PADDED(width) ROUND_UP(width, MAX(GROUP, TILE_ROWS))
#define D PADDED(DEPTH)
#define E PADDED(WIDTH)

// The row of a view at a batch, a head and a position.
#define AT(view, b, h, t) ((view##_TYPE *)args->operands[view##_OPERAND] + (b)*view##_BATCH + (h)*view##_HEAD + (t)*view##_ROW)

typedef vf k_scores[KEY_BLOCK][VECTORS];

// Vector j of row m of a matrix is at[m * row + j * next].
typedef struct {
    vf *at;
    i64 row, next;
} k_vectors;

// c = c * factor + a b, where c has so many rows, rounded up to a tile's, and element (m, k) of a
// is a[m * a_row + k * a_next]. If fresh, c is not read. Factor may be null, for 1.
INLINE void k_product(k_vectors c, int fresh, const vf *factor, const void *a, i64 a_row, i64 a_next, k_vectors b, i64 rows, i64 depth) {
    NO_UNROLL for (i64 top = 0; top < rows; top += TILE_ROWS) {
        vf sums[TILE_ROWS][VECTORS], *tile = c.at + top * c.row;
        const float *left = (const float *)a + top * a_row;
        UNROLL for (int m = 0; m < TILE_ROWS; m++) UNROLL for (int j = 0; j < VECTORS; j++) sums[m][j] = vsplat(0);
        NO_UNROLL for (i64 k = 0; k < depth; k++) {
            UNROLL for (int m = 0; m < TILE_ROWS; m++) {
                vf x = vsplat(left[m * a_row + k * a_next]);
                UNROLL for (int j = 0; j < VECTORS; j++) sums[m][j] = vfma(x, b.at[k * b.row + j * b.next], sums[m][j]);
            }
        }
        if (!fresh) {
            UNROLL for (int m = 0; m < TILE_ROWS; m++) UNROLL for (int j = 0; j < VECTORS; j++) {
                vf old = tile[m * c.row + j * c.next];
                sums[m][j] = factor ? vfma(old, factor[j], sums[m][j]) : old + sums[m][j];
            }
        }
        UNROLL for (int m = 0; m < TILE_ROWS; m++) UNROLL for (int j = 0; j < VECTORS; j++) tile[m * c.row + j * c.next] = sums[m][j];
    }
}

// The two layouts: scores by key, and a transposed group, vf[VECTORS][padded width].
#define BY_KEY(scores) ((k_vectors){scores[0], VECTORS, 1})
#define BY_COLUMN(group) ((k_vectors){group[0], 1, sizeof group[0] / sizeof(vf)})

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
            move(&group[j][i], AT(view, b, h, (query) + j * VL) + i, view##_ROW, MIN(VL, QUERIES - (query)-j * VL), MIN(VL, (width)-i)); \
        }                                                                                                \
    }
#define LOAD_TILE(tile, p, ...) _Generic(*(p), float: load_tile_f32, bf16: load_tile_bf16)(tile, p, __VA_ARGS__)
#define STORE_TILE(tile, p, ...) _Generic(*(p), float: store_tile_f32, bf16: store_tile_bf16)(tile, p, __VA_ARGS__)

// The keys carry the scale. Those that fill up the last tile are 0.
typedef struct {
    vf keys[KEY_BLOCK][D / VL], values[KEY_BLOCK][E / VL];
} k_block;

static void k_load_block(const tc_args *args, k_block *block, i64 b, i64 head, i64 first, i64 count) {
    COPY_ROWS(block->keys, K, b, head, first, count, DEPTH, SCALE)
    COPY_ROWS(block->values, V, b, head, first, count, WIDTH, 1.0f)
    for (i64 s = count; KEYS % TILE_ROWS && s % TILE_ROWS; s++) {
        __builtin_memset(block->keys[s], 0, sizeof block->keys[s]);
        __builtin_memset(block->values[s], 0, sizeof block->values[s]);
    }
}

// A group of queries against some keys of a block.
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
                vf x = MASK_ROW == 0 ? (vf)MASK_ACCESS(splat)(p) : MASK_KEY == 1 ? tile[s] : (vf)MASK_ACCESS(strided)(p, MASK_ROW, n);
                scores[first + s][j] = k_masked(scores[first + s][j], x);
            }
        }
    }
}
#endif

INLINE void k_score(const tc_args *args, k_scores scores, const k_block *block, k_vectors queries, k_place at) {
    k_product(BY_KEY(scores), 1, 0, block->keys, D, 1, queries, at.keys, DEPTH);
#ifdef MASK_TYPE
    k_apply_mask(args, scores, at);
#endif
    for (i64 s = MAX(0, at.query + 1 - at.key); CAUSAL && s < at.keys; s++) {
        UNROLL for (int j = 0; j < VECTORS; j++) {
            scores[s][j] = vselect(VLANES + j * VL < (int32_t)(at.key + s - at.query), vsplat(-INF), scores[s][j]);
        }
    }
}

// How many keys of the block that starts at key matter to the queries before end.
INLINE i64 k_visible(i64 key, i64 end) { return MIN(KEY_BLOCK, (CAUSAL ? MIN(end, KEYS) : KEYS) - key); }

// The lanes that dropout keeps.
INLINE vi k_kept(uint64_t random, k_place at, i64 s, int j) {
    return vuniform(random, vindex(((at.b * HEADS + at.h) * QUERIES + at.query + j * VL) * KEYS + at.key + s, KEYS)) >= DROPOUT;
}

INLINE uint64_t k_random(const tc_args *args) { return DROPOUT > 0 ? random_key(args->operands[COUNTERS], args->scalars[CALL]) : 0; }

INLINE vf k_exp(vf x) { return vexp2(x * LOG2_E); }

// Heads too wide for a thread's scratch have a slot of the workspace for each task.
INLINE void *k_memory(const tc_args *args, i64 task, tc_thread *thread) {
    return MEMORY_BYTES <= SCRATCH_BYTES ? thread->scratch : (char *)args->workspace + task * MEMORY_BYTES;
}
