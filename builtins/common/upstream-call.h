A call from Hybridizer's own runtime. That runtime cannot take an exception from native code, so we print what went
wrong and return a code.

//: hyb::upstream_abi [host]
//: needs: hyb::launch hyb::limited hyb::fault_record hyb::upstream_import
#ifdef _WIN32
extern "C" __declspec(dllimport) int __stdcall SetEnvironmentVariableA(const char*, const char*);
extern "C" __declspec(dllimport) unsigned long __stdcall GetEnvironmentVariableA(const char*, char*, unsigned long);
#endif
namespace hyb::upstream_abi {
enum : int { invalid_value = 1, device_assert = 710 };  // as in cudaError_t

static inline long long setting(const char* variable, long long otherwise) {
    const char* text = getenv(variable);
    return text && atoll(text) > 0 ? atoll(text) : otherwise;
}

namespace {
struct fault_slot {
    fault_record recorded;
    const program* all;

    // The kernel that faulted must have ended.
    int report() {
        if (!recorded.claimed) return 0;
        std::string message = "a kernel overwrote its fault record";
        if (recorded.site >= 0 && recorded.site < all->sites.count) {
            const site_type *site = &all->sites.rows[recorded.site], *place = site;
            if (!site->has_line && recorded.caller >= 0 && recorded.caller < all->sites.count) place = &all->sites.rows[recorded.caller];
            all->format(message = site->exception, site->format, (const char*)recorded.values);
            message.append(" [").append(place->place);
            for (const unsigned* index : {recorded.block, recorded.thread})
                message += (index == recorded.block ? "block (" : ", thread (") + std::to_string(index[0]) + ", " +
                           std::to_string(index[1]) + ", " + std::to_string(index[2]) + ")";
            message += ']';
        }
        fprintf(stderr, "hybridizer: %s\n", message.c_str());
        return recorded = {}, device_assert;
    }
#ifdef __CUDACC__  // a call on the CPU always waits, and MinGW would run this on freed memory
    ~fault_slot() { report(); }
#endif
};
}

// A queued kernel outlives its call, so its fault is found by a later one. The device maps whole pages.
#ifdef __CUDACC__
alignas(4096) static struct { fault_slot slot; char rest[4096 - sizeof(fault_slot)]; } faults;
#else
static thread_local struct { fault_slot slot; } faults;
#endif

static inline void print_log(const program& all, backend& memory, const launch& l) {
    std::vector<char> buffer;
    long long tried = read<long long>(memory.look(l.log, 8, 8, buffer).at), bytes = limited(tried, 0, l.log_bytes - 16);
    if (!bytes) return;
    std::string text;
    const char *at = memory.look((char*)l.log + 16, bytes, bytes, buffer).at, *end = at + bytes;
    while (end - at >= 8 && read<int>(at)) {
        all.format(text, all.sites.rows[read<int>(at + 4)].format, at + 8);
        at += read<int>(at);
    }
    fwrite(text.data(), 1, text.size(), stdout), fflush(stdout);
    if (tried > bytes) fprintf(stderr, "hybridizer: some output was dropped; set HYBRIDIZER_LOG_BYTES to %lld\n", tried + 16);
}

template <class Work> static inline int reporting(const char* name, Work work) {
    std::string message;
    int status = invalid_value;
    try {
        status = backend::guard(message, [&] { return work(message); });
    } catch (const std::exception& error) {
        message = error.what();
    }
    if (!message.empty()) fprintf(stderr, "hybridizer: %s failed: %s\n", name, message.c_str());
    return status;
}

// The runtime sends arrays as the satellite that it loaded last asked. The environment is where satellites can meet.
static const char array_mode[] = "HYBRIDIZER_LOADED_ARRAYS";
static bool is_loaded_by_runtime;

static inline void announce(const program& all) {
    is_loaded_by_runtime = true;
#ifdef _WIN32
    SetEnvironmentVariableA(array_mode, all.has_hybrid_arrays ? "hybrid" : "plain");
#else
    setenv(array_mode, all.has_hybrid_arrays ? "hybrid" : "plain", 1);
#endif
}

static inline void check_array_mode(const program& all) {
#ifdef _WIN32
    char buffer[8];
    const char* mode = GetEnvironmentVariableA(array_mode, buffer, sizeof buffer) ? buffer : nullptr;
#else
    const char* mode = getenv(array_mode);
#endif
    if (is_loaded_by_runtime && mode && *mode == (all.has_hybrid_arrays ? 'p' : 'h'))
        throw std::runtime_error("only some satellites in this process use hybrid arrays; compile them all with --use-hybrid-arrays");
}

static inline launch launch_of(dim3 grid, dim3 block, int shared_bytes, unsigned flags, void* stream) {
    launch l = {};
    memcpy(l.grid, &grid, sizeof l.grid), memcpy(l.block, &block, sizeof l.block);
    l.shared_bytes = shared_bytes, l.flags = flags, l.stream = stream;
    return l;
}

static inline int call(const program& all, const entry& kernel, launch l, bool waits,
                       std::initializer_list<const void*> parameters) {
    static const long long arena_bytes = setting("HYBRIDIZER_ARENA_BYTES", 256 << 20),
                           log_bytes = setting("HYBRIDIZER_LOG_BYTES", 8 << 20),
                           stack_bytes = setting("HYBRIDIZER_STACK_BYTES", 0);
    static const bool is_limited = getenv("HYBRIDIZER_ARENA_BYTES");
    return reporting(kernel.name, [&](std::string& message) {
        check_array_mode(all);
        backend memory(l.stream);
        importer values(all, kernel, memory, parameters.begin());
        if (memory.is_capturing && (kernel.needs & needs_log || !values.changes.empty()))
            throw std::runtime_error("a kernel that prints, or assigns to an object's fields, cannot be captured in a graph");
        l.stack_bytes = (int)limited(stack_bytes, 0, INT_MAX);
        l.workspace_bytes = kernel.needs & needs_arena ? 65536 + arena_bytes / 256 * 256 : kernel.needs & needs_workspace ? 65536 : 0;
        // With no reserve to grow into, this only lifts the limit from a plan's scratch memory.
        if (!is_limited || !(kernel.needs & needs_arena)) l.flags |= reserve_flag;
        l.log_bytes = kernel.needs & needs_log ? 16 + log_bytes : 0;
        size_t copied = values.has_copies() ? (values.ours.size() + 255) / 256 * 256 : 0;
        char* base = nullptr;
        if (size_t bytes = copied + l.workspace_bytes + l.log_bytes) {
            base = memory.borrow(bytes);
            l.workspace = base + copied, l.log = base + copied + l.workspace_bytes;
        }
        if (copied) values.place(base);
        if (kernel.needs & can_fault) faults.slot.all = &all, l.fault = memory.expose(&faults, sizeof faults);

        if (int status = kernel.start(&l, values.ours.data())) return message = l.error, status;
        if (!values.changes.empty()) memory.hand_back((const transfer*)(base + values.changes_at), values.changes.size());
        if (memory.is_capturing) return 0;
        if (kernel.needs & needs_log) print_log(all, memory, l);
        if (!waits && !*(volatile int*)&faults.slot.recorded.claimed) return 0;
        return memory.wait(), faults.slot.report();
    });
}

static inline int check_faults() {
    return reporting("a queued kernel", [](std::string&) { return backend::wait(), faults.slot.report(); });
}

// The kernel is asked with arguments of zero, so the caller's shared bytes stand for what it needs.
static inline int occupancy(const entry& kernel, int* blocks, int threads, int shared_bytes) {
    return reporting(kernel.name, [&](std::string& message) {
        launch l = launch_of(dim3(1), dim3(threads), shared_bytes, query_flag, nullptr);
        if (int status = kernel.start(&l, std::vector<char>(kernel.arguments.our_bytes + 1).data()))
            return *blocks = 0, message = l.error, status;
        return *blocks = l.blocks_per_sm, 0;
    });
}

// An id from the name, or 0.
template <class T> static inline int id_of(table<const T> rows, const char* name) {
    for (const T& row : rows)
        if (!strcmp(row.name, name)) return row.their_id;
    return 0;
}

static inline void* copy_to_symbol(const program& all, const char* name, const void* from, size_t bytes, size_t offset) {
    return (void*)(size_t)reporting("CopyToSymbol", [&](std::string&) {
        std::string wanted = std::string(" ") + name + " ", known;
        symbol_type* found = nullptr;
        for (symbol_type& symbol : all.symbols) {
            known += symbol.names;
            if (strstr(symbol.names, wanted.c_str())) found = &symbol;
        }
        if (!found) throw std::runtime_error("no kernel uses a [HybridConstant] named" + wanted + "(there are:" + known + ")");
        if (offset > (size_t)found->bytes || bytes > found->bytes - offset)
            throw std::runtime_error("the symbol" + wanted + "has only " + std::to_string(found->bytes) + " bytes");
        std::vector<char> buffer;
        if (bytes) memcpy(found->data + offset, backend(nullptr).look(from, bytes, bytes, buffer).at, bytes);
        return found->is_set = true, 0;
    });
}

struct properties {
    int has_hybrid_arrays, flavor, supports_delegates, is_compatible, spare;
};
}
