// The positions of the KEPT largest elements in each of ROWS rows of SIZE, largest first. While a row is scanned, its
// result is a min-heap of the best positions so far. A heapsort then orders it.

INLINE int32_t k_rank_i32(int32_t x) { return x; }

// Orders floats as integers, with both zeros equal and every NaN above all else.
INLINE int32_t k_rank_f32(float x) {
    int32_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    int32_t size = bits & INT32_MAX;
    return size > 0x7f800000 ? INT32_MAX : bits < 0 ? -size : size;
}

INLINE int32_t k_rank_bf16(bf16 x) { return k_rank_f32(widen(x)); }

// A larger key is better. Of equal values, the earlier has the larger key.
INLINE i64 k_sort_key(const ELEMENT *row, int32_t at) { return RANK(row[at]) * ((i64)1 << 32) + (INT32_MAX - at); }

// Puts the position `at` in the heap, sifting down from the empty slot `hole`.
static void k_sift_down(const ELEMENT *row, int32_t *heap, i64 size, i64 hole, int32_t at) {
    for (i64 child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && k_sort_key(row, heap[child + 1]) < k_sort_key(row, heap[child]);
        if (k_sort_key(row, at) < k_sort_key(row, heap[child])) break;
        heap[hole] = heap[child];
    }
    heap[hole] = at;
}

static void k_run(const tc_args *args, i64 task, tc_thread *thread) {
    for (i64 r = ROWS * task / TASKS; r < ROWS * (task + 1) / TASKS; r++) {
        const ELEMENT *row = (const ELEMENT *)args->operands[IN] + r * SIZE;
        int32_t *heap = (int32_t *)args->operands[OUT] + r * KEPT;
        for (int32_t at = KEPT - 1; at >= 0; at--) k_sift_down(row, heap, KEPT, at, at);
        int32_t worst = RANK(row[heap[0]]);
        for (int32_t at = KEPT; at < SIZE; at++) {
            if (RANK(row[at]) <= worst) continue;
            k_sift_down(row, heap, KEPT, 0, at);
            worst = RANK(row[heap[0]]);
        }
        for (i64 size = KEPT - 1; size > 0; size--) {
            int32_t at = heap[size];
            heap[size] = heap[0];
            k_sift_down(row, heap, size, 0, at);
        }
    }
}
