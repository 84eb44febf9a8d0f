A team is a block of 256 threads that runs the inner loops of several points of a parallel loop. Each point has an
owner, the thread whose number is the point's, which brings the loop's length and state. Any other thread brings a
length of 0. An iteration comes in two halves, `term(point, k, load(point, k))`, so that a thread can have `Each` loads
under way at once.

//: hyb::team_memory [device sync]
//: needs: HYB_UNROLL HYB_NO_UNROLL hyb::end_thread __syncthreads_count
namespace hyb {
struct team_memory {
    unsigned counts[256], offsets[256];
    unsigned long long totals[8];
    template <class T> __device__ T* buffer() { return (T*)(this + 1); }
};

// A barrier. If a thread is missing, it has thrown, and the others have no reason to go on.
static __forceinline__ __device__ void meet_team() {
    if (__syncthreads_count(1) < 256) end_thread();
}

// Steps through `count` terms of a buffer from `place` on, the first of which is iteration `k`'s. A long run is loaded
// 16 bytes at a time and a batch ahead, so the buffer must have room for 8 more.
template <class State, class T, class Step>
static __forceinline__ __device__ State fold(State state, const T* terms, unsigned place, unsigned k, unsigned count,
                                             Step step) {
    constexpr unsigned batch = sizeof(T) <= 4 ? 8 : 4;
    struct alignas(sizeof(T) % 4 ? alignof(T) : 16) several { T terms[batch]; };
    const unsigned end = place + count, shift = k - place;
    auto take = [&](const several& some) {
        HYB_UNROLL
        for (unsigned u = 0; u < batch; u++, place++) state = step(threadIdx.x, place + shift, state, some.terms[u]);
    };
    if (count >= 4 * batch) {
        HYB_NO_UNROLL
        for (; place % 4; place++) state = step(threadIdx.x, place + shift, state, terms[place]);
        several one = *(const several*)&terms[place];
        HYB_NO_UNROLL
        while (place + 2 * batch <= end) {
            const several* ahead = (const several*)&terms[place] + 1;
            const several other = ahead[0];
            take(one);
            one = ahead[1];
            take(other);
        }
    }
    HYB_NO_UNROLL
    for (; place < end; place += 4) {
        struct four { T terms[4]; };
        const four some = *(const four*)&terms[place];
        HYB_UNROLL
        for (unsigned u = 0; u < 4; u++)
            if (place + u < end) state = step(threadIdx.x, place + u + shift, state, some.terms[u]);
    }
    return state;
}
}

//: hyb::helper [device sync]
//: needs: HYB_UNROLL hyb::team_memory hyb::imin
namespace hyb {
// One of the `lanes` threads that take turns at a point's iterations. `Along` says that neighbours in memory differ in
// the iteration and not in the point, and so must neighbouring threads.
template <bool Along, unsigned Each, class Load> struct helper {
    unsigned lanes, lane, point, k, left;
    Load load;
    decltype(load(0u, 0u)) loaded[Each];

    __forceinline__ __device__ helper(team_memory* memory, int points_log2, unsigned count, Load load) : load(load) {
        lanes = 256u >> points_log2;
        k = lane = Along ? threadIdx.x & (lanes - 1) : threadIdx.x >> points_log2;
        point = Along ? threadIdx.x >> (8 - points_log2) : threadIdx.x & ((1u << points_log2) - 1);
        memory->counts[threadIdx.x] = count;
        meet_team();
        left = memory->counts[point] - imin(memory->counts[point], lane);
    }
    // Beyond the end it loads its first again, which costs less than a branch.
    __forceinline__ __device__ void fetch() {
        HYB_UNROLL
        for (unsigned u = 0; u < Each; u++) loaded[u] = load(point, u * lanes < left ? k + u * lanes : k);
#ifdef __CUDA_ARCH__
        // Or nvcc would move a load into the branch that uses it, where it would wait for the others.
        asm volatile("" ::: "memory");
#endif
    }
    template <class Use> __forceinline__ __device__ void consume(Use use) {
        if (left > (Each - 1) * lanes) {
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++) use(u, k + u * lanes, loaded[u]);
        } else {
            HYB_UNROLL
            for (unsigned u = 0; u < Each - 1; u++)
                if (u * lanes < left) use(u, k + u * lanes, loaded[u]);
        }
        k += Each * lanes;
        left -= imin(left, Each * lanes);
    }
    template <class Use> __forceinline__ __device__ void consume_all(Use use) {
        while (left > (Each - 1) * lanes) {
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++) loaded[u] = load(point, k + u * lanes);
            consume(use);
        }
        if (left) {
            fetch();
            consume(use);
        }
    }
};
}

//: hyb::share_loop [device sync]
//: needs: hyb::helper hyb::team_memory
namespace hyb {
// for (k = 0; k < count; k++) term(k);
template <bool Along, unsigned Each, class Load, class Term>
static __forceinline__ __device__ void share_loop(void* memory, int points_log2, unsigned count, Load load, Term term) {
    helper<Along, Each, Load> self((team_memory*)memory, points_log2, count, load);
    self.consume_all([&](unsigned, unsigned k, auto loaded) { term(self.point, k, loaded); });
    meet_team();
}
}

//: hyb::reduce_in_order [device sync]
//: needs: hyb::helper hyb::team_memory hyb::imin __syncthreads_or
namespace hyb {
// for (k = 0; k < count; k++) state = step(k, state, term(k));
// The team puts a chunk of each point's terms into shared memory, and loads the next while the owners take it in.
template <bool Along, unsigned Each, class State, class Load, class Term, class Step>
static __forceinline__ __device__ State reduce_in_order(void* memory, int points_log2, unsigned count, State state,
                                                        Load load, Term term, Step step) {
    helper<Along, Each, Load> self((team_memory*)memory, points_log2, count, load);
    auto* terms = ((team_memory*)memory)->buffer<decltype(term(0u, 0u, load(0u, 0u)))>();
    // The padding puts the owners on different banks.
    const unsigned chunk = Each * self.lanes, pitch = chunk + (chunk < 32 ? 1 : 4);
    auto* own = terms + self.point * pitch + self.lane;
    if (self.left) self.fetch();
    for (unsigned first = 0, has_more = 1; has_more; first += chunk) {
        self.consume([&](unsigned u, unsigned k, auto loaded) { own[u * self.lanes] = term(self.point, k, loaded); });
        has_more = __syncthreads_or(self.left != 0);
        if (self.left) self.fetch();
        if (first < count) state = fold(state, terms, threadIdx.x * pitch, first, imin(count - first, chunk), step);
        meet_team();
    }
    return state;
}
}

//: hyb::reduce_in_any_order [device sync]
//: needs: hyb::helper hyb::team_memory hyb::imin
namespace hyb {
// The same where each helper may reduce its own terms, from start(point), and merge(a, b) joins two such results.
template <bool Along, unsigned Each, class State, class Load, class Term, class Step, class Start, class Merge>
static __forceinline__ __device__ State reduce_in_any_order(void* memory, int points_log2, unsigned count, State state,
                                                            Load load, Term term, Step step, Start start, Merge merge) {
    helper<Along, Each, Load> self((team_memory*)memory, points_log2, count, load);
    State* parts = ((team_memory*)memory)->buffer<State>();
    const unsigned pitch = self.lanes + 1;
    if (self.left) {
        State part = start(self.point);
        self.consume_all([&](unsigned, unsigned k, auto loaded) {
            part = step(self.point, k, part, term(self.point, k, loaded));
        });
        parts[self.point * pitch + self.lane] = part;
    }
    meet_team();
    auto join = [&](unsigned, unsigned, State whole, State part) { return merge(whole, part); };
    if (count) state = fold(state, parts, threadIdx.x * pitch, 0, imin(count, self.lanes), join);
    return state;
}
}

//: hyb::reduce_ragged hyb::share_ragged [device sync]
//: needs: HYB_UNROLL hyb::team_memory hyb::imin hyb::imax __shfl_up_sync __syncthreads __syncwarp
namespace hyb {
// Where this thread's iterations end, if those of all the points are laid end to end.
static __forceinline__ __device__ long long lay_end_to_end(team_memory* memory, unsigned count, long long& total) {
    long long end = count;
    meet_team();
    HYB_UNROLL
    for (unsigned apart = 1; apart < 32; apart *= 2) {
        const long long before = __shfl_up_sync(~0u, end, apart);
        if (threadIdx.x % 32 >= apart) end += before;
    }
    if (threadIdx.x % 32 == 31) memory->totals[threadIdx.x / 32] = end;
    __syncthreads();
    total = 0;
    HYB_UNROLL
    for (unsigned warp = 0; warp < 8; warp++) {
        if (warp == threadIdx.x / 32) end += total;
        total += memory->totals[warp];
    }
    return end;
}

// For loops of very different lengths: the team shares out all their iterations evenly, a chunk at a time. It calls
// use(place in the chunk, point, k, loaded) for each, and then each owner's finish(place, k, count) for its part.
// Such a loop often loads an index and then its element, so it has two stages: gather(point, k, load(point, k)).
template <unsigned Each, class Load, class Gather, class Use, class Finish>
static __forceinline__ __device__ void in_ragged_chunks(team_memory* memory, unsigned count, Load load, Gather gather,
                                                        Use use, Finish finish) {
    constexpr long long chunk = 256 * Each;
    long long left, end = lay_end_to_end(memory, count, left);
    for (; left > 0; left -= chunk, end -= chunk) {
        const unsigned size = imin(left, chunk), first = threadIdx.x / 32 * 32 * Each + threadIdx.x % 32;
        const unsigned from = imin(imax(end - count, 0ll), chunk), to = imin(imax(end, 0ll), chunk);
        const unsigned offset = count - (unsigned)end;
        memory->counts[threadIdx.x] = to;
        memory->offsets[threadIdx.x] = offset;
        meet_team();
        // Beyond the end, a thread loads the last term again. Each wait keeps a stage's loads together.
        if (first / 32 * 32 < size) {
            unsigned point = 0, points[Each], ks[Each];
            HYB_UNROLL
            for (unsigned half = 128; half; half /= 2)
                if (memory->counts[point + half - 1] <= imin(first, size - 1)) point += half;
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++) {
                const unsigned place = imin(first + 32 * u, size - 1);
                while (memory->counts[point] <= place) point++;
                points[u] = point;
                ks[u] = place + memory->offsets[point];
            }
            decltype(load(0u, 0u)) loaded[Each];
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++) loaded[u] = load(points[u], ks[u]);
            __syncwarp();
            decltype(gather(0u, 0u, loaded[0])) gathered[Each];
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++) gathered[u] = gather(points[u], ks[u], loaded[u]);
            __syncwarp();
            HYB_UNROLL
            for (unsigned u = 0; u < Each; u++)
                if (first + 32 * u < size) use(first + 32 * u, points[u], ks[u], gathered[u]);
        }
        meet_team();
        finish(from, from + offset, to - from);
    }
}

// As `reduce_in_order` and `share_loop`.
template <unsigned Each, class State, class Load, class Gather, class Term, class Step>
static __forceinline__ __device__ State reduce_ragged(void* memory, unsigned count, State state, Load load,
                                                      Gather gather, Term term, Step step) {
    auto* terms = ((team_memory*)memory)->buffer<decltype(term(0u, 0u, gather(0u, 0u, load(0u, 0u))))>();
    in_ragged_chunks<Each>(
        (team_memory*)memory, count, load, gather,
        [&](unsigned place, unsigned point, unsigned k, auto loaded) { terms[place] = term(point, k, loaded); },
        [&](unsigned place, unsigned k, unsigned some) { state = fold(state, terms, place, k, some, step); });
    return state;
}

template <unsigned Each, class Load, class Gather, class Term>
static __forceinline__ __device__ void share_ragged(void* memory, unsigned count, Load load, Gather gather, Term term) {
    in_ragged_chunks<Each>(
        (team_memory*)memory, count, load, gather,
        [&](unsigned, unsigned point, unsigned k, auto loaded) { term(point, k, loaded); },
        [](unsigned, unsigned, unsigned) {});
}
}

//: hyb::merge_ragged [device sync]
//: needs: hyb::reduce_ragged hyb::team_memory hyb::shuffle_xor __ballot_sync __shfl_sync __syncwarp __ffs
namespace hyb {
// As `reduce_in_any_order`. An owner takes in a short run of terms itself, and its warp shares a long one.
template <unsigned Each, class State, class Load, class Gather, class Term, class Step, class Start, class Merge>
static __forceinline__ __device__ State merge_ragged(void* memory, unsigned count, State state, Load load,
                                                     Gather gather, Term term, Step step, Start start, Merge merge) {
    auto* terms = ((team_memory*)memory)->buffer<decltype(term(0u, 0u, gather(0u, 0u, load(0u, 0u))))>();
    auto keep = [&](unsigned place, unsigned point, unsigned k, auto loaded) { terms[place] = term(point, k, loaded); };
    auto finish = [&](unsigned own_place, unsigned own_k, unsigned own_count) {
        const unsigned lane = threadIdx.x % 32, is_long = own_count >= 96;
        if (!is_long) state = fold(state, terms, own_place, own_k, own_count, step);
        for (unsigned owners = __ballot_sync(~0u, is_long); owners; owners &= owners - 1) {
            const unsigned owner = __ffs(owners) - 1, point = threadIdx.x - lane + owner;
            const unsigned place = __shfl_sync(~0u, own_place, owner), k = __shfl_sync(~0u, own_k, owner);
            const unsigned some = __shfl_sync(~0u, own_count, owner);
            State part = start(point);
            const auto* own = terms + (place + lane);
            for (unsigned u = lane; u < some; u += 32, own += 32) part = step(point, k + u, part, *own);
            for (int apart = 16; apart; apart /= 2) part = merge(part, shuffle_xor(~0u, part, apart));
            if (lane == owner) state = merge(state, part);
        }
    };
    in_ragged_chunks<Each>((team_memory*)memory, count, load, gather, keep, finish);
    // No owner may show the values of its next loop while its warp still reads those of this one.
    __syncwarp();
    return state;
}
}
