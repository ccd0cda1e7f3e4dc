// Tiles of Element in shared memory, and a warp's sums of their products.
constexpr int Packed = 16 / sizeof(Element);  // elements in 16 bytes

// An element's offset. If it is not inside its tensor, it reads as 0 and the offset means nothing.
struct Place {
    Offset at;
    bool inside;
};

// ASYNC_COPIES depends on the architecture that was planned for, not on __CUDA_ARCH__, which may be a later one.
#if ASYNC_COPIES
INLINE void start_copy(void* shared, const void* global, bool inside) { copy_async(shared, global, inside); }
INLINE void finish_copies() { wait_copies(); }
#else
INLINE void start_copy(void* shared, const void* global, bool inside) {
    *static_cast<uint4*>(shared) = inside ? *static_cast<const uint4*>(global) : make_uint4(0, 0, 0, 0);
}
INLINE void finish_copies() {}
#endif

// After this, the tiles that were being fetched may be read, and those that were being read may be overwritten.
INLINE void sync_tiles() {
    finish_copies();
    __syncthreads();
}

// With the default Pad, rows are an odd multiple of 16 bytes apart, so eight consecutive rows lie in different banks.
template <int Height, int Length, int Pad = Packed> struct Tile {
    static constexpr int Stride = Length + Pad, Elements = Height * Stride;
    Element* data;

    INLINE Element* at(int row, int column) const { return data + row * Stride + column; }
    template <int N> INLINE void get(float (&values)[N], int row, int column) const { load(values, at(row, column)); }

    // Starts to fill the tile from base[place(row, column).at]. Whole says that each 16 bytes of a
    // row lie together and aligned, and are all inside or all outside.
    template <bool Whole, class Locate> INLINE void fetch(const Element* base, Locate place) const {
        if constexpr (Whole) {
            constexpr int Across = Length / Packed, Packs = Height * Across;
            EACH(turn, (Packs + Threads - 1) / Threads) {
                const u32 pack = turn * Threads + threadIdx.x;
                if (Packs % Threads != 0 && pack >= Packs) break;
                // Written this way, the compiler sees that a thread's column is the same in every turn.
                const u32 row = Threads % Across ? pack / Across : turn * (Threads / Across) + threadIdx.x / Across;
                const u32 column = (Threads % Across ? pack : threadIdx.x) % Across * Packed;
                const Place from = place(row, column);
                start_copy(at(row, column), base + (from.inside ? from.at : 0), from.inside);
            }
        } else {
#pragma unroll 4
            for (u32 i = threadIdx.x; i < Height * Length; i += Threads) {
                const Place from = place(i / Length, i % Length);
                const Element element = base[from.inside ? from.at : 0];  // with no branch, the loads overlap
                *at(i / Length, i % Length) = from.inside ? element : Element(0);
            }
        }
    }
};

// A warp's matrix, spread over its lanes as the tensor cores spread it, whether or not they are used.
// A lane has at[i][j], which is in row_of(i) and column_of(j); four neighbouring lanes share their rows.
template <int Height, int Length> struct Sums {
    static constexpr int Down = Height / 8, Across = Length / 4;
    float at[Down][Across] = {};
};

INLINE int row_of(int i) { return 8 * i + threadIdx.x % 32 / 4; }
INLINE int column_of(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

#define EACH_SUM(i, j, sums) EACH(i, sums.Down) EACH(j, sums.Across)
