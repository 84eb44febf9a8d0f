A team is `Lanes` neighbouring threads of a warp, in a block of 256, that run one point of a parallel loop together.

//: hyb::sync_team [device sync]
//: needs: __syncwarp
namespace hyb {
template <int Lanes> static __forceinline__ __device__ unsigned team_mask() {
    return ~0u >> (32 - Lanes) << (threadIdx.x % 32 / Lanes * Lanes);
}
template <int Lanes> static __forceinline__ __device__ void sync_team() { __syncwarp(team_mask<Lanes>()); }
}

//: hyb::unchanged [device pure]
namespace hyb {
struct unchanged_term {
    template <class T> __device__ T operator()(unsigned, T value) const { return value; }
};
static constexpr __device__ unchanged_term unchanged{};
}

//: hyb::share_in_team [device sync]
//: needs: HYB_UNROLL hyb::sync_team
namespace hyb {
// for (k = 0; k < count; k++) store(k, compute(k)). A thread computes several before it stores, so their loads overlap.
template <int Lanes, class Compute, class Store>
static __forceinline__ __device__ void share_in_team(unsigned count, Compute compute, Store store) {
    constexpr unsigned each = 4, chunk = Lanes * each;
    const unsigned lane = threadIdx.x % Lanes, whole = count / chunk * chunk;
    for (unsigned first = 0; first < whole; first += chunk) {
        decltype(compute(0u)) computed[each];
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) computed[u] = compute(first + u * Lanes + lane);
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) store(first + u * Lanes + lane, computed[u]);
    }
    for (unsigned k = lane; k < count - whole; k += Lanes) store(whole + k, compute(whole + k));
    sync_team<Lanes>();
}
}

//: hyb::reduce_in_order [device sync]
//: needs: HYB_UNROLL hyb::sync_team
namespace hyb {
// for (k = 0; k < count; k++) state = step(k, state, store(k, compute(k))), for every thread of the team. They put a
// chunk of terms side by side into shared memory, and compute the next while they step through it.
template <int Lanes, class State, class Compute, class Store, class Step>
static __forceinline__ __device__ State reduce_in_order(unsigned char* memory, unsigned count, State state,
                                                        Compute compute, Store store, Step step) {
    using T = decltype(store(0u, compute(0u)));
    constexpr unsigned most = Lanes < 32 ? 16 : 8, each = sizeof(T) * most > 64 ? 64 / sizeof(T) : most;
    constexpr unsigned chunk = Lanes * each, at_once = sizeof(T) == 4 || sizeof(T) == 8 ? 16 / sizeof(T) : 1;
    struct alignas(at_once > 1 ? 16 : alignof(T)) several { T terms[at_once]; };
    // The padding puts the teams of a warp on different banks.
    T* own = (T*)(memory + threadIdx.x / Lanes * (Lanes * 64 + 16));
    const unsigned lane = threadIdx.x % Lanes, whole = count / chunk * chunk;
    decltype(compute(0u)) next[each];
    auto fetch = [&](unsigned first) {
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) next[u] = compute(first + u * Lanes + lane);
    };
    if (whole) fetch(0);
    for (unsigned first = 0; first < whole; first += chunk) {
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) own[u * Lanes + lane] = store(first + u * Lanes + lane, next[u]);
        sync_team<Lanes>();
        if (first + chunk < whole) fetch(first + chunk);
        for (unsigned k = 0; k < chunk; k += 8 * each) {
            HYB_UNROLL
            for (unsigned u = 0; u < 8 * each; u += at_once) {
                const several some = *(const several*)&own[k + u];
                HYB_UNROLL
                for (unsigned v = 0; v < at_once; v++) state = step(first + k + u + v, state, some.terms[v]);
            }
        }
        sync_team<Lanes>();
    }
    const unsigned left = count - whole;
    for (unsigned k = lane; k < left; k += Lanes) own[k] = store(whole + k, compute(whole + k));
    sync_team<Lanes>();
    unsigned k = 0;
    for (; k + at_once <= left; k += at_once) {
        const several some = *(const several*)&own[k];
        HYB_UNROLL
        for (unsigned v = 0; v < at_once; v++) state = step(whole + k + v, state, some.terms[v]);
    }
    for (; k < left; k++) state = step(whole + k, state, own[k]);
    sync_team<Lanes>();
    return state;
}
}

//: hyb::reduce_in_any_order [device sync]
//: needs: HYB_UNROLL hyb::sync_team __shfl_sync
namespace hyb {
// The same for a step that is associative and commutative. Each thread starts from its own part of the state.
template <int Lanes, class State, class Compute, class Store, class Step>
static __forceinline__ __device__ State reduce_in_any_order(unsigned count, State state, Compute compute, Store store,
                                                            Step step) {
    constexpr unsigned each = 8, chunk = Lanes * each;
    const unsigned lane = threadIdx.x % Lanes, whole = count / chunk * chunk;
    for (unsigned first = 0; first < whole; first += chunk) {
        decltype(compute(0u)) computed[each];
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) computed[u] = compute(first + u * Lanes + lane);
        HYB_UNROLL
        for (unsigned u = 0; u < each; u++) state = step(0u, state, store(first + u * Lanes + lane, computed[u]));
    }
    for (unsigned k = lane; k < count - whole; k += Lanes)
        state = step(0u, state, store(whole + k, compute(whole + k)));
    for (int apart = Lanes / 2; apart; apart /= 2)
        state = step(0u, state, __shfl_xor_sync(team_mask<Lanes>(), state, apart));
    sync_team<Lanes>();
    // NaNs differ in their bits with the order, and all of the team must agree.
    return __shfl_sync(team_mask<Lanes>(), state, 0, Lanes);
}
}
