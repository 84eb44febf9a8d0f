// The vocabulary that headers written for Hybridizer take from a file of this name.
#pragma once

#ifdef __CUDACC__
#define hyb_device __device__
#define hyb_inline __forceinline__
#else
#define hyb_device
#define hyb_inline inline
#endif

namespace hybridizer {
// True in one thread of each block.
static hyb_device hyb_inline bool enforce_serial() {
#if defined(__CUDACC__) || defined(HYB_EXPORT)
    return threadIdx.x == 0 && threadIdx.y == 0 && threadIdx.z == 0;
#else
    return true;
#endif
}
}
