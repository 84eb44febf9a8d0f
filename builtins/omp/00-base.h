//: *
// .NET reads memory as any type, and rounds a product before it adds. With clang, pass -fno-strict-aliasing.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-strict-aliasing")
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

#include <atomic>
#include <cmath>  // with MSVC, only this has the overloads for float
#include <omp.h>

#if defined(__MINGW32__) && defined(__x86_64__)
// MinGW's own round twice.
extern "C" double fma(double a, double b, double c) {
    asm("vfmadd213sd %2, %1, %0" : "+x"(a) : "x"(b), "x"(c));
    return a;
}
extern "C" float fmaf(float a, float b, float c) {
    asm("vfmadd213ss %2, %1, %0" : "+x"(a) : "x"(b), "x"(c));
    return a;
}
#endif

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
