//: hyb::collective_top [host]
//: needs: hyb::launch hyb::limited hyb::collective_arguments hyb::collective_bits hyb::collective_rank
//: needs: hyb::collective_steps hyb::collective_radix_sort
#include <cub/block/block_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

// CUDA 13.0's CUB has no top-k. This finds the k-th key by radix selection, and has CUB pick and sort those up to it.
namespace hyb {
constexpr int collective_digit_bits = 11, collective_bins = 1 << collective_digit_bits, collective_threads = 512;

// Items are ordered by their rank and then by ~index, so no two are equal. This holds the leading digits of the k-th.
struct collective_threshold {
    unsigned long long rank, rank_mask;
    unsigned tie, tie_mask;
    unsigned above, is_found, blocks_ended, selected, bins[collective_bins];
};

// Counts the next digit of the items that match so far. The last block to end then chooses the k-th item's digit.
template <class Key>
static __global__ void __launch_bounds__(collective_threads)
    collective_narrow(const Key* keys, const int* count_at, int most, unsigned k, bool of_ties, int shift,
                      collective_threshold* found) {
    using Bits = collective_bits<Key>;
    using scan = cub::BlockScan<unsigned, collective_threads>;
    __shared__ typename scan::TempStorage scan_storage;
    __shared__ unsigned bins[collective_bins];
    constexpr unsigned own = collective_bins / collective_threads, batch = 8, digit_mask = collective_bins - 1;

    unsigned count = collective_count(count_at, most), tie = found->tie, tie_mask = found->tie_mask;
    Bits rank = (Bits)found->rank, rank_mask = (Bits)found->rank_mask;
    unsigned wanted = k - found->above;
    if (found->is_found || count <= k) return;
    for (unsigned i = threadIdx.x; i < collective_bins; i += collective_threads) bins[i] = 0;
    __syncthreads();
    constexpr unsigned tile = batch * collective_threads;
    for (unsigned first = blockIdx.x * tile + threadIdx.x; first < count; first += gridDim.x * tile) {
        Bits ranks[batch];
        for (unsigned j = 0, i = first; j < batch; j++, i += collective_threads)
            ranks[j] = collective_rank(i < count ? keys[i] : Key{});
        for (unsigned j = 0, i = first; j < batch; j++, i += collective_threads)
            if (i < count && (ranks[j] & rank_mask) == rank && (~i & tie_mask) == tie)
                atomicAdd(&bins[(of_ties ? ~i >> shift : (unsigned)(ranks[j] >> shift)) & digit_mask], 1u);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < collective_bins; i += collective_threads)
        if (bins[i]) atomicAdd(&found->bins[i], bins[i]);
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(&found->blocks_ended, gridDim.x - 1) == gridDim.x - 1)) return;

    __threadfence();
    unsigned totals[own], before[own], highest = digit_mask - own * threadIdx.x;
    for (unsigned j = 0; j < own; j++) totals[j] = atomicExch(&found->bins[highest - j], 0u);
    scan(scan_storage).ExclusiveSum(totals, before);
    for (unsigned j = 0; j < own; j++) {
        if (before[j] >= wanted || before[j] + totals[j] < wanted) continue;
        found->above += before[j];
        found->is_found = before[j] + totals[j] == wanted;
        if (of_ties) found->tie |= (highest - j) << shift, found->tie_mask |= digit_mask << shift;
        else found->rank |= 1ULL * (highest - j) << shift, found->rank_mask |= 1ULL * digit_mask << shift;
    }
}

template <class Key> struct collective_reaches {
    const Key* keys;
    const int* count_at;
    int most;
    const collective_threshold* found;

    __device__ bool operator()(int i) const {
        if (i >= collective_count(count_at, most)) return false;
        unsigned long long rank = collective_rank(keys[i]) & found->rank_mask;
        return rank != found->rank ? rank > found->rank : (~i & found->tie_mask) >= found->tie;
    }
};

// The indices of the k greatest keys, in rising order.
template <class Key> static int* collective_select(collective_steps& steps, const collective_arguments& a) {
    auto* found = steps.take<collective_threshold>(1);
    int* indices = steps.take<int>(a.k);
    if (steps.runs()) steps.status = cudaMemsetAsync(found, 0, sizeof *found, steps.stream);
    cudaLaunchConfig_t config = {(unsigned)limited(a.count / 8192, 1, 512), collective_threads, 0, steps.stream};
    for (bool of_ties : {false, true})
        for (int shift = of_ties ? 32 : 8 * sizeof(Key); shift > 0 && steps.runs();) {
            shift = (int)limited(shift - collective_digit_bits, 0, 64);
            steps.status = cudaLaunchKernelEx(&config, collective_narrow<Key>, (Key*)a.items, a.count_at, a.count,
                                              (unsigned)a.k, of_ties, shift, found);
        }
    collective_reaches<Key> reaches = {(Key*)a.items, a.count_at, a.count, found};
    auto* selected = (unsigned*)((size_t)found + offsetof(collective_threshold, selected));
    steps.call([&](void* scratch, size_t& bytes) {
        return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<int>(0), indices, selected, a.count,
                                     reaches, steps.stream);
    });
    return indices;
}

// Copies the items at these indices, or with none the first ones, and pads from the count on.
template <class T>
static __global__ void collective_gather(const T* from, const int* indices, T* to, T padding, const int* count_at,
                                         int most) {
    unsigned count = collective_count(count_at, most), i = threadIdx.x + blockDim.x * blockIdx.x;
    for (; i < most; i += blockDim.x * gridDim.x) to[i] = i < count ? from[indices ? indices[i] : i] : padding;
}

template <class Key, class Value> static int collective_top(launch* l, const collective_arguments& a) {
    collective_steps steps{l};
    int k = a.k < a.count ? a.k : a.count;
    if (k == 0) return steps.finish();
    // Selecting takes several launches and passes, which only pay if they leave much less to sort.
    int* indices = nullptr;
    bool selects = a.count >= 1 << 16 && k <= a.count / 4;
    if (selects) indices = collective_select<Key>(steps, a);
    int count = selects ? k : a.count;
    auto gathered = [&](auto* from, auto padding) {
        using T = decltype(padding);
        T* to = steps.take<T>(count);
        steps.spread(count, collective_gather<T>, from, indices, to, padding, a.count_at, count);
        return to;
    };

    Key *keys = (Key*)a.items, *sorted = steps.take<Key>(count);
    if (selects || a.count_at) keys = gathered(keys, collective_last_key<Key, true>());
    if constexpr (std::is_void_v<Value>) {
        collective_radix_sort<false, true>(steps, count, 8 * sizeof(Key), keys, sorted);
    } else {
        Value* values = selects ? gathered((Value*)a.values, Value{}) : (Value*)a.values;
        Value* moved = steps.take<Value>(count);
        collective_radix_sort<true, true>(steps, count, 8 * sizeof(Key), keys, sorted, values, moved);
        steps.spread(k, collective_copy<Value>, moved, (Value*)a.result_values, false, a.count_at, k);
    }
    steps.spread(k, collective_copy<Key>, sorted, (Key*)a.results, false, a.count_at, k);
    return steps.finish();
}
}
