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
#include <cub/warp/warp_reduce.cuh>
namespace hyb {
// The result is in lane 0. A whole warp works with shuffles alone, so CUB's storage is empty.
template <class T, class Op> static inline __device__ T reduce_lanes(T value, Op op, int lanes) {
    typename cub::WarpReduce<T>::TempStorage empty;
    return cub::WarpReduce<T>(empty).Reduce(value, op, lanes);
}
}

//: hyb::scan_lanes [device]
#include <cub/warp/warp_scan.cuh>
namespace hyb {
template <class T, class Op> static inline __device__ T scan_lanes(T value, Op op) {
    typename cub::WarpScan<T>::TempStorage empty;
    T result;
    cub::WarpScan<T>(empty).InclusiveScan(value, result, op);
    return result;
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
