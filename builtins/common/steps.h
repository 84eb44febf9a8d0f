//: hyb::end_if_stopped [device context]
//: needs: hyb::context hyb::end_thread
namespace hyb {
// The host launches a plan's steps without waiting, so a step that fails or leaves a loop must stop those after it.
// Launches write the header's two `stops` in turn, and each hands on what the one before has left: none sees its own.
static __forceinline__ __device__ void end_if_stopped(context& ctx) {
    if (!ctx.earlier_stop || !*ctx.earlier_stop) return;
    *ctx.stop = *ctx.earlier_stop;
    end_thread();
}
}

//: hyb::decide [device context]
//: needs: hyb::context
namespace hyb {
static inline __device__ void decide(context& ctx, bool leaves) {
    if (leaves) *ctx.stop = 2;
    else ctx.workspace->passed++;
}
}

//: hyb::prepare_step hyb::step_launch [host]
//: needs: hyb::launch hyb::refuse hyb::limited hyb::workspace_header hyb::clear hyb::context
#define HYB_STEPS
namespace hyb {
// What the steps of one call share. The arena and the log live from each to the next, so each part is cleared once.
struct step_launch : launch {
    bool has_header = false, has_arena = false, has_log = false, may_have_stopped = false;
    unsigned free_lists = 0, turn = 0;
};

static inline int prepare_step(step_launch* l, kernel_info info, long long concurrent, services* s) {
    workspace_header* header = (workspace_header*)l->workspace;
    if (info.traits & (stops | allocates | merges_parts) && !l->has_header) {
        clear(l, header, offsetof(workspace_header, captures));
        l->has_header = true;
    }
    if (info.traits & allocates && !l->has_arena) {
        l->free_lists = (unsigned)limited(concurrent, 0, l->workspace_bytes / 64) / 2 * 2;
        clear(l, header + 1, l->free_lists * sizeof(chunk*));
        l->has_arena = true;
    }
    if (info.traits & prints && !l->has_log) return refuse(l, "this kernel needs a log of %d bytes or more", 16);
    s->log = (char*)l->log, s->log_bytes = l->log_bytes;
    if (!l->has_header) return 0;
    s->workspace = header, s->workspace_bytes = l->workspace_bytes, s->free_lists = l->free_lists;
    if (l->may_have_stopped) s->earlier_stop = &header->stops[l->turn];
    s->stop = &header->stops[l->turn ^= 1];
    l->may_have_stopped |= (info.traits & stops) != 0;
    return 0;
}
}

//: hyb::is_one_thread [host]
//: needs: hyb::launch
namespace hyb {
static inline bool is_one_thread(const launch* l) {
    auto is_single = [](const int* n) { return !(n[0] | n[1] | n[2]) || (n[0] == 1 && n[1] == 1 && n[2] == 1); };
    return is_single(l->grid) && is_single(l->block);
}
}

//: hyb::plan hyb::can_follow_plan hyb::take_step hyb::has_ended [host]
//: needs: hyb::step_launch hyb::fault_record hyb::take_memory hyb::prepare_services hyb::clear
#include <vector>
namespace hyb {
static inline bool can_follow_plan(const launch* l, bool waits) {
    return !(l->flags & (query_flag | general_only_flag)) && l->workspace && l->workspace_bytes >= 65536 &&
           !(waits && stream_captures(l));
}

// One call's way through a launch plan.
struct plan {
    struct buffer {
        int site;
        char* start;
        long long bytes;
        void* taken;  // null for a small one, which lies in the workspace
    };
    launch* caller;
    step_launch step;
    const volatile int* has_failed;
    int status = 0;
    std::vector<buffer> buffers;
    long long small_bytes = 0, taken_bytes = 0;

    explicit plan(launch* l)
        : caller(l), has_failed(l->fault ? &((fault_record*)on_host(l->fault))->claimed : nullptr) {
        // An older runtime's `launch` ends earlier.
        const size_t without_reserve = l->flags & mirrors_flag ? offsetof(launch, reserve) : offsetof(launch, mirrors);
        memcpy((void*)(launch*)&step, l, l->flags & reserve_flag ? offsetof(launch, is_cancelled) : without_reserve);
        step.flags = (l->flags & ~(cooperative_flag | spread_flag)) | step_flag;
        // The caller reads the log, also if no step that prints is taken.
        if ((step.has_log = l->log && l->log_bytes >= 16)) clear(l, l->log, 16);
    }
    ~plan() {
        for (const buffer& it : buffers)
            if (it.taken && step.flags & keep_flag)
                caller->kept = new kept_buffer{{caller->kept, it.start, it.bytes, free_kept}, it.taken, step.stream};
            else if (it.taken) give_memory(&step, it.taken);
        if (status) caller->error = step.error;
    }

    struct kept_buffer : kept_memory {
        void *taken, *stream;
    };
    static void free_kept(kept_memory* memory) {
        kept_buffer* it = static_cast<kept_buffer*>(memory);
        launch l = {};
        l.stream = it->stream;
        give_memory(&l, it->taken);
        delete it;
    }
};

template <class Arguments>
static void take_step(plan& p, int (*wrapper)(launch*, const Arguments*), const Arguments& arguments) {
    for (int axis = 0; axis < 3; axis++) p.step.grid[axis] = p.step.block[axis] = 0;
    p.step.shared_bytes = 0;
    p.step.stack_bytes = p.caller->stack_bytes;
    if (!p.status && p.caller->flags & cancel_flag && *(const volatile int*)&p.caller->is_cancelled) p.status = -1;
    if (!p.status) p.status = wrapper(&p.step, &arguments);
}

static inline bool has_ended(plan& p) { return p.status || (p.has_failed && *p.has_failed); }
}

//: hyb::take_scratch [host]
//: needs: hyb::plan
namespace hyb {
static inline char* new_scratch(plan& p, int site, long long bytes) {
    // No step forks, so the room for a forked loop's captures is free.
    workspace_header* header = (workspace_header*)p.step.workspace;
    const long long rounded = bytes / 256 * 256 + 256;
    plan::buffer made = {site, header->captures + p.small_bytes, bytes, nullptr};
    if (p.small_bytes + rounded <= (long long)sizeof header->captures) {
        p.small_bytes += rounded;
    } else {
        if (!(p.step.flags & reserve_flag) && rounded > p.step.workspace_bytes - p.taken_bytes) return nullptr;
        if (!(made.taken = take_memory(&p.step, rounded + 256))) return nullptr;
        made.start = (char*)made.taken + (0 - (size_t)made.taken) % 256;
        p.taken_bytes += rounded;
    }
    p.buffers.push_back(made);
    return made.start;
}

template <class... Live> static void* take_scratch(plan& p, int site, long long bytes, bool zeroed, Live... live) {
    if (bytes < 0) return nullptr;
    char* memory = nullptr;
    for (size_t at = p.buffers.size(); site >= 0 && !memory && at-- > 0;) {
        const plan::buffer it = p.buffers[at];
        if (it.site != site || (... || ((size_t)live - (size_t)it.start <= (size_t)it.bytes))) continue;
        if (it.bytes >= bytes) {
            memory = it.start;
        } else if (it.taken) {
            give_memory(&p.step, it.taken);
            p.taken_bytes -= it.bytes / 256 * 256 + 256;
            p.buffers.erase(p.buffers.begin() + at);
        }
    }
    if (!memory) memory = new_scratch(p, site, bytes);
    if (memory && zeroed && bytes) clear(&p.step, memory, bytes);
    return memory;
}
}

//: hyb::fetch_value [host]
//: needs: hyb::plan
namespace hyb {
template <class T> static T fetch_value(plan& p, const T* address) {
    T value;
    memset((void*)&value, 0, sizeof value);
    if (!p.status) p.status = wait_and_read(&p.step, &value, address, sizeof value);
    return value;
}
}

//: hyb::decision [host]
//: needs: hyb::fetch_value
namespace hyb {
static inline bool decision(plan& p) {
    int* stops = ((workspace_header*)p.step.workspace)->stops;
    if (fetch_value(p, &stops[p.step.turn]) != 2) return false;
    clear(&p.step, stops, 2 * sizeof *stops);
    return true;
}
}

//: hyb::rounded_product [host pure]
namespace hyb {
template <class T> static inline T rounded_product(T a, T b) {
    volatile T product = a * b;
    return product;
}
}
