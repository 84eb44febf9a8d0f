//: hyb::allocate hyb::allocate_lasting hyb::mark hyb::release hyb::retire hyb::allow_waiting [device context]
//: needs: hyb::peek hyb::home_slot hyb::context hyb::raise atomicAdd atomicExch atomicCAS __threadfence
//: needs: HYB_NOINLINE hyb::arena_space hyb::take_from_slab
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

static inline __device__ arena_space space_of(context& ctx) {
    char* start = (char*)(ctx.workspace + 1) + ctx.free_lists * sizeof(chunk*);
    const unsigned long long room = ((char*)ctx.workspace + ctx.workspace_bytes - start) / 16 * 16;
    return {start, ctx.reserve, room, room + ctx.reserve_bytes / 16 * 16};
}

// The thread will free all that it allocates from here on, and waits for no other thread. So others can wait for it.
static inline __device__ void allow_waiting(context& ctx) { ctx.may_wait = true; }

// Null if there is no room, or if it would lie partly in the workspace and partly in the reserve.
static inline __device__ char* advance(arena_space space, unsigned long long* top, unsigned long long limit,
                                       unsigned long long size) {
    const unsigned long long start = atomicAdd(top, size), end = start + size;
    return end <= limit && (end <= space.room || start >= space.room) ? space.at(start) : nullptr;
}

// Out of line, and without the context, which can then stay in registers.
static HYB_NOINLINE __device__ grant take_new(workspace_header* w, arena_space space, bool may_wait, slab* held,
                                              unsigned long long size) {
    turn_taking* t = turns_in(w);
    if (peek(&t->hole) + size <= t->hole_end)
        if (char* memory = advance(space, &t->hole, t->hole_end, size)) return {memory, held};
    if (may_wait) {
        const bool is_lent =
            peek(&t->lent) + size <= space.lendable() && atomicAdd(&t->lent, size) + size <= space.lendable();
        char* memory = is_lent ? advance(space, &w->arena_used, space.total, size) : nullptr;
        return memory ? grant{memory, held} : take_from_slab(w, space, held, size);
    }
    for (;;) {
        // What the workspace has left may be too little, and is then skipped.
        const unsigned long long used = peek(&w->arena_used);
        const bool skips = space.has_reserve() && used < space.room && used + size > space.room;
        const unsigned long long step = skips ? space.room - used : size;
        atomicAdd(&t->kept, step);
        char* memory = advance(space, &w->arena_used, space.total, step);
        if (!skips && (memory || used >= space.room || !space.has_reserve())) return {memory, held};
    }
}

static inline __device__ chunk* take_chunk(context& ctx, unsigned long long bytes) {
    // Without a bound, a thread that makes objects without end would take many minutes to fill a GPU.
    constexpr int most_chunks = 1 << 16;
    const arena_space space = space_of(ctx);
    unsigned long long* top = &ctx.workspace->arena_used;
    if (!ctx.used && !ctx.spare && ctx.free_lists && (ctx.spare = (chunk*)atomicExch(free_list(ctx), 0)))
        __threadfence();

    unsigned long long size = bytes + sizeof(chunk), grown = ctx.used ? 2 * (ctx.used->end - (char*)ctx.used) : 0;
    if (grown > 4096) grown = 4096;
    for (chunk** link = &ctx.spare; *link;) {
        chunk *c = *link, *next = c->next;
        unsigned long long start = space.offset_of(c), end = start + (c->end - (char*)c);
        if (end - start >= size) return *link = next, c;
        // A large spare that is too small goes back if it is the arena's last. Otherwise doubling bounds the waste.
        if (end - start > 4096) __threadfence();
        if (end - start > 4096 && atomicCAS(top, end, start) == end) *link = next;
        else link = &c->next, grown = grown > 2 * (end - start) ? grown : 2 * (end - start);
    }
    if (grown > size && peek(top) + grown <= space.total) size = grown;
    if (space.has_reserve() && ++ctx.new_chunks > most_chunks) return nullptr;
    const grant granted = take_new(ctx.workspace, space, ctx.may_wait, ctx.slabs, size);
    chunk* c = (chunk*)granted.memory;
    ctx.slabs = granted.slabs;
    if (c) c->end = (char*)c + size;
    return c;
}

static inline __device__ long long size_for(context& ctx, long long bytes, int site) {
    if (bytes < 0 || bytes > ctx.workspace_bytes + ctx.reserve_bytes) raise(ctx, site, bytes);
    return bytes ? (bytes + 15) / 16 * 16 : 16;
}

static inline __device__ void* zeroed(char* memory, long long size) {
#ifdef __CUDA_ARCH__
    for (long long i = 0; i < size / 16; i++) ((int4*)memory)[i] = int4{};
#else
    memset(memory, 0, size);
#endif
    return memory;
}

static inline __device__ void* allocate(context& ctx, long long bytes, int site) {
    const long long size = size_for(ctx, bytes, site);
    if (!ctx.used || ctx.used->end - ctx.cursor < size) {
        chunk* c = take_chunk(ctx, size);
        if (!c) raise(ctx, site, bytes);
        c->next = ctx.used;
        ctx.used = c;
        ctx.cursor = (char*)(c + 1);
    }
    ctx.cursor += size;
    return zeroed(ctx.cursor - size, size);
}

// In no chunk, so that no `release` frees it.
static inline __device__ void* allocate_lasting(context& ctx, long long bytes, bool is_zeroed, int site) {
    const long long size = size_for(ctx, bytes, site);
    char* memory = take_new(ctx.workspace, space_of(ctx), false, nullptr, size).memory;
    if (!memory) raise(ctx, site, bytes);
    return is_zeroed ? zeroed(memory, size) : memory;
}

static inline __device__ void* mark(context& ctx) { return ctx.cursor; }

static inline __device__ void discard(context& ctx, chunk* c) {
    if (ctx.slabs && ctx.slabs->next == c->end && (char*)c >= ctx.slabs->start) ctx.slabs->next = (char*)c;
    else c->next = ctx.spare, ctx.spare = c;
}

static inline __device__ bool holds_mark(const chunk* c, const void* mark) {
    return (size_t)mark > (size_t)c && (size_t)mark <= (size_t)c->end;
}

static inline __device__ void release(context& ctx, void* to) {
    while (ctx.used && !holds_mark(ctx.used, to)) {
        chunk* c = ctx.used;
        ctx.used = c->next;
        discard(ctx, c);
    }
    ctx.cursor = (char*)to;
}

// Lets the next threads have this one's slabs, in which no chunk is in use any more.
static inline __device__ void return_slabs(context& ctx) {
    ctx.may_wait = false;
    while (slab* s = ctx.slabs) {
        for (chunk** link = &ctx.spare; *link;)
            if ((size_t)*link >= (size_t)s->start && (size_t)*link < (size_t)s->next) *link = (*link)->next;
            else link = &(*link)->next;
        unsigned* returns = s->returns;
        ctx.slabs = s->earlier;
        __threadfence();
        atomicAdd(returns, 1u);
    }
}

// A list is only ever pushed onto or taken whole, which one compare-and-swap makes safe.
static inline __device__ void hand_on_spares(context& ctx) {
    return_slabs(ctx);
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
