// Functions of f32 vectors, within 3 units in the last place, as cpu/math_test.go checks. They rely on the runtime
// to have the processor take denormals for 0. The polynomials are minimax fits of the relative error, each coefficient
// rounded before the rest were fitted.
//
// vf, vi and vu are vectors of VL floats, ints and unsigned ints, from vector.h. A comparison gives a vi with all bits
// set where it holds. A name such as exp_f32 is a primitive of the graph, and one such as vexp2 is a helper.
#pragma once
#include "vector.h"

#define INF __builtin_inff()
#define LOG2_E 1.44269504f
#define LN_2 0.693147181f

// Adding this to a float below 2^22 in size leaves no bits for a fraction. So the sum is rounded to a whole number,
// which its lowest bits hold as an integer.
#define ROUNDER 0x1.8p23f
#define EXPONENT_BIAS 127

typedef double vd __attribute__((vector_size(8 * VL)));

INLINE vf vabs(vf x) { return (vf)((vi)x & INT32_MAX); }
INLINE vi vsign(vf x) { return (vi)x & INT32_MIN; }
INLINE vi vor(vi a, vi b) { return a | b; }
INLINE vf nan_where(vi mask, vf x) { return (vf)((vi)x | mask); } // all bits set is a NaN

INLINE int vany(vi mask) {
    FOLD(mask, vor);
    return mask[0] != 0;
}

// The greater and the lesser of two, and b if either is a NaN.
#if AVX512 || AVX2
#define INSTRUCTION(name, mnemonic)                                \
    INLINE vf name(vf a, vf b) {                                   \
        vf result;                                                 \
        __asm__(mnemonic " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); \
        return result;                                             \
    }
INSTRUCTION(vgreater, "vmaxps")
INSTRUCTION(vlesser, "vminps")
#else
INLINE vf vgreater(vf a, vf b) { return vselect(a > b, a, b); }
INLINE vf vlesser(vf a, vf b) { return vselect(a < b, a, b); }
#endif

INLINE vf vbetween(vf x, float low, float high) { return vgreater(vsplat(low), vlesser(vsplat(high), x)); }

// x * 2^n, for a whole n from -250 to 250.
#if AVX512
INSTRUCTION(vscale, "vscalefps")
#else
INLINE vf vscale(vf x, vf n) {
    // 2^n may not fit in a float, so it is applied in two halves, each with a biased exponent.
    vu biased = (vu)(n + (ROUNDER + 2 * EXPONENT_BIAS)), half = biased >> 1;
    return x * (vf)(half << 23) * (vf)((biased - half) << 23);
}
#endif

INLINE vf sqrt_f32(vf x) {
#if AVX512 || AVX2
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));
#elif NEON
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
#else
    __asm__("sqrtps %1, %0" : "=x"(x) : "x"(x));
#endif
    return x;
}

// The nearest whole number to an x below 2^22 in size.
INLINE vf vnearest(vf x) { return x + ROUNDER - ROUNDER; }

INLINE vf floor_f32(vf x) {
    vf whole = (vf)((vi)vfloat(vtruncate(x)) | vsign(x));
    return vselect(vabs(x) < 0x1p23f, vselect(whole > x, whole - 1, whole), x);
}

// Polynomials, with their coefficients from the lowest power up. They are summed in pairs, since one
// long chain of multiply-adds would leave the processor waiting.
INLINE vf linear(vf x, float a, float b) { return vfma(vsplat(b), x, vsplat(a)); }
#define POLY2(x, a, b, c) vfma(linear(x, b, c), x, vsplat(a))
#define POLY3(x, a, b, c, d) vfma(linear(x, c, d), (x) * (x), linear(x, a, b))
#define POLY4(x, a, ...) vfma(POLY3(x, __VA_ARGS__), x, vsplat(a))
#define POLY5(x, a, b, ...) vfma(POLY3(x, __VA_ARGS__), (x) * (x), linear(x, a, b))
#define POLY6(x, a, ...) vfma(POLY5(x, __VA_ARGS__), x, vsplat(a))
#define POLY7(x, a, b, ...) vfma(POLY5(x, __VA_ARGS__), (x) * (x), linear(x, a, b))

// ln 2 as a sum of two floats. The first has so few bits that its multiples are exact.
#define LN_2_HIGH 0x1.62ep-1f
#define LN_2_LOW 0x1.0bfbe8p-15f

INLINE vf exp_f32(vf x) {
    x = vbetween(x, -104, 89); // beyond these, the result is 0 or infinite
    vf n = vfma(x, vsplat(LOG2_E), vsplat(ROUNDER)) - ROUNDER;
    vf r = vfma(n, vsplat(-LN_2_LOW), vfma(n, vsplat(-LN_2_HIGH), x));
    return vscale(POLY6(r, 1, 1, 0.49999994f, 0.166665211f, 0.0416682586f, 0.00836866908f, 0.00138213625f), n);
}

// 2^r, for r from -1/2 to 1/2.
INLINE vf exp2_reduced(vf r) {
    return POLY5(r, 1, 0.693147004f, 0.240222469f, 0.0555071123f, 0.00967129413f, 0.0013269406f);
}

// 2^x, for x up to 200.
INLINE vf vexp2(vf x) {
    x = vgreater(vsplat(-200), x);
    vf n = vnearest(x);
    return vscale(exp2_reduced(x - n), n);
}

// 2^x - 1, for x from -126 to 126.
INLINE vf vexp2m1(vf x) {
    vf biased = x + (ROUNDER + EXPONENT_BIAS); // the nearest whole number n, as an exponent in the lowest bits
    vf power = (vf)((vu)biased << 23);         // 2^n
    vf r = x - (biased - (ROUNDER + EXPONENT_BIAS));
    return vfma(POLY5(r, 0.693147182f, 0.240226492f, 0.0555036739f, 0.00961830746f, 0.00133873895f, 0.000153836547f),
                r * power, power - 1);
}

// Away from 0, the subtraction loses nothing, and x * LOG2_E would.
INLINE vf expm1_f32(vf x) { return vselect(vabs(x) < 0.5f, vexp2m1(x * LOG2_E), exp_f32(x) - 1); }

INLINE vf sigmoid_f32(vf x) { return 1 / (1 + exp_f32(-x)); }

// tanh |x| is t / (t + 2), for t = e^(2 |x|) - 1. From 10 on it rounds to 1.
INLINE vf tanh_f32(vf x) {
    vf t = vexp2m1(vlesser(vsplat(10), vabs(x)) * (2 * LOG2_E));
    return (vf)((vi)(t / (t + 2)) | vsign(x));
}

// From 4 on, erf rounds to 1.
#if AVX512
INSTRUCTION(vlookup, "vpermps") // lane i is the lane of b that the lowest four bits of a[i] name

// Each of 16 evenly spaced points from 0 to 4 has a polynomial in the distance from it. Looking those up leaves the
// multipliers less than half the work of the other method, which counts in a product's epilogue.
INLINE vf erf_f32(vf x) {
    static const vf coefficients[] = {
        {0, 0.29391825f, 0.54929924f, 0.74210095f, 0.868572f, 0.94065356f, 0.9763484f, 0.9917061f, 0.997447f,
         0.9993115f, 0.9998376f, 0.9999665f, 0.999994f, 0.99999905f, 0.9999999f, 1},
        {0.30090111f, 0.28024682f, 0.22640768f, 0.15866287f, 0.09644799f, 0.050856292f, 0.023261083f, 0.009228876f,
         0.0031761525f, 0.000948173f, 0.00024553164f, 5.5151973e-05f, 1.0746036e-05f, 1.8162232e-06f, 2.6627097e-07f,
         0},
        {-2.2363824e-07f, -0.019928163f, -0.032200217f, -0.033847548f, -0.0274348f, -0.018082475f, -0.009925423f,
         -0.004593067f, -0.0018070211f, -0.0006074542f, -0.00017515715f, -4.277253e-05f, -9.347761e-06f,
         -1.4245693e-06f, -5.890644e-07f, 0},
        {-0.0071303793f, -0.005698747f, -0.0023139482f, 0.0010531434f, 0.0029160774f, 0.003080707f, 0.0022716543f,
         0.0013057644f, 0.0006099945f, 0.00023643798f, 7.695133e-05f, 2.1188609e-05f, 4.9613345e-06f, 9.915045e-07f,
         1.6957382e-07f, 0},
        {-6.0530206e-06f, 0.000669447f, 0.0009235059f, 0.00068604836f, 0.00023934872f, -0.00011620193f, -0.0002452004f,
         -0.00021914137f, -0.00013027692f, -5.9060523e-05f, -2.1180766e-05f, -8.822803e-06f, -1.2187278e-06f,
         -1.4439803e-06f, 1.2149326e-06f, 0},
        {0.00015704619f, 0.00010390621f, -1.9605018e-06f, -8.12032e-05f, -8.841185e-05f, -4.8872873e-05f,
         -6.0336533e-06f, 1.4967223e-05f, 1.665804e-05f, 1.0653337e-05f, 4.9888413e-06f, 1.8376711e-06f, 5.500238e-07f,
         1.3608253e-07f, 2.8150284e-08f, 0},
    };
    const vf points_per_unit = vsplat(15.0f / 4);
    vf a = vlesser(vsplat(4), vabs(x)), point = vfma(a, points_per_unit, vsplat(ROUNDER));
    vf r = vfma(a, points_per_unit, ROUNDER - point), sum = vlookup(point, coefficients[5]);
    UNROLL for (int power = 4; power >= 0; power--) sum = vfma(sum, r, vlookup(point, coefficients[power]));
    return (vf)((vi)sum | vsign(x));
}
#else
// The polynomial is log2(erfc(a)) / a.
INLINE vf erf_f32(vf x) {
    vf a = vlesser(vsplat(4), vabs(x));
    vf p = POLY7(a, -1.62790704f, -0.918444693f, -0.148321569f, 0.0278522093f, -0.000265111186f,
                 -0.00182816724f, 0.000557353836f, -5.97538456e-05f);
    return (vf)((vi)vabs(vexp2m1(a * p)) | vsign(x));
}
#endif

// Above 1, atan(x) is pi/2 - atan(1/x). Up to 1 it is an odd polynomial.
INLINE vf atan_f32(vf x) {
    vi large = vabs(x) > 1;
    vf t = vselect(large, 1 / vabs(x), vabs(x)), s = t * t;
    vf p = POLY7(s, -0.333331525f, 0.199937731f, -0.142110556f, 0.106660038f,
                 -0.0755221173f, 0.0432118252f, -0.0163679048f, 0.00292068603f);
    vf angle = vfma(p * s, t, t);
    return (vf)((vi)vselect(large, 1.57079633f - angle, angle) | vsign(x));
}

// Splits a positive x into a mantissa, from sqrt(1/2) to sqrt(2), times 2 to an exponent. 0x3f3504f3 is sqrt(1/2).
INLINE vi vexponent(vf x) { return (vi)((vu)x - 0x3f3504f3) >> 23; }
INLINE vf vmantissa(vf x) { return (vf)((vu)x - ((vu)vexponent(x) << 23)); }

// Corrects a logarithm of x where x is not positive and finite: 0 gives -inf, below 0 gives NaN, and the rest stay.
INLINE vf log_special(vf x, vf result) {
    return vselect(x == 0, vsplat(-INF), nan_where(x < 0, vselect(x < INF, result, x)));
}

// log(x) + small.
INLINE vf log_plus(vf x, vf small) {
    vf n = vfloat(vexponent(x)), f = vmantissa(x) - 1;
    vf p = POLY7(f, 0.333333313f, -0.250008196f, 0.200012431f, -0.166234106f, 0.142015398f,
                 -0.131595507f, 0.127624854f, -0.0763694048f);
    vf rest = vfma(vfma(p, f, vsplat(-0.5f)), f * f, vfma(n, vsplat(LN_2_LOW), small));
    return log_special(x, vfma(n, vsplat(LN_2_HIGH), f + rest));
}

INLINE vf log_f32(vf x) { return log_plus(x, vsplat(0)); }

// What rounding 1 + x loses is added back, times the slope of the logarithm.
INLINE vf log1p_f32(vf x) {
    vf sum = 1 + x;
    return (vf)((vi)log_plus(sum, (x - (sum - 1)) / sum) | vsign(x));
}

// pi / 2 as a sum of two doubles. The first has so few bits that its multiples are exact.
#define HALF_PI_HIGH 0x1.921fb544p+0
#define HALF_PI_LOW 6.077100506506192e-11
#define TWO_OVER_PI 0.636619772f
#define TWO_OVER_LN_2 2.8853900817779268

// sin(x + quarters * pi / 2), for quarters of 0 or 1. It subtracts the nearest multiple of pi / 2. The rare x
// above 2^17 goes to the C library.
OUTLINE vf sin_shifted(vf x, int quarters) {
    vf k = vnearest(x * TWO_OVER_PI);
    vd turns = __builtin_convertvector(k, vd);
    vf r = __builtin_convertvector(__builtin_convertvector(x, vd) - turns * HALF_PI_HIGH - turns * HALF_PI_LOW, vf);
    vi quadrant = vtruncate(k) + quarters;
    vf s = r * r;
    vf sine = vfma(POLY2(s, -0.166666552f, 0.00833218824f, -0.000195180852f), s * r, r);
    vf cosine = POLY4(s, 1, -0.5f, 0.0416666456f, -0.00138873106f, 2.44325438e-05f);
    sine = vselect(r == 0, r, sine); // which keeps the sign of a zero
    vu negated = (vu)(quadrant & 2) << 30;
    vf result = (vf)((vu)vselect((quadrant & 1) == 0, sine, cosine) ^ negated);
    vi huge = vabs(x) > 0x1p17f;
    if (vany(huge)) {
        for (int i = 0; i < VL; i++) {
            if (huge[i]) result[i] = quarters ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
        }
    }
    return result;
}

INLINE vf sin_f32(vf x) { return sin_shifted(x, 0); }
INLINE vf cos_f32(vf x) { return sin_shifted(x, 1); }

// 2^(y log2 |x|), with the exponent in doubles. For the mantissa m, log2(m) is 2 / ln 2 * atanh((m - 1) / (m + 1)).
OUTLINE vf pow_f32(vf x, vf y) {
    vf size = vabs(x);
    vd m = __builtin_convertvector(vmantissa(size), vd), s = (m - 1) / (m + 1), z = s * s;
    vd atanh = s * (1 + z * (1. / 3 + z * (1. / 5 + z * (1. / 7 + z * (1. / 9 + z * (1. / 11))))));
    vd octaves = __builtin_convertvector(log_special(size, vfloat(vexponent(size))), vd);
    vd exponent = (octaves + atanh * TWO_OVER_LN_2) * __builtin_convertvector(y, vd);
    vf n = vnearest(vbetween(__builtin_convertvector(exponent, vf), -200, 200));
    vf r = __builtin_convertvector(exponent - __builtin_convertvector(n, vd), vf);
    vf result = vscale(exp2_reduced(vbetween(r, -0.51f, 0.51f)), n); // r is beyond that only where n was clamped

    // The sign, and C's special cases.
    vi integer = floor_f32(y) == y, odd = integer & (floor_f32(y * 0.5f) * 2 != y);
    result = vselect((size == 1) & (vabs(y) == INF), size, result);
    result = nan_where((x < 0) & (size < INF) & ~integer, (vf)((vi)result | (vsign(x) & odd)));
    return vselect((y == 0) | (x == 1), vsplat(1), result);
}
