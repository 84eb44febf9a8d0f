//: hyb::by_words [device]
namespace hyb {
// Applies a 32-bit shuffle to each word of any value.
template <class T, class Shuffle> static inline __device__ T by_words(T value, Shuffle move) {
    int words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    for (int& word : words) word = move(word);
    memcpy(&value, words, sizeof value);
    return value;
}
}

//: hyb::reduce_lanes [device]
//: needs: HYB_UNROLL hyb::lane_id hyb::shuffle_down
namespace hyb {
// Combines the first `lanes` values in order. The result is in lane 0.
template <class T, class Op> static inline __device__ T reduce_lanes(T value, Op op, int lanes) {
    const int following = lanes - (int)lane_id();
    HYB_UNROLL
    for (int step = 1; step < 32; step *= 2) {
        T after = shuffle_down(~0u, value, step);
        if (step < following) value = op(value, after);
    }
    return value;
}
}

//: hyb::warp_totals [device]
namespace hyb {
// Room in the block for one value from each warp.
template <class T> static inline __device__ T* warp_totals() {
    __shared__ __align__(16) char bytes[32 * sizeof(T)];
    return (T*)bytes;
}
}
