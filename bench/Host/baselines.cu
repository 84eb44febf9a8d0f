// What the host runtime is measured against: launches, copies and CUB, called from C++.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <string>

#define CHECK(call) \
    if (cudaError_t status = (call)) return status

namespace {

__global__ void touch(float* a, float* b, float* c) {
    int i = threadIdx.x;
    a[i] += 1, b[i] += 2, c[i] += 3;
}

__global__ void add(const float* a, const float* b, float* sum, int n) {
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

struct Xor {
    __device__ int operator()(int a, int b) const { return a ^ b; }
};

}

extern "C" cudaError_t baseline_launches(float* a, float* b, float* c, int calls, int waits, cudaStream_t stream) {
    for (int i = 0; i < calls; i++) {
        touch<<<1, 1024, 0, stream>>>(a, b, c);
        if (waits) CHECK(cudaStreamSynchronize(stream));
    }
    CHECK(cudaGetLastError());
    return cudaStreamSynchronize(stream);
}

// Both blocks hold the three arrays end to end, and the host's is page-locked.
extern "C" cudaError_t baseline_add(float* host, float* device, int n) {
    size_t length = n, bytes = length * sizeof(float);
    CHECK(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpyAsync(device + length, host + length, bytes, cudaMemcpyHostToDevice));
    add<<<(n + 255) / 256, 256>>>(device, device + length, device + 2 * length, n);
    CHECK(cudaMemcpyAsync(host + 2 * length, device + 2 * length, bytes, cudaMemcpyDeviceToHost));
    return cudaStreamSynchronize(0);
}

// `spare` has room for two arrays of n, and `scratch` for all that CUB asks for.
extern "C" cudaError_t baseline_collective(const char* which, int* keys, int* values, int* results, int n, int k,
                                           int* spare, void* scratch, size_t bytes, cudaStream_t stream) {
    std::string name = which;
    if (name == "Sum") return cub::DeviceReduce::Sum(scratch, bytes, keys, results, n, stream);
    if (name == "Max") return cub::DeviceReduce::Max(scratch, bytes, (float*)keys, (float*)results, n, stream);
    if (name == "ExclusiveSum") return cub::DeviceScan::ExclusiveSum(scratch, bytes, keys, results, n, stream);
    if (name == "InclusiveScan") return cub::DeviceScan::InclusiveScan(scratch, bytes, keys, results, Xor{}, n, stream);
    // CUDA 13.0's CUB has no top-k.
    if (name == "TopK") {
        CHECK(cub::DeviceRadixSort::SortKeysDescending(scratch, bytes, keys, spare, n, 0, 32, stream));
        return cudaMemcpyAsync(results, spare, k * sizeof(int), cudaMemcpyDeviceToDevice, stream);
    }
    // Four passes leave the result where the input was.
    cub::DoubleBuffer<int> bothKeys(keys, spare), bothValues(values, spare + n);
    if (name == "Sort") return cub::DeviceRadixSort::SortKeys(scratch, bytes, bothKeys, n, 0, 32, stream);
    if (name == "SortPairs")
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, bothKeys, bothValues, n, 0, 32, stream);
    return cudaErrorSymbolNotFound;
}
