//: hyb::allocate hyb::mark hyb::release hyb::retire [device context]
//: needs: hyb::peek hyb::home_slot hyb::context hyb::raise atomicAdd atomicExch atomicCAS __threadfence
#define HYB_ARENA
namespace hyb {
// A thread takes chunks from the arena and fills them in turn. They start as small as its first request and grow, so
// that many threads can have one. Those it has emptied are its spares, which pass to the next thread in its place.
struct chunk {
    chunk* next;
    char* end;
};

static inline __device__ unsigned long long* free_list(context& ctx) {
    return (unsigned long long*)(ctx.workspace + 1) + home_slot() % ctx.free_lists;
}

static inline __device__ chunk* take_chunk(context& ctx, unsigned long long bytes) {
    char* arena = (char*)(ctx.workspace + 1) + ctx.free_lists * sizeof(chunk*);
    unsigned long long room = (char*)ctx.workspace + ctx.workspace_bytes - arena, *top = &ctx.workspace->arena_used;
    if (!ctx.used && !ctx.spare && ctx.free_lists && (ctx.spare = (chunk*)atomicExch(free_list(ctx), 0)))
        __threadfence();

    unsigned long long size = bytes + sizeof(chunk), grown = ctx.used ? 2 * (ctx.used->end - (char*)ctx.used) : 0;
    if (grown > 4096) grown = 4096;
    for (chunk** link = &ctx.spare; *link;) {
        chunk *c = *link, *next = c->next;
        unsigned long long start = (char*)c - arena, end = c->end - arena;
        if (end - start >= size) return *link = next, c;
        // A large spare that is too small goes back if it is the arena's last. Otherwise doubling bounds the waste.
        if (end - start > 4096) __threadfence();
        if (end - start > 4096 && atomicCAS(top, end, start) == end) *link = next;
        else link = &c->next, grown = grown > 2 * (end - start) ? grown : 2 * (end - start);
    }
    if (grown > size && peek(top) + grown <= room) size = grown;
    unsigned long long start = atomicAdd(top, size);
    if (start + size > room) return nullptr;
    chunk* c = (chunk*)(arena + start);
    c->end = (char*)c + size;
    return c;
}

static inline __device__ void* allocate(context& ctx, long long bytes, int site) {
    if (bytes < 0 || bytes > ctx.workspace_bytes) raise(ctx, site, bytes);
    long long size = bytes ? (bytes + 15) / 16 * 16 : 16;
    if (!ctx.used || ctx.used->end - ctx.cursor < size) {
        chunk* c = take_chunk(ctx, size);
        if (!c) raise(ctx, site, bytes);
        c->next = ctx.used;
        ctx.used = c;
        ctx.cursor = (char*)(c + 1);
    }
    char* memory = ctx.cursor;
    ctx.cursor += size;
#ifdef __CUDA_ARCH__
    for (long long i = 0; i < size / 16; i++) ((int4*)memory)[i] = int4{};
#else
    memset(memory, 0, size);
#endif
    return memory;
}

static inline __device__ void* mark(context& ctx) { return ctx.cursor; }

static inline __device__ void release(context& ctx, void* to) {
    while (ctx.used && !((size_t)to > (size_t)ctx.used && (size_t)to <= (size_t)ctx.used->end)) {
        chunk* c = ctx.used;
        ctx.used = c->next;
        c->next = ctx.spare;
        ctx.spare = c;
    }
    ctx.cursor = (char*)to;
}

// A list is only ever pushed onto or taken whole, which one compare-and-swap makes safe.
static inline __device__ void hand_on_spares(context& ctx) {
    if (!ctx.spare || !ctx.free_lists) return;
    chunk* last = ctx.spare;
    while (last->next) last = last->next;
    for (unsigned long long *list = free_list(ctx), head = 0; ctx.spare;) {
        last->next = (chunk*)head;
        __threadfence();
        unsigned long long seen = atomicCAS(list, head, (unsigned long long)ctx.spare);
        if (seen == head) ctx.spare = nullptr;
        head = seen;
    }
}

static inline __device__ void retire(context& ctx) {
    release(ctx, nullptr);
    hand_on_spares(ctx);
}
}

//: hyb::condemn hyb::is_condemned hyb::recycle [device context]
//: needs: hyb::context hyb::mark
namespace hyb {
// Sets aside the chunks taken since a mark, once there are two, so that what is still in use can be copied out of them.
static inline __device__ void* condemn(context& ctx, void* mark) {
    chunk *first = ctx.used, *last = nullptr, *c = first;
    for (; c && !((size_t)mark > (size_t)c && (size_t)mark <= (size_t)c->end); c = c->next) last = c;
    if (!last || last == first) return nullptr;
    last->next = nullptr;
    ctx.used = c;
    // The rest of the mark's own chunk is condemned too, so no copy may go there.
    ctx.cursor = c ? c->end : nullptr;
    return first;
}

static inline __device__ bool is_condemned(context& ctx, void* chunks, void* mark, void* memory) {
    size_t at = (size_t)memory, start = (size_t)mark;
    for (chunk* c = (chunk*)chunks; c; c = c->next)
        if (at > (size_t)c && at < (size_t)c->end) return true;
    for (chunk* c = ctx.used; c; c = c->next)
        if (start > (size_t)c && start <= (size_t)c->end) return at >= start && at < (size_t)c->end;
    return false;
}

static inline __device__ void recycle(context& ctx, void* chunks) {
    chunk* last = (chunk*)chunks;
    while (last->next) last = last->next;
    last->next = ctx.spare;
    ctx.spare = (chunk*)chunks;
}
}
