// The last phase of a filter's gradient. Its partial sums are in the order [feature, tap, channel]. This adds them up,
// transposes them to the filter's order [feature, channel, tap], and runs the epilogue.

// Transposes and finishes some taps of up to VL channels. They are consecutive in a feature's row of the filter, from
// its element `first` on. `piece` is scratch with room for them and one more vector.
INLINE void k_finish_piece(k_context context, i64 feature, i64 first, float *piece,
                           const float *sums, i64 tap_stride, i64 taps, i64 channels) {
    // A store may overrun into the next channel's first taps, so those are stored last.
    NO_UNROLL for (i64 tap = (taps - 1) / VL * VL; tap >= 0; tap -= VL) {
        vf x[VL];
        transposed_f32(x, sums + tap * tap_stride, tap_stride, taps - tap, channels);
        for (i64 i = 0; i < channels; i++) vstore(piece + i * taps + tap, x[i]);
    }
    i64 count = channels * taps;
    NO_UNROLL for (i64 i = 0; i < count; i += VL)
        k_finish(context, feature, first + i, vload(piece + i), MIN(VL, count - i));
}

#define PIECE_TAPS MIN(TAPS, 1024)
#define PIECE_CHANNELS (PIECE_TAPS < TAPS ? 1 : VL)

// A task adds up one feature's SPLITS partial sums, which follow STORED_FLOATS in the workspace.
OUTLINE void k_total(const tc_args *args, i64 feature, tc_thread *thread) {
    k_context context = k_prepare(args);
    const i64 row = TAPS * GROUP_CHANNELS;
    float *sums = (float *)args->workspace + STORED_FLOATS + feature * row;
    for (i64 split = 1; split < SPLITS; split++) {
        for (i64 i = 0; i < row; i += VL) {
            int n = row % VL ? MIN(VL, row - i) : VL;
            vstoren(sums + i, vloadn(sums + i, n) + vloadn(sums + split * GROUPS * GROUP_FEATURES * row + i, n), n);
        }
    }
    // Where groups were merged, the feature has only its own group's channels.
    const i64 channels = GROUP_CHANNELS / MERGED;
    sums += feature / (GROUP_FEATURES / MERGED) % MERGED * channels;
    for (i64 channel = 0; channel < channels; channel += PIECE_CHANNELS) {
        for (i64 tap = 0; tap < TAPS; tap += PIECE_TAPS) {
            k_finish_piece(context, feature, channel * TAPS + tap, thread->scratch,
                           sums + tap * GROUP_CHANNELS + channel, GROUP_CHANNELS,
                           MIN(PIECE_TAPS, TAPS - tap), MIN(PIECE_CHANNELS, channels - channel));
        }
    }
}
