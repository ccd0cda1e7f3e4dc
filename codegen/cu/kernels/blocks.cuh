// How floats that are stored in blocks are read. The formats are described in the package tensor.
//
// Such an element has no address. It is named by a pointer to some block, and its position from there.
struct int8 { float scale; u8 codes[64]; };
struct nf4 { float scale; u8 codes[32]; };

// A tree of selections, since threads that look different entries of a table up would take turns.
INLINE float nf4_level(int code) {
    auto pick = [=](int bit, float clear, float set) { return code & bit ? set : clear; };
    return pick(8,
        pick(4, pick(2, pick(1, -1.0f, -0.696192801f), pick(1, -0.525073051f, -0.394917488f)),
                pick(2, pick(1, -0.284441382f, -0.18477343f), pick(1, -0.0910500363f, 0.0f))),
        pick(4, pick(2, pick(1, 0.0795802996f, 0.160930201f), pick(1, 0.246112302f, 0.337915242f)),
                pick(2, pick(1, 0.440709829f, 0.562617004f), pick(1, 0.722956836f, 1.0f))));
}

INLINE float fn_nf4_code(float level) {
    int code = 0;
    EACH(i, 15) code += level > (nf4_level(i) + nf4_level(i + 1)) / 2;
    return code;
}

// The level of an element, given its byte in the low bits.
INLINE float level_of(const int8*, u32 byte, Offset) { return (int(byte & 255) - 128) * (1.0f / 127); }
INLINE float level_of(const nf4*, u32 byte, Offset at) { return nf4_level(byte >> (at >> 3 & 4)); }

template <class T> INLINE float read(const T* p, Offset at) {
    p += at >> 6;
    return level_of(p, p->codes[at & (sizeof p->codes - 1)], at) * p->scale;
}

// N consecutive elements, from a multiple of N on. N is a multiple of 4, so their codes are aligned words.
template <int N, class T> INLINE void load(float (&values)[N], const T* p, Offset at) {
    p += at >> 6;
    const u32* words = reinterpret_cast<const u32*>(p->codes + (at & (sizeof p->codes - 1)));
    EACH(e, N) values[e] = level_of(p, words[e / 4] >> e % 4 * 8, at) * p->scale;
}
