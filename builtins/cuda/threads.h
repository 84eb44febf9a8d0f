//: hyb::end_thread [device]
namespace hyb {
// Barriers do not wait for a thread that has exited.
[[noreturn]] static inline __device__ void end_thread() {
    asm volatile("exit;" ::: "memory");
    __builtin_unreachable();
}
}

//: hyb::clear [host]
//: needs: hyb::launch
namespace hyb {
static inline void clear(const launch* l, void* at, size_t bytes) {
    cudaMemsetAsync(at, 0, bytes, (cudaStream_t)l->stream);
}
}

//: hyb::sm_id [device lane]
namespace hyb {
static inline __device__ unsigned sm_id() {
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}
}

//: hyb::sm_count [device lane]
namespace hyb {
static inline __device__ unsigned sm_count() {
    unsigned count;
    asm("mov.u32 %0, %%nsmid;" : "=r"(count));
    return count;
}
}

//: hyb::global_timer [device]
namespace hyb {
static inline __device__ long long global_timer() {
    long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}
}

//: hyb::home_slot [device]
//: needs: hyb::lane_id hyb::sm_id hyb::sm_count
namespace hyb {
// Differs between threads that are running at once, and repeats among those that follow one another.
static inline __device__ unsigned home_slot() {
    unsigned warp;
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(warp));
    return (warp * sm_count() + sm_id()) * 32 + lane_id();
}
}

//: hyb::meet_grid [device]
//: needs: hyb::peek hyb::block_rank hyb::grid_size hyb::workspace_header hyb::end_thread
#define HYB_GRID_BARRIER
namespace hyb {
// Counts threads that arrive or end. Whoever accounts for the last one opens the barrier.
static inline __device__ void count_in_grid(workspace_header* w, unsigned long long change) {
    __threadfence();
    unsigned long long now = atomicAdd(&w->arrivals, change) + change, waiting = (unsigned)now;
    if (waiting == 0 || waiting + (now >> 32) != grid_size()) return;
    atomicAdd(&w->arrivals, 0 - waiting);
    __threadfence();
    atomicAdd(&w->generation, 1);
}

static inline __device__ void meet_grid(workspace_header* w) {
    // One thread stands for a whole block. If some have ended, it may be among them, so each stands for itself.
    bool whole = __syncthreads_count(1) == block_size(), aborted = false;
    if (!whole || block_rank() == 0) {
        unsigned generation = peek(&w->generation);
        count_in_grid(w, whole ? block_size() : 1);
        while (!(aborted = peek(&w->aborted)) && peek(&w->generation) == generation) {}
        __threadfence();
    }
    if (__syncthreads_or(aborted)) end_thread();
}
}
