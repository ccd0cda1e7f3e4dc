// Finishes a filter's gradient from partial sums [SPLITS, feature, tap, channel] in the workspace.
// A task is one feature, which it turns to the filter's order [channel, tap] a piece at a time.

#define FILTER_TAPS (FILTER_H * FILTER_W)
#define PIECE_TAPS MIN(FILTER_TAPS, 1024)
#define PIECE_CHANNELS (PIECE_TAPS < FILTER_TAPS ? 1 : VL)

static void k_total(const tc_args *args, i64 feature, tc_thread *thread) {
    k_context context = k_prepare(args);
    const i64 row = FILTER_TAPS * GROUP_CHANNELS;
    float *sums = (float *)args->workspace + feature * row, *piece = thread->scratch;
    for (i64 split = 1; split < SPLITS; split++) {
        for (i64 i = 0; i < row; i += VL) {
            int n = row % VL ? MIN(VL, row - i) : VL;
            vstoren(sums + i, vloadn(sums + i, n) + vloadn(sums + split * GROUPS * GROUP_FEATURES * row + i, n), n);
        }
    }
    for (i64 channel = 0; channel < GROUP_CHANNELS; channel += PIECE_CHANNELS) {
        for (i64 first = 0; first < FILTER_TAPS; first += PIECE_TAPS) {
            i64 channels = MIN(PIECE_CHANNELS, GROUP_CHANNELS - channel), taps = MIN(PIECE_TAPS, FILTER_TAPS - first);
            // A store may spill into the next channel's first taps, so those come last.
            for (i64 tap = (taps - 1) / VL * VL; tap >= 0; tap -= VL) {
                vf x[VL];
                transposed_f32(x, sums + (first + tap) * GROUP_CHANNELS + channel, GROUP_CHANNELS, taps - tap, channels);
                for (i64 i = 0; i < channels; i++) vstore(piece + i * taps + tap, x[i]);
            }
            for (i64 i = 0; i < channels * taps; i += VL) {
                k_finish(context, feature, channel * FILTER_TAPS + first + i, vload(piece + i), MIN(VL, channels * taps - i));
            }
        }
    }
}
