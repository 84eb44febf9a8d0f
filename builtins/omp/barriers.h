//: __syncthreads [device sync]
//: needs: hyb::wait_at
static inline void __syncthreads() { hyb::wait_at(hyb::stop::block); }

//: __syncthreads_count __syncthreads_and __syncthreads_or [device sync]
//: needs: __syncthreads
static inline int __syncthreads_count(int predicate) {
    hyb::running->block->votes += predicate != 0;
    __syncthreads();
    return hyb::running->block->last_votes;
}
static inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
static inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }

//: __syncwarp [device sync]
//: needs: hyb::wait_at
static inline void __syncwarp(unsigned mask = ~0u) {
    hyb::running->mask = mask;
    hyb::wait_at(hyb::stop::warp);
}

//: __activemask [device sync]
//: needs: HYB_NOINLINE hyb::wait_at
#ifdef _MSC_VER
#include <intrin.h>
#define __builtin_return_address(level) _ReturnAddress()
#endif
// The lanes that make this same call.
[[maybe_unused]] HYB_NOINLINE static unsigned __activemask() {
    hyb::running->site = (size_t)__builtin_return_address(0);
    hyb::wait_at(hyb::stop::converge);
    return hyb::running->mask;
}

//: hyb::trade [device]
//: needs: __syncwarp
namespace hyb {
// Shows a value to the lanes of the mask, and returns read(lanes that came, their values). It waits twice, so that no
// lane moves on while another still reads its value.
template <class T, class Read> static inline auto trade(unsigned mask, const T& value, Read read) {
    running->offer = &value;
    __syncwarp(mask);
    const thread_state* lanes = running - running->rank % 32;
    auto result = read(running->mask, [=](int lane) { return *(const T*)lanes[lane].offer; });
    __syncwarp(mask);
    return result;
}
}

//: __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync [device sync]
//: needs: hyb::lane_id hyb::trade
namespace hyb {
template <class T> static inline T read_lane(unsigned mask, T value, unsigned lane) {
    return trade(mask, value, [&](unsigned came, auto of) { return came >> lane & 1 ? of(lane) : value; });
}
}
template <class T> static inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    return hyb::read_lane(mask, value, (hyb::lane_id() & -width) | (lane & (width - 1) & 31));
}
template <class T> static inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned self = hyb::lane_id(), by = delta % 32;
    return hyb::read_lane(mask, value, self % width >= by ? self - by : self);
}
template <class T> static inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned self = hyb::lane_id(), by = delta % 32;
    return hyb::read_lane(mask, value, self % width + by < (unsigned)width ? self + by : self);
}
template <class T> static inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    unsigned self = hyb::lane_id(), other = self ^ (bits & 31);
    return hyb::read_lane(mask, value, other <= (self | (width - 1)) ? other : self);
}

//: __ballot_sync __any_sync __all_sync [device sync]
//: needs: hyb::trade
static inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return hyb::trade(mask, predicate, [](unsigned came, auto of) {
        unsigned yes = 0;
        for (int lane = 0; lane < 32; lane++)
            if (came >> lane & 1 && of(lane)) yes |= 1u << lane;
        return yes;
    });
}
static inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
static inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

//: __match_any_sync __match_all_sync [device sync]
//: needs: hyb::trade
template <class T> static inline unsigned __match_any_sync(unsigned mask, T value) {
    return hyb::trade(mask, value, [&](unsigned came, auto of) {
        unsigned same = 0;
        for (int lane = 0; lane < 32; lane++)
            if (came >> lane & 1)
                if (T other = of(lane); memcmp(&other, &value, sizeof value) == 0) same |= 1u << lane;
        return same;
    });
}
template <class T> static inline unsigned __match_all_sync(unsigned mask, T value, int* all_equal) {
    unsigned same = __match_any_sync(mask, value);
    *all_equal = same == hyb::running->mask;
    return *all_equal ? same : 0;
}
