Cooperative groups within a warp, for programs that use Hybridizer's own runtime library. A group is a mask of lanes.

//: hyb::group_rank [device pure lane]
//: needs: hyb::lane_id __popc
namespace hyb {
static inline __device__ unsigned group_rank(unsigned mask) { return __popc(mask & ((1u << lane_id()) - 1)); }
}

//: hyb::group_from [device]
namespace hyb {
// The group without its lanes of a lower rank.
static inline __device__ unsigned group_from(unsigned mask, unsigned rank) {
    if (mask == ~0u) return rank < 32 ? mask << rank : 0;
    for (; rank > 0 && mask != 0; rank--) mask &= mask - 1;
    return mask;
}
}

//: hyb::group_tile [device pure lane]
//: needs: hyb::lane_id hyb::group_rank hyb::group_from
namespace hyb {
// An empty mask stands for the block.
static inline __device__ unsigned group_tile(unsigned mask, unsigned size) {
    if (mask == 0) return ~0u >> (32 - size) << (lane_id() & (0 - size));
    unsigned first = group_rank(mask) / size * size;
    return group_from(mask, first) & ~group_from(mask, first + size);
}
}

//: hyb::group_shuffle hyb::group_shuffle_up hyb::group_shuffle_down [device sync]
//: needs: hyb::lane_id hyb::shuffle hyb::group_rank hyb::group_from __ffs
namespace hyb {
// A rank outside the group gives a thread its own value.
template <class T> static inline __device__ T group_shuffle(unsigned mask, T value, unsigned rank) {
    unsigned rest = group_from(mask, rank);
    return shuffle(mask, value, rest ? __ffs(rest) - 1 : lane_id());
}
template <class T> static inline __device__ T group_shuffle_up(unsigned mask, T value, int delta) {
    return group_shuffle(mask, value, group_rank(mask) - delta);
}
template <class T> static inline __device__ T group_shuffle_down(unsigned mask, T value, int delta) {
    return group_shuffle(mask, value, group_rank(mask) + delta);
}
}

//: hyb::group_any hyb::group_all hyb::group_ballot [device sync]
//: needs: __popc __ballot_sync
namespace hyb {
static inline __device__ int group_any(unsigned mask, int predicate) { return __any_sync(mask, predicate != 0) != 0; }
static inline __device__ int group_all(unsigned mask, int predicate) { return __all_sync(mask, predicate != 0) != 0; }

// A bit for each rank.
static inline __device__ int group_ballot(unsigned mask, int predicate) {
    unsigned lanes = __ballot_sync(mask, predicate != 0) & mask, first = __ffs(mask) - 1, ranks = 0;
    if ((((mask >> first) + 1) & (mask >> first)) == 0) return (int)(lanes >> first);
    for (; lanes != 0; lanes &= lanes - 1) ranks |= 1u << __popc(mask & ~lanes & (lanes - 1));
    return (int)ranks;
}
}

//: hyb::first_lane_where [device sync]
//: needs: __ballot_sync __ffs
namespace hyb {
// For a whole warp. 32 if there is none.
static inline __device__ unsigned first_lane_where(bool holds) {
    const unsigned lanes = __ballot_sync(~0u, holds);
    return lanes ? __ffs(lanes) - 1 : 32;
}
}
