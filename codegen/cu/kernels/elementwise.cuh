// The elementwise primitives. Integers wrap.
INLINE float fn_neg(float x) { return -x; }
INLINE float fn_abs(float x) { return fabsf(x); }
INLINE float fn_exp(float x) { return expf(x); }
INLINE float fn_expm1(float x) { return expm1f(x); }
INLINE float fn_log(float x) { return logf(x); }
INLINE float fn_log1p(float x) { return log1pf(x); }
INLINE float fn_sqrt(float x) { return sqrtf(x); }
INLINE float fn_atan(float x) { return atanf(x); }
INLINE float fn_tanh(float x) { return tanhf(x); }
INLINE float fn_sigmoid(float x) { return __frcp_rn(1 + expf(-x)); }
INLINE float fn_erf(float x) { return erff(x); }
INLINE float fn_floor(float x) { return floorf(x); }
INLINE float fn_relu(float x) { return x < 0 ? 0 : x; }
INLINE float fn_round_bf16(float x) { return widen(narrow(x)); }
INLINE float fn_round_dithered(float x, float dither) {
    return x != x ? x : __uint_as_float((__float_as_uint(x) + u32(dither * 0x1p16f)) & 0xffff0000);
}
INLINE float fn_add(float a, float b) { return a + b; }
INLINE float fn_sub(float a, float b) { return a - b; }
INLINE float fn_mul(float a, float b) { return a * b; }
INLINE float fn_div(float a, float b) { return a / b; }

// These are not inlined. They are so long that a copy for each element of a run can take minutes to compile.
#define OUTLINE static __device__ __noinline__
OUTLINE float fn_sin(float x) { return sinf(x); }
OUTLINE float fn_cos(float x) { return cosf(x); }
OUTLINE float fn_pow(float a, float b) { return powf(a, b); }

// As in PyTorch: the remainder has the sign of b, and the quotient is the one that goes with it.
INLINE bool wraps_around(float rest, float b) { return rest != 0 && (rest < 0) != (b < 0); }

OUTLINE float fn_mod(float a, float b) {
    const float rest = fmodf(a, b);
    return wraps_around(rest, b) ? rest + b : rest;
}

OUTLINE float fn_floordiv(float a, float b) {
    const float rest = fmodf(a, b), quotient = (a - rest) / b - wraps_around(rest, b), whole = floorf(quotient);
    return b == 0 ? a / b : quotient - whole > 0.5f ? whole + 1 : whole;
}

INLINE int fn_neg(int x) { return -u32(x); }
INLINE int fn_abs(int x) { return x < 0 ? fn_neg(x) : x; }
INLINE int fn_add(int a, int b) { return u32(a) + b; }
INLINE int fn_sub(int a, int b) { return u32(a) - b; }
INLINE int fn_mul(int a, int b) { return u32(a) * b; }

// As in Python, but 0 for a divisor of 0.
INLINE int fn_floordiv(int a, int b) { return b == 0 ? 0 : b == -1 ? fn_neg(a) : a / b - (a % b != 0 && (a ^ b) < 0); }
INLINE int fn_mod(int a, int b) { return b == 0 ? 0 : fn_sub(a, fn_mul(fn_floordiv(a, b), b)); }

// If either operand is a NaN, so is the result.
template <class T> INLINE T fn_maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T fn_minimum(T a, T b) { return a < b || a != a ? a : b; }

template <class T> INLINE bool fn_less(T a, T b) { return a < b; }
template <class T> INLINE bool fn_less_equal(T a, T b) { return a <= b; }
template <class T> INLINE bool fn_equal(T a, T b) { return a == b; }
template <class T> INLINE bool fn_not_equal(T a, T b) { return a != b; }
template <class T> INLINE T fn_and(T a, T b) { return a & b; }
template <class T> INLINE T fn_or(T a, T b) { return a | b; }
template <class T> INLINE T fn_xor(T a, T b) { return a ^ b; }
template <class T> INLINE T fn_where(bool condition, T a, T b) { return condition ? a : b; }

// Drops the fraction and wraps; what is not finite gives 0.
INLINE int whole_part(float x) { return fabsf(x) < 0x1p63f ? int(i64(x)) : 0; }
