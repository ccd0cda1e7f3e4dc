// A convolution that makes only N channels, too few to fill a vector. Each result is a dot product of a patch and a
// filter, with the lanes along the patch. A task makes one band of conv_band.h, in every coset.

#define MR (N == 1 ? 8 : N < 4 || VREGS == 32 ? 4 : 2) // pixels at once, side by side
#define DEPTH (TAPS * PATCH_CHANNELS)
_Static_assert((BAND_FLOATS + N * DEPTH) * sizeof(float) <= SCRATCH_BYTES, "the band and the filter fit the scratch");

// Lays the filter out as [result's channel, tap, source's channel].
OUTLINE void k_arrange(float *to, const ELEMENT *filter) {
    for (i64 tap = 0; tap < TAPS; tap++) {
        float *place = to + (MAKES_IMAGE ? k_place_of_tap(tap) : tap) * PATCH_CHANNELS;
        NO_UNROLL for (i64 j = 0; j < N; j++) {
            NO_UNROLL for (i64 c = 0; c < PATCH_CHANNELS; c++) {
                place[j * DEPTH + c] = LOAD(filter + (MAKES_IMAGE ? c * N + j : j * PATCH_CHANNELS + c) * TAPS + tap);
            }
        }
    }
}

INLINE void k_step(vf sum[MR][N], const float *patch, const float *filter, int n) {
    vf weights[N];
    UNROLL for (int j = 0; j < N; j++) weights[j] = in_register(vloadn(filter + j * DEPTH, n));
    UNROLL for (int i = 0; i < MR; i++) {
        vf x = vloadn(patch + i * BAND_ACROSS, n);
        if (N > 1) x = in_register(x);
        UNROLL for (int j = 0; j < N; j++) sum[i][j] = vfma(x, weights[j], sum[i][j]);
    }
}

// Leaves the N results of each of MR pixels in `results`, one pixel after the other.
OUTLINE void k_tile(float *results, const float *patch, const float *filter, i64 rows, i64 columns) {
    vf sum[MR][N];
    UNROLL for (int i = 0; i < MR; i++) {
        UNROLL for (int j = 0; j < N; j++) sum[i][j] = (vf){0};
    }
    if (COSETS == 1) rows = FILTER_H, columns = FILTER_W;
    // A run is contiguous in the band: a whole row of taps if possible, or else one tap.
    const i64 runs = PATCH_DILATION_W == 1 ? 1 : columns, run = (PATCH_DILATION_W == 1 ? columns : 1) * PATCH_CHANNELS;
    NO_UNROLL for (i64 r = 0; r < rows; r++, patch += PATCH_DILATION_H * BAND_ROW) {
        NO_UNROLL for (i64 s = 0; s < runs; s++, filter += run) {
            const float *from = patch + s * PATCH_DILATION_W * PATCH_CHANNELS;
            i64 at = 0;
            NO_UNROLL for (; at + VL <= run; at += VL) k_step(sum, from + at, filter + at, VL);
            if (PATCH_CHANNELS % VL != 0 && at < run) k_step(sum, from + at, filter + at, run - at);
        }
    }
    UNROLL for (int first = 0; first < MR * N; first += VL) {
        vf terms[VL];
        UNROLL for (int i = first; i < first + VL; i++) terms[i - first] = i < MR * N ? sum[i / N][i % N] : (vf){0};
        vstore(results + first, vsums(terms));
    }
}

static void k_multiply(const tc_args *args, i64 task, tc_thread *thread) {
    k_context context = k_prepare(args);
    k_band band = k_band_of(task);
    float *source = thread->scratch, *filter = source + BAND_FLOATS;
    if (thread->held < 0) k_arrange(filter, args->operands[FILTER_OPERAND]);
    thread->held = 0;
    k_copy_band(source, args->operands[SOURCE_OPERAND], band);

    const i64 down = MAKES_IMAGE ? STRIDE_H : 1, across = MAKES_IMAGE ? STRIDE_W : 1; // in the result
    for (i64 coset = 0; coset < COSETS; coset++) {
        window rows = k_rows(coset / across), columns = k_columns(coset % across);
        const float *weights = filter + k_first_tap(rows, columns) * PATCH_CHANNELS;
        i64 corner = (rows.first - BAND_FIRST_H) * BAND_ROW + (columns.first - BAND_FIRST_W) * PATCH_CHANNELS;
        for (i64 row = 0; row < band.rows; row++) {
            i64 y = (band.top + row) * down + coset / across, pixel = (band.image * RESULT_H + y) * RESULT_W;
            for (i64 column = 0; column < band.columns && y < RESULT_H; column += MR) {
                float results[ROUND_UP(MR * N, VL) + VL];
                const float *patch = source + corner + row * BAND_DOWN + column * BAND_ACROSS;
                k_tile(results, patch, weights, rows.taps, columns.taps);
                NO_UNROLL for (i64 i = 0; i < MR; i++) {
                    i64 x = (band.left + column + i) * across + coset % across;
                    if (x < RESULT_W) k_finish(context, pixel + x, 0, vloadn(results + i * N, N), N);
                }
            }
        }
    }
}
