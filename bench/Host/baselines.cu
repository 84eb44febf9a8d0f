// What the host runtime is measured against: launches, copies and CUB, called from C++.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <string>
#include <thread>
#include <vector>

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

__global__ void blend(const float* a, const float* b, float* result, int n, float t) {
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) result[i] = a[i] + t * (b[i] - a[i]);
}

// A thread's own buffers, each for a chunk of the result, of a and of b, and its stream.
struct BlendLane {
    static constexpr size_t chunk = 1 << 18;
    float *staging, *device;
    cudaStream_t stream;

    BlendLane() {
        cudaMallocHost(&staging, 3 * chunk * sizeof(float));
        cudaMalloc(&device, 3 * chunk * sizeof(float));
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    }

    void run(const float* a, const float* b, float* result, int n, float t) {
        size_t bytes = n * sizeof(float);
        for (size_t at : {chunk, 2 * chunk}) {
            memcpy(staging + at, at == chunk ? a : b, bytes);
            cudaMemcpyAsync(device + at, staging + at, bytes, cudaMemcpyHostToDevice, stream);
        }
        blend<<<(n + 255) / 256, 256, 0, stream>>>(device + chunk, device + 2 * chunk, device, n, t);
        cudaMemcpyAsync(staging, device, bytes, cudaMemcpyDeviceToHost, stream);
        cudaStreamSynchronize(stream);
        memcpy(result, staging, bytes);
    }
};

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

// The arrays are pageable. Host copies, uploads, kernels and downloads of different chunks overlap.
extern "C" cudaError_t baseline_blend(const float* a, const float* b, float* result, int n, float t) {
    constexpr size_t threads = 14, chunk = BlendLane::chunk;
    static BlendLane lanes[threads];
    std::vector<std::thread> workers;
    for (size_t lane = 0; lane < threads; lane++)
        workers.emplace_back([=] {
            for (size_t at = lane * chunk; at < (size_t)n; at += threads * chunk)
                lanes[lane].run(a + at, b + at, result + at, (int)std::min(chunk, n - at), t);
        });
    for (auto& worker : workers) worker.join();
    return cudaDeviceSynchronize();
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
