// The windows of a convolution that makes features, or an image's gradient, and the order of their taps.

INLINE window k_rows(i64 coset) {
    return MAKES_IMAGE ? window_of_coset(coset, FILTER_H, STRIDE_H, DILATION_H, PADDING_H)
                       : (window){FILTER_H, -PADDING_H, 0};
}

INLINE window k_columns(i64 coset) {
    return MAKES_IMAGE ? window_of_coset(coset, FILTER_W, STRIDE_W, DILATION_W, PADDING_W)
                       : (window){FILTER_W, -PADDING_W, 0};
}

// The position of a coset's first tap in the repacked filter.
INLINE i64 k_first_tap(window rows, window columns) { return rows.earlier * FILTER_W + rows.taps * columns.earlier; }

// A tap's position in the repacked filter of an image's gradient: coset by coset, and in reverse order within each.
INLINE i64 k_place_of_tap(i64 tap) {
    i64 r = tap / FILTER_W, s = tap % FILTER_W;
    window rows = k_rows(coset_of_tap(r, STRIDE_H, DILATION_H, PADDING_H));
    window columns = k_columns(coset_of_tap(s, STRIDE_W, DILATION_W, PADDING_W));
    return k_first_tap(rows, columns) + (FILTER_H - 1 - r) / PERIOD_H * columns.taps + (FILTER_W - 1 - s) / PERIOD_W;
}
