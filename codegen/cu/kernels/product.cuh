// A batch of products, each of Rows x Columns, whose operands are gathered as they are needed. A Problem says where
// they are. It is constructed from a product's number in the batch, and has:
//
//   depth                                the length of the inner axis
//   left(row, k), right(column, k)       the Place of an operand's element
//   finish(row, column, sums, epilogue)  which takes Run consecutive sums in a row of the result

// One Step of an operand in shared memory: [Outer, Step] if Deep, and otherwise [Step, Outer].
template <int Outer, bool Deep> struct Operand : Tile<Deep ? Outer : Step, Deep ? Step : Outer, Deep ? Packed : 8> {
    template <bool Whole, class Locate>
    INLINE void gather(const Element* base, Count first, Count size, Count first_k, Count depth, Locate locate) const {
        this->template fetch<Whole>(base, [&](u32 row, u32 column) {
            const Count outer = first + (Deep ? row : column), k = first_k + (Deep ? column : row);
            const Place place = locate(outer, k);
            return Place{place.at, place.inside && (size % Outer == 0 || outer < size) && k < depth};
        });
    }
};

// A block computes one tile of a result. It is double-buffered: it multiplies one Step while the next is copied.
template <class Problem, class Epilogue>
INLINE void product(const Element* left, const Element* right, Epilogue epilogue) {
    constexpr Count Across = (Columns + TileColumns - 1) / TileColumns, Down = (Rows + TileRows - 1) / TileRows;
    const Count first_column = blockIdx.x % Across * TileColumns, first_row = blockIdx.x / Across % Down * TileRows;
    const Problem problem(blockIdx.x / Across / Down);
    const int warp = threadIdx.x / 32;
    const int row = warp / (TileColumns / WarpColumns) * WarpRows,
              column = warp % (TileColumns / WarpColumns) * WarpColumns;

    using A = Operand<TileRows, LeftDeep>;
    using B = Operand<TileColumns, RightDeep>;
    Element* const shared = reinterpret_cast<Element*>(dynamic_shared());
    auto a = [=](Count k) { return A{{shared + k / Step % 2 * A::Elements}}; };
    auto b = [=](Count k) { return B{{shared + 2 * A::Elements + k / Step % 2 * B::Elements}}; };
    auto fetch = [&](Count first) {
        a(first).template gather<LeftWhole>(left, first_row, Rows, first, problem.depth,
                                            [&](Count m, Count k) { return problem.left(m, k); });
        b(first).template gather<RightWhole>(right, first_column, Columns, first, problem.depth,
                                             [&](Count n, Count k) { return problem.right(n, k); });
    };
    Sums<WarpRows, WarpColumns> sums;
    fetch(0);
#pragma unroll 1
    for (Count k = 0; k < problem.depth; k += Step) {
        sync_tiles();
        if (k + Step < problem.depth) fetch(k + Step);
        multiply<Step, LeftDeep, RightDeep>(sums, a(k), row, b(k), column);
    }

    // The sums go through shared memory, so that consecutive threads run the epilogue on consecutive columns.
    constexpr int Stride = TileColumns + 8;
    float* const result = reinterpret_cast<float*>(shared);
    sync_tiles();
    EACH(i, sums.Down) EACH(pair, sums.Across / 2) {
        store(result + (row + row_of(i)) * Stride + column + column_of(2 * pair),
              {sums.at[i][2 * pair], sums.at[i][2 * pair + 1]});
    }
    __syncthreads();
#pragma unroll 2
    for (u32 i = threadIdx.x * Run; i < TileRows * TileColumns; i += Threads * Run) {
        const Count m = first_row + i / TileColumns, n = first_column + i % TileColumns;
        float run[Run];
        load(run, result + i / TileColumns * Stride + i % TileColumns);
        if (m < Rows && n < Columns) problem.finish(m, n, run, epilogue);
    }
}
