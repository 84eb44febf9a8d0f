//: hyb::rethrow [device context]
//: needs: hyb::raise hyb::object
namespace hyb {
// How the image of every exception starts. Sites count from 1, and are 0 in an object that the host has made.
struct exception : object {
    int site, thrown_at;
    const exception* stands_for;
    long long values[7];
};

// Ends the thread with an exception that is an object. The host reads the rest of it from its address.
[[noreturn]] static inline __device__ void rethrow(context& ctx, unsigned long long address, int unknown) {
    const exception* e = (const exception*)address;
    while (e->stands_for) e = e->stands_for;
    const long long* v = e->values;
    ctx.caller = e->thrown_at - 1;
    raise(ctx, (e->site ? e->site : unknown) - 1, v[0], v[1], v[2], v[3], v[4], v[5], v[6], e);
}
}

//: hyb::caller_site [device context reads]
//: needs: hyb::context
namespace hyb {
static inline __device__ int caller_site(context& ctx) { return ctx.caller + 1; }
}

//: hyb::has_failures hyb::note_failure [device]
//: needs: hyb::peek hyb::store_volatile hyb::atomic_add hyb::atomic_exchange
namespace hyb {
// The exceptions of a parallel loop under a handler: the address of the newest node, and their number. A node has the
// address of the one before it, and that of its exception.
static inline __device__ bool has_failures(unsigned long long* list) { return peek(list) != 0; }

static inline __device__ void note_failure(unsigned long long* list) { store_volatile(list, 1ULL); }

static inline __device__ void note_failure(unsigned long long* list, unsigned long long node,
                                           unsigned long long exception) {
    unsigned long long* words = (unsigned long long*)node;
    words[0] = atomic_exchange(list, node);
    words[1] = exception;
    atomic_add(list + 1, 1ULL);
}
}
