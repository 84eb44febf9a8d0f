//: hyb::wait_at hyb::block_state [host device]
//: needs: __ffs hyb::block_memory hyb::launch hyb::refuse hyb::volume hyb::thread_ended hyb::enter_block
//: needs: hyb::stack_pool
#define HYB_SCHEDULER
#include <vector>
namespace hyb {
namespace {
enum class stop { none, block, warp, converge, grid, end };
struct block_state;

struct thread_state {
    fiber place;
    stop at;
    dim3 index;
    unsigned rank;
    unsigned mask;      // the lanes that it waits for; afterwards, those that came
    const void* offer;  // what it shows to its warp
    size_t site;        // where it asks for the active lanes
    block_state* block;
};

struct block_state {
    std::vector<thread_state> threads;
    std::vector<max_align_t> memory, scratch;
    long long index;
    int votes, last_votes;
    fiber scheduler;
    void (*call)(const void*);
    const void* kernel;
};

thread_local thread_state* running;

inline unsigned fiber_rank() { return running ? running->rank : 0; }

inline void resume(fiber* from, thread_state* next) {
    running = next;
    threadIdx = next->index;
    switch_fiber(from, &next->place);
}

// Suspends this thread. Control goes straight to the next lane if that one is ready.
inline void wait_at(stop where) {
    thread_state *self = running, *next = self + 1;
    self->at = where;
    bool in_warp = self->rank % 32 != 31 && self != &self->block->threads.back();
    if (in_warp && next->at == stop::none) resume(&self->place, next);
    else switch_fiber(&self->place, &self->block->scheduler);
}

inline void thread_main() {
    try {
        running->block->call(running->block->kernel);
    } catch (thread_ended) {
    }
    wait_at(stop::end);
}

// Wakes the lanes whose partners have all come or ended. Failing that, it wakes those that ask for the active lanes at
// the earliest place in the code, since the others may be waiting for them further on.
inline bool wake_lanes(thread_state* lanes, int count) {
    unsigned live = 0, waiting = 0, woken = 0;
    const thread_state* earliest = nullptr;
    for (int i = 0; i < count; i++) {
        if (lanes[i].at != stop::end) live |= 1u << i;
        if (lanes[i].at == stop::warp) waiting |= 1u << i;
        if (lanes[i].at == stop::converge && (!earliest || lanes[i].site < earliest->site)) earliest = &lanes[i];
    }
    auto wake = [&](unsigned group) {
        for (int i = 0; i < count; i++)
            if (group >> i & 1) lanes[i].at = stop::none, lanes[i].mask = group;
        woken |= group;
    };
    while (waiting) {
        unsigned wanted = lanes[__ffs(waiting) - 1].mask & live, group = 0;
        for (int i = 0; i < count; i++)
            if (waiting >> i & 1 && (lanes[i].mask & live) == wanted) group |= 1u << i;
        if (group == wanted) wake(group);
        waiting &= ~group;
    }
    if (!woken && earliest) {
        unsigned group = 0;
        for (int i = 0; i < count; i++)
            if (lanes[i].at == stop::converge && lanes[i].site == earliest->site) group |= 1u << i;
        wake(group);
    }
    return woken != 0;
}

// Runs a block until it has ended or waits for the grid. Any other result is a deadlock.
inline stop advance(const launch* l, block_state& block) {
    enter_block(l, block.index);
    block_memory = (char*)block.memory.data();
    for (int count = (int)block.threads.size();;) {
        for (int first = 0; first < count; first += 32) {
            thread_state* lanes = &block.threads[first];
            int width = count - first < 32 ? count - first : 32;
            do {
                for (int i = 0; i < width; i++)
                    if (lanes[i].at == stop::none) resume(&block.scheduler, &lanes[i]);
            } while (wake_lanes(lanes, width));
        }
        running = nullptr;
        stop common = stop::end;
        for (thread_state& t : block.threads) {
            if (t.at == stop::end) continue;
            if (t.at == stop::warp || (common != stop::end && t.at != common)) return stop::none;
            common = t.at;
        }
        for (thread_state& t : block.threads)
            if (t.at != stop::end) t.at = stop::none;
        if (common != stop::block) return common;
        block.last_votes = block.votes;
        block.votes = 0;
    }
}

inline bool start_block(const launch* l, block_state& block, long long index, stack_pool& stacks, size_t first_stack) {
    block.index = index;
    block.votes = 0;
    block.threads.resize(volume(l->block));
    block.memory.resize(l->shared_bytes / sizeof(max_align_t) + 1);
    unsigned rank = 0;
    for (int z = 0; z < l->block[2]; z++)
        for (int y = 0; y < l->block[1]; y++)
            for (int x = 0; x < l->block[0]; x++, rank++) {
                thread_state& t = block.threads[rank];
                t.at = stop::none, t.index = dim3(x, y, z), t.rank = rank, t.block = &block;
                if (!stacks.start(&t.place, first_stack + rank, thread_main)) return false;
            }
    return true;
}

inline int report_deadlock(launch* l, const block_state& block) {
    int at[6] = {};
    for (const thread_state& t : block.threads) at[(int)t.at]++;
    return refuse(
        l,
        "deadlock in block %lld: %d threads wait for the block, %d for lanes of their warp and %d for the grid. "
        "Every thread of a barrier, shuffle or vote must reach it or end",
        block.index, at[(int)stop::block], at[(int)stop::warp], at[(int)stop::grid]);
}

// Each thread is a fiber. A worker holds one block at a time, or its whole share if the grid synchronizes.
inline int schedule_fibers(launch* l, bool resident, void (*call)(const void*), const void* kernel) {
    long long blocks = volume(l->grid), threads = volume(l->block);
    if (resident && blocks > (1 << 19) / threads)
        return refuse(
            l, "a kernel that synchronizes the grid can have %lld blocks of this size, not %lld: change SetDistrib",
            (1 << 19) / threads, blocks);
    std::atomic<long long> next{0}, last_round{0};
    std::atomic<int> failure{0};
    enum { no_memory = 1, deadlock };
    block_state stuck;
    // Apart from the parallel region, where MSVC takes a lambda's return for a jump out of it.
    auto work = [&] {
        static thread_local stack_pool stacks;
        long long worker = omp_get_thread_num(), workers = omp_get_num_threads();
        std::vector<block_state> held(resident ? (blocks - worker + workers - 1) / workers : 1);
        auto start = [&](size_t i, long long index) {
            held[i].call = call, held[i].kernel = kernel;
            if (!start_block(l, held[i], index, stacks, i * threads)) failure = no_memory;
        };
        auto step = [&](block_state& block) {
            stop result = failure ? stop::end : advance(l, block);
            if (result == stop::none && failure.exchange(deadlock) == 0) stuck = block;
            return result == stop::grid;
        };
        if (!stacks.reserve(held.size() * threads, base_stack_bytes + l->stack_bytes)) failure = no_memory;
        if (resident) {
            for (size_t i = 0; i < held.size() && !failure; i++) start(i, worker + i * workers);
            for (long long pass = 0; last_round >= pass; pass++) {
                for (block_state& block : held)
                    if (step(block)) last_round = pass + 1;
#pragma omp barrier
            }
            if (held.size() * threads > 4096) stacks.reserve(0, 0);
        } else {
            for (long long index; !failure && (index = next++) < blocks; step(held[0])) start(0, index);
        }
        if (failure) stacks.reserve(0, 0);
    };
#pragma omp parallel if (blocks > 1)
    work();
    if (failure == no_memory)
        return refuse(l, "no memory for the stacks of %lld threads per block: use fewer", threads);
    return failure ? report_deadlock(l, stuck) : 0;
}
}
}

//: hyb::home_slot [device]
//: needs: hyb::wait_at?
namespace hyb {
// Differs between threads that are alive at once, and repeats among those that follow one another.
static inline unsigned home_slot() {
#ifdef HYB_SCHEDULER
    if (unsigned rank = fiber_rank()) return omp_get_thread_num() + omp_get_num_threads() * rank;
#endif
    return omp_get_thread_num();
}
}

//: hyb::meet_grid [device]
//: needs: hyb::peek hyb::workspace_header hyb::end_thread hyb::wait_at
namespace hyb {
static inline void meet_grid(workspace_header* w) {
    wait_at(stop::grid);
    if (peek(&w->aborted)) end_thread();
}
}
