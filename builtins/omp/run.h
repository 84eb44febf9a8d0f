//: hyb::run [host]
//: needs: hyb::block_memory hyb::launch hyb::refuse hyb::choose_geometry hyb::thread_ended hyb::enter_block
//: needs: hyb::prepare_services? hyb::on_deep_stack? hyb::wait_at?
namespace hyb {
// Threads that never wait for each other are plain loops, and the workers take blocks as they come.
template <class Thread> static int schedule_loops(launch* l, kernel_info info, const Thread& kernel) {
    // With `spread_flag`, the launch is one row of threads, and each is taken like a block of its own.
    const unsigned apart = l->flags & spread_flag && !l->shared_bytes && info.kind == geometry::threads ? l->block[0] : 1;
    long long blocks = volume(l->grid) * apart, share = blocks / (32 * omp_get_max_threads()) + 1;
    std::atomic<long long> next{0};
    auto work = [&] {
        const Thread thread = kernel;  // a copy that no store can alias
        const dim3 size = extent(l->block);
        block_memory = l->shared_bytes ? (char*)malloc(l->shared_bytes) : nullptr;
        if (l->shared_bytes && !block_memory) return;
        for (long long b; (b = next.fetch_add(share)) < blocks;)
            for (long long end = limited(b + share, 0, blocks); b < end; b++) {
                enter_block(l, apart > 1 ? 0 : b);
                const unsigned first = apart > 1 ? (unsigned)b : 0, last = apart > 1 ? first + 1 : size.x;
                for (unsigned z = 0; z < size.z; z++)
                    for (unsigned y = 0; y < size.y; y++)
                        for (unsigned x = first; x < last; x++) try {
                            threadIdx = dim3(x, y, z);
#ifdef HYB_GPU_SCHEDULE
                            // Backwards, so that iterations that were wrongly taken for independent give a wrong result.
                            if (info.kind == geometry::loop) threadIdx.x = last - 1 - x;
#endif
                            thread();
                        } catch (thread_ended) {
                        }
            }
        free(block_memory);
    };
    auto worker = [&] {
#ifdef HYB_RECURSION
        if (info.traits & recurses) return (void)on_deep_stack(l->stack_bytes, work);
#endif
        work();
    };
    if (blocks == 1) {
        worker();  // outside any parallel region, so that the kernel's own are not nested
    } else {
#pragma omp parallel
        worker();
    }
    return next < blocks
               ? refuse(l, "no memory for a stack of %d bytes and a block of %d", l->stack_bytes, l->shared_bytes)
               : 0;
}

template <class Thread> static int schedule(launch* l, kernel_info info, const Thread& kernel) {
#ifdef HYB_SCHEDULER
    if (info.traits & (syncs | syncs_grid))
        return schedule_fibers(l, info.traits & syncs_grid, [](const void* k) { (*(const Thread*)k)(); }, &kernel);
#endif
    return schedule_loops(l, info, kernel);
}

template <class T> static inline auto length_of(const T& view, int) -> decltype((void)view.data, 1LL * view.length) {
    return view.length;
}
template <class T> static inline long long length_of(const T&, long) { return 0; }

template <auto Kernel, class Need, class... Arguments>
static int run(launch* l, kernel_info info, Need need, Arguments... arguments) {
    bool waits = info.traits & (syncs | syncs_grid);
    long long workers = omp_get_max_threads();
    auto blocks = [&] {
        if (info.kind == geometry::fork) return 1LL;
#ifdef HYB_GPU_SCHEDULE
        // So few blocks that a long loop takes each thread round several times.
        if (info.kind == geometry::loop) return limited(info.iterations < 0 ? 3 : (info.iterations + 255) / 256, 1, 7);
#endif
        if (info.kind == geometry::loop)
            return limited(info.iterations < 0 ? 8 * workers : info.iterations, 1, 8 * workers);
        if (waits) return 4 * workers + 1;
        // A grid-stride loop stays in the cache if each thread takes few steps, and their distance is no power of two.
        long long longest = 1 << 19;
        (void)((longest = limited(length_of(arguments, 0), longest, 1LL << 31)), ..., 0);
        return longest / (4 * volume(l->block)) | 1;
    };
    bool has_blocks = info.kind == geometry::threads;
#ifdef HYB_GPU_SCHEDULE
    has_blocks |= info.kind == geometry::loop;
#endif
    if (int status = choose_geometry(l, info, has_blocks ? 256 : 1, 1024, 1 << 20, need, blocks))
        return status;
    l->blocks_per_sm = 1;
    if (l->flags & query_flag) return 0;
    if (info.traits & recurses && l->stack_bytes <= 0) l->stack_bytes = waits ? 1 << 20 : 16 << 20;
    if (l->stack_bytes < 0) l->stack_bytes = 0;
    auto start = [&](auto thread) {
        l->block[1] /= info.merged_rows;
        const int status = schedule(l, info, thread);
        l->block[1] *= info.merged_rows;
        return status;
    };
#ifdef HYB_SERVICES
    if constexpr (!std::is_invocable_v<decltype(Kernel), Arguments...>) {
        services first;
        if (int status = prepare_services(l, info, 2 * workers * (waits ? volume(l->block) : 1), &first)) return status;
        return start([=] { Kernel(first, arguments...); });
    } else
#endif
    return start([=] { Kernel(arguments...); });
}
}
