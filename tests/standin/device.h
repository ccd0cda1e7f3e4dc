// CUDA's built-ins for g++: the subset that package cu documents. It comes before every kernel, and
// includes no standard header, since those take longer to parse than a kernel takes to build.
#include "abi.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))

// The scheduler sets these whenever it resumes a thread, so to each thread they are constant.
extern "C" const standin::Dim3 threadIdx, blockIdx, blockDim, gridDim;

#define STANDIN_VECTOR2(name, T) \
    struct alignas(2 * sizeof(T)) name { T x, y; }; \
    inline name make_##name(T x, T y) { return {x, y}; }
#define STANDIN_VECTOR4(name, T) \
    struct alignas(4 * sizeof(T)) name { T x, y, z, w; }; \
    inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
STANDIN_VECTOR2(float2, float)
STANDIN_VECTOR4(float4, float)
STANDIN_VECTOR2(int2, int)
STANDIN_VECTOR4(int4, int)
STANDIN_VECTOR2(uint2, unsigned)
STANDIN_VECTOR4(uint4, unsigned)
STANDIN_VECTOR2(ushort2, unsigned short)
STANDIN_VECTOR4(ushort4, unsigned short)
STANDIN_VECTOR2(uchar2, unsigned char)
STANDIN_VECTOR4(uchar4, unsigned char)

template <class T> inline T __ldg(const T* p) { return *p; }

extern "C" {
float expf(float), exp2f(float), expm1f(float), logf(float), log2f(float), log10f(float), log1pf(float);
float sinf(float), cosf(float), tanf(float), tanhf(float), sinhf(float), coshf(float), erff(float), erfcf(float);
float asinf(float), acosf(float), atanf(float), atan2f(float, float), powf(float, float), fmodf(float, float);
float sqrtf(float), cbrtf(float), fabsf(float), copysignf(float, float), fmaxf(float, float), fminf(float, float);
float floorf(float), ceilf(float), truncf(float), rintf(float), nearbyintf(float), roundf(float);
float fmaf(float, float, float);
int abs(int);
}
inline bool isnan(float x) { return x != x; }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline bool isfinite(float x) { return __builtin_isfinite(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline int __float2int_rz(float x) {
    return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : x <= -0x1p31f ? -0x7fffffff - 1 : int(x);
}

template <class A, class B> inline auto min(A a, B b) { return a != a || b < a ? b : a; }
template <class A, class B> inline auto max(A a, B b) { return a != a || b > a ? b : a; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return standin::Word(x) * y >> 32; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }

namespace standin {

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T> inline T shuffle(unsigned mask, T value, int source) {
    if constexpr (sizeof(T) == 8) {
        return __builtin_bit_cast(T, standin_exchange(WarpOp::shuffle, mask, __builtin_bit_cast(Word, value), source));
    } else if constexpr (sizeof(T) == 4) {
        return __builtin_bit_cast(
            T, unsigned(standin_exchange(WarpOp::shuffle, mask, __builtin_bit_cast(unsigned, value), source)));
    } else {
        return T(shuffle(mask, int(value), source));
    }
}

// Calls an entry with an array of words as its arguments.
template <int... I, class... A> inline void spread(void (*entry)(A...), const Word* arguments) {
    entry(A(arguments[I])...);
}
template <class... A> inline void call(void (*entry)(A...), const Word* arguments) {
    spread<__integer_pack(int(sizeof...(A)))...>(entry, arguments);
}
template <class... A> constexpr int arity(void (*)(A...)) {
    static_assert(((sizeof(A) == sizeof(Word)) && ...), "every argument of an entry takes 8 bytes");
    return sizeof...(A);
}
constexpr unsigned max_threads(unsigned threads, unsigned = 1) { return threads; }

}  // namespace standin

#define STANDIN_ENTRY(name, ...) \
    extern "C" const standin::Entry standin_entry_##name = { \
        [](const standin::Word* arguments) { standin::call(name, arguments); }, \
        standin::arity(name), standin::max_threads(__VA_ARGS__)};
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

inline void __syncthreads() { standin_barrier(); }
inline void __syncwarp(unsigned mask = ~0u) { standin_exchange(standin::WarpOp::sync, mask, 0, 0); }
inline unsigned __ballot_sync(unsigned mask, int yes) {
    return standin_exchange(standin::WarpOp::ballot, mask, yes != 0, 0);
}
inline int __any_sync(unsigned mask, int yes) { return __ballot_sync(mask, yes) != 0; }
inline int __all_sync(unsigned mask, int yes) { return __ballot_sync(mask, !yes) == 0; }

template <class T> inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return standin::shuffle(mask, value, (standin::lane() & -width) | (source & (width - 1)));
}
template <class T> inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    int lane = standin::lane(), source = lane ^ bits;
    return standin::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source);
}
template <class T> inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    int lane = standin::lane(), source = lane - int(delta);
    return standin::shuffle(mask, value, source < (lane & -width) ? lane : source);
}
template <class T> inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    int lane = standin::lane(), source = lane + int(delta);
    return standin::shuffle(mask, value, source > (lane | (width - 1)) ? lane : source);
}

// What intrinsics.cuh writes in PTX.
inline unsigned char* dynamic_shared() { return standin_dynamic_shared(); }
inline float exp_flushed(float x) { return x < -87.33f ? 0 : expf(x); }  // below that, the result is denormal
#if STANDIN_ARCH >= 80
inline unsigned to_tf32(float x) { return x != x ? 0x7fffe000 : (__float_as_uint(x) + 0x1000) & 0xffffe000; }
inline void mma_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    standin_matrix(standin::WarpOp::mma_tf32, c, a, b);
}
inline void mma_bf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    standin_matrix(standin::WarpOp::mma_bf16, c, a, b);
}
inline void load_matrices(unsigned (&r)[4], const void* row) {
    standin_matrix(standin::WarpOp::load_matrices, r, row, nullptr);
}
inline void load_matrices_transposed(unsigned (&r)[4], const void* row) {
    standin_matrix(standin::WarpOp::load_matrices_transposed, r, row, nullptr);
}
inline void copy_async(void* shared, const void* global, bool inside) { standin_copy_async(shared, global, inside); }
inline void wait_copies() { standin_wait_copies(); }
#endif
