// Attention's gradient in one launch and five products, for when there are enough heads to give each a block.
// The block takes its head's keys BlockRows at a time, in order. No other block adds to that head's d_q, and each
// element is always added by the same thread, so the order of the sum is fixed.

// One step's d_score, with a row for each key. It is in shared memory, since d_q sums over the keys of all warps.
using SharedScores = Tile<BlockRows, Step>;

// The product for d_q has Step x DepthSlice results. A warp takes pieces of 16 rows and PieceColumns.
constexpr int Warps = Threads / 32, PiecesDown = Step / 16;
constexpr int PiecesAcross =
    Warps > PiecesDown && DepthSlice / 16 % (Warps / PiecesDown) == 0 ? Warps / PiecesDown : DepthSlice / 16;
constexpr int PieceColumns = DepthSlice / PiecesAcross;

// Adds the part of a step's d_q that comes from some keys. The partial sums are stored in `kept` until the last keys
// that those queries see, and then go to d_q.
template <class DQ>
INLINE void add_to_d_q(const Patch<true>& patch, int first_key, const SharedScores& scores,
                       const KeyPanel& keys, float* kept, DQ d_q) {
    const int last_key = Causal ? min(patch.first_query + Step, Keys) - 1 : Keys - 1;
    const bool starts = Keys <= BlockRows || first_key == 0,
               ends = Keys <= BlockRows || last_key < first_key + BlockRows;
#pragma unroll 1
    for (int piece = threadIdx.x / 32; piece < PiecesDown * PiecesAcross; piece += Warps) {
        const int row = piece / PiecesAcross * 16, column = piece % PiecesAcross * PieceColumns;
        Sums<16, PieceColumns> sums;
        auto each_pair = [&](auto visit) {
            EACH(i, sums.Down) EACH(pair, sums.Across / 2) {
                const int query = patch.first_query + row + row_of(i), at = column + column_of(2 * pair);
                if (query < Queries) visit(sums.at[i][2 * pair], sums.at[i][2 * pair + 1], query, at);
            }
        };
        auto place = [&](int query, int at) { return kept + patch.head.query_number(query) * DepthSlice + at; };
        if (!starts) {
            each_pair([&](float& x, float& y, int query, int at) {
                float before[2];
                load(before, place(query, at));
                x = before[0], y = before[1];
            });
        }
        multiply<BlockRows, false, false>(sums, scores, row, keys, column);
        each_pair([&](float x, float y, int query, int at) {
            if (!ends) {
                store(place(query, at), {x, y});
            } else if constexpr (DQ::Whole) {
                if (at < Depth) store(d_q.at(patch.head, query, at), {x * Scale, y * Scale});
            } else {
                if (at < Depth) write(d_q.at(patch.head, query, at), x * Scale);
                if (at + 1 < Depth) write(d_q.at(patch.head, query, at + 1), y * Scale);
            }
        });
    }
}

template <class Q, class K, class V, class Mask, class Out, class DOut, class DQ, class DK, class DV>
INLINE void by_heads(Q q, K k, V v, Mask mask, Draws random, Out out, DOut d_out, const float* log_sums, float* means,
                     float* kept, DQ d_q, DK d_k, DV d_v) {
    const Head own{int(blockIdx.x / KeyHeads), int(blockIdx.x % KeyHeads)};
    for (int nth = 0; nth < HeadsPerKey; nth++) {
        const Head head{own.batch, own.head * HeadsPerKey + nth};
        for (int first = 0; first < Queries; first += Threads / 4) {
            const int query = first + threadIdx.x / 4;
            const float mean = mean_gradient(out, d_out, head, query);
            if (threadIdx.x % 4 == 0 && query < Queries) means[head.query_number(query)] = mean;
        }
    }

    const SharedScores scores{reinterpret_cast<Element*>(dynamic_shared())};
#pragma unroll 1
    for (int first = 0; first < Keys; first += BlockRows) {
        __syncthreads();  // the means are written, and the last keys have been read
        const KeyShare share(own, first);
        walk_queries(
            share, scores.data + scores.Elements, q, k, v, mask, random, d_out, log_sums, means, d_k, d_v,
            [&](const Scores& s) {
                EACH(i, s.Down) EACH(pair, s.Across / 2) {
                    store(scores.at(share.warp_row + row_of(i), column_of(2 * pair)),
                          {s.at[i][2 * pair], s.at[i][2 * pair + 1]});
                }
            },
            [&](const Patch<true>& patch, const KeyPanel& keys) {
                add_to_d_q(patch, first, scores, keys, kept, d_q);
            });
    }
}
