//: * [host device]
// .NET reads memory as any type, and rounds a product before it adds. With clang, pass -fno-strict-aliasing.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-strict-aliasing")
// At -O2, g++ vectorises only loops that leave none over. Every such option must precede all the code: g++ does not
// inline a function that was defined under other options.
#pragma GCC optimize("vect-cost-model=dynamic")
#endif
#if defined(HYB_FMA) || defined(HYB_FAST_MATH)
#define HYB_CONTRACTS
#elif defined(__clang__)
#pragma clang fp contract(off)
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma fp_contract(off)
#endif

#ifdef __MINGW32__
// MinGW's own math can be far off, and its fma rounds twice. These come from the C library that .NET uses.
#define __CRT__NO_INLINE
#include <math.h>
namespace hyb {
void* load_library(const char*) asm("LoadLibraryA");
void* find_export(void*, const char*) asm("GetProcAddress");
}
#define HYB_UCRT(T, name, parameters, ...) extern "C" T name parameters { \
    static auto own = (T(*) parameters)hyb::find_export(hyb::load_library("ucrtbase.dll"), #name); \
    return own(__VA_ARGS__); }
#define HYB_UCRT1(name) HYB_UCRT(double, name, (double a), a) HYB_UCRT(float, name##f, (float a), a)
HYB_UCRT1(sin) HYB_UCRT1(cos) HYB_UCRT1(tan) HYB_UCRT1(asinh) HYB_UCRT1(acosh) HYB_UCRT1(atanh)
HYB_UCRT1(exp) HYB_UCRT1(exp2) HYB_UCRT1(expm1) HYB_UCRT1(log2)
HYB_UCRT(double, pow, (double a, double b), a, b) HYB_UCRT(double, fma, (double a, double b, double c), a, b, c)
HYB_UCRT(float, powf, (float a, float b), a, b) HYB_UCRT(float, fmaf, (float a, float b, float c), a, b, c)
// g++ joins a sine and a cosine into one of these.
extern "C" void sincos(double a, double* s, double* c) { volatile double b = a; *s = sin(a), *c = cos(b); }
extern "C" void sincosf(float a, float* s, float* c) { volatile float b = a; *s = sinf(a), *c = cosf(b); }
#endif

#include <atomic>
#include <cmath>  // with MSVC, only this has the overloads for float
#include <omp.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __launch_bounds__(...)
#define __forceinline__ inline

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Their addresses are never taken, so a store through a pointer does not force a reload.
static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

//: HYB_INDEPENDENT [device]
// Stands before a loop whose iterations are independent.
#if defined(_MSC_VER)
#define HYB_INDEPENDENT __pragma(loop(ivdep))
#elif defined(__clang__)
#define HYB_INDEPENDENT
#else
#define HYB_INDEPENDENT _Pragma("GCC ivdep")
#endif
