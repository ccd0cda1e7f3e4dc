// Random numbers, bit for bit as the graph's RandomKey and Uniform.
INLINE u64 mix64(u64 x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

INLINE u32 mix32(u32 x) {
    x = (x ^ x >> 16) * 0x7feb352d;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
}

INLINE int fn_mix(int x) { return mix32(x); }

INLINE u64 random_key(const int* counters, u64 call) {
    auto pair = [=](int first) { return u32(counters[first]) | u64(u32(counters[first + 1])) << 32; };
    return mix64(mix64(mix64(pair(0)) ^ pair(2)) ^ call);
}

// draw and upper are the halves of the draw's number.
INLINE float uniform(u64 key, u32 draw, u32 upper = 0) {
    return float(mix32(mix32(draw + u32(key)) ^ u32(key >> 32) ^ upper * 0x9e3779b9) >> 8) * 0x1p-24f;
}
