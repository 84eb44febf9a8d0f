//: hyb::launch hyb::kernel_info hyb::geometry [host device]
namespace hyb {
struct mirror {
    unsigned long long address, bytes;
    const char* host;
};
// A plan's memory that may hold results. The caller frees it once it has read them.
struct kept_memory {
    kept_memory* next;
    void* start;
    long long bytes;
    void (*free)(kept_memory*);
};
struct launch {
    int grid[3], block[3], shared_bytes, stack_bytes;
    unsigned flags;
    int blocks_per_sm;
    void* stream;
    const char* error;
    void *fault, *workspace;
    long long workspace_bytes;
    void* log;
    long long log_bytes;
    const mirror* mirrors;
    long long mirror_count;
    void* reserve;
    long long reserve_bytes;
    int is_cancelled;
    kept_memory* kept;
};
enum : unsigned {
    cooperative_flag = 1, query_flag = 2, spread_flag = 4, unshared_rows_flag = 8, mirrors_flag = 16,
    even_rows_flag = 32, reserve_flag = 64, general_only_flag = 128, cancel_flag = 256, keep_flag = 512,
    step_flag = 1u << 31  // only the satellite sets it: the launch is a `step_launch`
};

enum class geometry { threads, any, loop, fork };
enum : unsigned {
    syncs = 1, syncs_grid = 2, recurses = 4, allocates = 8, prints = 16, unsized_shared = 32, two_dimensional = 64,
    stops = 128,  // a step that may fail or decide
    merges_parts = 256
};
struct kernel_info {
    geometry kind;
    unsigned traits = 0;
    int max_threads = 0;
    long long iterations = -1;
    int stack_margin = 0;  // what a recursive kernel may use after its last check of the stack
    int merged_rows = 1;   // how many of a block's rows each row of real threads stands for
    int (*cover)(launch*, const void* blocks, bool open_block) = nullptr;  // see `cover_by`
    const void* cover_blocks = nullptr;
};
}

//: hyb::read_field [host]
//: needs: hyb::launch
namespace hyb {
// Reads a field from the host's copy of an object. Gives false if there is none. A null object leaves the value alone.
template <class T> static bool read_field(const launch* l, const void* image, unsigned offset, T& value) {
    for (long long i = 0; image && l->flags & mirrors_flag && i < l->mirror_count; i++) {
        unsigned long long at = (unsigned long long)image - l->mirrors[i].address;
        if (at < l->mirrors[i].bytes) return memcpy((void*)&value, l->mirrors[i].host + at + offset, sizeof(T)), true;
    }
#ifndef __CUDACC__
    // The kernel's memory is the host's.
    if (image) return memcpy((void*)&value, (const char*)image + offset, sizeof(T)), true;
#endif
    return !image;
}
}

//: hyb::no_shared_memory [host]
namespace hyb {
static inline long long no_shared_memory(dim3, dim3) { return 0; }
}

//: hyb::refuse [host]
//: needs: hyb::launch
namespace hyb {
template <class... Values> static int refuse(launch* l, const char* format, Values... values) {
    static thread_local char text[400];
    snprintf(text, sizeof text, format, values...);
    l->error = text;
    return 9;  // cudaErrorInvalidConfiguration
}
}

//: hyb::has_geometry [host]
//: needs: hyb::launch
namespace hyb {
static inline bool has_geometry(const launch* l) {
    return l->grid[0] > 0 && l->grid[1] > 0 && l->grid[2] > 0 && l->block[0] > 0 && l->block[1] > 0 && l->block[2] > 0;
}
}

//: hyb::choose_geometry hyb::extent hyb::volume hyb::limited [host]
//: needs: hyb::launch hyb::refuse
namespace hyb {
static inline dim3 extent(const int* n) { return dim3(n[0], n[1], n[2]); }
static inline long long volume(const int* n) { return 1LL * n[0] * n[1] * n[2]; }
static inline long long limited(long long n, long long low, long long high) {
    return n > high ? high : n < low ? low : n;
}

// Fills in the sizes that the caller left open, and checks the rest. blocks() is the default number of blocks.
template <class Need, class Blocks>
static int choose_geometry(launch* l, kernel_info info, int threads, int thread_limit, int byte_limit, Need need,
                           Blocks blocks) {
    int *g = l->grid, *b = l->block, asked = l->shared_bytes;
    bool ours = info.kind == geometry::loop || info.kind == geometry::fork;
    bool flat = ours || !(info.traits & two_dimensional);
    bool open_grid = ours || !(g[0] | g[1] | g[2]), open_block = ours || !(b[0] | b[1] | b[2]);
    auto spread = [=](int* n, long long count) {
        for (n[1] = n[2] = 1; !flat && 4LL * n[1] * n[1] <= count;) n[1] *= 2;
        n[0] = (int)(count / n[1]);
    };
    if (info.max_threads && info.max_threads < thread_limit) thread_limit = info.max_threads;
    if (open_grid) spread(g, 1);
    if (open_block) {
        spread(b, threads = info.kind == geometry::any ? 1 : (int)limited(threads, 1, thread_limit));
        while (threads > 32 && need(extent(g), extent(b)) > byte_limit) spread(b, threads /= 2);
    }
    if (b[0] < 1 || b[1] < 1 || b[2] < 1 || b[2] > 64 || 1.0 * b[0] * b[1] * b[2] > thread_limit)
        return refuse(
            l, "this kernel needs blocks of 1 to %d threads, at most 64 along z, not %d x %d x %d: change SetDistrib",
            thread_limit, b[0], b[1], b[2]);
    if (g[0] < 1 || g[1] < 1 || g[2] < 1 || g[1] > 65535 || g[2] > 65535)
        return refuse(
            l,
            "a grid needs 1 or more blocks along x and 1 to 65535 along y and z, not %d x %d x %d: change SetDistrib",
            g[0], g[1], g[2]);
    // The default grid can depend on the bytes per block, and those on the grid.
    for (bool settled = !open_grid || info.kind == geometry::any;; settled = true) {
        long long bytes = need(extent(g), extent(b));
        if (info.traits & unsized_shared && asked <= bytes && bytes < byte_limit)
            bytes = limited(bytes + 16384, 49152, byte_limit);
        if (bytes >= 0 && asked > bytes) bytes = asked;
        if (bytes < 0 || bytes > byte_limit)
            return refuse(
                l, "a block can have 0 to %d bytes of __shared__ memory, not %lld: ask for less, or use smaller blocks",
                byte_limit, bytes);
        l->shared_bytes = (int)bytes;
        if (settled) return 0;
        spread(g, limited(blocks(), 1, (1LL << 30) / volume(b)));
        if (int status = info.cover ? info.cover(l, info.cover_blocks, open_block) : 0) return status;
    }
}
}

//: hyb::cover_by [host]
//: needs: hyb::launch hyb::refuse hyb::extent
namespace hyb {
// Turns the default grid into one that has a thread for each element.
template <class Blocks> static int cover_grid(launch* l, const void* count, bool open_block) {
    int *g = l->grid, *b = l->block;
    const dim3 usual = extent(g);
    for (int axis = 0; axis < 3; axis++) {
        const long long blocks = (*(const Blocks*)count)(axis, extent(g), extent(b));
        if (blocks <= (axis ? 65535 : 0x7FFFFFFF)) {
            g[axis] = blocks < 1 ? 1 : (int)blocks;
            continue;
        }
        if (axis == 0 || !open_block || b[0] % 2 || (axis == 2 && b[2] > 32))
            return refuse(l, "a grid cannot have the %lld blocks along %c that this kernel's elements need: use a "
                             "grid-stride loop", blocks, "xyz"[axis]);
        // A block of another shape needs fewer along this axis, so all start again.
        b[0] /= 2, b[axis] *= 2, axis = -1;
        g[0] = usual.x, g[1] = usual.y, g[2] = usual.z;
    }
    return 0;
}

// blocks(axis, grid, block) gives the blocks that the kernel's elements need along an axis.
template <class Blocks> static void cover_by(kernel_info& info, const Blocks& blocks) {
    info.cover = cover_grid<Blocks>, info.cover_blocks = &blocks;
}
}
