// What attention and its gradient share. attention.go defines the sizes.
//
// A block owns BlockRows queries, or keys, of one head, and goes through the others a Step at a time, so no score is
// ever written to global memory. Each warp has WarpRows of the block's rows. A result that is too wide for the
// registers is cut into Slices of columns, each with a block of its own.
constexpr int BlockRows = Threads / 32 * WarpRows, HeadsPerKey = Heads / KeyHeads;
constexpr int PaddedDepth = Slices * DepthSlice, PaddedWidth = Slices * WidthSlice;

struct Head {
    int batch, head;

    INLINE Head of_keys() const { return {batch, head / HeadsPerKey}; }
    INLINE Count query_number(int query) const { return (Count(batch) * Heads + head) * Queries + query; }
};

// A tensor [batch, head, row, column]. Whole is as for a Tile.
template <class T, bool IsWhole, Offset ByBatch, Offset ByHead, Offset ByRow, Offset ByColumn> struct View {
    static constexpr bool Whole = IsWhole;
    static constexpr Offset RowStride = ByRow;
    T* base;

    INLINE T* at(Head h, int row, int column) const {
        return base + (h.batch * ByBatch + h.head * ByHead + row * ByRow + column * ByColumn);
    }
};

// The rows that a block owns, in a tensor with HeadCount heads of Length rows. With Reversed, the lowest blocks get the
// last rows.
template <int HeadCount, int Length, bool Reversed> struct Share : Head {
    int slice, first, warp_row;  // warp_row counts from first

    INLINE Share() {
        constexpr u32 Blocks = (Length + BlockRows - 1) / BlockRows;
        const u32 block = blockIdx.x / Slices % Blocks, heads = blockIdx.x / Slices / Blocks;
        batch = heads / HeadCount, head = heads % HeadCount, slice = blockIdx.x % Slices;
        first = (Reversed ? Blocks - 1 - block : block) * BlockRows, warp_row = threadIdx.x / 32 * WarpRows;
    }
    INLINE Share(Head h, int first) : Head(h), slice(0), first(first), warp_row(threadIdx.x / 32 * WarpRows) {}
    INLINE int row(int i) const { return first + warp_row + row_of(i); }

    // Writes the warp's sums to its rows, and the block's slice, of a tensor with Size columns.
    template <int Size, class V, int Slice> INLINE void put(V view, const Sums<WarpRows, Slice>& sums) const {
        constexpr int Run = V::Whole ? 2 : 1;
        EACH(i, sums.Down) EACH(j, sums.Across / Run) {
            const int column = slice * Slice + column_of(j * Run);
            float run[Run];
            EACH(e, Run) run[e] = sums.at[i][j * Run + e];
            if (row(i) < Length && column < Size) store(view.at(*this, row(i), column), run);
        }
    }
};

// Under a causal mask the last queries have the most work, so they start first. Keys after a block's rows are skipped.
using QueryShare = Share<Heads, Queries, Causal>;
INLINE int keys_seen(const QueryShare& share) { return Causal ? min(Keys, share.first + BlockRows) : Keys; }

// A tile of Height rows out of a head [Length, Size]. It is padded with zeros below, and up to Padded columns.
#if IN_SHARED
template <int Height, int Length, int Size, int Padded> struct Panel : Tile<Height, Padded> {
    INLINE Panel(Element*& room) : Tile<Height, Padded>{room} { room += this->Elements; }
    template <class V> INLINE void fetch_rows(V view, Head h, int first) {
        this->template fetch<V::Whole>(view.at(h, first, 0), [=](int row, int column) {
            return Place{row * V::RowStride + column,
                         (Length % Height == 0 || first + row < Length) && (Size == Padded || column < Size)};
        });
    }
};
#else  // a head that is too wide for shared memory is read straight from global memory
template <int Height, int Length, int Size, int Padded> struct Panel {
    const Element* data;
    Offset stride;
    int rows;

    INLINE Panel(Element*&) {}
    template <class V> INLINE void fetch_rows(V view, Head h, int first) {
        data = view.at(h, first, 0), stride = V::RowStride, rows = Length - first;
    }
    template <int N> INLINE void get(float (&values)[N], int row, int column) const {
        EACH(e, N) values[e] = row < rows && column + e < Size ? read(data + row * stride + column + e) : 0.f;
    }
};
#endif

// Dropout's key, and the number of its first draw.
struct Draws {
    u64 key, first;
};

using Scores = Sums<WarpRows, Step>;

// The queries and keys that a warp's scores belong to. The scores' rows are keys if ByKey, and otherwise queries.
template <bool ByKey> struct Patch {
    Head head;
    int first_query, first_key;

    INLINE int query(int i, int j) const { return first_query + (ByKey ? column_of(j) : row_of(i)); }
    INLINE int key(int i, int j) const { return first_key + (ByKey ? row_of(i) : column_of(j)); }

    // Scales and masks products of queries and keys. Positions are checked only past the last key or on the diagonal.
    template <class Mask> INLINE void to_scores(Scores& s, Mask mask) const {
        EACH_SUM(i, j, s) {
            s.at[i][j] *= Scale;
            if constexpr (Masked) {
                const auto entry = *mask.at(head, min(query(i, j), Queries - 1), min(key(i, j), Keys - 1));
                s.at[i][j] = sizeof entry == sizeof(float) ? s.at[i][j] + entry : entry ? s.at[i][j] : -INF;
            }
        }
        constexpr int KeyCount = ByKey ? WarpRows : Step;
        const int last_key = first_key + KeyCount - 1;
        if ((Keys % KeyCount != 0 && last_key >= Keys) || (Causal && last_key > first_query)) {
            EACH_SUM(i, j, s) if (key(i, j) >= Keys || (Causal && key(i, j) > query(i, j))) s.at[i][j] = -INF;
        }
    }

    // Dropout's factor for a weight.
    INLINE float keep(int i, int j, Draws random) const {
        const u64 row = (u64(head.batch) * Heads + head.head) * DrawQueries + query(i, j);
        const u64 draw = random.first + row * DrawKeys + key(i, j);
        return Dropout == 0 || uniform(random.key, u32(draw), ManyDraws ? draw >> 32 : 0) >= Dropout ? Kept : 0;
    }
};

// A row's log of the sum of exponentials, as graph.LogSumParts has it. That of no row makes every weight 0.
struct LogSum {
    float parts[LogSumParts];

    static INLINE LogSum of(const float* log_sums, Head head, int query) {
        LogSum sum;
        const Count first = head.query_number(query) * LogSumParts;
        EACH(i, LogSumParts) sum.parts[i] = query < Queries ? log_sums[first + i] : INF;
        return sum;
    }
    INLINE float weight(float score) const {
        EACH(i, LogSumParts) score -= parts[i];
        return exp_flushed(score);
    }
};

// Reductions over the four lanes that share a row of Sums.
INLINE float row_sum(float x) { return fold<4, 1>(x, [](float a, float b) { return a + b; }); }
INLINE float row_max(float x) { return fold<4, 1>(x, [](float a, float b) { return fmaxf(a, b); }); }
