Several teams can share one point's reduction, if its terms may be taken in any order. Each reduces a part, and the
last to finish merges the parts. It merges them by their numbers, so a float sum has the same bits on every run.

//: hyb::merge_team [device sync]
//: needs: HYB_UNROLL hyb::shuffle_xor __syncthreads __threadfence atomicInc
namespace hyb {
// Gives thread 0 the merged states of a team. `warps` has room for 8.
template <class State, class Merge>
static __forceinline__ __device__ State merge_team(State state, State* warps, Merge merge) {
    HYB_UNROLL
    for (int apart = 1; apart < 32; apart *= 2) state = merge(state, shuffle_xor(~0u, state, apart));
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = state;
    __syncthreads();
    if (threadIdx.x) return state;
    const State low = merge(merge(warps[0], warps[1]), merge(warps[2], warps[3]));
    return merge(low, merge(merge(warps[4], warps[5]), merge(warps[6], warps[7])));
}

// Counts a part as done. The last then sees what the others have stored, and leaves the count at 0 for the next launch.
static __forceinline__ __device__ bool is_last_part(unsigned* done, unsigned parts) {
    unsigned before;
#if __CUDA_ARCH__ >= 700
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(done), "r"(parts - 1) : "memory");
#else
    __threadfence();
    before = atomicInc(done, parts - 1);
    __threadfence();
#endif
    return before == parts - 1;
}
}

//: hyb::reduce_in_parts [device sync context]
//: needs: HYB_UNROLL hyb::team_memory hyb::merge_team hyb::imin hyb::context hyb::workspace_header __syncthreads_or
namespace hyb {
// As `reduce_in_any_order`, for one of the `parts` teams of one of `points`. Thread 0 is the owner. Only one team's
// owner gets the result, and `*goes_on` tells which. None does if a check has set `*failed`.
template <unsigned Each, class State, class Load, class Term, class Step, class Start, class Merge>
static __forceinline__ __device__ State reduce_in_parts(context& ctx, void* raw_memory, unsigned team, unsigned points,
                                                        unsigned parts, const bool* failed, bool* goes_on,
                                                        unsigned count, State state, Load load, Term term, Step step,
                                                        Start start, Merge merge) {
    team_memory* memory = (team_memory*)raw_memory;
    const unsigned point = team / parts, part = team % parts;
    // A large state leaves room for fewer parts.
    const unsigned room = sizeof ctx.workspace->part_states / sizeof(State) / points;
    parts = room ? imin(parts, room) : 1;
    *goes_on = false;
    if (threadIdx.x == 0) memory->counts[0] = count;
    meet_team();
    count = memory->counts[0];
    State own = start(0u);
    const unsigned lanes = 256 * parts, lane = 256 * part + threadIdx.x;
    unsigned k = lane, left = part < parts && lane < count ? count - lane : 0;
    decltype(load(0u, 0u)) loaded[Each];
    // A test for each term would keep this loop from the memory's speed.
    for (; left > (Each - 1) * lanes; k += Each * lanes, left -= imin(left, Each * lanes)) {
        HYB_UNROLL
        for (unsigned u = 0; u < Each; u++) loaded[u] = load(0u, k + u * lanes);
#ifdef __CUDA_ARCH__
        asm volatile("" ::: "memory");
#endif
        HYB_UNROLL
        for (unsigned u = 0; u < Each; u++) own = step(0u, k + u * lanes, own, term(0u, k + u * lanes, loaded[u]));
    }
    if (left) {
        // Beyond the end it loads its first again, which costs less than a branch.
        HYB_UNROLL
        for (unsigned u = 0; u < Each; u++) loaded[u] = load(0u, u * lanes < left ? k + u * lanes : k);
#ifdef __CUDA_ARCH__
        asm volatile("" ::: "memory");
#endif
        HYB_UNROLL
        for (unsigned u = 0; u < Each; u++)
            if (u * lanes < left) own = step(0u, k + u * lanes, own, term(0u, k + u * lanes, loaded[u]));
    }
    meet_team();
    if (failed && __syncthreads_or(*failed)) return state;
    if (part >= parts) return state;
    own = merge_team(own, memory->buffer<State>(), merge);
    if (parts > 1) {
        State* states = (State*)ctx.workspace->part_states + point * parts;
        bool is_last = false;
        if (threadIdx.x == 0) {
            states[part] = own;
            is_last = is_last_part(&ctx.workspace->parts_done[point], parts);
        }
        if (!__syncthreads_or(is_last)) return state;
        own = start(0u);
        for (unsigned other = threadIdx.x; other < parts; other += 256) own = merge(own, states[other]);
        own = merge_team(own, memory->buffer<State>(), merge);
    }
    *goes_on = true;
    return merge(state, own);
}
}
