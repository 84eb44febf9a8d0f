//: hyb::serve hyb::fork hyb::dismiss [device context]
//: needs: hyb::peek hyb::store_volatile hyb::workspace_header hyb::end_thread hyb::context hyb::allocate?
//: needs: __nanosleep
namespace hyb {
// The first thread of block 0 runs the sequential code. It posts each loop in the workspace for the other blocks.
template <class... Captures> struct capture_list {
    template <auto Body, class... Done> __device__ void call(context& ctx, long long i, Done... done) const {
        Body(ctx, i, done...);
    }
};
template <class First, class... Rest> struct capture_list<First, Rest...> {
    First first;
    capture_list<Rest...> rest;
    __device__ capture_list(First first, Rest... rest) : first(first), rest{rest...} {}
    template <auto Body, class... Done> __device__ void call(context& ctx, long long i, Done... done) const {
        rest.template call<Body>(ctx, i, done..., first);
    }
};

template <class Function> struct captures_of;
template <class Result, class Index, class... Captures> struct captures_of<Result (*)(context&, Index, Captures...)> {
    using type = capture_list<std::decay_t<Captures>...>;
};

template <auto Body> static inline __device__ void serve_loop(context& ctx) {
    const workspace_header* w = ctx.workspace;
    const auto captures = *(const typename captures_of<decltype(Body)>::type*)w->captures;
    unsigned long long from = w->from, count = w->to - from, stride = (gridDim.x - 1) * blockDim.x;
    for (unsigned long long k = (blockIdx.x - 1) * blockDim.x + threadIdx.x; k < count; k += stride)
        captures.template call<Body>(ctx, (long long)(from + k));
#ifdef HYB_ARENA
    return_slabs(ctx);
#endif
}

template <auto... Bodies> static inline __device__ bool serve(context& ctx) {
    if (blockIdx.x == 0) return threadIdx.x != 0;
    workspace_header* w = ctx.workspace;
    for (unsigned long long served = 0;;) {
        if (threadIdx.x == 0) {
            // A block that a short loop does not need sleeps through it.
            unsigned long long ticket;
            while (((ticket = peek(&w->ticket)) == served || (unsigned)ticket < blockIdx.x) && !peek(&w->aborted))
                __nanosleep(100);
            served = ticket;
            __threadfence();
        }
        __syncthreads();
        int job = w->job, position = 0;
        if (job < 0 || peek(&w->aborted)) return true;
        (void)((job == position++ ? serve_loop<Bodies>(ctx) : void()), ..., position);
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(&w->blocks_done, 1);
        }
    }
}

static inline __device__ void post_job(workspace_header* w, int job, unsigned blocks) {
    w->job = job;
    w->blocks_done = 0;
    store_volatile(&w->ticket, ((w->ticket >> 32) + 1) << 32 | blocks);
}

template <auto Body, class... Captures>
static inline __device__ void fork(context& ctx, int job, long long from, long long to, Captures... captures) {
    using list = typename captures_of<decltype(Body)>::type;
    workspace_header* w = ctx.workspace;
    static_assert(sizeof(list) <= sizeof w->captures, "a parallel loop captures too much");
    if (from >= to) return;
    unsigned long long needed = ((unsigned long long)to - from - 1) / blockDim.x + 1;
    unsigned blocks = needed < gridDim.x - 1 ? (unsigned)needed : gridDim.x - 1;
    *(list*)w->captures = list(captures...);
    w->from = from;
    w->to = to;
    post_job(w, job, blocks);
    while (peek(&w->blocks_done) != blocks && !peek(&w->aborted)) {}
    __threadfence();
    if (peek(&w->aborted)) end_thread();
}

static inline __device__ void dismiss(context& ctx) { post_job(ctx.workspace, -1, gridDim.x); }
}
