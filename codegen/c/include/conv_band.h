// A band is BAND_H x BAND_W pixels of the grid of conv_patch.h. A task copies the part of the source that their patches
// cover to its scratch, as floats, with zeros for the padding. There each patch can be read without a check.

#define BAND_ROW (BAND_EXTENT_W * PATCH_CHANNELS)
#define BAND_FLOATS ROUND_UP(BAND_EXTENT_H * BAND_ROW + VL, LINE_FLOATS)
#define BANDS_H CEIL_DIV(GRID_H, BAND_H)
#define BANDS_W CEIL_DIV(GRID_W, BAND_W)
// The floats from one pixel's patch to the next one's.
#define BAND_DOWN (PATCH_STRIDE_H * BAND_ROW)
#define BAND_ACROSS (PATCH_STRIDE_W * PATCH_CHANNELS)

typedef struct { i64 image, top, left, rows, columns; } k_band;

INLINE k_band k_band_of(uint64_t band) {
    i64 top = band / BANDS_W % BANDS_H * BAND_H, left = band % BANDS_W * BAND_W;
    return (k_band){band / (BANDS_H * BANDS_W), top, left, MIN(BAND_H, GRID_H - top), MIN(BAND_W, GRID_W - left)};
}

OUTLINE void k_copy_band(float *to, const ELEMENT *source, k_band band) {
    i64 top = band.top * PATCH_STRIDE_H + BAND_FIRST_H, left = band.left * PATCH_STRIDE_W + BAND_FIRST_W;
    for (i64 y = top; y < top + BAND_EXTENT_H; y++, to += BAND_ROW) {
        i64 low = 0, high = 0; // the part of the row that lies in the source
        if (y >= 0 && y < BAND_SOURCE_H) {
            low = MIN(MAX(0, -left * PATCH_CHANNELS), BAND_ROW);
            high = MAX(MIN(BAND_ROW, (BAND_SOURCE_W - left) * PATCH_CHANNELS), low);
        }
        i64 start = ((band.image * BAND_SOURCE_H + y) * BAND_SOURCE_W + left) * PATCH_CHANNELS;
        fill_zeros(to, low);
        copy_run(to + low, source, start + low, high - low, IS_BF16(source));
        fill_zeros(to + high, BAND_ROW - high);
    }
}
