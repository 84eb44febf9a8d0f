//: hyb::unfused [device]
namespace hyb {
template <class F> static inline F unfused(F x) {
#ifdef HYB_CONTRACTS
    volatile F rounded = x;
    return rounded;
#else
    return x;
#endif
}
}

//: hyb::to_float [device pure]
namespace hyb {
// Once g++ 12 has vectorised (double)(float)x, it takes the two casts to cancel. Adding zero keeps them apart and still
// vectorises, and copysignf restores the one value that the addition changes, -0.
static inline float to_float(double x) {
#if defined(__GNUC__) && !defined(__clang__)
    return __builtin_copysignf((float)x + 0.0f, (float)x);
#else
    return (float)x;
#endif
}
}

//: __fadd_rn __fsub_rn __fmul_rn __fdiv_rn [device pure]
//: needs: hyb::unfused
static inline float __fadd_rn(float a, float b) { return hyb::unfused(a) + hyb::unfused(b); }
static inline float __fsub_rn(float a, float b) { return hyb::unfused(a) - hyb::unfused(b); }
static inline float __fmul_rn(float a, float b) { return hyb::unfused(a * b); }
static inline float __fdiv_rn(float a, float b) { return a / b; }

//: __frcp_rn __fsqrt_rn __fmaf_rn [device pure]
static inline float __frcp_rn(float x) { return 1 / x; }
static inline float __fsqrt_rn(float x) { return sqrtf(x); }
static inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }

//: __dadd_rn __dsub_rn __dmul_rn __ddiv_rn [device pure]
//: needs: hyb::unfused
static inline double __dadd_rn(double a, double b) { return hyb::unfused(a) + hyb::unfused(b); }
static inline double __dsub_rn(double a, double b) { return hyb::unfused(a) - hyb::unfused(b); }
static inline double __dmul_rn(double a, double b) { return hyb::unfused(a * b); }
static inline double __ddiv_rn(double a, double b) { return a / b; }

//: __drcp_rn __dsqrt_rn __fma_rn [device pure]
static inline double __drcp_rn(double x) { return 1 / x; }
static inline double __dsqrt_rn(double x) { return sqrt(x); }
static inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

//: hyb::rounded_as [device]
#include <fenv.h>
namespace hyb {
// The volatile copies keep the operation between the two changes of mode.
template <class F> static F rounded_as(int mode, char operation, F a, F b = 0, F c = 0) {
    volatile F x = a, y = b, z = c;
    int before = fegetround();
    fesetround(mode);
    volatile F result = operation == '+' ? x + y : operation == '*' ? x * y : operation == '/' ? x / y
                      : operation == 'f' ? fma((F)x, (F)y, (F)z) : sqrt((F)x);
    fesetround(before);
    return result;
}
}

//: __fadd_rz __fsub_rz __fmul_rz __fdiv_rz __frcp_rz __fsqrt_rz __fmaf_rz [device pure]
//: needs: hyb::rounded_as
static inline float __fadd_rz(float a, float b) { return hyb::rounded_as<float>(FE_TOWARDZERO, '+', a, b); }
static inline float __fsub_rz(float a, float b) { return hyb::rounded_as<float>(FE_TOWARDZERO, '+', a, -b); }
static inline float __fmul_rz(float a, float b) { return hyb::rounded_as<float>(FE_TOWARDZERO, '*', a, b); }
static inline float __fdiv_rz(float a, float b) { return hyb::rounded_as<float>(FE_TOWARDZERO, '/', a, b); }
static inline float __frcp_rz(float x) { return hyb::rounded_as<float>(FE_TOWARDZERO, '/', 1, x); }
static inline float __fsqrt_rz(float x) { return hyb::rounded_as<float>(FE_TOWARDZERO, 's', x); }
static inline float __fmaf_rz(float a, float b, float c) { return hyb::rounded_as<float>(FE_TOWARDZERO, 'f', a, b, c); }

//: __fadd_ru __fsub_ru __fmul_ru __fdiv_ru __frcp_ru __fsqrt_ru __fmaf_ru [device pure]
//: needs: hyb::rounded_as
static inline float __fadd_ru(float a, float b) { return hyb::rounded_as<float>(FE_UPWARD, '+', a, b); }
static inline float __fsub_ru(float a, float b) { return hyb::rounded_as<float>(FE_UPWARD, '+', a, -b); }
static inline float __fmul_ru(float a, float b) { return hyb::rounded_as<float>(FE_UPWARD, '*', a, b); }
static inline float __fdiv_ru(float a, float b) { return hyb::rounded_as<float>(FE_UPWARD, '/', a, b); }
static inline float __frcp_ru(float x) { return hyb::rounded_as<float>(FE_UPWARD, '/', 1, x); }
static inline float __fsqrt_ru(float x) { return hyb::rounded_as<float>(FE_UPWARD, 's', x); }
static inline float __fmaf_ru(float a, float b, float c) { return hyb::rounded_as<float>(FE_UPWARD, 'f', a, b, c); }

//: __fadd_rd __fsub_rd __fmul_rd __fdiv_rd __frcp_rd __fsqrt_rd __fmaf_rd [device pure]
//: needs: hyb::rounded_as
static inline float __fadd_rd(float a, float b) { return hyb::rounded_as<float>(FE_DOWNWARD, '+', a, b); }
static inline float __fsub_rd(float a, float b) { return hyb::rounded_as<float>(FE_DOWNWARD, '+', a, -b); }
static inline float __fmul_rd(float a, float b) { return hyb::rounded_as<float>(FE_DOWNWARD, '*', a, b); }
static inline float __fdiv_rd(float a, float b) { return hyb::rounded_as<float>(FE_DOWNWARD, '/', a, b); }
static inline float __frcp_rd(float x) { return hyb::rounded_as<float>(FE_DOWNWARD, '/', 1, x); }
static inline float __fsqrt_rd(float x) { return hyb::rounded_as<float>(FE_DOWNWARD, 's', x); }
static inline float __fmaf_rd(float a, float b, float c) { return hyb::rounded_as<float>(FE_DOWNWARD, 'f', a, b, c); }

//: __dadd_rz __dsub_rz __dmul_rz __ddiv_rz __drcp_rz __dsqrt_rz __fma_rz [device pure]
//: needs: hyb::rounded_as
static inline double __dadd_rz(double a, double b) { return hyb::rounded_as<double>(FE_TOWARDZERO, '+', a, b); }
static inline double __dsub_rz(double a, double b) { return hyb::rounded_as<double>(FE_TOWARDZERO, '+', a, -b); }
static inline double __dmul_rz(double a, double b) { return hyb::rounded_as<double>(FE_TOWARDZERO, '*', a, b); }
static inline double __ddiv_rz(double a, double b) { return hyb::rounded_as<double>(FE_TOWARDZERO, '/', a, b); }
static inline double __drcp_rz(double x) { return hyb::rounded_as<double>(FE_TOWARDZERO, '/', 1, x); }
static inline double __dsqrt_rz(double x) { return hyb::rounded_as<double>(FE_TOWARDZERO, 's', x); }
static inline double __fma_rz(double a, double b, double c) {
    return hyb::rounded_as<double>(FE_TOWARDZERO, 'f', a, b, c);
}

//: __dadd_ru __dsub_ru __dmul_ru __ddiv_ru __drcp_ru __dsqrt_ru __fma_ru [device pure]
//: needs: hyb::rounded_as
static inline double __dadd_ru(double a, double b) { return hyb::rounded_as<double>(FE_UPWARD, '+', a, b); }
static inline double __dsub_ru(double a, double b) { return hyb::rounded_as<double>(FE_UPWARD, '+', a, -b); }
static inline double __dmul_ru(double a, double b) { return hyb::rounded_as<double>(FE_UPWARD, '*', a, b); }
static inline double __ddiv_ru(double a, double b) { return hyb::rounded_as<double>(FE_UPWARD, '/', a, b); }
static inline double __drcp_ru(double x) { return hyb::rounded_as<double>(FE_UPWARD, '/', 1, x); }
static inline double __dsqrt_ru(double x) { return hyb::rounded_as<double>(FE_UPWARD, 's', x); }
static inline double __fma_ru(double a, double b, double c) { return hyb::rounded_as<double>(FE_UPWARD, 'f', a, b, c); }

//: __dadd_rd __dsub_rd __dmul_rd __ddiv_rd __drcp_rd __dsqrt_rd __fma_rd [device pure]
//: needs: hyb::rounded_as
static inline double __dadd_rd(double a, double b) { return hyb::rounded_as<double>(FE_DOWNWARD, '+', a, b); }
static inline double __dsub_rd(double a, double b) { return hyb::rounded_as<double>(FE_DOWNWARD, '+', a, -b); }
static inline double __dmul_rd(double a, double b) { return hyb::rounded_as<double>(FE_DOWNWARD, '*', a, b); }
static inline double __ddiv_rd(double a, double b) { return hyb::rounded_as<double>(FE_DOWNWARD, '/', a, b); }
static inline double __drcp_rd(double x) { return hyb::rounded_as<double>(FE_DOWNWARD, '/', 1, x); }
static inline double __dsqrt_rd(double x) { return hyb::rounded_as<double>(FE_DOWNWARD, 's', x); }
static inline double __fma_rd(double a, double b, double c) {
    return hyb::rounded_as<double>(FE_DOWNWARD, 'f', a, b, c);
}

//: __float2int_rn __float2int_rz __float2int_ru __float2int_rd [device pure]
//: needs: hyb::saturate
static inline int __float2int_rn(float x) { return hyb::saturate<int>(rintf(x)); }
static inline int __float2int_rz(float x) { return hyb::saturate<int>(x); }
static inline int __float2int_ru(float x) { return hyb::saturate<int>(ceilf(x)); }
static inline int __float2int_rd(float x) { return hyb::saturate<int>(floorf(x)); }
