// The positions of the K largest in each of Rows of Size, or with Smallest of the K smallest.

// An element's key is its value as an ordered integer, and then its position inverted. So no key is 0, no two are
// equal, and a larger key comes first in the result.
INLINE u32 order(int x) { return u32(x) ^ 0x80000000; }
INLINE u32 order(float x) {
    return x != x ? 0xffffffff : x < 0 ? ~__float_as_uint(x) : __float_as_uint(x) | 0x80000000;
}
template <class T> INLINE u64 key_of(const T* row, u32 at) {
    return u64(Smallest ? ~order(row[at]) : order(row[at])) << 32 | ~at;
}

// For a small K: a block finds the largest remaining key of a row, K times. Each thread keeps the largest of its own
// elements, and searches again only when that one has been taken.
template <class T> INLINE void topk_by_rounds(const T* in, int* out) {
    const T* row = in + Count(blockIdx.x) * Size;
    auto larger = [](u64 a, u64 b) { return a > b ? a : b; };
    u64 taken = 0, mine = 0;
    for (int place = 0; place < K; place++) {
        if (mine == taken) {
            mine = 0;
#pragma unroll 8
            for (u32 at = threadIdx.x; at < Size; at += Threads) {
                const u64 key = key_of(row, at);
                if (place == 0 || key < taken) mine = larger(mine, key);
            }
        }
        taken = fold<Threads, 1>(mine, larger);
        if (threadIdx.x == 0) out[Count(blockIdx.x) * K + place] = ~u32(taken);
    }
}

// Otherwise a merge sort, with a thread for each element. A pass leaves sorted runs of Run keys, and the last pass,
// whose run is the row, writes the result instead.
template <Count Run> INLINE void put(u64 key, Count row, Count place, u64* keys, int* out) {
    if (Run < Size) keys[row * Size + place] = key;
    else if (place < K) out[row * K + place] = ~u32(key);
}

// The first pass finds an element's rank in its run by counting the larger keys.
template <Count Run, class T> INLINE void topk_by_ranks(const T* in, u64* keys, int* out) {
    const Count number = thread_number<Threads>(), row = number / Size, first = number % Size / Run * Run;
    if (row >= Rows) return;
    const u64 mine = key_of(in + row * Size, number % Size);
    const Count end = Size - first < Run ? Size : first + Run;
    Count place = first;
#pragma unroll 8
    for (Count at = first; at < end; at++) place += key_of(in + row * Size, at) > mine;
    put<Run>(mine, row, place, keys, out);
}

// A later one joins runs of Part keys, and counts the larger ones in each by bisection.
template <Count Part, Count Run> INLINE void topk_by_merging(const u64* sorted, u64* keys, int* out) {
    const Count number = thread_number<Threads>(), row = number / Size, first = number % Size / Run * Run;
    if (row >= Rows) return;
    const u64 mine = sorted[number];
    Count place = first;
    for (Count start = first; start < Size && start - first < Run; start += Part) {
        Count low = start, high = Size - start < Part ? Size : start + Part;
        while (low < high) {
            const Count middle = low + (high - low) / 2;
            if (sorted[row * Size + middle] > mine) low = middle + 1;
            else high = middle;
        }
        place += low - start;
    }
    put<Run>(mine, row, place, keys, out);
}
