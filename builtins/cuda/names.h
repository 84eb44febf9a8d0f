The traits of CUDA's own functions. The CPU flavor defines the same names.

//: min max rsqrt rsqrtf rcbrt rcbrtf exp10 exp10f sinpi sinpif cospi cospif [device pure]
//: erfinv erfinvf erfcinv erfcinvf normcdf normcdff normcdfinv normcdfinvf [device pure]
//: __expf __exp10f __logf __log2f __log10f __sinf __cosf __tanf __powf [device pure]
//: __fdividef fdividef __saturatef __frsqrt_rn [device pure]
//: sincos sincosf __sincosf [device]
//: __fadd_rn __fsub_rn __fmul_rn __fdiv_rn __frcp_rn __fsqrt_rn __fmaf_rn [device pure]
//: __fadd_rz __fsub_rz __fmul_rz __fdiv_rz __frcp_rz __fsqrt_rz __fmaf_rz [device pure]
//: __fadd_ru __fsub_ru __fmul_ru __fdiv_ru __frcp_ru __fsqrt_ru __fmaf_ru [device pure]
//: __fadd_rd __fsub_rd __fmul_rd __fdiv_rd __frcp_rd __fsqrt_rd __fmaf_rd [device pure]
//: __dadd_rn __dsub_rn __dmul_rn __ddiv_rn __drcp_rn __dsqrt_rn __fma_rn [device pure]
//: __dadd_rz __dsub_rz __dmul_rz __ddiv_rz __drcp_rz __dsqrt_rz __fma_rz [device pure]
//: __dadd_ru __dsub_ru __dmul_ru __ddiv_ru __drcp_ru __dsqrt_ru __fma_ru [device pure]
//: __dadd_rd __dsub_rd __dmul_rd __ddiv_rd __drcp_rd __dsqrt_rd __fma_rd [device pure]
//: __float2int_rn __float2int_rz __float2int_ru __float2int_rd [device pure]
//: __float_as_int __float_as_uint __int_as_float __uint_as_float __double_as_longlong __longlong_as_double [device pure]
//: __double2hiint __double2loint __hiloint2double [device pure]
//: __popc __popcll __clz __clzll __ffs __ffsll __brev __brevll __byte_perm __funnelshift_l __funnelshift_r [device pure]
//: __mulhi __umulhi __mul64hi __umul64hi [device pure]
//: __ldg [device reads]
//: atomicAdd atomicSub atomicExch atomicMin atomicMax atomicAnd atomicOr atomicXor atomicInc atomicDec atomicCAS [device]
//: __threadfence __threadfence_block __threadfence_system clock clock64 [device]
//: __syncthreads __syncthreads_count __syncthreads_and __syncthreads_or __syncwarp __activemask [device sync]
//: __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync [device sync]
//: __all_sync __any_sync __ballot_sync __match_any_sync __match_all_sync [device sync]

//: __nanosleep [device]
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "GPUs before compute capability 7.0 are too old for these kernels. Give nvcc -arch=sm_75 or later."
#endif

//: __sqrtf [device pure]
#define __sqrtf sqrtf

//: double4 [host device]
#if __CUDACC_VER_MAJOR__ >= 13
#define double4 double4_16a  // the same layout, under the name that is not deprecated
#endif
