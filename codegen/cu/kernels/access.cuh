// Loads and stores, of one element or of several consecutive ones at once. A bf16 is a float once it is loaded.
#pragma nv_diag_suppress 177  // unused names: no kernel needs every constant and position
#define INLINE __device__ __forceinline__
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
#define INF __uint_as_float(0x7f800000)

typedef unsigned char u8;
constexpr u32 AllLanes = 0xffffffff;

template <class T> INLINE T read(const T* p) { return *p; }
INLINE float read(const bf16* p) { return widen(*p); }
template <class T, class V> INLINE void write(T* p, V value) { *p = value; }
INLINE void write(bf16* p, float value) { *p = narrow(value); }

// N elements, aligned so that one instruction moves them all, or 16 bytes of them.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

template <class V, int N, class T> INLINE void load(V (&values)[N], const T* p) {
    const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(p);
    EACH(e, N) values[e] = read(&pack.at[e]);
}

template <class T, class V, int N> INLINE void store(T* p, const V (&values)[N]) {
    if constexpr (sizeof(T) == sizeof(bf16) && N > 1) {
        Pack<u32, N / 2> pack;
        EACH(e, N / 2) pack.at[e] = narrow2(values[2 * e], values[2 * e + 1]);
        *reinterpret_cast<Pack<u32, N / 2>*>(p) = pack;
    } else {
        Pack<T, N> pack;
        EACH(e, N) write(&pack.at[e], values[e]);
        *reinterpret_cast<Pack<T, N>*>(p) = pack;
    }
}

INLINE int clamp_index(int index, int size) { return min(max(index, 0), size - 1); }

// The thread's number in a grid of blocks of this size.
template <int Size> INLINE Count thread_number() { return Count(blockIdx.x) * Size + threadIdx.x; }
