// Reductions across threads.

// The shared memory for fold. All of a kernel's folds use this one array, one after the other.
template <class T> INLINE T* fold_parts() {
    __shared__ T parts[Threads];
    return parts;
}

// Combines one value from each of Team threads, whose numbers are Spacing apart, and gives all of them the result.
// Team and Spacing are powers of two. If a team spans several warps, the whole block must call it.
template <int Team, int Spacing, class T, class Combine> INLINE T fold(T x, Combine combine) {
    constexpr int Span = Team * Spacing;
#pragma unroll
    for (int apart = Spacing; apart < Span && apart < 32; apart *= 2)
        x = combine(x, __shfl_xor_sync(AllLanes, x, apart));
    if constexpr (Team > 1 && Span > 32) {
        constexpr int Apart = Spacing > 32 ? Spacing : 32;
        T* const parts = fold_parts<T>();
        __syncthreads();  // the last fold's parts have been read
        parts[threadIdx.x] = x;
        __syncthreads();
        const T* part = parts + threadIdx.x / Span * Span + threadIdx.x % Apart;
        x = part[0];
        EACH(i, Span / Apart - 1) x = combine(x, part[(i + 1) * Apart]);
    }
    return x;
}
