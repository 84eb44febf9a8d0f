// What headers that were written for nvcc often include.
#pragma once
#include <assert.h>
#include <cmath>
#include <cstdint>
#include <cuda_runtime.h>
#include <float.h>
#include <limits.h>
#include <limits>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <type_traits>

#include "factor.h"

namespace mine {
static_assert(std::is_same<uint8_t, std::uint8_t>::value && std::is_signed_v<int64_t> && FLT_MAX > INT_MAX);
DLL_PUBLIC __host__ __device__ inline int value(int i) {
    assert(i < std::numeric_limits<int>::max());
    return FACTOR * (int)std::sqrt(M_PI * i);
}
}
