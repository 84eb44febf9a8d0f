The `lock` statement. Objects have no lock of their own, but share those of a table, by their addresses. A thread holds
at most one of those: where it can enter a lock while it holds another, the compiler passes null for every object.

//: hyb::enter_lock hyb::exit_lock [device context]
//: needs: hyb::context hyb::workspace_header hyb::peek hyb::store_volatile hyb::end_thread
//: needs: atomicAdd atomicCAS __threadfence __nanosleep
namespace hyb {
static inline __device__ auto* lock_of(context& ctx, const void* gate) {
    constexpr unsigned count = sizeof ctx.workspace->locks / sizeof ctx.workspace->locks[0];
    return &ctx.workspace->locks[((unsigned)((size_t)gate / 8) * 2654435761u >> 16) % count];
}

static inline __device__ bool is_only_thread() {
#ifdef __CUDA_ARCH__
    return blockDim.x * blockDim.y * blockDim.z == 1 && gridDim.x == 1 && gridDim.y == 1 && gridDim.z == 1;
#else
    return false;  // a forking kernel has one thread, and hands its loops to OpenMP
#endif
}

// A thread that faults may never leave its lock, so those that wait for it end too.
static inline __device__ void enter_lock(context& ctx, const void* gate) {
    if (ctx.lock_depth++ || is_only_thread()) return;
    auto* lock = lock_of(ctx, gate);
#ifdef __CUDA_ARCH__
    // Threads queue, and those far from the front sleep, or 200,000 of them would keep the holder from the memory.
    const unsigned ticket = atomicAdd(&lock->tickets, 1u);
    for (unsigned ahead; (ahead = ticket - peek(&lock->served)) != 0;) {
        if (peek(&ctx.workspace->aborted)) end_thread();
        if (ahead > 1) __nanosleep(256 * (ahead < 256 ? ahead : 256));
    }
    __threadfence();
#else
    // A queue would wait for threads that the system has put aside.
    for (unsigned tries = 0; peek(&lock->served) || atomicCAS(&lock->served, 0u, 1u); tries++) {
        if (peek(&ctx.workspace->aborted)) end_thread();
        if (tries >= 64) __nanosleep(1000);
    }
#endif
}

static inline __device__ void exit_lock(context& ctx, const void* gate) {
    if (--ctx.lock_depth || is_only_thread()) return;
    auto* lock = lock_of(ctx, gate);
#ifdef __CUDA_ARCH__
    __threadfence();
    atomicAdd(&lock->served, 1u);
#else
    store_volatile(&lock->served, 0u);
#endif
}
}
