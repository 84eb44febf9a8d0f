The 16-bit floats, on their bits. The CPU flavor has none of these names, and so compiles the managed bodies.

//: hyb::half_from_float hyb::half_to_float hyb::half_add hyb::half_subtract hyb::half_multiply hyb::half_fma [device pure]
#include <cuda_fp16.h>
namespace hyb {
static inline __device__ __half as_half(unsigned short bits) { return __ushort_as_half(bits); }
static inline __device__ unsigned short half_from_float(float x) { return __half_as_ushort(__float2half_rn(x)); }
static inline __device__ float half_to_float(unsigned short x) { return __half2float(as_half(x)); }
static inline __device__ unsigned short half_add(unsigned short a, unsigned short b) {
    return __half_as_ushort(__hadd_rn(as_half(a), as_half(b)));
}
static inline __device__ unsigned short half_subtract(unsigned short a, unsigned short b) {
    return __half_as_ushort(__hsub_rn(as_half(a), as_half(b)));
}
static inline __device__ unsigned short half_multiply(unsigned short a, unsigned short b) {
    return __half_as_ushort(__hmul_rn(as_half(a), as_half(b)));
}
static inline __device__ unsigned short half_fma(unsigned short a, unsigned short b, unsigned short c) {
    return __half_as_ushort(__hfma(as_half(a), as_half(b), as_half(c)));
}
}

//: hyb::bfloat16_from_float hyb::bfloat16_to_float hyb::bfloat16_add hyb::bfloat16_subtract hyb::bfloat16_multiply [device pure]
#include <cuda_bf16.h>
namespace hyb {
static inline __device__ __nv_bfloat16 as_bfloat16(unsigned short bits) { return __nv_bfloat16_raw{bits}; }
static inline __device__ unsigned short bits_of(__nv_bfloat16 x) { return __nv_bfloat16_raw(x).x; }
static inline __device__ unsigned short bfloat16_from_float(float x) { return bits_of(__float2bfloat16_rn(x)); }
static inline __device__ float bfloat16_to_float(unsigned short x) { return __bfloat162float(as_bfloat16(x)); }
// Before CUDA 12.2, older GPUs have only the conversions. A float has so many more bits that rounding twice does no harm.
#if __CUDA_ARCH__ >= 800
#define HYB_BFLOAT16(own, by_float) bits_of(own(as_bfloat16(a), as_bfloat16(b)))
#else
#define HYB_BFLOAT16(own, by_float) bfloat16_from_float(by_float(bfloat16_to_float(a), bfloat16_to_float(b)))
#endif
static inline __device__ unsigned short bfloat16_add(unsigned short a, unsigned short b) {
    return HYB_BFLOAT16(__hadd_rn, __fadd_rn);
}
static inline __device__ unsigned short bfloat16_subtract(unsigned short a, unsigned short b) {
    return HYB_BFLOAT16(__hsub_rn, __fsub_rn);
}
static inline __device__ unsigned short bfloat16_multiply(unsigned short a, unsigned short b) {
    return HYB_BFLOAT16(__hmul_rn, __fmul_rn);
}
}

//: hyb::half2_add hyb::half2_subtract hyb::half2_multiply hyb::half2_fma [device pure]
#include <cuda_fp16.h>
namespace hyb {
static inline __device__ __half2 as_half2(unsigned bits) { return *(__half2*)&bits; }
static inline __device__ unsigned bits_of(__half2 pair) { return *(unsigned*)&pair; }
static inline __device__ unsigned half2_add(unsigned a, unsigned b) {
    return bits_of(__hadd2_rn(as_half2(a), as_half2(b)));
}
static inline __device__ unsigned half2_subtract(unsigned a, unsigned b) {
    return bits_of(__hsub2_rn(as_half2(a), as_half2(b)));
}
static inline __device__ unsigned half2_multiply(unsigned a, unsigned b) {
    return bits_of(__hmul2_rn(as_half2(a), as_half2(b)));
}
static inline __device__ unsigned half2_fma(unsigned a, unsigned b, unsigned c) {
    return bits_of(__hfma2(as_half2(a), as_half2(b), as_half2(c)));
}
}
