//: hyb::serve hyb::fork hyb::dismiss [device context]
//: needs: hyb::peek hyb::thread_ended hyb::end_thread hyb::context hyb::allocate? hyb::on_deep_stack?
namespace hyb {
template <auto... Bodies> static inline bool serve(context&) { return false; }
static inline void dismiss(context&) {}

template <auto Body, class... Captures>
static void fork(context& ctx, int, long long from, long long to, Captures... captures) {
    if (from >= to) return;
    unsigned long long count = (unsigned long long)to - from, share = count / (8 * omp_get_max_threads()) + 1;
    std::atomic<unsigned long long> next{0};
    auto work = [&, from, count, share, captures...] {
        context own(static_cast<const services&>(ctx));
        threadIdx = blockIdx = dim3(0, 0, 0);
        try {
            for (unsigned long long k; !peek(&own.workspace->aborted) && (k = next.fetch_add(share)) < count;)
                for (unsigned long long end = count - k < share ? count : k + share; k < end; k++)
#ifdef HYB_GPU_SCHEDULE
                    Body(own, (long long)(to - 1 - k), captures...);  // backwards, as `hyb::run` does
#else
                    Body(own, (long long)(from + k), captures...);
#endif
#ifdef HYB_ARENA
            hand_on_spares(own);
#endif
        } catch (thread_ended) {
        }
    };
#pragma omp parallel if (count > 1)
    {
#ifdef HYB_RECURSION
        // A worker with no memory for a deep stack leaves its share to the first, which is on one already.
        if (ctx.traits & recurses) {
            if (!on_deep_stack(ctx.stack_bytes, work) && omp_get_thread_num() == 0) work();
        } else
#endif
        work();
    }
    if (peek(&ctx.workspace->aborted)) end_thread();
}
}
