//: hyb::in_patches [device]
//: needs: hyb::imin
namespace hyb {
// One thread's share of a plane of fewer than 2^31 points. `patch(row, column)` runs Rows x Columns points of the
// interior, which is [top, bottom) x [left, right), and `point(row, column)` runs any one. The patches of a row begin
// `skew(row, left)` columns into the interior, which is less than Columns. A thread takes those of `height` rows.
template <int Rows, int Columns, class Skew, class Patch, class Point>
static __forceinline__ __device__ void in_patches(unsigned thread, unsigned threads, unsigned height, unsigned rows,
                                                  unsigned columns, unsigned top, unsigned bottom, unsigned left,
                                                  unsigned right, Skew skew, Patch patch, Point point) {
    const unsigned wide = right > left + Columns ? (right - left - (Columns - 1)) / Columns * Columns : 0;
    const unsigned tall = bottom > top && wide ? (bottom - top) / Rows * Rows : 0;
    const unsigned across = (columns + Columns - 1) / Columns;
    const unsigned first = thread / across * height, offset = thread % across * Columns;
    if (offset < wide)
        for (unsigned row = top + first; row < top + imin(first + height, tall); row += Rows)
            patch(row, left + skew(row, left) + offset);

    // What is left has a numbering of its own, so that whole warps run it: first the sides, then the other rows.
    const unsigned sides = tall * (columns - wide);
    for (unsigned number = thread; number < rows * columns - tall * wide; number += threads) {
        const bool is_beside = number < sides;
        const unsigned place = is_beside ? number : number - sides, length = is_beside ? columns - wide : columns;
        unsigned row = place / length, column = place % length;
        if (is_beside) {
            if (column >= left + skew(top + row / Rows * Rows, left)) column += wide;
            row += top;
        } else if (row >= top) {
            row += tall;
        }
        point(row, column);
    }
}
}

//: hyb::steps_to_alignment [device pure]
namespace hyb {
// The fewest steps of Stride bytes from an address to a multiple of Chunk, if any lead there.
template <unsigned Chunk, unsigned Stride> static inline __device__ unsigned steps_to_alignment(const void* address) {
    constexpr unsigned even = Stride & (0 - Stride), odd = Stride / even;
    // Modulo 16, an odd number's cube is its inverse.
    return even >= Chunk ? 0 : (0 - (unsigned)(size_t)address) / even * (odd * odd * odd) % (Chunk / even);
}
}

//: hyb::copy_run hyb::load_run hyb::store_run [device]
//: needs: HYB_UNROLL memcpy
namespace hyb {
template <int Bytes> struct alignas(Bytes) aligned_words { unsigned words[Bytes / 4]; };

template <int Count, class T> static __forceinline__ __device__ void copy_run(T* to, const T* from) {
    HYB_UNROLL
    for (int e = 0; e < Count; e++) to[e] = from[e];
}

// Count elements at any address, by aligned loads of Chunk bytes. It reads less than Chunk bytes beyond either end.
template <int Count, int Chunk, class T> static __forceinline__ __device__ void load_run(T* elements, const T* from) {
    constexpr int bytes = Count * sizeof(T), each = Chunk / 4, grain = alignof(T) < Chunk ? alignof(T) : Chunk;
    constexpr int chunks = (bytes + 2 * Chunk - grain - 1) / Chunk;
    const int skipped = (int)((size_t)from & (Chunk - grain));
    const auto* aligned = (const aligned_words<Chunk>*)((const char*)from - skipped);
    unsigned words[(chunks + 1) * each] = {};
    HYB_UNROLL
    for (int c = 0; c < chunks; c++) {
        if (c * Chunk >= bytes && c * Chunk >= bytes + skipped) continue;
        const aligned_words<Chunk> loaded = aligned[c];
        HYB_UNROLL
        for (int w = 0; w < each; w++) words[c * each + w] = loaded.words[w];
    }
    // Registers have no addresses, so the words move down by each bit of the distance in turn.
    HYB_UNROLL
    for (int by = each / 2; by > 0; by /= 2) {
        HYB_UNROLL
        for (int w = 0; w < chunks * each; w++) words[w] = skipped & 4 * by ? words[w + by] : words[w];
    }
    HYB_UNROLL
    for (int w = 0; w < chunks * each; w++) {
#ifdef __CUDACC__
        if (grain < 4) words[w] = __funnelshift_r(words[w], words[w + 1], 8 * skipped);
#else
        words[w] = (unsigned)(((unsigned long long)words[w + 1] << 32 | words[w]) >> 8 * (skipped & 3));
#endif
    }
#ifdef __CUDACC__
    // One instruction for each byte, where nvcc would shift and mask.
    if constexpr (alignof(T) == 1) {
        HYB_UNROLL
        for (int e = 0; e < bytes; e++) {
            const unsigned byte = __byte_perm(words[e / 4], 0, 0x4440 + e % 4);
            __builtin_assume(byte < 256);
            ((unsigned char*)elements)[e] = byte;
        }
        return;
    }
#endif
    memcpy(elements, words, bytes);
}

// Count elements, which fill whole chunks. Where the address is not aligned to those, they go one by one.
template <int Count, int Chunk, class T> static __forceinline__ __device__ void store_run(T* to, const T* elements) {
    if ((size_t)to % Chunk) return copy_run<Count>(to, elements);
    aligned_words<Chunk> chunks[Count * sizeof(T) / Chunk];
    memcpy(chunks, elements, sizeof chunks);
#ifdef __CUDACC__
    if constexpr (alignof(T) == 1) {
        auto pair = [bytes = (const unsigned char*)elements](int e) { return __byte_perm(bytes[e], bytes[e + 1], 0x40); };
        HYB_UNROLL
        for (unsigned w = 0; w < sizeof chunks / 4; w++)
            chunks[w * 4 / Chunk].words[w % (Chunk / 4)] = __byte_perm(pair(4 * w), pair(4 * w + 2), 0x5410);
    }
#endif
    HYB_UNROLL
    for (unsigned c = 0; c < sizeof chunks / Chunk; c++) ((aligned_words<Chunk>*)to)[c] = chunks[c];
}
}

//: hyb::transpose [device sync]
//: needs: HYB_UNROLL __syncthreads
namespace hyb {
// `finish(row, column, fetch(row, column))` for each point of the square at (top, left), by a block of 256 threads.
// Neighbouring threads fetch for neighbouring rows, and finish neighbouring columns.
template <int Side, class Fetch, class Finish>
static __forceinline__ __device__ void transpose(unsigned char* memory, unsigned top, unsigned left, unsigned rows,
                                                 unsigned columns, Fetch fetch, Finish finish) {
    using T = decltype(fetch(0u, 0u));
    // The padding puts the elements of a column in different banks.
    constexpr int each = Side * Side / 256, pitch = Side + (sizeof(T) < 4 ? 4 / sizeof(T) : 1);
    const unsigned along = threadIdx.x % Side, across = threadIdx.x / Side;
    auto has = [&](unsigned row, unsigned column) { return row < rows - top && column < columns - left; };
    T *tile = (T*)memory, fetched[each] = {};
    HYB_UNROLL
    for (int e = 0; e < each; e++)
        if (unsigned column = across + e * (256 / Side); has(along, column))
            fetched[e] = fetch(top + along, left + column);
    HYB_UNROLL
    for (int e = 0; e < each; e++) (tile + (across * pitch + along))[e * (256 / Side) * pitch] = fetched[e];
    __syncthreads();
    HYB_UNROLL
    for (int e = 0; e < each; e++)
        if (unsigned row = across + e * (256 / Side); has(row, along))
            finish(top + row, left + along, (tile + (along * pitch + across))[e * (256 / Side)]);
    // The block's next square will use the same memory.
    __syncthreads();
}
}
