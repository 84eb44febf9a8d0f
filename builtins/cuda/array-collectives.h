//: hyb::collective_sum [host device]
#include <cuda/std/functional>

namespace hyb {
// CUB has tunings of its own for this operator.
template <class T> using collective_sum = ::cuda::std::plus<T>;
}

//: hyb::collective_steps [host]
//: needs: hyb::launch hyb::refuse hyb::limited
namespace hyb {
// Lays a collective's buffers out in the workspace, and queues its steps until one fails. A query only measures.
struct collective_steps {
    launch* l;
    cudaStream_t stream = (cudaStream_t)l->stream;
    size_t used = 0;
    cudaError_t status = (cudaGetLastError(), cudaSuccess);  // CUB would report an earlier launch's error as its own

    bool runs() const { return !status && !(l->flags & query_flag); }

    template <class T> T* take(size_t count) {
        size_t at = used;
        used += (count * sizeof(T) + 255) / 256 * 256;
        return (T*)((size_t)l->workspace + at);
    }

    template <class Algorithm> void call(Algorithm algorithm) {
        size_t bytes = 0;
        if (!status) status = algorithm(nullptr, bytes);
        char* scratch = take<char>(bytes);
        if (runs()) status = algorithm(scratch, bytes);
    }

    template <class Kernel, class... Arguments> void spread(int count, Kernel kernel, Arguments... arguments) {
        cudaLaunchConfig_t config = {(unsigned)limited(count / 256, 1, 1024), 256, 0, stream};
        if (runs()) status = cudaLaunchKernelEx(&config, kernel, arguments...);
    }

    int finish() {
        if (l->flags & query_flag) l->workspace_bytes = used;
        if (status) refuse(l, "%s (%s)", cudaGetErrorString(status), cudaGetErrorName(status));
        return status;
    }
};
}

//: hyb::collective_reduce [host]
//: needs: hyb::launch hyb::limited hyb::collective_arguments hyb::collective_steps
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace hyb {
// The offsets that cut a count on the device into segments, each a whole number of tiles.
struct collective_cuts {
    using iterator_category = std::random_access_iterator_tag;
    using value_type = int;
    using difference_type = int;
    using pointer = void;
    using reference = int;

    const int* count_at;
    int most, segments, first;

    __device__ int operator[](int i) const {
        unsigned count = collective_count(count_at, most), tiles = (count + 4095) / 4096;
        long long at = 4096LL * ((tiles + segments - 1) / segments) * (first + i);
        return at < count ? (int)at : (int)count;
    }
    __device__ int operator*() const { return (*this)[0]; }
    __host__ __device__ collective_cuts operator+(int n) const { return {count_at, most, segments, first + n}; }
    __host__ __device__ collective_cuts& operator+=(int n) { return first += n, *this; }
};

template <class T, class Op> static int collective_reduce(launch* l, const collective_arguments& a, Op op) {
    collective_steps steps{l};
    T *items = (T*)a.items, identity = collective_value<T>(a.initial);
    int count = a.count;
    // Only the segmented reduction reads its bounds from device memory.
    if (a.count_at) {
        collective_cuts cuts = {a.count_at, count, (int)limited(count / 16384, 1, 4096), 0};
        T* totals = steps.take<T>(cuts.segments);
        steps.call([&](void* scratch, size_t& bytes) {
            return cub::DeviceSegmentedReduce::Reduce(scratch, bytes, items, totals, cuts.segments, cuts, cuts + 1, op,
                                                      identity, steps.stream);
        });
        items = totals, count = cuts.segments;
    }
    steps.call([&](void* scratch, size_t& bytes) {
        return cub::DeviceReduce::Reduce(scratch, bytes, items, (T*)a.results, count, op, identity, steps.stream);
    });
    return steps.finish();
}
}

//: hyb::collective_scan [host]
//: needs: hyb::launch hyb::collective_arguments hyb::collective_steps
#include <cub/device/device_scan.cuh>

namespace hyb {
// An array that ends at a count on the device: beyond it, reads give zeros and writes are dropped.
// Moving the iterator reads the count, so CUB pays for it once in a tile.
template <class T> struct collective_prefix {
    struct reference {
        T* at;
        bool is_inside;
        __device__ operator T() const { return is_inside ? *at : T{}; }
        __device__ void operator=(const T& value) const {
            if (is_inside) *at = value;
        }
    };
    using iterator_category = std::random_access_iterator_tag;
    using value_type = T;
    using difference_type = int;
    using pointer = void;

    T* data;
    const int* count_at;
    int room;
    bool has_moved;

    __device__ int left() const { return has_moved ? room : collective_count(count_at, room); }
    __device__ collective_prefix operator+(int n) const { return {data + n, count_at, left() - n, true}; }
    __device__ reference operator[](int i) const { return {data + i, i < left()}; }
    __device__ reference operator*() const { return (*this)[0]; }
};

template <class T, bool Inclusive, class Op>
static int collective_scan(launch* l, const collective_arguments& a, Op op) {
    collective_steps steps{l};
    auto scan = [&](auto items, auto results) {
        steps.call([&](void* scratch, size_t& bytes) {
            if constexpr (Inclusive)
                return cub::DeviceScan::InclusiveScan(scratch, bytes, items, results, op, a.count, steps.stream);
            else
                return cub::DeviceScan::ExclusiveScan(scratch, bytes, items, results, op,
                                                      collective_value<T>(a.initial), a.count, steps.stream);
        });
    };
    auto prefix = [&](void* data) { return collective_prefix<T>{(T*)data, a.count_at, a.count, false}; };
    if (a.count_at) scan(prefix(a.items), prefix(a.results));
    else scan((T*)a.items, (T*)a.results);
    return steps.finish();
}
}

//: hyb::collective_sort hyb::collective_radix_sort hyb::collective_last_key hyb::collective_copy [host]
//: needs: hyb::bit_cast hyb::launch hyb::collective_arguments hyb::collective_bits hyb::collective_steps
#include <cub/device/device_radix_sort.cuh>

namespace hyb {
// Radix sort needs its count on the host. So it sorts up to the bound, with this key from the real count on.
// No key comes after it, and the sort is stable, so the padding and its values stay where they are.
template <class Key, bool Descending> static Key collective_last_key() {
    using Bits = collective_bits<Key>;
    Bits ones = (Bits)~0ULL, positive = std::is_signed_v<Key> ? ones >> 1 : ones;
    return bit_cast<Key>(!Descending ? positive : std::is_floating_point_v<Key> ? ones : (Bits)~positive);
}

// Copies the items from the count on to `saved`, and puts `padding` in their place.
template <class T> static __global__ void collective_pad(T* items, T* saved, T padding, const int* count_at, int most) {
    unsigned i = collective_count(count_at, most) + threadIdx.x + blockDim.x * blockIdx.x;
    for (; i < most; i += blockDim.x * gridDim.x) saved[i] = items[i], items[i] = padding;
}

// Copies the items before the count, or with `tail` the others.
template <class T>
static __global__ void collective_copy(const T* from, T* to, bool tail, const int* count_at, int most) {
    unsigned count = collective_count(count_at, most), i = (tail ? count : 0) + threadIdx.x + blockDim.x * blockIdx.x;
    for (; i < (tail ? most : count); i += blockDim.x * gridDim.x) to[i] = from[i];
}

// Takes pairs of pointers, or DoubleBuffers.
template <bool HasValues, bool Descending, class... Buffers>
static void collective_radix_sort(collective_steps& steps, int count, int bits, Buffers&... buffers) {
    steps.call([&](void* scratch, size_t& bytes) {
        using sort = cub::DeviceRadixSort;
        if constexpr (HasValues && Descending)
            return sort::SortPairsDescending(scratch, bytes, buffers..., count, 0, bits, steps.stream);
        else if constexpr (HasValues) return sort::SortPairs(scratch, bytes, buffers..., count, 0, bits, steps.stream);
        else if constexpr (Descending)
            return sort::SortKeysDescending(scratch, bytes, buffers..., count, 0, bits, steps.stream);
        else return sort::SortKeys(scratch, bytes, buffers..., count, 0, bits, steps.stream);
    });
}

template <class Key, class Value, bool Descending>
static int collective_sort(launch* l, const collective_arguments& a) {
    collective_steps steps{l};
    auto with_spare = [&](auto* data) {
        using T = std::remove_pointer_t<decltype(data)>;
        return cub::DoubleBuffer<T>(data, steps.take<T>(a.count));
    };
    auto bring_back = [&](auto& buffer) {
        if (buffer.selector && steps.runs())
            steps.status = cudaMemcpyAsync(buffer.Alternate(), buffer.Current(), a.count * sizeof *buffer.Current(),
                                           cudaMemcpyDeviceToDevice, steps.stream);
    };
    Key *items = (Key*)a.items, *saved = steps.take<Key>(a.count_at ? a.count : 0);
    if (a.count_at)
        steps.spread(a.count, collective_pad<Key>, items, saved, collective_last_key<Key, Descending>(), a.count_at,
                     a.count);
    auto keys = with_spare(items);
    if constexpr (std::is_void_v<Value>) {
        collective_radix_sort<false, Descending>(steps, a.count, 8 * sizeof(Key), keys);
    } else {
        auto values = with_spare((Value*)a.values);
        collective_radix_sort<true, Descending>(steps, a.count, 8 * sizeof(Key), keys, values);
        bring_back(values);
    }
    bring_back(keys);
    if (a.count_at) steps.spread(a.count, collective_copy<Key>, saved, items, true, a.count_at, a.count);
    return steps.finish();
}
}
