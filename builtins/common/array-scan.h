A scan in one pass over the items. Each block posts its tile's total, and looks back at those of earlier tiles, which
have all started, since a GPU starts blocks in order.

The totals form a tree with 32 children to a node, whose last tile posts the node's. So a block reads at most 31 totals
on each level, no long chain of blocks waits one for another, and floats are grouped in the same way on every run.

//: hyb::tile_totals [device sync]
//: needs: HYB_UNROLL hyb::peek __all_sync __nanosleep
namespace hyb {
// Starts as zeros. Each 32 bits of a total share a word with a mark that they are there, so no fence is needed.
template <class T> struct tile_totals {
    static constexpr int words = (sizeof(T) + 3) / 4, levels = 5;
    unsigned long long* start;

    __device__ unsigned long long* place(int level, unsigned node) const {
        unsigned family = node / 32;
        for (int below = 1; below <= level; below++) family += (gridDim.x >> 5 * below) + 1;
        return start + (size_t)family * 32 * words + node % 32;
    }
    __device__ void post(int level, T total) const {
        volatile unsigned long long* at = place(level, blockIdx.x >> 5 * level);
        unsigned parts[words] = {};
        memcpy(parts, &total, sizeof total);
        HYB_UNROLL
        for (int i = 0; i < words; i++) at[32 * i] = 1ULL << 32 | parts[i];
    }
    // For a whole warp, whose lanes leave the loop together: once they have parted, each later shuffle is slow.
    __device__ T wait_for(int level, unsigned node) const {
        const unsigned long long* at = place(level, node);
        unsigned parts[words];
        for (;; __nanosleep(100)) {
            unsigned marks = 1;
            HYB_UNROLL
            for (int i = 0; i < words; i++) {
                const unsigned long long word = peek(at + 32 * i);
                parts[i] = (unsigned)word, marks &= (unsigned)(word >> 32);
            }
            if (__all_sync(~0u, marks)) break;
        }
        T total;
        memcpy((void*)&total, parts, sizeof total);
        return total;
    }
};
}

//: hyb::scan_grid [device sync]
//: needs: HYB_ROLLED hyb::follow_step hyb::running_total hyb::tile_totals hyb::scan_lanes hyb::reduce_lanes
//: needs: hyb::shuffle __syncthreads __syncwarp
namespace hyb {
// Adds to `before` the values of all the grid's earlier threads. `room` is shared memory for a value for each warp
// and each level.
template <int Threads, class T, class Op>
static __forceinline__ __device__ void scan_grid(running_total<T>& before, T own, Op op, void* state, T* room) {
    constexpr unsigned warps = Threads / 32;
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const tile_totals<T> posted = {(unsigned long long*)state};
    T *of_warps = room, *of_levels = room + warps;
    auto elder_siblings = [](int level) { return blockIdx.x >> 5 * level & 31; };

    const T through = scan_lanes(own, op), earlier_lanes = shuffle_up(~0u, through, 1);
    if (lane == 31) of_warps[warp] = through;
    follow_step();
    __syncthreads();
    T total = own;
    if (warp == 0) {
        total = scan_lanes(of_warps[lane < warps ? lane : 0], op);
        __syncwarp();
        if (lane < warps) of_warps[lane] = total;
        total = shuffle(~0u, total, warps - 1);
        if (lane == 0 && gridDim.x > 1) posted.post(0, total);
    }
    HYB_ROLLED
    for (unsigned level = warp; level < posted.levels; level += warps) {
        const unsigned elders = elder_siblings(level);
        if (elders == 0) continue;
        const unsigned eldest = (blockIdx.x >> 5 * level) - elders;
        const T part = reduce_lanes(posted.wait_for(level, eldest + (lane < elders ? lane : 0)), op, elders);
        if (lane == 0) of_levels[level] = part;
        // At once, or each family would wait for the one before it.
        if (lane == 0 && level == 0 && elders == 31) posted.post(1, total = op(part, total));
    }
    __syncthreads();
    if (threadIdx.x == 0 && elder_siblings(0) == 31)
        for (int level = 1; elder_siblings(level) == 31; level++)
            posted.post(level + 1, total = op(of_levels[level], total));
    HYB_ROLLED
    for (int level = blockIdx.x < 1 << 15 ? 2 : posted.levels - 1; level >= 0; level--)
        if (elder_siblings(level)) before.add(of_levels[level], op);
    if (warp) before.add(of_warps[warp - 1], op);
    if (lane) before.add(earlier_lanes, op);
}
}

//: hyb::staged_tile [device sync]
//: needs: HYB_ROLLED hyb::shared hyb::item_pack hyb::copy_by_warp __syncwarp
namespace hyb {
// The block's tile in shared memory, where each thread has a run of neighbouring items. With an odd number of packs
// in a run, the threads use different banks.
template <class T, int Threads, int Packs> struct staged_tile {
    using pack = item_pack<T>;
    static constexpr unsigned per_thread = Packs * pack::length, per_warp = 32 * per_thread;
    static constexpr unsigned length = Threads * per_thread;
    unsigned first, present;  // of this warp's items

    __device__ explicit staged_tile(unsigned count) : first(blockIdx.x * length + threadIdx.x / 32 * per_warp) {
        present = count <= first ? 0 : count - first < per_warp ? count - first : per_warp;
    }
    static __device__ T* of_warp() { return shared<T>(threadIdx.x / 32 * per_warp * sizeof(T)); }
    static __device__ pack* own() { return shared<pack>(0) + threadIdx.x * Packs; }
    template <class U> static __device__ U* room_after() { return shared<U>(length * sizeof(T)); }

    __device__ void load(const T* items) const {
        copy_by_warp<raw_unit<sizeof(T)>, true>(of_warp(), items + first, present * sizeof(T));
        // An operator gets only real items, even where its result is dropped.
        if (present < per_warp) {
            const T filler = items[blockIdx.x * length];
            HYB_ROLLED
            for (unsigned i = present + threadIdx.x % 32; i < per_warp; i += 32) of_warp()[i] = filler;
        }
        __syncwarp();
    }
    __device__ void store(T* items) const {
        __syncwarp();
        copy_by_warp<raw_unit<sizeof(T)>>(items + first, of_warp(), present * sizeof(T));
    }
};
}

//: hyb::scan_tiles [device sync]
//: needs: HYB_UNROLL hyb::collective_step hyb::collective_count hyb::scan_grid hyb::staged_tile
namespace hyb {
// The step before this one only clears the state, so the items can be read without waiting for it.
template <class T, bool Inclusive, int Threads, int Packs, class Op>
static __forceinline__ __device__ void scan_tiles(const collective_step& step, Op op, T initial = {}) {
    using pack = item_pack<T>;
    const unsigned count = collective_count(step.count_at, step.count);
    const staged_tile<T, Threads, Packs> tile(count);
    if (blockIdx.x * tile.length >= count) return follow_step();
    tile.load((const T*)step.from);

    running_total<T> own = {}, before = {initial, !Inclusive};
    HYB_UNROLL
    for (unsigned j = 0; j < Packs; j++) own.add(pack(tile.own()[j]).total(op), op);
    scan_grid<Threads>(before, own.value, op, step.state, tile.template room_after<T>());
    HYB_UNROLL
    for (unsigned j = 0; j < Packs; j++) {
        pack items = tile.own()[j];
        HYB_UNROLL
        for (unsigned i = 0; i < pack::length; i++) {
            const T earlier = before.value;
            before.add(items.get(i), op);
            items.set(i, Inclusive ? before.value : earlier);
        }
        tile.own()[j] = items;
    }
    tile.store((T*)step.to);
}
}
