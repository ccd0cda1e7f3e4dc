// Adds values [Lists, Length, Columns] to a table [Lists, Size, Columns], at the rows that an index
// [Lists, Length] gives. One thread makes all the additions to an element, in order. `add` may be any fold.

// For short lists, or many narrow ones: a thread adds one column of one list.
template <class T, class Fold> INLINE void scatter_columns(const int* index, const T* values, T* table, Fold add) {
    const Count number = thread_number<Threads>(), list = number / Columns, column = number % Columns;
    if (list >= Lists) return;
    for (Count i = 0; i < Length; i++) {
        T& sum = table[table_offset(list, clamp_index(index[index_offset(list, i)], Size), column)];
        sum = add(sum, values[value_offset(list, i, column)]);
    }
}

// For an embedding's gradient: a block owns the table's rows that are equal modulo Buckets, and a thread
// one column of them. The block scans the whole index for its rows, so it needs no sort and no workspace.
template <class T, class Fold> INLINE void scatter_buckets(const int* index, const T* values, T* table, Fold add) {
    // A thread examines Scanned indices in each round, and loads Ahead values at a time.
    constexpr int Warps = Threads / 32, Scanned = 8, Ahead = 16;
    constexpr Count Strips = (Columns + Threads - 1) / Threads;
    __shared__ int2 found[Warps][32 * Scanned];  // the block's indices: x is a position in this round, and y its row
    __shared__ int counts[Warps];
    const Count column = blockIdx.x % Strips * Threads + threadIdx.x, list = blockIdx.x / Strips / Buckets;
    const u32 bucket = blockIdx.x / Strips % Buckets, warp = threadIdx.x / 32, lane = threadIdx.x % 32;

    // The row whose sum is in a register. It stays until another row comes, since a few tokens make up most of a text.
    int held = -1;
    T sum = 0;
    for (Count round = 0; round < Length; round += Threads * Scanned) {
        auto place = [=](int i) { return (warp * Scanned + i) * 32 + lane; };
        int rows[Scanned], count = 0;
        EACH(i, Scanned)
            rows[i] = round + place(i) < Length ? clamp_index(index[index_offset(list, round + place(i))], Size) : -1;
        EACH(i, Scanned) {
            const bool ours = rows[i] >= 0 && u32(rows[i]) % Buckets == bucket;
            const u32 lanes = __ballot_sync(AllLanes, ours);
            if (ours) found[warp][count + __popc(lanes & ((1u << lane) - 1))] = make_int2(place(i), rows[i]);
            count += __popc(lanes);
        }
        if (lane == 0) counts[warp] = count;
        __syncthreads();

#pragma unroll 1
        for (int w = 0; w < Warps && column < Columns; w++) {
            const int total = counts[w];
            for (int first = 0; first < total; first += Ahead) {
                T terms[Ahead];
                EACH(i, Ahead)
                    terms[i] =
                        first + i < total ? values[value_offset(list, round + found[w][first + i].x, column)] : 0;
                EACH(i, Ahead) {
                    if (first + i >= total) break;
                    if (const int row = found[w][first + i].y; row != held) {
                        if (held >= 0) table[table_offset(list, held, column)] = sum;
                        held = row, sum = table[table_offset(list, row, column)];
                    }
                    sum = add(sum, terms[i]);
                }
            }
        }
        __syncthreads();
    }
    if (held >= 0) table[table_offset(list, held, column)] = sum;
}
