// Attention's gradient in two launches, for when there are few heads. In by_queries a block owns queries, and in
// by_keys it owns keys. Each recomputes the softmax's weights, so that no sum is shared between blocks. That makes
// seven products in all. Below, d_x is the gradient with respect to x.

// A row's weighted mean of d_weight, which is the dot product of out and d_out. Four lanes share the work.
template <class Out, class DOut> INLINE float mean_gradient(Out out, DOut d_out, Head head, int query) {
    constexpr int Run = Out::Whole && DOut::Whole ? Packed : 1;
    float sum = 0;
    for (int column = threadIdx.x % 4 * Run; column < Width && query < Queries; column += 4 * Run) {
        float x[Run], y[Run];
        load(x, out.at(head, query, column));
        load(y, d_out.at(head, query, column));
        EACH(e, Run) sum = fmaf(x[e], y[e], sum);
    }
    return row_sum(sum);
}

// Computes d_q. It also saves each row's mean_gradient in means, for by_keys.
template <class Q, class K, class V, class Mask, class Out, class DOut, class DQ>
INLINE void by_queries(Q q, K k, V v, Mask mask, Draws random, Out out, DOut d_out,
                       const float* log_sums, float* means, DQ d_q) {
    const QueryShare share;
    Element* room = reinterpret_cast<Element*>(dynamic_shared());
    Panel<BlockRows, Queries, Depth, PaddedDepth> queries(room);
    Panel<BlockRows, Queries, Width, PaddedWidth> gradients(room);
    Panel<Step, Keys, Depth, PaddedDepth> keys(room);
    Panel<Step, Keys, Width, PaddedWidth> values(room);
    queries.fetch_rows(q, share, share.first);
    gradients.fetch_rows(d_out, share, share.first);
    values.fetch_rows(v, share.of_keys(), 0);

    LogSum log_sum[Scores::Down];
    float mean[Scores::Down];
    EACH(i, Scores::Down) {
        const int query = share.row(i);
        log_sum[i] = LogSum::of(log_sums, share, query);
        mean[i] = mean_gradient(out, d_out, share, query);
        if (share.slice == 0 && threadIdx.x % 4 == 0 && query < Queries) means[share.query_number(query)] = mean[i];
    }

    Sums<WarpRows, DepthSlice> result;
#pragma unroll 1
    for (int first = 0; first < keys_seen(share); first += Step) {
        sync_tiles();
        keys.fetch_rows(k, share.of_keys(), first);
        Scores d_weight, s;
        multiply<PaddedWidth, true, true>(d_weight, gradients, share.warp_row, values, 0);
        sync_tiles();
        if (first + Step < keys_seen(share)) values.fetch_rows(v, share.of_keys(), first + Step);
        multiply<PaddedDepth, true, true>(s, queries, share.warp_row, keys, 0);

        const Patch<false> patch{share, share.first + share.warp_row, first};
        patch.to_scores(s, mask);
        EACH_SUM(i, j, s) s.at[i][j] =
            log_sum[i].weight(s.at[i][j]) * (patch.keep(i, j, random) * d_weight.at[i][j] - mean[i]);
        multiply_registers(result, s, keys, share.slice * DepthSlice);
    }
    EACH_SUM(i, j, result) result.at[i][j] *= Scale;
    share.put<Depth>(d_q, result);
}

// What the gradient needs of a query, in one load from shared memory.
struct alignas(8 * LogSumParts) Statistics {
    LogSum log_sum;
    float mean;
};

using KeyShare = Share<KeyHeads, Keys, false>;
using KeyPanel = Panel<BlockRows, Keys, Depth, PaddedDepth>;

// Computes d_k and d_v for a block's keys, going through the queries of every head that reads them. The scores are
// transposed: a row is a key. At each step it calls save_scores(d_score) between two barriers, and use_scores(patch,
// keys) after them.
template <class Q, class K, class V, class Mask, class DOut, class DK, class DV, class Save, class Use>
INLINE void walk_queries(const KeyShare& share, Element* room, Q q, K k, V v, Mask mask, Draws random, DOut d_out,
                         const float* log_sums, const float* means, DK d_k, DV d_v, Save save_scores, Use use_scores) {
    static_assert(Step <= Threads, "a thread fetches each query's statistics");
    __shared__ Statistics statistics[Step];
    KeyPanel keys(room);
    Panel<BlockRows, Keys, Width, PaddedWidth> values(room);
    Panel<Step, Queries, Depth, PaddedDepth> queries(room);
    Panel<Step, Queries, Width, PaddedWidth> gradients(room);

    auto head_at = [&](int turn) { return Head{share.batch, share.head * HeadsPerKey + turn % HeadsPerKey}; };
    auto query_at = [](int turn) { return turn / HeadsPerKey * Step; };
    constexpr int Turns = (Queries + Step - 1) / Step * HeadsPerKey;
    int turn = Causal ? share.first / Step * HeadsPerKey : 0;
    keys.fetch_rows(k, share, share.first);
    values.fetch_rows(v, share, share.first);
    queries.fetch_rows(q, head_at(turn), query_at(turn));

    Sums<WarpRows, DepthSlice> d_key;
    Sums<WarpRows, WidthSlice> d_value;
#pragma unroll 1
    for (; turn < Turns; turn++) {
        const Patch<true> patch{head_at(turn), query_at(turn), share.first + share.warp_row};
        sync_tiles();
        gradients.fetch_rows(d_out, patch.head, patch.first_query);
        const int query = threadIdx.x < Step ? patch.first_query + threadIdx.x : Queries;
        const Statistics fetched{LogSum::of(log_sums, patch.head, query),
                                 query < Queries ? means[patch.head.query_number(query)] : 0};
        Scores s, d_score;
        multiply<PaddedDepth, true, true>(s, keys, share.warp_row, queries, 0);
        if (threadIdx.x < Step) statistics[threadIdx.x] = fetched;
        sync_tiles();
        multiply<PaddedWidth, true, true>(d_score, values, share.warp_row, gradients, 0);

        patch.to_scores(s, mask);
        EACH_SUM(i, j, s) {
            const Statistics of_query = statistics[column_of(j)];
            const float weight = of_query.log_sum.weight(s.at[i][j]), keep = patch.keep(i, j, random);
            d_score.at[i][j] = weight * (keep * d_score.at[i][j] - of_query.mean);
            s.at[i][j] = weight * keep;
        }
        save_scores(d_score);
        multiply_registers(d_key, d_score, queries, share.slice * DepthSlice);
        __syncthreads();
        if (turn + 1 < Turns) queries.fetch_rows(q, head_at(turn + 1), query_at(turn + 1));
        multiply_registers(d_value, s, gradients, share.slice * WidthSlice);
        use_scores(patch, keys);
    }
    EACH_SUM(i, j, d_key) d_key.at[i][j] *= Scale;
    share.put<Depth>(d_k, d_key);
    share.put<Width>(d_v, d_value);
}

template <class Q, class K, class V, class Mask, class DOut, class DK, class DV>
INLINE void by_keys(Q q, K k, V v, Mask mask, Draws random, DOut d_out,
                    const float* log_sums, const float* means, DK d_k, DV d_v) {
    walk_queries(KeyShare(), reinterpret_cast<Element*>(dynamic_shared()), q, k, v, mask, random, d_out,
                 log_sums, means, d_k, d_v, [](const Scores&) {}, [](const Patch<true>&, const KeyPanel&) {});
}
