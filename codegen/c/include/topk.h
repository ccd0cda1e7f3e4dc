// The positions of the KEPT largest in each of ROWS rows of SIZE, largest first. The result's row is
// a heap of the best so far, with the worst of them on top.

INLINE int32_t k_rank_i32(int32_t x) { return x; }

// Orders floats as integers, with both zeros equal and every NaN above all else.
INLINE int32_t k_rank_f32(float x) {
    int32_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    int32_t size = bits & INT32_MAX;
    return size > 0x7f800000 ? INT32_MAX : bits < 0 ? -size : size;
}

INLINE int32_t k_rank_bf16(bf16 x) { return k_rank_f32(widen(x)); }

// Of equal values, the earlier is the better.
INLINE i64 k_merit(const ELEMENT *row, int32_t at) { return RANK(row[at]) * ((i64)1 << 32) - at; }

static void k_sink(const ELEMENT *row, int32_t *heap, i64 size, i64 hole, int32_t at) {
    for (i64 child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && k_merit(row, heap[child + 1]) < k_merit(row, heap[child]);
        if (k_merit(row, at) < k_merit(row, heap[child])) break;
        heap[hole] = heap[child];
    }
    heap[hole] = at;
}

static void k_run(const tc_args *args, i64 task, tc_thread *thread) {
    for (i64 r = ROWS * task / TASKS; r < ROWS * (task + 1) / TASKS; r++) {
        const ELEMENT *row = (const ELEMENT *)args->operands[IN] + r * SIZE;
        int32_t *heap = (int32_t *)args->operands[OUT] + r * KEPT;
        for (int32_t at = KEPT - 1; at >= 0; at--) k_sink(row, heap, KEPT, at, at);
        int32_t worst = RANK(row[heap[0]]);
        for (int32_t at = KEPT; at < SIZE; at++) {
            if (RANK(row[at]) <= worst) continue;
            k_sink(row, heap, KEPT, 0, at);
            worst = RANK(row[heap[0]]);
        }
        for (i64 size = KEPT - 1; size > 0; size--) {
            int32_t at = heap[size];
            heap[size] = heap[0];
            k_sink(row, heap, size, 0, at);
        }
    }
}
