//: hyb::fault_rank [device pure]
//: needs: HYB_NOINLINE
namespace hyb {
// Packs positions and iterations, which alternate, into a number that sorts as they do. Each takes only the bits that
// it needs, after its length, so any nest that could run to its end fits.
template <class... Parts> static HYB_NOINLINE __device__ unsigned long long fault_rank(Parts... parts) {
    const unsigned all[] = {(unsigned)parts...};
    unsigned long long packed = 0;
    int room = 64;
    auto append = [&](unsigned bits, int count) {
        while (count-- > 0 && room > 0) packed |= (unsigned long long)(bits >> count & 1) << --room;
    };
    for (unsigned k = 0; k < sizeof...(parts); k++) {
        bool is_position = k % 2 == 0;
        unsigned part = is_position ? all[k] + 1 : all[k] < 0x7fffffff ? all[k] : 0x7fffffff;
        int length = 0;
        while (part >> length) length++;
        is_position ? append(~1u, length) : append(length, 5);
        append(part, length - 1);
    }
    return packed;
}
}

//: hyb::is_outranked [device context]
//: needs: hyb::peek hyb::context
namespace hyb {
// A record's `claimed` is 1 once it is final. A ranked one has its launch in `unused`, and the complement of its rank
// as its last value, so that zeros outrank nothing.
enum { final_fault = 1, ranked_fault, fault_in_writing };

// Launches that are queued share a record, which the first to fail keeps.
static inline __device__ int launch_id() {
    unsigned long long id = 0;
#ifdef __CUDA_ARCH__
    asm("mov.u64 %0, %%gridid;" : "=l"(id));
#endif
    return (int)(id << 1 | 1);
}

static inline __device__ bool is_outranked(const fault_record* f, unsigned long long rank) {
    if (!f || peek(&f->claimed) == final_fault) return true;
    int launch = peek(&f->unused);
    return launch && (launch != launch_id() || ~(unsigned long long)peek(&f->values[7]) <= rank);
}

static inline __device__ bool is_outranked(context& ctx, unsigned long long rank) {
    return ctx.fault && is_outranked(ctx.fault, rank);
}
}

//: hyb::record_ranked [device context]
//: needs: HYB_NOINLINE hyb::is_outranked hyb::store_volatile hyb::lane_id
//: needs: hyb::low_bytes atomicCAS atomicExch __threadfence
namespace hyb {
template <class... Values>
static HYB_NOINLINE __device__ void keep_lowest(fault_record* f, int site, int caller, unsigned long long rank,
                                                Values... values) {
#ifdef __CUDA_ARCH__
    // The record is across the bus, so only the lowest lane of a warp tries.
    bool is_lowest = true;
    for (unsigned lanes = __activemask(), rest = lanes; rest; rest &= rest - 1) {
        int lane = __ffs(rest) - 1;
        unsigned long long other = __shfl_sync(lanes, rank, lane);
        if (other < rank || (other == rank && lane < lane_id())) is_lowest = false;
    }
    if (!is_lowest) return;
#endif
    while (!is_outranked(f, rank)) {
        int state = peek(&f->claimed);
        if (state == final_fault || state == fault_in_writing) continue;
        if (atomicCAS(&f->claimed, state, fault_in_writing) != state) continue;
        __threadfence();
        if (!is_outranked(f, rank)) {
            const long long given[] = {values..., 0};
            const unsigned place[] = {blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z};
            memcpy(f->values, given, sizeof given - sizeof *given);
            memcpy(f->block, place, sizeof f->block);
            memcpy(f->thread, place + 3, sizeof f->thread);
            f->site = site;
            f->caller = caller;
            store_volatile(&f->values[7], (long long)~rank);
            store_volatile(&f->unused, launch_id());
        }
        __threadfence();
        atomicExch(&f->claimed, ranked_fault);
        return;
    }
}

template <class... Values>
static __forceinline__ __device__ void record_ranked(context& ctx, int site, unsigned long long rank,
                                                     Values... values) {
    if (ctx.stop) *ctx.stop = 1;
    keep_lowest(ctx.fault, site, -1, rank, low_bytes(values)...);
}
}

//: hyb::stop_if_failed [device context]
//: needs: hyb::peek hyb::store_volatile hyb::workspace_header hyb::end_thread hyb::context
namespace hyb {
static inline __device__ void stop_if_failed(context& ctx) {
    if (!ctx.fault || !peek(&ctx.fault->claimed)) return;
    store_volatile(&ctx.workspace->aborted, 1);
    end_thread();
}
}

//: HYB_DEFERS_FAULTS [host device]
#define HYB_DEFERS_FAULTS

//: hyb::defer_fault hyb::has_deferred_fault hyb::record_deferred [device context]
//: needs: HYB_DEFERS_FAULTS hyb::context hyb::low_bytes hyb::record_ranked
namespace hyb {
template <class... Values>
static __forceinline__ __device__ void defer_fault(context& ctx, int site, Values... values) {
    [[maybe_unused]] long long* to = ctx.deferred_values;
    ((*to++ = low_bytes(values)), ...);
    ctx.deferred_site = site;
}

static __forceinline__ __device__ bool has_deferred_fault(context& ctx) { return ctx.deferred_site >= 0; }

static __forceinline__ __device__ void record_deferred(context& ctx, unsigned long long rank) {
    const long long* v = ctx.deferred_values;
    if (ctx.stop) *ctx.stop = 1;
    keep_lowest(ctx.fault, ctx.deferred_site, ctx.caller, rank, v[0], v[1], v[2], v[3], v[4], v[5], v[6]);
    ctx.deferred_site = -1;
}
}
