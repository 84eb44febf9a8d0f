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

struct alignas(16) Affine {
    unsigned long long scale, offset;
};

struct Compose {
    __device__ Affine operator()(Affine a, Affine b) const { return {a.scale * b.scale, a.offset * b.scale + b.offset}; }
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

// The sum is on the host when it returns.
extern "C" cudaError_t baseline_sum(const float* items, int n, float* sum) {
    static float *device, *host;
    size_t bytes = 1 << 20;
    if (!device) CHECK(cudaMalloc(&device, 256 + bytes));
    if (!host) CHECK(cudaMallocHost(&host, sizeof(float)));
    CHECK(cub::DeviceReduce::Sum((char*)device + 256, bytes, items, device, n));
    CHECK(cudaMemcpyAsync(host, device, sizeof(float), cudaMemcpyDeviceToHost));
    CHECK(cudaStreamSynchronize(0));
    *sum = *host;
    return cudaSuccess;
}

// `other` is for the results or the values. `spare` has room for both arrays, and `scratch` for all that CUB asks for.
extern "C" cudaError_t baseline_collective(const char* which, void* items, void* other, int n, int k, char* spare,
                                           void* scratch, size_t bytes, cudaStream_t stream) {
    auto sum = [&](auto* typed) { return cub::DeviceReduce::Sum(scratch, bytes, typed, (decltype(typed))other, n, stream); };
    auto max = [&](auto* typed) { return cub::DeviceReduce::Max(scratch, bytes, typed, (decltype(typed))other, n, stream); };
    auto exclusive_sum = [&](auto* typed) {
        return cub::DeviceScan::ExclusiveSum(scratch, bytes, typed, (decltype(typed))other, n, stream);
    };
    auto inclusive_scan = [&](auto* typed, auto op) {
        return cub::DeviceScan::InclusiveScan(scratch, bytes, typed, (decltype(typed))other, op, n, stream);
    };
    // An even number of passes leaves the result where the input was.
    auto sort = [&](auto* keys) {
        cub::DoubleBuffer both(keys, (decltype(keys))spare);
        CHECK(cub::DeviceRadixSort::SortKeys(scratch, bytes, both, n, 0, 8 * sizeof *keys, stream));
        return both.selector ? cudaMemcpyAsync(keys, spare, n * sizeof *keys, cudaMemcpyDeviceToDevice, stream) : cudaSuccess;
    };
    auto sort_pairs = [&](auto* keys, auto* values) {
        cub::DoubleBuffer bothKeys(keys, (decltype(keys))spare);
        cub::DoubleBuffer bothValues(values, (decltype(values))(spare + n * sizeof *keys));
        CHECK(cub::DeviceRadixSort::SortPairs(scratch, bytes, bothKeys, bothValues, n, 0, 8 * sizeof *keys, stream));
        if (!bothValues.selector) return cudaSuccess;
        CHECK(cudaMemcpyAsync(keys, bothKeys.Current(), n * sizeof *keys, cudaMemcpyDeviceToDevice, stream));
        return cudaMemcpyAsync(values, bothValues.Current(), n * sizeof *values, cudaMemcpyDeviceToDevice, stream);
    };

    std::string name = which;
    if (name == "Sum, int") return sum((int*)items);
    if (name == "Sum, byte") return sum((unsigned char*)items);
    if (name == "Max, float") return max((float*)items);
    if (name == "Max, double") return max((double*)items);
    if (name == "ExclusiveSum, int") return exclusive_sum((int*)items);
    if (name == "ExclusiveSum, long") return exclusive_sum((long long*)items);
    if (name == "InclusiveScan, int") return inclusive_scan((int*)items, Xor{});
    if (name == "InclusiveScan, 16 bytes") return inclusive_scan((Affine*)items, Compose{});
    if (name == "Sort, byte") return sort((unsigned char*)items);
    if (name == "Sort, int") return sort((int*)items);
    if (name == "Sort, float") return sort((float*)items);
    if (name == "Sort, long") return sort((long long*)items);
    if (name == "SortPairs, int and int") return sort_pairs((int*)items, (int*)other);
    if (name == "SortPairs, double and int") return sort_pairs((double*)items, (int*)other);
    if (name == "SortPairs, long and long") return sort_pairs((long long*)items, (long long*)other);
    if (name == "SortPairs, int and 16 bytes") return sort_pairs((int*)items, (Affine*)other);
    if (name != "TopK, int") return cudaErrorSymbolNotFound;
    // CUDA 13.0's CUB has no top-k.
    CHECK(cub::DeviceRadixSort::SortKeysDescending(scratch, bytes, (int*)items, (int*)spare, n, 0, 32, stream));
    return cudaMemcpyAsync(other, spare, k * sizeof(int), cudaMemcpyDeviceToDevice, stream);
}
