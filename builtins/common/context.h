//: hyb::fault_record [host device]
namespace hyb {
struct fault_record {
    int claimed, site, caller;
    unsigned block[3], thread[3];
    int unused;
    long long values[8];
};
}

//: hyb::services hyb::context [host device]
//: needs: hyb::launch hyb::workspace_header hyb::fault_record hyb::meet_grid? HYB_DEFERS_FAULTS? HYB_DRAWS?
namespace hyb {
struct chunk;
struct slab;

struct services {
    fault_record* fault;
    workspace_header* workspace;
    char* log;
    long long workspace_bytes, log_bytes;
    int stack_bytes, shared_bytes;
    unsigned free_lists, traits;
    int* stop;  // of a step: see `end_if_stopped`
    const int* earlier_stop;
    char* reserve;
    long long reserve_bytes;
};
static_assert(sizeof(services) == 88, "the runtime fills it in");

struct context : services {
    int caller = -1;
    int shared_used = 0;
    int lock_depth = 0;
    int stack_depth = 0, largest_frame = 0;
    char* cursor = nullptr;  // in the newest of the chunks in use
    chunk *used = nullptr, *spare = nullptr;
    slab* slabs = nullptr;  // the latest
    chunk* last_looked_at = nullptr;  // these three say when a loop's garbage is next collected
    void* watched_mark = nullptr;
    long long surviving_bytes = 0;
    int new_chunks = 0;
    bool may_wait = false;
#ifdef HYB_DEFERS_FAULTS
    int deferred_site = -1;
    long long deferred_values[7] = {};
#endif
#ifdef HYB_DRAWS
    unsigned long long random_state[2] = {};
#endif

    __device__ explicit context(const services& s) : services(s) {}
#ifdef HYB_GRID_BARRIER
    __device__ ~context() {
        if (traits & syncs_grid) count_in_grid(workspace, 1ULL << 32);
    }
#endif
};
}

//: hyb::prepare_services hyb::services [host]
//: needs: hyb::launch hyb::refuse hyb::limited hyb::workspace_header hyb::clear hyb::fault_record hyb::context
//: needs: hyb::prepare_step?
#define HYB_SERVICES
namespace hyb {
// Checks and resets the caller's buffers. At most `concurrent` threads are alive at once; 0 means all of them.
static inline int prepare_services(launch* l, kernel_info info, long long concurrent, services* s) {
    *s = {(fault_record*)l->fault, nullptr, nullptr, 0, 0, l->stack_bytes, l->shared_bytes, 0, info.traits,
          nullptr, nullptr, nullptr, 0};
    if (l->flags & reserve_flag) s->reserve = (char*)l->reserve, s->reserve_bytes = l->reserve_bytes;
#ifdef HYB_STEPS
    if (l->flags & step_flag) return prepare_step(static_cast<step_launch*>(l), info, concurrent, s);
#endif
    if (info.traits & (allocates | syncs_grid | merges_parts) || info.kind == geometry::fork) {
        if (!l->workspace || l->workspace_bytes < 65536)
            return refuse(l, "this kernel needs a workspace of %d bytes or more", 65536);
        s->workspace = (workspace_header*)l->workspace;
        s->workspace_bytes = l->workspace_bytes;
        if (info.traits & allocates) s->free_lists = (unsigned)limited(concurrent, 0, l->workspace_bytes / 64) / 2 * 2;
        clear(l, l->workspace, sizeof(workspace_header) + s->free_lists * sizeof(chunk*));
    }
    if (info.traits & prints) {
        if (!l->log || l->log_bytes < 16) return refuse(l, "this kernel needs a log of %d bytes or more", 16);
        s->log = (char*)l->log;
        s->log_bytes = l->log_bytes;
        clear(l, l->log, 16);
    }
    return 0;
}
}

//: hyb::low_bytes [device]
namespace hyb {
template <class T> static inline __device__ long long low_bytes(T value) {
    static_assert(sizeof(T) <= 8, "a reported value has at most 8 bytes");
    long long bytes = 0;
    memcpy(&bytes, &value, sizeof value);
    return bytes;
}
}

//: hyb::raise [device context]
//: needs: HYB_NOINLINE hyb::peek hyb::store_volatile hyb::lane_id hyb::workspace_header hyb::end_thread
//: needs: hyb::fault_record hyb::context hyb::low_bytes atomicCAS
namespace hyb {
template <class... Values>
static HYB_NOINLINE __device__ void record_fault(fault_record* f, workspace_header* w, int* stop, int site,
                                                 int caller, Values... values) {
    static_assert(sizeof...(values) <= 8, "a fault has at most 8 values");
    if (stop) *stop = 1;
    if (w) store_volatile(&w->aborted, 1);
#ifdef __CUDA_ARCH__
    if (w) __threadfence();
    if (__ffs(__activemask()) - 1 != lane_id()) return;  // the record is across the bus, so one lane per warp tries
#endif
    if (!f || peek(&f->claimed) || atomicCAS(&f->claimed, 0, 1)) return;
    const unsigned row = threadIdx.y + (site >> 24);  // one thread may do the work of several
    *f = {1, site & 0xFFFFFF, caller, {blockIdx.x, blockIdx.y, blockIdx.z}, {threadIdx.x, row, threadIdx.z},
          0, {values...}};
}

template <class... Values>
[[noreturn]] static __forceinline__ __device__ void raise(context& ctx, int site, Values... values) {
    record_fault(ctx.fault, ctx.workspace, ctx.stop, site, ctx.caller, low_bytes(values)...);
    end_thread();
}
}

//: hyb::check_index [device context]
//: needs: hyb::raise
namespace hyb {
static __forceinline__ __device__ void check_index(context& ctx, int site, int index, int length) {
    if ((unsigned)index >= (unsigned)length) raise(ctx, site, index, length);
}
}

//: hyb::record [device context]
//: needs: hyb::raise
namespace hyb {
// As `raise`, for a thread that has sums to hand in before it ends.
template <class... Values> static __forceinline__ __device__ void record(context& ctx, int site, Values... values) {
    record_fault(ctx.fault, ctx.workspace, ctx.stop, site, ctx.caller, low_bytes(values)...);
}
}

//: hyb::print [device context]
//: needs: hyb::object hyb::context hyb::low_bytes atomicAdd
namespace hyb {
// Writes one argument of a record at `to`, unless that is null, and returns its size.
template <class T> static inline __device__ long long log_value(char* to, T value) {
    if constexpr (std::is_convertible_v<T, const object*>) {
        const char* text = (const char*)(const object*)value;
        long long length = text ? *(const int*)(text + 8) : -1;
        if (to) *(long long*)to = length;
        for (long long i = 0; to && i < length; i++) ((short*)(to + 8))[i] = ((const short*)(text + 12))[i];
        return 8 + (2 * length + 7) / 8 * 8;
    } else {
        if (to) *(long long*)to = low_bytes(value);
        return 8;
    }
}

template <class... Values> static inline __device__ void print(context& ctx, int site, Values... values) {
    long long bytes = (8 + ... + log_value(nullptr, values));
    long long at = 16 + (long long)atomicAdd((unsigned long long*)ctx.log, (unsigned long long)bytes);
    if (at + 8 > ctx.log_bytes) return;
    bool fits = at + bytes <= ctx.log_bytes;
    int* header = (int*)(ctx.log + at);
    header[0] = fits ? (int)bytes : 0;
    header[1] = site;
    at += 8;
    if (fits) (void)((at += log_value(ctx.log + at, values)), ..., 0);
}
}

//: hyb::set_caller [device context]
//: needs: hyb::context
namespace hyb {
static inline __device__ void set_caller(context& ctx, int site) { ctx.caller = site; }
}

//: hyb::shared_region [device]
namespace hyb {
struct shared_region {
    int offset, bytes;
};
}

//: hyb::shared_allocate [device context lane]
//: needs: hyb::context hyb::raise hyb::shared_region
namespace hyb {
// Every thread makes the same calls, so each works out the same offsets for itself.
static inline __device__ int shared_allocate(context& ctx, int* state, int fixed_bytes, long long bytes, int site) {
    shared_region* region = (shared_region*)state;
    if (bytes >= 0 && bytes <= region->bytes) return region->offset;
    int top = ctx.shared_used ? ctx.shared_used : fixed_bytes;
    int offset = region->bytes && region->offset + region->bytes == top ? region->offset : (top + 15) / 16 * 16;
    if (bytes < 0 || bytes > ctx.shared_bytes - offset) raise(ctx, site, bytes);
    *region = {offset, (int)bytes};
    ctx.shared_used = offset + (int)bytes;
    return offset;
}
}

//: hyb::check_stack [device context]
//: needs: hyb::context hyb::raise
#define HYB_RECURSION
namespace hyb {
// The context lies in the kernel's own frame, so the distance to it is the depth. The next frame is written before it
// can be checked, so there must be room for the largest one seen so far.
static __forceinline__ __device__ void check_stack(context& ctx, int site) {
    char here;
    int depth = (int)((size_t)&ctx - (size_t)&here);
    if (depth - ctx.stack_depth > ctx.largest_frame) ctx.largest_frame = depth - ctx.stack_depth;
    ctx.stack_depth = depth;
    if (depth + ctx.largest_frame > ctx.stack_bytes) raise(ctx, site, ctx.stack_bytes);
}
}

//: hyb::grid_sync [device grid context]
//: needs: hyb::meet_grid hyb::context
namespace hyb {
// Waits for every thread of the grid that has not ended. After a fault anywhere, it ends this one.
static inline __device__ void grid_sync(context& ctx) { meet_grid(ctx.workspace); }
}
