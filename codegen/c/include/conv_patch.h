// Gathers patches (im2col) for matmul_blocks.h. A pixel's patch is the part of the source under the filter, ordered by
// tap and then by channel, with zeros outside the source. The pixels form a grid of GRID_H by GRID_W in each image.

// A patch is copied in runs that are contiguous in the source: a whole row of taps if possible, or else one tap.
#define ROW_IS_RUN (GROUPS == 1 && PATCH_DILATION_W == 1)
#define WHOLE_PATCHES (COSETS == 1 && (GATHERS_A ? KC >= K : NC >= N))

// A product in pairs takes the patches as they are, and any other as floats. Both copies may run on by up to a vector.
#if PAIRED
typedef bf16 __attribute__((may_alias)) k_packed;

INLINE void k_copy(k_packed *to, const A_TYPE *from, i64 at, i64 count) {
    pair_runs((pack_panels){(float *)to, 0, 0}, (pack_source){from, at, 1, count, 0, 1}, AS_bf16);
}
#else
typedef float k_packed;

INLINE void k_copy(k_packed *to, const A_TYPE *from, i64 at, i64 count) {
    copy_run(to, from, at, count, IS_BF16(from));
}
#endif

INLINE void k_clear(k_packed *to, i64 count) { fill_zeros((float *)to, PAIRED ? CEIL_DIV(count, 2) : count); }

// The fast path, for a whole patch inside the source. Clipping a short run would cost more than copying it.
INLINE void k_copy_patch(k_packed *to, const A_TYPE *source, i64 pixel) {
    const i64 run = ROW_IS_RUN ? FILTER_W * PATCH_CHANNELS : PATCH_CHANNELS;
    NO_UNROLL for (i64 r = 0; r < FILTER_H; r++, pixel += PATCH_DILATION_H * SOURCE_W) {
        for (i64 s = 0; s < (ROW_IS_RUN ? 1 : FILTER_W); s++, to += run) {
            k_copy(to, source, (pixel + s * PATCH_DILATION_W) * GROUPS * PATCH_CHANNELS, run);
        }
    }
}

// Copies `count` elements of a pixel's patch, from its element `first` on.
OUTLINE void k_gather(const k_job *job, k_packed *to, uint64_t pixel, i64 first, i64 count) {
    pixel += job->first_pixel;
    i64 top = pixel / GRID_W % GRID_H * PATCH_STRIDE_H + job->rows.first;
    i64 left = pixel % GRID_W * PATCH_STRIDE_W + job->columns.first;
    i64 image = pixel / (GRID_W * GRID_H), taps = COSETS > 1 ? job->columns.taps : FILTER_W;
    if (count == 0) return;
    i64 bottom = top + (FILTER_H - 1) * PATCH_DILATION_H, right = left + (FILTER_W - 1) * PATCH_DILATION_W;
    if (WHOLE_PATCHES && top >= 0 && bottom < SOURCE_H && left >= 0 && right < SOURCE_W) {
        k_copy_patch(to, job->source, (image * SOURCE_H + top) * SOURCE_W + left);
        return;
    }

    i64 run = ROW_IS_RUN ? taps * PATCH_CHANNELS : PATCH_CHANNELS;
    i64 tap = (uint64_t)first / PATCH_CHANNELS, r = tap / taps, s = ROW_IS_RUN ? 0 : tap % taps;
    i64 from = first - (r * taps + s) * PATCH_CHANNELS; // in the first run
    to -= from;
    for (i64 end = from + count; end > 0; end -= run, to += run, from = 0) {
        i64 y = top + r * PATCH_DILATION_H, x = left + s * PATCH_DILATION_W, until = MIN(run, end);
        i64 low = until, high = until; // the part of the run that lies in the source
        if (y >= 0 && y < SOURCE_H) {
            low = MIN(MAX(from, -x * PATCH_CHANNELS), until);
            high = MAX(MIN(until, (SOURCE_W - x) * PATCH_CHANNELS), low);
        }
        k_clear(to + from, low - from);
        i64 start = ((image * SOURCE_H + y) * SOURCE_W + x) * GROUPS * PATCH_CHANNELS;
        k_copy(to + low, job->source, start + low, high - low);
        k_clear(to + high, until - high);
        if (ROW_IS_RUN || ++s == taps) r++, s = 0;
    }
}
