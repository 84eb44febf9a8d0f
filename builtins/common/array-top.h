Picks the k greatest keys, for a sort to put in order. Radix selection finds the k-th key's digits, the highest first.
A scan then gathers the greater keys, and as many of the equal ones as there is room for.

//: hyb::top_threshold [device]
namespace hyb {
// The start of the state, all zeros at first. The scan's totals follow it.
struct top_threshold {
    static constexpr int digit_bits = 11, bins = 1 << digit_bits;
    unsigned long long rank, mask;  // the k-th key's leading digits
    unsigned above;                 // how many keys have greater ones
    unsigned is_found;              // all the keys with these digits are wanted, so the others do not matter
    unsigned blocks_ended, counts[bins];
};
}

//: hyb::narrow_top [device sync]
//: needs: hyb::shared hyb::peek hyb::collective_step hyb::collective_count hyb::collective_bits hyb::collective_rank
//: needs: hyb::follow_step hyb::visit_items hyb::top_threshold hyb::block_exclusive_scan atomicAdd atomicInc
//: needs: HYB_UNROLL __threadfence __syncthreads_or
namespace hyb {
// Counts the next digit of the keys that match so far. The last block to end then chooses the k-th key's digit.
template <class Key, int Threads, int Packs>
static __forceinline__ __device__ void narrow_top(const collective_step& step) {
    using bits = collective_bits<Key>;
    constexpr unsigned own = top_threshold::bins / Threads, digit_mask = top_threshold::bins - 1;
    top_threshold* found = (top_threshold*)step.state;
    unsigned* counts = shared<unsigned>(0);
    for (unsigned i = threadIdx.x; i <= digit_mask; i += Threads) counts[i] = 0;
    follow_step();

    const unsigned count = collective_count(step.count_at, step.count), wanted = step.limit - found->above;
    const bits leading = (bits)found->rank, mask = (bits)found->mask;
    const int below = 8 * (int)sizeof(Key) - top_threshold::digit_bits * (step.pass + 1), shift = below < 0 ? 0 : below;
    if (found->is_found || count <= (unsigned)step.limit) return;
    __syncthreads();
    visit_items<Threads, Packs>((const Key*)step.from, count, [&](auto keys) {
        HYB_UNROLL
        for (unsigned i = 0; i < keys.length; i++)
            if (const bits place = collective_rank(keys.get(i)); (place & mask) == leading)
                atomicAdd(&counts[(unsigned)(place >> shift) & digit_mask], 1u);
    });
    __syncthreads();
    for (unsigned i = threadIdx.x; i <= digit_mask; i += Threads)
        if (counts[i]) atomicAdd(&found->counts[i], counts[i]);
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(&found->blocks_ended, gridDim.x - 1) == gridDim.x - 1)) return;

    __threadfence();
    const unsigned highest = digit_mask - own * threadIdx.x;
    unsigned totals[own], sum = 0;
    for (unsigned j = 0; j < own; j++) sum += totals[j] = peek(&found->counts[highest - j]);
    for (unsigned j = 0; j < own; j++) found->counts[highest - j] = 0;
    unsigned before = block_exclusive_scan(sum, 0, [](unsigned a, unsigned b) { return a + b; });
    for (unsigned j = 0; j < own; before += totals[j++]) {
        if (before >= wanted || before + totals[j] < wanted) continue;
        found->above += before;
        found->is_found = before + totals[j] == wanted;
        found->rank |= 1ULL * (highest - j) << shift;
        found->mask |= 1ULL * digit_mask << shift;
    }
}
}

//: hyb::gather_top [device sync]
//: needs: HYB_UNROLL HYB_ROLLED hyb::collective_step hyb::collective_count hyb::collective_bits hyb::collective_rank
//: needs: hyb::top_threshold hyb::scan_grid hyb::staged_tile
namespace hyb {
// The keys that are picked keep their order.
template <class Key, int ValueBytes, int Threads, int Packs>
static __forceinline__ __device__ void gather_top(const collective_step& step) {
    using bits = collective_bits<Key>;
    using tally = unsigned long long;  // of greater keys in the high half, and of equal ones in the low
    follow_step();
    const unsigned count = collective_count(step.count_at, step.count);
    const staged_tile<Key, Threads, Packs> tile(count);
    if (blockIdx.x * tile.length >= count) return;
    top_threshold* found = (top_threshold*)step.state;
    const bits leading = (bits)found->rank, mask = (bits)found->mask;
    const unsigned ties_wanted = step.limit - found->above;
    tile.load((const Key*)step.from);

    auto tally_of = [&](Key key) -> tally {
        const bits place = collective_rank(key) & mask;
        return place > leading ? 1ULL << 32 : place == leading;
    };
    tally own = 0;
    HYB_UNROLL
    for (unsigned j = 0; j < Packs; j++) {
        const item_pack<Key> keys = tile.own()[j];
        HYB_UNROLL
        for (unsigned i = 0; i < keys.length; i++) own += tally_of(keys.get(i));
    }
    running_total<tally> before = {0, true};
    auto add = [](tally a, tally b) { return a + b; };
    scan_grid<Threads>(before, own, add, found + 1, tile.template room_after<tally>());
    if (own >> 32 == 0 && (own == 0 || (unsigned)before.value >= ties_wanted)) return;

    const unsigned first = blockIdx.x * tile.length + threadIdx.x * tile.per_thread;
    HYB_ROLLED
    for (unsigned i = 0; i < tile.per_thread && first + i < count; i++) {
        const Key key = ((const Key*)tile.own())[i];
        const unsigned ties = (unsigned)before.value;
        const unsigned at = (unsigned)(before.value >> 32) + (ties < ties_wanted ? ties : ties_wanted);
        const tally kind = tally_of(key);
        before.value += kind;
        if (kind == 0 || (kind == 1 && ties >= ties_wanted)) continue;
        ((Key*)step.to)[at] = key;
        if constexpr (ValueBytes > 0)
            ((raw_bytes<ValueBytes>*)step.to_values)[at] = ((const raw_bytes<ValueBytes>*)step.from_values)[first + i];
    }
}
}
