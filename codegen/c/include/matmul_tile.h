// The register tile: MR rows by NV vectors of sums, over depth steps. A step multiplies one element
// of each of A's rows, which lie TILE_A_ROW apart, by a row of B.
//
// The steps are taken in ROUNDS rounds. Before each, k_look_ahead prefetches a share of the memory that comes next,
// so that it arrives while the arithmetic runs. It also returns an address, from which the round prefetches
// TILE_STREAMS floats at each step. If `adds`, the tile is added to `sums`, and otherwise it replaces them.
OUTLINE void k_tile(const float *a, const void *b, i64 depth, float *sums, int adds, const k_ahead *ahead) {
    vf sum[MR][NV];
    UNROLL for (int i = 0; i < MR; i++) {
        UNROLL for (int j = 0; j < NV; j++) sum[i][j] = (vf){0};
    }
    i64 share = CEIL_DIV(depth, ROUNDS), at = 0;
    NO_UNROLL for (i64 round = 0; round < ROUNDS; round++, depth -= share) {
        const float *next = k_look_ahead(ahead, round);
        NO_UNROLL for (i64 left = MIN(share, depth); left > 0; left--, a += TILE_A_STEP, at += TILE_B_STEP) {
            if (TILE_STREAMS) FETCH_LINE(next), next += TILE_STREAMS;
            vf row[NV];
            UNROLL for (int j = 0; j < NV; j++) row[j] = in_register(k_vector_of_b(b, at + j * VL));
            UNROLL for (int i = 0; i < MR; i++) {
                vf factor = vsplat(((const any_float *)a)[i * TILE_A_ROW]);
                UNROLL for (int j = 0; j < NV; j++) {
                    sum[i][j] = PAIRED ? vfma_pairs(factor, row[j], sum[i][j]) : vfma(factor, row[j], sum[i][j]);
                }
            }
        }
    }
    if (adds) {
        UNROLL for (int i = 0; i < MR; i++) {
            UNROLL for (int j = 0; j < NV; j++) sum[i][j] += vload(sums + i * TILE_SUMS_ROW + j * VL);
        }
    }
    UNROLL for (int i = 0; i < MR; i++) {
        UNROLL for (int j = 0; j < NV; j++) vstore(sums + i * TILE_SUMS_ROW + j * VL, sum[i][j]);
    }
}
