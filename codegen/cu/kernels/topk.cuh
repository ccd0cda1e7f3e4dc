// The positions of the K largest in each of Rows of Size.

// An element's key is its value as an ordered integer, and then its position inverted. So no key is 0, no two are
// equal, and a larger key comes first in the result.
INLINE u32 order(int x) { return u32(x) ^ 0x80000000; }
INLINE u32 order(float x) {
    return x != x ? 0xffffffff : x < 0 ? ~__float_as_uint(x) : __float_as_uint(x) | 0x80000000;
}
template <class T> INLINE u64 key_of(const T* row, u32 at) { return u64(order(row[at])) << 32 | ~at; }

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

// For short rows, or a K near Size: a thread finds one element's rank, by counting the larger keys.
template <class T> INLINE void topk_by_ranks(const T* in, int* out) {
    const Count number = thread_number<Threads>(), row = number / Size;
    if (row >= Rows) return;
    const u64 mine = key_of(in + row * Size, number % Size);
    int place = 0;
#pragma unroll 8
    for (u32 at = 0; at < Size; at++) place += key_of(in + row * Size, at) > mine;
    if (place < K) out[row * K + place] = number % Size;
}
