`reduce_lanes` combines in the same order as the GPU's, so that floating-point results agree between the flavors.

//: hyb::by_words [device]
namespace hyb {
// Shuffles here carry any type whole.
template <class T, class Shuffle> static inline T by_words(T value, Shuffle move) { return move(value); }
}

//: hyb::reduce_lanes [device]
//: needs: hyb::lane_id hyb::trade
namespace hyb {
// The result is in lane 0.
template <class T, class Op> static inline T reduce_lanes(T value, Op op, int lanes) {
    return trade(~0u, value, [&](unsigned came, auto of) {
        if (lane_id() != 0) return value;
        T all[32];
        for (int i = 0; i < lanes; i++) all[i] = came >> i & 1 ? of(i) : value;
        for (int step = 1; step < lanes; step *= 2)
            for (int i = 0; i + step < lanes; i += 2 * step) all[i] = op(all[i], all[i + step]);
        return lanes > 0 ? all[0] : value;
    });
}
}

//: hyb::warp_totals [device]
//: needs: hyb::block_state
namespace hyb {
// Room in the block for one value from each warp.
template <class T> static inline T* warp_totals() {
    block_state* block = running->block;
    block->scratch.resize(32 * sizeof(T) / sizeof(max_align_t) + 1);
    return (T*)block->scratch.data();
}
}
