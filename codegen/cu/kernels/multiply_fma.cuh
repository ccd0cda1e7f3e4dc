// A warp's products in f32, without tensor cores.

// Adds to sums the product of a's rows from `row` on and b's columns from `column` on, Inner deep.
// A tile is Deep if the inner axis runs along its rows.
template <int Inner, bool ADeep, bool BDeep, int Height, int Length, class A, class B>
INLINE void multiply(Sums<Height, Length>& sums, const A& a, int row, const B& b, int column) {
#pragma unroll 1
    for (int k = 0; k < Inner; k += 4) {
        float x[Height / 8][4];
        EACH(i, Height / 8) {
            if constexpr (ADeep) a.get(x[i], row + row_of(i), k);
            else EACH(d, 4) x[i][d] = read(a.at(k + d, row + row_of(i)));
        }
        EACH(pair, Length / 8) {
            float deep[2][4], flat[4][2];
            if constexpr (BDeep) {
                EACH(j, 2) b.get(deep[j], column + column_of(2 * pair + j), k);
            } else {
                EACH(d, 4) b.get(flat[d], k + d, column + column_of(2 * pair));
            }
            EACH(d, 4) EACH(i, Height / 8) EACH(j, 2) {
                float& sum = sums.at[i][2 * pair + j];
                sum = fmaf(x[i][d], BDeep ? deep[j][d] : flat[d][j], sum);
            }
        }
    }
}

// The same, but the left operand is in the warp's registers, as Sums. b must not be Deep.
template <int Inner, int Height, int Length, class B>
INLINE void multiply_registers(Sums<Height, Length>& sums, const Sums<Height, Inner>& a, const B& b, int column) {
#pragma unroll 1
    for (int holder = 0; holder < 4; holder++) {
        EACH(held, Inner / 4) {
            float x[Height / 8];
            EACH(i, Height / 8) x[i] = __shfl_sync(AllLanes, a.at[i][held], holder, 4);
            EACH(pair, Length / 8) {
                float y[2];
                b.get(y, held / 2 * 8 + holder * 2 + held % 2, column + column_of(2 * pair));
                EACH(i, Height / 8) EACH(j, 2) sums.at[i][2 * pair + j] = fmaf(x[i], y[j], sums.at[i][2 * pair + j]);
            }
        }
    }
}
