// y[t] = factors[t] * y[t-1] + terms[t] along each of Rows, from y[0] = terms[0].
// A float y is carried along as a double, or a long sum would drift.
INLINE double advance(float factor, double y, float term) { return factor * y + term; }
INLINE int advance(int factor, int y, int term) { return fn_add(fn_mul(factor, y), term); }
typedef decltype(advance(Value(), Value(), Value())) Carried;

// For short rows, and rows that lie side by side in memory: a thread scans a whole row.
INLINE void scan_by_threads(const Value* factors, const Value* terms, Value* __restrict__ out) {
    const Count row = thread_number<Threads>();
    if (row >= Rows) return;
    Carried y = out[out_offset(row, 0)] = terms[term_offset(row, 0)];
#pragma unroll 4
    for (Count t = 1; t < Length; t++)
        out[out_offset(row, t)] = y = advance(factors[factor_offset(row, t)], y, terms[term_offset(row, t)]);
}

// The effect of some consecutive elements of a row on the y before them: y * factor + term.
struct AffineMap {
    Value factor, term;

    // A y of 0 gives term, even if the product of many factors has overflowed to infinity.
    INLINE Value apply(Value y) const { return y == 0 && factor == factor ? term : fn_add(fn_mul(factor, y), term); }
    INLINE Carried carry(Carried y) const { return y == 0 && factor == factor ? term : advance(factor, y, term); }
};

// An inclusive scan across a warp: composes each lane's map with those of the lanes before it.
INLINE AffineMap scan_warp(AffineMap s) {
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
        const AffineMap before{__shfl_up_sync(AllLanes, s.factor, apart), __shfl_up_sync(AllLanes, s.term, apart)};
        if (threadIdx.x % 32 >= apart) s = {AffineMap{s.factor, 0}.apply(before.factor), s.apply(before.term)};
    }
    return s;
}

// A block scans a row, Threads elements at a time.
INLINE void scan_by_blocks(const Value* factors, const Value* terms, Value* __restrict__ out) {
    __shared__ AffineMap of_warps[Threads / 32];
    const Count row = blockIdx.x;
    Carried carried = 0;
    for (Count t = threadIdx.x; t - threadIdx.x < Length; t += Threads) {
        AffineMap s{1, 0};
        if (t < Length) s = {t ? factors[factor_offset(row, t)] : 0, terms[term_offset(row, t)]};
        s = scan_warp(s);
        if (threadIdx.x % 32 == 31) of_warps[threadIdx.x / 32] = s;
        __syncthreads();
        EACH(warp, Threads / 32) {
            if (warp == threadIdx.x / 32 && t < Length) out[out_offset(row, t)] = s.carry(carried);
            carried = of_warps[warp].carry(carried);
        }
        __syncthreads();
    }
}
