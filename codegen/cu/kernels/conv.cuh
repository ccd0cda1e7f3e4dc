// A convolution and its two gradients, each as a Problem of product.cuh. A tap is one position of the filter's window.
//
//   image     [Samples, ImageH, ImageW, Groups * Inputs]
//   features  [Samples, FeatureH, FeatureW, Groups * Outputs]
//   filter    [Groups * Outputs, Taps, Inputs], which is channels-last, unlike the program's
constexpr Count Taps = FilterH * FilterW, Patch = Taps * Inputs, Weights = Groups * Outputs * Patch;

// Where a weight of the program's filter, [Groups * Outputs, Inputs, Taps], is in a channels-last one.
INLINE Count channels_last(Count weight) {
    return weight / Patch * Patch + weight % Taps * Inputs + weight % Patch / Taps;
}

INLINE void pack_filter(const Element* filter, Element* packed) {
    const Count weight = thread_number<Threads>();
    if (weight < Weights) packed[channels_last(weight)] = filter[weight];
}

// The Place of one channel of the pixel at pixel + shift. A product's inner loop changes either (sample, pixel) or
// (shift, channel), so the two parts of the offset are kept apart, for the compiler to hoist the other.
template <Count Height, Count Width, Count Channels>
INLINE Place pixel_place(Count sample, int2 pixel, int2 shift, Count channel) {
    const Count start = ((sample * Height + pixel.y) * Width + pixel.x) * Channels,
                further = (shift.y * Width + shift.x) * Channels + channel;
    return {Offset(start + further), u32(pixel.y + shift.y) < Height && u32(pixel.x + shift.x) < Width};
}

// An element of the patch of the image under a pixel of the features.
INLINE Place in_patch(Count group, Count pixel, Count element) {
    const u32 tap = element / Inputs;
    const int2 corner = make_int2(pixel % FeatureW * StrideW - PaddingW,
                                  pixel / FeatureW % FeatureH * StrideH - PaddingH);
    const int2 shift = make_int2(tap % FilterW * DilationW, tap / FilterW * DilationH);
    return pixel_place<ImageH, ImageW, Groups * Inputs>(
        pixel / FeatureW / FeatureH, corner, shift, group * Inputs + element % Inputs);
}

// The forward pass: patches times the filter. Each product of the batch is one group.
struct MakeFeatures {
    static constexpr Count depth = Patch;
    Count group;

    INLINE MakeFeatures(Count batch) : group(batch % Groups) {}
    INLINE Place left(Count pixel, Count k) const { return in_patch(group, pixel, k); }
    INLINE Place right(Count output, Count k) const { return {Offset((group * Outputs + output) * Patch + k), true}; }
    template <class Epilogue>
    INLINE void finish(Count pixel, Count output, const float (&sums)[Run], Epilogue epilogue) const {
        epilogue(pixel, group * Outputs + output, sums);
    }
};

__device__ constexpr int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }

// A phase is the image's positions on one axis that are equal modulo the stride. Only some taps reach it: `taps` of
// them, from `first` on, Apart from each other.
template <int Filter, int Stride, int Padding, int Dilation> struct Phase {
    static constexpr int Apart = Stride / gcd(Stride, Dilation), Most = (Filter + Apart - 1) / Apart;
    int phase, first = 0, taps = 0;  // taps is Most, one fewer, or 0

    INLINE Phase(int phase) : phase(phase) {
        for (int tap = 0; tap < Apart && tap < Filter; tap++)
            if ((phase + Padding - tap * Dilation) % Stride == 0)
                first = tap, taps = (Filter - tap + Apart - 1) / Apart;
    }
    INLINE u32 over_taps(u32 n) const { return Most == 1 || taps == Most ? n / Most : n / max(Most - 1, 1); }
    INLINE int tap(int nth) const { return first + nth * Apart; }
    INLINE int in_image(int position) const { return position * Stride + phase; }
    INLINE int to_features(int nth) const {
        return (phase + Padding - first * Dilation) / Stride - nth * (Apart * Dilation / Stride);
    }
};

// The image's gradient: features times the filter. Each product of the batch is one group and one phase on each axis,
// so that no work is wasted on the zeros that a stride would insert.
struct MakeImage {
    static constexpr Count Height = (ImageH + StrideH - 1) / StrideH, Width = (ImageW + StrideW - 1) / StrideW;
    Count group;
    Phase<FilterH, StrideH, PaddingH, DilationH> down;
    Phase<FilterW, StrideW, PaddingW, DilationW> across;
    Count depth;

    INLINE MakeImage(Count batch)
        : group(batch % Groups), down(batch / Groups / StrideW % StrideH), across(batch / Groups % StrideW),
          depth(down.taps * across.taps * Outputs) {}
    INLINE int2 nth_taps(Count k) const {
        const u32 y = across.over_taps(k / Outputs);
        return make_int2(k / Outputs - y * across.taps, y);
    }
    INLINE Place left(Count pixel, Count k) const {
        const int2 nth = nth_taps(k), position = make_int2(pixel % Width, pixel / Width % Height);
        const int2 shift = make_int2(across.to_features(nth.x), down.to_features(nth.y));
        return pixel_place<FeatureH, FeatureW, Groups * Outputs>(
            pixel / Width / Height, position, shift, group * Outputs + k % Outputs);
    }
    INLINE Place right(Count input, Count k) const {
        const int2 nth = nth_taps(k);
        const Count tap = down.tap(nth.y) * FilterW + across.tap(nth.x);
        return {Offset((group * Outputs + k % Outputs) * Patch + tap * Inputs + input), true};
    }
    template <class Epilogue>
    INLINE void finish(Count pixel, Count input, const float (&sums)[Run], Epilogue epilogue) const {
        const int y = down.in_image(pixel / Width % Height), x = across.in_image(pixel % Width);
        if (y < ImageH && x < ImageW)
            epilogue((pixel / Width / Height * ImageH + y) * ImageW + x, group * Inputs + input, sums);
    }
};

// The filter's gradient: features times patches. Each product of the batch is one group and one Part of the pixels.
// It leaves its partial sums for add_parts.
struct MakeFilter {
    static constexpr Count Pixels = Count(Samples) * FeatureH * FeatureW, Parts = (Pixels + Part - 1) / Part;
    Count group, part, depth;

    INLINE MakeFilter(Count batch)
        : group(batch % Groups), part(batch / Groups), depth(min(Count(Part), Pixels - part * Part)) {}
    INLINE Place left(Count output, Count k) const {
        return {Offset(((part * Part + k) * Groups + group) * Outputs + output), true};
    }
    INLINE Place right(Count element, Count k) const { return in_patch(group, part * Part + k, element); }
    INLINE void finish(Count output, Count element, const float (&sums)[Run], float* parts) const {
        store(parts + part * Weights + (group * Outputs + output) * Patch + element, sums);
    }
};

template <class Epilogue> INLINE void add_parts(const float* parts, Epilogue epilogue) {
    const Count weight = thread_number<Threads>();
    if (weight >= Weights) return;
    float sum[1] = {};
#pragma unroll 8
    for (Count part = 0; part < MakeFilter::Parts; part++) sum[0] += parts[part * Weights + channels_last(weight)];
    epilogue(weight / Patch, weight % Patch, sum);
}
