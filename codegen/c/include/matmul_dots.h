// Replaces matmul_tile.h where the result has only a few columns, which would leave most lanes idle. Each of the
// MR x N sums is a dot product, with the lanes along the depth. B's columns lie TILE_B_COLUMN apart.
INLINE void k_dots(vf sum[MR][N], const float *a, const float *b, int n) {
    vf column[N];
    UNROLL for (int j = 0; j < N; j++) column[j] = vloadn(b + j * TILE_B_COLUMN, n);
    UNROLL for (int i = 0; i < MR; i++) {
        vf row = vloadn(a + i * TILE_A_ROW, n);
        UNROLL for (int j = 0; j < N; j++) sum[i][j] = vfma(row, column[j], sum[i][j]);
    }
}

OUTLINE void k_tile(const float *a, const float *b, i64 depth, float *sums, int adds, const k_ahead *ahead) {
    vf sum[MR][N];
    UNROLL for (int i = 0; i < MR; i++) {
        UNROLL for (int j = 0; j < N; j++) sum[i][j] = (vf){0};
    }
    NO_UNROLL for (; depth >= VL; depth -= VL, a += VL, b += VL) k_dots(sum, a, b, VL);
    if (depth > 0) k_dots(sum, a, b, depth);
    UNROLL for (int i = 0; i < MR; i++) {
        vf row = {0};
        UNROLL for (int j = 0; j < N; j++) {
            FOLD(sum[i][j], vadd);
            row = vselect(VLANES == j, sum[i][j], row);
        }
        vstore(sums + i * NR, adds ? row + vload(sums + i * NR) : row);
    }
}
