// A convolution with one channel in each group. Its vectors run along the groups.

#define LANES_AT(channel) (GROUPS % VL ? MIN(VL, GROUPS - (channel)) : VL)

#if MAKES_FILTER

// The filter's gradient. A task sums one tap over one of SPLITS parts of the features' rows. conv_total.h adds them up.
static void k_depthwise(const tc_args *args, i64 task, tc_thread *thread) {
    const ELEMENT *image = args->operands[SOURCE_OPERAND], *features = args->operands[FEATURES_OPERAND];
    i64 split = task / TAPS, tap = task % TAPS, rows = IMAGES * FEATURES_H;
    i64 down = tap / FILTER_W * DILATION_H - PADDING_H, across = tap % FILTER_W * DILATION_W - PADDING_W;
    i64 first = MAX(0, CEIL_DIV(-across, STRIDE_W)), end = MIN(FEATURES_W, CEIL_DIV(IMAGE_W - across, STRIDE_W));
    float *partial = (float *)args->workspace + split * GROUPS * TAPS + tap;
    enum { AT_ONCE = 1024 }; // channels, whose sums are kept in scratch
    for (i64 low = 0; low < GROUPS; low += AT_ONCE) {
        i64 high = MIN(low + AT_ONCE, GROUPS);
        float *sums = thread->scratch;
        fill_zeros(sums, high - low);
        for (i64 row = rows * split / SPLITS; row < rows * (split + 1) / SPLITS; row++) {
            i64 y = row % FEATURES_H * STRIDE_H + down;
            if (y < 0 || y >= IMAGE_H) continue;
            i64 pixel = (row / FEATURES_H * IMAGE_H + y) * IMAGE_W + across;
            for (i64 channel = low; channel < high; channel += VL) {
                int n = LANES_AT(channel);
                vf sum = {0};
                for (i64 q = first; q < end; q++) {
                    vf x = VLOADN(image + (pixel + q * STRIDE_W) * GROUPS + channel, n);
                    sum = vfma(x, VLOADN(features + (row * FEATURES_W + q) * GROUPS + channel, n), sum);
                }
                vstore(sums + channel - low, vload(sums + channel - low) + sum);
            }
        }
        for (i64 channel = low; channel < high; channel++) partial[channel * TAPS] = sums[channel - low];
    }
}

#else

// The first phase lays the filter out as [tap, channel] in the workspace.
static void k_arrange(const tc_args *args, i64 task, tc_thread *thread) {
    const ELEMENT *filter = args->operands[FILTER_OPERAND];
    float *to = args->workspace;
    for (i64 channel = 0; channel < GROUPS; channel++) {
        for (i64 tap = 0; tap < TAPS; tap++) to[tap * GROUPS + channel] = LOAD(filter + channel * TAPS + tap);
    }
}

// Where a result's position reads the source through a tap, or -1 if it does not.
INLINE i64 k_source_of(i64 position, i64 tap, i64 size, i64 stride, i64 dilation, i64 padding) {
    i64 at = MAKES_IMAGE ? position + padding - tap * dilation : position * stride + tap * dilation - padding;
    if (MAKES_IMAGE) at = at % stride ? -1 : at / stride;
    return at < size ? at : -1;
}

// A task is a row of the result.
static void k_depthwise(const tc_args *args, i64 row, tc_thread *thread) {
    enum { AT_ONCE = 4 }; // vectors, so that several independent sums are in progress
    k_context context = k_prepare(args);
    const ELEMENT *source =
        (const ELEMENT *)args->operands[SOURCE_OPERAND] + row / RESULT_H * SOURCE_H * SOURCE_W * GROUPS;
    const float *filter = args->workspace;
    for (i64 column = 0; column < RESULT_W; column++) {
        for (i64 first = 0; first < GROUPS; first += AT_ONCE * VL) {
            vf sums[AT_ONCE] = {0};
            NO_UNROLL for (i64 r = 0; r < FILTER_H; r++) {
                i64 y = k_source_of(row % RESULT_H, r, SOURCE_H, STRIDE_H, DILATION_H, PADDING_H);
                if (y < 0) continue;
                NO_UNROLL for (i64 s = 0; s < FILTER_W; s++) {
                    i64 x = k_source_of(column, s, SOURCE_W, STRIDE_W, DILATION_W, PADDING_W);
                    if (x < 0) continue;
                    UNROLL for (int i = 0; i < AT_ONCE; i++) {
                        i64 channel = first + i * VL;
                        if (GROUPS % (AT_ONCE * VL) != 0 && channel >= GROUPS) continue;
                        vf weight = vloadn(filter + (r * FILTER_W + s) * GROUPS + channel, LANES_AT(channel));
                        sums[i] = vfma(VLOADN(source + (y * SOURCE_W + x) * GROUPS + channel, LANES_AT(channel)),
                                       weight, sums[i]);
                    }
                }
            }
            vf *done = thread->scratch;
            UNROLL for (int i = 0; i < AT_ONCE; i++) done[i] = sums[i];
            NO_UNROLL for (i64 channel = first, end = MIN(first + AT_ONCE * VL, GROUPS); channel < end; channel += VL) {
                k_finish(context, row * RESULT_W + column, channel, *done++, LANES_AT(channel));
            }
        }
    }
}

#endif
