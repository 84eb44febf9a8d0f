//: hyb::shuffle hyb::shuffle_up hyb::shuffle_down hyb::shuffle_xor [device sync]
//: needs: hyb::by_words __shfl_sync
namespace hyb {
template <class T> static inline __device__ T shuffle(unsigned mask, T value, int lane, int width = 32) {
    return by_words(value, [=](auto word) { return __shfl_sync(mask, word, lane, width); });
}
template <class T> static inline __device__ T shuffle_up(unsigned mask, T value, int delta, int width = 32) {
    return by_words(value, [=](auto word) { return __shfl_up_sync(mask, word, delta, width); });
}
template <class T> static inline __device__ T shuffle_down(unsigned mask, T value, int delta, int width = 32) {
    return by_words(value, [=](auto word) { return __shfl_down_sync(mask, word, delta, width); });
}
template <class T> static inline __device__ T shuffle_xor(unsigned mask, T value, int bits, int width = 32) {
    return by_words(value, [=](auto word) { return __shfl_xor_sync(mask, word, bits, width); });
}
}

//: hyb::scan_lanes [device]
//: needs: HYB_UNROLL hyb::lane_id hyb::shuffle_up
namespace hyb {
template <class T, class Op> static inline __device__ T scan_lanes(T value, Op op) {
    HYB_UNROLL
    for (unsigned step = 1; step < 32; step *= 2) {
        T before = shuffle_up(~0u, value, step);
        if (lane_id() >= step) value = op(before, value);
    }
    return value;
}
}

//: hyb::warp_width [device pure lane]
//: needs: hyb::block_rank
namespace hyb {
// The last warp of a block can have fewer than 32 threads.
static inline __device__ int warp_width() {
    int rest = block_size() - block_rank() / 32 * 32;
    return rest < 32 ? rest : 32;
}
}

//: hyb::warp_reduce [device sync]
//: needs: hyb::reduce_lanes hyb::shuffle hyb::warp_width
namespace hyb {
template <class T, class Op> static inline __device__ T warp_reduce(T value, Op op) {
    return shuffle(~0u, reduce_lanes(value, op, warp_width()), 0);
}
}

//: hyb::warp_inclusive_scan hyb::warp_exclusive_scan [device sync]
//: needs: hyb::same_as hyb::lane_id hyb::scan_lanes hyb::shuffle_up
namespace hyb {
template <class T, class Op> static inline __device__ T warp_inclusive_scan(T value, Op op) {
    return scan_lanes(value, op);
}

template <class T, class Op> static inline __device__ T warp_exclusive_scan(T value, same_as<T> initial, Op op) {
    T before = shuffle_up(~0u, scan_lanes(value, op), 1);
    return lane_id() ? op(initial, before) : initial;
}
}

//: hyb::block_reduce [device sync]
//: needs: hyb::block_rank hyb::reduce_lanes hyb::warp_totals hyb::warp_width __syncthreads __syncwarp
namespace hyb {
template <class T, class Op> static inline __device__ T block_reduce(T value, Op op) {
    T* totals = warp_totals<T>();
    int warps = (block_size() + 31) / 32;
    T total = reduce_lanes(value, op, warp_width());
    if (lane_id() == 0) totals[block_rank() / 32] = total;
    __syncthreads();
    if (block_rank() < 32) {
        total = reduce_lanes(totals[(int)lane_id() < warps ? lane_id() : 0], op, warps);
        __syncwarp();
        if (lane_id() == 0) totals[0] = total;
    }
    __syncthreads();
    total = totals[0];
    __syncthreads();  // the next call writes the totals again
    return total;
}
}

//: hyb::block_inclusive_scan hyb::block_exclusive_scan [device sync]
//: needs: hyb::same_as hyb::block_rank hyb::scan_lanes hyb::warp_totals hyb::shuffle_up hyb::warp_width __syncthreads
//: needs: __syncwarp
namespace hyb {
// Takes each thread's scan within its warp. Returns all the earlier warps' values combined, except in the first warp.
template <class T, class Op> static inline __device__ T earlier_warps(T scanned, Op op) {
    T* totals = warp_totals<T>();
    unsigned warp = block_rank() / 32, warps = (block_size() + 31) / 32;
    if ((int)lane_id() == warp_width() - 1) totals[warp] = scanned;
    __syncthreads();
    if (warp == 0) {
        T prefix = scan_lanes(totals[lane_id() < warps ? lane_id() : 0], op);
        __syncwarp();
        if (lane_id() < warps) totals[lane_id()] = prefix;
    }
    __syncthreads();
    T earlier = totals[warp ? warp - 1 : 0];
    __syncthreads();  // the next call writes the totals again
    return earlier;
}

template <class T, class Op> static inline __device__ T block_inclusive_scan(T value, Op op) {
    T scanned = scan_lanes(value, op), earlier = earlier_warps(scanned, op);
    return block_rank() < 32 ? scanned : op(earlier, scanned);
}

template <class T, class Op> static inline __device__ T block_exclusive_scan(T value, same_as<T> initial, Op op) {
    T scanned = scan_lanes(value, op), before = shuffle_up(~0u, scanned, 1), earlier = earlier_warps(scanned, op);
    if (block_rank() >= 32) initial = op(initial, earlier);
    return lane_id() ? op(initial, before) : initial;
}
}
