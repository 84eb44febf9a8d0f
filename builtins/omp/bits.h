//: __float_as_int __float_as_uint __int_as_float __uint_as_float [device pure]
//: needs: hyb::bit_cast
static inline int __float_as_int(float x) { return hyb::bit_cast<int>(x); }
static inline unsigned __float_as_uint(float x) { return hyb::bit_cast<unsigned>(x); }
static inline float __int_as_float(int x) { return hyb::bit_cast<float>(x); }
static inline float __uint_as_float(unsigned x) { return hyb::bit_cast<float>(x); }

//: __double_as_longlong __longlong_as_double __double2hiint __double2loint __hiloint2double [device pure]
//: needs: hyb::bit_cast
static inline long long __double_as_longlong(double x) { return hyb::bit_cast<long long>(x); }
static inline double __longlong_as_double(long long x) { return hyb::bit_cast<double>(x); }
static inline int __double2hiint(double x) { return (int)(__double_as_longlong(x) >> 32); }
static inline int __double2loint(double x) { return (int)__double_as_longlong(x); }
static inline double __hiloint2double(int high, int low) {
    return hyb::bit_cast<double>((unsigned long long)high << 32 | (unsigned)low);
}

//: __popc __popcll __clz __clzll __ffs __ffsll [device pure]
#ifdef __GNUC__
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
#else
#include <intrin.h>
static inline int __popcll(unsigned long long x) { return (int)__popcnt64(x); }
static inline int __clzll(long long x) { unsigned long bit; return _BitScanReverse64(&bit, x) ? 63 - (int)bit : 64; }
static inline int __ffsll(long long x) { unsigned long bit; return _BitScanForward64(&bit, x) ? (int)bit + 1 : 0; }
#endif
static inline int __popc(unsigned x) { return __popcll(x); }
static inline int __clz(int x) { return __clzll((unsigned)x) - 32; }
static inline int __ffs(int x) { return __ffsll(x); }

//: __brev __brevll [device pure]
static inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long low = 0xffffffff;
    for (int width = 32; width; width /= 2, low ^= low << width) x = (x & low) << width | (x >> width & low);
    return x;
}
static inline unsigned __brev(unsigned x) { return (unsigned)(__brevll(x) >> 32); }

//: __byte_perm [device pure]
static inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned long long bytes = (unsigned long long)y << 32 | x;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

//: __funnelshift_l __funnelshift_r [device pure]
static inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
    return (unsigned)(((unsigned long long)high << 32 | low) << (n & 31) >> 32);
}
static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
    return (unsigned)(((unsigned long long)high << 32 | low) >> (n & 31));
}

//: __mulhi __umulhi [device pure]
static inline int __mulhi(int a, int b) { return (int)((long long)a * b >> 32); }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((unsigned long long)a * b >> 32); }

//: __mul64hi __umul64hi [device pure]
#ifdef __GNUC__
static inline long long __mul64hi(long long a, long long b) { return (long long)((__int128_t)a * b >> 64); }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (__uint128_t)a * b >> 64;
}
#else
#include <intrin.h>
#define __mul64hi __mulh
#define __umul64hi __umulh
#endif
