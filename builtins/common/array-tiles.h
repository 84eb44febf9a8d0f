What the GPU's kernels for the host's collectives have in common. The compiler chooses their shapes, and gives them the
shared memory that they ask for, in src/abi/collectives. A tile is the items that one block takes at a time.

//: hyb::collective_step [host device]
namespace hyb {
struct collective_step {
    void *from, *from_values, *to, *to_values, *state;
    const int* count_at;
    long long state_bytes;
    int count, limit, pass;
};
}

//: hyb::resident_blocks_wanted [host device]
namespace hyb {
// For __launch_bounds__. A Turing multiprocessor holds only 1,024 threads.
template <int Threads, int Blocks>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr int resident_blocks_wanted = Threads * Blocks > 1024 ? 1024 / Threads : Blocks;
#else
constexpr int resident_blocks_wanted = Blocks;
#endif
}

//: hyb::follow_step [device]
namespace hyb {
// Waits for the step before this one, and lets the next be launched meanwhile. Every block calls it.
static __forceinline__ __device__ void follow_step() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
}

//: hyb::raw_bytes hyb::raw_unit [device]
namespace hyb {
// An array's elements lie end to end from an aligned start, so their size gives their alignment.
template <int Bytes> struct alignas(Bytes % 16 ? Bytes & -Bytes : 16) raw_bytes {
    using narrow = std::conditional_t<Bytes % 2 == 0, unsigned short, unsigned char>;
    using word = std::conditional_t<Bytes % 4 == 0, unsigned, narrow>;
    word words[Bytes / sizeof(word)];
};

// The most that one instruction can move of such an element.
template <int Bytes> using raw_unit = raw_bytes<alignof(raw_bytes<Bytes>)>;
}

//: hyb::item_pack [device]
//: needs: HYB_UNROLL hyb::raw_bytes
namespace hyb {
// Sixteen bytes of items, or one item if they do not fit evenly.
template <class T, unsigned Length = 16 % sizeof(T) ? 1 : 16 / sizeof(T)> struct item_pack {
    static constexpr unsigned length = Length;
    raw_bytes<length * sizeof(T)> bytes;

    __device__ T get(unsigned i) const {
        T item;
        memcpy((void*)&item, (const char*)&bytes + i * sizeof(T), sizeof(T));
        return item;
    }
    __device__ void set(unsigned i, T item) { memcpy((char*)&bytes + i * sizeof(T), &item, sizeof(T)); }
    template <class Op> __device__ T total(Op op) const {
        T value = get(0);
        HYB_UNROLL
        for (unsigned i = 1; i < length; i++) value = op(value, get(i));
        return value;
    }
};
}

//: hyb::running_total [device]
namespace hyb {
// What some items combine to. An operator need not have an identity, so there may be nothing yet.
template <class T> struct running_total {
    T value;
    bool is_there;

    template <class Op> __device__ void add(T item, Op op) {
        value = is_there ? op(value, item) : item;
        is_there = true;
    }
};
}

//: hyb::pack_range [device]
//: needs: hyb::item_pack
namespace hyb {
// A slice can start and end in the middle of a pack.
template <class T> struct pack_range {
    unsigned head, whole;  // the items before the first whole pack, and the whole packs

    __device__ pack_range(const T* items, unsigned count) {
        const unsigned unaligned = (unsigned)((0 - (size_t)items) % alignof(item_pack<T>) / sizeof(T));
        head = unaligned < count ? unaligned : count;
        whole = (count - head) / item_pack<T>::length;
    }
};
}

//: hyb::visit_items [device]
//: needs: HYB_UNROLL hyb::item_pack hyb::pack_range
namespace hyb {
// Has the grid call visit(pack) on all the items, in no order. The first block gets those at the ends, one by one.
// The threads that get any are the first of their block.
template <int Threads, int Packs, class T, class Visit>
static __forceinline__ __device__ void visit_items(const T* items, unsigned count, Visit visit) {
    using pack = item_pack<T>;
    constexpr unsigned tile = Threads * Packs;
    const pack_range<T> range(items, count);
    for (unsigned first = blockIdx.x * tile + threadIdx.x; first < range.whole; first += gridDim.x * tile) {
        const pack* own = (const pack*)(items + range.head) + first;
        const unsigned left = range.whole - first;
        pack loaded[Packs];
        HYB_UNROLL
        for (unsigned j = 0; j < Packs; j++) loaded[j] = own[j * Threads < left ? j * Threads : 0];
#ifdef __CUDA_ARCH__
        asm volatile("" ::: "memory");  // or each load would be put off until its test below
#endif
        HYB_UNROLL
        for (unsigned j = 0; j < Packs; j++)
            if (j * Threads < left) visit(loaded[j]);
    }
    if constexpr (pack::length > 1) {
        const unsigned loose = threadIdx.x < range.head ? threadIdx.x : threadIdx.x + range.whole * pack::length;
        if (blockIdx.x == 0 && loose < count) visit(((const item_pack<T, 1>*)items)[loose]);
    }
}
}

//: hyb::copy_by_warp [device]
//: needs: HYB_UNROLL HYB_ROLLED hyb::raw_bytes
namespace hyb {
template <class Unit, bool IntoShared>
static __forceinline__ __device__ void copy_units(void* to, const void* from, unsigned start, unsigned end) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    // This takes no registers, so more blocks fit, and all their loads are on the way at once.
    if constexpr (IntoShared && sizeof(Unit) >= 4) {
        for (unsigned i = start + threadIdx.x % 32; i < end; i += 32) {
            const unsigned target = (unsigned)__cvta_generic_to_shared((Unit*)to + i);
            const size_t source = __cvta_generic_to_global((const Unit*)from + i);
            if constexpr (sizeof(Unit) == 16)
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source));
            else
                asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(source), "n"(sizeof(Unit)));
        }
        return;
    }
#endif
    constexpr unsigned batch = sizeof(Unit) == 16 ? 4 : IntoShared && sizeof(Unit) < 4 ? 20 : 8;
    HYB_ROLLED
    for (unsigned first = start + threadIdx.x % 32; first < end; first += 32 * batch) {
        Unit held[batch];
        HYB_UNROLL
        for (unsigned j = 0, i = first; j < batch; j++, i += 32) held[j] = ((const Unit*)from)[i < end ? i : first];
        HYB_UNROLL
        for (unsigned j = 0, i = first; j < batch; j++, i += 32)
            if (i < end) ((Unit*)to)[i] = held[j];
    }
}

// Copies whole units, 16 bytes at a time where both ends allow it. `IntoShared` is from global memory.
template <class Unit, bool IntoShared = false>
static __forceinline__ __device__ void copy_by_warp(void* to, const void* from, unsigned bytes) {
    const unsigned wide = ((size_t)to | (size_t)from) % 16 ? 0 : bytes / 16;
    copy_units<raw_bytes<16>, IntoShared>(to, from, 0, wide);
    if constexpr (sizeof(Unit) < 16)
        copy_units<Unit, IntoShared>(to, from, wide * 16 / sizeof(Unit), bytes / sizeof(Unit));
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (IntoShared) asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
}

//: hyb::clear_state [device sync]
//: needs: hyb::collective_step hyb::follow_step hyb::raw_bytes
namespace hyb {
// A kernel does this rather than a memset, because the next step can start during a kernel.
static inline __device__ void clear_state(const collective_step& step) {
    follow_step();
    for (long long i = threadIdx.x + blockDim.x * blockIdx.x; 16 * i < step.state_bytes; i += blockDim.x * gridDim.x)
        ((raw_bytes<16>*)step.state)[i] = {};
}
}

//: hyb::reduce_tiles [device sync]
//: needs: hyb::collective_step hyb::collective_count hyb::follow_step hyb::running_total hyb::pack_range
//: needs: hyb::visit_items hyb::reduce_lanes hyb::warp_totals __popc __ballot_sync __syncthreads_count
namespace hyb {
// With no state, one block reduces all the items. Otherwise pass 0 leaves each block's total there, and pass 1 reduces
// those of the blocks that had any items.
template <class T, int Threads, int Packs, int MostBlocks, class Op>
static __forceinline__ __device__ void reduce_tiles(const collective_step& step, Op op, T identity) {
    follow_step();
    const T* items = (const T*)step.from;
    unsigned count = collective_count(step.count_at, step.count);
    if (step.pass == 1) {
        const unsigned whole = pack_range<T>(items, count).whole;
        const unsigned tiles = whole ? (whole - 1) / (Threads * Packs) + 1 : count != 0;
        items = (const T*)step.state, count = tiles < MostBlocks ? tiles : MostBlocks;
    }
    running_total<T> total = {};
    visit_items<Threads, Packs>(items, count, [&](auto some) { total.add(some.total(op), op); });

    const int lanes = __popc(__ballot_sync(~0u, total.is_there));
    const T of_warp = reduce_lanes(total.value, op, lanes);
    if (threadIdx.x % 32 == 0) warp_totals<T>()[threadIdx.x / 32] = of_warp;
    const int warps = __syncthreads_count(threadIdx.x % 32 == 0 && lanes > 0);
    if (threadIdx.x >= 32) return;
    const T of_block = reduce_lanes(warp_totals<T>()[threadIdx.x % (Threads / 32)], op, warps);
    if (threadIdx.x != 0) return;
    if (step.state && step.pass == 0) ((T*)step.state)[blockIdx.x] = of_block;
    else *(T*)step.to = warps ? op(identity, of_block) : identity;
}
}
