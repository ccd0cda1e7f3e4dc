// y[t] = factors[t] * y[t-1] + terms[t] along each of Rows, from y[0] = terms[0].

// For short rows, and rows that lie side by side in memory: a thread walks a row.
INLINE void scan_by_threads(const Value* factors, const Value* terms, Value* __restrict__ out) {
    const Count row = thread_number<Threads>();
    if (row >= Rows) return;
    Value y = out[out_offset(row, 0)] = terms[term_offset(row, 0)];
#pragma unroll 4
    for (Count t = 1; t < Length; t++) out[out_offset(row, t)] = y = fn_add(fn_mul(factors[factor_offset(row, t)], y), terms[term_offset(row, t)]);
}

// What a stretch of a row does to the y before it.
struct Stretch {
    Value factor, term;

    // A zero stays one, though the product of a long stretch's factors may overflow.
    INLINE Value after(Value y) const { return y == 0 && factor == factor ? term : fn_add(fn_mul(factor, y), term); }
};

// Joins each lane's stretch to those of the lanes before it.
INLINE Stretch scan_warp(Stretch s) {
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
        const Stretch before{__shfl_up_sync(AllLanes, s.factor, apart), __shfl_up_sync(AllLanes, s.term, apart)};
        if (threadIdx.x % 32 >= apart) s = {Stretch{s.factor, 0}.after(before.factor), s.after(before.term)};
    }
    return s;
}

// A block walks a row, an element for each thread at a time.
INLINE void scan_by_blocks(const Value* factors, const Value* terms, Value* __restrict__ out) {
    __shared__ Stretch of_warps[Threads / 32];
    const Count row = blockIdx.x;
    Value carried = 0;
    for (Count t = threadIdx.x; t - threadIdx.x < Length; t += Threads) {
        Stretch s{1, 0};
        if (t < Length) s = {t ? factors[factor_offset(row, t)] : 0, terms[term_offset(row, t)]};
        s = scan_warp(s);
        if (threadIdx.x % 32 == 31) of_warps[threadIdx.x / 32] = s;
        __syncthreads();
        EACH(warp, Threads / 32) {
            if (warp == threadIdx.x / 32 && t < Length) out[out_offset(row, t)] = s.after(carried);
            carried = of_warps[warp].after(carried);
        }
        __syncthreads();
    }
}
