// Attention with an online softmax: each row keeps its largest score so far, and rescales its sums when that grows.
// The values are copied while the keys are multiplied, and the next keys while the values are.
template <class Q, class K, class V, class Mask, class Out>
INLINE void attend(Q q, K k, V v, Mask mask, Draws random, Out out, float* log_sums) {
    const QueryShare share;
    Element* room = reinterpret_cast<Element*>(dynamic_shared());
    Panel<BlockRows, Queries, Depth, PaddedDepth> queries(room);
    Panel<Step, Keys, Depth, PaddedDepth> keys(room);
    Panel<Step, Keys, Width, PaddedWidth> values(room);
    queries.fetch_rows(q, share, share.first);
    keys.fetch_rows(k, share.of_keys(), 0);

    Sums<WarpRows, WidthSlice> result;
    float top[Scores::Down], sum[Scores::Down] = {};  // sum is of this lane's columns alone
    EACH(i, Scores::Down) top[i] = -INF;
#pragma unroll 1
    for (int first = 0; first < keys_seen(share); first += Step) {
        sync_tiles();
        values.fetch_rows(v, share.of_keys(), first);
        Scores s;
        multiply<PaddedDepth, true, true>(s, queries, share.warp_row, keys, 0);
        sync_tiles();
        if (first + Step < keys_seen(share)) keys.fetch_rows(k, share.of_keys(), first + Step);

        const Patch<false> patch{share, share.first + share.warp_row, first};
        patch.to_scores(s, mask);
        EACH(i, s.Down) {
            float largest = top[i];
            EACH(j, s.Across) largest = fmaxf(largest, s.at[i][j]);
            largest = row_max(largest);
            const float base = largest == -INF ? 0 : largest, shrink = exp_flushed(top[i] - base);
            top[i] = largest;
            sum[i] *= shrink;
            EACH(j, result.Across) result.at[i][j] *= shrink;
            EACH(j, s.Across) {
                const float weight = exp_flushed(s.at[i][j] - base);
                sum[i] += weight;
                s.at[i][j] = weight * patch.keep(i, j, random);
            }
        }
        multiply_registers(result, s, values, share.slice * WidthSlice);
    }

    EACH(i, result.Down) {
        const float total = row_sum(sum[i]), inverse = total == 0 ? 0 : __frcp_rn(total);
        EACH(j, result.Across) result.at[i][j] *= inverse;
        if (share.slice == 0 && threadIdx.x % 4 == 0 && share.row(i) < Queries) {
            const float largest = total == 0 ? INF : top[i], rest = total == 0 ? 0 : logf(total);
            float* parts = log_sums + share.query_number(share.row(i)) * LogSumParts;
            if constexpr (LogSumParts == 1) parts[0] = largest + rest;
            else parts[0] = largest, parts[1] = rest;
        }
    }
    share.put<Width>(out, result);
}
