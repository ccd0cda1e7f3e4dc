// A warp's products on the tensor cores, in bf16 or in tf32. The two functions at the end do what
// those of multiply_fma.cuh do.
constexpr bool Narrow = sizeof(Element) == sizeof(bf16);
constexpr int MmaDepth = 2 * Packed;  // how much of the inner axis one instruction takes

// Loads 16 rows of a left operand, or 16 columns of a right one, from `outer` on, for MmaDepth steps from k on.
// With Paired, a lane gets two consecutive steps, as in Sums. In tf32 they would otherwise be 4 apart.
template <bool Left, bool Deep, bool Paired = false, class T>
INLINE void load_fragment(u32 (&r)[4], const T& tile, int outer, int k) {
    auto outer_half = [](int quarter) { return Left ? quarter % 2 : quarter / 2; };
    auto inner_half = [](int quarter) { return Left ? quarter / 2 : quarter % 2; };
    const int lane = threadIdx.x % 32;
    if constexpr (Deep) {
        load_matrices(r, tile.at(outer + 8 * outer_half(lane / 8) + lane % 8, k + Packed * inner_half(lane / 8)));
    } else if constexpr (Narrow) {
        load_matrices_transposed(r, tile.at(k + 8 * inner_half(lane / 8) + lane % 8, outer + 8 * outer_half(lane / 8)));
    } else {
        EACH(q, 4) {
            const int inner = Paired ? 2 * (lane % 4) + inner_half(q) : lane % 4 + 4 * inner_half(q);
            r[q] = __float_as_uint(read(tile.at(k + inner, outer + 8 * outer_half(q) + lane / 4)));
        }
    }
    if constexpr (!Narrow) {
        EACH(q, 4) r[q] = to_tf32(__uint_as_float(r[q]));
    }
}

// Adds the products of the left fragments and of b's columns, for MmaDepth steps from k on.
template <bool Deep, bool Paired, int Height, int Length, class B>
INLINE void multiply_fragments(Sums<Height, Length>& sums, const u32 (&left)[Height / 16][4],
                               const B& b, int column, int k) {
    EACH(n, Length / 16) {
        u32 right[4];
        load_fragment<false, Deep, Paired>(right, b, column + 16 * n, k);
        EACH(m, Height / 16) EACH(half, 2) {
            const u32 eight[2] = {right[2 * half], right[2 * half + 1]};
            float c[4];
            EACH(e, 4) c[e] = sums.at[2 * m + e / 2][4 * n + 2 * half + e % 2];
            if constexpr (Narrow) mma_bf16(c, left[m], eight);
            else mma_tf32(c, left[m], eight);
            EACH(e, 4) sums.at[2 * m + e / 2][4 * n + 2 * half + e % 2] = c[e];
        }
    }
}

template <int Inner, bool ADeep, bool BDeep, int Height, int Length, class A, class B>
INLINE void multiply(Sums<Height, Length>& sums, const A& a, int row, const B& b, int column) {
#pragma unroll 4
    for (int k = 0; k < Inner; k += MmaDepth) {
        u32 left[Height / 16][4];
        EACH(m, Height / 16) load_fragment<true, ADeep>(left[m], a, row + 16 * m, k);
        multiply_fragments<BDeep, false>(sums, left, b, column, k);
    }
}

// Sums are laid out as a left fragment is, so they never leave their registers.
template <int Inner, int Height, int Length, class B>
INLINE void multiply_registers(Sums<Height, Length>& sums, const Sums<Height, Inner>& a, const B& b, int column) {
    EACH(chunk, Inner / MmaDepth) {
        u32 left[Height / 16][4];
        EACH(m, Height / 16) EACH(q, 4) {
            const auto& row = a.at[2 * m + q % 2];
            const int j = 2 * chunk + q / 2;
            if constexpr (Narrow) left[m][q] = narrow2(row[2 * j], row[2 * j + 1]);
            else left[m][q] = to_tf32(row[j]);
        }
        multiply_fragments<false, true>(sums, left, b, column, chunk * MmaDepth);
    }
}
