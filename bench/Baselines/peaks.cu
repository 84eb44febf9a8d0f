// The two limits of the roofline, measured on the GPU at hand.
#include "launch.cuh"

__global__ void copy(const float4* from, float4* to) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i];
}

// Takes a number of bytes, a multiple of 8,192. It reads half of them, and writes half.
LAUNCHER(moveBytes) {
    int quads = (int)a[0] / 32;
    float4* memory = scratch<float4>(2 * quads);
    copy<<<quads / 256, 256, 0, stream>>>(memory, memory + quads);
}

template <class T> __global__ void multiply_add(T* result, T factor, int steps) {
    constexpr int Chains = 8;
    T values[Chains], total = 0;
    for (int c = 0; c < Chains; c++) values[c] = threadIdx.x + c;
#pragma unroll 32
    for (int step = 0; step < steps / Chains; step++)
        for (T& value : values) value = value * factor + 1;
    for (T value : values) total += value;
    if (total < 0) *result = total;
}

// Each takes a number of threads, a multiple of 256, and the multiply-adds of each thread.
LAUNCHER(multiplyAddFloats) { multiply_add<<<(int)a[0] / 256, 256, 0, stream>>>(scratch<float>(1), 0.5f, a[1]); }

LAUNCHER(multiplyAddDoubles) { multiply_add<<<(int)a[0] / 256, 256, 0, stream>>>(scratch<double>(1), 0.5, a[1]); }
