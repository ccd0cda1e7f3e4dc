// A filter's gradient where the image has only a few channels, or else (OVER_FEATURES) the features have. It is a
// product of that narrow operand's patches [(tap, channel), pixel], read from a band of conv_band.h, and the wide one
// [pixel, N], read where it is. A task sums over one of SPLITS parts of the bands, and conv_total.h adds those up.

#define NR (NV * VL)
#define SUMS_ROW ROUND_UP(N, NR)
#define SUMS_FLOATS (ROUND_UP(M, MR) * SUMS_ROW)
_Static_assert((BAND_FLOATS + SUMS_FLOATS) * sizeof(float) <= SCRATCH_BYTES, "the band and the sums fit the scratch");

// Where a row of the product lies in a patch.
INLINE i64 k_offset_of(uint64_t row) {
    uint64_t tap = row / PATCH_CHANNELS;
    return tap / FILTER_W * DILATION_H * BAND_ROW + tap % FILTER_W * DILATION_W * PATCH_CHANNELS + row % PATCH_CHANNELS;
}

// Adds a band's terms to MR rows of sums, in `width` columns. It prefetches the wide operand `ahead` elements on.
INLINE void k_add_band(float *sums, const float *narrow, const ELEMENT *wide, k_band band,
                       i64 top, i64 width, i64 ahead) {
    vf sum[MR][NV];
    const float *rows[MR];
    UNROLL for (int i = 0; i < MR; i++) {
        rows[i] = narrow + k_offset_of(MIN(top + i, M - 1));
        UNROLL for (int j = 0; j < NV; j++) sum[i][j] = (vf){0};
    }
    NO_UNROLL for (i64 y = 0; y < band.rows; y++) {
        const ELEMENT *from = wide + y * GRID_W * N;
        i64 at = y * BAND_DOWN;
        NO_UNROLL for (i64 x = 0; x < band.columns; x++, at += BAND_ACROSS, from += N) {
            UNROLL for (int j = 0; j < width; j += LINE_FLOATS) FETCH_LINE(from + ahead + j);
            vf row[NV];
            UNROLL for (int j = 0; j < CEIL_DIV(width, VL); j++) {
                row[j] = in_register(VLOADN(from + j * VL, MIN(VL, width - j * VL)));
            }
            UNROLL for (int i = 0; i < MR; i++) {
                vf factor = vsplat(rows[i][at]);
                UNROLL for (int j = 0; j < CEIL_DIV(width, VL); j++) sum[i][j] = vfma(factor, row[j], sum[i][j]);
            }
        }
    }
    UNROLL for (int i = 0; i < MR; i++) {
        float *to = sums + i * SUMS_ROW;
        UNROLL for (int j = 0; j < NV; j++) vstore(to + j * VL, vload(to + j * VL) + sum[i][j]);
    }
}

INLINE i64 k_start_of(k_band band) { return ((band.image * GRID_H + band.top) * GRID_W + band.left) * N; }

static void k_multiply(const tc_args *args, i64 split, tc_thread *thread) {
    float *narrow = thread->scratch, *sums = narrow + BAND_FLOATS;
    fill_zeros(sums, SUMS_FLOATS);
    for (i64 i = BANDS * split / SPLITS; i < BANDS * (split + 1) / SPLITS; i++) {
        k_band band = k_band_of(i);
        k_copy_band(narrow, args->operands[OVER_FEATURES ? FEATURES_OPERAND : SOURCE_OPERAND], band);
        const ELEMENT *wide = args->operands[OVER_FEATURES ? SOURCE_OPERAND : FEATURES_OPERAND];
        wide += k_start_of(band);
        i64 ahead = k_start_of(k_band_of(i + 1)) - k_start_of(band);
        NO_UNROLL for (i64 left = 0; left < N; left += NR) {
            NO_UNROLL for (i64 top = 0; top < M; top += MR) {
                float *tile = sums + top * SUMS_ROW + left;
                if (left + NR <= N) k_add_band(tile, narrow, wide + left, band, top, NR, ahead);
                else if (N % NR != 0) k_add_band(tile, narrow, wide + left, band, top, N % NR, ahead);
            }
        }
    }
    // The partial sums are [feature, tap, channel]. A window that slides over the features has its taps reversed.
    float *partial = (float *)args->workspace + split * M * N;
    NO_UNROLL for (i64 row = 0; row < M; row++) {
        i64 first = (row % PATCH_CHANNELS * TAPS + TAPS - 1 - row / PATCH_CHANNELS) * N;
        const float *from = sums + row * SUMS_ROW;
        NO_UNROLL for (i64 j = 0; j < N; j++) partial[OVER_FEATURES ? first + j : j * M + row] = from[j];
    }
}
